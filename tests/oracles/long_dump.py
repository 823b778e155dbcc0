"""Writes a dump in Sinew's format with any number of tensors, of which one may be wrong."""

from __future__ import annotations

import json
from pathlib import Path


def write_long_dump(folder: Path, tensors: int, wrong_layer: int | None = None) -> Path:
    """Each layer has one input and one output."""

    def tensor(value: float) -> dict[str, object]:
        statistics = {"Max": value, "Min": value, "Mean": value, "Norm": 8 * value, "nans": 0, "infinities": 0}
        return {"dtype": "float32", "shape": [1, 4, 16], **statistics, "sample": [value] * 32}

    folder.mkdir(parents=True)
    with (folder / "dump.json").open("w") as file:
        file.write('{"sinew_dump": 1, "data": {')
        for layer in range(tensors // 2):
            call = {"input": [tensor(1.5)], "output": [tensor(3.5 if layer == wrong_layer else 2.5)]}
            file.write(f'{"," * (layer > 0)}"model.language_model.layers.{layer}.mlp.forward.0": {json.dumps(call)}')
        file.write("}}")
    return folder
