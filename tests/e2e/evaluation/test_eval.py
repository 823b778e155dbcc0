import fcntl
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from e2e.support.browser import until
from e2e.support.common import EXAMPLE, ROOT, Case, assert_refused, edit_json, edit_tensors, read_json, report, sinew
from e2e.support.simulator import evaluate, openpi_server, played, results, running
from oracles.serving_clients import HOST

CAMERA = "observation.images.front"
SHORT = ["--max-steps", 4]


def stay(request):
    return {"actions": np.tile(request["observation.state"], (8, 1))}


def descendants(pid):
    children = [
        int(one) for task in Path(f"/proc/{pid}/task").iterdir() for one in (task / "children").read_text().split()
    ]
    return children + [below for child in children for below in descendants(child)]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_an_episode_depends_on_its_number_alone(tmp_path):
    together = results("demo", tmp_path / "a", "--episodes", 9, "--workers", 4, "--videos", 1)
    assert len({row[-1] for row in played(together)}) == 9
    alone = results("demo", tmp_path / "b", "--episodes", 2, "--tasks", 1, "--workers", 1)
    assert played(alone) == played(together)[3:5]
    assert played(results("demo", tmp_path / "c", "--episodes", 1, "--seed", 1)) != played(together)[:1]
    for task in together["tasks"]:
        assert task["interval"] == pytest.approx(binomtest(task["successes"], 3).proportion_ci(method="wilson"))
    assert together["settings"]["simulator"] == {"mujoco": "3.2.3"}
    assert together["settings"]["renderer"].startswith(("osmesa: ", "egl: "))
    assert read_json(tmp_path / "a/results.json") == together


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_evaluation_leaves_no_process_and_goes_on(tmp_path, number):
    flags = ["--episodes", 12, "--workers", 2]
    # Watching holds it to real time.
    with running("eval", "demo", "--env", "tabletop", "--output", tmp_path / "a", "--watch", *flags) as process:
        first = until(lambda: next((tmp_path / "a").glob("episodes/task-*"), None))
        below, written = descendants(process.pid), first.stat().st_mtime_ns
        process.send_signal(number)
        assert process.wait() == (130 if number == signal.SIGINT else -number)
        until(lambda: not any(map(is_alive, below)))
        assert "crashed" not in process.stderr.read() or number == signal.SIGKILL
    assert len(list(tmp_path.glob("a/episodes/task-*"))) < 12
    assert played(results("demo", tmp_path / "a", *flags)) == played(results("demo", tmp_path / "b", *flags))
    assert first.stat().st_mtime_ns == written


def test_any_openpi_server_sees_only_camera_state_and_text(tmp_path):
    with openpi_server(stay) as (url, requests):
        summary = results(url, tmp_path / "a", "--episodes", 3, "--workers", 1, "--max-steps", 7, "--replan", 3)
        assert [summary[key] for key in ("episodes", "successes", "failures", "crashes")] == [3, 0, 3, 0]
        assert [one["prompt"] for one in requests] == [
            f"pick up the {colour} block" for colour in ("red", "green", "blue") for _ in range(3)
        ]
        assert requests[0].keys() == {CAMERA, "observation.state", "prompt"}
        image = requests[0][CAMERA].astype(int)
        assert image.shape == (64, 64, 3)
        assert all((2 * image[..., channel] - image.sum(2) > 50).sum() > 15 for channel in range(3))

        results(url, tmp_path / "b", "--episodes", 1, *SHORT, "--ablate", "instruction")
        assert requests[-1]["prompt"] == "pick up the green block"
        assert np.array_equal(requests[-1][CAMERA], image)
        results(url, tmp_path / "c", "--episodes", 1, *SHORT, "--ablate", "image", "--cameras", "top")
        assert not requests[-1]["top"].any()


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("Traceback\nKeyError: 'x'", "KeyError: 'x'"),
        (None, "gave no answer"),
        (b"\xc1", "not openpi's msgpack"),
        ({"actions": np.full((8, 4), np.nan)}, "not finite"),
        ({"actions": np.zeros((8, 7))}, "8 actions of 7 numbers"),
        ({"action": np.zeros((8, 4))}, 'under "actions"'),
    ],
)
def test_a_crash_is_no_failure_and_is_played_again(tmp_path, reply, cause):
    broken = ["blue"]
    flags = ["--episodes", 3, "--workers", 1, "--json", *SHORT]
    with openpi_server(lambda one: reply if one["prompt"].split()[3] in broken else stay(one)) as (url, requests):
        first = evaluate(url, tmp_path, *flags)
        summary = json.loads(first.stdout)
        assert (first.returncode, summary["failures"], summary["crashes"]) == (3, 2, 1)
        assert summary["interval"] == pytest.approx(binomtest(0, 2).proportion_ci(method="wilson"))
        assert cause in summary["results"][2]["error"]
        assert cause in first.stderr
        if reply is None:
            broken.clear()
            assert (report(evaluate(url, tmp_path, *flags))["failures"], len(requests)) == (3, 4)


@pytest.mark.parametrize(
    ("number", "cause"),
    [
        (signal.SIGSEGV, "ended with SIGSEGV"),
        (signal.SIGALRM, "hung, and did not answer within the --timeout of 300 s"),
    ],
)
def test_a_simulator_that_dies_takes_only_its_episode(tmp_path, number, cause):
    def kill_once(request):
        if len(requests) == 1:
            os.kill(descendants(process.pid)[-1], number)
        return stay(request)

    flags = ["--env", "tabletop", "--output", tmp_path, "--episodes", 2, "--workers", 1, "--json", *SHORT]
    with openpi_server(kill_once) as (url, requests), running("eval", url, *flags) as process:
        summary = json.loads(process.communicate()[0])
    assert [(one["outcome"], one["error"]) for one in summary["results"]] == [
        ("crash", f"the simulator {cause}"),
        ("failure", None),
    ]


def test_it_gives_up_on_a_policy_that_always_fails(tmp_path):
    with openpi_server(lambda _: "no") as (url, requests):
        result = evaluate(url, tmp_path, "--episodes", 100, "--workers", 1)
    assert (result.returncode, len(requests)) == (3, 10)
    assert "only 10 of 100 episodes ran" in result.stdout
    assert "only 10 of 100 episodes ran" in (tmp_path / "index.html").read_text()
    assert "no episodes completed" in result.stdout
    assert_refused(evaluate(url, tmp_path), url, "cannot connect")


def test_a_task_that_always_crashes_holds_up_no_other(tmp_path):
    with openpi_server(lambda one: "no" if "red" in one["prompt"] else stay(one)) as (url, _):
        summary = json.loads(evaluate(url, tmp_path, "--episodes", 21, "--workers", 1, "--json", *SHORT).stdout)
    assert [(task["failures"], task["crashes"]) for task in summary["tasks"]] == [(0, 5), (7, 0), (7, 0)]


def test_another_policy_in_the_same_place_is_noticed(tmp_path, serve):
    policy = Path(shutil.copytree(ROOT / "examples/tabletop/checkpoint", tmp_path / "policy"))
    flags = ["--episodes", 1, *SHORT]
    results(policy, tmp_path / "own", *flags)
    results(policy, tmp_path / "own", *flags, "--precision", "f32")
    server = serve(Case(tmp_path, policy, []))
    results(f"ws://{HOST}:{server.port}", tmp_path / "served", *flags)

    [statistics] = policy.glob("*unnormalizer*")
    with edit_tensors(statistics) as tensors:
        tensors["action.q99"][0] += 0.01
    assert_refused(evaluate(policy, tmp_path / "own", *flags), "policy fingerprint")
    server = serve(Case(tmp_path, policy, []))
    assert_refused(evaluate(f"ws://{HOST}:{server.port}", tmp_path / "served", *flags), "policy fingerprint")


def test_a_quick_run_leaves_a_longer_one_alone(tmp_path):
    def run(episodes, *flags):
        return sinew(
            "eval",
            url,
            "--env",
            "tabletop",
            "--episodes",
            episodes,
            "--videos",
            0,
            "--json",
            *SHORT,
            *flags,
            cwd=tmp_path,
        )

    broken = ["blue"]
    with openpi_server(lambda one: "no" if one["prompt"].split()[3] in broken else stay(one)) as (url, _):
        unfinished = json.loads(run(3).stdout)["output"]
        assert report(run(1))["output"] != unfinished
        assert_refused(run(1, "--output", unfinished), "not among these --episodes")
        broken.clear()
        assert report(run(3))["output"] == unfinished
        assert report(run(4, "--output", unfinished))["episodes"] == 4


def test_results_are_never_mixed(tmp_path):
    flags = ["--episodes", 1, *SHORT]
    folders = [
        report(sinew("eval", "demo", "--env", "tabletop", "--json", *flags, cwd=tmp_path))["output"] for _ in "ab"
    ]
    assert folders[1] == folders[0] + "-2"
    folder = tmp_path / folders[0]
    assert_refused(evaluate("demo", folder, *flags, "--seed", 3), "settings.json", "seed 0, but this one has 3")
    assert_refused(evaluate("demo", folder, *flags, "--precision", "bf16"), "settings.json", "bf16")
    assert_refused(evaluate("demo", tmp_path, *flags), "holds other files")
    [file] = folder.glob("episodes/*")
    with edit_json(file) as episode:
        episode["outcome"] = "won"
    assert_refused(evaluate("demo", folder, *flags), str(file), "damaged")
    with edit_json(folder / "settings.json") as settings:
        settings["version"] = 2
    assert_refused(evaluate("demo", folder, *flags), "version 2")


@pytest.mark.parametrize(
    ("policy", "flags", "phrase"),
    [
        (EXAMPLE / "checkpoint", [], "8 state dimensions and 7 action dimensions"),
        ("demo", ["--tasks", "1-3"], "from 0 to 2"),
        ("demo", ["--replan", 9], "8 actions at a time"),
        ("demo", ["--cameras", "top"], "no camera top"),
        ("demo", ["--protocol", "openpi"], "applies only to LIBERO"),
        ("demo", ["--python", "nowhere/python"], "cannot be run"),
        ("demo", ["--python", sys.executable], "lacks mujoco"),
        ("127.0.0.1:8000", [], "ws://HOST:PORT"),
        ("ws://127.0.0.1:1", ["--precision", "int8"], "the server's to choose"),
    ],
)
def test_what_does_not_fit_is_refused(tmp_path, policy, flags, phrase):
    assert_refused(evaluate(policy, tmp_path / "out", *flags), phrase)
    assert not (tmp_path / "out").exists()


def test_a_gpu_gets_egl(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    from sinew_sim.headless import candidates

    monkeypatch.delenv("MUJOCO_GL", raising=False)
    (tmp_path / "davinci0").touch()
    assert candidates(tmp_path)[0] == "osmesa"
    (tmp_path / "nvidia0").touch()
    assert candidates(tmp_path) == ["egl", "osmesa"]


def test_one_evaluation_at_a_time_writes_to_a_folder(tmp_path):
    held = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(held, fcntl.LOCK_EX)
    assert_refused(evaluate("demo", tmp_path), "another evaluation")
    os.close(held)
