"""Check that each folder of src/ includes only those that it may stand on."""

from __future__ import annotations

import re
import sys
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "src"

MAY_USE = {
    "base": set(),
    "formats": {"base"},
    "trace": {"base", "formats"},
    "inspect": {"base", "formats"},
    "graph": {"base"},
    "backends": {"base", "graph"},
    "models": {"base", "graph"},
    "policy": {"base", "formats", "trace", "graph", "backends", "models"},
    "serve": {"base", "formats", "trace", "backends", "policy"},
    "data": {"base", "formats"},
    "train": {"base", "formats", "trace", "graph", "backends", "models", "policy", "data"},
    "cli": {"base", "formats", "trace", "inspect", "graph", "backends", "models", "policy", "serve", "data", "train"},
}


def main() -> int:
    faults = []
    for file in sorted([*SOURCES.rglob("*.cpp"), *SOURCES.rglob("*.h")]):
        layer = file.relative_to(SOURCES).parts[0]
        for used in re.findall(r'^#include "([^/"]+)/', file.read_text(encoding="utf-8"), re.MULTILINE):
            if used not in MAY_USE.get(layer, set()) | {layer, "sinew"}:
                faults.append(f"{file}: {layer}/ may not use {used}/")
    print("\n".join(faults) or "The layers are in order.")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
