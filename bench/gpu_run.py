"""Checks and times every family on a bare machine with a GPU, trains a few steps, and compares π0.5 with LeRobot.

It needs CMake, nvcc with its compiler, Python 3.12 with PyTorch, NumPy and Pillow, and what `make gpu-kit` has packed.
It needs no network.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import os
import runpy
import shutil
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from cases import MAX_DIFFERENCE, MAX_GPU_MS, MIN_GPU_BUSY, MIN_GPU_SPEEDUP
from processes import Verdict

ROOT = Path(__file__).resolve().parent.parent
WORKER = [sys.executable, ROOT / "bench/gpu_worker.py"]
# `sinew doctor --report` runs the same steps for a user's own policy.
device_report = runpy.run_path(str(ROOT / "python/sinew/_hosts/__main__.py"))["import_host"]("device_report")

OTHERS = ["smolvla", "act", "groot"]

Json = dict[str, Any]


def goals(own: Json, profile: Json) -> list[Verdict]:
    """Checks the speed goals for π0.5. The profile is empty if its step failed."""
    ms = own["median_ms"]
    verdicts = [(ms < MAX_GPU_MS, f"a call takes {ms:.1f} ms; the goal on an H100 is under {MAX_GPU_MS} ms")]
    if profile:
        busy = profile["computing_ms"] / ms
        verdicts.append(
            (busy >= MIN_GPU_BUSY, f"the device is busy {busy:.0%} of a call; the goal is {MIN_GPU_BUSY:.0%}")
        )
    return verdicts


def speed_up(own: Json, peers: list[Json]) -> list[Verdict]:
    ratio = min(peer["median_ms"] for peer in peers if peer) / own["median_ms"]
    return [(ratio >= MIN_GPU_SPEEDUP, f"{ratio:.1f}× the faster eager LeRobot; the goal is {MIN_GPU_SPEEDUP}×")]


class Check:
    def __init__(self, args: argparse.Namespace, work: Path, seconds: float) -> None:
        self.args, self.kit = args, work / "kit"
        self.is_thin = json.loads((self.kit / "kit.json").read_text())["thin"]
        self.sinew = self.kit / "sinew/bin/sinew"
        self.report = device_report.DeviceReport(
            lambda _: [self.sinew], args.device, args.output, work / "results", seconds
        )
        self.with_peer = {"PYTHONPATH": f"{ROOT / 'tests'}{os.pathsep}{self.kit / 'peer'}"}

    def subject(self, name: str) -> Any:
        folder = self.kit / "models" / name
        checkpoint = folder / "checkpoint" if (folder / "checkpoint").is_dir() else folder
        words = [checkpoint, "--observation", folder / "observation.json"]
        words += ["--backbone", folder / "backbone"] if (folder / "backbone").is_dir() else []
        words += ["--noise", folder / "noise.npy"] if name == "pi05" else []
        return device_report.Subject(name, words)

    def build(self) -> tuple[Json, list[Verdict]]:
        gpus = self.report.run(*WORKER, "architecture")[0].strip()
        self.report.run(self.sinew, "build-torch", "--python", sys.executable, "--gpus", gpus)
        return {"gpus": gpus}, []

    def prepare(self) -> bool:
        """Invents the weights while the back end compiles."""
        with ThreadPoolExecutor() as pool:
            writing = pool.submit(
                lambda: self.report.run(*WORKER, "inflate", self.kit / "models", variables=self.with_peer)
            )
            is_built = self.report.step("build", self.build)
            return bool(self.report.step("weights", lambda: ({"warnings": writing.result()[1]}, [])) and is_built)

    def peer(self, setting: str) -> Json:
        def work() -> tuple[Json, list[Verdict]]:
            folder = self.kit / "models/pi05"
            flags = ["--device", self.args.device, "--runs", min(self.args.runs, 10), *["--thin"] * self.is_thin]
            flags += ["--threads", min(8, len(os.sched_getaffinity(0)))]
            result = json.loads(
                self.report.run(*WORKER, "peer", "run", folder, setting, *flags, variables=self.with_peer)[0]
            )
            verdicts = [(True, f"{result['median_ms']:.1f} ms")]
            if setting == "float32":
                files = [folder / "float32.npy", self.report.actions_file(self.subject("pi05"), "f32")]
                difference = float(self.report.run(*WORKER, "difference", *files, variables=self.with_peer)[0])
                verdicts.append((difference <= MAX_DIFFERENCE, f"Sinew's f32 is within {difference:.1e} of it"))
            return result, verdicts

        return dict(self.report.step(f"LeRobot in {setting}", work))

    def measure(self) -> None:
        """Runs the steps, the most valuable first. A step that fails does not stop the others."""
        report, headline = self.report, self.subject("pi05")
        own = report.latency(headline, self.args.runs)
        report.self_tests()
        report.accuracy(headline)
        profile = report.profile(headline)
        has_goals = own and self.args.device != "cpu" and not self.is_thin
        if has_goals:
            report.step("pi05: goals", lambda: ({}, goals(own, profile)))
        for subject in map(self.subject, self.args.others):
            if report.latency(subject, self.args.runs):
                report.accuracy(subject)
            if subject.name != "groot":
                report.training(subject, self.kit / "dataset")
        peers = [self.peer("float32"), self.peer("bf16")]
        if has_goals and any(peers):
            report.step("pi05: speed-up", lambda: ({}, speed_up(own, peers)))
        report.training(headline, self.kit / "dataset", "--mode", "lora")
        if self.args.compiled_peer:
            self.peer("bf16-graphs")


def main() -> int:
    start = time.monotonic()
    parser = argparse.ArgumentParser(prog="gpu_check", description=__doc__)
    parser.add_argument("--device", default="cuda", help="use cpu to test this script without a GPU")
    parser.add_argument("--seconds", type=float, default=530, help="the time limit in seconds. Default: 530")
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--others", nargs="*", choices=OTHERS, default=OTHERS, help="the models to run besides π0.5")
    parser.add_argument("--compiled-peer", action="store_true", help="also time LeRobot with torch.compile, last")
    parser.add_argument("--kit", type=Path, default=ROOT / "build/gpu-kit/kit.tar.xz")
    parser.add_argument(
        "--work", type=Path, default=ROOT / "build/gpu-check", help="the working folder, which needs 25 GB"
    )
    parser.add_argument("--output", type=Path, default=ROOT / "build/gpu-check.json")
    args = parser.parse_args()
    if not args.kit.is_file():
        parser.error(f"{args.kit} is missing; `make gpu-kit` packs it, on a machine with a network")
    if sys.version_info[:2] != (3, 12):
        parser.error(f"{sys.executable} is not Python 3.12, which the kit's LeRobot is for; set PYTHON")
    if missing := [name for name in ("torch", "numpy", "PIL") if importlib.util.find_spec(name) is None]:
        parser.error(f"{sys.executable} cannot import {missing[0]}; install it, or set PYTHON")
    work = args.work.absolute()
    for folder in (work / "kit", work / "results"):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    args.output.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(args.kit) as kit:
        kit.extractall(work / "kit", filter="data")
    os.environ.update(HF_HUB_OFFLINE="1", XDG_CACHE_HOME=str(work / "results/cache"))

    check = Check(args, work, args.seconds - (time.monotonic() - start))
    if check.prepare():
        check.measure()
    return int(check.report.conclude())


if __name__ == "__main__":
    sys.exit(main())
