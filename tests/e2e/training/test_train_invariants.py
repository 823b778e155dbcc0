"""In every family, neither the cache of frozen parts, nor the number of ranks, nor a kill may change the weights."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from e2e.support.common import report
from e2e.support.torch_backend import needs_package
from e2e.support.training import (  # noqa: F401
    PI0,
    Run,
    act_run,
    groot_run,
    on_two_ranks,
    relative_difference,
    smolvla_run,
    torchrun,
    with_torch,
)

pytestmark = needs_package
RUNS = {
    "smolvla": smolvla_run,
    "pi0": lambda output: Run(output, PI0),
    "act": lambda output: act_run(output, optimizer_lr_backbone=3e-5),
    "groot-n1.6": lambda output: groot_run(output, "groot-n1.6"),
    "groot-n1.7": groot_run,
}


def moments(run):
    # A softmax ignores the bias of its keys, so Adam moves that bias by nothing but magnified rounding errors.
    state = {key: tensor for key, tensor in run.state().items() if not key.endswith("to_k.bias")}
    return {key: tensor for key, tensor in state.items() if key.startswith(("weights/", "exp_avg/"))}


@pytest.mark.parametrize(
    ("model", "mode"),
    [
        ("smolvla", "expert"),
        ("pi0", "expert"),
        ("pi0", "lora"),
        ("act", "frozen-vision"),
        ("groot-n1.6", "expert"),
        ("groot-n1.7", "frozen-vision"),
    ],
)
def test_the_cache_changes_no_weight_whatever_its_budget(model, mode, tmp_path):
    def train(name, *flags):
        run = RUNS[model](tmp_path / name)
        return run.train(12, "--batch-size", 6, "--mode", mode, "--learning-rate", 1e-3, *flags), moments(run)

    uncached, expected = train("none", "--cache-gb", 0)
    whole, weights = train("whole")
    assert (uncached["cached_frames"], whole["cached_frames"]) == (0, whole["frames"])
    assert relative_difference(weights, expected) < 1e-6
    if model == "smolvla":
        some, weights = train("some", "--cache-gb", 1e-5)
        assert (0 < some["cached_frames"] < 26, relative_difference(weights, expected) < 1e-6) == (True, True)


@pytest.mark.parametrize("model", ["smolvla", "act", "groot-n1.6", "groot-n1.7"])
def test_two_ranks_and_a_killed_run_give_the_weights_of_one(model, tmp_path):
    one, two, killed = (RUNS[model](tmp_path / name) for name in ("one", "two", "killed"))
    flags = ["--total-batch", 4, "--batch-size", 2, "--ema", 0.9, "--validation-episodes", 0, "--save-every", 10]
    expected = one.train(30, *flags)
    together = torchrun(two, 30, *flags)
    assert together["validation_loss"] == pytest.approx(expected["validation_loss"], rel=1e-5)
    assert relative_difference(two.state(), one.state()) < 1e-5
    with subprocess.Popen(killed.command(30, *flags), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not killed.last.exists():
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(signal.SIGKILL)
    resumed = killed.attempt(30, *flags)
    assert ("Resuming" in resumed.stderr, report(resumed)["validation_loss"]) == (True, expected["validation_loss"])
    assert relative_difference(killed.state(), one.state()) == 0


@pytest.mark.parametrize(("model", "mode"), [("pi05", "full"), ("smolvla", "expert")])
def test_two_sharded_ranks_give_the_weights_of_one_even_after_a_kill(model, mode, tmp_path, monkeypatch):
    # Gloo's threads sometimes abort Python's shutdown, and here that always happens.
    (tmp_path / "sitecustomize.py").write_text("import atexit, os\nif 'RANK' in os.environ: atexit.register(os.abort)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    one, two = (RUNS.get(model, Run)(tmp_path / name) for name in ("one", "two"))
    # With five validation frames, one rank has a batch more than the other.
    flags = ["--total-batch", 8, "--batch-size", 2, "--ema", 0.9, "--mode", mode, "--save-every", 4]
    flags += ["--validation-episodes", 0, "--validation-frames", 5]
    expected = one.train(12, *flags)
    with subprocess.Popen(on_two_ranks(two, 12, *flags, "--fsdp"), stderr=subprocess.DEVNULL) as launcher:
        while not two.last.exists():
            assert launcher.poll() is None
            time.sleep(0.001)
        for rank in Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split():
            os.kill(int(rank), signal.SIGKILL)
    assert launcher.returncode != 0
    resumed = torchrun(two, 12, *flags, "--fsdp")
    assert resumed["validation_loss"] == pytest.approx(expected["validation_loss"], rel=1e-5)
    assert relative_difference(two.state(), one.state()) < 1e-5


@pytest.mark.parametrize(("model", "mode"), [("smolvla", "expert"), ("act", "frozen-vision"), ("groot-n1.7", "expert")])
def test_in_bf16_the_cache_changes_the_losses_no_more_than_that_precision_does(model, mode, tmp_path):
    """There, a frozen vision tower runs on Sinew's own kernels."""

    def losses(name, *flags):
        run = RUNS[model](tmp_path / name)
        run.train(8, "--batch-size", 6, "--mode", mode, *flags)
        return {"loss": np.float32(list(run.scalars()["train/loss"].values()))}

    exact = losses("exact")
    rounding = relative_difference(losses("none", "--precision", "bf16", "--cache-gb", 0), exact)
    assert relative_difference(losses("cached", "--precision", "bf16"), exact) < 3 * rounding
