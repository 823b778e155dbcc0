"""Decides which action of which chunk the robot executes at each step, while the policy takes time to compute."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .interface import Array
from .plan import Plan

BLEND = 8  # As in `ActionQueue`, the new chunk blends with the old one over this many actions after the delay.

# It takes the actions executed since the last request, and the settings of real-time chunking.
Ask = Callable[[int, dict[str, Any] | None], Array]


class Controller:
    """The episode starts when its first chunk is ready. Every later chunk arrives a fixed number of steps late."""

    def __init__(self, plan: Plan) -> None:
        self.replan = plan.suite.replan
        self.delay = plan.delay.steps(plan.suite.fps) if plan.delay else 0
        self.mode = plan.delay.mode if plan.delay else "wait"
        self.queue: Array = np.zeros((0, 0))
        self.coming: Array | None = None
        self.steps_to_wait = 0
        self.executed = 0  # This counts the actions since the last request.
        self.last: Array | None = None
        self.is_at_splice = False
        self.jumps: list[float] = []
        self.changes: list[float] = []

    @property
    def needs_observation(self) -> bool:
        return self.coming is None and (self.executed >= self.replan or len(self.queue) == 0)

    def act(self, ask: Ask) -> Array | None:
        """Returns this step's action, or None if the robot has none and must wait."""
        if self.needs_observation:
            self._request(ask)
        action = None
        if len(self.queue):
            action, self.queue = self.queue[0], self.queue[1:]
            if self.last is not None:
                (self.jumps if self.is_at_splice else self.changes).append(float(np.linalg.norm(action - self.last)))
            self.last, self.is_at_splice = action, False
            self.executed += 1
        self.steps_to_wait -= 1
        self._adopt_if_due()
        return action

    def _request(self, ask: Ask) -> None:
        if self.mode == "wait":
            self.queue = self.queue[:0]
        rtc = None
        if self.mode == "rtc" and len(self.queue):
            delay = min(self.delay, len(self.queue))
            rtc = {"remaining": self.queue, "delay": delay, "execution_horizon": delay + BLEND}
        self.coming = ask(self.executed, rtc)
        self.steps_to_wait, self.executed = self.delay if self.last is not None else 0, 0
        self._adopt_if_due()

    def _adopt_if_due(self) -> None:
        if self.coming is not None and self.steps_to_wait <= 0:
            # The chunk starts at its observation, so the robot is already past some of its actions.
            self.queue, self.coming, self.is_at_splice = self.coming[self.executed :], None, True
