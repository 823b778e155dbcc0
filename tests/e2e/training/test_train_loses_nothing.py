"""A run's folder may be copied, and may hold the user's files. A resumed run takes no other inputs unnoticed."""

import shutil

from e2e.support.common import assert_refused, read_tensors, report, sinew, write_tensors
from e2e.support.datasets import DATASETS, TABLE, copy_dataset, edit_rows
from e2e.support.torch_backend import needs_package
from e2e.support.training import PI05, Run, with_torch  # noqa: F401

pytestmark = needs_package


def actions_of(checkpoint):
    return report(sinew("infer", checkpoint, "--dataset", DATASETS / "v3.0-av1", "--frames", 1, "--json"))["actions"]


def test_a_copy_that_followed_the_links_goes_on(tmp_path):
    flags = ["--learning-rate", 0.01, "--decay-steps", 9, "--validation-episodes", 1]
    Run(tmp_path / "first").train(2, *flags)
    run = Run(shutil.copytree(tmp_path / "first", tmp_path / "copy"))
    assert "now called last-copy" in run.attempt(4, *flags).stderr
    steps = run.output / "checkpoints"
    assert actions_of(run.output) == actions_of(steps / "000004") != actions_of(steps / "last-copy")
    assert (steps / "best").is_symlink()
    # The first release left such a copy in place.
    run.last.unlink()
    (steps / "last-copy").rename(run.last)
    assert actions_of(run.output) == actions_of(steps / "000004")


def test_the_users_files_stay(tmp_path):
    run = Run(tmp_path / "run")

    def plant(*names):
        for name in names:
            (run.output / name).parent.mkdir(parents=True, exist_ok=True)
            (run.output / name).write_text("mine")
        return list(names)

    folders = ["unfinished-experiments", "unfinished-2024", "last.partial", "2024", "000001-old"]
    names = plant("setup.json", "report.html", *(f"checkpoints/{folder}/notes.txt" for folder in folders))
    result = run.attempt(1)
    assert (report(result)["step"], result.stderr.count("is not from Sinew")) == (1, 2)
    names += plant(*(f"checkpoints/000001/{part}notes.txt" for part in ("", "pretrained_model/", "training_state/")))
    run.train(3, "--keep", 1, "--save-every", 1)
    assert {(run.output / name).read_text() for name in names} == {"mine"}
    assert {file.name for file in run.output.glob("checkpoints/00000[12]/**/*.*")} == {"notes.txt"}


def test_an_archived_step_and_an_earlier_best_one_are_kept(tmp_path):
    run, flags = Run(tmp_path / "run"), ["--save-every", 1, "--validation-episodes", 1, "--learning-rate", 0]
    run.train(3, *flags)
    step = run.output / "checkpoints/000002"
    step.symlink_to(step.rename(tmp_path / "archive"))
    run.train(5, *flags, "--keep", 1, "--validation-frames", 2, "--allow-changes")
    kept = {path.name: path.resolve().name for path in run.output.glob("checkpoints/*/") if actions_of(path)}
    assert (kept["best-until-3"], kept["000002"], kept["best"], "000003" in kept) == (
        "000001",
        "archive",
        "000004",
        False,
    )


def test_a_refused_resume_names_what_was_changed(tmp_path):
    dataset = copy_dataset("v3.0-av1", tmp_path)
    run = Run(tmp_path / "run", shutil.copytree(PI05, tmp_path / "base"), dataset)
    flags = {"--episodes": "0-1", "--normalize-by": "dataset", "--mode": "lora", "--lora-rank": 2}

    def attempt(changes, *more):
        return run.attempt(2, *(word for pair in (flags | changes).items() for word in pair), *more)

    report(attempt({}))
    assert_refused(attempt({"--episodes": "1-2"}), '--episodes or --skip-episodes ("0-1", not "1-2")')
    assert_refused(attempt({"--lora-rank": 3}), "--lora-")
    assert_refused(attempt({}, "--absolute-actions"), "--relative-actions (true, not false)")
    with edit_rows(dataset / TABLE) as rows:
        rows[3]["action"], rows[4]["action"] = rows[4]["action"], rows[3]["action"]
    assert_refused(attempt({}), "the samples (see --dataset)", "--allow-changes")

    weights = read_tensors(run.base / "model.safetensors")
    last = max(name for name in weights if "vision_tower" in name and name.endswith("fc2.weight"))
    write_tensors(run.base / "model.safetensors", weights | {last: weights[last][::-1].copy()})
    assert_refused(attempt({}, "--allow-changes"), "(see CHECKPOINT)")
