"""Writes a LeRobot v3.0 dataset.

Images are stored as PNG inside Parquet, because lossy video would blur such small images.
"""

from __future__ import annotations

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from .files import write_json
from .interface import Array, Suite

DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
FILES_IN_CHUNK, FILE_MB = 1000, 100
QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
COUNTERS = ("frame_index", "episode_index", "index", "task_index")
LEVELS = 256


@dataclass
class Recording:
    task: int
    pngs: list[bytes]
    histogram: Array  # The image statistics are computed from this histogram of each channel.
    states: Array
    actions: Array

    @classmethod
    def of(cls, task: int, images: list[Array], states: list[Array], actions: list[Array]) -> Recording:
        pngs = []
        for image in images:
            Image.fromarray(image).save(file := io.BytesIO(), "PNG", compress_level=3)
            pngs.append(file.getvalue())
        histogram = [np.bincount(channel, minlength=LEVELS) for channel in np.reshape(images, (-1, 3)).T]
        return cls(task, pngs, np.array(histogram), np.array(states, np.float32), np.array(actions, np.float32))


def _statistics(column: Array) -> dict[str, Any]:
    rows = column.reshape(len(column), -1).astype(np.float64)
    found = {"min": rows.min(0), "max": rows.max(0), "mean": rows.mean(0), "std": rows.std(0)}
    found |= dict(zip(QUANTILES, np.quantile(rows, list(QUANTILES.values()), axis=0), strict=True))
    return {name: values.tolist() for name, values in found.items()} | {"count": [len(rows)]}


def _image_statistics(histogram: Array, frames: int) -> dict[str, Any]:
    levels, shares = np.linspace(0, 1, LEVELS), histogram / histogram.sum(1, keepdims=True)
    mean = shares @ levels
    found = {"min": levels[(shares > 0).argmax(1)], "max": levels[-1 - (shares > 0)[:, ::-1].argmax(1)], "mean": mean}
    found["std"] = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(1))
    found |= {name: levels[(shares.cumsum(1) >= share).argmax(1)] for name, share in QUANTILES.items()}
    return {name: values.reshape(3, 1, 1).tolist() for name, values in found.items()} | {"count": [frames]}


def _write_table(file: Path, table: pa.Table) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, file, row_group_size=1000)


class DatasetWriter:
    def __init__(self, folder: Path, suite: Suite, joints: tuple[str, ...]) -> None:
        self.folder, self.suite, self.joints, self.camera = folder, suite, joints, suite.cameras[0].names[0]
        self.episodes: list[dict[str, Any]] = []
        self.columns: list[dict[str, Array]] = []
        self.histogram = np.zeros((3, LEVELS), np.int64)
        self.frames = self.files = 0
        self.unwritten: list[pa.Table] = []
        self.unwritten_bytes = 0

    def add(self, recording: Recording) -> None:
        length = len(recording.pngs)
        steps = np.arange(length)
        counters = (steps, np.full(length, len(self.episodes)), self.frames + steps, np.full(length, recording.task))
        columns = {self.suite.state_key: recording.states, "action": recording.actions}
        columns |= {
            "timestamp": (steps / self.suite.fps).astype(np.float32),
            **dict(zip(COUNTERS, counters, strict=True)),
        }
        chunk, file = divmod(self.files, FILES_IN_CHUNK)
        statistics = {name: _statistics(column) for name, column in columns.items()}
        statistics[self.camera] = _image_statistics(recording.histogram, length)
        self.episodes.append(
            {"episode_index": len(self.episodes), "tasks": [self.suite.tasks[recording.task]], "length": length}
            | {"data/chunk_index": chunk, "data/file_index": file}
            | {"dataset_from_index": self.frames, "dataset_to_index": self.frames + length}
            | {f"stats/{name}/{kind}": value for name, kinds in statistics.items() for kind, value in kinds.items()}
            | {"meta/episodes/chunk_index": 0, "meta/episodes/file_index": 0}
        )
        self.columns.append(columns)
        self.histogram += recording.histogram
        self.frames += length

        image = pa.struct({"bytes": pa.binary(), "path": pa.string()})
        arrays = {self.camera: pa.array([{"bytes": png} for png in recording.pngs], image)}
        for name, column in columns.items():
            is_vector = column.ndim == 2
            arrays[name] = pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1]) if is_vector else column
        self.unwritten.append(pa.table(arrays))
        self.unwritten_bytes += self.unwritten[-1].nbytes
        if self.unwritten_bytes > FILE_MB << 20:
            self._write_frames()

    def _write_frames(self) -> None:
        chunk, file = divmod(self.files, FILES_IN_CHUNK)
        _write_table(
            self.folder / DATA_PATH.format(chunk_index=chunk, file_index=file), pa.concat_tables(self.unwritten)
        )
        self.files, self.unwritten, self.unwritten_bytes = self.files + 1, [], 0

    def finish(self) -> None:
        if self.unwritten:
            self._write_frames()
        meta = self.folder / "meta"
        _write_table(meta / "episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(self.episodes))
        # LeRobot reads the tasks with pandas, and wants their text as the index.
        kinds = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
        described = [{"name": n, "field_name": n, "pandas_type": a, "numpy_type": b} for n, (a, b) in kinds.items()]
        pandas = json.dumps({"index_columns": ["task"], "column_indexes": [], "columns": described})
        tasks = {"task_index": range(len(self.suite.tasks)), "task": self.suite.tasks}
        _write_table(meta / "tasks.parquet", pa.table(tasks, metadata={"pandas": pandas}))
        statistics = {
            name: _statistics(np.concatenate([own[name] for own in self.columns])) for name in self.columns[0]
        }
        write_json(meta / "stats.json", statistics | {self.camera: _image_statistics(self.histogram, self.frames)})
        write_json(meta / "info.json", self._info())

    def _info(self) -> dict[str, Any]:
        size = self.suite.cameras[0].height
        joints = {"dtype": "float32", "shape": [len(self.joints)], "names": self.joints}
        features = {
            self.camera: {"dtype": "image", "shape": [size, size, 3], "names": ["height", "width", "channels"]},
            self.suite.state_key: joints,
            "action": joints,
            "timestamp": {"dtype": "float32", "shape": [1], "names": None},
        } | {name: {"dtype": "int64", "shape": [1], "names": None} for name in COUNTERS}
        return {
            "codebase_version": "v3.0",
            "robot_type": self.suite.name,
            "total_episodes": len(self.episodes),
            "total_frames": self.frames,
            "total_tasks": len(self.suite.tasks),
            "chunks_size": FILES_IN_CHUNK,
            "data_files_size_in_mb": FILE_MB,
            "video_files_size_in_mb": 2 * FILE_MB,
            "fps": self.suite.fps,
            "splits": {"train": f"0:{len(self.episodes)}"},
            "data_path": DATA_PATH,
            "video_path": None,
            "features": features,
        }
