"""So that no simulator outlives the command, or holds it up for ever."""

from __future__ import annotations

import ctypes
import signal

PR_SET_PDEATHSIG = 1
MINUTES_TO_HANG = 20  # More than a policy gets for its answer.


def end_with_parent(number: signal.Signals) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(number))


def expect_progress() -> None:
    """Ends this process unless it is called again in time. A driver that hangs returns to no Python handler."""
    signal.alarm(60 * MINUTES_TO_HANG)
