"""A run of `sinew train`: many ranks, interruptions, a full disk, and what it refuses."""

import random
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest

from e2e.support.common import (
    EXAMPLE,
    assert_ran_out,
    assert_refused,
    edit_json,
    read_json,
    read_tensors,
    report,
    sinew,
)
from e2e.support.datasets import FRONT, TABLE, WRIST, contents, copy_dataset, edit_rows, write_episode
from e2e.support.torch_backend import needs_package
from e2e.support.training import PI05, Run, relative_difference, torchrun, with_torch  # noqa: F401

pytestmark = needs_package
FLAGS = ["--learning-rate", 1e-3, "--augment", "--ema", 0.9, "--seed", 5]


def without_noise(state):
    """Adam takes full steps on a gradient that is only rounding."""
    return {key: tensor for key, tensor in state.items() if not key.endswith("k_proj.bias")}


def test_two_ranks_give_the_weights_of_one(tmp_path):
    one, two = Run(tmp_path / "one"), Run(tmp_path / "two")
    flags = [*FLAGS, "--decay-steps", 10, "--warmup-steps", 0]
    alone = one.train(6, "--batch-size", 4, *flags)
    torchrun(two, 4, "--batch-size", 1, "--accumulate", 2, *flags)
    shards = [read_tensors(file).keys() for file in two.last.glob("training_state/rank-*.safetensors")]
    assert (len(shards), shards[0] & shards[1], min(map(len, shards)) > 20) == (2, set(), True)
    # One rank goes on from their shards.
    together = two.train(6, "--batch-size", 2, "--total-batch", 4, *flags)
    assert [together[key] for key in ("first_loss", "last_loss")] == pytest.approx(
        [alone[key] for key in ("first_loss", "last_loss")], rel=1e-5
    )
    for kind in ("weights/", "ema/", "exp_avg/", "exp_avg_sq/"):
        own, expected = (
            {key: tensor for key, tensor in without_noise(run.state()).items() if key.startswith(kind)}
            for run in (two, one)
        )
        assert relative_difference(own, expected) < (1e-4 if "avg" in kind else 1e-6), kind
    assert relative_difference(without_noise(two.weights()), without_noise(one.weights())) < 1e-6


def wait_for(process, holds):
    while not holds():
        assert process.poll() is None, "it ended too soon"
        time.sleep(0.0005)


def newest_step(run):
    return max((int(step.name) for step in run.output.glob("checkpoints/0*")), default=0)


def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    whole, broken, flags = (
        Run(tmp_path / "whole"),
        Run(tmp_path / "broken"),
        [*FLAGS, "--batch-size", 2, "--save-every", 3],
    )
    expected = whole.train(90, *flags)

    def is_saving():
        return any(broken.output.glob("checkpoints/unfinished-*"))

    for moment in ("in a save", "at random", "gently"):
        start = newest_step(broken)
        with subprocess.Popen(
            broken.command(90, *flags), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            wait_for(process, lambda start=start: newest_step(broken) > start)
            if moment == "in a save":
                # It is stopped first, to be sure of where it dies.
                while not is_saving() or process.send_signal(signal.SIGSTOP) or time.sleep(0.02) or not is_saving():
                    assert process.poll() is None
                    process.send_signal(signal.SIGCONT)
                assert_refused(broken.attempt(90, *flags), "in use by another run")
            else:
                time.sleep(random.Random(start).uniform(0, 0.08))
            process.send_signal(signal.SIGTERM if moment == "gently" else signal.SIGKILL)
            errors = process.communicate()[1]
        assert moment != "in a save" or is_saving()
        assert sinew("info", broken.output).returncode == 0
    assert (process.returncode, f"stopped after step {newest_step(broken)}, which is saved" in errors) == (143, True)
    result = broken.train(90, *flags, "--workers", 3)
    assert (result["first_loss"], result["last_loss"]) == (expected["first_loss"], expected["last_loss"])
    assert relative_difference(broken.state() | broken.weights(), whole.state() | whole.weights()) == 0
    assert broken.scalars()["train/loss"] == whole.scalars()["train/loss"]
    assert {state.parent.name for state in broken.output.glob("checkpoints/*/training_state")} == {"000090", "last"}


def test_a_full_disk_and_other_settings_leave_the_checkpoint_whole(tmp_path):
    run = Run(tmp_path / "run", dataset=copy_dataset("v3.0-av1", tmp_path))
    dataset = contents(run.dataset)
    first = run.train(2)
    before = contents(run.output / "checkpoints")
    limit = (run.last / "training_state/rank-0.safetensors").stat().st_size - 1000
    result = subprocess.run(
        run.command(4),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert_ran_out(result, "step 4 could not be saved", "File too large")
    assert_refused(run.attempt(4, "--seed", 1), 'differs in --seed ("0", not "1")')
    assert_refused(run.attempt(4, "--batch-size", 2), "give --total-batch 8")
    assert run.train(2)["last_loss"] == first["last_loss"]
    assert (contents(run.output / "checkpoints"), contents(run.dataset)) == (before, dataset)
    shard = run.last / "training_state/rank-0.safetensors"
    shard.write_bytes(shard.read_bytes()[:-4] + b"\1\2\3\4")
    assert_refused(run.attempt(4), "rank-0.safetensors: is damaged")
    with edit_json(run.last / "training_state/sinew.json") as record:
        record["version"] = 2
    assert_refused(run.attempt(4), "this Sinew reads version 1")


def test_a_run_goes_on_without_an_episode_that_cannot_be_read(tmp_path):
    run, flags = (
        Run(tmp_path / "run", dataset=copy_dataset("v3.0-images", tmp_path)),
        ["--no-shuffle", "--batch-size", 2, "--accumulate", 2],
    )
    with edit_rows(run.dataset / TABLE) as rows:
        rows[13]["image"]["bytes"] = b"damaged"
    assert_refused(run.attempt(9, *flags), "episode 2 frame 0: ", "--skip-episodes and --allow-changes")
    assert newest_step(run) == 3
    (statistics,) = [file.read_bytes() for file in run.last.glob("pretrained_model/policy_post*.safetensors")]
    result = run.attempt(12, *flags, "--skip-episodes", 2, "--allow-changes", "--keep", 1)
    assert ("frames (26, not 13)" in result.stderr, "now decays over 12 steps" in result.stderr) == (True, True)
    assert (report(result)["step"], [step.name for step in run.output.glob("checkpoints/0*")]) == (12, ["000012"])
    assert [file.read_bytes() for file in run.last.glob("pretrained_model/policy_post*.safetensors")] == [statistics]


def test_cameras_keep_the_slots_that_the_base_gave_them(tmp_path):
    base = shutil.copytree(PI05, tmp_path / "base")
    first, second, *_ = read_json(base / "config.json")["input_features"]
    with edit_json(base / "policy_preprocessor.json") as pipeline:
        pipeline["steps"][0]["config"]["rename_map"] = {WRIST: first, FRONT: second}
    assert Run(tmp_path / "run", base).train(1, "--dry-run")["cameras"] == [WRIST, FRONT]


def test_a_loss_that_is_not_finite_names_its_frames(tmp_path):
    run = Run(tmp_path / "run", dataset=copy_dataset("v3.0-av1", tmp_path))
    with edit_rows(run.dataset / TABLE) as rows:
        rows[9]["action"][1] = 1e30
    result = run.attempt(9, "--no-shuffle", "--batch-size", 4, "--normalize-by", "dataset", "--absolute-actions")
    assert (result.returncode, result.stdout, newest_step(run)) == (3, "", 2)
    assert "times its usual range" in result.stderr
    assert "the loss is not finite at step 3, for 1 of its batch of 4: episode 1 frame 0." in result.stderr


def test_statistics_come_from_the_frames_and_the_batch_size_from_a_trial(tmp_path):
    actions = np.float32(np.random.default_rng(0).normal(size=(400, 2)) * [1, 1e-4])
    actions[5, 1] = 1
    run = Run(
        tmp_path / "run",
        dataset=write_episode(tmp_path / "dataset", "go", actions, actions, {"top": EXAMPLE / "front.png"}),
    )
    result = run.attempt(1, "--absolute-actions", "--batch-size", "auto", "--total-batch", 6)
    assert "action[1] is normalised by its minimum and maximum" in result.stderr
    tried = {trial["batch_size"]: trial["samples_per_second"] for trial in report(result)["tried"]}
    assert (list(tried), report(result)["batch_size"]) == ([1, 2, 3, 6], max(tried, key=tried.get))
    statistics = read_tensors(next(run.last.glob("pretrained_model/policy_postprocessor*.safetensors")))
    assert statistics["action.q99"] == pytest.approx([np.percentile(actions[:, 0], 99), 1])
    assert list(read_json(run.last / "pretrained_model/config.json")["input_features"]) == [
        "observation.images.top",
        "observation.state",
    ]


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (["--batch-size", 0], "must be auto, or"),
        (["--learning-rate", "nan"], "--learning-rate must be a number"),
        (["--precision", "f16"], "--precision"),
        (["--lora-rank", 4], "need --mode lora"),
        (["--mode", "expert", "--from-scratch"], "needs --mode full"),
        (["--accumulate", 2, "--total-batch", 4], "excludes"),
        (
            ["--dry-run", "--action-key", "observation.state", "--state-key", "action"],
            "relative actions need a state value",
        ),
    ],
)
def test_refusals(flags, phrase, tmp_path):
    assert_refused(Run(tmp_path / "run").attempt(1, *flags), phrase)
    assert not (tmp_path / "run").exists()


def test_what_cannot_be_a_base_or_an_output(tmp_path):
    assert_refused(Run(shutil.copytree(EXAMPLE / "checkpoint", tmp_path / "base")).attempt(1), "holds a checkpoint")
    dataset = copy_dataset("v3.0-av1", tmp_path)
    assert_refused(Run(dataset / "run", dataset=dataset).attempt(1), "lies in the dataset")
