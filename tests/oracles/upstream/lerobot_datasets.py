"""Writes datasets and trains with LeRobot's own code, for the fixtures and the benchmark. Nothing here calls Sinew."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lerobot
import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset
from PIL import Image

ROOT = Path(__file__).resolve().parents[3]
TASKS = ["put the bowl on the plate", "open the top drawer of the cabinet and put the_mug in"]
JOINTS = ["shoulder", "elbow", "wrist", "gripper", "base", "lift", "roll", "pitch"]
IS_V3 = not lerobot.__version__.startswith("0.3")


def write_dataset(
    folder: Path,
    cameras: dict[str, tuple[str, int, int]],
    lengths: Sequence[int],
    dims: tuple[int, int] = (5, 4),
    keys: tuple[str, str] = ("observation.state", "action"),
    file_mb: float | None = None,
    **options: Any,
) -> None:
    """A camera is its dtype, width and height. It pans over a photo, so that no two frames are alike."""
    features: dict[str, Any] = {
        name: {"dtype": kind, "shape": (height, width, 3), "names": ["height", "width", "channels"]}
        for name, (kind, width, height) in cameras.items()
    }
    for key, dim in zip(keys, dims, strict=True):
        features[key] = {"dtype": "float32", "shape": (dim,), "names": JOINTS[:dim]}
    dataset = LeRobotDataset.create("none/none", 30, features, root=folder, **options)
    if file_mb:
        dataset.meta.update_chunk_settings(chunks_size=2, data_files_size_in_mb=file_mb, video_files_size_in_mb=file_mb)
    random = np.random.default_rng(0)
    photos = [Image.open(ROOT / f"examples/random/{name}.png").convert("RGB") for name in ("front", "wrist")]
    for episode, length in enumerate(lengths):
        phases = random.uniform(0, 6, max(dims))
        for step in range(length):
            state, action = (np.sin(phases + 0.2 * at) * np.arange(1, max(dims) + 1) for at in (step, step + 1))
            frame: dict[str, Any] = {keys[0]: np.float32(state[: dims[0]]), keys[1]: np.float32(action[: dims[1]])}
            for photo, (name, (_, width, height)) in zip(photos, cameras.items(), strict=False):
                left, top = photo.width * step / length / 2, photo.height * episode / len(lengths) / 2
                box = (left, top, left + photo.width / 2, top + photo.height / 2)
                frame[name] = np.array(photo.resize((width, height), box=box))
            task = TASKS[episode % 2]
            dataset.add_frame(frame | {"task": task}) if IS_V3 else dataset.add_frame(frame, task)
        dataset.save_episode(**{"parallel_encoding": False} if IS_V3 else {})
    if IS_V3:
        dataset.finalize()


def open_dataset(folder: Path, horizon: int, action_key: str = "action", decoder: str = "torchcodec") -> Any:
    ahead = {action_key: [step / 30 for step in range(horizon)]}
    return LeRobotDataset("none/none", root=folder, delta_timestamps=ahead, video_backend=decoder)


class Trainer:
    """The step of `lerobot-train`, for a policy and its preprocessor."""

    def __init__(self, policy: Any, before: Any, steps: int) -> None:
        from accelerate import Accelerator

        self.policy, self.before, self.accelerator = policy, before, Accelerator(cpu=True)
        self.settings = policy.config.get_optimizer_preset()
        self.optimizer = self.settings.build(policy.get_optim_params())
        self.schedule = policy.config.get_scheduler_preset().build(self.optimizer, steps)

    def step(self, batch: dict[str, Any]) -> dict[str, float]:
        from types import SimpleNamespace

        from lerobot.scripts.lerobot_train import update_policy

        rate, noted = self.optimizer.param_groups[0]["lr"], SimpleNamespace()
        clip = self.settings.grad_clip_norm
        update_policy(noted, self.policy, self.before(batch), self.optimizer, clip, self.accelerator, self.schedule)
        return {"loss": noted.loss, "gradient_norm": noted.grad_norm, "learning_rate": rate}
