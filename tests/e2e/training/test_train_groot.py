"""Fine-tuning GR00T, against Isaac-GR00T with the same dropout masks."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from data.generators.make_groot_training_fixtures import run_trainer
from e2e.support.common import ROOT, assert_refused, edit_json, read_json, read_tensors, report, sinew
from e2e.support.datasets import DATASETS
from e2e.support.torch_backend import needs_package
from e2e.support.training import Run, as_floats, groot_run, relative_difference, with_torch  # noqa: F401
from oracles.groot.training_cases import BATCH, CASES, STEPS
from oracles.training_draws import sketch

pytestmark = needs_package


def train_like_upstream(name, folder, steps, *flags):
    run = groot_run(folder, name)
    result, gradients = run.train_with_noise(0, steps, "--batch-size", BATCH, "--no-shuffle", *flags)
    return run, report(result), gradients, read_tensors(DATASETS / f"curve-{name}.safetensors")


def take_as_stored(gradients, name):
    """Removes the gradients of the tensors that Sinew derives from a stored one, and returns that one's."""
    if name.endswith((".W", ".b")):
        return gradients.pop(name[:-1] + "weight").T if name.endswith("W") else gradients.pop(name[:-1] + "bias")
    if ".qkv." in name:
        return np.concatenate([gradients.pop(name.replace("qkv", f"{part}_proj")).ravel() for part in "qkv"])
    if name.endswith("patch_embed.proj.weight"):
        still = gradients.pop(name.replace("weight", "still"))
        return still.reshape(len(still), 3, 1, -1).repeat(2, axis=2)
    if name.endswith("embeddings.position_embedding.weight"):
        return gradients.pop(name.replace("weight", "transposed")).T
    own = gradients.pop(name)
    return own[own.any(1)] if "embed_tokens" in name else own


@pytest.mark.parametrize("mode", ["expert", "full"])
@pytest.mark.parametrize("name", CASES)
def test_the_loss_and_every_gradient_are_upstreams(name, mode, tmp_path):
    _, result, gradients, expected = train_like_upstream(name, tmp_path / "run", 1, "--mode", mode)
    assert result["first_loss"] == pytest.approx(expected["loss"][0], rel=1e-5)
    for key in (key.removeprefix(f"{mode}.") for key in expected if key.startswith(f"{mode}.")):
        own = sketch(take_as_stored(gradients, key))
        # A softmax ignores the bias of its keys, so that gradient is only rounding.
        if not key.endswith(("to_k.bias", "k_proj.bias")):
            assert relative_difference({key: own}, {key: expected[f"{mode}.{key}"]}) < 1e-4, key
    assert [key for key, left in gradients.items() if left.any()] == []


@pytest.mark.parametrize("name", CASES)
def test_fifty_steps_follow_upstreams(name, tmp_path):
    run, result, _, expected = train_like_upstream(name, tmp_path / "run", STEPS, "--dtype", "float32")
    assert (result["frames"], result["cached_frames"]) == (14, 14)
    scalars = run.scalars()
    for key, tolerance in {"learning_rate": 1e-6, "loss": 1e-4, "gradient_norm": 1e-3}.items():
        np.testing.assert_allclose(list(scalars[f"train/{key}"].values()), expected[key], rtol=tolerance)
    weights = run.weights()["action_head.action_decoder.layer2.W"]
    np.testing.assert_allclose(weights, expected["action_decoder"], rtol=0, atol=1e-5)
    result = sinew("infer", run.output, "--dataset", run.dataset, "--episode", 0, "--frames", 1)
    # The dataset's second video is longer than this episode, but the checkpoint itself causes no warning.
    assert (result.returncode, [line for line in result.stderr.splitlines() if ".mp4" not in line]) == (0, [])


@pytest.mark.parametrize("name", CASES)
def test_a_saved_policy_has_the_loss_that_training_ended_with(name, tmp_path):
    """Every derived weight must go back into the tensor that it came from."""
    run = groot_run(tmp_path / "run", name)
    flags = ["--mode", "full", "--dtype", "float32", "--validation-episodes", 0, "--warmup-steps", 0]
    trained = run.train(2, "--learning-rate", 0.01, *flags)["validation_loss"]
    again = Run(tmp_path / "again", run.output, run.dataset, loading=())
    assert again.train(1, "--learning-rate", 0, *flags)["validation_loss"] == pytest.approx(trained, rel=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_isaac_groot_gives_sinews_actions(name, tmp_path):
    variable = f"ISAAC_{name.upper().replace('-', '_').replace('.', '_')}"
    if variable not in os.environ:
        pytest.skip(f"set {variable} to a checkout of that release of Isaac-GR00T")
    run = groot_run(tmp_path / "run", name)
    checkpoint = Path(run.train(5, "--learning-rate", 0.01, "--mode", "full")["checkpoint"])
    config, statistics = read_json(checkpoint / "config.json"), read_json(checkpoint / "statistics.json")
    files = [tmp_path / file for file in ("observation.json", "noise.npy", "upstream.npy")]
    state = {key: group["mean"] for key, group in statistics["new_embodiment"]["state"].items()}
    images = {"front": str(ROOT / "examples/random/front.png"), "side": str(ROOT / "examples/random/wrist.png")}
    files[0].write_text(json.dumps({"prompt": "Lift it!", "state": state, "images": images}))
    shape = (config["action_horizon"], config["max_action_dim"])
    np.save(files[1], np.random.default_rng(0).standard_normal(shape, np.float32) / 3)
    run_trainer("infer", name, Path(os.environ[variable]), checkpoint, *files)
    actions = report(sinew("infer", checkpoint, "--observation", files[0], "--noise", files[1], "--json"))["actions"]
    np.testing.assert_allclose(actions, np.load(files[2]), rtol=0, atol=2e-5)


def test_a_plain_lerobot_dataset_needs_no_modality_file(tmp_path):
    case = CASES["groot-n1.7"]
    run = Run(tmp_path / "run", case.folder / "checkpoint", loading=("--backbone", case.folder / "backbone"))
    assert_refused(run.attempt(1, "--dry-run", "--horizon", 14), "at most 13")
    assert_refused(run.attempt(1, "--dry-run", "--episodes", 1), "shorter than a chunk of 13")
    assert_refused(run.attempt(1, "--dry-run", "--embodiment", "mine"), "leave out --embodiment")
    flags = ["--horizon", 4, "--relative-actions", "--mode", "lora", "--augment", "--warmup-steps", 0]
    run.train(2, *flags, "--learning-rate", 0.01)
    groups = read_json(run.last / "pretrained_model/processor_config.json")["processor_kwargs"]["modality_configs"]
    state, action = (groups["new_embodiment"][kind] for kind in ("state", "action"))
    assert (state["modality_keys"], action["modality_keys"]) == (["arm", "gripper", "arm_2"], ["arm", "gripper"])
    assert [one["rep"] for one in action["action_configs"]] == ["RELATIVE", "ABSOLUTE"]
    before, after = read_tensors(run.base / "model.safetensors"), run.weights()
    changed = {key for key in before if not np.array_equal(as_floats(before[key]), as_floats(after[key]))}
    in_blocks = {key.split(".")[4] for key in changed if "transformer_blocks" in key}
    assert (before.keys() == after.keys(), in_blocks, all(key.startswith("action_head") for key in changed)) == (
        True,
        {"attn1"},
        True,
    )
    assert np.shape(report(sinew("infer", run.output, "--dataset", run.dataset, "--json"))["actions"]) == (9, 4)
    assert_refused(
        run.attempt(3, *flags, "--learning-rate", 0.01, "--absolute-actions", "--absolute-actions"),
        "--relative-actions",
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config: config["video"].update(delta_indices=[-15, 0]), "does not train on earlier frames"),
        (lambda config: config["action"].update(delta_indices=[0, 2]), "must count up from 0"),
        (lambda config: config["state"].update(modality_keys=["arm", "leg"]), "leg"),
        (lambda config: config["state"].update(mean_std_embedding_keys=["leg"]), "not among modality_keys"),
        (lambda config: config["action"]["action_configs"][0].update(rep="relativ"), "must be one of RELATIVE"),
        (lambda config: config["action"]["action_configs"][1].update(state_key="arm"), "no group"),
        (lambda config: config["action"].update(action_config=[]), "none of the settings"),
        (lambda config: config["video"].update(modality_keys=["top"]), "--cameras"),
        (lambda config: config["language"].update(modality_keys=["annotaton.task"]), "annotation.NAME"),
    ],
)
def test_a_wrong_modality_config_is_refused(tmp_path, change, message):
    run = groot_run(tmp_path / "run")
    with edit_json(run.loading[-1]) as config:
        change(config)
    assert_refused(run.attempt(1, "--dry-run"), message)


def test_lerobots_format_is_refused_by_name(tmp_path):
    run = Run(tmp_path / "run", ROOT / "examples/self-test/groot-n1.7/checkpoint", loading=())
    assert_refused(run.attempt(1, "--dry-run"), "only in Isaac-GR00T's")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    run = groot_run(tmp_path_factory.mktemp("trained") / "run", "groot-n1.6")
    run.train(1, "--preprocessing", "groot-no-letterbox")
    return run


def continued(trained, folder, change=lambda groups: None):
    shutil.copytree(trained.dataset, folder / "dataset")
    with edit_json(folder / "dataset/meta/modality.json") as groups:
        change(groups)
    return Run(folder / "run", trained.output, folder / "dataset", loading=())


def rename_front(groups):
    groups["video"]["top"] = groups["video"].pop("front") | {"original_key": "observation.images.front"}


def test_a_continued_run_keeps_its_images_and_warns_of_nothing(trained, tmp_path):
    run = continued(trained, tmp_path)
    result = run.attempt(1, "--normalize-by", "checkpoint")
    assert (result.returncode, "clips" in result.stderr, "does not use" in result.stderr) == (0, False, False)
    assert read_json(run.last / "pretrained_model/config.json")["letter_box_transform"] is False


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda groups: groups["action"].update(more={"start": 0, "end": 1}), [], "does not use more of the"),
        (lambda groups: groups["state"]["base"].update(start=0, end=2), [], "has other groups"),
        (rename_front, [], '["side", "top"] are used for'),
        (lambda groups: None, ["--cameras", "observation.images.side,observation.images.front"], "also has one called"),
        (lambda groups: None, ["--state-key", "observation.state"], "modality.json: is not used"),
    ],
)
def test_a_continued_run_warns_of_what_changes(trained, tmp_path, change, flags, message):
    result = continued(trained, tmp_path, change).attempt(1, "--dry-run", *flags)
    assert message in result.stderr


def test_statistics_that_do_not_suit_are_named(trained, tmp_path):
    run = continued(trained, tmp_path)
    kept = ("--dry-run", "--normalize-by", "checkpoint")
    assert_refused(run.attempt(1, *kept, "--horizon", 2), "for chunks of 2 relative actions")
    run.base = shutil.copytree(trained.last / "pretrained_model", tmp_path / "base")
    with edit_json(run.base / "statistics.json") as statistics:
        group = statistics["new_embodiment"]["action"]["gripper"]
        group.update({name: [value / 1000 for value in group[name]] for name in group})
    assert "action.gripper[0] ranges from" in run.attempt(1, *kept).stderr


def test_leaving_the_only_embodiment_is_a_warning(tmp_path):
    run = groot_run(tmp_path / "run")
    run.train(1, "--embodiment", "libero_sim")
    again = Run(tmp_path / "again", run.output, run.dataset, loading=())
    assert "give --embodiment libero_sim" in again.attempt(1, "--dry-run", "--horizon", 4).stderr


def test_each_dataset_says_which_its_cameras_are(trained, tmp_path):
    def swap(groups):
        groups["video"] = dict(zip(groups["video"], reversed(groups["video"].values()), strict=True))

    losses = []
    for name, change in {"same": lambda groups: None, "swapped": swap}.items():
        other = continued(trained, tmp_path / name, change).dataset
        run = Run(tmp_path / name / "run", trained.output, trained.dataset, loading=())
        losses.append(run.train(1, "--dataset", other, "--batch-size", 28)["first_loss"])
    assert losses[0] != losses[1]


def test_dataset_check_reads_the_groups(trained, tmp_path):
    assert "modality" not in sinew("dataset", "check", trained.dataset).stdout
    run = continued(trained, tmp_path, lambda groups: groups["state"]["arm"].update(end=99))
    assert "GR00T cannot use the groups of meta/modality.json" in sinew("dataset", "check", run.dataset).stdout


def test_relative_actions_without_names_are_a_warning(tmp_path):
    run = groot_run(tmp_path / "run", "groot-n1.6")
    (run.dataset / "meta/modality.json").unlink()
    with edit_json(run.dataset / "meta/info.json") as info:
        info["features"]["action"]["names"] = None
    result = run.attempt(1, "--dry-run", "--state-key", "action")
    assert "all are relative, including any gripper" in result.stderr
