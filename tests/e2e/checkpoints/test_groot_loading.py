"""Finding a GR00T checkpoint's parts, and refusing what does not fit."""

import json
import math
import shutil

import numpy as np
import pytest
from PIL import Image

from e2e.support.common import (
    GROOT_REFERENCE,
    TOKENIZER,
    assert_refused,
    edit_json,
    edit_tensors,
    needs_reference,
    read_json,
    read_tensors,
    report,
    sinew,
    write_tensors,
)

IN_PACKAGE = "gr00t/model/modules/nvidia/Eagle-Block2A-2B-v2"
WEIGHTS = "model.safetensors"
ROBOT = ("processor_kwargs", "modality_configs", "libero_panda")


def test_embodiment_by_flag_by_observation_or_as_the_only_one(groot):
    groot.assert_matches("--embodiment", "LIBERO_PANDA")
    assert_refused(groot.run("--embodiment", "gr1"), "observation.json", '"libero_panda"', 'loaded for "gr1"')
    with edit_json(groot.observation) as observation:
        del observation["embodiment"]
    groot.assert_refused("--embodiment", "gr1, libero_panda")
    groot.assert_matches("--embodiment", "libero_panda")
    assert groot.info()["embodiments"] == ["gr1", "libero_panda", "behavior_r1_pro", "new_embodiment"]
    with edit_json(groot.checkpoint / "statistics.json") as statistics:
        for tag in statistics.keys() - {"libero_panda"}:
            del statistics[tag]
    groot.assert_matches()


def test_info(groot):
    info = groot.info("--embodiment", "gr1")
    assert (info["model"], info["horizon"], info["action_dim"], info["state_dim"]) == ("groot-n1.6", 16, 29, 29)
    assert [info["noise_rows"], info["noise_dim"]] == list(np.load(groot.folder / "noise.npy").shape)
    assert [group["size"] for group in info["action_groups"]] == [7, 7, 6, 6, 3]
    assert "left_arm 7" in sinew("info", groot.checkpoint, *groot.flags).stdout


@needs_reference
@pytest.mark.parametrize(
    ("tag", "sizes"), [("gr1", (1, 16, 29)), ("robocasa_panda_omron", (3, 16, 12)), ("behavior_r1_pro", (3, 32, 23))]
)
def test_the_real_checkpoints_files_with_only_a_tokenizer(tmp_path, no_isaac_groot, tag, sizes):
    real = GROOT_REFERENCE / "full-size"
    tokenizer = [real / "backbone" / name for name in ("vocab.json", "merges.txt", "tokenizer_config.json")]
    for file in [*real.glob("*.json"), *tokenizer]:
        shutil.copyfile(file, tmp_path / file.name)
    header, end = {}, 0
    for name, tensor in read_json(real / "tensors.json").items():
        start, end = end, end + 2 * math.prod(tensor["shape"])
        header[name] = tensor | {"data_offsets": [start, end]}
    with (tmp_path / WEIGHTS).open("wb") as file:  # Sparse, since `info` reads no weight.
        text = json.dumps(header).encode()
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + end)
    info = report(sinew("info", tmp_path, "--embodiment", tag, "--json"))
    assert (len(info["cameras"]), info["horizon"], info["action_dim"]) == sizes
    assert (info["noise_rows"], info["noise_dim"], info["steps"]) == (50, 128, 4)
    assert [part["layers"] for part in info["parts"].values()] == [27, 16, 32]
    assert any("16 vision heads" in line for line in info["assumptions"])


def test_the_image_pipeline_is_a_guess_until_it_is_named(groot):
    assert "--preprocessing groot-no-letterbox" in groot.assert_matches().stderr
    # This case's prompt is empty, of which a guard would warn.
    assert groot.assert_matches("--preprocessing", "groot-letterbox", "--guards", "off").stderr == ""
    assert_refused(groot.run("--preprocessing", "groot-no-letterbox"), "observation.json", "same shape")
    assert_refused(groot.run("--preprocessing", "openpi"), "groot-letterbox")


@pytest.mark.parametrize("file", ["config.json", "processor_config.json"])
def test_a_saved_choice_of_letterboxing_is_followed(groot_case, file):
    case = groot_case("no-letterbox-wide")
    case.flags = case.flags[:2]
    for letterboxes in (False, True):
        with edit_json(case.checkpoint / file) as config:
            config.get("processor_kwargs", config)["letter_box_transform"] = letterboxes
        case.assert_differs() if letterboxes else case.assert_matches()
        assert case.run().stderr == ""
    case.assert_matches("--preprocessing", "groot-no-letterbox")


def test_nan_in_the_statistics_matters_only_where_it_is_used(groot):
    with edit_json(groot.checkpoint / "statistics.json") as statistics:
        statistics['NaN "quoted" -Infinity'] = [-np.inf, np.inf]
        statistics["libero_panda"]["state"]["tool"]["std"][0] = np.nan
    groot.assert_matches()
    with edit_json(groot.checkpoint / "statistics.json") as statistics:
        statistics["libero_panda"]["state"]["tool"]["q01"][0] = np.nan
    groot.assert_refused("statistics.json", "tool.q01[0]")


@pytest.mark.parametrize(
    ("name", "settings"),
    [("chat_template", {"chat_template": "{{ text }}"}), ("preprocessor_config", {"image_mean": [0, 0, 0]})],
)
def test_backbone_with_other_processing(groot, name, settings):
    (groot.folder / f"backbone/{name}.json").write_text(json.dumps(settings))
    groot.assert_refused(f"{name}.json")


def test_longest_image_without_letterboxing(groot_case):
    case = groot_case("no-letterbox-wide")
    (file,) = read_json(case.observation)["images"].values()
    Image.new("RGB", (90, 30)).save(case.folder / file)
    assert case.actions().shape == (16, 29)
    Image.new("RGB", (91, 30)).save(case.folder / file)
    case.assert_refused("observation.json", "at most 3 times")


def test_state_as_one_list_or_in_groups_of_any_order(groot):
    state = read_json(groot.observation)["state"]
    for form in (dict(reversed(state.items())), state["tool"] + state["fingers"]):
        with edit_json(groot.observation) as observation:
            observation["state"] = form
        groot.assert_matches()


@pytest.mark.parametrize(
    ("change", "phrases"),
    [
        (lambda o: o["state"].pop("tool"), ['lacks the group "tool"']),
        (lambda o: o["state"].update(wrist=[1]), ['"wrist"', "tool, fingers"]),
        (lambda o: o["state"].update(fingers=1), ['"state.fingers" has 1 values', "expects 2"]),
        (lambda o: o["images"].pop("hand"), ['lacks the camera "hand"']),
        (lambda o: o.pop("prompt"), ['"prompt" is missing']),
        (lambda o: o.update(prompt="7" * 600), ["limit of 512"]),
    ],
)
def test_bad_observation(groot, change, phrases):
    with edit_json(groot.observation) as observation:
        change(observation)
    groot.assert_refused("observation.json", *phrases)


@pytest.mark.parametrize("mark", ["<IMG_CONTEXT>", "<image-1>"])
def test_raw_prompt_cannot_pass_for_an_image(groot_case, mark):
    case = groot_case("raw-prompt-absolute")
    with edit_json(case.observation) as observation:
        observation["prompt"] = f"go {mark}"
    case.assert_refused("observation.json", mark)


def test_pose_that_is_no_rotation(groot_case):
    case = groot_case("end-effectors")
    with edit_json(case.observation) as observation:
        name = next(name for name, values in observation["state"].items() if len(values) == 9)
        observation["state"][name] = [0] * 9
    case.assert_refused(f"state.{name}", "not a pose")


@pytest.mark.parametrize("place", ["checkpoint", "pythonpath", "installed", "editable", "checkout", "tokenizer"])
def test_where_the_backbone_is_found(groot, place, tmp_path, monkeypatch, no_isaac_groot):
    site, checkout = tmp_path / "venv/lib/python3.10/site-packages", tmp_path / "my checkout"
    homes = {"checkpoint": groot.checkpoint / "backbone", "installed": site / IN_PACKAGE}
    shutil.copytree(groot.folder / "backbone", homes.get(place, checkout / IN_PACKAGE))
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "venv"))
    if place == "pythonpath":
        monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{checkout}")
    if place == "editable":
        (site / "gr00t-0.1.0.dist-info").mkdir(parents=True)
        (site / "gr00t-0.1.0.dist-info/direct_url.json").write_text(json.dumps({"url": checkout.as_uri()}))
    flags = {"checkout": ["--backbone", checkout], "tokenizer": ["--tokenizer", checkout / IN_PACKAGE]}
    groot.flags = flags.get(place, [])
    groot.assert_matches()


def test_no_backbone(groot, no_isaac_groot):
    groot.flags = []
    groot.assert_refused("--backbone", IN_PACKAGE, "vocab.json", "merges.txt")
    assert groot.info()["tokenizer"] is None
    assert_refused(groot.run("--backbone", groot.folder), IN_PACKAGE)


def test_another_models_backbone_or_tokenizer(groot):
    assert_refused(groot.run("--tokenizer", TOKENIZER), "tokenizer.json", "not a tokenizer of this model's kind")
    (groot.folder / "backbone/config.json").rename(groot.folder / "aside.json")
    groot.assert_refused("vocab.json", "151669", "--backbone")


def test_fine_tunes_folders(groot, tmp_path):
    with edit_tensors(groot.checkpoint / WEIGHTS) as tensors:
        tensors["action_head.mask_token"] = np.ones((1, 1, 4), np.float32)
    run = tmp_path / "run"
    (run / "checkpoint-900").mkdir(parents=True)
    (run / "checkpoint-900/config.json").write_text("{}")
    groot.checkpoint = groot.checkpoint.rename(run / "checkpoint-1000")
    (groot.checkpoint / "processor").mkdir()
    (groot.checkpoint / "embodiment_id.json").unlink()  # libero_panda has an id of Isaac-GR00T's own.
    for name in ("processor_config.json", "statistics.json"):
        (groot.checkpoint / name).rename(groot.checkpoint / "processor" / name)
    groot.checkpoint = run
    groot.assert_matches()


def test_other_embodiments_and_unused_heads_are_never_read(groot):
    not_a_number = 0x7FC0
    with edit_tensors(groot.checkpoint / WEIGHTS) as tensors:
        for name, tensor in tensors.items():
            if name.endswith((".W", ".b")):
                tensor[np.arange(len(tensor)) != 2] = not_a_number
            if ".lm_head." in name or ".head." in name:
                tensor[...] = not_a_number
    groot.assert_matches()


def test_clipping_does_not_hide_an_infinity(groot):
    with edit_tensors(groot.checkpoint / WEIGHTS) as tensors:
        tensors["action_head.action_decoder.layer2.b"][2, 0] = 0x7F80
    assert_refused(groot.run("--steps", 1), "not finite")


@pytest.mark.parametrize(
    ("file", "path", "value", "phrase"),
    [
        ("checkpoint/config.json", ["model_type"], "gr00t_n1_5", "N1.6"),
        ("checkpoint/config.json", ["attn_window"], 4, "unknown option"),
        ("checkpoint/config.json", ["diffusion_model_cfg", "positional_embeddings"], "sinusoidal", "null"),
        ("checkpoint/config.json", ["diffusion_model_cfg", "activation_fn"], "geglu", "unknown option"),
        ("checkpoint/embodiment_id.json", ["libero_panda"], -1, "libero_panda"),
        ("checkpoint/processor_config.json", ["processor_kwargs", "use_albumentations"], False, "image pipeline"),
        ("checkpoint/processor_config.json", ["processor_kwargs", "crop_fraction"], 0, "fraction"),
        ("checkpoint/processor_config.json", [*ROBOT, "video", "delta_indices"], [-1, 0], "history"),
        ("checkpoint/processor_config.json", [*ROBOT, "action", "delta_indices"], [0] * 99, "action_horizon"),
        ("checkpoint/processor_config.json", [*ROBOT, "state", "modality_keys"], ["tool", "tool"], "twice"),
        ("checkpoint/statistics.json", ["libero_panda", "action", "grip", "q99"], [1, 2], "has 2 values"),
        ("checkpoint/statistics.json", ["libero_panda", "state", "tool"], None, "tool"),
        ("backbone/config.json", ["vision_config", "use_rope"], True, "does not support"),
        ("backbone/config.json", ["vision_config", "hidden_size"], 1152, "--backbone"),
        ("backbone/tokenizer_config.json", ["add_prefix_space"], True, "add_prefix_space"),
    ],
)
def test_setting_is_refused(groot, file, path, value, phrase):
    with edit_json(groot.folder / file) as settings:
        for key in path[:-1]:
            settings = settings[key]
        settings[path[-1]] = value
    groot.assert_refused(file, phrase)


def test_each_file_missing_or_cut_off(groot):
    for file in [*groot.checkpoint.iterdir(), *(groot.folder / "backbone").iterdir()]:
        whole = file.read_bytes()
        file.write_bytes(whole[: whole.rfind(b"\n", 0, len(whole) // 2) + 1])
        groot.assert_refused(file.name)
        file.unlink()
        if file.name != "embodiment_id.json" and file != groot.folder / "backbone/config.json":
            groot.assert_refused(file.name)
        file.write_bytes(whole)


def test_no_change_of_shape_gets_past_the_checks(groot):
    tensors = read_tensors(groot.checkpoint / WEIGHTS)
    unused = (".lm_head.", ".head.", "action_head.position_embedding")
    names = [n for n in tensors if not any(part in n for part in (*unused, *(f"s.{i}." for i in range(1, 9))))]
    assert len(names) > 50
    for name in names:
        write_tensors(groot.checkpoint / WEIGHTS, tensors | {name: tensors[name][..., :-1]})
        assert_refused(sinew("info", groot.checkpoint, *groot.flags))
