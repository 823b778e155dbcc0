"""Reads one sample with upstream's own loader: read_sample.py DATASET EPISODE FRAME CAMERA OUTPUT.npz [CHECKOUT]

With a checkout of Isaac-GR00T it uses that loader, and otherwise LeRobot's. If the loader fails, it writes nothing.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np


def by_lerobot(folder: Path, episode: int, frame: int, camera: str) -> dict[str, Any]:
    from oracles.upstream.lerobot_datasets import open_dataset

    dataset = open_dataset(folder, 1, decoder="pyav")
    sample = dataset[[int(number) for number in dataset.hf_dataset["episode_index"]].index(episode) + frame]
    image = (sample[camera].permute(1, 2, 0) * 255).round().byte()
    return {"state": sample["observation.state"], "action": sample["action"][0], "image": image}


def by_isaac_groot(folder: Path, episode: int, frame: int, camera: str, checkout: Path) -> dict[str, Any]:
    from oracles.upstream import groot_peer, groot_trainer

    groups = json.loads((folder / "meta/modality.json").read_bytes())
    make_config = groot_peer.import_from(checkout, "data.types").ModalityConfig
    module = groot_peer.import_from(checkout, "data.dataset.lerobot_episode_loader")
    loader = module.LeRobotEpisodeLoader(folder, {kind: make_config([0], list(keys)) for kind, keys in groups.items()})
    with mock.patch.object(module, "get_frames_by_indices", groot_trainer.decode):
        row = loader[episode].iloc[frame]
    joined = {kind: np.hstack([row[f"{kind}.{key}"] for key in groups[kind]]) for kind in ("state", "action")}
    return joined | {"image": row[f"video.{camera.rpartition('.')[2]}"]}


def main(dataset: str, episode: str, frame: str, camera: str, output: str, checkout: str = "") -> None:
    place = Path(dataset), int(episode), int(frame), camera
    np.savez(output, **(by_isaac_groot(*place, Path(checkout)) if checkout else by_lerobot(*place)))


if __name__ == "__main__":
    main(*sys.argv[1:])
