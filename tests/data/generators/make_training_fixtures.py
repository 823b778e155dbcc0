"""Has LeRobot 0.7 train SmolVLA, ACT and π0.5 for real-time chunking, and writes its curves and first gradients."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import torchvision
from lerobot.configs.policies import PreTrainedConfig
from lerobot.policies import factory
from lerobot.utils.constants import IMAGENET_STATS
from lerobot.utils.feature_utils import dataset_to_policy_features
from safetensors.torch import load_file, save_file

from data.generators.families import common
from data.generators.families.lerobot_worker import RESNET_WIDTHS
from data.generators.make_dataset_fixtures import DATA, SIZES, statistics_of
from oracles import training_draws
from oracles.upstream import lerobot_peer, small_backbones
from oracles.upstream.lerobot_datasets import open_dataset

SMOLVLA = DATA.parent / "families/smolvla-0.5"
CASES: dict[str, tuple[Path, dict[str, Any]]] = {
    "smolvla": (SMOLVLA / "checkpoint", {}),
    "smolvla-full": (SMOLVLA / "checkpoint", {"train_expert_only": False, "freeze_vision_encoder": False}),
    "smolvla-frozen-vision": (SMOLVLA / "checkpoint", {"train_expert_only": False}),
    "pi05-rtc": (DATA / "base-pi05", {"rtc_training_max_delay": 3}),
    "act": (DATA.parent / "families/act-0.5/checkpoint", {"optimizer_lr": 3e-4, "optimizer_lr_backbone": 1e-4}),
    "act-bottlenecks": (DATA.parent / "families/act-bottlenecks/checkpoint", {}),
}
# The first batch reaches past the end of its episode.
STEPS, BATCH = 50, 5


def pinned_actions(step: int, config: Any) -> Any:
    """Replaces LeRobot's random delays by those that Sinew draws for the seed 0."""
    positions = range(step * BATCH, (step + 1) * BATCH)
    delays = [training_draws.pinned_actions(at, config.rtc_training_max_delay) for at in positions]
    mask = torch.arange(config.chunk_size) < torch.tensor(delays)[:, None]
    return mock.patch("lerobot.policies.pi05.modeling_pi05._sample_training_rtc_prefix_mask", return_value=mask)


@contextlib.contextmanager
def given_draws(step: int, policy: Any, random: np.random.Generator) -> Iterator[None]:
    """tests/e2e/support/given_noise.py takes the noise and the times in the same order."""
    config, sites = policy.config, itertools.count()
    shape = (1, config.latent_dim) if config.type == "act" else (config.chunk_size, config.max_action_dim)
    noise = torch.from_numpy(random.standard_normal((BATCH, *shape), np.float32))
    times = torch.from_numpy(random.random(BATCH, np.float32))

    def drop(x: Any, p: float, *_: object) -> Any:
        site, is_attention = next(sites), inspect.stack(0)[1].function == "multi_head_attention_forward"
        sizes = (config.n_heads, *x.shape[1:]) if is_attention else (1, x.shape[0], x.shape[2])
        masks = np.concatenate([training_draws.dropout_mask(step * BATCH + i, site, p, *sizes) for i in range(BATCH)])
        return x * torch.from_numpy(masks if is_attention else masks.swapaxes(0, 1))

    if config.type == "act":
        with mock.patch("torch.randn_like", return_value=noise[:, 0]), mock.patch("torch.nn.functional.dropout", drop):
            yield
        return
    drawn = {"sample_noise": mock.Mock(return_value=noise), "sample_time": mock.Mock(return_value=times)}
    delays = pinned_actions(step, config) if config.type == "pi05" else contextlib.nullcontext()
    with mock.patch.multiple(policy.model, **drawn), delays:
        yield


def load_policy(base: Path, config: Any) -> Any:
    if config.type != "act":
        with lerobot_peer.stand_ins(config.type, SIZES if config.type == "pi05" else None):
            return factory.get_policy_class(config.type).from_pretrained(base, config=config)
    has_bottlenecks = config.vision_backbone == "resnet50"
    widths = RESNET_WIDTHS["other" if has_bottlenecks else "small"]
    narrow = lerobot_peer.resized_resnet(has_bottlenecks, widths, (2, 1, 1, 2))
    with mock.patch.object(torchvision.models, config.vision_backbone, narrow):
        policy = factory.get_policy_class("act")(config)
    # The dataset has no state of the environment, so its layer and its position are left out.
    weights = {name: one for name, one in load_file(base / "model.safetensors").items() if "env_state" not in name}
    table = "model.encoder_1d_feature_pos_embed.weight"
    policy.load_state_dict(weights | {table: weights[table][:2]})
    return policy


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
    statistics |= {
        name: {key: np.float32(one) for key, one in IMAGENET_STATS.items()} for name in config.image_features
    }
    policy = load_policy(base, config).float().train()
    with lerobot_peer.stand_ins(config.type, SIZES if config.type == "pi05" else None):
        before = factory.make_pre_post_processors(config, dataset_stats=statistics)[0]
    preset = config.get_optimizer_preset()
    optimizer = preset.build(policy.get_optim_params())
    schedule = config.get_scheduler_preset() and config.get_scheduler_preset().build(optimizer, STEPS)

    random, curve, tensors = np.random.default_rng(0), [], {}
    for step in range(STEPS):
        batch = torch.utils.data.default_collate([samples[(step * BATCH + i) % len(samples)] for i in range(BATCH)])
        with given_draws(step, policy, random):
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
        if schedule:
            schedule.step()
    tensors |= dict(zip(("loss", "gradient_norm", "learning_rate"), torch.tensor(curve).T.contiguous(), strict=True))
    if config.type == "act":
        trained = {f"trained.{name}": one for name, one in policy.state_dict().items()}
        sketches = {name: torch.from_numpy(training_draws.sketch(one)) for name, one in trained.items()}
        return tensors | sketches
    return tensors | {"action_out_proj": policy.model.action_out_proj.weight.detach()}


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
