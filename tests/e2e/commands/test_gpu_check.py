"""The parts of bench/gpu_check that only a GPU or a failure would otherwise reach."""

import importlib
import sys

import pytest

from e2e.support.common import ROOT, read_json


@pytest.fixture
def gpu_run(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module("gpu_run")


@pytest.mark.parametrize(("own_ms", "passed"), [(14, [True] * 3), (14.9, [True, False, False]), (15, [False] * 3)])
def test_the_goals_are_against_the_faster_peer(gpu_run, own_ms, passed):
    peers = [{"median_ms": 400}, {"median_ms": 120}, {}]
    own = {"median_ms": own_ms}
    assert [
        verdict for verdict, _ in gpu_run.goals(own, {"computing_ms": 13.5}) + gpu_run.speed_up(own, peers)
    ] == passed


def test_a_step_that_crashes_or_hangs_loses_only_itself(gpu_run, tmp_path):
    output = tmp_path / "report.json"
    report = gpu_run.device_report.DeviceReport(None, "cuda", output, tmp_path)

    def step(name, code):
        report.step(name, lambda: ({"output": report.run(sys.executable, "-c", code)[0]}, []))
        return read_json(output)["steps"][name]

    assert step("crashes", "import sys; sys.exit('error: no device')")["failure"] == "status 1: error: no device"
    assert step("works", "print(7)")["result"] == {"output": "7\n"}
    report.step_seconds = 0.1
    assert "it was stopped" in step("hangs", "import time; time.sleep(600)")["failure"]
    assert (read_json(output)["passed"], len(read_json(output)["steps"])) == (None, 3)
    assert (report.conclude(), read_json(output)["passed"]) == (1, False)
