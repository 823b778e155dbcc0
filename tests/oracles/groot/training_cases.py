"""The bases and the dataset on which both Isaac-GR00T and Sinew are fine-tuned."""

from __future__ import annotations

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ROOT = Path(__file__).resolve().parents[3]
STEPS, BATCH, HORIZON = 50, 3, 5
LANGUAGE = "annotation.human.task_description"


def _entry(keys: list[str], rows: int = 1, **settings: Any) -> dict[str, Any]:
    return {"delta_indices": list(range(rows)), "modality_keys": keys, **settings}


def _represented(rep: str, pose_of: str | None = None) -> dict[str, Any]:
    kind = {"type": "EEF", "format": "XYZ_ROTVEC"} if pose_of else {"type": "NON_EEF", "format": "DEFAULT"}
    return {"rep": rep, **kind, "state_key": pose_of}


@dataclass(frozen=True)
class TrainingCase:
    folder: Path
    known_embodiment: str
    config: dict[str, Any]
    modalities: dict[str, Any]


CASES = {
    # This is what Sinew is to choose by itself with --relative-actions.
    "groot-n1.6": TrainingCase(
        ROOT / "examples/self-test/groot",
        "libero_panda",
        {"max_num_embodiments": 3, "tune_top_llm_layers": 1},
        {
            "video": _entry(["front", "side"]),
            "state": _entry(["arm", "gripper", "base", "tool"]),
            "action": _entry(
                ["arm", "gripper", "target"],
                HORIZON,
                action_configs=[_represented(rep) for rep in ("RELATIVE", "ABSOLUTE", "ABSOLUTE")],
            ),
            "language": _entry([LANGUAGE]),
        },
    ),
    "groot-n1.7": TrainingCase(
        ROOT / "tests/data/families/groot-n1.7-isaac-two-cameras",
        "libero_sim",
        {},
        {
            "video": _entry(["side", "front"]),
            "state": _entry(["tool", "gripper", "arm"], mean_std_embedding_keys=["arm"]),
            "action": _entry(
                ["gripper", "target"],
                HORIZON,
                mean_std_embedding_keys=["gripper"],
                action_configs=[_represented("ABSOLUTE"), _represented("RELATIVE", "tool")],
            ),
            "language": _entry([LANGUAGE]),
        },
    ),
}


def _edit(file: Path, change: Any) -> None:
    content = json.loads(file.read_bytes())
    change(content)
    file.write_text(json.dumps(content), encoding="utf-8")


def write_base(name: str, folder: Path) -> Path:
    shutil.copytree(CASES[name].folder / "checkpoint", folder)
    _edit(folder / "config.json", lambda config: config.update(CASES[name].config))
    return folder


def write_dataset(folder: Path) -> Path:
    """Adds a second video, a pose and meta/modality.json to a dataset that LeRobot wrote."""
    shutil.copytree(ROOT / "tests/data/datasets/v2.1-av1", folder)
    front, side = (folder / f"videos/chunk-000/observation.images.{name}" for name in ("front", "side"))
    side.mkdir()
    for video in front.iterdir():
        shutil.copyfile(front / "episode_000002.mp4", side / video.name)
    for file in folder.glob("data/*/*.parquet"):
        table = pq.read_table(file).drop_columns("observation.images.wrist").replace_schema_metadata()
        for name, source in {"tool": "observation.state", "target": "action"}.items():
            poses = np.array(table[source].to_pylist(), np.float32)[:, [0, 1, 2, 3, 0, 1]] / np.float32(3)
            table = table.append_column(name, pa.array(poses.tolist(), pa.list_(pa.float32())))
        pq.write_table(table, file)

    def describe(info: dict[str, Any]) -> None:
        features, pose = info["features"], {"dtype": "float32", "shape": [6]}
        del features["observation.images.wrist"]
        features |= {side.name: features[front.name], "tool": pose, "target": pose}

    _edit(folder / "meta/info.json", describe)
    joints = {"arm": {"start": 0, "end": 3}, "gripper": {"start": 3, "end": 4}}
    modality = {
        "state": joints | {"base": {"start": 4, "end": 5}, "tool": {"original_key": "tool", "start": 0, "end": 6}},
        "action": joints | {"target": {"original_key": "target", "start": 0, "end": 6}},
        "video": {"front": {}, "side": {"original_key": side.name}},
        "annotation": {LANGUAGE.removeprefix("annotation."): {"original_key": "task_index"}},
    }
    (folder / "meta/modality.json").write_text(json.dumps(modality), encoding="utf-8")
    return folder
