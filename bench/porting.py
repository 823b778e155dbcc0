"""Times `sinew diff` against msprobe on dumps that msprobe wrote, and times `sinew scan` on all of LeRobot."""

from __future__ import annotations

import argparse
import shutil
import sys

from cases import MAX_DIFF_BASE_MB, MAX_PORTING_MB, MAX_SCAN_SECONDS, MIN_DIFF_SPEEDUP
from compare import ROOT, SINEW, WORK, python_of, run
from oracles.long_dump import write_long_dump
from processes import Verdict, against_peer, conclude, measure

FOLDER = WORK / "porting"


def compare_with_msprobe(megabytes: int) -> list[Verdict]:
    python = python_of("msprobe")
    run("msprobe's dumps", python, ROOT / "tests/oracles/upstream/msprobe_peer.py", FOLDER, megabytes)
    expected, actual = (next((FOLDER / side).rglob("dump.json")) for side in ("expected", "actual"))
    sizes = [file.stat().st_size / 1e6 for file in expected.parent.rglob("*.pt")]
    own = measure("sinew diff", SINEW, "diff", expected, actual, "-o", FOLDER / "own", runs=5)
    flags = ["-gp", expected, "-tp", actual, "-o", FOLDER / "peer"]
    peer = measure("msprobe compare", python.with_name("msprobe"), "compare", *flags)
    if not any((FOLDER / "peer").glob("*.csv")):
        sys.exit("error: msprobe wrote no result")
    return [
        against_peer(f"diff of {sum(sizes):.0f} MB per dump", own, peer, MIN_DIFF_SPEEDUP),
        (
            own.peak_mb <= MAX_DIFF_BASE_MB + 2 * max(sizes),
            f"peak memory of diff, with a largest tensor of {max(sizes):.0f} MB",
        ),
    ]


def scan_of_lerobot() -> Verdict:
    python = python_of("lerobot")
    package = next(python.parents[1].glob("lib/python3.??/site-packages/lerobot"))
    cost = measure("sinew scan", SINEW, "scan", package, "--target", "ascend", "--python", python, runs=3)
    return cost.seconds < MAX_SCAN_SECONDS, f"scan of LeRobot's {len(list(package.rglob('*.py')))} files: {cost}"


def memory_at_scale() -> list[Verdict]:
    dumps = [write_long_dump(FOLDER / side, 200_000) for side in ("long", "other-long")]
    diff = measure("sinew diff", SINEW, "diff", *dumps, "-o", FOLDER / "own", "--json")
    python = python_of("test")
    package = next(python.parents[1].glob("lib/python3.??/site-packages/torch"))
    lines = sum(file.read_bytes().count(b"\n") for file in package.rglob("*.py"))
    scan = measure("sinew scan", SINEW, "scan", package, "--target", "ascend", "--python", python)
    return [
        (diff.peak_mb <= MAX_PORTING_MB, f"diff of 200,000 tensors: {diff}"),
        (scan.peak_mb <= MAX_PORTING_MB, f"scan of {lines:,} lines: {scan}"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of each dump")
    parser.add_argument("--skip-peer", action="store_true", help="do not install and time msprobe")
    args = parser.parse_args()
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    return conclude(
        [*([] if args.skip_peer else compare_with_msprobe(args.megabytes)), scan_of_lerobot(), *memory_at_scale()]
    )


if __name__ == "__main__":
    sys.exit(main())
