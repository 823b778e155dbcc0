"""Plays one episode, in a worker."""

from __future__ import annotations

import contextlib
import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from . import conventions, pictures
from .client import Address, Client
from .control import Controller
from .files import atomic_path
from .interface import Array, Episode, Observation, PolicyError, Result, Simulator
from .plan import Plan
from .processes import expect_progress
from .tracing import Trace

Screen = Callable[[Array], None]


@dataclass(frozen=True)
class Order:
    episode: Episode
    trace: Trace
    video: Path | None = None
    actions: Path | None = None  # The episode's actions are saved here, or are read from here if it has a video too.
    is_watched: bool = False


class Player:
    """A worker's job. It keeps its connection from one episode to the next."""

    def __init__(self, plan: Plan, address: Address) -> None:
        self.plan, self.suite, self.address = plan, plan.suite, address
        self.client: Client | None = None

    def __call__(self, simulator: Simulator, connection: Connection, order: Order) -> Result:
        self.simulator, self.trace = simulator, order.trace
        with order.trace.episode(), contextlib.ExitStack() as stack:
            self.screens: list[Screen] = []
            if order.video:
                self.screens.append(stack.enter_context(pictures.video(order.video, self.suite.fps)))
            if order.is_watched:
                self.screens.append(self._live_screen(connection))
            with self.trace.part("simulator::reset"):
                prompt = simulator.reset(order.episode)
            if order.video and order.actions:
                return self._replay(np.load(order.actions))
            result, actions = self._play(
                order.episode, self.plan.instruction(order.episode) if prompt is None else prompt
            )
        if order.actions:
            with atomic_path(order.actions) as partial:
                np.save(partial, actions)
        return result

    def _live_screen(self, connection: Connection) -> Screen:
        """Returns a function that sends frames to the live view.

        It slows the simulator to real time, because an episode could otherwise pass too quickly to watch.
        """
        due = 0.0

        def show(picture: Array) -> None:
            nonlocal due
            time.sleep(max(0, due - time.monotonic()))
            due = time.monotonic() + 1 / (self.suite.fps or pictures.USUAL_FPS)
            connection.send(("frame", pictures.as_jpeg(picture)))

        return show

    def _look(self, for_policy: bool) -> Observation | None:
        """Renders only what the policy or a screen needs."""
        expect_progress(self.suite.timeout)
        if not (for_policy or self.screens):
            return None
        with self.trace.part("simulator::render"):
            observation = self.simulator.observe()
        if self.plan.ablation == "image":
            observation = observation._replace(images=[np.zeros_like(image) for image in observation.images])
        if self.screens:
            with self.trace.part("simulator::film"):
                picture = pictures.side_by_side(self.simulator.views() + observation.images)
                for show in self.screens:
                    show(picture)
        return observation

    def _step(self, action: Array, is_seen: bool) -> bool | None:
        expect_progress(self.suite.timeout)
        with self.trace.part("simulator::step"):
            return self.simulator.step(action.copy(), renders=is_seen or bool(self.screens))

    def _replay(self, actions: Array) -> Result:
        outcome = None
        for action in actions:
            self._look(for_policy=False)
            outcome = self._step(action, is_seen=False)
        self._look(for_policy=False)
        return Result("success" if outcome else "failure", len(actions))

    def _play(self, episode: Episode, prompt: str) -> tuple[Result, Array]:
        result, controller, outcome = Result("failure", prompt=prompt), Controller(self.plan), None
        actions: list[Array] = []

        def ask(elapsed_steps: int, rtc: dict[str, Any] | None) -> Array:
            assert observation
            request = conventions.request_for(self.plan, observation, prompt) | ({"rtc": rtc} if rtc else {})
            with self.trace.part("policy::wait"):
                return self._request_actions(request, episode, elapsed_steps, result)

        while outcome is None and result.steps < self.suite.max_steps:
            observation = self._look(controller.needs_observation)
            if (action := controller.act(ask)) is None:
                result.idle_steps += 1
                actions.append(conventions.idle_action(self.plan, actions[-1]))
            else:
                actions.append(conventions.for_simulator(self.plan, action))
            outcome = self._step(actions[-1], controller.needs_observation)
            result.steps += 1
        self._look(for_policy=False)
        result.outcome = "success" if outcome else "failure"
        result.actions_digest = hashlib.sha256(np.array(actions).tobytes()).hexdigest()[:16]
        result.jumps = [float(f"{jump:.6g}") for jump in controller.jumps]
        result.usual_change = float(np.mean(controller.changes or [0]))
        return result, np.array(actions)

    def _request_actions(self, request: dict[str, Any], episode: Episode, elapsed_steps: int, result: Result) -> Array:
        expect_progress(None)
        seeds = np.random.SeedSequence([episode.seed, episode.task, episode.trial, result.steps])
        self.client = self.client or Client(self.address)
        started = time.perf_counter()
        seed = int(seeds.generate_state(1, np.uint64)[0])
        actions, computed = self.client.infer(request, seed, elapsed_steps, starts_episode=result.steps == 0)
        result.round_trip_ms.append(round(1e3 * (time.perf_counter() - started), 3))
        if computed is not None:
            result.compute_ms.append(round(computed, 3))
        if len(actions) < self.suite.replan or actions.shape[1] != self.suite.action_dim:
            raise PolicyError(
                f"the policy gave {len(actions)} actions of {actions.shape[1]} numbers, "
                f"but the evaluation needs {self.suite.replan} of {self.suite.action_dim}"
            )
        return actions.astype(np.float64)
