"""Sinew's actions against those of LeRobot and openpi."""

import numpy as np
import pytest

from e2e.support.common import (
    EXAMPLE,
    FIXTURES,
    OPENPI,
    REFERENCE,
    REFERENCE_NAMES,
    RELEASES,
    TOKENIZER,
    Case,
    edit_json,
    fixture_case,
    needs_reference,
    read_json,
    report,
    sinew,
)


def reference(model, name):
    case = Case(REFERENCE / model / "cases" / name, REFERENCE / model / "checkpoint")
    return pytest.param(case, id=f"reference-{model}-{name}", marks=needs_reference)


def bundled(folder):
    return pytest.param(fixture_case(folder), id=folder.name)


every_case = pytest.mark.parametrize(
    "case",
    [reference(model, name) for model in ("pi0", "pi05") for name in REFERENCE_NAMES]
    + [bundled(folder) for folder in [EXAMPLE, *sorted(FIXTURES.glob("pi0*/"))]],
)


@pytest.fixture(scope="module")
def build():
    return report(sinew("info", EXAMPLE / "checkpoint", "--json"))


@every_case
def test_each_instruction_set_and_thread_count(case, build):
    assert build["simd"]
    for simd in build["simd"]:
        outputs = {case.assert_matches("--simd", simd, "--threads", threads).stdout for threads in (1, 2, 3)}
        assert len(outputs) == 1


@every_case
def test_each_pass_off_and_all_off(case, build):
    assert len(build["passes"]) == 10
    for names in [*build["passes"], ",".join(build["passes"])]:
        case.assert_matches("--disable-pass", names)


@every_case
def test_sentencepiece_model(case):
    Case(case.folder, case.checkpoint, ["--tokenizer", TOKENIZER / "tokenizer.model"]).assert_matches()


@pytest.mark.parametrize("tokenizer", ["tokenizer.json", "tokenizer.model"])
@pytest.mark.parametrize("case", [bundled(folder) for folder in sorted([*OPENPI.glob("*-pi0*"), *RELEASES.iterdir()])])
def test_other_layouts_and_profiles(case, tokenizer):
    case = Case(case.folder, case.checkpoint, ["--tokenizer", TOKENIZER / tokenizer, *case.flags[2:]])
    assert report(case.assert_matches())["tokens"] == read_json(case.folder / "upstream.json")["tokens"]


@pytest.mark.parametrize("name", ["jax-pi0-lora", "jax-pi05-libero"])
def test_deferred_weights_with_each_pass_off(name, build):
    for names in [*build["passes"], ",".join(build["passes"])]:
        fixture_case(OPENPI / name).assert_matches("--disable-pass", names)


def test_steps_flag_overrides_the_checkpoint(pi05):
    with edit_json(pi05.checkpoint / "config.json") as config:
        config["num_inference_steps"] = 2
    assert np.abs(pi05.actions() - np.load(pi05.folder / "actions.npy")).max() > 0.01
    pi05.assert_matches("--steps", 10)
