"""What the simulators, the workers and the evaluation hand each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]
FAILURE = 3  # An exit status.


class RefusalError(Exception):
    """What the user can mend."""


class PolicyError(Exception):
    """The policy gave no actions that can be used."""


class StoppedError(Exception):
    """What ends a run through no fault of its input."""


@dataclass(frozen=True)
class Suite:
    """Tasks, and the rules by which they are played."""

    name: str
    protocol: str
    tasks: tuple[str, ...]  # Their instructions.
    trials: int  # For each task, by default.
    most_trials: int | None
    seed: int  # By default.
    max_steps: int
    replan: int  # Actions that are taken from each chunk.
    fps: int
    image_size: int
    sent_size: int
    cameras: tuple[tuple[str, ...], ...]  # The names that policies have for each. The first is the protocol's.
    state_key: str
    state_dim: int
    action_dim: int

    @property
    def family(self) -> str:
        return self.name.partition("_")[0]


@dataclass(frozen=True)
class Episode:
    """These alone decide its initial state and the policy's noise."""

    seed: int
    task: int
    trial: int

    @property
    def name(self) -> str:
        return f"task-{self.task:02}-trial-{self.trial:03}"

    @property
    def video(self) -> str:
        return f"videos/{self.name}.mp4"


def in_turns(seed: int, tasks: Sequence[int], count: int) -> list[Episode]:
    """The tasks take turns, so that any number of episodes is spread over all."""
    return [Episode(seed, tasks[number % len(tasks)], number // len(tasks)) for number in range(count)]


@dataclass
class Result:
    outcome: str  # "success", "failure" or "crash".
    steps: int = 0
    actions_digest: str = ""  # Equal for two runs only if they did exactly the same.
    error: str = ""
    has_video: bool = False
    round_trip_ms: list[float] = field(default_factory=list)
    compute_ms: list[float] = field(default_factory=list)


class Observation(NamedTuple):
    images: list[Array]
    state: Array


class Simulator(Protocol):
    def reset(self, episode: Episode) -> None: ...

    def observe(self) -> Observation: ...

    def views(self) -> list[Array]:
        """Pictures for people, beside the policy's."""

    def step(self, action: Array, looks: bool) -> bool | None:
        """Says whether it was a success, once the episode is decided. Only after a step that looks may one look."""
