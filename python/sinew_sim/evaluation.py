"""Implements `sinew eval`, which assigns episodes to workers and collects their results."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import platform
import time
from dataclasses import replace
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from .client import Address, Client
from .headless import choose_renderer
from .identity import describe_policy, measure_delay, read_about
from .interface import FAILURE, Episode, PolicyError, RefusalError, Result
from .journal import VERSION, Journal, default_folder, measured_delay
from .page import results_page
from .plan import Plan, make_plan
from .readiness import check_ready
from .rollout import Order, Player
from .summary import as_text, rate_text, summarise, tally
from .terminal import Progress, note, warn
from .tracing import Trace
from .videos import Videos
from .watch import LiveView
from .workers import Worker

CRASHES_THAT_END_A_TASK, CRASHES_THAT_END_ALL = 5, 10  # Both count consecutive crashes.
PINNED_MUJOCO = "3.2.3"


class Evaluation:
    def __init__(
        self, plan: Plan, address: Address, journal: Journal, options: dict[str, Any], view: LiveView | None
    ) -> None:
        self.plan, self.journal, self.view = plan, journal, view
        self.videos, self.profile = Videos(plan, journal.folder, options["videos"]), options["profile"]
        self.assigned: collections.Counter[int] = collections.Counter()
        self.player = Player(plan, address)
        before = journal.resume(plan.episodes())
        self.results = {episode: result for episode, result in before.items() if result.outcome != "crash"}
        self.counts = collections.Counter(result.outcome for result in self.results.values())
        for episode, result in self.results.items():
            self.videos.note(episode, result)
        # Episodes run task by task, because LIBERO takes seconds to load a task. Episodes and tasks that crashed before
        # run last, so that they do not hold up the rest.
        crashed = {episode.task for episode in before.keys() - self.results.keys()}
        left = (episode for episode in plan.episodes() if episode not in self.results)
        self.waiting = collections.deque(sorted(left, key=lambda one: (one in before, one.task in crashed, one.task)))
        self.workers: dict[int, Worker] = {}
        self.playing: dict[int, Episode] = {}
        self.streak: list[int] = []  # This lists the task of each crash in the current streak.

    def run(self, workers: int) -> None:
        if self.results:
            note(
                f"Resuming: {len(self.results)} of the {self.plan.count} episodes are in {self.journal.folder} already"
            )
        try:
            self._play_all(workers)
            self._film_chosen(workers)
        finally:
            for worker in self.workers.values():
                worker.stop()

    def _play_all(self, workers: int) -> None:
        progress = Progress("Evaluating", self.plan.count, len(self.results))
        for index in range(workers):
            self._assign_episode(index)
        while self.playing:
            for index in self._answering_workers():
                self._handle_message(index)
            progress.show(len(self.results), self._score())
            if self.view:
                self.view.status = f"{len(self.results)} of {self.plan.count} episodes{self._score()}"
        if self.view:
            time.sleep(0.2)  # The live page needs time to fetch the final score.

    def _film_chosen(self, workers: int) -> None:
        chosen = collections.deque(self.videos.chosen(self.results))
        progress, done = Progress("Filming", len(chosen)), 0
        while self.videos.is_live and chosen:
            self.videos.draft(chosen[0]).rename(self.journal.folder / chosen[0].video)
            self._keep_video(chosen.popleft())
        while chosen or self.playing:
            for index in [index for index in range(workers) if index not in self.playing][: len(chosen)]:
                video, draft = self.journal.folder / chosen[0].video, self.videos.draft(chosen[0])
                self._send(index, Order(chosen.popleft(), Trace.of(None, index, 0), video, draft))
            for index in self._answering_workers():
                self._check_replay(index)
                done += 1
            progress.show(done)
        self.videos.remove_drafts(list(self.results))

    def _check_replay(self, index: int) -> None:
        episode = self.playing.pop(index)
        kind, content = self.workers[index].receive()
        if kind == "done" and content.outcome == self.results[episode].outcome:
            return self._keep_video(episode)
        (self.journal.folder / episode.video).unlink(missing_ok=True)
        self.workers.pop(index).stop()
        cause = content if kind == "crashed" else "it ended differently when it was replayed"
        return warn(f"task {episode.task}, trial {episode.trial} has no video: {cause}")

    def _keep_video(self, episode: Episode) -> None:
        self.results[episode].has_video = True
        self.journal.add(episode, self.results[episode])

    def _answering_workers(self) -> list[int]:
        indices: dict[Any, int] = {self.workers[index].connection: index for index in self.playing}
        return [indices[connection] for connection in wait(indices, timeout=1)]

    def _send(self, index: int, order: Order) -> None:
        if index not in self.workers:
            self.workers[index] = Worker(self.plan.suite, self.player)
        self.playing[index] = order.episode
        self.workers[index].send(order)

    def _score(self) -> str:
        crashes = f", {self.counts['crash']} crashed" if self.counts["crash"] else ""
        return f", {self.counts['success']} succeeded{crashes}"

    def _assign_episode(self, index: int) -> None:
        if not self.waiting:
            return
        episode = self.waiting.popleft()
        draft = self.videos.draft(episode) if self.videos.may_choose(episode) else None
        video, actions = (draft, None) if self.videos.is_live else (None, draft)
        trace = Trace.of(self.profile, index, self.assigned[index])
        self.assigned[index] += 1
        self._send(index, Order(episode, trace, video, actions, self.view is not None))

    def _handle_message(self, index: int) -> None:
        episode = self.playing[index]
        label = f"task {episode.task}, trial {episode.trial}"
        kind, content = self.workers[index].receive()
        if kind == "frame":
            assert self.view
            return self.view.show(index, f"“{self.plan.instruction(episode)}” · {label}", content)
        if kind == "crashed":
            warn(f"{label} crashed: {content}")
            self.workers.pop(index).stop()
        result = Result("crash", error=content) if kind == "crashed" else content
        self.streak = [*self.streak, episode.task] if kind == "crashed" else []
        if len(self.streak) >= CRASHES_THAT_END_ALL:
            self.waiting.clear()
        elif self.streak.count(episode.task) >= CRASHES_THAT_END_A_TASK:
            self.waiting = collections.deque(other for other in self.waiting if other.task != episode.task)
        self.journal.add(episode, result)
        self.videos.note(episode, result)
        self.results[self.playing.pop(index)] = result
        self.counts[result.outcome] += 1
        return self._assign_episode(index)


def _prepare(options: dict[str, Any], client: Client) -> tuple[Plan, dict[str, Any], Path]:
    """Returns the plan, all settings that decide the results, and the folder for those."""
    about = read_about(client.metadata)
    suite = check_ready(options, about)
    renderer = choose_renderer(is_needed=suite.gym is None)
    plan = make_plan(options, suite, about)
    policy = (options["policy"] or {}) | (describe_policy(client, plan) if about else {"url": options["url"]})
    others = {"policy": policy, "simulator": plan.versions(), "renderer": renderer}
    folder = Path(options["output"]) if options["output"] else default_folder(plan.rules() | others, plan)
    if plan.delay and plan.delay.is_measured:
        # The delay is measured only once, so that every episode has the same one, even after a resume.
        plan = replace(plan, delay=replace(plan.delay, ms=measured_delay(folder) or measure_delay(client, plan)))
    if about and plan.delay and plan.delay.mode != "wait":
        left, delay = about["horizon"] - plan.suite.replan, plan.delay.steps(plan.suite.fps)
        if left < delay:
            warn(
                f"the delay is {delay} steps, but a chunk has only {left} actions to bridge it, "
                "so the robot will wait; lower --replan"
            )
    return plan, plan.rules() | others, folder


def evaluate(options: dict[str, Any]) -> int:
    address = Address(options["url"], os.environ.pop("SINEW_API_KEY", ""), is_own=options["policy"] is not None)
    try:
        with contextlib.closing(Client(address)) as client:
            plan, settings, folder = _prepare(options, client)
    except PolicyError as error:
        raise RefusalError(f"{options['checkpoint']}: {error}") from error
    if (mujoco := settings["simulator"].get("mujoco")) != PINNED_MUJOCO and plan.suite.family == "libero":
        warn(f"this is MuJoCo {mujoco}, not {PINNED_MUJOCO}: from 3.3.3 on, LIBERO's images and initial states differ")
    workers = min(options["workers"], plan.count)
    title = f"{options['checkpoint']} on {plan.suite.name}"
    view = LiveView(options["port"], title, workers) if options["watch"] else None
    journal = Journal(folder, settings)
    evaluation = Evaluation(plan, address, journal, options, view)
    if view:
        note(f"Watch at {view.url}")

    try:
        evaluation.run(workers)
    except SystemExit:
        warn(f"stopped at {rate_text(tally(list(evaluation.results.values())))}; run the same command again to resume")
        raise
    run = {"checkpoint": options["checkpoint"], "flags": options.get("flags"), "sinew": options["version"]}
    run |= {"python": platform.python_version(), "machine": options["machine"], "workers": workers}
    summary = {"version": VERSION} | summarise(plan, evaluation.results)
    summary |= {"planned": plan.count, "settings": settings, "run": run, "output": str(journal.folder)}
    is_complete = summary["episodes"] == plan.count and not summary["crashes"]
    journal.conclude(summary, results_page(summary), is_complete)
    print(json.dumps(summary) if options["json"] else as_text(summary))
    return 0 if is_complete else FAILURE
