"""How every peer is timed."""

from __future__ import annotations

import argparse
import faulthandler
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

# How the output starts if the peer ran out of patience. faulthandler can end even a call that is deep in a kernel.
GAVE_UP = "Timeout ("


def add_timing_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--patience", type=float, default=1e6, help="give up if the first call takes more seconds")


def time_peer(infer: Callable[[], np.ndarray], flags: argparse.Namespace, output: Path, versions: str) -> None:
    """Saves the actions, and prints the report that compare.py reads."""
    faulthandler.dump_traceback_later(flags.patience, exit=True, file=1)
    np.save(output, infer())  # Also the warm-up.
    faulthandler.cancel_dump_traceback_later()
    runs_ms = []
    for _ in range(flags.runs):
        start = time.perf_counter()
        infer()
        runs_ms.append((time.perf_counter() - start) * 1e3)
    print(json.dumps({"median_ms": float(np.median(runs_ms)), "runs_ms": runs_ms, "versions": versions}))
