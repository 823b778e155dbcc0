"""Trains a full-size SmolVLA and ACT from their trained backbones with Sinew and with LeRobot, and checks the goals."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import sys

from cases import MIN_ACT_TRAINING_SPEEDUP, MIN_CACHED_SPEEDUP
from compare import ROOT, SINEW, WORK, python_of, run
from processes import conclude

FOLDER = WORK / "default-training"
# Each model has its backbone, the precision in which LeRobot trains it, and the goal for each epoch.
MODELS: dict[str, tuple[str, str, tuple[float, ...]]] = {
    "smolvla": ("HuggingFaceTB/SmolVLM2-500M-Video-Instruct", "bf16", (1, MIN_CACHED_SPEEDUP)),
    "act": ("timm/resnet18.tv_in1k", "f32", (MIN_ACT_TRAINING_SPEEDUP,)),
}


def train(args: argparse.Namespace, model: str) -> tuple[list[float], int]:
    """Returns the samples per second in each epoch, without its first step, and the peak memory in MB."""
    backbone, precision, goals = MODELS[model]
    output, steps = FOLDER / model, len(goals) * args.steps
    flags = ["--batch-size", args.batch_size, "--threads", args.threads, "--precision", args.precision or precision]
    command = [SINEW, "train", backbone, "--dataset", FOLDER / "dataset", "--output", output, *flags, "--json"]
    result = json.loads(run(f"{model} in Sinew", *command, "--train-steps", steps, downloads=True))
    curves = json.loads((output / "checkpoints/last/training_state/history.json").read_bytes())["curves"]
    shutil.rmtree(output)
    seconds = [1 / point[-1] for point in curves["speed/samples_per_second"]]
    rates = [(args.steps - 1) / sum(seconds[start + 1 : start + args.steps]) for start in range(0, steps, args.steps)]
    return rates, result["peak_rss_mb"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--steps", type=int, default=11, help="the steps of an epoch, of which the first is not timed")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--precision", help="Sinew's precision, which by default is the one that LeRobot uses")
    args = parser.parse_args()
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    worker = [python_of("lerobot-new"), ROOT / "bench/default_training_worker.py"]
    shared = [FOLDER / "dataset", "--frames", args.steps * args.batch_size, "--batch-size", args.batch_size]
    shared += ["--threads", args.threads]
    run("writing the dataset", *worker, "write", *shared)
    verdicts = []
    for model in args.models:
        peer = json.loads(run(f"{model} in LeRobot", *worker, model, *shared, downloads=True))
        rates, memory = train(args, model)
        for epoch, (rate, goal) in enumerate(zip(rates, MODELS[model][2], strict=True), 1):
            ratio = rate / peer["samples_per_second"]
            figures = f"{rate:.3g} samples/s against {peer['samples_per_second']:.3g}, {ratio:.2f}× (goal {goal}×)"
            verdicts.append((ratio >= goal, f"{model}, epoch {epoch}: {figures}"))
        verdicts.append((memory <= peer["peak_rss_mb"], f"{model}: {memory} MB against {peer['peak_rss_mb']} MB"))
    return conclude(verdicts)


if __name__ == "__main__":
    sys.exit(main())
