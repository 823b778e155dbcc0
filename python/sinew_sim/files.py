"""Files that appear whole, or not at all."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def by_rename(file: Path) -> Iterator[Path]:
    """Gives the path to write. It keeps the suffix, from which libraries tell the format."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_name(f".partial-{file.name}")
    try:
        yield partial
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def write_text(file: Path, text: str) -> None:
    with by_rename(file) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")


def write_json(file: Path, content: object) -> None:
    write_text(file, json.dumps(content, indent=2, allow_nan=False) + "\n")
