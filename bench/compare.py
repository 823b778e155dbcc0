"""Run Sinew and the baselines on the same full-size checkpoints, one after the other, and check the goals."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cases import CASES, HEADLINE, PI_CASES, PRETRAINED_CASES
from chart import draw_chart
from report import Json, fastest_precision, missed_goals, print_tables
from timing import GAVE_UP

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build/bench"
SINEW = ROOT / "build/bin/sinew"
GROOT_BACKBONE = "gr00t/model/modules/nvidia/Eagle-Block2A-2B-v2"
PARTS = ["threads", "tail", "sessions", "accuracy", "passes", "peer", "peer-settings", "openvino", "real-time"]
COMPILE_SECONDS = 1200


def run(task: str, *command: object, expected: str | None = None, downloads: bool = False) -> str:
    """Runs a command and returns its output. A failure ends the benchmark, unless the output starts with `expected`."""
    print(task, file=sys.stderr, flush=True)
    environment = (
        os.environ | {"PYTHONPATH": f"{ROOT}/tests:{ROOT}/build/site"} | ({} if downloads else {"HF_HUB_OFFLINE": "1"})
    )
    result = subprocess.run([str(part) for part in command], stdout=subprocess.PIPE, text=True, env=environment)
    if result.returncode != 0 and not (expected and result.stdout.startswith(expected)):
        sys.exit(
            f"error: the command failed with status {result.returncode}; "
            "note that a baseline needs about 20 GB of free memory"
        )
    if result.stdout:
        with (WORK / "measured.log").open("a", encoding="utf-8") as log:  # The log survives a later failure.
            print(task, result.stdout, sep="\n", file=log)
    return result.stdout


def python_of(environment: str) -> Path:
    if subprocess.run([ROOT / "tools/setup/setup_env.sh", environment], stdout=sys.stderr).returncode != 0:
        sys.exit(f"error: cannot install env/{environment}.txt")
    return ROOT / ".deps" / environment / "bin/python"


def warm_disk_cache(file: Path) -> None:
    with file.open("rb") as stream:
        while stream.read(1 << 24):
            pass


@dataclass(frozen=True)
class Bench:
    folder: Path
    args: argparse.Namespace
    loading: list[object]

    @property
    def runs(self) -> int:
        return max(int(self.args.runs), CASES[self.folder.name].fewest_runs)

    def sinew(self, task: str, command: str, *flags: object, threads: int = 0) -> Any:
        noise = self.folder / "noise.npy"
        files = ["--observation", self.folder / "observation.json", *(["--noise", noise] if noise.exists() else [])]
        common = [self.folder, *files, *self.loading, "--threads", threads or self.args.threads, "--json"]
        return json.loads(run(f"{self.folder.name}: {task}", SINEW, command, *common, *flags, expected="{"))

    def time(self, precision: str, *flags: object, runs: int = 0, threads: int = 0) -> Any:
        task = " ".join(map(str, ["timing Sinew in", precision, *flags]))
        timing = ["--precision", precision, "--runs", runs or self.runs]
        return self.sinew(task, "bench", *timing, *flags, threads=threads)

    def time_sinew(self, precisions: list[str]) -> Json:
        for file in self.folder.glob("model*.safetensors"):
            warm_disk_cache(file)
        result: Json = {"sinew": {}}
        for precision in precisions:
            predicting = ["--predict-cores", "8,32"] if precision == "int8" else []
            saving = ["--output", self.folder / f"sinew-{precision}.npy"]
            result["sinew"][precision] = self.time(precision, *predicting, *saving)
        skipped, is_headline = self.args.skip, self.folder.name == HEADLINE
        if is_headline and "threads" not in skipped and self.args.threads > 1:
            result["one_thread"] = self.time("f32", "--warmup", 0, threads=1)
        if "accuracy" not in skipped:
            result["verified"] = {p: self.sinew(f"verifying {p}", "verify", "--precision", p) for p in ("bf16", "int8")}

        cache = WORK / "cache"
        cached = ["--cache", cache]
        if not {"sessions", "tail", "passes"}.issubset(skipped):
            self.sinew("filling the cache", "infer", "--precision", "int8", *cached)
        if "sessions" not in skipped:
            result["session"] = self.time("int8", *cached, "--incremental", runs=2)
        if is_headline and "tail" not in skipped:
            result["moving"] = self.time("int8", *cached, "--moving-state", runs=4 * self.args.runs)
        if is_headline and "passes" not in skipped:
            names = json.loads(run("listing the passes", SINEW, "info", self.folder, "--json"))["passes"]
            result["passes"] = {
                name: self.time("int8", *cached, "--warmup", 0, *(["--disable-pass", name] if name else []), runs=2)
                for name in ["", *names]
            }
        shutil.rmtree(cache, ignore_errors=True)
        return result

    def compare_tokens(self) -> Json:
        """Compares Sinew's tokens with those that the baseline saved for each of its prompts."""
        if "accuracy" in self.args.skip or not (self.folder / "tokens.json").exists():
            return {}
        print(f"{self.folder.name}: comparing tokens", file=sys.stderr, flush=True)
        observation, file = json.loads((self.folder / "observation.json").read_text()), self.folder / "prompted.json"

        def tokens_of(prompt: str) -> Any:
            file.write_text(json.dumps(observation | {"prompt": prompt}))
            command: list[str | Path] = [SINEW, "info", self.folder, "--observation", file, "--json"]
            return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["observation"]["tokens"]

        expected = json.loads((self.folder / "tokens.json").read_text())
        differing = [prompt for prompt, tokens in expected if tokens_of(prompt) != tokens]
        return {"tokens": {"prompts": len(expected), "differing": differing}}

    def time_peer(self, name: str, worker: list[object], settings: list[str]) -> Json:
        """Times a baseline in each setting, starting with float32.

        The other settings time out if they are clearly slower than float32, except for the baseline's default.
        """
        timings: Json = {}
        for setting in [] if "peer" in self.args.skip else settings:
            if setting == "bf16-compiled" and timings["bf16"]["gave_up"]:
                continue
            patience = 2 * timings["float32"]["median_ms"] / 1e3 + 10 if timings and setting != "default" else 1e6
            patience += COMPILE_SECONDS if "compiled" in setting else 0
            timings[setting] = self.time_setting(name, worker, setting, f"{setting}.npy", patience)
        return {"peer": name, "baselines": timings}

    def time_setting(self, name: str, worker: list[object], setting: str, saved: str, patience: float = 1e6) -> Json:
        flags = ["--threads", self.args.threads, "--runs", self.runs, "--patience", patience]
        output = run(f"{self.folder.name}: timing {name}, {setting}", *worker, setting, *flags, expected=GAVE_UP)
        if output.startswith(GAVE_UP):
            return {"gave_up": True, "median_ms": patience * 1e3}
        difference = np.abs(np.load(self.folder / "sinew-f32.npy") - np.load(self.folder / saved)).max()
        return dict(json.loads(output)) | {"gave_up": False, "difference": float(difference)}

    def time_openvino(self, python: Path, precisions: list[str]) -> Json:
        """OpenVINO's int8 needs calibration data, so only its floating-point precisions are timed."""
        worker: list[object] = [python, ROOT / "bench/openvino_worker.py", self.folder]
        shared = [] if "openvino" in self.args.skip else [p for p in precisions if p != "int8"]
        return {"openvino": {p: self.time_setting("OpenVINO", worker, p, f"openvino-{p}.npy") for p in shared}}

    def run_control_loop(self, precision: str) -> Json:
        if "real-time" in self.args.skip:
            return {}
        command = [
            sys.executable,
            ROOT / "bench/control_loop.py",
            self.folder,
            precision,
            "--threads",
            self.args.threads,
        ]
        return {"control_loop": json.loads(run(f"{self.folder.name}: running a control loop for a minute", *command))}


def measure_pi(name: str, args: argparse.Namespace, precisions: list[str]) -> Json:
    folder, worker = WORK / name, [python_of("lerobot"), ROOT / "bench/peer_worker.py"]
    run(f"{name}: writing the checkpoint", *worker, "write", folder)
    others = ["bf16", "compiled", "bf16-compiled"] if name == HEADLINE and "peer-settings" not in args.skip else []
    bench = Bench(folder, args, [])
    return bench.time_sinew(precisions) | bench.time_peer("LeRobot", [*worker, "run", folder], ["float32", *others])


def measure_pretrained(name: str, args: argparse.Namespace, precisions: list[str]) -> Json:
    folder, python = WORK / name, python_of("lerobot-new")
    run(f"{name}: writing the checkpoint", python, ROOT / "bench/pretrained_writer.py", folder, downloads=True)
    bench, worker = Bench(folder, args, []), [python, ROOT / "bench/peer_worker.py", "run", folder]
    # LeRobot runs ACT in float32 by default, and SmolVLA in bfloat16.
    settings = ["float32"] if name == "act" else ["float32", "default"]
    result = bench.time_sinew(precisions) | bench.time_peer("LeRobot", [*worker], settings)
    result |= bench.time_openvino(python, precisions) | bench.run_control_loop(fastest_precision(result))
    return result | bench.compare_tokens()


def measure_groot(name: str, args: argparse.Namespace, precisions: list[str]) -> Json:
    folder, worker, checkout = WORK / name, ROOT / "bench/groot_worker.py", args.isaac_groot
    peer: list[object] = [python_of("groot"), worker, "run", folder, checkout] if checkout else []
    run("groot: writing the checkpoint", sys.executable, worker, "write", folder)
    bench = Bench(folder, args, ["--backbone", checkout / GROOT_BACKBONE if checkout else folder / "backbone"])
    return bench.time_sinew(precisions) | bench.time_peer("Isaac-GR00T", peer, ["float32", "bf16"] if peer else [])


def save(file: Path, text: str) -> None:
    file.with_suffix(".partial").write_text(text, encoding="utf-8")
    file.with_suffix(".partial").rename(file)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    parser.add_argument("--skip", action="append", choices=PARTS, default=[], help="skip a part of the benchmark")
    parser.add_argument("--threads", type=int, help="default: the number that Sinew chooses")
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each side, after one to warm up")
    parser.add_argument(
        "--isaac-groot",
        type=Path,
        metavar="CHECKOUT",
        help="a checkout of Isaac-GR00T N1.6, the baseline for the groot case",
    )
    args = parser.parse_args()
    args.isaac_groot = args.isaac_groot and args.isaac_groot.resolve()
    if args.isaac_groot and not (args.isaac_groot / GROOT_BACKBONE).is_dir():
        parser.error(f"{args.isaac_groot} is not a checkout of Isaac-GR00T N1.6: it lacks {GROOT_BACKBONE}")

    WORK.mkdir(parents=True, exist_ok=True)
    (WORK / "measured.log").unlink(missing_ok=True)
    machine = json.loads(run("measuring peak throughput", SINEW, "bench", "--kernels", "--shape", "64,64,64", "--json"))
    args.threads = args.threads or machine["threads"]
    # bf16 is left out where the CPU has no instructions for it.
    precisions = list(dict.fromkeys([*(row["precision"] for row in machine["shapes"]), "int8"]))
    results = {}
    for name in args.case or CASES:
        measure = measure_pi if name in PI_CASES else measure_pretrained if name in PRETRAINED_CASES else measure_groot
        results[name] = measure(name, args, precisions)
        save(WORK / "results.json", json.dumps(results, indent=2))
    save(WORK / "speed.svg", draw_chart(results))
    print_tables(results)
    missed = [goal for name, result in results.items() for goal in missed_goals(name, result)]
    print("\n" + ("\n".join(f"Missed: {goal}" for goal in missed) or "All goals that were measured are met."))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
