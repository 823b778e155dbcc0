"""Run Sinew and its peers on the same full-size checkpoints, one after the other, and check the goals."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from cases import CASES, MAX_DIFFERENCE, MAX_LOAD_MS, PI_CASES, Case

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build/bench"
GROOT_BACKBONE = "gr00t/model/modules/nvidia/Eagle-Block2A-2B-v2"

Json = dict[str, Any]


def run(task: str, *command: object) -> str:
    print(task, file=sys.stderr, flush=True)
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tools"), "HF_HUB_OFFLINE": "1"}
    result = subprocess.run([str(part) for part in command], stdout=subprocess.PIPE, text=True, env=environment)
    if result.returncode != 0:
        sys.exit(f"error: that failed with status {result.returncode}; a peer needs about 20 GB of free memory")
    return result.stdout


def python_of(environment: str) -> Path:
    if subprocess.run([ROOT / "scripts/setup_env.sh", environment], stdout=sys.stderr).returncode != 0:
        sys.exit(f"error: cannot install env/{environment}.txt")
    return ROOT / ".deps" / environment / "bin/python"


def warm_disk_cache(file: Path) -> None:
    with file.open("rb") as stream:
        while stream.read(1 << 24):
            pass


def time_sinew(folder: Path, *flags: object) -> Any:
    for file in folder.glob("model*.safetensors"):
        warm_disk_cache(file)
    files = ["--observation", folder / "observation.json", "--noise", folder / "noise.npy"]
    files += ["--output", folder / "sinew.npy"]
    sinew = ROOT / "build/bin/sinew"
    return json.loads(run(f"{folder.name}: timing Sinew", sinew, "bench", folder, *files, *flags, "--json"))


def baseline(report: str, actions: Path, precision: str, sinew: Json) -> Json:
    peer: Json = json.loads(report)
    difference = float(np.abs(np.load(actions.with_name("sinew.npy")) - np.load(actions)).max())
    return peer | {"precision": precision, "speedup": peer["median_ms"] / sinew["median_ms"], "difference": difference}


def measure_pi(folder: Path, timing: list[object]) -> Json:
    worker = [python_of("lerobot"), ROOT / "bench/peer_worker.py"]
    run(f"{folder.name}: writing the checkpoint", *worker, "write", folder)
    sinew = time_sinew(folder, *timing)
    report = run(f"{folder.name}: timing LeRobot", *worker, "run", folder, *timing)
    baselines = [baseline(report, folder / "lerobot.npy", "float32", sinew)]
    return {"sinew": sinew, "peer": "LeRobot", "baselines": baselines}


def measure_groot(folder: Path, timing: list[object], checkout: Path | None) -> Json:
    worker, python = ROOT / "bench/groot_worker.py", python_of("groot") if checkout else None
    run(f"{folder.name}: writing the checkpoint", sys.executable, worker, "write", folder)
    sinew = time_sinew(folder, "--backbone", checkout / GROOT_BACKBONE if checkout else folder / "backbone", *timing)
    baselines = []
    for precision in ("bf16", "float32") if checkout else ():
        task = f"{folder.name}: timing Isaac-GR00T in {precision}"
        report = run(task, python, worker, "run", folder, checkout, precision, *timing)
        baselines.append(baseline(report, folder / f"{precision}.npy", precision, sinew))
    return {"sinew": sinew, "peer": "Isaac-GR00T", "baselines": baselines}


def missed_goals(case: Case, result: Json) -> list[str]:
    sinew = result["sinew"]
    goals = {
        f"{case.min_share_of_peak:.0%} of the FMA peak": sinew["share_of_peak"] >= case.min_share_of_peak,
        f"at most {case.max_rss_mb} MB": sinew["peak_rss_mb"] <= case.max_rss_mb,
        f"ready within {MAX_LOAD_MS / 1e3:.0f} s": sinew["load_ms"] <= MAX_LOAD_MS,
    }
    for peer in result["baselines"]:
        if peer["precision"] == "float32":
            goals[f"actions within {MAX_DIFFERENCE} of {result['peer']}'s"] = peer["difference"] <= MAX_DIFFERENCE
            goals[f"{case.min_speedup}× {result['peer']}"] = peer["speedup"] >= case.min_speedup
    return [f"{case.title}: {goal}" for goal, met in goals.items() if not met]


def table_row(title: str, sinew: Json, peer: Json | None) -> str:
    cells = [
        title,
        str(sinew["tokens"]),
        f"{sinew['median_ms'] / 1e3:#.3g} s",
        f"{peer['median_ms'] / 1e3:#.3g} s" if peer else "no baseline",
        f"{peer['speedup']:.2f}×" if peer else "-",
        f"{sinew['share_of_peak']:.0%} of {sinew['peak_gflops']:.0f} GFLOP/s",
        f"{sinew['peak_rss_mb'] / 1e3:.1f} GB",
        f"{sinew['load_ms'] / 1e3:.1f} s",
        f"{peer['difference']:.1e}" if peer else "not checked",
    ]
    return f"| {' | '.join(cells)} |"


def print_table(peer_name: str, results: dict[str, Json]) -> None:
    first = next(iter(results.values()))
    sinew = first["sinew"]
    versions = first["baselines"][0]["versions"] if first["baselines"] else "no baseline without --isaac-groot"
    print(f"\n{sinew['cpu']}, {sinew['simd']}, {sinew['threads']} threads; {versions}; random weights\n")
    columns = f"Case | Tokens | Sinew | {peer_name} | Speed-up | Share of FMA peak | Memory | Ready in"
    print(f"| {columns} | Largest difference |\n" + "|---" * 9 + "|")
    for name, result in results.items():
        for peer in result["baselines"] or [None]:
            against = f", against {peer['precision']}" if len(result["baselines"]) > 1 else ""
            print(table_row(CASES[name].title + against, result["sinew"], peer))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each side, after one to warm up")
    parser.add_argument("--isaac-groot", type=Path, metavar="CHECKOUT", help="of N1.6, as the groot case's baseline")
    args = parser.parse_args()
    checkout = args.isaac_groot and args.isaac_groot.resolve()
    if checkout and not (checkout / GROOT_BACKBONE).is_dir():
        parser.error(f"{checkout} is no checkout of Isaac-GR00T N1.6: it lacks {GROOT_BACKBONE}")

    timing = ["--threads", args.threads, "--runs", args.runs]
    results = {
        name: measure_pi(WORK / name, timing) if name in PI_CASES else measure_groot(WORK / name, timing, checkout)
        for name in args.case or CASES
    }
    (WORK / "results.partial").write_text(json.dumps(results, indent=2))
    (WORK / "results.partial").rename(WORK / "results.json")
    for peer in dict.fromkeys(result["peer"] for result in results.values()):
        print_table(peer, {name: result for name, result in results.items() if result["peer"] == peer})
    missed = [goal for name, result in results.items() for goal in missed_goals(CASES[name], result)]
    print("\n" + ("\n".join(f"Missed: {goal}" for goal in missed) or "All goals are met."))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
