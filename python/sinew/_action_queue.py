from __future__ import annotations

import copy
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ._native import Error

_DELAYS_KEPT = 10


class _Infers(Protocol):
    def infer(self, obs: dict[str, Any], /) -> Mapping[str, Any]: ...


class ActionQueue:
    """Gives a control loop an action on every tick, while a thread computes the next chunk with real-time chunking.

    The policy is a `sinew.Policy`, or openpi's client of a `sinew serve`. `blend` is how many actions after the delay
    lead from the old chunk to the new. The delay is counted in ticks, so no clock is needed.
    """

    def __init__(self, policy: _Infers, blend: int = 8) -> None:
        if blend < 0:
            raise Error(f"blend must not be negative, but is {blend}")
        self._policy, self._blend = policy, blend
        self._worker = ThreadPoolExecutor(1, "sinew-queue")
        self._pending: Future[NDArray[Any]] | None = None
        self._delays: deque[int] = deque(maxlen=_DELAYS_KEPT)
        self._actions: NDArray[Any] = np.empty((0, 0))
        self._horizon = self._promised = self._executed = 0

    @property
    def delay(self) -> int:
        """The most ticks that one of the last ten chunks took."""
        return max(self._delays, default=0)

    def next(self, observation: Mapping[str, Any]) -> NDArray[Any] | None:
        """The action to execute now, or None if the queue has run dry: then hold still.

        Only an episode's first call waits for the policy. What the policy raises is raised on the tick that finds it.
        """
        if self._horizon == 0:
            self._actions = self._infer(dict(observation))
            self._horizon = len(self._actions)
        else:
            if self._pending and self._pending.done():
                done, self._pending = self._pending, None
                self._receive(done.result())
            # The first measures the delay, at once, so that there is time for one that allows for it.
            is_due = not self._delays or len(self._actions) <= max(self._horizon // 2, self.delay + self._blend)
            if not self._pending and is_due:
                self._ask(observation)
        if len(self._actions) == 0:
            return None
        action, self._actions = np.array(self._actions[0]), self._actions[1:]
        self._executed += 1
        return action

    def reset(self) -> None:
        """For a new episode, or whenever an action was not executed. Waits for the chunk in progress, and drops it."""
        if self._pending:
            wait([self._pending])
        self._pending, self._horizon = None, 0

    def _infer(self, request: dict[str, Any]) -> NDArray[Any]:
        return np.asarray(self._policy.infer(request)["actions"])

    def _ask(self, observation: Mapping[str, Any]) -> None:
        self._promised, self._executed = min(self.delay, len(self._actions)), 0
        end = max(1, self._promised + self._blend)
        rtc = {"remaining": self._actions, "delay": self._promised, "execution_horizon": end}
        # A camera's driver may write its next frame over this one.
        self._pending = self._worker.submit(self._infer, copy.deepcopy(dict(observation)) | {"rtc": rtc})

    def _receive(self, chunk: NDArray[Any]) -> None:
        self._delays.append(self._executed)
        # A late chunk has left the path that the robot took. If there is time, another is better than that jump.
        if self._executed <= self._promised or len(self._actions) < self._executed:
            self._actions = chunk[self._executed :]
