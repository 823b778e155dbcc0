"""`sinew eval` against `lerobot-eval`, in LeRobot's Gymnasium environments. `make test-gym` runs these."""

import os
import subprocess

import numpy as np
import pytest

from e2e.support.common import ROOT, release_only
from e2e.support.simulator import openpi_server, results

pytestmark = [release_only, pytest.mark.skipif("SINEW_TEST_GYM" not in os.environ, reason="`make test-gym` runs these")]
STEPS, REPLAN = 7, 3
# Python imports this at its start, so both programs log what reaches the simulator.
LOGGER = """
import os, gymnasium
make = gymnasium.make
class Logged(gymnasium.Wrapper):
    def step(self, action):
        with open(os.environ["ACTION_LOG"], "a") as log:
            print(action.dtype, *action.tolist(), file=log)
        return super().step(action)
    def __getattr__(self, name):
        return getattr(self.env, name)
gymnasium.make = lambda *arguments, **options: Logged(make(*arguments, **options))
"""


def logged(file):
    rows = [line.split() for line in file.read_text().splitlines()]
    assert {row[0] for row in rows} == {"float32"}
    return np.float32([row[1:] for row in rows])


@pytest.mark.parametrize(
    ("robot", "task", "camera", "tolerance"),
    [
        ("aloha", "AlohaTransferCube-v0", "observation.images.top", 2e-4),
        ("pusht", "PushT-v0", "observation.image", 2e-2),
    ],
)
def test_the_observations_and_the_actions_are_lerobots(robot, task, camera, tolerance, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(LOGGER)
    paths = [tmp_path, ROOT / ".deps/gym/lib/python3.12/site-packages", ROOT / "tests"]
    variables = {"PYTHONPATH": os.pathsep.join(map(str, paths)), "MUJOCO_GL": "osmesa", "HF_HUB_OFFLINE": "1"}
    peer = [ROOT / ".deps/lerobot-new/bin/python", "-m", "oracles.upstream.lerobot_eval_peer", robot, task, str(STEPS)]
    done = subprocess.run(
        peer, cwd=tmp_path, env=os.environ | variables | {"ACTION_LOG": "lerobot.log"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    seen, expected = np.load(tmp_path / "seen.npz"), logged(tmp_path / "lerobot.log")
    calls = [step for step in range(2 * STEPS) if step % STEPS % REPLAN == 0]

    def run(policy, name, *flags):
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        monkeypatch.setenv("ACTION_LOG", str(tmp_path / f"{name}.log"))
        flags = ["--episodes", 2, "--workers", 1, "--max-steps", STEPS, *flags]
        results(policy, tmp_path / name, *flags, env=f"gym_{robot}/{task}")
        return logged(tmp_path / f"{name}.log")

    # With LeRobot's very actions, every observation must be the same to the last bit.
    chunks = iter(np.resize(expected[step : step + REPLAN], (REPLAN, expected.shape[1])) for step in calls)
    with openpi_server(lambda _: {"actions": next(chunks)}) as (url, requests):
        np.testing.assert_array_equal(run(url, "replayed", "--replan", REPLAN), expected)
    for request, step in zip(requests, calls, strict=True):
        assert request["prompt"] == seen["task"][step]
        np.testing.assert_array_equal(request["observation.state"], seen["observation.state"][step], strict=True)
        np.testing.assert_array_equal(request[camera].transpose(2, 0, 1) / np.float32(255), seen[camera][step])
    # PushT's actions are in pixels, with a deviation of 100.
    np.testing.assert_allclose(run(tmp_path / "checkpoint", "own"), expected, rtol=0, atol=tolerance)
