"""`sinew train` against LeRobot's gradients and its loss curve, and what each option of the step computes."""

import runpy

import numpy as np
import pytest
from scipy import stats

from e2e.support.common import (
    OPENPI,
    REFERENCE,
    RELEASES,
    ROOT,
    needs_reference,
    read_json,
    read_tensors,
    report,
    sinew,
)
from e2e.support.datasets import DATASETS, write_episode
from e2e.support.torch_backend import needs_package, use_lowering
from e2e.support.training import PI0, PI05, Run, as_floats, relative_difference, with_torch  # noqa: F401

pytestmark = needs_package
TABLE = "model.paligemma_with_expert.paligemma.lm_head.weight"


@needs_reference
@pytest.mark.parametrize("model", ["pi0", "pi05"])
def test_the_references_loss_and_every_gradient(model, tmp_path):
    case, base = REFERENCE / model / "cases/two-cameras", REFERENCE / model / "checkpoint"
    expected, observation = (
        read_tensors(REFERENCE / model / "training-step.safetensors"),
        read_json(case / "observation.json"),
    )
    statistics = read_tensors(next(base.glob("policy_postprocessor*.safetensors")))
    target = np.float64(expected["normalized_target"]).reshape(50, -1)[:, : len(statistics["action.mean"])]
    if model == "pi0":
        actions = target * statistics["action.std"] + statistics["action.mean"]
    else:
        actions = (target + 1) / 2 * (statistics["action.q99"] - statistics["action.q01"]) + statistics["action.q01"]
    images = {key: case / file for key, file in observation["images"].items()}
    run = Run(
        tmp_path / "run",
        base,
        write_episode(tmp_path / "dataset", observation["prompt"], observation["state"], actions, images),
    )
    np.savez(tmp_path / "noise.npz", noise=np.load(case / "noise.npy")[None], time=expected["time"].reshape(1))
    flags = ["--batch-size", 1, "--no-shuffle", "--normalize-by", "checkpoint"]
    result, gradients = run.train_with_noise(tmp_path / "noise.npz", 1, *flags)
    assert report(result)["first_loss"] == pytest.approx(expected["loss"].item(), rel=1e-5)

    wanted = {
        key.removeprefix("grad.").removeprefix("model.").replace(".vision_model", ""): tensor
        for key, tensor in expected.items()
        if key.startswith("grad.")
    }
    assert gradients.keys() <= wanted.keys()
    for name, gradient in wanted.items():
        if name.endswith("embed_tokens.weight"):
            gradient, gradients[name] = (rows[rows.any(1)] for rows in (gradient, gradients[name]))
        if name not in gradients:
            assert not gradient.any(), name
        elif name.endswith("k_proj.bias"):
            # A softmax ignores it, so both sides have only rounding.
            assert (
                max(np.abs(gradient).max(), np.abs(gradients[name]).max())
                < 1e-4 * np.abs(wanted[name.replace("k_proj", "q_proj")]).max()
            )
        else:
            assert relative_difference({name: gradients[name]}, {name: gradient}) < 1e-4, name


@pytest.mark.parametrize(("model", "flags"), [("pi05", []), ("pi0", ["--relative-actions", "--recompute"])])
def test_fifty_steps_follow_lerobots(model, flags, tmp_path):
    expected = read_tensors(DATASETS / f"curve-{model}.safetensors")
    run = Run(tmp_path / "run", DATASETS / f"base-{model}")
    result = report(run.train_with_noise(0, 50, "--batch-size", 3, "--no-shuffle", *flags)[0])
    scalars = run.scalars()
    for name, tolerance in {"learning_rate": 1e-6, "loss": 1e-4, "gradient_norm": 1e-3}.items():
        np.testing.assert_allclose(
            [scalars[f"train/{name}"][step + 1] for step in range(50)], expected[name], rtol=tolerance
        )
    assert [result["first_loss"], result["last_loss"]] == pytest.approx(expected["loss"][[0, -1]], rel=1e-4)
    assert 0 < scalars["memory/allocated_gib"][50] <= scalars["memory/reserved_gib"][50]
    weights = run.weights()
    # Most of the table's rows have only decayed, by 2.5%.
    np.testing.assert_allclose(weights[TABLE][:, :3], expected["table"], rtol=0, atol=1e-4)
    np.testing.assert_allclose(weights["model.action_out_proj.weight"], expected["action_out_proj"], rtol=0, atol=1e-4)


def test_the_times_are_beta_distributed():
    learner = runpy.run_path(str(ROOT / "python/sinew/_hosts/__main__.py"))["import_host"]("torch_train").Learner()
    learner.device, learner.noise_shape = "cpu", [1, 2]
    learner.time_distribution = (1.5, 0.999, 0.001)
    noise, times = (tensor.numpy().ravel() for tensor in learner.draw(1, 20000))
    assert stats.kstest(times, stats.beta(1.5, 1, loc=0.001, scale=0.999).cdf).pvalue > 0.01
    assert stats.kstest(noise, stats.norm.cdf).pvalue > 0.01


def test_bf16_and_an_npu_give_the_gradients_of_f32(tmp_path, monkeypatch):
    def gradients(name, *flags):
        return Run(tmp_path / name).train_with_noise(0, 1, "--batch-size", 3, *flags)

    _, exact = gradients("f32")
    assert 1e-4 < relative_difference(gradients("bf16", "--precision", "bf16", "--recompute")[1], exact) < 0.03
    use_lowering("npu", monkeypatch)
    monkeypatch.setenv("NPU_DOUBLE_KEY_LENGTHS", str(tmp_path / "lengths"))
    result, on_npu = gradients("npu", "--device", "npu", "--precision", "f32")
    image, prefix, _ = sorted(set(map(int, (tmp_path / "lengths").read_text().split())))
    assert (prefix - 2 * image) % 16 == 0, "an accelerator pads the prompts to a multiple of 16"
    assert "fused operators" not in result.stderr
    assert relative_difference(on_npu, exact) < 1e-5
    monkeypatch.setenv("NPU_DOUBLE", "no-gradients")
    result, on_npu = gradients("plain", "--device", "npu", "--precision", "f32")
    assert "so none is used" in result.stderr
    assert relative_difference(on_npu, exact) < 1e-5


def changed_by(run):
    base = read_tensors(run.base / "model.safetensors")
    return {
        name: as_floats(tensor) - as_floats(base[name])
        for name, tensor in run.weights().items()
        if (as_floats(tensor) != as_floats(base[name])).any()
    }


def test_the_expert_alone_with_a_moving_average(tmp_path):
    run = Run(tmp_path / "run")
    run.train(1, "--mode", "expert", "--learning-rate", 0.01, "--ema", 0.75)
    changes = changed_by(run)
    assert not [name for name in changes if ".paligemma." in name]
    assert sum("gemma_expert" in name for name in changes) > 20
    name = "action_out_proj.weight"
    moved = run.state()[f"weights/{name}"] - as_floats(read_tensors(run.base / "model.safetensors")[f"model.{name}"])
    np.testing.assert_allclose(changes[f"model.{name}"], moved / 4, rtol=0, atol=1e-6)


def test_lora_is_merged_into_what_was_trained(tmp_path):
    lora, flags = (
        Run(tmp_path / "lora"),
        [
            "--mode",
            "lora",
            "--lora-rank",
            2,
            "--lora-alpha",
            6,
            "--learning-rate",
            0.03,
            "--batch-size",
            26,
            "--no-shuffle",
        ],
    )
    shape = (26, *(read_json(PI05 / "config.json")[key] for key in ("chunk_size", "max_action_dim")))
    np.savez(
        noise := tmp_path / "noise.npz",
        noise=np.random.default_rng(0).standard_normal(shape, np.float32),
        time=np.full(26, 0.7, np.float32),
    )
    result = report(lora.train_with_noise(noise, 4, *flags, "--save-every", 3)[0])
    changes = changed_by(lora)
    adapted = [name for name in changes if ".layers." in name]
    assert not [name for name in changes if "vision" in name or "norm" in name or "lm_head" in name]
    assert {np.linalg.matrix_rank(changes[name], tol=1e-5) for name in adapted} == {2}
    assert {"language_model" in name for name in adapted} == {True, False}
    # The merged weights of step 3 have the loss that the adapters had at step 4.
    merged = Run(tmp_path / "merged", lora.output / "checkpoints/000003")
    again = report(merged.train_with_noise(noise, 1, "--batch-size", 26, "--no-shuffle")[0])
    assert again["first_loss"] == pytest.approx(result["last_loss"], rel=1e-4)
    assert result["last_loss"] < 0.9 * result["first_loss"]


def test_a_policy_learns_an_episode_from_scratch(tmp_path):
    run = Run(tmp_path / "run", PI0, DATASETS / "v2.1-images")
    result = run.train(
        250,
        "--from-scratch",
        "--learning-rate",
        0.01,
        "--episodes",
        0,
        "--horizon",
        2,
        "--absolute-actions",
        "--batch-size",
        16,
    )
    followed = report(sinew("infer", run.output, "--dataset", run.dataset, "--json"))
    assert followed["mean_squared_error"] < 0.2 * np.var(followed["recorded"], axis=0).mean()
    assert result["checkpoint"] == str(run.output / "checkpoints/000250/pretrained_model")


@pytest.mark.parametrize("base", [next(OPENPI.glob("jax-pi05*")), RELEASES / "0.3-aloha"], ids=lambda base: base.name)
def test_other_layouts_become_lerobots(base, tmp_path):
    run = Run(tmp_path / "run", base / "checkpoint")
    run.train(1, "--batch-size", 1, "--dtype", "bfloat16")
    assert run.weights()[TABLE].dtype == np.uint16
    result = sinew("infer", run.output, "--dataset", run.dataset, "--frames", 1, "--json")
    assert (np.shape(report(result)["actions"]), result.stderr) == ((1, 4), "")
