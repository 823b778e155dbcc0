"""`sinew eval`: deals the episodes out to workers, and gathers what comes of them."""

from __future__ import annotations

import collections
import json
import os
import platform
import time
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from .client import Address, Client, PolicyError
from .files import write_json, write_text
from .headless import choose_renderer
from .interface import Episode, RefusalError, Result
from .journal import VERSION, Journal, default_folder
from .page import results_page
from .plan import Plan, make_plan
from .rollout import Order, Player
from .summary import as_text, rate_text, summarise, tally
from .terminal import Progress, note, warn
from .watch import LiveView
from .workers import Worker

MOST_CRASHES_IN_A_ROW = 5
PINNED_MUJOCO = "3.2.3"
FAILURE = 3
ABOUT = {"version": str, "model": str, "cameras": list, "state_dim": int, "action_dim": int, "horizon": int}


class Evaluation:
    def __init__(self, plan: Plan, address: Address, journal: Journal, videos: int, view: LiveView | None) -> None:
        self.plan, self.journal, self.videos, self.view = plan, journal, videos, view
        self.player = Player(plan, address)
        self.results = journal.finished(plan.episodes())
        self.counts = collections.Counter(result.outcome for result in self.results.values())
        # Task by task, since loading one takes LIBERO seconds.
        left = (episode for episode in plan.episodes() if episode not in self.results)
        self.waiting = collections.deque(sorted(left, key=lambda episode: episode.task))
        self.workers: dict[int, Worker] = {}
        self.playing: dict[int, Episode] = {}
        self.crashes_in_a_row = 0

    def run(self, workers: int) -> None:
        if self.results:
            note(f"{len(self.results)} of the {self.plan.count} episodes are in {self.journal.folder} already")
        progress = Progress("Evaluating", self.plan.count, len(self.results))
        try:
            for place in range(workers):
                self._deal(place)
            while self.playing and self.crashes_in_a_row < MOST_CRASHES_IN_A_ROW:
                if self.view:
                    self.view.status = f"{len(self.results)} of {self.plan.count} episodes{self._score()}"
                places = {self.workers[place].line: place for place in self.playing}
                for line in wait(places, timeout=1):
                    self._hear(places[line])  # type: ignore[index]
                progress.show(len(self.results), self._score())
        finally:
            for worker in self.workers.values():
                worker.stop()

    def _score(self) -> str:
        crashes = f", {self.counts['crash']} crashed" if self.counts["crash"] else ""
        return f", {self.counts['success']} succeeded{crashes}"

    def _deal(self, place: int) -> None:
        if not self.waiting:
            return
        if place not in self.workers:
            self.workers[place] = Worker(self.plan.suite, self.player)
        episode = self.playing[place] = self.waiting.popleft()
        video = self.journal.folder / episode.video if episode.trial < self.videos else None
        self.workers[place].send(Order(episode, video, self.view is not None))

    def _hear(self, place: int) -> None:
        episode = self.playing[place]
        label = f"task {episode.task}, trial {episode.trial}"
        kind, content = self.workers[place].receive()
        if kind == "frame":
            assert self.view
            return self.view.show(place, f"“{self.plan.instruction(episode)}” · {label}", content)
        if kind == "crashed":
            warn(f"{label} crashed: {content}")
            self.workers.pop(place).stop()
        result = Result("crash", error=content) if kind == "crashed" else content
        self.crashes_in_a_row = self.crashes_in_a_row + 1 if kind == "crashed" else 0
        self.journal.add(episode, result)
        self.results[self.playing.pop(place)] = result
        self.counts[result.outcome] += 1
        return self._deal(place)


def _greet(address: Address, name: str) -> dict[str, Any] | None:
    """What the policy says of itself, if it is Sinew's."""
    try:
        client = Client(address)
    except PolicyError as error:
        raise RefusalError(f"{name}: {error}") from error
    client.close()
    about = client.metadata.get("sinew")
    if about is None:
        return None
    is_whole = isinstance(about, dict) and all(isinstance(about.get(key), kind) for key, kind in ABOUT.items())
    if not is_whole or not all(isinstance(camera, str) for camera in about["cameras"]):
        raise RefusalError(f'{name}: the metadata under "sinew" is not what Sinew sends')
    return {key: about[key] for key in ABOUT}


def evaluate(asked: dict[str, Any]) -> int:
    address = Address(asked["url"], os.environ.pop("SINEW_API_KEY", ""), is_own=asked["policy"] is not None)
    about = _greet(address, asked["checkpoint"])
    plan = make_plan(asked, about)
    policy = (asked["policy"] or {"url": address.url}) | (about or {})
    settings = plan.rules() | {"policy": policy, "simulator": plan.versions(), "renderer": choose_renderer()}
    if (mujoco := settings["simulator"].get("mujoco")) != PINNED_MUJOCO and plan.suite.family == "libero":
        warn(f"this is MuJoCo {mujoco}, not {PINNED_MUJOCO}: from 3.3.3 on, LIBERO looks and starts differently")
    workers = min(asked["workers"], plan.count)
    title = f"{asked['checkpoint']} on {plan.suite.name}"
    view = LiveView(asked["port"], title, workers) if asked["watch"] else None
    journal = Journal(Path(asked["output"]) if asked["output"] else default_folder(settings), settings)
    evaluation = Evaluation(plan, address, journal, asked["videos"], view)
    if view:
        note(f"Watch at {view.url}")

    started = time.monotonic()
    try:
        evaluation.run(workers)
    except SystemExit:
        warn(f"stopped at {rate_text(tally(list(evaluation.results.values())))}; the same command goes on")
        raise
    run = {"checkpoint": asked["checkpoint"], "sinew": asked["version"], "python": platform.python_version()}
    run |= {"machine": asked["machine"], "workers": workers, "seconds": round(time.monotonic() - started, 1)}
    summary = {"version": VERSION} | summarise(plan, evaluation.results)
    summary |= {"planned": plan.count, "settings": settings, "run": run, "output": str(journal.folder)}
    write_json(journal.folder / "results.json", summary)
    write_text(journal.folder / "index.html", results_page(summary))
    is_whole = summary["episodes"] == plan.count and not summary["crashes"]
    if is_whole:
        write_text(journal.folder / "finished", "")
    elif summary["episodes"] < plan.count:
        note(f"error: stopped after {MOST_CRASHES_IN_A_ROW} crashes in a row; the same command goes on")
    print(json.dumps(summary) if asked["json"] else as_text(summary))
    return 0 if is_whole else FAILURE
