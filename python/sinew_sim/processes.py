"""Makes sure that no simulator outlives the command or blocks it for ever."""

from __future__ import annotations

import ctypes
import signal

PR_SET_PDEATHSIG = 1
MINUTES_FOR_A_REPLY = 20  # This is longer than the client's own timeout.


def end_with_parent(number: signal.Signals) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(number))


def expect_progress(seconds: int | None) -> None:
    """Restarts a watchdog that kills this process. With None, it allows for a reply from the policy.

    It uses the default action of SIGALRM, because a hung driver never returns to a Python handler.
    """
    signal.alarm(seconds or 60 * MINUTES_FOR_A_REPLY)
