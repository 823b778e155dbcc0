"""The torch back end's actions against upstream's and the oracles', in each lowering."""

import os
import re
import subprocess

import numpy as np
import pytest

from e2e.support.common import (
    BUILD,
    ROOT,
    RTC,
    continued_case,
    needs_reference,
    read_json,
)
from e2e.support.torch_backend import (
    BUNDLED_CASES,
    REFERENCE_CASES,
    assert_no_fallback,
    load,
    needs_package,
    relative_error,
    use_lowering,
)
from oracles.groot import oracle
from oracles.serving_clients import GrootClient, as_groot_batch, get_action

# Between them they have every kind of node, and both paths of each CUDA kernel.
ONE_OF_EACH = [
    case
    for case in BUNDLED_CASES
    if getattr(case, "id", case) in ("pi05-relative-unnamed", "pi0-relative-min-max", "no-letterbox-tall")
]


def assert_matches(case, lowering, monkeypatch, caplog, **options):
    policy = load(case, use_lowering(lowering, monkeypatch))
    case.assert_expected(policy.infer(case.request, **options)["actions"])
    assert_no_fallback(caplog)
    return policy


@needs_package
@needs_reference
@pytest.mark.parametrize("lowering", ["plain", "npu"])
@pytest.mark.parametrize("cases", REFERENCE_CASES.values(), ids=REFERENCE_CASES)
def test_every_reference_case(cases, lowering, monkeypatch, caplog):
    """One policy takes them in turn, so each finds the buffers as another left them."""
    policy = load(cases[0], use_lowering(lowering, monkeypatch))
    for case in cases:
        case.assert_expected(policy.infer(case.request)["actions"])
    assert_no_fallback(caplog)


@needs_package
@pytest.mark.parametrize("case", BUNDLED_CASES, indirect=True)
def test_every_bundled_case(case, monkeypatch, caplog):
    assert_matches(case, "plain", monkeypatch, caplog)


@needs_package
@pytest.mark.parametrize(
    ("name", "lowering"),
    [(folder.name, "plain") for folder in sorted(RTC.iterdir())] + [("trained", "cuda"), ("trained", "npu")],
)
def test_real_time_chunking(name, lowering, tmp_path, monkeypatch, caplog):
    case, rtc = continued_case(name, tmp_path / name)
    assert_matches(case, lowering, monkeypatch, caplog, rtc=rtc)


@needs_package
@pytest.mark.parametrize("precision", ["bf16", "f16"])
@pytest.mark.parametrize("lowering", ["plain", "cuda", "npu"])
@pytest.mark.parametrize("case", ONE_OF_EACH, indirect=True)
def test_16_bits(case, lowering, precision, monkeypatch, caplog):
    policy = load(case, use_lowering(lowering, monkeypatch), precision=precision)
    error = relative_error(policy.infer(case.request)["actions"], case.expected)
    assert 1e-5 < error < {"bf16": 0.02, "f16": 0.0025}[precision]
    assert_no_fallback(caplog)


@needs_package
@pytest.mark.parametrize("case", ONE_OF_EACH, indirect=True)
def test_with_all_passes_off(case, monkeypatch):
    use_lowering("plain", monkeypatch)
    case.assert_matches("--backend", "torch", "--disable-pass", ",".join(case.info()["passes"]))


@needs_package
@pytest.mark.parametrize("case", ["gr1", "no-letterbox-wide", *BUNDLED_CASES[:1], "jax-pi05-libero"])
def test_images_of_any_size(case, groot_case, saved, monkeypatch, caplog):
    """The cpu back end is the oracle here: its pixels are held to Pillow's, OpenCV's and PyTorch's."""
    if isinstance(case, str):
        case = (groot_case if case in oracle.CASES else saved)(case)
    on_device, on_host = load(case, use_lowering("plain", monkeypatch)), load(case, backend="cpu")
    random = np.random.default_rng(5)
    sizes = [
        (1920, 1080),
        (1280, 720),
        (640, 480),
        (512, 512),
        (341, 341),
        (256, 256),
        (9, 5),
        *random.integers(230, 690, (5, 2)),
    ]
    for width, height in [*sizes, (2000, 1000)]:
        assert_no_fallback(caplog)
        images = {
            key: random.integers(0, 256, (height, width, 3), np.uint8) for key in read_json(case.observation)["images"]
        }
        actions, expected = (policy.infer(case.request | images)["actions"] for policy in (on_device, on_host))
        np.testing.assert_allclose(actions, expected, rtol=0, atol=case.tolerance)
    assert "the host resizes them" in caplog.text


@needs_package
@pytest.mark.parametrize(("name", "lowering"), [("groot", "plain"), ("pi0", "npu"), ("pi0", "cuda")])
def test_a_served_batch_with_unequal_prompts(name, lowering, request, serve, monkeypatch):
    case = request.getfixturevalue(name)
    device = use_lowering(lowering, monkeypatch)
    embodiment = ["--embodiment", "libero_panda"] if name == "groot" else []
    flags = ["--protocol", "groot", "--max-batch", 3, "--backend", "torch", "--device", device, "--precision", "f32"]
    server = serve(case, *flags, *embodiment)
    client = GrootClient(server.port, "npy")
    given = case.request
    noise = given.pop("noise")
    observations = [given, *(given | {"prompt": "go on " * n} for n in (1, 20))]
    language = client.call({"endpoint": "get_modality_config"})["language"]["as_json"]["modality_keys"][0]
    reply = client.call(get_action(as_groot_batch(observations, language), noise=np.stack([noise] * 3)))
    together = np.concatenate(list(reply[0].values()), axis=2)
    assert server.metrics()["sinew_batch_size_count"] == 1
    case.assert_expected(together[0])
    on_host = load(case, backend="cpu")
    for actions, observation in zip(together, observations, strict=True):
        np.testing.assert_allclose(
            actions, on_host.infer(observation, noise=noise)["actions"], rtol=0, atol=case.tolerance
        )


@pytest.mark.parametrize(
    ("lowering", "tests"),
    [
        ("plain", "Seeds/CpuKernels.*"),
        ("plain", "Seeds/RandomGraphs.NoChoice*"),
        ("plain", "Devices.*"),
        # It needs sentencepiece, which takes another Protobuf than PyTorch.
        pytest.param(
            "plain", "TorchModule.*", marks=pytest.mark.skipif(BUILD.name != "build", reason="ASan allows one Protobuf")
        ),
        # On the host, CUDA's threads are slow.
        pytest.param("cuda", "Seeds/CpuKernels.*/2", marks=needs_package),
        pytest.param("cuda", "Seeds/RandomGraphs.NoChoice*/?7", marks=needs_package),
    ],
)
def test_from_cpp_against_the_oracle(tests, lowering, monkeypatch):
    """Each filter is a single pattern, because gtest says nothing when only one of several matches no test."""
    use_lowering(lowering, monkeypatch)
    if BUILD.name != "build":
        # ASan forbids the deep binding that keeps PyTorch's Protobuf apart from the engine's.
        monkeypatch.setenv("LD_PRELOAD", str(ROOT / ".deps/test/lib/libprotobuf.so"))
        monkeypatch.setenv("ASAN_OPTIONS", "verify_asan_link_order=0")
        monkeypatch.setenv("LSAN_OPTIONS", f"suppressions={ROOT}/tests/sanitizers/lsan.supp")
    command = [BUILD / "bin/sinew_tests", f"--gtest_filter={tests}", "--gtest_brief=1"]
    result = subprocess.run(command, env=os.environ | {"SINEW_TEST_TORCH": "1"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    assert re.search(r"\[  PASSED  \] [1-9]", result.stdout), f"no test matches {tests}"
