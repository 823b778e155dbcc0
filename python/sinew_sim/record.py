"""Implements `sinew dataset record`, which saves the scripted expert's episodes as a dataset."""

from __future__ import annotations

import contextlib
import json
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .dataset_writer import DatasetWriter, Recording
from .headless import choose_renderer
from .interface import Array, Episode, RefusalError, StoppedError, round_robin_episodes
from .suites import JOINTS, TABLETOP
from .terminal import Progress
from .workers import Worker

if TYPE_CHECKING:
    from .tabletop import Tabletop

ATTEMPTS = 10


def demonstrate(simulator: Tabletop, _connection: Connection, episode: Episode) -> Recording:
    """Records one successful episode. If the action noise spoils an attempt, the scene is replayed with new noise."""
    for attempt in range(ATTEMPTS):
        simulator.reset(episode)
        simulator.random.random(attempt)
        actions: list[Array] = []
        images, states, outcome = [], [], None
        while outcome is None and len(actions) < TABLETOP.max_steps:
            [image], state, _ = simulator.observe()
            images.append(image)
            states.append(state)
            actions.append(simulator.expert())
            outcome = simulator.step(actions[-1] + simulator.disturbance())
        if outcome:
            return Recording.of(episode.task, images, states, actions)
    raise RuntimeError(f"the expert failed {ATTEMPTS} times")


def _record_into(writer: DatasetWriter, episodes: list[Episode], count: int) -> None:
    progress = Progress("Recording", len(episodes))
    with contextlib.ExitStack() as stack:
        workers = [Worker(TABLETOP, demonstrate) for _ in range(min(count, len(episodes)))]
        for worker in workers:
            stack.callback(worker.stop)
        # Episodes are assigned in turn, so that they come back in order. Each worker always has its next one queued.
        ahead = 2 * len(workers)
        for number in range(-ahead, len(episodes)):
            if number >= 0:
                kind, content = workers[number % len(workers)].receive()
                if kind == "crashed":
                    raise StoppedError(f"episode {number} crashed: {content}")
                writer.add(content)
                progress.show(number + 1)
            if number + ahead < len(episodes):
                workers[number % len(workers)].send(episodes[number + ahead])


def record(options: dict[str, Any]) -> int:
    folder = Path(options["output"]).resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        held = f", since it holds {next(folder.iterdir()).name}" if folder.is_dir() else ""
        raise RefusalError(f"{options['output']}: is not an empty folder{held}; give another --output")
    choose_renderer()
    episodes = round_robin_episodes(options["seed"] or 0, range(len(TABLETOP.tasks)), options["episodes"])
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        writer = DatasetWriter(Path(scratch), TABLETOP, JOINTS)
        _record_into(writer, episodes, options["workers"])
        writer.finish()
        for part in ("data", "meta"):  # meta/ moves last, because it marks a complete dataset.
            (writer.folder / part).rename(folder / part)
    if options["json"]:
        print(json.dumps({"dataset": options["output"], "episodes": len(episodes), "frames": writer.frames}))
    else:
        print(f"Recorded {len(episodes)} episodes ({writer.frames} frames) in {options['output']}")
    return 0
