"""What the torch back end asks of a device: its operators, capture, the checks at start-up, and `sinew doctor`."""

import importlib
import json
import os
import re
import shutil
import types

import numpy as np
import pytest
from openpi_client.websocket_client_policy import WebsocketClientPolicy

from e2e.support.common import BUILD, FIXTURES, assert_refused, copy_case, edit_json, read_json, report, sinew
from e2e.support.torch_backend import TORCH, assert_no_fallback, load, needs_package, relative_error, use_lowering
from oracles.serving_clients import HOST, Server

pytestmark = needs_package
MODELS = ["quick_pi05", "pi0", "groot"]
WAITS = {"aten::_local_scalar_dense", "aten::nonzero", "aten::equal", "aten::masked_select", "aten::index.Tensor"}


def recorded(policy, request):
    with importlib.import_module("oracles.operator_log").OperatorLog() as log:
        actions = policy.infer(request)["actions"]
    return log, actions


def another_observation(case):
    """In the same bucket, with another prompt's length, image size, state and noise."""
    other = case.request
    for key, value in other.items():
        other[key] = value + " now" if key == "prompt" else (value[3:, :-5] if value.ndim == 3 else value * 0.9)
    return other


def tensors_in(entry):
    return [value for value in entry.arguments + entry.results if isinstance(value, tuple)]


def crossings(log):
    """The operators that touch the host's memory. Numbers that are given as tensors do not count."""
    return [
        e for e in log.entries if e.computes and any(device == "cpu" and shape for device, _, shape in tensors_in(e))
    ]


@pytest.fixture
def quick_pi05(tmp_path):
    return copy_case(FIXTURES / "pi05-relative-unnamed", tmp_path / "pi05")


@pytest.fixture
def npu(monkeypatch):
    use_lowering("npu", monkeypatch)
    return importlib.import_module("torch_npu")


@pytest.mark.parametrize("lowering", ["plain", "cuda", "npu"])
@pytest.mark.parametrize("model", MODELS)
def test_a_bucket_always_has_the_same_operators(model, lowering, request, monkeypatch, caplog):
    case = request.getfixturevalue(model)
    monkeypatch.setenv("TASK_QUEUE_ENABLE", "2")  # Or there would be only a replay to see.
    policy = load(case, use_lowering(lowering, monkeypatch), precision="f16")
    policy.infer(case.request)  # A CPU compares its fused operators now.
    (first, actions), (second, others) = (
        recorded(policy, given) for given in (case.request, another_observation(case))
    )
    assert np.abs(actions - others).max() > 0.01
    assert first.count() > 100
    assert_no_fallback(caplog, ["fused operator"])
    assert first.entries == second.entries
    assert not {entry.name for entry in first.entries} & WAITS
    assert not {str(dtype) for entry in first.entries for _, dtype, _ in tensors_in(entry)} & {
        "torch.float64",
        "torch.complex64",
    }
    if lowering == "npu":
        computing = [entry for entry in first.entries if entry.computes]
        assert crossings(first) == [computing[0], computing[-1]]


@pytest.mark.parametrize("model", MODELS)
def test_a_captured_call_is_one_upload_and_one_download(model, request, npu):
    case = request.getfixturevalue(model)
    policy = load(case, "npu:1")
    policy.infer(another_observation(case))
    log, actions = recorded(policy, case.request)
    case.assert_expected(actions)
    upload, download = (entry for entry in log.entries if entry.computes)
    assert (upload.name, download.name) == ("aten::copy_", "aten::copy_")
    assert [(device, str(dtype)) for device, dtype, _ in tensors_in(upload)[:2]] == [
        ("npu", "torch.uint8"),
        ("cpu", "torch.uint8"),
    ]
    assert tensors_in(download)[0][::2] == ("cpu", (case.noise.size,))


def test_the_double_refuses_what_an_npu_lacks(npu):
    torch = importlib.import_module("torch")
    ones = torch.ones(4).to("npu")
    for work, phrase in [
        (lambda: torch._standard_gamma(ones), "not in torch_npu's list"),
        (ones.double, "has no Double"),
    ]:
        with pytest.raises(RuntimeError, match=phrase):
            work()


def test_a_failed_capture_runs_eagerly_and_says_so(quick_pi05, npu, monkeypatch, caplog):
    monkeypatch.setenv("TASK_QUEUE_ENABLE", "2")
    quick_pi05.assert_expected(load(quick_pi05, "npu").infer(quick_pi05.request)["actions"])
    assert "capture failed on npu:0 (no capture with TASK_QUEUE_ENABLE=2), so each call runs eagerly" in caplog.text


@pytest.mark.parametrize(
    ("fault", "warning"),
    [
        ("forgetful", "capture failed on npu:0 (a replay differs from the eager run), so each call runs eagerly"),
        ("inexact", "resizing failed on npu:0 (its pixels differ from the host's), so the host resizes the images"),
    ],
)
def test_what_a_device_gets_wrong_is_done_another_way(fault, warning, quick_pi05, npu, monkeypatch, caplog):
    monkeypatch.setenv("NPU_DOUBLE", fault)
    quick_pi05.assert_expected(load(quick_pi05, "npu").infer(quick_pi05.request)["actions"])
    assert [line for line in caplog.messages if "slower" in line] == [f"{warning}, which is slower"]


def test_a_server_ends_when_its_device_fails(quick_pi05, tmp_path, monkeypatch):
    use_lowering("npu", monkeypatch)
    monkeypatch.setenv("NPU_DOUBLE_FAILS_WITH", str(tmp_path / "lost"))
    server = Server(BUILD / "bin/sinew", quick_pi05.checkpoint, *quick_pi05.flags, "--device", "npu", "--max-batch", 1)
    try:
        client = WebsocketClientPolicy(HOST, server.port)
        client.infer(quick_pi05.request)
        (tmp_path / "lost").touch()
        with pytest.raises(RuntimeError, match="the device is lost"):
            client.infer(quick_pi05.request)
        client._ws.close()
        assert server.process.wait(60) == 3
    finally:
        server.process.kill()


def test_a_torch_that_fails_for_its_torch_npu(quick_pi05, tmp_path, monkeypatch):
    use_lowering("plain", monkeypatch)
    (tmp_path / "torch.py").write_text("raise RuntimeError('no extension torch_npu') from ImportError('libhccl.so')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert_refused(quick_pi05.run("--backend", "torch"), "libhccl.so", "set_env.sh")


def fails(a):
    raise RuntimeError("no such kernel")


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("npu_geglu", lambda a: {"activate_left": False}),
        ("npu_rotary_mul", lambda a: {"r2": -a.r2}),
        ("npu_add_rms_norm", lambda a: {"gamma": a.gamma + 1}),
        ("npu_rms_norm", fails),
        ("npu_prompt_flash_attention", lambda a: {"next_tokens": 0}),
        ("npu_prompt_flash_attention", lambda a: {"scale_value": 1.0}),
        ("npu_prompt_flash_attention", lambda a: {"atten_mask": None}),
    ],
)
def test_an_operator_that_differs_is_dropped(name, fault, quick_pi05, npu, monkeypatch, caplog):
    right = getattr(npu.operators, name)
    monkeypatch.setattr(npu.operators, name, lambda a: right(types.SimpleNamespace(**vars(a) | fault(a))))
    policy = load(quick_pi05, "npu", precision="f16")
    (warning,) = [message for message in caplog.messages if "fused" in message]
    assert f"the fused operator {name} {'fails' if fault is fails else 'differs from the unfused version'}" in warning
    assert relative_error(policy.infer(quick_pi05.request)["actions"], quick_pi05.expected) < 0.0025


@pytest.mark.parametrize("model", ["groot", "quick_pi05"])
def test_a_310p(model, request, npu, monkeypatch, caplog):
    case = request.getfixturevalue(model)
    monkeypatch.setenv("NPU_DOUBLE", "310P")
    importlib.import_module("torch").npu.set_compile_mode(jit_compile=True)
    with pytest.raises(ValueError, match="npu:0 cannot compute in bf16; give --precision f16"):
        load(case, "npu", precision=None)
    actions = load(case, "npu", precision="f16").infer(case.request)["actions"]
    assert relative_error(actions, case.expected) < 0.0025
    assert {message.split()[3] for message in caplog.messages if "fused" in message} <= {"npu_swiglu"}
    assert_no_fallback(caplog, ["capture", "host resizes"])


@pytest.mark.skipif("SINEW_TEST_310P" not in os.environ, reason="`make ascend-build` runs it")
def test_doctor_passes_a_healthy_310p(monkeypatch):
    use_lowering("npu", monkeypatch)
    monkeypatch.setenv("NPU_DOUBLE", "310P")
    (device,) = report(sinew("doctor", "--device", "npu", "--json", timeout=900))["devices"]
    assert (device["passed"], device["captured"], "npu_prompt_flash_attention" in device["fused"]) == (True, True, True)
    assert any("multiplies float32 matrices in float16" in warning for warning in device["warnings"])


def test_resizing_that_cannot_be_captured_leaves_the_model_captured(quick_pi05, npu, monkeypatch, caplog):
    monkeypatch.setenv("NPU_DOUBLE", "slow-resize")
    log, actions = recorded(load(quick_pi05, "npu"), quick_pi05.request)
    quick_pi05.assert_expected(actions)
    assert "so the resizing runs eagerly" in caplog.text
    assert {"aten::maximum", "aten::mm"} & {entry.name for entry in log.entries} == {"aten::maximum"}


def test_the_other_form_of_gelu_is_noticed_in_bf16(quick_pi05, npu, monkeypatch, caplog):
    right = npu.operators.npu_geglu
    monkeypatch.setattr(
        npu.operators, "npu_geglu", lambda a: right(types.SimpleNamespace(**vars(a) | {"approximate": 0}))
    )
    load(quick_pi05, "npu", precision="bf16")
    assert "the fused operator npu_geglu computes the other form of GELU" in caplog.text


def test_cudnns_attention_is_off_only_while_sinew_attends(quick_pi05, monkeypatch):
    policy = load(quick_pi05, use_lowering("plain", monkeypatch))
    is_on = importlib.import_module("torch").backends.cuda.cudnn_sdp_enabled
    seen = set()

    class Log(importlib.import_module("oracles.operator_log").OperatorLog):
        def __torch_dispatch__(self, func, *arguments, **options):
            seen.update([is_on()] if "attention" in func.name() else [])
            return super().__torch_dispatch__(func, *arguments, **options)

    with Log():
        policy.infer(quick_pi05.request)
    assert (seen, is_on()) == ({False}, True)


def test_the_callers_modes_change_nothing(quick_pi05, monkeypatch):
    torch = importlib.import_module("torch")
    with torch.inference_mode():
        policy = load(quick_pi05, use_lowering("plain", monkeypatch))
    state = torch.get_rng_state()
    with torch.autocast("cpu"):
        quick_pi05.assert_expected(policy.infer(quick_pi05.request)["actions"])
    with torch.inference_mode():
        quick_pi05.assert_expected(load(quick_pi05).infer(quick_pi05.request)["actions"])
    assert torch.equal(state, torch.get_rng_state())


def test_doctor(monkeypatch):
    use_lowering("npu", monkeypatch)
    (device,) = report(sinew("doctor", "--device", "npu:1", "--json", timeout=900))["devices"]
    assert (device["passed"], device["captured"], device["dropped"], device["warnings"]) == (True, True, [], [])
    fused = "add_layer_norm add_rms_norm fusion_attention_v3 geglu prompt_flash_attention rms_norm rotary_mul swiglu"
    assert device["fused"] == ["layer_norm", *(f"npu_{name}" for name in fused.split())]
    assert len({(case["model"], case["precision"]) for case in device["cases"]}) == 18


def test_doctor_lists_the_devices_and_fails_for_a_missing_one(monkeypatch):
    use_lowering("plain", monkeypatch)
    result = sinew("doctor")
    assert (result.returncode, result.stdout.count("PASS")) == (0, 12)
    assert result.stderr == "warning: the torch back end is built for npu, but PyTorch sees no such device\n"
    assert "--backend torch --device cpu" in result.stdout
    assert_refused(sinew("doctor", "--device", "cuda"), "built without CUDA")


@pytest.mark.parametrize(
    ("variable", "expected"),
    [(None, "expandable_segments:True"), ("PYTORCH_NPU_ALLOC_CONF", "mine"), ("PYTORCH_ALLOC_CONF", None)],
)
def test_expandable_segments_are_the_default(variable, expected, quick_pi05, tmp_path, monkeypatch):
    use_lowering("plain", monkeypatch)
    (tmp_path / "torch_npu.py").write_text("import os\nraise OSError(os.environ.get('PYTORCH_NPU_ALLOC_CONF'))")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    if variable:
        monkeypatch.setenv(variable, expected or "max_split_size_mb:64")
    assert_refused(quick_pi05.run("--device", "npu"), f"cannot import torch_npu ({expected})", "set_env.sh")


def test_verify_measures_the_program_that_serves(quick_pi05, monkeypatch):
    use_lowering("npu", monkeypatch)
    with edit_json(quick_pi05.checkpoint / "policy_postprocessor.json") as pipeline:
        pipeline["steps"][0]["config"]["norm_map"]["ACTION"] = "IDENTITY"
    served = [load(quick_pi05, "npu", precision=name).infer(quick_pi05.request)["actions"] for name in ("f32", "bf16")]
    verdict = json.loads(quick_pi05.run("--device", "npu", "--json", command="verify").stdout)
    assert verdict["max_error"] == np.abs(np.float64(served[0]) - served[1]).max()


def test_verify_resizes_on_the_device(quick_pi05, monkeypatch):
    use_lowering("npu", monkeypatch)
    monkeypatch.setenv("NPU_DOUBLE", "inexact")
    assert "resizing failed on npu:0" in quick_pi05.run("--device", "npu", command="verify").stderr


def test_bench_and_verify(quick_pi05, monkeypatch):
    use_lowering("npu", monkeypatch)
    timed = report(quick_pi05.run("--device", "npu", "--runs", 2, "--json", command="bench"))
    assert (timed["backend"], timed["precision"], timed["captured"], len(timed["runs_ms"])) == (
        "torch",
        "bf16",
        True,
        2,
    )
    recipe = quick_pi05.folder / "recipe.json"
    verdict = report(
        quick_pi05.run(
            "--backend",
            "torch",
            "--precision",
            "f16",
            "--tolerance",
            4e-5,
            "--output",
            recipe,
            "--json",
            command="verify",
        )
    )
    assert verdict["rms_error_before"] > 4e-5 >= verdict["rms_error"]
    assert (read_json(recipe)["precision"], read_json(recipe)["simd"]) == ("f16", "torch-cpu")
    errors = [
        relative_error(
            load(quick_pi05, precision="f16", recipe=given).infer(quick_pi05.request)["actions"], quick_pi05.expected
        )
        for given in (recipe, None)
    ]
    assert errors[0] < errors[1]


def test_a_module_that_does_not_fit_is_refused(quick_pi05, tmp_path, monkeypatch):
    folder = shutil.copytree(TORCH / "plain", tmp_path / "module")
    monkeypatch.setenv("SINEW_TORCH", str(folder))
    built, library = read_json(folder / "built.json"), (folder / "libsinew_torch.so").read_bytes()
    for change, phrase in [
        ({"torch": "2.9.1"}, "was built for PyTorch 2.9.1"),
        ({"python": "/gone"}, "/gone: cannot be run"),
    ]:
        (folder / "built.json").write_text(json.dumps(built | change))
        assert_refused(quick_pi05.run("--backend", "torch"), phrase, "sinew build-torch")
    (folder / "built.json").write_text(json.dumps(built))
    (digest,) = set(re.findall(rb"\0([0-9a-f]{64})\0", library))
    (folder / "libsinew_torch.so").write_bytes(library.replace(digest, digest[::-1]))
    assert_refused(quick_pi05.run("--backend", "torch"), "another version of Sinew")


@pytest.mark.parametrize(("model", "lowering"), [("pi0", "npu"), ("groot", "plain")])
def test_a_session_encodes_only_the_cameras_that_changed(model, lowering, request, monkeypatch):
    case = request.getfixturevalue(model)
    monkeypatch.setenv("TASK_QUEUE_ENABLE", "2")  # This shows the operators instead of a replay.
    session, on_host = load(case, use_lowering(lowering, monkeypatch), reuse=True), load(case, backend="cpu")
    first, second = read_json(case.observation)["images"]
    given = case.request
    one_pixel = given[second].copy()
    one_pixel[-1, -1, -1] ^= 128
    changes = [
        ({}, 2),
        ({"prompt": "another task " * 12}, 0),
        ({second: one_pixel}, 1),
        ({first: 255 - given[first]}, 1),
        ({first: one_pixel, second: given[first]}, 2),
    ]
    for change, expected in changes:
        given |= change
        log, actions = recorded(session, given)
        np.testing.assert_allclose(actions, on_host.infer(given)["actions"], rtol=0, atol=case.tolerance)
        encoded = [tensors_in(entry)[1][2][0] for entry in log.entries if entry.name == "aten::index_copy_"]
        assert encoded == [expected][:expected]
