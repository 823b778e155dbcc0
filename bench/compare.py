"""Run Sinew and LeRobot on the same full-size checkpoints, one after the other, and check the goals."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from cases import CASES, MAX_DIFFERENCE, MAX_LOAD_MS, MAX_RSS_MB, Case

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build/bench"


def run(task: str, *command: object) -> str:
    print(task, file=sys.stderr, flush=True)
    result = subprocess.run([str(part) for part in command], stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        sys.exit(f"error: that failed with status {result.returncode}; LeRobot needs about 20 GB of free memory")
    return result.stdout


def warm_disk_cache(file: Path) -> None:
    with file.open("rb") as stream:
        while stream.read(1 << 24):
            pass


def measure(name: str, threads: int, runs: int) -> dict[str, Any]:
    folder, worker = WORK / name, [sys.executable, ROOT / "bench/peer_worker.py"]
    timing = ["--threads", threads, "--runs", runs]
    run(f"{name}: writing the checkpoint", *worker, "write", folder)
    warm_disk_cache(folder / "model.safetensors")
    files = ["--observation", folder / "observation.json", "--noise", folder / "noise.npy"]
    files += ["--output", folder / "sinew.npy"]
    sinew = run(f"{name}: timing Sinew", ROOT / "build/bin/sinew", "bench", folder, *files, *timing, "--json")
    lerobot = run(f"{name}: timing LeRobot", *worker, "run", folder, *timing)
    result = {"sinew": json.loads(sinew), "lerobot": json.loads(lerobot)}
    result["speedup"] = result["lerobot"]["median_ms"] / result["sinew"]["median_ms"]
    result["difference"] = float(np.abs(np.load(folder / "sinew.npy") - np.load(folder / "lerobot.npy")).max())
    return result


def missed_goals(case: Case, result: dict[str, Any]) -> list[str]:
    sinew = result["sinew"]
    goals = {
        f"actions within {MAX_DIFFERENCE} of LeRobot's": result["difference"] <= MAX_DIFFERENCE,
        f"{case.min_share_of_peak:.0%} of the FMA peak": sinew["share_of_peak"] >= case.min_share_of_peak,
        f"{case.min_speedup}× LeRobot": result["speedup"] >= case.min_speedup,
        f"at most {MAX_RSS_MB} MB": sinew["peak_rss_mb"] <= MAX_RSS_MB,
        f"ready within {MAX_LOAD_MS / 1e3:.0f} s": sinew["load_ms"] <= MAX_LOAD_MS,
    }
    return [f"{case.title}: {goal}" for goal, met in goals.items() if not met]


def print_table(results: dict[str, dict[str, Any]]) -> None:
    sinew, lerobot = (next(iter(results.values()))[side] for side in ("sinew", "lerobot"))
    print(f"\n{sinew['cpu']}, {sinew['simd']}, {sinew['threads']} threads; {lerobot['versions']}; random weights\n")
    print("| Case | Tokens | Sinew | LeRobot | Speed-up | Share of FMA peak | Memory | Ready in | Largest difference |")
    print("|---" * 9 + "|")
    for name, result in results.items():
        sinew, lerobot = result["sinew"], result["lerobot"]
        cells = [
            CASES[name].title,
            str(sinew["tokens"]),
            f"{sinew['median_ms'] / 1e3:.1f} s",
            f"{lerobot['median_ms'] / 1e3:.1f} s",
            f"{result['speedup']:.2f}×",
            f"{sinew['share_of_peak']:.0%} of {sinew['peak_gflops']:.0f} GFLOP/s",
            f"{sinew['peak_rss_mb'] / 1e3:.1f} GB",
            f"{sinew['load_ms'] / 1e3:.1f} s",
            f"{result['difference']:.1e}",
        ]
        print(f"| {' | '.join(cells)} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each side, after one to warm up")
    args = parser.parse_args()

    results = {name: measure(name, args.threads, args.runs) for name in args.case or CASES}
    (WORK / "results.partial").write_text(json.dumps(results, indent=2))
    (WORK / "results.partial").rename(WORK / "results.json")
    print_table(results)
    missed = [goal for name, result in results.items() for goal in missed_goals(CASES[name], result)]
    print("\n" + ("\n".join(f"Missed: {goal}" for goal in missed) or "All goals are met."))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
