"""Runs `lerobot-eval` on a new, tiny ACT: lerobot_eval_peer.py ENV TASK STEPS

In the working directory, it leaves the checkpoint, and what the policy saw at each step in seen.npz.
"""

from __future__ import annotations

import sys
from typing import Any
from unittest import mock

import numpy as np
import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies import factory
from lerobot.scripts import lerobot_eval

from oracles.upstream.lerobot_peer import resized_resnet

# Each robot has its camera's name and shape, its number of joints, and the mean and the deviation of its actions.
ROBOTS = {
    "aloha": ("observation.images.top", (3, 480, 640), 14, 0.0, 0.3),
    "pusht": ("observation.image", (3, 96, 96), 2, 256.0, 100.0),
}


def write_policy(env: str) -> None:
    camera, shape, joints, mean, deviation = ROBOTS[env]
    state, action = (PolicyFeature(kind, (joints,)) for kind in (FeatureType.STATE, FeatureType.ACTION))
    sizes = {"dim_model": 16, "n_heads": 2, "dim_feedforward": 16, "chunk_size": 5, "n_action_steps": 3}
    config = factory.make_policy_config("act", device="cpu", pretrained_backbone_weights=None, **sizes)
    config.input_features = {camera: PolicyFeature(FeatureType.VISUAL, shape), "observation.state": state}
    config.output_features = {"action": action}
    of_joints = {"mean": torch.full((joints,), mean), "std": torch.full((joints,), deviation)}
    of_image = {"mean": torch.full((3, 1, 1), 0.4), "std": torch.full((3, 1, 1), 0.2)}
    statistics = {"observation.state": of_joints, "action": of_joints, camera: of_image}
    torch.manual_seed(0)
    policy = factory.get_policy_class("act")(config)
    for part in (policy, *factory.make_pre_post_processors(config, dataset_stats=statistics)):
        part.save_pretrained("checkpoint")


def main(env: str, task: str, steps: str) -> None:
    seen: list[dict[str, Any]] = []
    make_processors = lerobot_eval.make_pre_post_processors

    def make_watched_processors(**options: Any) -> Any:
        before, after = make_processors(**options)
        names = (ROBOTS[env][0], "observation.state", "task")

        def watched(observation: dict[str, Any]) -> Any:
            seen.append({name: np.array(observation[name][0]) for name in names})
            return before(observation)

        return mock.Mock(wraps=before, side_effect=watched, steps=before.steps), after

    flags = [f"--env.type={env}", f"--env.task={task}", f"--env.episode_length={steps}", "--policy.path=checkpoint"]
    flags += ["--eval.n_episodes=2", "--eval.batch_size=1", "--eval.use_async_envs=false", "--output_dir=lerobot"]
    with (
        mock.patch("torchvision.models.resnet18", resized_resnet(False, (4, 4, 4, 4, 4), (1, 1, 1, 1))),
        mock.patch.object(lerobot_eval, "make_pre_post_processors", make_watched_processors),
        mock.patch.object(sys, "argv", ["lerobot-eval", *flags]),
    ):
        write_policy(env)
        lerobot_eval.main()
    np.savez("seen.npz", allow_pickle=False, **{name: np.stack([one[name] for one in seen]) for name in seen[0]})


if __name__ == "__main__":
    main(*sys.argv[1:])
