"""Datasets that LeRobot's or Isaac-GR00T's loader reads, though they are not as its writer leaves them."""

import json
import os
import subprocess

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from e2e.support.common import ROOT, assert_refused, edit_json, read_json, read_tensors, report, sinew
from e2e.support.datasets import DATASETS, EPISODES, FRONT, TABLE, WRIST, copy_dataset, edit_rows
from e2e.support.training import Run

SAMPLES = read_tensors(DATASETS / "v3.0-av1.safetensors")


def warnings_of(folder, *flags):
    found = report(sinew("dataset", "check", folder, "--every-frame", "--json", *flags))
    return " ".join(one["message"] for one in found["findings"])


def read_upstream(folder, episode, frame):
    """Returns the sample that upstream's own loader reads from the odd dataset, or None if that loader fails."""
    is_groots, output = (folder / "meta/modality.json").exists(), folder.parent / f"{episode}-{frame}.npz"
    python = ROOT / ".deps" / ("groot" if is_groots else "lerobot-new") / "bin/python"
    words = [folder, episode, frame, FRONT, output, os.environ["ISAAC_GROOT_N1_7"] if is_groots else ""]
    variables = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "HF_HUB_OFFLINE": "1", "HF_HOME": str(folder.parent)}
    subprocess.run([python, "-m", "oracles.upstream.read_sample", *map(str, words)], env=variables)
    return np.load(output) if output.exists() else None


def assert_sample(folder, episode, frame, original, *flags, samples=SAMPLES, upstream="agrees"):
    """The frame must have what LeRobot read for the frame `original` of the untouched dataset.

    `make test-upstream-training` also has upstream's loader read the changed dataset. It then agrees, or fails, or
    takes another image.
    """
    if "ISAAC_GROOT_N1_7" in os.environ:
        theirs = read_upstream(folder, episode, frame)
        assert (theirs is None) == (upstream == "fails")
        if theirs is not None:
            np.testing.assert_array_equal(theirs["state"], samples["state"][original])
            np.testing.assert_array_equal(theirs["action"], samples["actions"][original, 0])
            assert np.array_equal(theirs["image"][::5, ::5], samples[FRONT][original]) == (upstream == "agrees")
    output = folder.parent / "exported"
    report(
        sinew("dataset", "export", folder, "--episode", episode, "--frame", frame, "--output", output, "--json", *flags)
    )
    observation = read_json(output / "observation.json")
    np.testing.assert_array_equal(np.float32(observation["state"]), samples["state"][original])
    np.testing.assert_array_equal(np.load(output / "actions.npy")[0], samples["actions"][original, 0])
    image = np.array(Image.open(output / observation["images"][FRONT]))
    np.testing.assert_array_equal(image[::5, ::5], samples[FRONT][original])


def keep_rows(folder, kept):
    with edit_rows(folder / TABLE) as rows:
        rows[:] = [rows[i] | {"index": place} for place, i in enumerate(kept)]
    with edit_rows(folder / EPISODES) as episodes:
        for episode in episodes:
            episode["length"] = sum(row["episode_index"] == episode["episode_index"] for row in rows)
            episode["dataset_from_index"] = sum(row["episode_index"] < episode["episode_index"] for row in rows)
            episode["dataset_to_index"] = episode["dataset_from_index"] + episode["length"]


@pytest.mark.parametrize("jitter", [0, 0.003])
def test_trimmed_rows_take_the_frames_at_their_timestamps(tmp_path, jitter):
    folder = copy_dataset("v3.0-av1", tmp_path)
    keep_rows(folder, [*range(13), 16, 17, 20, 21])
    with edit_rows(folder / TABLE) as rows:
        for row in rows:
            row["timestamp"] += jitter
    assert "the frame at its timestamp" in warnings_of(folder)
    for frame, original in enumerate([16, 17, 20, 21]):
        assert_sample(folder, 2, frame, original, upstream="fails" if jitter else "agrees")


def test_a_video_at_twice_the_rate(tmp_path):
    folder = copy_dataset("v3.0-av1", tmp_path)
    keep_rows(folder, [0, 2, 4, 6, 8, 9, 11, *range(13, 26, 2)])
    with edit_json(folder / "meta/info.json") as info:
        info["fps"] = 15
    assert "13 frames for 7 rows" in warnings_of(folder)
    assert_sample(folder, 1, 1, 11)
    assert_sample(folder, 2, 6, 25)


@pytest.mark.parametrize(
    ("change", "upstream"),
    [
        (lambda row: row.update(timestamp=row["timestamp"] + 0.05), "fails"),
        (lambda row: row.update(timestamp=row["timestamp"] + 1 / 30), "takes another image"),
        (lambda row: row.update(timestamp=row["timestamp"] + 1.7e9), "fails"),
        (lambda row: row.update(timestamp=1.7e9), "fails"),
        (lambda row: row.update(timestamp=0.0), "takes another image"),
        (lambda row: row.update(timestamp=None if row["frame_index"] == 3 else row["timestamp"]), "agrees"),
        (lambda row: row.update(frame_index=row["index"] + 1), "agrees"),
        (lambda row: (row.pop("timestamp"), row.pop("frame_index")), "fails"),
    ],
)
def test_with_a_frame_for_each_row_the_clock_does_not_matter(tmp_path, change, upstream):
    folder = copy_dataset("v3.0-av1", tmp_path)
    with edit_rows(folder / TABLE) as rows:
        for row in rows:
            change(row)
    assert "at its timestamp" not in warnings_of(folder)
    assert_sample(folder, 0, 8, 8, upstream=upstream)
    assert_sample(folder, 2, 1, 14, upstream=upstream)


@pytest.mark.parametrize(
    ("dropped", "change"),
    [
        (15, lambda row: row.update(timestamp=row["timestamp"] + 1.7e9, frame_index=0)),
        (13, lambda row: row.update(timestamp=row["timestamp"] + 1.7e9)),
        (15, lambda row: row.pop("timestamp")),
    ],
)
def test_dropped_rows_without_usable_timestamps_are_refused(tmp_path, dropped, change):
    folder = copy_dataset("v3.0-av1", tmp_path)
    keep_rows(folder, [*range(dropped), *range(dropped + 3, 26)])
    with edit_rows(folder / TABLE) as rows:
        for row in rows:
            change(row)
    assert_refused(
        sinew("dataset", "export", folder, "--episode", 2, "--output", tmp_path / "out"), "rows were dropped"
    )


def test_an_episode_that_names_the_wrong_table(tmp_path):
    folder = copy_dataset("v3.0-av1", tmp_path)
    table = pq.read_table(folder / TABLE)
    pq.write_table(table[:13], folder / TABLE)
    pq.write_table(table[13:], folder / "data/chunk-000/file-001.parquet")
    assert "file-001.parquet: holds episode 2" in warnings_of(folder)
    assert_sample(folder, 2, 5, 18)


def test_isaac_groots_loader_needs_few_columns_and_no_version(tmp_path):
    folder = copy_dataset("v2.1-av1", tmp_path)
    groups = {kind: {"all": {"start": 0, "end": size}} for kind, size in {"state": 5, "action": 4}.items()}
    (folder / "meta/modality.json").write_text(json.dumps(groups | {"video": {"front": {}}}))
    (folder / "meta/stats.json").write_text("{}")
    with edit_json(folder / "meta/info.json") as info:
        del info["codebase_version"], info["fps"]
    with edit_rows(folder / "data/chunk-000/episode_000002.parquet") as rows:
        rows.pop()
        for row in rows:
            del row["frame_index"], row["timestamp"]
            row["episode_index"] = 0
    with edit_rows(folder / "data/chunk-000/episode_000001.parquet") as rows:
        rows.append(rows[-1])
    warnings = warnings_of(folder)
    assert ("has only 12 rows" in warnings, "has 5 rows, where meta/ says 4" in warnings) == (True, True)
    assert_sample(folder, 2, 11, 24, samples=read_tensors(DATASETS / "v2.1-av1.safetensors"))


def test_a_state_in_several_columns(tmp_path):
    folder = copy_dataset("v3.0-av1", tmp_path)
    with edit_rows(folder / TABLE) as rows:
        for row in rows:
            *row["joints"], row["gripper"] = row.pop("observation.state")
    with edit_json(folder / "meta/info.json") as info:
        del info["features"]["observation.state"]
        info["features"] |= {
            "gripper": {"dtype": "float32", "shape": [1]},
            "joints": {"dtype": "float32", "shape": [4]},
        }
    assert_sample(folder, 1, 2, 11, "--state-key", "joints,gripper", upstream="fails")
    assert_refused(sinew("dataset", "check", folder), "several with commas")
    assert_refused(sinew("dataset", "check", folder, "--state-key", "joints,joints"), "twice")


@pytest.mark.parametrize(
    "names",
    [
        [["a", "b", "c", "\x1b[2J"]],
        {"left": ["a", "b"], "right": ["c", "\x1b[2J"]},
        {"c": 2, "a": 0, "\x1b[2J": 3, "b": 1},
    ],
)
def test_nested_names_reach_the_terminal_as_text(tmp_path, names):
    folder = copy_dataset("v3.0-av1", tmp_path)
    with edit_rows(folder / TABLE) as rows:
        for row in rows:
            row["observation.state"].pop()
    with edit_json(folder / "meta/info.json") as info:
        info["features"]["action"]["names"], info["features"]["observation.state"]["shape"] = names, [4]
    printed = sinew("infer", "demo", "--dataset", folder, "--frames", 1).stdout
    assert [line.split()[1] for line in printed.splitlines()[3:7]] == ["a", "b", "c", "[2J"]


def test_a_cameras_name_reaches_the_terminal_as_text(tmp_path):
    folder = copy_dataset("v2.1-av1", tmp_path)
    with edit_json(folder / "meta/info.json") as info:
        info["features"]["\x1b[2J"] = info["features"][FRONT]
    for command in (["check"], ["export", "--output", tmp_path / "out"]):
        result = sinew("dataset", *command, folder)
        assert ("[2J" in result.stdout + result.stderr, "\x1b" in result.stdout + result.stderr) == (True, False)


@pytest.mark.parametrize(
    "mark",
    [
        {"info": {"is_depth_map": True}},
        {"info": {"video.is_depth_map": True}},
        {"video_info": {"video.is_depth_map": True}},
    ],
)
def test_depth_is_left_out(tmp_path, mark):
    run = Run(tmp_path / "run", dataset=copy_dataset("v3.0-av1", tmp_path))
    with edit_json(run.dataset / "meta/info.json") as info:
        info["features"][WRIST] |= mark
    result = run.attempt(1, "--dry-run")
    assert (report(result)["cameras"], "is a depth map, so it is left out" in result.stderr) == ([FRONT], True)
    assert "read as a colour image" in run.attempt(1, "--dry-run", "--cameras", WRIST).stderr


def test_lance_is_refused_by_name(tmp_path):
    folder = copy_dataset("v3.0-av1", tmp_path)
    with edit_json(folder / "meta/info.json") as info:
        info["storage_format"] = "lance"
    assert_refused(sinew("dataset", "check", folder), "not Lance storage")


def test_a_hub_id_downloads_only_the_chosen_episodes(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_LEROBOT_HOME", str(tmp_path / "recorded"))
    hub.datasets = {"me/old": DATASETS / "v2.1-av1", "me/many": DATASETS / "v3.0-h264-many-files"}
    assert report(sinew("dataset", "check", "me/old", "--episodes", 1, "--json"))["frames"] == 4
    assert [name[-10:] for name, _ in hub.downloads if "episode_" in name] == ["01.parquet", "000001.mp4"]
    expected = report(sinew("dataset", "check", hub.datasets["me/many"], "--json"))
    assert report(sinew("dataset", "check", "me/many", "--json")) == expected
    assert_refused(sinew("dataset", "check", "me/none"), "the hub has no dataset me/none")
    copy_dataset("v3.0-images", tmp_path / "recorded/me")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert report(sinew("dataset", "check", "me/many", "--json")) == expected
    assert report(sinew("dataset", "check", "me/v3.0-images", "--json"))["frames"] == 26


def test_an_export_replaces_only_an_export(tmp_path):
    (tmp_path / "observation.json").write_text(json.dumps({"prompt": "", "state": [], "images": {"a": "mine.png"}}))
    assert_refused(
        sinew("dataset", "export", DATASETS / "v3.0-av1", "--output", tmp_path), "not from an earlier export"
    )
    assert [file.name for file in tmp_path.iterdir()] == ["observation.json"]


def test_many_episodes_give_the_errors_of_each(tmp_path):
    report(sinew("dataset", "record", "--env", "tabletop", "--episodes", 3, "--output", tmp_path / "set", "--json"))
    command = ["infer", "demo", "--dataset", tmp_path / "set"]
    singles = [report(sinew(*command, "--episode", episode, "--json")) for episode in range(3)]
    result = report(sinew(*command, "--episodes", "all", "--plot", tmp_path / "worst.svg", "--json"))
    errors = [one["mean_squared_error"] for one in singles]
    assert [one["mean_squared_error"] for one in result["episodes"]] == errors
    assert result["mean_squared_error"] == pytest.approx(np.average(errors, weights=[one["frames"] for one in singles]))
    assert f"Episode {np.argmax(errors)}:" in (tmp_path / "worst.svg").read_text()
    assert "2 episodes" in sinew(*command, "--episodes", "0,2").stdout
