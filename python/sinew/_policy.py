from __future__ import annotations

import json
import operator
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict

from numpy.typing import ArrayLike

from . import _native, _torch_host

_Path = str | os.PathLike[str]


class _Overlap(TypedDict):
    remaining: ArrayLike | Mapping[str, ArrayLike]
    delay: int


class Continuation(_Overlap, total=False):
    """Real-time chunking: the new chunk is to go on from what the robot is still executing.

    `remaining` is the last chunk's actions from the one that is due now on, in robot units. The robot executes `delay`
    of them before the new chunk comes. The other keys default to the checkpoint's.
    """

    mode: Literal["guided", "trained"]
    execution_horizon: int
    schedule: Literal["linear", "exp", "ones", "zeros"]
    max_guidance_weight: float


@dataclass(frozen=True)
class PolicyInfo:
    """What a policy takes and gives. The groups map names to sizes, in order."""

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


def _encoded(text: _Path | None) -> bytes:
    encoded = os.fsencode("" if text is None else text)
    if b"\0" in encoded:
        raise _native.Error(f"{text!r} holds a null character")
    return encoded


def _count(name: str, value: int | None) -> int:
    if value is not None and not 0 < operator.index(value) < 2**31:
        raise _native.Error(f"{name} must be a whole number from 1 on, but is {value}")
    return 0 if value is None else operator.index(value)


class Policy:
    """A checkpoint, ready to run, with the interface of openpi's BasePolicy.

    The keywords are the command line's flags. With `reuse`, a call on the cpu back end skips what the last computed
    from the same images and prompt. Calls from several threads take turns, and none holds the GIL.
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
        simd: str | None = None,
        reuse: bool = False,
    ) -> None:
        names = {
            "tokenizer": tokenizer, "backbone": backbone, "embodiment": embodiment, "robot": robot,
            "statistics": statistics, "base": base, "preprocessing": preprocessing, "device": device,
            "backend": backend, "precision": precision, "recipe": recipe, "cache": cache, "simd": simd,
        }  # fmt: skip
        options: dict[str, Any] = {key: _encoded(name) for key, name in names.items()}
        options.update(threads=_count("threads", threads), steps=_count("steps", steps), reuse=bool(reuse))
        if folder := _native.torch_folder_for(options):
            try:
                _torch_host.load(Path(os.fsdecode(folder)), device)
            except _torch_host.SetupError as error:
                raise _native.Error(str(error)) from error
        self._native = _native.Policy(_encoded(checkpoint), options)
        self.info = PolicyInfo(**self._native.info())
        self.metadata: dict[str, Any] = json.loads(self._native.metadata_json())

    def infer(
        self,
        obs: Mapping[str, Any],
        *,
        noise: ArrayLike | None = None,
        seed: int | None = None,
        rtc: Continuation | None = None,
    ) -> dict[str, Any]:
        """Gives "actions", float32 [horizon, action_dim] in robot units, and "policy_timing".

        The observation has the keys of a request to `sinew serve`. With neither noise nor a seed, calls use the seeds
        0, 1, 2 and so on.
        """
        start = time.perf_counter()
        actions = self._native.infer(obs, {"noise": noise, "seed": seed, "rtc": rtc})
        return {"actions": actions, "policy_timing": {"infer_ms": 1e3 * (time.perf_counter() - start)}}

    def reset(self) -> None:
        """Does nothing: a policy keeps nothing of an episode."""
