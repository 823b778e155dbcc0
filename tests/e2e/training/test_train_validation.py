"""Validation, the best checkpoint, the run's page, and training on several datasets."""

import json

import numpy as np
import pytest

from e2e.support.common import EXAMPLE, assert_refused, edit_json, read_json, read_tensors, report, sinew
from e2e.support.datasets import DATASETS, TABLE, copy_dataset, edit_rows, write_episode
from e2e.support.torch_backend import needs_package
from e2e.support.training import PI0, Run, relative_difference, with_torch  # noqa: F401

pytestmark = needs_package


def test_over_fitting_shows_and_the_best_checkpoint_is_kept(tmp_path, browser):
    run = Run(tmp_path / "run", PI0, copy_dataset("v3.0-images", tmp_path).rename(tmp_path / "<b>&"))
    # The actions are noise, so whatever the policy learns of one episode is wrong for another.
    with edit_rows(run.dataset / TABLE) as rows:
        for row, noise in zip(rows, np.random.default_rng(0).normal(size=(26, 4)), strict=True):
            row["actions"] = noise.tolist()
    flags = ["--from-scratch", "--absolute-actions", "--horizon", 2, "--learning-rate", 0.01, "--batch-size", 16]
    flags += ["--skip-episodes", 0, "--validation-episodes", 2, "--save-every", 20, "--keep", 1]
    result = run.train(200, *flags)
    losses = run.scalars()["validation/loss"]
    best = min(losses, key=losses.get)
    assert (list(losses), result["frames"], losses[200] > 1.3 * losses[best]) == (list(range(20, 201, 20)), 4, True)
    assert result["best_checkpoint"] == str(run.output / f"checkpoints/{best:06}/pretrained_model")
    assert [result["validation_loss"], result["best_validation_loss"]] == pytest.approx([losses[200], losses[best]])
    assert sorted(step.name for step in run.output.glob("checkpoints/0*")) == [f"{best:06}", "000200"]
    assert (run.output / "checkpoints/best").resolve().name == f"{best:06}"
    trained = list(run.scalars()["train/loss"].values())
    assert result["smoothed_losses"] == pytest.approx([np.mean(trained[:20]), np.mean(trained[-20:])])

    summary = sinew(*[word for word in run.words(200, *flags) if word != "--json"]).stdout
    assert all(part in summary for part in ("over steps 181 to 200", "over-fitting", result["best_checkpoint"]))
    browser.open((run.output / "report.html").as_uri())
    assert [text.split()[0] for text in browser.texts("figcaption b")] == [
        "Loss",
        "Mean",
        "Gradient",
        "Learning",
        "Samples",
    ]
    assert any(text.endswith("<b>&") for text in browser.texts("td"))
    assert browser.value("document.querySelector('figure').querySelectorAll('circle').length") == 10


def test_validation_measures_the_saved_weights_and_changes_no_training(tmp_path):
    flags = ["--learning-rate", 0.01, "--ema", 0.5, "--horizon", 1, "--dtype", "float32", "--save-every", 2]
    plain, run = Run(tmp_path / "plain"), Run(tmp_path / "run")
    assert plain.train(4, *flags, "--skip-episodes", 1)["validation_loss"] is None
    result = run.train(4, *flags, "--validation-episodes", 1)
    assert relative_difference(run.state(), plain.state()) == 0
    followed = report(sinew("infer", run.output, "--dataset", run.dataset, "--episode", 1, "--json"))
    assert run.scalars()["validation/action_error"][4] == pytest.approx(followed["mean_squared_error"], rel=1e-5)
    # A run that starts from the saved average, and learns nothing, has the same frames and the same noise.
    still = Run(tmp_path / "still", run.output)
    again = still.train(1, "--learning-rate", 0, "--seed", 7, "--batch-size", 3, "--validation-episodes", 1)
    assert again["validation_loss"] == pytest.approx(result["validation_loss"], rel=1e-5)


def test_a_share_of_episodes_and_closed_loop_episodes(tmp_path):
    report(sinew("dataset", "record", "--env", "tabletop", "--episodes", 4, "--output", tmp_path / "set", "--json"))
    run = Run(tmp_path / "run", "demo", tmp_path / "set", loading=())
    flags = ["--normalize-by", "checkpoint", "--validation-episodes", "25%", "--eval-env", "tabletop"]
    result = run.train(1, *flags, "--eval-episodes", 3, "--batch-size", 1)
    rate = read_json(run.output / "evaluations/000001/results.json")["success_rate"]
    assert (result["episodes"], rate > 0.5) == (3, True)
    assert run.scalars()["evaluation/success_rate"] == {1: pytest.approx(rate)}
    assert "Success rate" in (run.output / "report.html").read_text()


def episode_of(folder, actions, names=None):
    write_episode(folder, "go", actions, actions, {"top": EXAMPLE / "front.png"})
    with edit_json(folder / "meta/info.json") as info:
        info["features"]["action"]["names"] = names
    return folder


def test_several_datasets_share_their_statistics(tmp_path):
    actions = np.float32(np.random.default_rng(0).normal(size=(30, 2)) + np.arange(30)[:, None])
    run = Run(tmp_path / "run", dataset=episode_of(tmp_path / "a", actions[:10], ["x", "y"]))
    flags = ["--absolute-actions", "--dataset-weights", "3,1", "--dataset"]
    result = run.train(2, *flags, episode_of(tmp_path / "b", actions[10:]))
    statistics = read_tensors(next(run.last.glob("pretrained_model/policy_postprocessor*.safetensors")))
    assert (result["frames"], statistics["action.mean"]) == (30, pytest.approx(actions.mean(0)))
    for other, phrase in [
        (episode_of(tmp_path / "wide", np.ones((3, 3))), "has 3 values, but in"),
        (episode_of(tmp_path / "swapped", actions, ["y", "x"]), "in the order"),
        (DATASETS / "v3.0-av1", 'has no camera "top"'),
    ]:
        assert_refused(run.attempt(2, *flags, other, "--dry-run"), str(other), phrase)


def test_a_narrow_base_says_how_to_go_on_and_is_widened_from_scratch(tmp_path):
    width = json.loads((PI0 / "config.json").read_text())["max_action_dim"] + 2
    run = Run(tmp_path / "run", PI0, episode_of(tmp_path / "set", np.random.default_rng(0).normal(size=(5, width))))
    assert_refused(run.attempt(1, "--dry-run"), "--action-key", "--from-scratch")
    run.train(1, "--from-scratch", "--batch-size", 1)
    assert np.shape(report(sinew("infer", run.output, "--dataset", run.dataset, "--json"))["actions"]) == (5, width)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--validation-episodes", "0-2"], "no episode to train on"),
        (["--validation-episodes", "1.5"], "or a share"),
        (["--validation-episodes", "7"], "has no episode 7"),
        (["--validation-episodes", "0.5", "--episodes", 0], "at least two episodes"),
        (["--dataset-weights", "1,2"], "has 2 numbers"),
        (["--dataset-weights", "0"], "positive"),
    ],
)
def test_refusals(flags, phrase, tmp_path):
    assert_refused(Run(tmp_path / "run").attempt(1, "--dry-run", *flags), phrase)
