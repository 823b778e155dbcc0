"""Training SmolVLA and real-time chunking against LeRobot 0.7."""

import numpy as np
import pytest

from e2e.support.common import assert_refused, read_json, read_tensors, report, sinew
from e2e.support.datasets import DATASETS
from e2e.support.torch_backend import needs_package
from e2e.support.training import (  # noqa: F401
    PI0,
    Run,
    as_floats,
    bare_smolvlm,
    relative_difference,
    smolvla_run,
    torchrun,
    with_torch,
)

pytestmark = needs_package
FLAGS = {
    "smolvla": [],
    "smolvla-full": ["--mode", "full"],
    "smolvla-frozen-vision": ["--mode", "frozen-vision"],
    "pi05-rtc": ["--rtc-max-delay", 3],
}


def train_like_lerobot(name, folder, steps):
    run = Run(folder, DATASETS / "base-pi05") if name == "pi05-rtc" else smolvla_run(folder)
    result, gradients = run.train_with_noise(0, steps, "--batch-size", 5, "--no-shuffle", *FLAGS[name])
    return run, report(result), gradients, read_tensors(DATASETS / f"curve-{name}.safetensors")


@pytest.mark.parametrize("name", ["smolvla", "smolvla-full", "pi05-rtc"])
def test_the_loss_and_every_gradient_are_lerobots(name, tmp_path):
    _, result, gradients, expected = train_like_lerobot(name, tmp_path / "run", 1)
    assert result["first_loss"] == pytest.approx(expected["loss"][0], rel=1e-5)
    wanted = {
        key.removeprefix("grad.").replace("tower.vision_model", "tower"): tensor
        for key, tensor in expected.items()
        if key.startswith("grad.") and not key.endswith("k_proj.bias")  # A softmax ignores that bias.
    }
    assert {key for key, own in gradients.items() if own.any() and not key.endswith("k_proj.bias")} == wanted.keys()
    for key, gradient in wanted.items():
        own = gradients[key][gradients[key].any(1)] if "embed_tokens" in key else gradients[key]
        assert relative_difference({key: own}, {key: gradient}) < 1e-4, key


@pytest.mark.parametrize("name", FLAGS)
def test_fifty_steps_follow_lerobots(name, tmp_path):
    run, result, _, expected = train_like_lerobot(name, tmp_path / "run", 50)
    assert result["cached_frames"] == (26 if name in ("smolvla", "smolvla-frozen-vision") else 0)
    scalars = run.scalars()
    for key, tolerance in {"learning_rate": 1e-6, "loss": 1e-4, "gradient_norm": 1e-3}.items():
        np.testing.assert_allclose(list(scalars[f"train/{key}"].values()), expected[key], rtol=tolerance)
    weights = run.weights()["model.action_out_proj.weight"]
    np.testing.assert_allclose(weights, expected["action_out_proj"], rtol=0, atol=1e-4 if name == "pi05-rtc" else 1e-5)
    result = sinew("infer", run.output, "--dataset", run.dataset, "--frames", 1)
    assert (result.returncode, result.stderr) == (0, "")
    if name == "pi05-rtc":
        assert read_json(run.last / "pretrained_model/config.json")["rtc_training_max_delay"] == 3


def test_a_policy_starts_from_a_bare_backbone_and_leaves_it_as_it_is(tmp_path):
    run = Run(tmp_path / "run", bare_smolvlm(tmp_path / "backbone"), loading=())
    result = run.train(150, "--horizon", 2, "--learning-rate", 0.01, "--episodes", 0, "--batch-size", 16)
    assert result["smoothed_losses"][1] < 0.6 * result["smoothed_losses"][0]
    weights = run.weights()
    for name, tensor in read_tensors(run.base / "model.safetensors").items():
        np.testing.assert_array_equal(as_floats(weights[f"model.vlm_with_expert.vlm.{name}"]), tensor)
    run.base.rename(tmp_path / "gone")
    assert np.shape(report(sinew("infer", run.output, "--dataset", run.dataset, "--json"))["actions"]) == (9, 4)


def test_what_only_one_family_can_do(tmp_path):
    run = smolvla_run(tmp_path / "run")
    assert_refused(run.attempt(1, "--dry-run", "--relative-actions"), "only with absolute actions")
    for refusing in (run, Run(tmp_path / "run", PI0)):
        assert_refused(refusing.attempt(1, "--dry-run", "--rtc-max-delay", 2), "only for π0.5")
    assert_refused(Run(tmp_path / "run").attempt(1, "--dry-run", "--rtc-max-delay", 4, "--horizon", 4), "less than")


def test_a_stride_takes_every_nth_frame_with_its_whole_chunk(tmp_path):
    def hashes(name, *flags):
        run = smolvla_run(tmp_path / name)
        frames = run.train(1, "--no-shuffle", "--normalize-by", "dataset", *flags)["frames"]
        return frames, read_json(run.output / "setup.json")["batches"]

    (_, every), (frames, strided) = hashes("every"), hashes("strided", "--frame-stride", 3)
    assert frames == 3 + 2 + 5  # The episodes have 9, 4 and 13 frames.
    for part in ("actions", "state", "images.0"):
        assert strided[f"1.{part}"] == every[f"3.{part}"]
