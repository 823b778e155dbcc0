"""A user's own Gymnasium environment, and latency in the loop."""

import json
import shutil
import sys

import numpy as np
import pytest
from scipy.stats import binomtest, norm, sem

from e2e.support.browser import until
from e2e.support.common import EXAMPLE, ROOT, Case, assert_refused, edit_json, read_json, report, sinew
from e2e.support.simulator import evaluate, openpi_server, played, results
from oracles.serving_clients import HOST

LINE = "own_envs:Line"


@pytest.fixture(autouse=True)
def own_envs(monkeypatch, tmp_path):
    (tmp_path / "path").mkdir()
    shutil.copy(ROOT / "tests/e2e/support/own_envs.py", tmp_path / "path")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "path"))
    monkeypatch.setenv("ACTION_LOG", str(tmp_path / "actions.log"))


def numbered(request):
    """Each action holds the step of its observation, and its row."""
    return {"actions": np.float64([[request["observation.state"][1], row, 0, 1] for row in range(8)])}


def executed(folder):
    return [tuple(json.loads(line)[:2]) for line in (folder / "actions.log").read_text().splitlines()]


def test_lerobots_conventions_and_the_failures_are_filmed_first(tmp_path):
    with openpi_server(numbered) as (url, requests):
        summary = results(url, tmp_path / "a", "--episodes", 6, "--workers", 1, "--replan", 4, "--videos", 2, env=LINE)
    assert [one["outcome"] for one in summary["results"]] == ["success", "failure"] * 3
    assert [one["trial"] for one in summary["results"] if one["video"]] == [1, 3]
    assert sorted(file.name for file in (tmp_path / "a/videos").iterdir()) == [
        f"task-00-trial-00{i}.mp4" for i in (1, 3)
    ]
    assert [one["observation.state"][:2].tolist() for one in requests[2:4]] == [[1000, 8], [1001, 0]]
    assert (requests[1]["prompt"], requests[1]["observation.images.front"][0, 0, 0]) == ("walk the line", 40)
    assert (summary["seconds_to_success"], summary["splices"]["usual_change"]) == (1.2, 1)
    assert summary["splices"]["mean_jump"] == 5  # The step grows by 4, and the row falls by 3.


def test_a_registered_id_other_keys_and_a_prompt(tmp_path):
    keys = ["--env-arg", 'keys=["rgb", "joints", "done"]', "--episodes", 1]
    assert_refused(evaluate("demo", tmp_path / "a", *keys, env=LINE), "--state-key", "They have: joints, rgb")
    assert_refused(evaluate("demo", tmp_path / "a", *keys, "--state-key", "joints", env=LINE), "--pixels-key")
    keys += ["--state-key", "joints", "--pixels-key", "rgb"]
    assert "only ['done']" in evaluate("demo", tmp_path / "b", *keys, env=LINE).stderr
    assert "the right --success-key" in (tmp_path / "b/index.html").read_text()
    summary = results("demo", tmp_path / "c", *keys, "--success-key", "done", "--prompt", "go", env=LINE)
    assert (summary["successes"], summary["results"][0]["prompt"], summary["settings"]["replan"]) == (1, "go", 4)
    assert results("demo", tmp_path / "d", "--episodes", 1, env="own_envs/Line-v0")["results"][0]["steps"] == 5


@pytest.mark.parametrize(
    ("policy", "env", "flags", "phrase"),
    [
        ("demo", LINE, ["--env-arg", "size=6"], "has 6 and 4"),
        ("demo", LINE, ["--env-arg", 'cameras=["top"]'], "no camera observation.images.top"),
        (
            "demo",
            LINE,
            ["--env-arg", 'cameras=["top", "side"]', "--cameras", "front,x"],
            "as pairs, such as side=front",
        ),
        ("demo", LINE, ["--cameras", "top=front"], "own_envs:Line has: front"),
        ("demo", "own_envs:Circle", [], "no function or class Circle"),
        ("demo", "absent:make", [], "lacks absent"),
        ("demo", "tabeltop", [], "neither one of Sinew's environments"),
        ("demo", "CartPole-v1", [], "a dict as its observation"),
        ("demo", "tabletop", ["--prompt", "go"], "--prompt applies only to Gymnasium"),
        ("demo", "tabletop", ["--delay-ms", "soon"], "must be measured, or a number"),
        # This Python has no simulator, and the mismatch is reported before that.
        ("demo", "libero_goal", ["--python", sys.executable], "libero_goal has 8 and 7"),
        ("demo", "gym_aloha/AlohaInsertion-v0", ["--python", sys.executable], "has 14 and 14"),
        (
            EXAMPLE / "checkpoint",
            "libero_goal",
            ["--python", sys.executable, "--replan", 1, "--cameras", "a,b"],
            "no camera a",
        ),
    ],
)
def test_what_does_not_fit_is_refused_before_any_episode(tmp_path, policy, env, flags, phrase):
    assert_refused(evaluate(policy, tmp_path / "out", *flags, env=env), phrase)
    assert not (tmp_path / "out").exists()
    assert not (tmp_path / "actions.log").exists()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raises", "OSError: the cable"),
        ("exits", "SystemExit"),
        ("dies", "status 7"),
        ("hangs", "hung"),
        ("image", "uint8 of shape [3, 48, 64]"),
        ("state", "has the shape [3]"),
        ("nan", "not finite"),
        ("old", "five values"),
    ],
)
def test_a_faulty_environment_crashes_and_never_fails(tmp_path, fault, cause):
    flags = ["--episodes", 3, "--seed", 0, "--env-arg", f"fault={fault}", "--videos", 1, "--json", "--workers", 1]
    result = evaluate("demo", tmp_path / "a", *flags, *["--timeout", 8] * (fault == "hangs"), env=LINE)
    summary = json.loads(result.stdout)
    assert (result.returncode, summary["successes"], summary["failures"], summary["crashes"]) == (3, 2, 0, 1)
    assert (cause in summary["results"][1]["error"], "\x1b" in result.stderr) == (True, False)
    assert [file.name for file in (tmp_path / "a/videos").iterdir()] == ["task-00-trial-000.mp4"]


def test_an_environment_that_cannot_start_gives_its_cause(tmp_path):
    result = evaluate("demo", tmp_path / "a", env="own_envs:broken")
    assert (result.returncode, "RuntimeError: no licence" in result.stderr) == (3, True)


@pytest.mark.parametrize(
    ("folder", "cameras"),
    [("act-ensemble", ["top", "side"]), ("groot-n1.7-libero", None), ("smolvla-0.5", None)],
)
def test_every_family_runs_and_extra_cameras_are_left_out(tmp_path, folder, cameras):
    case = ROOT / "tests/data/families" / folder
    loading = ["--backbone", case / "backbone"] * (case / "backbone").exists()
    info = report(sinew("info", case / "checkpoint", *loading, "--json"))
    names = cameras or [name.rpartition(".")[2] for name in info["cameras"]]
    robot = {"cameras": [*names, "spare"], "size": info["state_dim"], "joints": info["action_dim"]}
    flags = [word for key, value in robot.items() for word in ("--env-arg", f"{key}={json.dumps(value)}")]
    assert results(case / "checkpoint", tmp_path / "a", *loading, *flags, "--episodes", 2, env=LINE)["successes"] == 1


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--delay-ms", 0, "--on-delay", "switch"], "00 01 02 30 31 32 60 61 62 90 91 92"),
        (["--delay-ms", 200], "00 01 02 02 02 30 31 32 32 32 80 81"),
        (["--delay-ms", 101, "--idle-action", "zero"], "00 01 02 00 00 30 31 32 00 00 80 81"),
        (["--delay-ms", 200, "--on-delay", "switch"], "00 01 02 03 04 32 33 34 62 63 64 92"),
        # The old chunk runs out, and the new one is skipped only as far as the robot has moved.
        (["--delay-ms", 600, "--on-delay", "switch"], "00 01 02 03 04 05 06 07 07 35 36 37"),
    ],
)
def test_simulated_time_runs_on_while_the_policy_computes(tmp_path, flags, expected):
    with openpi_server(numbered) as (url, _):
        results(url, tmp_path / "a", "--episodes", 1, "--replan", 3, *flags, env=LINE)
    assert executed(tmp_path) == [(int(step), int(row)) for step, row in expected.split()]


def test_cameras_are_paired_by_name(tmp_path):
    flags = [
        "--episodes",
        1,
        "--replan",
        8,
        "--env-arg",
        'cameras=["wrist", "top", "side"]',
        "--cameras",
        "wrist=a,side=b",
    ]
    with openpi_server(numbered) as (url, requests):
        results(url, tmp_path / "a", *flags, env=LINE)
    assert {name: image[0, 0, 0] for name, image in requests[0].items() if np.ndim(image) == 3} == {"a": 0, "b": 2}


def test_a_robot_that_moves_on_asks_before_its_chunk_ends(tmp_path):
    about = {"version": "0", "model": "act", "cameras": ["front"], "state_dim": 4, "action_dim": 4}
    flags = ["--episodes", 1, "--delay-ms", 200, "--on-delay", "switch"]
    with openpi_server(numbered, {"sinew": about | {"horizon": 8, "action_steps": 8}}) as (url, _):
        summary = results(url, tmp_path / "a", *flags, env=LINE)
        assert "the robot will wait" in evaluate(url, tmp_path / "b", *flags, "--replan", 7, env=LINE).stderr
    assert (summary["settings"]["replan"], summary["idle_share"]) == (4, 0)


def test_a_resume_plays_new_episodes_before_crashed_ones_but_not_in_an_edited_environment(tmp_path):
    flags = ["--seed", 0, "--workers", 1, "--videos", 0, "--env-arg", "fault=odd", "--json"]
    for count in (10, 11):
        summary = json.loads(evaluate("demo", tmp_path / "a", *flags, "--episodes", count, env=LINE).stdout)
    assert (summary["successes"], summary["crashes"]) == (6, 5)
    with (tmp_path / "path/own_envs.py").open("a") as file:
        file.write("# Mended.\n")
    assert_refused(evaluate("demo", tmp_path / "a", *flags, "--episodes", 11, env=LINE), "gymnasium source")


def test_real_time_chunking_gets_the_remaining_actions_and_the_delay(tmp_path):
    about = {"version": "0", "model": "pi05", "cameras": ["front"], "state_dim": 4, "action_dim": 4, "horizon": 8}
    flags = ["--episodes", 1, "--replan", 3, "--delay-ms", 200, "--on-delay", "rtc"]
    with openpi_server(numbered, {"sinew": about}) as (url, requests):
        results(url, tmp_path / "a", *flags, env=LINE)
    _, first, second, third, _ = requests  # The very first one is for the fingerprint.
    assert ("rtc" in first, second["rtc"]["delay"], third["rtc"]["delay"]) == (False, 2, 2)
    assert third["rtc"]["remaining"][:, :2].tolist() == [[3, row] for row in range(3, 8)]
    with openpi_server(numbered) as (url, _):
        assert_refused(evaluate(url, tmp_path / "b", *flags, env=LINE), "needs a policy that Sinew runs")


def test_a_measured_delay_is_kept_when_the_evaluation_resumes(tmp_path, serve):
    url = f"ws://{HOST}:{serve(Case(tmp_path, 'demo', ['--precision', 'int8'])).port}"
    flags = ["--delay-ms", "measured", "--on-delay", "rtc", "--max-steps", 9]
    first = results(url, tmp_path / "a", "--episodes", 1, *flags, env="tabletop_moving")
    more = results(url, tmp_path / "a", "--episodes", 3, *flags, env="tabletop_moving")
    assert (more["settings"], first["settings"]["policy"]["precision"]) == (first["settings"], "int8")
    flags[1] = first["settings"]["delay"]["ms"]
    assert played(
        results(url, tmp_path / "b", "--episodes", 3, "--workers", 3, *flags, env="tabletop_moving")
    ) == played(more)


def test_a_replayed_failure_is_filmed_before_a_success(tmp_path):
    steps = [one["steps"] for one in results("demo", tmp_path / "a", "--tasks", 0, "--episodes", 6)["results"]]
    summary = results(
        "demo", tmp_path / "b", "--tasks", 0, "--episodes", 6, "--max-steps", max(steps) - 1, "--videos", 1
    )
    assert [one["trial"] for one in summary["results"] if one["video"]] == [np.argmax(steps)]
    assert len(list((tmp_path / "b/videos").iterdir())) == 1


def test_two_evaluations_are_compared_on_their_shared_seeds(tmp_path, browser):
    first, second = tmp_path / "first #1", tmp_path / "second"
    results("demo", first, "--episodes", 20, "--seed", 0, "--videos", 20, env=LINE)
    results("demo", second, "--episodes", 20, "--seed", 2, "--videos", 20, "--max-steps", 11, env=LINE)
    with edit_json(second / "results.json") as summary:
        summary["results"][1]["outcome"], summary["results"][3]["outcome"] = "success", "crash"
    compared = report(sinew("compare", first, second, "--json", "--output", tmp_path / "report"))
    assert [compared[key] for key in ("pairs", "unpaired", "only_baseline", "only_candidate")] == [17, 5, 9, 1]
    assert (compared["difference"], compared["p_value"]) == pytest.approx((-8 / 17, binomtest(1, 10).pvalue))
    # Bonett and Price's interval is Wald's, after one more pair has been lost and one gained.
    changes = np.repeat([-1, 0, 1], [9 + 1, 7, 1 + 1])
    assert compared["interval"] == pytest.approx(norm.interval(0.95, changes.mean(), sem(changes, ddof=0)))
    assert [row["setting"] for row in compared["settings"]] == ["seed", "max_steps"]
    assert (compared["candidate_crashes"], sinew("compare", first, second, "--threshold", 100).returncode) == (1, 1)
    with edit_json(first / "results.json") as summary:
        summary["results"][5]["outcome"] = "crash"
    assert [sinew("compare", first, second, "--threshold", points).returncode for points in (47, 48)] == [1, 0]

    browser.open((tmp_path / "report/comparison.html").as_uri())
    assert browser.texts(".verdict")[0].startswith("The candidate is worse")
    assert len(browser.texts("#episodes tbody tr")) == 10
    until(lambda: browser.value("[...document.querySelectorAll('video')].filter(one => one.videoWidth).length") == 20)

    results("demo", tmp_path / "other", "--episodes", 1)
    assert_refused(sinew("compare", first, tmp_path / "other"), "cannot be paired")
    assert_refused(sinew("compare", first, tmp_path / "path"), "not a folder of `sinew eval`")
    with edit_json(second / "results.json") as summary:
        summary["settings"]["seed"] = 50
    assert_refused(sinew("compare", first, second), "same --seed")
    assert read_json(first / "results.json")["episodes"] == 20
