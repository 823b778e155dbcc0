"""SmolVLA, ACT and GR00T N1.7 against the actions of LeRobot and Isaac-GR00T, on both back ends."""

import numpy as np
import pytest

from e2e.support.common import FAMILIES, read_json, report
from e2e.support.torch_backend import assert_no_fallback, load, needs_package, relative_error, use_lowering

every_case = pytest.mark.parametrize("name", FAMILIES)
one_of_each = pytest.mark.parametrize("name", ["smolvla", "act", "groot-n1.7-isaac-two-cameras"])


@every_case
def test_each_instruction_set_and_thread_count(name, family):
    case = family(name)
    for simd in case.info()["simd"]:
        assert len({case.assert_matches("--simd", simd, "--threads", threads).stdout for threads in (1, 3)}) == 1


@every_case
def test_each_pass_off_and_all_off(name, family):
    case = family(name)
    passes = case.info()["passes"]
    for names in [*passes, ",".join(passes)]:
        case.assert_matches("--disable-pass", names)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in ("smolvla-peft", "smolvla-empty-cameras")])
def test_an_ordinary_checkpoint_gives_no_warning(name, family):
    warnings = [line for line in family(name).assert_matches().stderr.splitlines() if "is absent" not in line]
    assert not warnings


@needs_package
@every_case
def test_the_torch_back_end(name, family, monkeypatch, caplog):
    case = family(name)
    case.assert_expected(load(case, use_lowering("plain", monkeypatch)).infer(case.request)["actions"])
    assert_no_fallback(caplog)


@needs_package
def test_an_accelerator_takes_an_image_larger_than_act_was_trained_on(family, monkeypatch):
    case = family("act")
    request = case.request | {"observation.images.top": np.tile(case.request["observation.images.top"], (2, 3, 1))}
    on_the_cpu = load(case, use_lowering("plain", monkeypatch), backend="cpu").infer(request)["actions"]
    actions = load(case, use_lowering("npu", monkeypatch)).infer(request)["actions"]
    np.testing.assert_allclose(actions, on_the_cpu, rtol=0, atol=case.tolerance)


@needs_package
@one_of_each
@pytest.mark.parametrize(("precision", "limit"), [("bf16", 0.02), ("f16", 0.0025)])
def test_16_bits_on_the_torch_back_end(name, precision, limit, family, monkeypatch):
    case = family(name)
    policy = load(case, use_lowering("plain", monkeypatch), precision=precision)
    # As in `sinew doctor`, the spread of ACT's nearly flat chunk is taken across all dimensions together.
    shape = (-1, 1) if name == "act" else case.expected.shape
    actions = policy.infer(case.request)["actions"]
    assert 1e-5 < relative_error(actions.reshape(shape), case.expected.reshape(shape)) < limit


@one_of_each
@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_lower_precisions_pass_verification(name, precision, family):
    case = family(name)
    verified = report(case.run("--json", "--precision", precision, command="verify"))
    assert 0 < verified["rms_error"] <= verified["tolerance"]
    assert np.abs(case.actions("--precision", precision) - case.expected).max() < 10 * verified["tolerance"]
    assert ("experimental" in case.run("--precision", precision).stderr) == (precision == "int8" and name != "smolvla")


@pytest.mark.parametrize("backend", ["cpu", pytest.param("torch", marks=needs_package)])
def test_smolvla_with_real_time_chunking(backend, family, monkeypatch):
    case = family("smolvla")
    use_lowering("plain", monkeypatch)
    actions = case.actions("--rtc", "rtc.json", "--backend", backend)
    assert read_json(case.folder / "rtc.json")["remaining"]
    np.testing.assert_allclose(actions, np.load("rtc-actions.npy"), rtol=0, atol=case.tolerance)
