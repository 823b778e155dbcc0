"""What `sinew bench` does and reports. No test here asserts a time."""

import os
import subprocess

import numpy as np
import pytest

from e2e.support.common import BUILD, assert_refused, report, sinew


def test_bench(pi05, tmp_path):
    result = report(pi05.run("--runs", 4, "--threads", 3, "--json", "--output", tmp_path / "out.npy", command="bench"))
    assert (len(result["runs_ms"]), result["threads"], result["cameras"]) == (4, 3, 2)
    assert [result["median_ms"], result["p99_ms"]] == pytest.approx(np.percentile(result["runs_ms"], [50, 99]))
    assert 1 < result["peak_rss_mb"] < 1000
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), pi05.actions())
    assert result["stages_ms"].keys() == {"vision", "prefix", "denoising"}
    assert 0 < min(result["stages_ms"].values()) <= max(result["stages_ms"].values()) < result["median_ms"]
    # Without AMX, the float32 roofline is the time of the arithmetic, or more where reading the weights takes longer.
    assert result["simd"] == "amx" or result["roofline_ms"] >= 0.999e3 * result["gflop"] / result["peak_gflops"]
    assert result["share_of_roofline"] == pytest.approx(result["roofline_ms"] / result["median_ms"])


def test_predictions_are_labelled(pi05):
    result = report(pi05.run("--json", "--runs", 1, "--predict-cores", "1,32", command="bench"))
    one, many = result["predictions"]
    assert (one["cores"], many["cores"]) == (1, 32)
    assert 0 < one["barriers"] <= many["barriers"]
    assert "on 8 of these cores, if memory keeps up; this was not measured" in (
        pi05.run("--runs", 1, "--predict-cores", 8, command="bench").stdout
    )
    assert_refused(pi05.run("--predict-cores", "8,0", command="bench"), "--predict-cores")


def test_moving_state_changes_the_prompts_length(pi05):
    still, moving = (report(pi05.run("--json", *flags, command="bench")) for flags in ([], ["--moving-state"]))
    assert len(set(still["runs_tokens"])) == 1 < len(set(moving["runs_tokens"]))
    assert "incremental" not in still


@pytest.mark.parametrize("flag", ["--moving-state", "--incremental"])
def test_the_guards_ignore_the_inputs_that_bench_makes_up(pi05, flag):
    result = pi05.run("--runs", 40, "--guards", "refuse", flag, command="bench")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("model", "reuses_prefix"), [("pi05", False), ("pi0", True), ("groot", True)])
def test_incremental(request, model, reuses_prefix):
    case = request.getfixturevalue(model)
    result = report(case.run("--json", "--runs", 2, "--incremental", command="bench"))
    reused = {key: (runs["reused_cameras"], runs["reused_prefix"]) for key, runs in result["incremental"].items()}
    assert reused == {"state": (result["cameras"], reuses_prefix), "one_image": (result["cameras"] - 1, False)}


def test_default_threads_follow_the_affinity(pi05):
    command = [BUILD / "bin/sinew", "bench", pi05.checkpoint, "--observation", pi05.observation, "--json"]
    one_cpu = {min(os.sched_getaffinity(0))}
    result = subprocess.run(
        command, capture_output=True, text=True, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu)
    )
    assert report(result)["threads"] == 1


def test_kernels_of_one_shape():
    result = report(sinew("bench", "--kernels", "--shape", "50,70,33", "--json"))
    assert list(result["peak_gflops"]) == ["f32", "bf16", "int8"]
    assert min(*result["peak_gflops"].values(), result["bandwidth_gb_s"], result["shapes"][0]["onednn_ms"]) > 0
    for row in result["shapes"]:
        assert row["shape"] == [50, 70, 33]
        assert row["gflops"] * row["ms"] * 1e6 == pytest.approx(2 * 50 * 70 * 33)


def test_kernels_by_name():
    result = sinew("bench", "--kernels", "--layer", "groot dit cross", "--threads", 1)
    assert (result.returncode, result.stdout.count("groot dit cross attention")) == (0, result.stdout.count("51,48,81"))
    assert "51,48,81   f32" in result.stdout


@pytest.mark.parametrize("shape", ["1,2", "1,2,3,4", "1,2,3,", "0,1,1", "1x2x3", "1,2,70000", "60000,60000,1", ",,"])
def test_bad_shape(shape):
    assert_refused(sinew("bench", "--kernels", "--shape", shape), "--shape", shape)


def test_bad_use(pi05):
    assert_refused(sinew("bench"), "CHECKPOINT", "--kernels")
    assert_refused(sinew("bench", pi05.checkpoint), "--observation")
    assert_refused(sinew("bench", pi05.checkpoint, "--kernels"), "takes no CHECKPOINT")
    assert_refused(sinew("bench", "--shape", "1,1,1"), "--kernels")
    assert_refused(sinew("bench", "--kernels", "--layer", "nothing"), "nothing")
