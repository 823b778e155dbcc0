import re

import numpy as np
import pytest

from support import ROOT, TOKENIZER, assert_refused, edit_json, read_json

DROID = {
    "cameras": ["observation/exterior_image_1_left", "observation/wrist_image_left"],
    "state": [{"key": "observation/joint_position", "size": 7}, {"key": "observation/gripper_position", "size": 1}],
    "action_dim": 8,
    "horizon": 16,
    "delta": [True] * 7 + [False],
}


def test_whole_file_given_or_in_the_checkpoint(saved):
    case = saved("jax-pi05-droid-joints")
    case.use_robot(**DROID)
    assert case.assert_matches().stderr == ""
    (case.folder / "robot.json").rename(case.checkpoint / "robot.json")
    case.flags = ["--tokenizer", TOKENIZER]
    with edit_json(case.observation) as observation:  # DROID's client sends the gripper as one number.
        observation["state"]["observation/gripper_position"] = observation["state"]["observation/gripper_position"][0]
    assert case.assert_matches().stderr == ""


def test_keys_overrule_the_preset_and_null_takes_one_back(saved):
    case = saved("jax-pi05-droid")
    case.use_robot(preset="pi05_full_droid_finetune", horizon=15, delta=None)
    case.assert_matches()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("jax-pi05-droid", {"prompt": "plain"}),
        ("jax-pi05-droid", {"normalization": "mean_std"}),
        ("jax-pi05-droid", {"max_tokens": 10}),
        ("jax-pi05-droid", {"cameras": DROID["cameras"][::-1]}),
        ("jax-pi0-aloha", {"aloha": "old"}),
        ("jax-pi0-aloha", {"default_prompt": "wave"}),
        ("jax-pi0-lora", {"lora_scale": 2}),
    ],
)
def test_each_key_has_an_effect(saved, name, change):
    case = saved(name)
    case.use_robot(preset=case.flags[-1], **change)
    case.assert_differs()


def test_an_empty_prompt_is_not_an_absent_one(saved, tmp_path):
    case = saved("jax-pi0-aloha")
    with edit_json(case.observation) as observation:
        observation["prompt"] = ""
    assert case.inputs(tmp_path / "views")["prompt"] == "\n"


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"version": 2}, "upgrade"),
        ({"version": None}, "version"),
        ({"horizont": 3}, "horizon,"),
        ({"horizon": None}, '"horizon" is missing'),
        ({"preset": "pi05_droit"}, "pi05_droid"),
        ({"cameras": []}, "empty"),
        ({"cameras": ["a", "a"]}, "twice"),
        ({"optional_cameras": ["a"]}, '"cameras" does not'),
        ({"state": [{"key": "a", "size": 0}]}, "size"),
        ({"action_dim": 33}, "32"),
        ({"delta": [True]}, "has 1 entries"),
        ({"delta": [8] * 8}, "delta[0]"),
        ({"delta": [1] * 7 + [0]}, "true and false"),
        ({"prompt": "pick up the cup"}, "with_state"),
        ({"aloha": "current"}, "14"),
        ({"normalization": "minmax"}, "quantiles"),
    ],
)
def test_bad_file(saved, change, phrase):
    case = saved("jax-pi05-droid-joints")
    case.use_robot(**DROID | change)
    case.assert_refused("robot.json", phrase)


def test_lerobot_checkpoint_takes_only_what_it_does_not_say(pi05):
    assert_refused(pi05.run("--robot", "pi05_libero"), "pi05_libero", "may set only")
    state = read_json(pi05.observation)["state"]
    pi05.use_robot(delta=[True] + [False] * 6)
    np.testing.assert_allclose(pi05.actions(), pi05.expected + [state[0], *[0] * 6], atol=pi05.tolerance)


def test_the_documented_example(saved):
    case = saved("jax-pi05-droid-joints")
    examples = re.findall(r"```json\n(.*?)```", (ROOT / "docs/openpi.md").read_text(), re.DOTALL)
    assert examples
    case.use_robot()
    for example in examples:
        (case.folder / "robot.json").write_text(example)
        case.assert_matches()
