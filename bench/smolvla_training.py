"""Trains a full-size SmolVLA from its trained backbone with Sinew and with LeRobot, and checks the goals."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys

from cases import MIN_CACHED_SPEEDUP
from compare import ROOT, SINEW, WORK, python_of, run
from processes import conclude

FOLDER = WORK / "smolvla-training"
BACKBONE = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"


def train_two_epochs(args: argparse.Namespace, precision: str) -> tuple[float, float, int]:
    """Returns the samples per second in each epoch, without its first step, and the peak memory in MB."""
    output = FOLDER / precision
    flags = ["--batch-size", args.batch_size, "--threads", args.threads, "--precision", precision, "--json"]
    command = [SINEW, "train", BACKBONE, "--dataset", FOLDER / "dataset", "--output", output, *flags]
    result = json.loads(run(f"Sinew in {precision}", *command, "--train-steps", 2 * args.steps, downloads=True))
    curves = json.loads((output / "checkpoints/last/training_state/history.json").read_bytes())["curves"]
    shutil.rmtree(output)
    seconds = [1 / point[-1] for point in curves["speed/samples_per_second"]]
    first, second = ((args.steps - 1) / sum(seconds[start + 1 : start + args.steps]) for start in (0, args.steps))
    return first, second, result["peak_rss_mb"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--steps", type=int, default=11, help="the steps of an epoch, of which the first is not timed")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--precision", nargs="+", default=["bf16"], help="LeRobot's default is bf16")
    args = parser.parse_args()
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    worker = [python_of("lerobot-new"), ROOT / "bench/smolvla_training_worker.py"]
    shared = [FOLDER / "dataset", "--frames", args.steps * args.batch_size, "--batch-size", args.batch_size]
    shared += ["--threads", args.threads]
    run("writing the dataset", *worker, "write", *shared)
    peer = json.loads(run("LeRobot", *worker, "train", *shared, downloads=True))
    verdicts = []
    for precision in args.precision:
        *rates, memory = train_two_epochs(args, precision)
        for epoch, rate, goal in zip(("first", "second"), rates, (1, MIN_CACHED_SPEEDUP), strict=True):
            ratio = rate / peer["samples_per_second"]
            figures = f"{rate:.3g} samples/s against {peer['samples_per_second']:.3g}, {ratio:.2f}× (goal {goal}×)"
            verdicts.append((ratio >= goal, f"SmolVLA's {epoch} epoch in {precision}: {figures}"))
        text = f"peak memory in {precision}: {memory} MB against {peer['peak_rss_mb']} MB"
        verdicts.append((memory <= peer["peak_rss_mb"], text))
    return conclude(verdicts)


if __name__ == "__main__":
    sys.exit(main())
