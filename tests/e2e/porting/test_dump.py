"""`--dump` on each back end, and `sinew verify --against lerobot`."""

import numpy as np
import pytest

from e2e.support.common import (
    EXAMPLE,
    FIXTURES,
    REFERENCE,
    ROOT,
    Case,
    assert_refused,
    diff,
    edit_tensors,
    fixture_case,
    needs_reference,
    read_json,
    read_tensors,
    report,
)
from e2e.support.torch_backend import needs_package, use_lowering
from e2e.support.training import Run, as_floats, torchrun

LEROBOT = ROOT / ".deps/lerobot/bin/python"
needs_lerobot = pytest.mark.skipif(not LEROBOT.is_file(), reason="`make test-lerobot` installs LeRobot")
LANGUAGE = "paligemma_with_expert.paligemma.model.language_model"
EXPERT = "paligemma_with_expert.gemma_expert.model"
VISION = "paligemma_with_expert.paligemma.model.vision_tower"


def dumped(case, folder, *flags):
    case.assert_matches("--dump", folder, "--dump-tensors", *flags)
    return folder


def entries_of(folder, step=0, rank=0):
    return read_json(folder / f"step{step}/rank{rank}/dump.json")["data"]


def tensor_of(folder, name, slot="0"):
    return np.load(folder / "step0/rank0/tensors" / entries_of(folder)[name]["output"][slot]["data_name"])


def spoil(checkpoint, module, value=None):
    with edit_tensors(checkpoint / "model.safetensors") as tensors:
        name = next(name for name in tensors if name.replace(".vision_model", "").endswith(f"{module}.weight"))
        tensors[name] = as_floats(tensors[name]).copy()
        tensors[name].reshape(-1)[::7] += 0.1 if value is None else value


@needs_reference
def test_the_dump_holds_what_lerobot_computed(tmp_path):
    case = Case(REFERENCE / "pi05/cases/two-cameras", REFERENCE / "pi05/checkpoint")
    folder, trace = dumped(case, tmp_path), read_tensors(case.folder / "trace.safetensors")
    velocities = [tensor_of(folder, f"action_out_proj.forward.{step}") for step in range(len(trace["velocities"]))]
    for own, name in [
        (tensor_of(folder, "prefix_embeddings.forward.0"), "prefix_embeddings"),
        (velocities, "velocities"),
    ]:
        np.testing.assert_allclose(np.squeeze(own), np.squeeze(trace[name]), atol=2e-4)
    np.testing.assert_array_equal(tensor_of(folder, "tokens.forward.0").ravel(), trace["tokens"].ravel())


def test_statistics_are_those_of_the_tensors(tmp_path):
    case = fixture_case(EXAMPLE)
    folder = dumped(case, tmp_path)
    case.assert_expected(tensor_of(folder, "actions.forward.0"))
    for name, entry in entries_of(folder).items():
        own, values = (
            entry["output"]["0"],
            np.float64(np.load(folder / "step0/rank0/tensors" / entry["output"]["0"]["data_name"])),
        )
        expected = [values.max(), values.min(), values.mean(), np.linalg.norm(values)]
        assert [own[key] for key in ("Max", "Min", "Mean", "Norm")] == pytest.approx(expected, rel=1e-9, abs=1e-12), (
            name
        )
        assert tuple(own["shape"]) == values.shape


@pytest.mark.parametrize(
    ("module", "operator"),
    [
        (f"{VISION}.encoder.layers.1.mlp.fc1", f"{VISION}.encoder.layers.1.mlp.fc1+activation"),
        (f"{VISION}.encoder.layers.0.layer_norm2", None),
        (f"{LANGUAGE}.layers.0.self_attn.k_proj", None),
        (f"{LANGUAGE}.layers.0.mlp.up_proj", f"{LANGUAGE}.layers.0.mlp.gate_proj*up_proj"),
        (f"{EXPERT}.layers.1.self_attn.o_proj", None),
        (f"{EXPERT}.layers.1.input_layernorm.dense", None),
        ("time_mlp_out", "time_mlp_out+activation"),
    ],
)
@pytest.mark.parametrize("flags", [[], ["--dump-tensors"]], ids=["statistics", "tensors"])
def test_a_changed_weight_is_found_in_its_module(module, operator, flags, pi05, tmp_path):
    pi05.assert_matches("--dump", tmp_path / "a", *flags)
    spoil(pi05.checkpoint, module)
    pi05.actions("--dump", tmp_path / "b", *flags)
    result = diff(tmp_path / "a", tmp_path / "b")
    assert (result["operator"], result["first_divergence"]) == (
        operator or module,
        f"{operator or module}.forward.0.output.0",
    )


def test_a_run_that_ends_in_nan_leaves_its_dump(pi05, tmp_path):
    dumped(pi05, tmp_path / "a")
    spoil(pi05.checkpoint, f"{EXPERT}.layers.0.mlp.down_proj", np.nan)
    assert pi05.run("--dump", tmp_path / "b").returncode == 2
    result = diff(tmp_path / "a", tmp_path / "b")
    assert (result["operator"], result["fault"]) == (
        f"{EXPERT}.layers.0.mlp.down_proj",
        "has NaN where none is expected",
    )


CASES = [fixture_case(EXAMPLE), fixture_case(FIXTURES / "pi0-relative-min-max"), "percentiles-unclipped"]


@pytest.mark.parametrize("case", CASES, indirect=True, ids=["pi05", "pi0", "groot"])
def test_no_alarm_for_other_arithmetic(case, tmp_path):
    expected = dumped(case, tmp_path / "f32")
    passes = "tiled-attention,rope,add-norm,sibling-linears,epilogues,dead-code"
    for name, flags in {
        "bf16": ["--precision", "bf16"],
        "int8": ["--precision", "int8"],
        "plain": ["--disable-pass", passes],
    }.items():
        case.actions("--dump", tmp_path / name, "--dump-tensors", *flags)
        result = diff(expected, tmp_path / name)
        assert result["verdict"] == "agree", (name, result["first_divergence"], result["fault"])
        assert len(result["tensors"]) > 100


@needs_package
@pytest.mark.parametrize(
    ("case", "lowering", "precision"),
    [(CASES[1], "npu", "f32"), (CASES[0], "cuda", "bf16"), (CASES[2], "plain", "f32")],
    indirect=["case"],
)
def test_the_torch_back_end_dumps_the_same(case, lowering, precision, tmp_path, monkeypatch):
    flags = ["--backend", "torch", "--device", use_lowering(lowering, monkeypatch), "--precision", precision]
    case.actions("--dump", tmp_path / "b", "--dump-tensors", *flags)
    result = diff(dumped(case, tmp_path / "a"), tmp_path / "b")
    assert (result["verdict"], result["precision"]) == ("agree", precision), (
        result["first_divergence"],
        result["fault"],
    )
    assert {name for name in entries_of(tmp_path / "a") if ".keys." not in name} <= entries_of(tmp_path / "b").keys()


def test_names_and_refusals(tmp_path):
    case = fixture_case(EXAMPLE)
    dumped(case, tmp_path / "a", "--dump-names", "*language_model.layers.?,tokens")
    assert list(entries_of(tmp_path / "a")) == ["tokens.forward.0", f"{LANGUAGE}.layers.0.forward.0"]
    assert_refused(case.run("--dump", tmp_path / "a"), "holds a dump already")
    assert_refused(case.run("--dump", tmp_path / "b", "--dump-names", "layers"), "matches no module")
    assert "nothing was dumped" in case.assert_matches("--dump", tmp_path / "c", "--dump-steps", 4).stderr
    fused = ["--dump-names", "*.mlp.fc1"]
    assert "the dump is empty" in case.assert_matches("--dump", tmp_path / "d", *fused).stderr
    assert not case.assert_matches("--dump", tmp_path / "e", *fused, "--disable-pass", "epilogues").stderr
    assert entries_of(tmp_path / "e")
    assert_refused(case.run("--dump-tensors"), "requires --dump")


@needs_package
def test_training_dumps_the_gradients_that_the_optimiser_gets(tmp_path, monkeypatch):
    use_lowering("plain", monkeypatch)
    flags = ["--batch-size", 2, "--dump-tensors", "--dump"]
    _, gradients = Run(tmp_path / "run").train_with_noise(3, 1, *flags, tmp_path / "a")
    for name, gradient in gradients.items():
        module, _, weight = name.rpartition(".")
        np.testing.assert_array_equal(tensor_of(tmp_path / "a", f"{module}.parameters_grad.0", weight), gradient)
    # A bias's gradient is the sum of the gradients of its module's rows.
    record = entries_of(tmp_path / "a")["action_out_proj.backward.0"]["input"]["0"]
    rows = np.load(tmp_path / "a/step0/rank0/tensors" / record["data_name"])
    np.testing.assert_allclose(rows.sum((0, 1)), gradients["action_out_proj.bias"].ravel(), atol=1e-6)

    Run(tmp_path / "again").train_with_noise(3, 1, "--recompute", *flags, tmp_path / "b")
    assert entries_of(tmp_path / "b").keys() == entries_of(tmp_path / "a").keys()
    assert diff(tmp_path / "a", tmp_path / "b")["verdict"] == "agree"


@needs_package
def test_training_dumps_the_chosen_steps_and_ranks(tmp_path, monkeypatch):
    use_lowering("plain", monkeypatch)
    flags = ["--dump", tmp_path / "a", "--dump-steps", 1, "--dump-ranks", 1, "--dump-names", "action_in_proj"]
    torchrun(Run(tmp_path / "run"), 3, "--batch-size", 1, "--accumulate", 2, *flags)
    assert len(list(tmp_path.rglob("dump.json"))) == 1
    calls = ["forward.0", "backward.0", "forward.1", "backward.1", "parameters_grad.0"]
    assert list(entries_of(tmp_path / "a", 1, 1)) == [f"action_in_proj.{call}" for call in calls]


def against_lerobot(case, *flags):
    return case.run("--against", "lerobot", "--python", LEROBOT, "--json", *flags, command="verify")


@needs_lerobot
@pytest.mark.parametrize("source", [EXAMPLE, FIXTURES / "pi0-relative-min-max"], ids=lambda path: path.name)
def test_lerobot_agrees_at_every_stage(source):
    result = report(against_lerobot(fixture_case(source)))
    names = [row["name"].partition(".forward")[0] for row in result["tensors"]]
    assert (result["verdict"], names[0], names[-1]) == ("agree", "pixels", "actions")
    assert {
        "tokens",
        f"{VISION}.encoder.layers.0",
        "prefix_embeddings",
        f"{LANGUAGE}.layers.0",
        f"{EXPERT}.layers.1",
    } <= set(names)


@needs_lerobot
def test_lerobot_borrows_the_tokens_of_a_bare_sentencepiece_model():
    result = against_lerobot(Case(EXAMPLE, EXAMPLE / "checkpoint", []))
    assert (report(result)["verdict"], "LeRobot gets Sinew's tokens" in result.stderr) == ("agree", True)


@needs_lerobot
def test_other_preprocessing_is_found_at_the_pixels():
    result = against_lerobot(fixture_case(EXAMPLE), "--preprocessing", "openpi")
    assert result.returncode == 1, result.stderr
    assert '"first_divergence":"pixels.forward.0.output.0"' in result.stdout


def test_what_cannot_be_compared_with_lerobot(groot, pi05):
    assert_refused(groot.run("--against", "lerobot", command="verify"), "Isaac-GR00T", "checkpoints of LeRobot")
    assert_refused(
        pi05.run("--against", "lerobot", "--python", ROOT / ".deps/test/bin/python", command="verify"),
        "cannot import lerobot",
    )
