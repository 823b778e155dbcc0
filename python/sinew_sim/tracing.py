"""The rollout's side of `--profile`. A worker is a rank, and each of its episodes a step with a trace of its own."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .files import write_text

# As src/trace/recorder.cpp writes and joins them.
HEADER, FOOTER = '{"sinew":{"version":1},"displayTimeUnit":"ms","traceEvents":[\n', "\n]}\n"


def _is_in(ranges: list[list[int]], number: int) -> bool:
    return any(first <= number <= last for first, last in ranges)


def _is_recorded(asked: dict[str, Any], step: int) -> bool:
    if not asked["schedule"]:
        return _is_in(asked["steps"], step)
    skip_first, before, active, repeat = asked["schedule"]
    cycle, place = divmod(step - skip_first, before + active)
    return bool(cycle >= 0 and (repeat == 0 or cycle < repeat) and place >= before)


@dataclass
class Trace:
    """With no file, it records nothing."""

    file: Path | None = None
    rank: int = 0
    step: int = 0
    has_parts: bool = False
    spans: list[tuple[str, str, int, int]] = field(default_factory=list)

    @classmethod
    def of(cls, asked: dict[str, Any] | None, rank: int, step: int) -> Trace:
        if not asked or not _is_recorded(asked, step) or (asked["ranks"] and not _is_in(asked["ranks"], rank)):
            return cls()
        folder = Path(os.fsdecode(bytes(asked["folder"])))
        return cls(folder / f"rollout-rank{rank}-step{step}.trace.json", rank, step, asked["host"])

    @contextlib.contextmanager
    def part(self, name: str) -> Iterator[None]:
        start = time.monotonic_ns()
        yield
        if self.has_parts:
            self.spans.append(("cpu_op", name, start, time.monotonic_ns()))

    @contextlib.contextmanager
    def episode(self) -> Iterator[None]:
        start = time.monotonic_ns()
        yield
        if not self.file:
            return
        self.spans.append(("user_annotation", f"ProfilerStep#{self.step}", start, time.monotonic_ns()))
        names = {"process_name": f"rollout, rank {self.rank}", "thread_name": "simulator"}
        events: list[dict[str, Any]] = [{"ph": "M", "name": key, "args": {"name": name}} for key, name in names.items()]
        events += [
            {"ph": "X", "cat": category, "name": name, "ts": begin / 1e3, "dur": (end - begin) / 1e3}
            for category, name, begin, end in self.spans
        ]
        lines = (json.dumps(event | {"pid": os.getpid(), "tid": 1}) for event in events)
        write_text(self.file, HEADER + "\n,".join(lines) + FOOTER)
