"""Run by the command line: __main__.py COMMAND DESCRIPTOR PATH... The descriptor's file holds the flags, in JSON."""

from __future__ import annotations

import importlib
import json
import os
import signal
import sys
import types
from pathlib import Path

PACKAGE, BAD_INPUT = "sinew_porting", 2


def main() -> int:
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    # Under a name of its own, since the folder above has a lerobot.py, and may lack the engine's module.
    sys.modules[PACKAGE] = package = types.ModuleType(PACKAGE)
    package.__path__ = [str(Path(__file__).parent)]
    sys.path[:] = [folder for folder in sys.path if Path(folder).resolve() != Path(__file__).resolve().parent]
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    command, descriptor, *paths = sys.argv[1:]
    with os.fdopen(int(descriptor), encoding="utf-8") as file:
        asked = json.load(file)
    module = importlib.import_module(f"{PACKAGE}.{'lerobot_run' if command == 'lerobot' else command}")
    try:
        module.run(asked, *paths)
    except (OSError, UserWarning) as error:  # The second is for what the user can mend.
        is_of_file = isinstance(error, OSError) and error.filename
        print("error:", f"{error.filename}: {error.strerror}" if is_of_file else error, file=sys.stderr)  # type: ignore[union-attr]
        return BAD_INPUT
    return 0


if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit(f"error: {sys.executable} is older than 3.10; give another with --python")
    sys.exit(main())
