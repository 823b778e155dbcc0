"""The GR00T oracle and the checkpoint generator against what Isaac-GR00T wrote. Nothing here runs Sinew."""

import json

import numpy as np
import pytest

import groot_oracle
from groot_checkpoint import REAL, tensor_shapes
from groot_tensors import read_file
from support import REFERENCE, needs_reference

GROOT = REFERENCE / "groot-n1.6"
REFERENCE_CASES = [
    "cases/behavior_3cam",
    "cases/gr1_256",
    "cases/gr1_640x480",
    "cases/gr1_portrait_151x200",
    "cases/libero_256",
    "cases/libero_mixed_sizes",
    "cases/widowx_empty_prompt",
    "cases-no-letterbox/gr1_320x240",
    "cases-no-letterbox/gr1_portrait_151x200",
]


@needs_reference
@pytest.mark.parametrize("name", REFERENCE_CASES)
def test_the_oracle_matches_isaac_groot(name):
    folder = GROOT / name
    result = groot_oracle.infer(
        GROOT / "checkpoint",
        GROOT / "backbone",
        folder / "observation.json",
        np.load(folder / "noise.npy"),
        letterbox="no-letterbox" not in name,
    )
    trace = read_file(folder / "trace.safetensors")
    assert result.token_ids == trace["input_ids"].ravel().tolist()
    assert len(result.pixels) == sum(key.startswith("pixels_u8.") for key in trace)
    for index, pixels in enumerate(result.pixels):
        np.testing.assert_array_equal(pixels.transpose(2, 0, 1), trace[f"pixels_u8.{index}"])
    expected = np.load(folder / "actions.npy")
    np.testing.assert_allclose(result.actions, expected, rtol=0, atol=groot_oracle.TOLERANCE, strict=True)


@needs_reference
def test_the_real_size_has_the_real_tensors():
    tensors = json.loads((GROOT / "full-size/tensors.json").read_text())
    assert tensor_shapes(REAL) == {name: tuple(entry["shape"]) for name, entry in tensors.items()}
