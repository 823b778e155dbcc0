"""Carries a checkpoint with random weights as a few kB: its other files, and the shape and spread of each tensor."""

from __future__ import annotations

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file

SUFFIX = ".skeleton"
SAMPLE = 100_000


def describe(tensor: torch.Tensor) -> dict[str, Any]:
    about = {"dtype": str(tensor.dtype).removeprefix("torch."), "shape": list(tensor.shape)}
    if not tensor.is_floating_point():
        return about | {"values": tensor.flatten().tolist()}
    sample = tensor.flatten()[:SAMPLE].float()
    # A uniform distribution in this range has the tensor's mean and variance, and a variance stays positive.
    reach = 3**0.5 * sample.std(correction=0)
    return about | {"range": [max(sample.mean() - reach, sample.min()).item(), (sample.mean() + reach).item()]}


def strip(source: Path, target: Path) -> None:
    """Copies a folder with its weights as skeletons, and with the images that its observation names."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("model*.safetensors"))
    for weights in source.rglob("model*.safetensors"):
        with safe_open(weights, "pt") as file:
            names = file.keys()
            skeleton = {
                "metadata": file.metadata(),
                "tensors": {name: describe(file.get_tensor(name)) for name in names},
            }
        (target / f"{weights.relative_to(source)}{SUFFIX}").write_text(json.dumps(skeleton))
    observation = json.loads((source / "observation.json").read_text())
    for camera, image in observation["images"].items():
        observation["images"][camera] = Path(image).name
        shutil.copy(source / image, target)
    (target / "observation.json").write_text(json.dumps(observation))


def invent(seed: int, about: dict[str, Any]) -> torch.Tensor:
    dtype = getattr(torch, about["dtype"])
    if "values" in about:
        return torch.tensor(about["values"], dtype=dtype).reshape(about["shape"])
    return (
        torch.empty(about["shape"]).uniform_(*about["range"], generator=torch.Generator().manual_seed(seed)).to(dtype)
    )


def inflate(folder: Path) -> None:
    for file in folder.rglob(f"*{SUFFIX}"):
        skeleton = json.loads(file.read_text())
        tensors = skeleton["tensors"]
        with ThreadPoolExecutor() as pool:
            made = pool.map(invent, range(len(tensors)), tensors.values())
            save_file(dict(zip(tensors, made, strict=True)), file.with_suffix(""), skeleton["metadata"])
