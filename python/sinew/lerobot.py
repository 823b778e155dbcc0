"""Sinew behind LeRobot's policy interface, for its robot and evaluation loops. This module needs LeRobot."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.policies.pretrained import PreTrainedPolicy
from lerobot.processor import PolicyProcessorPipeline
from numpy.typing import NDArray

from ._native import Error
from ._policy import Policy

__all__ = ["adapt"]


def _only_for_inference(*_: object) -> NoReturn:
    raise NotImplementedError("this policy runs in Sinew, and cannot be trained through LeRobot")


def _unpadded(actions: NDArray[Any]) -> NDArray[Any]:
    """Some of LeRobot's loops pad with rows of zeros, which in robot units would pull the arm to its origin."""
    return actions[: max(np.nonzero(actions)[0], default=-1) + 1]


@dataclass
class _Config(PreTrainedConfig):  # type: ignore[misc]
    chunk_size: int = 1
    n_action_steps: int = 1

    type = "sinew"
    observation_delta_indices = action_delta_indices = reward_delta_indices = None
    get_optimizer_preset = get_scheduler_preset = _only_for_inference

    def validate_features(self) -> None:
        """Sinew checks each observation."""


class _Adapter(PreTrainedPolicy):  # type: ignore[misc]
    config_class = _Config
    name = "sinew"
    forward = get_optim_params = _only_for_inference

    def __init__(self, policy: Policy, config: _Config | None = None) -> None:
        info = policy.info
        super().__init__(config or _Config(device="cpu", chunk_size=info.horizon, n_action_steps=info.action_steps))
        self._policy = policy
        # LeRobot knows this name, and empties it when the task changes.
        self._action_queue: deque[torch.Tensor] = deque()
        # Temporal ensembling must know how many actions of the last chunk were executed.
        self._executed = 0

    def supports_rtc(self) -> bool:
        return True

    def _chunking_settings(self) -> dict[str, Any]:
        """Returns the settings that `lerobot-rollout` has put in the config, under Sinew's names."""
        given = getattr(self.config, "rtc_config", None)
        if given is None:
            return {}
        return {
            "mode": getattr(given, "mode", "guided"),
            "execution_horizon": given.execution_horizon,
            "schedule": given.prefix_attention_schedule.name.lower(),
            "max_guidance_weight": given.max_guidance_weight,
        }

    def reset(self) -> None:
        self._action_queue.clear()
        self._policy.reset()

    def select_action(self, batch: dict[str, Any], **options: Any) -> torch.Tensor:
        if not self._action_queue:
            chunks = self.predict_action_chunk(batch, **options)
            self._action_queue.extend(chunks[:, : self.config.n_action_steps].transpose(0, 1))
        self._executed += 1
        return self._action_queue.popleft()

    def predict_action_chunk(
        self,
        batch: dict[str, Any],
        *,
        noise: torch.Tensor | None = None,
        prev_chunk_left_over: torch.Tensor | None = None,
        inference_delay: int | None = None,
        execution_horizon: int | None = None,
    ) -> torch.Tensor:
        sensed = {
            key: value.numpy(force=True)
            for key, value in batch.items()
            if key.startswith("observation") and isinstance(value, torch.Tensor)
        }
        if not sensed:
            raise Error("the batch holds no observation")
        # A single observation has vectors and images with no batch axis, which LeRobot's own preprocessor would add.
        guide = next((key for key in sensed if key.endswith("state")), max(sensed, key=lambda key: sensed[key].ndim))
        if sensed[guide].ndim in (1, 3):
            sensed = {key: value[None] for key, value in sensed.items()}
        size, tasks = len(sensed[guide]), batch.get("task")

        def of_each(values: torch.Tensor) -> Any:
            return values.expand(size, -1, -1).numpy(force=True)

        # As in LeRobot, only `select_action` averages a chunk with the earlier ones.
        elapsed, self._executed = self._executed or self._policy.info.horizon, 0
        chunks = []
        for index in range(size):
            observation = {key: value[index] for key, value in sensed.items()}
            observation["task"] = tasks[index] if isinstance(tasks, list | tuple) else tasks
            rtc = None
            if prev_chunk_left_over is not None:
                remaining = _unpadded(of_each(prev_chunk_left_over)[index])[: self._policy.info.horizon]
                rtc = self._chunking_settings() | {"remaining": remaining, "delay": inference_delay or 0}
                if execution_horizon is not None:
                    rtc["execution_horizon"] = execution_horizon
            own_noise = None if noise is None else of_each(noise)[index]
            sampling = {"noise": own_noise, "rtc": rtc, "elapsed_steps": elapsed}
            chunks.append(self._policy._native.infer(observation, sampling, index))
        return torch.from_numpy(np.stack(chunks))


def _unchanged(value: object) -> object:
    return value


def adapt(policy: Policy) -> tuple[PreTrainedPolicy, PolicyProcessorPipeline, PolicyProcessorPipeline]:
    """Returns the policy, preprocessor and postprocessor that LeRobot's loops take.

    Sinew does all the processing, so the two pipelines change nothing, and every action is in robot units.
    """
    before, after = (
        PolicyProcessorPipeline(steps=[], name=name, to_transition=_unchanged, to_output=_unchanged)
        for name in ("policy_preprocessor", "policy_postprocessor")
    )
    return _Adapter(policy), before, after
