"""The types that the simulators, the workers and the evaluation share. They need no package to be installed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    import numpy as np

    Array = np.ndarray[Any, np.dtype[Any]]
else:
    Array = Any

FAILURE = 3  # This is the exit status of a run that failed or is incomplete.


class RefusalError(Exception):
    """The input or the set-up is wrong, and the user can fix it."""


class PolicyError(Exception):
    """The policy gave no actions that can be used."""


class SimulatorError(Exception):
    """The simulator gave something that is not what it had described."""


class StoppedError(Exception):
    """The run failed, although its input was valid."""


@dataclass(frozen=True)
class Camera:
    names: tuple[str, ...]  # Policies know it by several names, and the protocol's own comes first.
    height: int
    width: int


@dataclass(frozen=True)
class GymSettings:
    """Tells how to make a Gymnasium environment, and under which keys it gives its results."""

    arguments: dict[str, Any]
    pixels_key: str
    state_key: str
    success_key: str
    prompt: str | None
    source: str = ""  # This is a hash of the factory's file, so that a resumed evaluation notices an edit.


@dataclass(frozen=True)
class Suite:
    """A set of tasks, and the rules for evaluating them."""

    name: str
    family: str  # "tabletop", "libero" or "gymnasium".
    protocol: str
    tasks: tuple[str, ...]  # Each task is given by its instruction.
    trials: int  # This is the default number of trials for each task.
    seed: int  # This is the default seed.
    max_steps: int
    replan: int  # This many actions are executed from each chunk.
    fps: float
    cameras: tuple[Camera, ...]
    state_dim: int
    action_dim: int
    state_key: str = "observation.state"
    environment_state_dim: int = 0
    max_trials: int | None = None
    rendered_size: int | None = None
    idle_action: str = "repeat"  # A waiting robot repeats its last action, or sends "zero" or "zero-but-gripper".
    timeout: int = 300  # The simulator may take this many seconds to start, to reset or to step.
    gym: GymSettings | None = None
    observation_keys: tuple[str, ...] = ()


@dataclass(frozen=True)
class Episode:
    """The seed, task and trial alone decide an episode's initial state and the policy's noise."""

    seed: int
    task: int
    trial: int

    @property
    def name(self) -> str:
        return f"task-{self.task:02}-trial-{self.trial:03}"

    @property
    def video(self) -> str:
        return f"videos/{self.name}.mp4"


def round_robin_episodes(seed: int, tasks: Sequence[int], count: int) -> list[Episode]:
    """Assigns episodes to the tasks in turn, so that any number of episodes is spread evenly."""
    return [Episode(seed, tasks[number % len(tasks)], number // len(tasks)) for number in range(count)]


@dataclass
class Result:
    outcome: str  # "success", "failure" or "crash".
    steps: int = 0
    actions_digest: str = ""  # Two runs have the same digest only if all their actions were identical.
    error: str = ""
    has_video: bool = False
    round_trip_ms: list[float] = field(default_factory=list)
    compute_ms: list[float] = field(default_factory=list)
    # Release 0.1.0 did not store the members below.
    prompt: str = ""
    idle_steps: int = 0
    jumps: list[float] = field(default_factory=list)  # Each is the L2 distance between two actions at a splice.
    usual_change: float = 0.0  # This is the mean of the same distance within the chunks.


class Observation(NamedTuple):
    images: list[Array]
    state: Array
    environment_state: Array | None = None


class Simulator(Protocol):
    def reset(self, episode: Episode) -> str | None:
        """Returns the episode's instruction, if it is not simply its task's."""

    def observe(self) -> Observation: ...

    def views(self) -> list[Array]:
        """Returns extra views for videos and the live page, which the policy does not see."""

    def step(self, action: Array, renders: bool) -> bool | None:
        """Returns whether the episode succeeded, or None while it is undecided.

        `observe` and `views` may be called only after a step with `renders` set.
        """
