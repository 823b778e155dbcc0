"""Runs a trained SmolVLA or tiny ACT in LeRobot: trained_policy.py CHECKPOINT OBSERVATION.json NOISE.npy ACTIONS.npy"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from lerobot.policies import factory

from oracles.upstream import lerobot_peer


def main(checkpoint: str, observation: str, noise: str, actions: str) -> None:
    kind = json.loads(Path(checkpoint, "config.json").read_bytes())["type"]
    with mock.patch("torchvision.models.resnet18", lerobot_peer.resized_resnet(False, (5, 5, 7, 9, 10), (2, 1, 1, 2))):
        policy = factory.get_policy_class(kind).from_pretrained(checkpoint, strict=True).float().eval()
    # LeRobot builds some layers in bfloat16, which has rounded any weights that were saved in float32.
    policy = policy._load_as_safetensor(policy, f"{checkpoint}/model.safetensors", "cpu", True)
    before, after = factory.make_pre_post_processors(policy.config, pretrained_path=checkpoint)
    frame = lerobot_peer.scale_images(lerobot_peer.read_observation(Path(observation)))
    with torch.no_grad():
        given = {} if kind == "act" else {"noise": torch.from_numpy(np.load(noise))[None]}
        chunk = policy.predict_action_chunk(before(frame), **given)
    np.save(actions, after(chunk)[0].numpy())


if __name__ == "__main__":
    main(*sys.argv[1:])
