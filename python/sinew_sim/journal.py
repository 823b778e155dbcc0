"""Manages an evaluation's folder. Each episode is saved as it ends, so that the evaluation can resume."""

from __future__ import annotations

import dataclasses
import fcntl
import hashlib
import itertools
import json
import math
import os
import re
from pathlib import Path
from typing import Any

from .files import write_json, write_text
from .interface import Episode, RefusalError, Result
from .plan import Plan

VERSION = 1
MAX_FILE_BYTES = 16 << 20
LATER_KEYS = ("prompt", "idle_steps", "jumps", "usual_change")
OUTCOMES = ("success", "failure", "crash")


def _read(file: Path) -> dict[str, Any]:
    if not file.is_file() or file.stat().st_size > MAX_FILE_BYTES:
        raise RefusalError(f"{file}: is not a regular file of at most {MAX_FILE_BYTES >> 20} MiB")
    try:
        content = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise RefusalError(f"{file}: is not valid JSON: {error}") from error
    if not isinstance(content, dict) or type(content.get("version")) is not int:
        raise RefusalError(f"{file}: was not written by `sinew eval`")
    if (version := content.pop("version")) != VERSION:
        raise RefusalError(f"{file}: has format version {version}, but this Sinew reads version {VERSION}")
    return content


def _read_result(file: Path) -> Result:
    example = dataclasses.asdict(Result("success"))
    content = {name: example[name] for name in LATER_KEYS} | _read(file)
    is_whole = {name: type(value) for name, value in content.items()} == {n: type(v) for n, v in example.items()}
    times = (
        content["round_trip_ms"] + content["compute_ms"] + [*content["jumps"], content["usual_change"]]
        if is_whole
        else []
    )
    if not (is_whole and content["outcome"] in OUTCOMES and all(type(t) is float and math.isfinite(t) for t in times)):
        raise RefusalError(f"{file}: is damaged; remove it to play that episode again")
    return Result(**content)


def _flat(settings: dict[str, Any]) -> dict[str, Any]:
    groups = {name: value if isinstance(value, dict) else {"": value} for name, value in settings.items()}
    return {f"{name} {key}".strip(): value for name, group in groups.items() for key, value in group.items()}


class Journal:
    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self.lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise RefusalError(f"{folder}: another evaluation is writing there") from None
        except OSError:
            pass  # Some network file systems have no locks.
        file = folder / "settings.json"
        if file.exists():
            before, now = _flat(_read(file)), _flat(settings)
            for name in before | now:
                # A later Sinew may resume the evaluation, as long as the policy's fingerprint shows the same actions.
                is_exempt = name == "policy version" or (name == "policy precision" and name not in before)
                if before.get(name) != now.get(name) and not is_exempt:
                    raise RefusalError(
                        f"{file}: that evaluation has {name} {json.dumps(before.get(name))[:200]}, "
                        f"but this one has {json.dumps(now.get(name))}; give another --output"
                    )
        elif any(not entry.name.startswith(".partial-") for entry in folder.iterdir()):
            raise RefusalError(f"{folder}: holds other files; give another --output")
        else:
            write_json(file, {"version": VERSION} | settings)

    def _file(self, episode: Episode) -> Path:
        return self.folder / "episodes" / f"{episode.name}.json"

    def resume(self, episodes: list[Episode]) -> dict[Episode, Result]:
        """Returns the episodes that were already played.

        A resumed evaluation may add episodes but not drop any, because that would shrink the report.
        """
        files = {self._file(episode): episode for episode in episodes}
        written = sorted(self.folder.glob("episodes/task-*.json"))
        if others := [file for file in written if file not in files]:
            raise RefusalError(f"{others[0]}: is not among these --episodes and --tasks; give another --output")
        results = {files[file]: _read_result(file) for file in written}
        if len(results) < len(episodes):
            for outdated in ("finished", "results.json", "index.html"):
                (self.folder / outdated).unlink(missing_ok=True)
        return results

    def conclude(self, summary: dict[str, Any], page: str, is_whole: bool) -> None:
        write_json(self.folder / "results.json", summary)
        write_text(self.folder / "index.html", page)
        if is_whole:
            write_text(self.folder / "finished", "")

    def add(self, episode: Episode, result: Result) -> None:
        write_json(self._file(episode), {"version": VERSION} | dataclasses.asdict(result))


def measured_delay(folder: Path) -> float | None:
    """Returns the delay that an earlier run in this folder measured."""
    delay = _read(folder / "settings.json").get("delay") if (folder / "settings.json").exists() else None
    ms = delay.get("ms") if isinstance(delay, dict) and delay.get("is_measured") else None
    return ms if isinstance(ms, float) and 0 < ms < math.inf else None


def default_folder(settings: dict[str, Any], plan: Plan) -> Path:
    """Returns the folder of the same evaluation if it was interrupted or had crashes, and otherwise a new folder."""
    digest = hashlib.sha256(json.dumps([settings, plan.tasks, plan.count]).encode())
    name = f"{re.sub(r'[^A-Za-z0-9_-]', '-', plan.suite.name)[:100]}-{digest.hexdigest()[:8]}"
    folders = (Path("eval", name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(folder for folder in folders if not (folder / "finished").exists())
