"""Has LeRobot 0.7 train SmolVLA, and π0.5 for real-time chunking, and writes its curves and first gradients."""

from __future__ import annotations

import contextlib
import os
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.policies import factory
from lerobot.utils.feature_utils import dataset_to_policy_features
from safetensors.torch import save_file

from data.generators.families import common
from data.generators.make_dataset_fixtures import DATA, SIZES, statistics_of
from oracles.upstream import lerobot_peer, small_backbones
from oracles.upstream.lerobot_datasets import open_dataset

SMOLVLA = DATA.parent / "families/smolvla-0.5"
CASES: dict[str, tuple[Path, dict[str, Any]]] = {
    "smolvla": (SMOLVLA / "checkpoint", {}),
    "smolvla-full": (SMOLVLA / "checkpoint", {"train_expert_only": False, "freeze_vision_encoder": False}),
    "smolvla-frozen-vision": (SMOLVLA / "checkpoint", {"train_expert_only": False}),
    "pi05-rtc": (DATA / "base-pi05", {"rtc_training_max_delay": 3}),
}
# The first batch reaches past the end of its episode.
STEPS, BATCH = 50, 5


def split_mix(seed: int, number: int) -> int:
    x = (seed + (number + 1) * 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def pinned_actions(step: int, config: Any) -> Any:
    """Replaces LeRobot's random delays by those that Sinew draws for the seed 0."""
    positions = range(step * BATCH, (step + 1) * BATCH)
    delays = [split_mix(split_mix(0, 2**64 - 2), at) % (config.rtc_training_max_delay + 1) for at in positions]
    mask = torch.arange(config.chunk_size) < torch.tensor(delays)[:, None]
    return mock.patch("lerobot.policies.pi05.modeling_pi05._sample_training_rtc_prefix_mask", return_value=mask)


def record(base: Path, settings: dict[str, Any]) -> dict[str, Any]:
    config = PreTrainedConfig.from_pretrained(base)
    # The TorchCodec of this release does not load with the CPU build of PyTorch.
    dataset = open_dataset(DATA / "v3.0-av1", config.chunk_size, decoder="pyav")
    samples = [dataset[i] for i in range(len(dataset))]
    features = dataset_to_policy_features(dataset.meta.features)
    robot = {"output_features": {"action": features.pop("action")}, "input_features": features, "empty_cameras": 0}
    for key, value in (settings | robot).items():
        setattr(config, key, value)
    statistics = {
        "observation.state": statistics_of(np.stack([one["observation.state"] for one in samples]).astype("f8")),
        "action": statistics_of(np.stack([one["action"][0] for one in samples]).astype("f8")),
    }
    with lerobot_peer.stand_ins(config.type, SIZES if config.type == "pi05" else None):
        policy = factory.get_policy_class(config.type).from_pretrained(base, config=config).float().train()
        before = factory.make_pre_post_processors(config, dataset_stats=statistics)[0]
    preset = config.get_optimizer_preset()
    optimizer = preset.build(policy.get_optim_params())
    schedule = config.get_scheduler_preset().build(optimizer, STEPS)

    # tests/e2e/support/given_noise.py takes these in the same order.
    random, curve, tensors = np.random.default_rng(0), [], {}
    for step in range(STEPS):
        noise = torch.from_numpy(random.standard_normal((BATCH, config.chunk_size, config.max_action_dim), np.float32))
        times = torch.from_numpy(random.random(BATCH, np.float32))
        batch = torch.utils.data.default_collate([samples[(step * BATCH + i) % len(samples)] for i in range(BATCH)])
        drawn = {"sample_noise": mock.Mock(return_value=noise), "sample_time": mock.Mock(return_value=times)}
        delays = pinned_actions(step, config) if config.type == "pi05" else contextlib.nullcontext()
        with mock.patch.multiple(policy.model, **drawn), delays:
            loss = policy(before(batch))[0]
        loss.backward()
        for name, weight in policy.model.named_parameters() if step == 0 else ():
            if weight.grad is not None and weight.grad.any():
                rows = weight.grad.any(1) if "embed_tokens" in name else slice(None)
                tensors[f"grad.{name}"] = weight.grad[rows].clone()
        norm = torch.nn.utils.clip_grad_norm_(policy.parameters(), preset.grad_clip_norm)
        curve.append((loss.item(), norm.item(), optimizer.param_groups[0]["lr"]))
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    tensors |= dict(zip(("loss", "gradient_norm", "learning_rate"), torch.tensor(curve).T.contiguous(), strict=True))
    return {name: tensor.clone() for name, tensor in tensors.items()} | {
        "action_out_proj": policy.model.action_out_proj.weight.detach()
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        common.BACKBONE.symlink_to(SMOLVLA / "backbone")
        with common.backbone_named(small_backbones.SMOLVLM):
            for name, (base, settings) in CASES.items():
                tensors = record(base, settings)
                if name == "smolvla-frozen-vision":  # Its gradients are among those of the full mode.
                    tensors = {key: value for key, value in tensors.items() if not key.startswith("grad.")}
                save_file(tensors, DATA / f"curve-{name}.safetensors")


if __name__ == "__main__":
    main()
