"""`sinew tune`, and the flags that it shares with `verify`. No test here asserts a time."""

import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from e2e.support.common import (
    REFERENCE,
    Case,
    assert_refused,
    edit_json,
    needs_reference,
    read_json,
    read_tensors,
    report,
    sinew,
)
from e2e.support.datasets import FRONT, WRIST, write_episode


def tune(case, *flags):
    return report(case.run("--json", "--runs", 1, *flags, command="tune"))


def key_of(setting):
    return setting["precision"], setting["steps"], *setting["ignored_cameras"]


def errors_of(result):
    return {key_of(setting): setting["rms_error"] for setting in result["settings"]}


def dataset_of(case, folder, frames):
    """Every frame is the case's observation."""
    observation = read_json(case.observation)
    images = {key: case.folder / file for key, file in observation["images"].items()}
    return write_episode(folder, observation["prompt"], observation["state"], case.expected[:frames], images)


def test_every_setting_is_tried_once(pi05):
    result = tune(pi05)
    errors = errors_of(result)
    assert len(errors) == len(result["settings"])
    wanted = {("f32", steps, *ignored) for steps in (10, 5, 3, 2, 1) for ignored in ([], [FRONT], [WRIST])}
    assert wanted | {("bf16", 10), ("int8", 10)} <= errors.keys()
    assert [key for key, error in errors.items() if error == 0] == [("f32", 10)]
    assert (result["budget_ms"], result["chosen"], result["reference_steps"]) == (None, None, 10)

    times = [setting["median_ms"] for setting in result["settings"]]
    assert times == sorted(times)
    for place, setting in enumerate(result["settings"]):
        is_best = all(setting["rms_error"] < faster["rms_error"] for faster in result["settings"][:place])
        assert setting["pareto_optimal"] == is_best


@needs_reference
def test_the_flags_give_the_error_against_lerobots_own_actions():
    case = Case(REFERENCE / "pi05/cases/two-cameras", REFERENCE / "pi05/checkpoint")
    normalized = read_tensors(case.folder / "trace.safetensors")["normalized_actions"]
    units = case.expected.std(0) / normalized.reshape(-1, normalized.shape[-1])[:, : case.expected.shape[1]].std(0)
    settings = tune(case, "--steps", 2)["settings"]
    assert len(settings) >= 6
    for setting in settings:
        error = np.sqrt(np.mean(np.square((case.actions(*setting["flags"]) - case.expected) / units)))
        assert setting["rms_error"] == pytest.approx(error, rel=0.01, abs=1e-5), setting


def test_verify_reports_the_same_error(pi05):
    settings = tune(pi05, "--precision", "int8", "--steps", 3, "--seed", 4)["settings"]
    assert {key_of(one) for one in settings} == {("f32", 10), ("int8", 3), ("int8", 3, FRONT), ("int8", 3, WRIST)}
    for setting in (one for one in settings if one["precision"] == "int8"):
        result = pi05.run("--json", "--seed", 4, *setting["flags"], command="verify")
        assert json.loads(result.stdout)["rms_error"] == setting["rms_error"]


def test_verify_separates_the_error_of_the_steps_and_saves_no_recipe_that_cannot_pass(pi05, tmp_path):
    alone = json.loads(pi05.run("--json", "--steps", 1, command="verify").stdout)
    assert (
        alone["rms_error"]
        == alone["setting_error"]
        == errors_of(tune(pi05, "--precision", "f32", "--steps", 1))["f32", 1]
    )
    (recipe := tmp_path / "kept.json").write_text("mine")
    flags = ["--precision", "int8", "--steps", 1, "--tolerance", alone["rms_error"] / 2, "--output", recipe]
    result = json.loads(pi05.run("--json", *flags, command="verify").stdout)
    assert (result["passed"], result["recipe"], result["float_layers"], recipe.read_text()) == (False, None, [], "mine")
    assert result["setting_error"] == pytest.approx(alone["rms_error"], rel=1e-4)


def test_a_small_model_gets_more_frames_and_a_sample_is_called_one(pi05, tmp_path):
    flags = [pi05.checkpoint, *pi05.flags, "--precision", "bf16", "--dataset", dataset_of(pi05, tmp_path / "set", 9)]
    assert len(report(sinew("verify", *flags, "--json"))["observations"]) == 9
    assert "2 of 9 were used" in sinew("verify", *flags, "--frames", 2).stdout


def test_a_budget_chooses_the_most_accurate_setting_within_it(pi05):
    ample = tune(pi05, "--precision", "f32", "--rate", 0.01)
    assert ample["budget_ms"] == pytest.approx(len(pi05.expected) // 2 / 0.01 * 1000)
    assert ample["chosen"]["flags"] == ["--precision", "f32", "--steps", "10"]

    budget = np.median([setting["median_ms"] for setting in ample["settings"]])
    result = json.loads(pi05.run("--json", "--precision", "f32", "--budget-ms", budget, command="tune").stdout)
    within = [setting for setting in result["settings"] if setting["median_ms"] <= budget]
    assert result["chosen"] == min(within, key=lambda setting: setting["rms_error"], default=None)

    hopeless = pi05.run("--steps", 1, "--budget-ms", 0.001, command="tune")
    assert (hopeless.returncode, hopeless.stdout.splitlines()[-1][:4]) == (1, "FAIL")


def test_the_table_and_the_plot(pi05, tmp_path):
    result = pi05.run("--steps", 2, "--precision", "bf16", "--rate", 0.01, "--plot", tmp_path / "a.svg", command="tune")
    assert result.returncode == 0, result.stderr
    assert f"--precision bf16 --steps 2 --ignore-camera {WRIST}\n" in result.stdout
    assert "--precision f32 --steps 10 (only the reference)\n" in result.stdout
    assert re.search(r"^Use +--precision bf16 --steps 2\b", result.stdout, re.MULTILINE)
    texts = [element.text for element in ElementTree.parse(tmp_path / "a.svg").iter()]
    assert texts.count("2") >= 3
    assert {"f32", "bf16", "Best within the budget"} <= set(texts)
    assert any(text.startswith("Use --precision bf16 --steps 2") for text in texts if text)
    circles = [element.attrib for element in ElementTree.parse(tmp_path / "a.svg").iter() if "cx" in element.attrib]
    ring = next(place for place, circle in enumerate(circles) if circle["fill"] == "none")
    assert (circles[ring - 1]["cx"], circles[ring - 1]["cy"]) == (circles[ring]["cx"], circles[ring]["cy"])


def test_a_busy_machine_is_reported(pi05):
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            outputs = [pi05.run("--runs", 100, command="bench"), pi05.run("--runs", 3, command="tune")]
        finally:
            rival.kill()
    for result in outputs:
        assert "other programs kept" in result.stdout


def test_choosing_an_experimental_precision_gives_a_warning(pi05):
    flags = ["--precision", "int8", "--steps", 2, "--runs", 1]
    assert "int8 is experimental" in pi05.run(*flags, "--rate", 0.01, command="tune").stderr
    assert "int8 is experimental" not in pi05.run(*flags, command="tune").stderr


def test_a_recipe_is_applied_and_is_among_the_flags(pi05, tmp_path):
    recipe = tmp_path / "my recipe.json"
    plain = report(pi05.run("--json", "--precision", "int8", command="verify"))["rms_error"]
    flags = ["--precision", "int8", "--tolerance", plain / 2, "--output", recipe]
    improved = report(pi05.run("--json", *flags, command="verify"))["rms_error"]
    flags = ["--precision", "int8", "--recipe", recipe, "--steps", 10]
    assert errors_of(tune(pi05, *flags))["int8", 10] == improved < plain
    assert f"--recipe '{recipe}' " in pi05.run(*flags, command="tune").stdout


def test_act_has_no_steps_and_needs_every_camera(family):
    assert errors_of(tune(family("act"))).keys() == {("f32", 0), ("bf16", 0), ("int8", 0)}


@pytest.mark.parametrize("command", ["tune", "verify"])
def test_a_dataset_gives_the_same_error_as_its_frames_in_files(pi05, tmp_path, command):
    flags = [*pi05.flags, "--precision", "bf16", "--steps", 10, "--json"]
    dataset = dataset_of(pi05, tmp_path / "dataset", frames=9)
    from_dataset = report(sinew(command, pi05.checkpoint, "--dataset", dataset, "--frames", 3, *flags))
    from_file = report(sinew(command, pi05.checkpoint, "--observation", pi05.observation, *flags))
    if command == "tune":
        assert errors_of(from_dataset) == errors_of(from_file)
        names = from_dataset["observations"]
    else:
        assert from_dataset["rms_error"] == from_file["rms_error"]
        names = [one["file"] for one in from_dataset["observations"]]
    assert [int(name.removeprefix("episode 0 frame ")) // 3 for name in names] == [0, 1, 2]


@pytest.mark.parametrize("name", [WRIST, "wrist"])
def test_an_ignored_camera_is_the_same_as_an_absent_one(pi05, name):
    ignored = pi05.run("--json", "--ignore-camera", name)
    assert "absent" not in ignored.stderr
    with edit_json(pi05.observation) as observation:
        del observation["images"][WRIST]
    assert report(ignored)["actions"] == report(pi05.run("--json"))["actions"]


def test_bad_use(pi05, family, tmp_path):
    assert_refused(sinew("tune", pi05.checkpoint), "--observation", "--dataset")
    assert_refused(pi05.run("--rate", 30, "--budget-ms", 5, command="tune"), "--rate", "--budget-ms")
    assert_refused(pi05.run("--rate", 0, command="tune"), "--rate")
    assert_refused(pi05.run("--frames", 2, command="tune"), "--dataset")
    assert_refused(pi05.run("--plot", tmp_path / "a.png", command="tune"), ".svg")
    assert_refused(pi05.run("--ignore-camera", "top"), '"top"', WRIST)
    assert_refused(pi05.run("--ignore-camera", "front,wrist"), "at least one camera")
    act = family("act")
    assert_refused(act.run("--ignore-camera", act.info()["cameras"][0]), "cannot run without")
    assert_refused(act.run("--steps", 2, command="tune"), "--steps")
