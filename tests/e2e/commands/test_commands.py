"""The command line's contract, and the installed package."""

import io
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from e2e.support.common import BUILD, EXAMPLE, ROOT, TOLERANCE, assert_refused, edit_json, sinew


def test_output_file_and_text(pi05, tmp_path):
    expected = np.load(pi05.folder / "actions.npy")
    assert pi05.run("--output", tmp_path / "out.npy").stdout == ""
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, rtol=0, atol=TOLERANCE, strict=True)
    np.testing.assert_allclose(np.loadtxt(io.StringIO(pi05.run().stdout)), expected, rtol=0, atol=TOLERANCE)
    assert_refused(pi05.run("--output", tmp_path / "no/out.npy"), "no/out.npy", "does not exist")
    assert_refused(pi05.run("--output", tmp_path), str(tmp_path), "directory")


def test_bad_output_path_stops_all_work(pi05, tmp_path):
    assert_refused(pi05.run("--output", tmp_path / "out.npy", "--plot", tmp_path / "no/chunk.svg"), "no/chunk.svg")
    assert not (tmp_path / "out.npy").exists()


def test_seed(pi05):
    first, again, other = (pi05.actions("--seed", seed) for seed in ("10", "010", 2**64 - 1))
    np.testing.assert_array_equal(first, again)
    assert np.abs(first - other).max() > 0.1


def test_plot_has_the_actions_and_keeps_text_as_text(pi05, tmp_path):
    with edit_json(pi05.observation) as observation:
        observation["prompt"] = "<script>&amp; \x01 红"
    actions = pi05.actions("--plot", tmp_path / "chunk.svg")
    svg = ElementTree.parse(tmp_path / "chunk.svg")
    assert any("<script>&amp;   红" in text.text for text in svg.iterfind(".//{*}text"))
    for line, column in zip(svg.iterfind(".//{*}polyline"), actions.T, strict=True):
        heights = [-float(point.split(",")[1]) for point in line.get("points").split()]
        assert np.corrcoef(heights, column)[0, 1] > 0.9999
    assert_refused(pi05.run("--plot", tmp_path / "chunk.png"), "chunk.png", ".svg")


@pytest.mark.parametrize(
    "flags",
    [
        ["--device", "tpu"],
        ["--backend", "jax"],
        ["--precision", "int4"],
        ["--threads", "0"],
        ["--threads", "two"],
        ["--steps", "-1"],
        ["--seed", "-1"],
        ["--simd", "mmx"],
        ["--disable-pass", "nothing"],
        ["--nothing"],
    ],
)
def test_bad_flag(pi05, flags):
    assert_refused(pi05.run(*flags), flags[-1])


def test_usage(pi05):
    pi05.assert_matches("--device", "cpu", "--backend", "cpu", "--precision", "f32")
    assert_refused(pi05.run("--seed", 1, "--noise", "noise.npy"), "--seed", "--noise")
    assert_refused(sinew("infer", pi05.checkpoint), "--observation")
    assert_refused(sinew("dance"), "dance")
    assert (sinew().returncode, sinew("--help").returncode, sinew("infer", "--help").returncode) == (2, 0, 0)


def test_runs_with_no_environment():
    command = [BUILD / "bin/sinew", "info", EXAMPLE / "checkpoint"]
    assert subprocess.run(command, env={}, capture_output=True).returncode == 0


@pytest.mark.skipif(BUILD != ROOT / "build", reason="only the release build is installed")
@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        ("--device cuda:", "no device"),
        ("--device cuda:-1", "no device"),
        ("--device cpu:0", "no device"),
        ("--device npu:100000000000", "no device"),
        ("--device cuda --backend cpu", "needs the back end torch"),
        ("--precision f16", "only the torch back end has f16"),
        ("--device cuda --precision int8", "only the cpu back end has int8"),
        ("--backend torch --simd avx2", "--simd is for the cpu back end"),
        ("--device npu --cache here", "--cache is for the cpu back end"),
        ("--device cuda", "run `sinew build-torch`"),
    ],
)
def test_devices_and_back_ends_that_cannot_be(flags, phrase, pi05, tmp_path, monkeypatch):
    monkeypatch.setenv("SINEW_TORCH", str(tmp_path))
    assert_refused(pi05.run(*flags.split()), phrase)


def test_doctor_needs_no_pytorch(tmp_path, monkeypatch):
    monkeypatch.setenv("SINEW_TORCH", str(tmp_path))
    result = sinew("doctor")
    assert (result.returncode, result.stdout.count("PASS")) == (0, 6)
    assert result.stderr == ""
    assert "sinew build-torch" in result.stdout
    assert "Warning" not in result.stdout
