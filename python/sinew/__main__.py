"""The `sinew` command."""

from __future__ import annotations

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.environ.setdefault("SINEW_PYTHON", sys.executable)
    os.execv(Path(__file__).with_name("bin") / "sinew", ["sinew", *sys.argv[1:]])


if __name__ == "__main__":
    main()
