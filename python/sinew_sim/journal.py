"""An evaluation's folder. Each episode is written as it ends, so that the same command can go on after any stop."""

from __future__ import annotations

import dataclasses
import fcntl
import hashlib
import itertools
import json
import math
import os
from pathlib import Path
from typing import Any

from .files import write_json
from .interface import Episode, RefusalError, Result

VERSION = 1
MOST_BYTES = 16 << 20
OUTCOMES = ("success", "failure", "crash")


def _read(file: Path) -> dict[str, Any]:
    if not file.is_file() or file.stat().st_size > MOST_BYTES:
        raise RefusalError(f"{file}: is no file of at most {MOST_BYTES >> 20} MiB")
    try:
        content = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise RefusalError(f"{file}: is no JSON: {error}") from error
    if not isinstance(content, dict) or type(content.get("version")) is not int:
        raise RefusalError(f"{file}: was not written by `sinew eval`")
    if (version := content.pop("version")) != VERSION:
        raise RefusalError(f"{file}: is of version {version}, but this Sinew reads {VERSION}")
    return content


def _read_result(file: Path) -> Result:
    content, example = _read(file), dataclasses.asdict(Result("success"))
    is_whole = {name: type(value) for name, value in content.items()} == {n: type(v) for n, v in example.items()}
    times = content["round_trip_ms"] + content["compute_ms"] if is_whole else []
    if not (is_whole and content["outcome"] in OUTCOMES and all(type(t) is float and math.isfinite(t) for t in times)):
        raise RefusalError(f"{file}: is damaged; remove it, and that episode is played again")
    return Result(**content)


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
            before = _read(file)
            for name in before | settings:
                if before.get(name) != settings.get(name):
                    raise RefusalError(
                        f"{file}: that evaluation has {name} {json.dumps(before.get(name))[:200]}, "
                        f"and this one {json.dumps(settings.get(name))}; give another --output"
                    )
        elif any(not entry.name.startswith(".partial-") for entry in folder.iterdir()):
            raise RefusalError(f"{folder}: holds other files; give another --output")
        else:
            write_json(file, {"version": VERSION} | settings)

    def _file(self, episode: Episode) -> Path:
        return self.folder / "episodes" / f"{episode.name}.json"

    def finished(self, episodes: list[Episode]) -> dict[Episode, Result]:
        """An episode that crashed is not."""
        results = {episode: _read_result(self._file(episode)) for episode in episodes if self._file(episode).exists()}
        return {episode: result for episode, result in results.items() if result.outcome != "crash"}

    def add(self, episode: Episode, result: Result) -> None:
        write_json(self._file(episode), {"version": VERSION} | dataclasses.asdict(result))


def default_folder(settings: dict[str, Any]) -> Path:
    """That of the same evaluation if it was interrupted or had crashes, and else a new one."""
    name = f"{settings['env']}-{hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:8]}"
    folders = (Path("eval", name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(folder for folder in folders if not (folder / "finished").exists())
