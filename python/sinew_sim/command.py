"""Carries out a request from the `sinew` command, which has already checked the flags."""

from __future__ import annotations

import signal
import sys
from typing import Any

from .interface import FAILURE, RefusalError, StoppedError
from .processes import end_with_parent
from .readiness import CLIENT_PACKAGES, check_ready, require_packages
from .terminal import note

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
BAD_INPUT = 2


def interrupt(number: int, _: object) -> None:
    # Ctrl-C reaches this process twice, because the command also passes it on.
    for again in STOPPING:
        signal.signal(again, signal.SIG_IGN)
    raise SystemExit(128 + number)


def main(request: dict[str, Any]) -> int:
    for number in STOPPING:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup ignores SIGHUP.
            signal.signal(number, interrupt)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    if request.get("policy") or request.get("profile"):
        end_with_parent(signal.SIGTERM)
    try:
        if request["command"] == "check":
            check_ready(request, request["about"])
            return 0
        if request["command"] == "record":
            require_packages(request["env"], ("numpy", "PIL", "mujoco", "pyarrow"))
            from .record import record

            return record(request)
        require_packages(request["env"], CLIENT_PACKAGES)
        from .evaluation import evaluate

        return evaluate(request)
    except (RefusalError, StoppedError) as error:
        note(f"error: {error}")
        return BAD_INPUT if isinstance(error, RefusalError) else FAILURE
