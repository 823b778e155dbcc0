"""Tells `sinew verify --against lerobot` how LeRobot builds each model, and which of its stages Sinew also has."""

from __future__ import annotations

import abc
import contextlib
import re
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from .lerobot_sizes import resized_constructors, resized_resnet

Outputs = dict[str, list[Any]]
Patches = contextlib.AbstractContextManager[Any]


class Family(abc.ABC):
    model = "model"  # This attribute of the policy holds the model.
    modules: re.Pattern[str]  # The outputs of these modules are recorded.
    methods: tuple[str, ...]  # The arguments and the result of these methods of the model are recorded.

    def __init__(self, checkpoint: Path, config: Any, backbone: str) -> None:
        from safetensors import safe_open

        self.checkpoint, self.config, self.backbone = checkpoint, config, backbone
        self.shapes: dict[str, list[int]] = {}
        for file in checkpoint.glob("model*.safetensors"):
            with safe_open(file, "pt") as tensors:
                self.shapes |= {name: tensors.get_slice(name).get_shape() for name in tensors.keys()}  # noqa: SIM118

    def find(self, pattern: str, kind: str = "weight") -> list[list[int]]:
        return [shape for name, shape in self.shapes.items() if re.search(rf"{pattern}\.{kind}$", name)]

    @abc.abstractmethod
    def building(self, steps: int) -> Patches:
        """Changes the config, and returns patches with which LeRobot builds the checkpoint's sizes, as Sinew does."""

    def preprocessor_overrides(self) -> dict[str, Any]:
        return {}

    @abc.abstractmethod
    def as_in_sinew(self, seen: Outputs) -> Outputs:
        """Gives the recorded outputs Sinew's names and shapes."""


def _of_cameras(tensors: list[Any], present: list[Any]) -> list[Any]:
    """Sinew skips the cameras that are masked."""
    import torch

    return [torch.cat([tensor for tensor, mask in zip(tensors, present, strict=True) if mask.all()])]


def _patches_of(images: list[Any], side: int) -> list[Any]:
    import torch

    return [torch.nn.functional.unfold(image, side, stride=side).transpose(1, 2) for image in images]


class Pi(Family):
    modules = re.compile(r".*\.embeddings|.*\.layers\.\d+|.*projector\.linear|action_(in|out)_proj")
    methods = ("embed_prefix", "sample_actions")

    def building(self, steps: int) -> Patches:
        from lerobot.policies import factory

        self.config.num_inference_steps = steps
        vision, language = self.find(r"vision_tower.*mlp\.fc1"), self.find(r"language_model.*mlp\.up_proj")
        sizes = types.SimpleNamespace(vision_depth=len(vision), depth=len(language), image=None)
        (sizes.vision_mlp, sizes.vision_width), (sizes.mlp, sizes.width) = vision[0], language[0]
        sizes.expert_mlp, sizes.expert_width = self.find(r"gemma_expert.*mlp\.up_proj")[0]
        sizes.head_dim = self.find(r"language_model.*k_proj")[0][0]
        sizes.heads = self.find(r"language_model.*q_proj")[0][0] // sizes.head_dim
        sizes.patch = self.find("patch_embedding")[0][2]
        sizes.vocabulary = self.find(r"paligemma\.(lm_head|.*embed_tokens)")[0][0]
        policy = sys.modules[factory.get_policy_class(self.config.type).__module__]
        module = sys.modules[policy.PaliGemmaWithExpertModel.__module__]
        patch: Patches = mock.patch.multiple(module, **resized_constructors(module, sizes))
        return patch

    def as_in_sinew(self, seen: Outputs) -> Outputs:
        (images, present, tokens, is_token), (prefix, is_row, _) = seen.pop("embed_prefix")
        given, normalized = seen.pop("sample_actions")
        stages = {
            "pixels": _of_cameras(_patches_of(images, self.find("patch_embedding")[0][2]), present),
            "tokens": [tokens[is_token]],
            "prefix_embeddings": [prefix[is_row]],
            "normalized_actions": [normalized],
        } | ({"state": [given[4]]} if len(given) > 4 else {})
        horizon = normalized.shape[1]
        for name, results in seen.items():
            if "vision_tower" in name or "projector" in name:
                stages[name.replace(".vision_model", "")] = _of_cameras(results, present)
            elif "language_model" in name:
                stages[name] = [results[0][is_row]]
            else:
                # Sinew computes π0's state only once.
                state = [results[0][:, :-horizon]] if results[0].shape[1] > horizon else []
                stages[name] = state + [result[:, -horizon:] for result in results]
        return stages


class SmolVla(Family):
    # LeRobot runs the text layers piece by piece, so a layer's output is first seen in the next layer's norm.
    modules = re.compile(
        r".*vision_model\.(embeddings|encoder\.layers\.\d+)|.*projection\.proj|.*\.input_layernorm|action_(in|out)_proj"
    )
    methods = ("embed_prefix", "sample_actions")

    @contextlib.contextmanager
    def building(self, steps: int) -> Iterator[None]:
        from lerobot.policies.smolvla import smolvlm_with_expert
        from lerobot.policies.smolvla.modeling_smolvla import SmolVLAPolicy
        from transformers import AutoTokenizer

        # The checkpoint holds all of the backbone's weights, and the model takes only two ids from the processor.
        self.config.num_steps, self.config.load_vlm_weights = steps, False
        self.config.vlm_model_name = self.backbone or self.config.vlm_model_name
        fake, whole = AutoTokenizer.from_pretrained("").convert_tokens_to_ids(
            ["<fake_token_around_image>", "<global-img>"]
        )
        processor = mock.Mock(tokenizer=types.SimpleNamespace(fake_image_token_id=fake, global_image_token_id=whole))
        load = SmolVLAPolicy.load_state_dict

        # LeRobot builds the expert in its backbone's dtype, which would round weights that were saved in float32.
        def load_unrounded(policy: Any, *arguments: Any, **options: Any) -> Any:
            return load(policy.float(), *arguments, **options)

        with (
            mock.patch.object(smolvlm_with_expert.AutoProcessor, "from_pretrained", return_value=processor),
            mock.patch.object(SmolVLAPolicy, "load_state_dict", load_unrounded),
        ):
            yield

    def as_in_sinew(self, seen: Outputs) -> Outputs:
        (images, present, tokens, is_token), (prefix, is_row, _) = seen.pop("embed_prefix")
        given, normalized = seen.pop("sample_actions")
        stages = {
            "pixels": _of_cameras(_patches_of(images, self.find("patch_embedding")[0][2]), present),
            "state": [given[4]],
            "prefix_embeddings": [prefix[is_row][:-1]],
            "normalized_actions": [normalized],
        } | ({} if self.config.add_image_special_tokens else {"tokens": [tokens[is_token]]})
        for name, results in seen.items():
            if "text_model" in name:  # Sinew runs the state's row after the others.
                stages[name] = [results[0][is_row][:-1], results[0][is_row][-1:]]
            else:
                stages[name] = _of_cameras(results, present) if ".vlm." in name else results
        return stages


class Act(Family):
    modules = re.compile(r"encoder_img_feat_input_proj|(en|de)coder\.layers\.\d+|action_head")
    methods = ()

    def building(self, steps: int) -> Patches:
        import torchvision

        self.config.pretrained_backbone_weights = None  # The checkpoint replaces them.
        if not self.config.image_features:
            return contextlib.nullcontext()
        stages = [self.find(rf"backbone\.layer{stage}\.\d+\.conv1") for stage in range(1, 5)]
        widths = [blocks[0][0] for blocks in [self.find(r"backbone\.conv1"), *stages]]
        resnet = resized_resnet(bool(self.find("conv3")), widths, [len(blocks) for blocks in stages])
        return mock.patch.object(torchvision.models, self.config.vision_backbone, resnet)

    def as_in_sinew(self, seen: Outputs) -> Outputs:
        import torch

        if maps := [x.flatten(2).transpose(1, 2) for x in seen.pop("encoder_img_feat_input_proj", [])]:
            is_one_size = len({x.shape for x in maps}) == 1
            seen["encoder_img_feat_input_proj"] = [torch.cat(maps, dim=0 if is_one_size else 1)]
        seen["normalized_actions"] = seen.pop("action_head")
        return seen


class Groot(Family):
    model = "_groot_model"
    modules = re.compile(r".*\.(visual\.blocks|language_model\.layers|transformer_blocks)\.\d+")
    methods = ("get_action",)

    def building(self, steps: int) -> Patches:
        from lerobot.policies.groot.groot_n1_7 import GR00TN17, GR00TN17Config

        # LeRobot would first download the base model, whose weights the checkpoint replaces.
        base = self.config.base_model_path
        settings = GR00TN17Config.from_pretrained(base) if Path(base, "config.json").is_file() else GR00TN17Config()
        self.config.use_bf16, settings.num_inference_timesteps = False, steps
        settings.model_name = self.backbone or settings.model_name
        settings.select_layer = len(self.find(r"language_model.*\.input_layernorm"))
        settings.max_num_embodiments, settings.max_state_dim, settings.hidden_size = self.find("encoder.layer1", "W")[0]
        _, settings.max_action_dim, settings.input_embedding_dim = self.find("W1", "W")[0]
        settings.max_seq_len = self.find(r"action_head\.position_embedding")[0][0]
        settings.backbone_embedding_dim = self.find("vlln")[0][0]
        settings.diffusion_model_cfg["output_dim"] = settings.hidden_size
        for sizes, name in [(settings.diffusion_model_cfg, "model"), (settings.vl_self_attention_cfg, "attention")]:
            queries = self.find(rf"{name}\.transformer_blocks.*to_q")
            head_dim = queries[0][0] // sizes["num_attention_heads"] if queries else 0
            sizes.update(num_layers=len(queries), attention_head_dim=head_dim)
        return mock.patch.object(
            GR00TN17, "from_pretrained", side_effect=lambda **_: GR00TN17(settings, load_backbone_weights=False)
        )

    def preprocessor_overrides(self) -> dict[str, Any]:
        return {
            "groot_n1_7_vlm_encode_v1": {"device": "cpu"} | ({"model_name": self.backbone} if self.backbone else {})
        }

    def as_in_sinew(self, seen: Outputs) -> Outputs:
        (inputs,), result = seen.pop("get_action")
        for name in [name for name in seen if "visual" in name]:
            seen[name] = [seen[name][0].unflatten(0, (len(inputs["image_grid_thw"]), -1))]
        text = inputs["input_ids"][inputs["mm_token_type_ids"] == 0]
        return seen | {"tokens": [text], "state": [inputs["state"]], "normalized_actions": [result["action_pred"]]}


FAMILIES: dict[str, type[Family]] = {"pi0": Pi, "pi05": Pi, "smolvla": SmolVla, "act": Act, "groot": Groot}
