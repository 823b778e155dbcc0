from __future__ import annotations

import atexit
import copy
import threading
import weakref
from collections.abc import Mapping
from concurrent.futures import Future, wait
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ._native import ChunkSchedule, Error

# The threads are daemons, so that a hung server cannot keep the program alive. A healthy call gets time to finish.
_calls: weakref.WeakSet[Future[NDArray[Any]]] = weakref.WeakSet()
atexit.register(lambda: wait(list(_calls), timeout=5))


class PolicyFailure(Exception):
    """An ActionQueue's policy raised an exception, lost its server or timed out.

    It is also an instance of the original exception's class, so that a handler for that class catches it too.
    """


def _failure_from(error: Exception) -> PolicyFailure:
    if isinstance(error, PolicyFailure):
        return error
    text = str(error)
    try:
        kind = type("PolicyFailure", (PolicyFailure, type(error)), {"__module__": "sinew", "__str__": lambda _: text})
        # The class's own constructor may need other arguments than those that it stored.
        failure: PolicyFailure = type(error).__new__(kind)
    except TypeError:  # A few built-in exceptions cannot be made this way.
        return PolicyFailure(f"{type(error).__name__}: {text}")
    failure.args, failure.__dict__ = error.args, dict(vars(error))
    if isinstance(failure, OSError) and isinstance(error, OSError):
        failure.errno, failure.strerror = error.errno, error.strerror
    return failure


class _Infers(Protocol):
    def infer(self, obs: dict[str, Any], /) -> Mapping[str, Any]: ...


class ActionQueue:
    """Gives a control loop an action on every tick, while a thread computes the next chunk with real-time chunking.

    The policy is a `sinew.Policy`, or an openpi client that is connected to `sinew serve`. `blend` is the number of
    actions, after the delay, over which the old chunk fades into the new one.

    A chunk that takes longer than `timeout` seconds is a failure. No action is handed out once its observation is older
    than `max_age` seconds. By default, that limit is 2 s plus 1.5 times the age that the action would have with the
    policy's and the loop's usual speed.
    """

    def __init__(self, policy: _Infers, blend: int = 8, *, timeout: float = 60, max_age: float | None = None) -> None:
        if blend < 0:
            raise Error(f"blend must not be negative, but is {blend}")
        self._policy = policy
        # The engine makes every decision, and this class only holds the chunk and runs the policy.
        self._schedule = ChunkSchedule(int(blend), timeout, max_age)
        self._pending: Future[NDArray[Any]] | None = None
        self._chunk: NDArray[Any] = np.empty((0, 0))

    @property
    def delay(self) -> int:
        """The longest time, in ticks, that any of the last ten chunks took to compute."""
        return self._schedule.delay()

    @property
    def empty_ticks(self) -> int:
        """The number of calls of `next` that have given no action."""
        return self._schedule.empty_ticks()

    @property
    def stale_chunks(self) -> int:
        """The number of chunks that were dropped because they were too old."""
        return self._schedule.stale_chunks()

    def next(self, observation: Mapping[str, Any]) -> NDArray[Any] | None:
        """Returns the action to execute now. If the queue is empty it returns None, and the robot should hold still.

        Only an episode's first call waits for the policy. If the policy fails in any way, this raises PolicyFailure.
        The queue then drops all its actions, and the next call starts an episode.
        """
        self._schedule.tick()
        try:
            if self._schedule.needs_first_chunk():
                self._start_episode(observation)
            else:
                self._receive_if_ready()
                self._request_if_due(observation)
        except Exception as error:
            self._schedule.reset()
            raise _failure_from(error) from error
        row = self._schedule.take_row()
        return None if row is None else np.array(self._chunk[row])

    def reset(self) -> None:
        """Waits for the chunk in progress, up to the timeout, and discards it.

        Call this at the start of an episode, or when an action was not executed.
        """
        if self._pending and wait([self._pending], self._schedule.seconds_left()).done:
            self._pending = None
        self._schedule.reset()

    def _request(self, observation: Mapping[str, Any], timing: dict[str, Any]) -> Future[NDArray[Any]]:
        # The observation is copied, since a camera's driver may write its next frame over this one.
        request = copy.deepcopy(dict(observation)) | timing
        call: Future[NDArray[Any]] = Future()

        def infer() -> None:
            try:
                call.set_result(np.asarray(self._policy.infer(request)["actions"]))
            except BaseException as error:
                call.set_exception(error)

        _calls.add(call)
        threading.Thread(target=infer, name="sinew-queue", daemon=True).start()
        self._pending = call
        return call

    def _wait_until_timeout(self, call: Future[NDArray[Any]]) -> None:
        while not wait([call], self._schedule.seconds_left()).done:
            if self._schedule.seconds_left() == 0:
                self._schedule.time_out()
        self._pending = None

    def _start_episode(self, observation: Mapping[str, Any]) -> None:
        self._schedule.request_first()
        # A call that timed out earlier must end first, because a client cannot make two at once.
        if self._pending:
            self._wait_until_timeout(self._pending)
            self._schedule.request_first()
        self._wait_until_timeout(call := self._request(observation, {"reset": True}))
        self._chunk = call.result()
        self._schedule.start(len(self._chunk))

    def _receive_if_ready(self) -> None:
        if self._pending and self._pending.done():
            done, self._pending = self._pending, None
            if self._schedule.accept(len(done.result())):
                self._chunk = done.result()
        elif self._pending and self._schedule.seconds_left() == 0:
            self._schedule.time_out()

    def _request_if_due(self, observation: Mapping[str, Any]) -> None:
        if not self._pending and (due := self._schedule.request_if_due()):
            remaining = self._chunk[due.first_row :]
            rtc = {"remaining": remaining, "delay": due.delay, "execution_horizon": due.execution_horizon}
            self._request(observation, {"rtc": rtc, "elapsed_steps": due.elapsed_steps})
