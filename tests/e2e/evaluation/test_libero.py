"""Real LIBERO. `make test-libero` installs it, and runs these."""

import os
import subprocess
import sys

import numpy as np
import pytest
from openpi_client import image_tools

from e2e.support.common import EXAMPLE, OPENPI, ROOT, TOKENIZER, assert_refused
from e2e.support.simulator import evaluate, openpi_server, played, results

pytestmark = pytest.mark.skipif("SINEW_TEST_LIBERO" not in os.environ, reason="`make test-libero` runs it")
PACKAGES = ROOT / ".deps/libero/lib/python3.12/site-packages"
ACTIONS = np.random.default_rng(0).uniform(-1, 1, (10, 7)).astype(np.float32)
SUITES = {"libero_spatial": 5, "libero_object": 1, "libero_goal": 0, "libero_90": 47, "libero_10": 3}


@pytest.fixture
def libero_files(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    monkeypatch.setattr(sys, "path", [*sys.path, str(PACKAGES)])
    from sinew_sim import libero_files

    return libero_files


def requests_of(folder, env, *flags):
    with openpi_server(lambda _: {"actions": ACTIONS}) as (url, requests):
        return results(url, folder, "--workers", 1, *flags, env=env), requests


@pytest.mark.parametrize(("suite", "task"), SUITES.items())
def test_a_policy_sees_what_lerobots_wrapper_shows(tmp_path, libero_files, suite, task):
    """The second trial, which follows another in the same simulator: at its start, and after ten random actions."""
    flags = ["--protocol", "lerobot", "--tasks", task, "--episodes", 2, "--max-steps", 11]
    _, requests = requests_of(tmp_path / "out", suite, *flags)
    np.save(tmp_path / "actions.npy", ACTIONS)
    peer = [
        ROOT / ".deps/lerobot/bin/python",
        ROOT / "tests/oracles/upstream/lerobot_libero_peer.py",
        suite,
        task,
        1,
        1001,
    ]
    subprocess.run(
        [*map(str, peer), tmp_path / "actions.npy", tmp_path / "seen.npz"], check=True, stdin=subprocess.DEVNULL
    )
    seen = np.load(tmp_path / "seen.npz")
    for request, step in zip(requests[2:], (0, 10), strict=True):
        assert request["prompt"] == seen["prompt"]
        np.testing.assert_allclose(request["observation.state"], seen["observation.state"][step], 0, 5e-7, strict=True)
        for camera in ("observation.images.image", "observation.images.image2"):
            np.testing.assert_array_equal(request[camera].transpose(2, 0, 1) / np.float32(255), seen[camera][step])
    assert not np.array_equal(requests[0]["observation.images.image"], requests[2]["observation.images.image"])
    assert list(map(libero_files.instruction_of, libero_files.task_names(suite))) == seen[suite].tolist()

    from sinew_sim.suites import LIBERO_STEPS

    assert LIBERO_STEPS[suite] == seen["max_steps"]


def test_every_initial_state_is_read_as_pytorch_reads_it(libero_files):
    import torch

    files = [file for suite in SUITES for file in (libero_files.root() / "init_files" / suite).glob("*.pruned_init")]
    assert len(files) == 130
    allowed = [(np._core.multiarray._reconstruct, "numpy.core.multiarray._reconstruct"), np.ndarray, np.dtype]
    with torch.serialization.safe_globals([*allowed, np.dtypes.Float64DType]):
        for file in files:
            np.testing.assert_array_equal(libero_files.initial_states(file), torch.load(file), strict=True)


def test_openpis_protocol(tmp_path):
    summary, requests = requests_of(tmp_path / "a", "libero_long", "--episodes", 1, "--max-steps", 6)
    assert [summary["settings"][key] for key in ("env", "protocol", "seed", "replan")] == ["libero_10", "openpi", 7, 5]
    assert len(requests) == 2
    assert requests[0].keys() == {"observation/image", "observation/wrist_image", "observation/state", "prompt"}
    assert (requests[0]["observation/image"].shape, requests[0]["observation/state"].dtype) == ((224, 224, 3), float)
    # LeRobot's protocol renders the same scene larger.
    _, [larger] = requests_of(
        tmp_path / "b", "libero_long", "--episodes", 1, "--max-steps", 1, "--protocol", "lerobot", "--seed", 7
    )
    np.testing.assert_allclose(requests[0]["observation/state"], larger["observation.state"], atol=1e-3)
    shrunk = image_tools.resize_with_pad(larger["observation.images.image"], 224, 224)
    assert np.abs(requests[0]["observation/image"] - shrunk.astype(int)).mean() < 3


def test_checkpoints_of_both_frameworks_play_with_random_weights(tmp_path):
    flags = ["--episodes", 2, "--tasks", 0, "--max-steps", 12]
    openpi = [OPENPI / "jax-pi05-libero/checkpoint", "--robot", "pi05_libero", "--tokenizer", TOKENIZER]
    runs = [
        results(openpi[0], tmp_path / str(workers), *openpi[1:], *flags, "--workers", workers, env="libero_goal")
        for workers in (1, 2)
    ]
    assert (runs[0]["settings"]["protocol"], runs[0]["failures"]) == ("openpi", 2)
    assert played(runs[0]) == played(runs[1])

    lerobot = EXAMPLE / "checkpoint", tmp_path / "lerobot"
    assert_refused(evaluate(*lerobot, env="libero_goal"), "use --cameras")
    flags += ["--cameras", "front,wrist"]
    assert_refused(evaluate(*lerobot, *flags[2:], "--episodes", 51, env="libero_goal"), "at most 50")
    summary = results(*lerobot, *flags, env="libero_goal")
    assert (summary["settings"]["protocol"], summary["failures"]) == ("lerobot", 2)


def test_isaac_groots_conventions(tmp_path):
    """Its gripper is open at 1 and closed at 0, whereas LIBERO's closes at 1."""
    openings = {}
    for gripper in (0, 1):
        actions = np.float32([[0] * 6 + [gripper]] * 8)
        with openpi_server(lambda _, actions=actions: {"actions": actions}) as (url, requests):
            flags = ["--workers", 1, "--protocol", "groot", "--episodes", 1, "--tasks", 0, "--max-steps", 17]
            summary = results(url, tmp_path / str(gripper), *flags, env="libero_goal")
        assert (summary["settings"]["replan"], len(requests)) == (8, 3)
        assert [value.shape for value in requests[0].values() if np.ndim(value) == 3] == [(256, 256, 3)] * 2
        openings[gripper] = requests[-1]["observation.state"][6]
    assert openings[0] < 0.01 < 0.03 < openings[1]
