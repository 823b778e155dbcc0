"""Prints progress and warnings to standard error, in the same format as the other commands."""

from __future__ import annotations

import contextlib
import sys
import time

ERASE = "\r\033[K"


def _write(text: str) -> None:
    with contextlib.suppress(OSError):
        print(ERASE * sys.stderr.isatty() + text, end="", file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """A server's or an environment's words must not control the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def note(text: str) -> None:
    _write(printable(text) + "\n")


def warn(text: str) -> None:
    note(f"warning: {text}")


class Progress:
    """Shows a progress bar in a terminal, and otherwise prints a line every ten seconds."""

    def __init__(self, task: str, total: int, done: int = 0) -> None:
        self.task, self.total, self.done_before = task, total, done
        self.started = time.monotonic()
        self.due = self.started + 1

    def show(self, done: int, details: str = "") -> None:
        now = time.monotonic()
        if done == self.total:
            _write("")
        if now < self.due or done == self.total:
            return
        text = f"{done} of {self.total}{details}"
        if done > self.done_before:
            left = round((now - self.started) * (self.total - done) / (done - self.done_before))
            text += f", {left // 3600}:{left // 60 % 60:02}:{left % 60:02} left"
        if sys.stderr.isatty():
            _write(f"{self.task} [{'#' * (20 * done // self.total):-<20}] {text}")
        else:
            note(f"{self.task}: {text}")
        self.due = now + (0.1 if sys.stderr.isatty() else 10)
