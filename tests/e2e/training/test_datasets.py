"""`sinew dataset` and `sinew infer --dataset`. tests/unit/datasets compares every sample with LeRobot's."""

import json
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from e2e.support.common import (
    EXAMPLE,
    FIXTURES,
    ROOT,
    TOKENIZER,
    assert_refused,
    edit_json,
    read_json,
    read_tensors,
    report,
    sinew,
)
from e2e.support.datasets import (
    DATASETS,
    EPISODES,
    FRONT,
    TABLE,
    WRIST,
    contents,
    copy_dataset,
    edit_rows,
    write_episode,
)

VIDEO = f"videos/{FRONT}/chunk-000/file-000.mp4"


def check(folder, *flags):
    result = sinew("dataset", "check", folder, "--json", *flags)
    found = json.loads(result.stdout or pytest.fail(result.stderr))
    assert result.returncode == (0 if found["passed"] else 1)
    return found


def test_a_sound_dataset_has_numpys_statistics():
    found = check(DATASETS / "v3.0-av1", "--every-frame")
    assert (found["passed"], found["findings"], found["episodes"], found["frames"]) == (True, [], 3, 26)
    states = read_tensors(DATASETS / "v3.0-av1.safetensors")["state"]
    for name, expected in {"q01": np.percentile(states, 1, axis=0), "std": states.std(0), "max": states.max(0)}.items():
        np.testing.assert_allclose(found["statistics"]["state"][name], expected, rtol=1e-5)
    assert "PASS" in sinew("dataset", "check", DATASETS / "v2.1-images").stdout


def test_export(tmp_path):
    report(
        sinew(
            "dataset",
            "export",
            DATASETS / "v2.1-av1",
            "--episode",
            1,
            "--frame",
            2,
            "--horizon",
            6,
            "--output",
            tmp_path,
            "--json",
        )
    )
    expected = {name: tensor[9 + 2] for name, tensor in read_tensors(DATASETS / "v2.1-av1.safetensors").items()}
    observation = read_json(tmp_path / "observation.json")
    assert observation["prompt"] == read_json(DATASETS / "prompts.json")[9 + 2]
    np.testing.assert_array_equal(np.float32(observation["state"]), expected["state"])
    np.testing.assert_array_equal(np.load(tmp_path / "actions.npy"), expected["actions"])
    for camera in (FRONT, WRIST):
        np.testing.assert_array_equal(
            np.array(Image.open(tmp_path / observation["images"][camera]))[::5, ::5], expected[camera]
        )
    assert_refused(
        sinew("dataset", "export", DATASETS / "v2.1-av1", "--frame", 9, "--output", tmp_path), "frames 0 to 8"
    )


def in_rows(file, change):
    def damage(folder):
        with edit_rows(folder / file) as rows:
            change(rows)

    return damage


def add_to(row, key, amount):
    return lambda rows: rows[row].update({key: rows[row][key] + amount})


def cut(file, share):
    return lambda folder: (folder / file).write_bytes(
        (whole := (folder / file).read_bytes())[: int(len(whole) * share)]
    )


FROM = f"videos/{FRONT}/from_timestamp"


@pytest.mark.parametrize(
    ("damage", "severity", "episodes", "phrase"),
    [
        (
            in_rows(TABLE, lambda rows: rows.pop(10)),
            "error",
            [1],
            "missing frames: 3 rows, where meta/ says 4",
        ),
        (in_rows(TABLE, lambda rows: rows.pop()), "error", [2], "12 rows, where meta/ says 13"),
        (in_rows(TABLE, lambda rows: rows.insert(2, rows.pop(9))), "error", [0, 1], "interrupted by another"),
        (
            in_rows(TABLE, add_to(20, "timestamp", 0.003)),
            "warning",
            [],
            "drifting timestamps, off by 0.003 s at frame 7",
        ),
        (in_rows(TABLE, add_to(8, "timestamp", 0.2)), "warning", [], "off by 0.2 s at frame 8"),
        (in_rows(TABLE, add_to(5, "frame_index", -3)), "error", [0], "out of order: frame 2 follows 4"),
        (in_rows(TABLE, add_to(3, "task_index", 7)), "error", [0], "unknown task 7 at frame 3"),
        (
            in_rows(TABLE, lambda rows: rows[12].update(action=[0, 1, np.nan, 2])),
            "error",
            [1],
            "nan in action[2] at frame 3",
        ),
        (
            in_rows(TABLE, lambda rows: rows[12].update(action=[0.0])),
            "error",
            [0, 1, 2],
            '"action" has rows of unequal',
        ),
        (
            in_rows(TABLE, lambda rows: [row.pop("task_index") for row in rows]),
            "error",
            [0, 1, 2],
            'no column "task_index"',
        ),
        (in_rows(EPISODES, add_to(2, FROM, -0.004)), "warning", [], "drifting timestamps, off by 0.004"),
        (in_rows(EPISODES, add_to(2, FROM, 460)), "error", [2], "but the nearest frame is at 0.8333 s"),
        (in_rows(EPISODES, add_to(2, FROM, 2 / 30)), "error", [2], "it needs 13 frames, but the video has 11"),
        (in_rows(EPISODES, add_to(1, FROM, -2 / 30)), "error", [1], "2 frames before the episode before it ends"),
        (in_rows(EPISODES, add_to(1, FROM, np.nan)), "error", [1], "the timestamp nan"),
        (cut(TABLE, 0.5), "error", [0, 1, 2], "file-000.parquet: "),
        (cut(VIDEO, 0.95), "error", [2], "the file is cut off"),
        (cut(VIDEO, 0.01), "error", [0, 1, 2], "file-000.mp4: "),
        (lambda folder: (folder / VIDEO).unlink(), "error", [0, 1, 2], "file-000.mp4: is missing"),
        (
            lambda folder: (folder / VIDEO).write_text("version https://git-lfs.github.com"),
            "error",
            [0, 1, 2],
            "git lfs pull",
        ),
        (
            lambda folder: (folder / VIDEO).write_text("ffconcat version 1.0\nfile other.mp4"),
            "error",
            [0, 1, 2],
            "as MP4",
        ),
    ],
)
def test_faults_are_found(damage, severity, episodes, phrase, tmp_path):
    folder = copy_dataset("v3.0-av1", tmp_path)
    damage(folder)
    found = check(folder)
    assert (found["faulty_episodes"], found["passed"]) == (episodes, not episodes)
    assert any(phrase in one["message"] and one["severity"] == severity for one in found["findings"]), found["findings"]


def test_a_late_episode_is_read_by_index_though_its_time_has_drifted(tmp_path):
    folder = copy_dataset("v3.0-av1", tmp_path)
    in_rows(EPISODES, add_to(2, FROM, 0.012))(folder)
    in_rows(TABLE, add_to(20, "timestamp", 0.012))(folder)
    result = sinew("dataset", "export", folder, "--episode", 2, "--frame", 7, "--output", tmp_path)
    assert "drifting timestamps" in result.stderr
    image = np.array(Image.open(tmp_path / f"1-{FRONT}.png"))
    np.testing.assert_array_equal(image[::5, ::5], read_tensors(DATASETS / "v3.0-av1.safetensors")[FRONT][20])


def test_videos_that_were_cut_or_have_another_rate(tmp_path):
    folder = copy_dataset("v2.1-av1", tmp_path)
    short, long = (folder / f"videos/chunk-000/{FRONT}/episode_00000{episode}.mp4" for episode in (0, 2))
    ffmpeg = [ROOT / ".deps/data/bin/ffmpeg", "-v", "error", "-y"]
    # Frame 3 needs the one before it, which stays in the file, hidden.
    subprocess.run([*ffmpeg, "-ss", "0.1", "-i", long, "-c", "copy", short], check=True)
    assert sinew("dataset", "export", folder, "--output", tmp_path).returncode == 0
    image = np.array(Image.open(tmp_path / f"1-{FRONT}.png"))
    np.testing.assert_array_equal(image[::5, ::5], read_tensors(DATASETS / "v2.1-av1.safetensors")[FRONT][13 + 3])
    subprocess.run([*ffmpeg, "-itsscale", "0.5", "-i", long, "-c", "copy", short], check=True)
    assert "the video's rate is not the dataset's" in check(folder)["findings"][0]["message"]
    assert_refused(sinew("dataset", "export", folder, "--output", folder), "lies in the dataset")


def test_damaged_images_are_found(tmp_path):
    folder = copy_dataset("v3.0-images", tmp_path)
    with edit_rows(folder / TABLE) as rows:
        rows[2]["image"]["bytes"] = rows[2]["image"]["bytes"][:60]
        rows[-1]["wrist_image"] = None
    assert check(folder)["faulty_episodes"] == [2]
    first, second = (one["message"] for one in check(folder, "--every-frame")["findings"])
    assert ("episode 0 frame 2" in first, "the image is missing" in second) == (True, True)
    assert check(folder, "--every-frame", "--episodes", "0-1", "--skip-episodes", 0)["passed"]


def test_near_constant_dimensions(tmp_path):
    actions = np.random.default_rng(0).normal(size=(300, 4)) * [1, 1e-6, 0, 1e-2] + [0, 0.4, 0, 0]
    actions[7, 3] = 9
    found = check(write_episode(tmp_path, "go", actions[:, :1], actions, {}))
    assert [one["message"].split()[0] for one in found["findings"]] == ["action[1]", "action[2]", "action[3]"]
    assert ({one["kind"] for one in found["findings"]}, found["passed"]) == ({"near-constant"}, True)


@pytest.mark.parametrize(
    ("change", "flags", "phrase"),
    [
        ({"codebase_version": "v1.6"}, [], "reads v2.0, v2.1 and v3.0"),
        ({"fps": 0}, [], '"fps" must be'),
        ({"data_path": "../{episode_index}"}, [], "outside the dataset"),
        ({"video_path": "{video_key.__class__}"}, [], "unknown field"),
        ({"data_path": "{episode_index:0999999999d}"}, [], "unknown field"),
        ({"features": {}}, [], "name one with --state-key"),
        ({"features": {FRONT: {"dtype": "Video", "shape": [8, 8, 3]}}}, [], 'must be "video" or "image"'),
        ({}, ["--action-key", FRONT], "must be 1 to 1024 numbers"),
        ({}, ["--cameras", "top"], f"it has {FRONT}, {WRIST}"),
        ({}, ["--episodes", "1-9"], "has no episode 9"),
        ({}, ["--episodes", "1;2"], "must be like"),
        ({}, ["--skip-episodes", "0-2"], "leaves no episode"),
    ],
)
def test_refusals(change, flags, phrase, tmp_path):
    folder = copy_dataset("v2.1-av1", tmp_path)
    with edit_json(folder / "meta/info.json") as info:
        info |= change
    assert_refused(sinew("dataset", "check", folder, *flags), phrase)


def test_only_datasets_need_the_readers(pi05, tmp_path, monkeypatch):
    assert_refused(sinew("dataset", "check", tmp_path), "no meta/info.json")
    monkeypatch.setenv("SINEW_DATA", str(tmp_path))
    assert_refused(sinew("dataset", "check", DATASETS / "v2.1-av1"), "sinew build-data")
    pi05.assert_matches()


def episode_of(case, folder, actions, names=None):
    observation = read_json(case.observation)
    images = {(names or {}).get(key, key): case.folder / file for key, file in observation["images"].items()}
    state = observation["state"]
    state = np.concatenate(list(state.values())[::-1]) if isinstance(state, dict) else state
    return write_episode(folder, observation["prompt"], state, actions, images)


def test_a_policy_follows_an_episode(pi05, tmp_path):
    with edit_json(pi05.checkpoint / "config.json") as config:
        config["n_action_steps"] = 8
    recorded = np.float32(np.random.default_rng(0).normal(size=(19, pi05.expected.shape[1])))
    folder = episode_of(pi05, tmp_path / "dataset", recorded, {FRONT: "front"})
    with edit_json(folder / "meta/info.json") as info:
        info["features"]["action"]["names"] = ["<script>&", *"abcdef"][: recorded.shape[1]]
    before = contents(folder)
    flags = [
        "--dataset",
        folder,
        "--seed",
        4,
        "--plot",
        tmp_path / "plot.svg",
        "--output",
        tmp_path / "actions.npy",
        "--json",
    ]
    result = report(sinew("infer", pi05.checkpoint, *flags))
    expected = np.concatenate([pi05.actions("--seed", seed)[:8] for seed in (4, 5, 6)])[:19]
    np.testing.assert_array_equal(np.load(tmp_path / "actions.npy"), expected)
    np.testing.assert_array_equal(np.float32(result["recorded"]), recorded)
    assert result["mean_squared_error"] == pytest.approx(np.square(expected - recorded).mean())
    assert result["mean_absolute_errors"] == pytest.approx(np.abs(expected - recorded).mean(0))
    plot = ElementTree.parse(tmp_path / "plot.svg")
    assert len(plot.findall(".//{*}polyline")) == 4 * recorded.shape[1]
    assert "<script>&" in [text.text for text in plot.findall(".//{*}text")]
    assert contents(folder) == before


def test_groot_finds_its_groups_by_the_modality_file(groot, tmp_path):
    observation, about = (
        read_json(groot.observation),
        groot.info("--observation", groot.observation, "--images", tmp_path),
    )
    expected = groot.actions("--seed", 0)
    # The dataset has both kinds of groups in the reverse order.
    modality = {"video": {key: {"original_key": f"camera{i}"} for i, key in enumerate(observation["images"])}}
    for kind in ("state", "action"):
        names = list(observation["state"]) if kind == "state" else [group["name"] for group in about["action_groups"]]
        sizes = {group["name"]: group["size"] for group in about[f"{kind}_groups"]}
        ends = np.cumsum([sizes[name] for name in names[::-1]]).tolist()
        modality[kind] = {
            name: {"start": end - sizes[name], "end": end} for name, end in zip(names[::-1], ends, strict=True)
        }
    order = np.concatenate([range(*modality["action"][group["name"]].values()) for group in about["action_groups"]])
    cameras = {key: entry["original_key"] for key, entry in modality["video"].items()}
    folder = episode_of(groot, tmp_path / "dataset", expected[:, np.argsort(order)], cameras)
    flags = [
        "infer",
        groot.checkpoint,
        *groot.flags,
        "--embodiment",
        observation["embodiment"],
        "--dataset",
        folder,
        "--json",
    ]
    assert_refused(sinew(*flags), "modality.json: is missing")
    modality["annotation"] = {"human.action.task_description": {"original_key": "task_index"}}
    (folder / "meta/modality.json").write_text(json.dumps(modality))
    result = report(sinew(*flags))
    assert (result["frames"], result["mean_squared_error"]) == (len(expected), 0)

    # Isaac-GR00T's loader matches cameras of other names by position, and takes a column's width from its rows.
    modality["video"] = {f"other {name}": entry for name, entry in modality["video"].items()}
    (folder / "meta/modality.json").write_text(json.dumps(modality))
    with edit_json(folder / "meta/info.json") as info:
        del info["features"]["action"]
    result = sinew(*flags)
    assert (report(result)["mean_squared_error"], "matched by position" in result.stderr) == (0, True)

    parts = [{"start": 0, "end": 0, "text": "over"}, {"start": 1, "end": 2, "text": "lift"}]
    line = {"episode_index": 0, "length": len(expected), "tasks": ["stack", "pile"], "sub_tasks": parts}
    (folder / "meta/episodes.jsonl").write_text(json.dumps(line))
    for key, prompt in [("task", "stack"), ("sub_task", "lift")]:
        with edit_json(groot.checkpoint / "processor_config.json") as config:
            modalities = config["processor_kwargs"]["modality_configs"][observation["embodiment"]]
            modalities["language"]["modality_keys"] = [key]
        assert report(sinew(*flags))["prompt"] == prompt


def test_a_dataset_that_does_not_fit_the_policy(pi05, tmp_path):
    run = ["infer", EXAMPLE / "checkpoint", "--dataset"]
    assert_refused(sinew(*run, DATASETS / "v3.0-av1"), '"observation.state" has 5 values, but the policy has')
    folder = episode_of(pi05, tmp_path / "dataset", pi05.expected[:2], {FRONT: "b", WRIST: "a"})
    assert_refused(sinew(*run, folder), "give the dataset's in that order with --cameras")
    actions = report(sinew(*run, folder, "--cameras", "b,a", "--frames", 1, "--json"))["actions"]
    np.testing.assert_array_equal(np.float32(actions), pi05.actions("--seed", 0)[:1])
    assert_refused(sinew(*run, folder, "--episode", 1), "has no episode 1")
    assert_refused(sinew(*run[:2]), "--observation is required")


def test_a_dry_run_needs_no_pytorch_and_no_statistics(tmp_path, monkeypatch):
    monkeypatch.setenv("SINEW_TORCH", str(tmp_path))
    base = shutil.copytree(FIXTURES / "pi0-relative-min-max/checkpoint", tmp_path / "base")
    for file in base.glob("policy_*"):
        file.unlink()
    folder = copy_dataset("v2.1-images", tmp_path)
    flags = [
        "train",
        base,
        "--tokenizer",
        TOKENIZER,
        "--dataset",
        folder,
        "--output",
        tmp_path / "run",
        "--train-steps",
        9,
    ]
    result = report(sinew(*flags, "--dry-run", "--augment", "--normalize-by", "dataset", "--json"))
    assert (result["frames"], result["cameras"], (tmp_path / "run").exists()) == (26, ["image", "wrist_image"], False)
    assert_refused(sinew(*flags, "--dry-run", "--normalize-by", "checkpoint"), "has no statistics")
    in_rows("data/chunk-000/episode_000001.parquet", lambda rows: rows.pop())(folder)
    assert_refused(sinew(*flags, "--dry-run"), "missing frames", "--skip-episodes 1 ")
    assert report(sinew(*flags, "--dry-run", "--skip-episodes", 1, "--json"))["frames"] == 22
