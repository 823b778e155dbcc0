from __future__ import annotations

import functools
from dataclasses import dataclass, field, make_dataclass
from pathlib import Path
from typing import Any

from lerobot.configs.policies import PreTrainedConfig
from lerobot.configs.types import FeatureType, PolicyFeature

from .. import _native
from .._policy import Policy
from ..lerobot import _Config

# LeRobot loads a policy's processors from `pretrained_path`. Those in this folder only rename the observation's keys,
# because Sinew does all other processing itself.
PIPELINES = Path(__file__).parent / "pipelines"

_OPTIONS = {name: kind for name, kind in _native.option_kinds().items() if name != "device"}
_TYPES = {"text": str | None, "count": int | None, "words": list[str] | None}
_LoadingOptions: Any = make_dataclass(
    "_LoadingOptions", [(name, _TYPES[kind], field(default=None)) for name, kind in _OPTIONS.items()], bases=(_Config,)
)


@functools.lru_cache(maxsize=1)
def _load(checkpoint: str, **options: Any) -> Policy:
    return Policy(checkpoint, **options)


@PreTrainedConfig.register_subclass("sinew")
@dataclass
class SinewConfig(_LoadingOptions):  # type: ignore[misc]
    """Runs a checkpoint in Sinew. Each of Sinew's loading options is a field, such as `precision`."""

    checkpoint: str = ""
    device: str | None = "cpu"
    push_to_hub: bool = False
    # The default is the checkpoint's own number.
    n_action_steps: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        given = getattr(self, "pretrained_path", None)
        self.checkpoint = self.checkpoint or ("" if given in (None, PIPELINES) else str(given))
        if not self.checkpoint:
            raise _native.Error("--policy.type=sinew needs --policy.checkpoint, which is a folder or a hub id")
        self.pretrained_path = PIPELINES
        # LeRobot checks the chunk's sizes before it asks for the policy.
        policy = self.load()
        info = policy.info
        if not 0 <= self.n_action_steps <= info.horizon:
            raise _native.Error(f"--policy.n_action_steps must be from 1 to {info.horizon}")
        self.chunk_size, self.n_action_steps = info.horizon, self.n_action_steps or info.action_steps
        self.rtc_training_max_delay = policy._native.max_trained_delay()
        # LeRobot puts the robot's joints into this order only if the names are exactly the robot's, suffix included.
        self.action_feature_names = [name if "." in name else f"{name}.pos" for name in info.action_names] or None
        self.output_features = {"action": PolicyFeature(FeatureType.ACTION, (info.action_dim,))}

    def load(self) -> Policy:
        given = {name: value for name in _OPTIONS if (value := getattr(self, name)) is not None}
        hashable = {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}
        return _load(self.checkpoint, device=str(self.device), **hashable)
