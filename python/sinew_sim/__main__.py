"""Run by the command line, which has checked the flags and gives them as one JSON object."""

from __future__ import annotations

import importlib.util
import json
import signal
import sys
from pathlib import Path
from typing import Any

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[1])

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
BAD_INPUT = 2


def missing_packages(asked: dict[str, Any]) -> str | None:
    own = ["pyarrow"] if asked["command"] == "record" else ["av", "msgpack", "websockets"]
    if asked["env"] == "tabletop":
        remedy = "in a checkout run `make sim`, and else `pip install av msgpack mujoco pillow pyarrow websockets`"
    else:
        own, remedy = [*own, "libero", "robosuite"], "run `make libero` in a checkout"
    missing = [name for name in ["numpy", "PIL", "mujoco", *own] if importlib.util.find_spec(name) is None]
    return f"{sys.executable} lacks {', '.join(missing)}; {remedy}, or give --python" if missing else None


def interrupt(number: int, _: object) -> None:
    # Ctrl-C reaches this process twice: the command passes it on.
    for again in STOPPING:
        signal.signal(again, signal.SIG_IGN)
    raise SystemExit(128 + number)


def main() -> int:
    for number in STOPPING:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, interrupt)
    asked = json.loads(sys.argv[1]) | {"output": sys.argv[2]}
    if problem := missing_packages(asked):
        print(f"error: {problem}", file=sys.stderr)
        return BAD_INPUT

    from sinew_sim.interface import FAILURE, RefusalError, StoppedError
    from sinew_sim.processes import end_with_parent
    from sinew_sim.terminal import note

    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    if asked.get("policy") or asked.get("profile"):
        end_with_parent(signal.SIGTERM)
    try:
        if asked["env"] != "tabletop":
            from sinew_sim.libero_files import assets

            assets()
        if asked["command"] == "check":
            return 0
        if asked["command"] == "record":
            from sinew_sim.record import record

            return record(asked)
        from sinew_sim.evaluation import evaluate

        return evaluate(asked)
    except (RefusalError, StoppedError) as error:
        note(f"error: {error}")
        return BAD_INPUT if isinstance(error, RefusalError) else FAILURE
    except OSError as error:
        note(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        return BAD_INPUT


if __name__ == "__main__":
    sys.exit(main())
