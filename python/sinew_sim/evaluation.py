"""`sinew eval`: deals the episodes out to workers, and gathers what comes of them."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import platform
import time
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from .client import Address, Client
from .headless import choose_renderer
from .identity import fingerprint, read_about
from .interface import FAILURE, Episode, PolicyError, RefusalError, Result
from .journal import VERSION, Journal, default_folder
from .page import results_page
from .plan import Plan, make_plan
from .rollout import Order, Player
from .summary import as_text, rate_text, summarise, tally
from .terminal import Progress, note, warn
from .tracing import Trace
from .watch import LiveView
from .workers import Worker

CRASHES_THAT_END_A_TASK, CRASHES_THAT_END_ALL = 5, 10  # In a row.
PINNED_MUJOCO = "3.2.3"


class Evaluation:
    def __init__(
        self, plan: Plan, address: Address, journal: Journal, asked: dict[str, Any], view: LiveView | None
    ) -> None:
        self.plan, self.journal, self.view = plan, journal, view
        self.videos, self.profile = asked["videos"], asked["profile"]
        self.dealt: collections.Counter[int] = collections.Counter()
        self.player = Player(plan, address)
        before = journal.resume(plan.episodes())
        self.results = {episode: result for episode, result in before.items() if result.outcome != "crash"}
        self.counts = collections.Counter(result.outcome for result in self.results.values())
        # Task by task, since loading one takes LIBERO seconds. What crashed before must not hold up the rest.
        crashed = {episode.task for episode in before.keys() - self.results.keys()}
        left = (episode for episode in plan.episodes() if episode not in self.results)
        self.waiting = collections.deque(sorted(left, key=lambda episode: (episode.task in crashed, episode.task)))
        self.workers: dict[int, Worker] = {}
        self.playing: dict[int, Episode] = {}
        self.streak: list[int] = []  # The tasks of the crashes since the last episode that had none.

    def run(self, workers: int) -> None:
        if self.results:
            note(f"{len(self.results)} of the {self.plan.count} episodes are in {self.journal.folder} already")
        progress = Progress("Evaluating", self.plan.count, len(self.results))
        try:
            for place in range(workers):
                self._deal(place)
            while self.playing:
                places = {self.workers[place].line: place for place in self.playing}
                for line in wait(places, timeout=1):
                    self._hear(places[line])  # type: ignore[index]
                progress.show(len(self.results), self._score())
                if self.view:
                    self.view.status = f"{len(self.results)} of {self.plan.count} episodes{self._score()}"
            if self.view:
                time.sleep(0.2)  # For the page to fetch the last score.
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
        trace = Trace.of(self.profile, place, self.dealt[place])
        self.dealt[place] += 1
        self.workers[place].send(Order(episode, video, self.view is not None, trace))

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
        self.streak = [*self.streak, episode.task] if kind == "crashed" else []
        if len(self.streak) >= CRASHES_THAT_END_ALL:
            self.waiting.clear()
        elif self.streak.count(episode.task) >= CRASHES_THAT_END_A_TASK:
            self.waiting = collections.deque(other for other in self.waiting if other.task != episode.task)
        self.journal.add(episode, result)
        self.results[self.playing.pop(place)] = result
        self.counts[result.outcome] += 1
        return self._deal(place)


def evaluate(asked: dict[str, Any]) -> int:
    address = Address(asked["url"], os.environ.pop("SINEW_API_KEY", ""), is_own=asked["policy"] is not None)
    try:
        with contextlib.closing(Client(address)) as client:
            about = read_about(client.metadata)
            plan = make_plan(asked, about)
            policy = about | {"fingerprint": fingerprint(client, plan)} if about else {"url": address.url}
    except PolicyError as error:
        raise RefusalError(f"{asked['checkpoint']}: {error}") from error
    settings = plan.rules() | {"policy": (asked["policy"] or {}) | policy}
    settings |= {"simulator": plan.versions(), "renderer": choose_renderer()}
    if (mujoco := settings["simulator"].get("mujoco")) != PINNED_MUJOCO and plan.suite.family == "libero":
        warn(f"this is MuJoCo {mujoco}, not {PINNED_MUJOCO}: from 3.3.3 on, LIBERO looks and starts differently")
    workers = min(asked["workers"], plan.count)
    title = f"{asked['checkpoint']} on {plan.suite.name}"
    view = LiveView(asked["port"], title, workers) if asked["watch"] else None
    journal = Journal(Path(asked["output"]) if asked["output"] else default_folder(settings, plan), settings)
    evaluation = Evaluation(plan, address, journal, asked, view)
    if view:
        note(f"Watch at {view.url}")

    try:
        evaluation.run(workers)
    except SystemExit:
        warn(f"stopped at {rate_text(tally(list(evaluation.results.values())))}; the same command goes on")
        raise
    run = {"checkpoint": asked["checkpoint"], "flags": asked.get("flags"), "sinew": asked["version"]}
    run |= {"python": platform.python_version(), "machine": asked["machine"], "workers": workers}
    summary = {"version": VERSION} | summarise(plan, evaluation.results)
    summary |= {"planned": plan.count, "settings": settings, "run": run, "output": str(journal.folder)}
    is_whole = summary["episodes"] == plan.count and not summary["crashes"]
    journal.conclude(summary, results_page(summary), is_whole)
    print(json.dumps(summary) if asked["json"] else as_text(summary))
    return 0 if is_whole else FAILURE
