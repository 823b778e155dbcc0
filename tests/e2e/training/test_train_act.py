"""Training ACT, against LeRobot 0.7 with the same dropout masks."""

import numpy as np
import pytest
from PIL import Image

from e2e.support.common import assert_refused, edit_json, read_json, read_tensors, report, sinew
from e2e.support.datasets import DATASETS, FRONT, write_episode
from e2e.support.torch_backend import needs_package
from e2e.support.training import Run, act_run, bare_resnet, relative_difference, with_torch  # noqa: F401
from oracles.training_draws import sketch

pytestmark = needs_package


def train_like_lerobot(name, folder, steps, *flags):
    rates = {"optimizer_lr": 3e-4, "optimizer_lr_backbone": 1e-4}
    run = act_run(folder, **rates) if name == "act" else act_run(folder, name)
    result, gradients = run.train_with_noise(0, steps, "--batch-size", 5, "--no-shuffle", *flags)
    return run, report(result), gradients, read_tensors(DATASETS / f"curve-{name}.safetensors")


def as_lerobots(gradients, expected):
    """Sinew trains each kernel in the order of a window, and an attention's three projections apart."""
    converted = {}
    for name, wanted in expected.items():
        if ".in_proj_" in name:
            parts = [gradients.pop(name.replace("in_proj_", f"{part}_proj.")).ravel() for part in "qkv"]
            converted[name] = np.concatenate(parts)
        elif name.startswith("backbone."):
            kernel = gradients.pop(name.replace(".weight", ".kernel"))
            converted[name] = kernel.reshape(len(wanted), -1, wanted.shape[1]).swapaxes(1, 2)
        else:
            converted[name] = gradients.pop(name)
    # The decoder's first self-attention has equal values, so its scores have no effect.
    assert [name for name, left in gradients.items() if np.abs(left).max() > 1e-9] == []
    return converted


@pytest.mark.parametrize(("name", "flags"), [("act", []), ("act", ["--recompute"]), ("act-bottlenecks", [])])
def test_the_loss_and_every_gradient_are_lerobots(name, flags, tmp_path):
    _, result, gradients, expected = train_like_lerobot(name, tmp_path / "run", 1, *flags)
    assert result["first_loss"] == pytest.approx(expected["loss"][0], rel=1e-5)
    wanted = {key.removeprefix("grad."): tensor for key, tensor in expected.items() if key.startswith("grad.")}
    for key, gradient in as_lerobots(gradients, wanted).items():
        assert relative_difference({key: gradient}, {key: wanted[key]}) < 1e-4, key


@pytest.mark.parametrize("name", ["act", "act-bottlenecks"])
def test_fifty_steps_follow_lerobots_and_give_its_weights(name, tmp_path):
    run, _, _, expected = train_like_lerobot(name, tmp_path / "run", 50)
    scalars = run.scalars()
    for key, tolerance in {"learning_rate": 1e-6, "loss": 1e-4, "gradient_norm": 1e-3}.items():
        np.testing.assert_allclose(list(scalars[f"train/{key}"].values()), expected[key], rtol=tolerance)
    wanted = {key.removeprefix("trained."): one for key, one in expected.items() if key.startswith("trained.")}
    assert relative_difference({key: sketch(one) for key, one in run.weights().items()}, wanted) < 1e-4


def test_a_policy_starts_from_a_resnet_and_learns(tmp_path):
    run = Run(tmp_path / "run", bare_resnet(tmp_path / "resnet"), loading=())
    flags = ["--horizon", 2, "--episodes", 1, "--batch-size", 2, "--learning-rate", 1e-4, "--mode", "frozen-vision"]
    result = run.train(5, *flags)
    assert result["smoothed_losses"][1] < 0.8 * result["smoothed_losses"][0]
    config, weights = read_json(run.last / "pretrained_model/config.json"), run.weights()
    assert (config["dim_model"], config["n_action_steps"], config["normalization_mapping"]["VISUAL"]) == (
        512,
        2,
        "MEAN_STD",
    )
    for name, tensor in read_tensors(run.base / "model.safetensors").items():
        assert name == "fc.bias" or np.array_equal(weights[f"model.backbone.{name}"], tensor)


def test_the_validation_loss_is_the_l1_error_of_the_policy_itself(tmp_path):
    run = act_run(tmp_path / "run", n_action_steps=1)
    loss = run.train(2, "--horizon", 1, "--validation-episodes", 1, "--augment")["validation_loss"]
    result = report(sinew("infer", run.output, "--dataset", run.dataset, "--episode", 1, "--json"))
    statistics = read_tensors(next(run.last.glob("pretrained_model/policy_postprocessor*.safetensors")))
    recorded = read_tensors(DATASETS / "v3.0-av1.safetensors")["actions"][9:13, 0]
    assert loss == pytest.approx(np.abs((result["actions"] - recorded) / statistics["action.std"]).mean(), rel=1e-4)


def test_another_robot_gets_new_layers_and_a_warning(tmp_path):
    run = act_run(tmp_path / "run")
    result = run.attempt(1, "--state-key", "action", "--cameras", FRONT, "--horizon", 9)
    assert "start at random: encoder_robot_state_input_proj, decoder_pos_embed, vae_encoder_robot" in result.stderr
    assert run.weights()["model.vae_encoder_pos_enc"].shape == (1, 11, 16)
    assert_refused(run.attempt(1, "--dry-run", "--mode", "lora"), "no action expert")
    assert_refused(run.attempt(1, "--dry-run", "--modality-config", "file"), "only for GR00T")


def test_a_narrow_resnet_trains_on_large_images(tmp_path):
    """oneDNN's backward pass for a strided 1×1 convolution corrupts the heap at these sizes."""
    random = np.random.default_rng(0)
    Image.fromarray(random.integers(0, 256, (240, 320, 3), np.uint8)).save(tmp_path / "top.png")
    actions = random.normal(size=(20, 4))
    run = act_run(tmp_path / "run")
    run.dataset = write_episode(tmp_path / "data", "go", actions, actions, dict.fromkeys("ab", tmp_path / "top.png"))
    with edit_json(run.dataset / "meta/info.json") as info:
        info["features"]["a"]["shape"] = info["features"]["b"]["shape"] = [3, 240, 320]
    assert np.isfinite(run.train(5, "--batch-size", 2)["last_loss"])
