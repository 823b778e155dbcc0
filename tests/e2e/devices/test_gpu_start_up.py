"""What only a GPU's start-up does, on the mock: timing rival kernels and joining graphs, and their reports."""

import ctypes
import importlib
import json
import os
from pathlib import Path

import numpy as np
import pytest

from e2e.support.common import FIXTURES, ROOT, assert_refused, copy_case, edit_json, fixture_case, read_json, sinew
from e2e.support.torch_backend import TORCH, assert_no_fallback, load, needs_package, use_lowering

pytestmark = needs_package


def counted(what):
    return getattr(ctypes.CDLL(str(TORCH / "cuda-on-host/libsinew_torch_cpu.so")), f"cuda_on_host_{what}")()


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    use_lowering("cuda", monkeypatch)
    monkeypatch.setenv("CUDA_DOUBLE", "healthy")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return copy_case(FIXTURES / "pi05-relative-unnamed", tmp_path / "pi05")


def timings_file():
    (file,) = Path(os.environ["XDG_CACHE_HOME"], "sinew").iterdir()
    return file


def fused_in_bench(case):
    result = case.run(
        "--backend", "torch", "--runs", 1, "--warmup", 0, "--output", case.folder / "out.npy", "--json", command="bench"
    )
    case.assert_expected(np.load(case.folder / "out.npy"))
    return set(json.loads(result.stdout)["fused"]), result.stderr


def test_the_faster_kernel_is_kept_and_remembered(gpu, monkeypatch):
    assert "sinew_residual_step" in fused_in_bench(gpu)[0]
    monkeypatch.setenv("CUDA_DOUBLE", "no-timer")
    with edit_json(timings_file()) as file:
        for timing in file["timings"]:
            timing["microseconds"].reverse()
    fused, messages = fused_in_bench(gpu)
    assert "timing" not in messages
    assert not fused & {"sinew_residual_step", "sinew_split_attention"}


def test_timings_of_another_device_are_kept_but_not_used(gpu):
    load(gpu)
    first = read_json(timings_file())["timings"]
    timings_file().write_text(json.dumps({"version": 1, "timings": [t | {"device": "Another GPU"} for t in first]}))
    before = counted("timings")
    load(gpu)
    assert counted("timings") - before == 2 * len(first)
    assert len(read_json(timings_file())["timings"]) == 2 * len(first)


def test_a_damaged_file_of_timings_is_replaced(gpu, caplog):
    load(gpu)
    whole = timings_file().read_text()
    timings_file().write_text(whole.replace('"microseconds": [', '"microseconds": [1,'))
    load(gpu)
    assert [str(timings_file()) in line for line in caplog.messages if "timed again" in line] == [True]
    assert timings_file().read_text() == whole


def test_a_start_survives_without_a_timer_or_a_cache(gpu, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(gpu.observation))
    load(gpu)
    assert "so each start times the kernels again" in caplog.text
    monkeypatch.setenv("CUDA_DOUBLE", "no-timer")
    gpu.assert_expected(load(gpu).infer(gpu.request)["actions"])
    assert caplog.text.count("timing the kernels failed (no timer)") == 1


def test_a_kernel_that_cannot_be_captured_is_dropped(gpu, monkeypatch, caplog):
    monkeypatch.setenv("CUDA_DOUBLE", "one-failed-capture")
    gpu.assert_expected(load(gpu).infer(gpu.request)["actions"])
    assert caplog.text.count("cannot be captured (it waits for the host), so it is not used") == 1
    assert_no_fallback(caplog, ["timing the kernels failed", "capture failed"])


@pytest.mark.parametrize(("kind", "expected"), [("healthy", [3, 1, 1]), ("disordered", [3, 3, 3])])
def test_a_call_is_one_replay_unless_joining_is_wrong(kind, expected, gpu, monkeypatch, caplog):
    monkeypatch.setenv("CUDA_DOUBLE", kind)
    policy, replays = load(gpu), []
    for _ in expected:
        before = counted("replays")
        gpu.assert_expected(policy.infer(gpu.request)["actions"])
        replays.append(counted("replays") - before)
    assert replays == expected
    assert ("the joined graph differs from its parts" in caplog.text) == (kind == "disordered")
    assert_no_fallback(caplog)


def test_a_denoising_layer_is_five_kernels(monkeypatch):
    """The example has two layers, and head sizes that FlashAttention takes."""
    use_lowering("cuda", monkeypatch)
    case = fixture_case(ROOT / "examples/random")

    def kernels(steps):
        policy = load(case, precision="bf16", steps=steps)
        policy.infer(case.request)
        before = counted("launches")
        with importlib.import_module("oracles.operator_log").OperatorLog() as log:
            policy.infer(case.request)
        names = [entry.name for entry in log.entries]
        assert "aten::_flash_attention_forward" in names
        return np.array([counted("launches") - before, names.count("aten::mm")])

    # Only the first norm and matmul of a step, and the last two, are kernels of their own.
    assert list(kernels(2) - kernels(1)) == [2 * 5, 2]


def test_doctor_shows_the_choices(gpu, monkeypatch):
    load(gpu)
    # The mock GPU is slow, so its timings are passed off as the CPU's.
    timings_file().write_text(timings_file().read_text().replace("Mock GPU", "cpu"))
    use_lowering("plain", monkeypatch)
    assert "matmul, norm and matmul: sinew_residual_step for " in sinew("doctor", "--device", "cpu").stdout


def test_doctors_report(tmp_path, monkeypatch):
    use_lowering("plain", monkeypatch)
    act, output = ROOT / "examples/self-test/act", tmp_path / "report.json"
    flags = ["doctor", "--device", "cpu", "--report", output, "--dataset", ROOT / "tests/data/datasets/v2.1-av1", "--"]
    result = sinew(*flags, act / "checkpoint", "--observation", act / "observation.json", timeout=900)
    assert (result.returncode, result.stdout.count("PASS")) == (0, 6), result.stdout
    steps = read_json(output)["steps"]
    assert list(steps) == [
        "self-tests",
        *(f"policy: {name}" for name in ("latency", "accuracy", "profile", "training")),
    ]
    errors = steps["policy: accuracy"]["result"]
    assert errors["f32"] < 1e-5 < errors["bf16"]
    assert steps["policy: latency"]["result"]["incremental"]["one_image"]["reused_cameras"] == 1
    assert steps["policy: training"]["result"]["step"] == 5
    assert_refused(sinew(*flags, "--observation", "x"), "must be the checkpoint")
    assert_refused(sinew(*flags, act / "checkpoint"), "--observation")
    assert_refused(sinew(*flags, act / "checkpoint", "--precision=f32"), "leave that flag out")
