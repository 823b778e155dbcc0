from __future__ import annotations

import json
import operator
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._hosts import torch_module

_Path = str | os.PathLike[str]


class _Overlap(TypedDict):
    remaining: ArrayLike | Mapping[str, ArrayLike]
    delay: int


class Continuation(_Overlap, total=False):
    """The inputs of real-time chunking, which makes the new chunk continue the one that the robot is executing.

    `remaining` holds the previous chunk's actions in robot units, starting with the one that is due now. The robot
    executes `delay` of them before the new chunk arrives. The other keys default to the checkpoint's settings.
    """

    mode: Literal["guided", "trained"]
    execution_horizon: int
    schedule: Literal["linear", "exp", "ones", "zeros"]
    max_guidance_weight: float


@dataclass(frozen=True)
class PolicyInfo:
    """Describes a policy's inputs and outputs. The groups map names to sizes, in order."""

    model: str
    cameras: tuple[str, ...]
    state_dim: int
    action_dim: int
    state_groups: dict[str, int]
    action_groups: dict[str, int]
    horizon: int
    action_steps: int
    noise_rows: int
    noise_dim: int
    steps: int
    state_names: tuple[str, ...] = ()
    action_names: tuple[str, ...] = ()


def _encoded(text: _Path | None) -> bytes:
    encoded = os.fsencode("" if text is None else text)
    if b"\0" in encoded:
        raise _native.Error(f"{text!r} holds a null character")
    return encoded


def _count(name: str, value: int | None) -> int:
    if value is not None and not 0 < operator.index(value) < 2**31:
        raise _native.Error(f"{name} must be a whole number from 1 on, but is {value}")
    return 0 if value is None else operator.index(value)


def _loading_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Picks the options in the engine's table out of the keywords, and converts them for the engine."""
    options: dict[str, Any] = {}
    for name, kind in _native.option_kinds().items():
        value = keywords[name]
        if kind == "count":
            options[name] = _count(name, value)
        elif kind == "words":
            options[name] = [_encoded(word) for word in ([value] if isinstance(value, str) else value)]
        else:
            options[name] = _encoded(value)
    return options


class Policy:
    """A checkpoint, ready to run, with the interface of openpi's BasePolicy.

    The keywords match the loading flags of the `sinew` command. With `reuse`, the cpu back end skips the work on
    images and prompts that are the same as in the previous call. Calls from several threads run one at a time, and
    they release the GIL.
    """

    def __init__(
        self,
        checkpoint: _Path,
        *,
        tokenizer: _Path | None = None,
        backbone: _Path | None = None,
        embodiment: str | None = None,
        robot: _Path | None = None,
        statistics: _Path | None = None,
        base: _Path | None = None,
        preprocessing: str | None = None,
        device: str = "cpu",
        backend: str | None = None,
        precision: str | None = None,
        recipe: _Path | None = None,
        cache: _Path | None = None,
        threads: int | None = None,
        steps: int | None = None,
        ignored_cameras: Sequence[str] = (),
        joints: Sequence[str] = (),
        state_names: Sequence[str] = (),
        guards: Literal["warn", "refuse", "off"] | None = None,
        action_limits: _Path | None = None,
        simd: str | None = None,
        disabled_passes: Sequence[str] = (),
        reuse: bool = False,
    ) -> None:
        options = _loading_options(locals())
        if folder := _native.module_folder_for(options):
            try:
                torch_module.load(Path(os.fsdecode(folder)), device)
            except torch_module.SetupError as error:
                raise _native.Error(str(error)) from error
        self._native = _native.Policy(_encoded(checkpoint), options, bool(reuse))
        self.info = PolicyInfo(**self._native.info())
        self.metadata: dict[str, Any] = json.loads(self._native.metadata_json())
        self._observed_joints: list[str] = []

    @property
    def alarms(self) -> dict[str, int]:
        """How many alarms each of the guards' checks has raised."""
        return self._native.alarms()

    def infer(
        self,
        obs: Mapping[str, Any],
        *,
        noise: ArrayLike | None = None,
        seed: int | None = None,
        rtc: Continuation | None = None,
    ) -> dict[str, Any]:
        """Returns a dict with "actions" (float32 [horizon, action_dim], in robot units) and "policy_timing".

        The observation has the keys of a request to `sinew serve`, or those of a LeRobot robot with a "task" added.
        With neither noise nor a seed, calls use the seeds 0, 1, 2 and so on.
        """
        start = time.perf_counter()
        actions = self._native.infer(obs, {"noise": noise, "seed": seed, "rtc": rtc})
        self._observed_joints = [key for key, _ in obs.items() if key.endswith((".pos", ".vel"))]
        return {"actions": actions, "policy_timing": {"infer_ms": 1e3 * (time.perf_counter() - start)}}

    def by_joint(self, action: ArrayLike) -> dict[str, float]:
        """Turns one action into a dict by joint name, which a LeRobot robot's `send_action` takes.

        If neither the checkpoint nor `joints` names the joints, they are those of the last observation.
        """
        values, observed = np.asarray(action, float), self._observed_joints
        if values.shape != (self.info.action_dim,):
            raise _native.Error(f"give one action of {self.info.action_dim} values, not the shape {values.shape}")
        names = [f"{name}.pos" if f"{name}.pos" in observed else name for name in self.info.action_names] or observed
        if len(names) != len(values):
            raise _native.Error("the checkpoint does not name its joints; give their names to Policy as `joints`")
        return dict(zip(names, values.tolist(), strict=True))

    def reset(self) -> None:
        """Starts a new episode, in which the guards and ACT's temporal ensembling ignore the earlier calls."""
        self._native.reset()
