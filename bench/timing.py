"""How every peer is timed."""

from __future__ import annotations

import json
import resource
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np


def time_peer(infer: Callable[[], np.ndarray], runs: int, output: Path, versions: str) -> None:
    """Saves the actions, and prints the report that compare.py reads."""
    np.save(output, infer())  # Also the warm-up.
    runs_ms = []
    for _ in range(runs):
        start = time.perf_counter()
        infer()
        runs_ms.append((time.perf_counter() - start) * 1e3)
    result = {
        "median_ms": float(np.median(runs_ms)),
        "runs_ms": runs_ms,
        "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
        "versions": versions,
    }
    print(json.dumps(result))
