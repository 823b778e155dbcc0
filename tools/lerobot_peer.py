"""Writes checkpoints with LeRobot's own code, and runs them as its users do.

The benchmark and the test fixtures both stand on this. Nothing here calls Sinew.
"""

from __future__ import annotations

import contextlib
import json
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from lerobot.configs.policies import PreTrainedConfig
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.factory import get_policy_class, make_policy_config, make_pre_post_processors
from PIL import Image
from safetensors.torch import save_file
from transformers import AutoTokenizer
from transformers.initialization import no_init_weights

ROOT = Path(__file__).resolve().parent.parent
TOKENIZER = ROOT / "tests/data/tokenizer"


@dataclass(frozen=True)
class Sizes:
    """A small model of the real structure."""

    vision_width: int
    vision_mlp: int
    vision_depth: int
    width: int
    mlp: int
    expert_width: int
    expert_mlp: int
    depth: int
    heads: int
    head_dim: int
    patch: int = 14
    vocabulary: int = 768


@contextlib.contextmanager
def stand_ins(kind: str, sizes: Sizes | None) -> Iterator[None]:
    """Swap in the stand-in tokenizer and, if given, sizes that LeRobot's config cannot express."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
        stack.enter_context(mock.patch.object(AutoTokenizer, "from_pretrained", return_value=tokenizer))
        if sizes is not None:
            module = sys.modules[get_policy_class(kind).__module__]
            stack.enter_context(mock.patch.multiple(module, **_resized_constructors(module, sizes)))
        yield


def _resized_constructors(module: Any, sizes: Sizes) -> dict[str, Any]:
    paligemma, expert = module.PaliGemmaForConditionalGenerationWithPiGemma, module.PiGemmaForCausalLM

    def gemma_config(variant: str) -> Any:
        width, mlp = (sizes.width, sizes.mlp) if variant == "gemma_2b" else (sizes.expert_width, sizes.expert_mlp)
        return module.GemmaConfig(width, sizes.depth, mlp, sizes.heads, 1, sizes.head_dim)

    def make_paligemma(config: Any) -> Any:
        vision = config.vision_config
        vision.hidden_size, vision.intermediate_size = sizes.vision_width, sizes.vision_mlp
        vision.num_hidden_layers, vision.patch_size = sizes.vision_depth, sizes.patch
        vision.projection_dim = sizes.width
        config.text_config.vocab_size = sizes.vocabulary
        return paligemma(config=config)

    def make_expert(config: Any) -> Any:
        config.vocab_size = sizes.vocabulary
        return expert(config=config)

    return {
        "get_gemma_config": gemma_config,
        "PaliGemmaForConditionalGenerationWithPiGemma": make_paligemma,
        "PiGemmaForCausalLM": make_expert,
    }


def make_config(kind: str, cameras: list[str], state_dim: int, action_dim: int, **options: Any) -> Any:
    inputs = {f"observation.images.{name}": PolicyFeature(FeatureType.VISUAL, (3, 256, 256)) for name in cameras}
    inputs["observation.state"] = PolicyFeature(FeatureType.STATE, (state_dim,))
    outputs = {"action": PolicyFeature(FeatureType.ACTION, (action_dim,))}
    config = make_policy_config(kind, input_features=inputs, output_features=outputs, device="cpu", **options)
    config.validate_features()
    return config


def write_settings(folder: Path, config: Any, seed: int) -> None:
    """Write config.json and both pipelines, with invented statistics."""
    generator = torch.Generator().manual_seed(seed)
    statistics = {}
    for name, feature in (config.input_features | config.output_features).items():
        visual = feature.type is FeatureType.VISUAL
        shape = (3, 1, 1) if visual else feature.shape
        mean = torch.rand(shape, generator=generator) * 0.4 + (0.2 if visual else -0.2)
        std = torch.rand(shape, generator=generator) * 0.5 + 0.3
        spread = {"min": -3.1, "q01": -2.2, "q10": -1.2, "mean": 0.0, "q90": 1.4, "q99": 2.4, "max": 2.9}
        statistics[name] = {key: mean + std * factor for key, factor in spread.items()} | {"std": std}
    folder.mkdir(parents=True, exist_ok=True)
    config.save_pretrained(folder)
    with stand_ins(config.type, None):
        for pipeline in make_pre_post_processors(config, dataset_stats=statistics):
            pipeline.save_pretrained(folder)


def write_weights(file: Path, config: Any, sizes: Sizes | None, dtype: torch.dtype, seed: int) -> None:
    """Write random weights under LeRobot's names, scaled so that every layer moves the actions."""
    with stand_ins(config.type, sizes), torch.device("meta"), mock.patch.object(torch.nn.Module, "to"):
        shapes = {name: t.shape for name, t in get_policy_class(config.type)(config).state_dict().items()}
    generator = torch.Generator().manual_seed(seed)
    tensors = {}
    for name, shape in shapes.items():
        if name.endswith("embed_tokens.weight"):  # Published checkpoints hold this table as lm_head.
            continue
        deviation = 0.1 if len(shape) == 1 else 1 / math.sqrt(math.prod(shape[1:]))
        mean = 1.0 if "vision_tower" in name and "norm" in name and name.endswith("weight") else 0.0
        tensors[name] = torch.empty(shape).normal_(mean, deviation, generator=generator).to(dtype)
    partial = file.with_suffix(".partial")
    save_file(tensors, partial)
    partial.rename(file)


def read_observation(file: Path) -> dict[str, Any]:
    observation = json.loads(file.read_text())
    frame = {"task": observation["prompt"], "observation.state": torch.tensor(observation["state"])}
    for name, path in observation["images"].items():
        frame[name] = torch.from_numpy(np.array(Image.open(file.parent / path).convert("RGB")))
    return frame


class Peer:
    """A checkpoint as LeRobot loads it, computing in float32."""

    def __init__(self, folder: Path, sizes: Sizes | None = None) -> None:
        config = PreTrainedConfig.from_pretrained(folder)
        # The random start that loading overwrites would take over 24 GB at full size.
        with stand_ins(config.type, sizes), no_init_weights():
            self.policy = get_policy_class(config.type).from_pretrained(folder, config=config).float()
            self.before, self.after = make_pre_post_processors(config, pretrained_path=str(folder))

    def infer(self, frame: dict[str, Any], noise: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            batch = {
                key: value.permute(2, 0, 1).contiguous() / 255 if getattr(value, "ndim", 0) == 3 else value
                for key, value in frame.items()
            }
            chunk = self.policy.predict_action_chunk(self.before(batch), noise=torch.from_numpy(noise)[None])
            return np.asarray(self.after(chunk)[0].numpy())
