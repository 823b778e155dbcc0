"""Every family's reference cases on both mock devices, in every bucket that holds them."""

import itertools
import os

import pytest

from e2e.support.common import FAMILIES, FIXTURES, fixture_case, needs_reference
from e2e.support.torch_backend import REFERENCE_CASES, assert_no_fallback, load, needs_package, use_lowering

pytestmark = [needs_package, pytest.mark.parametrize("lowering", ["cuda", "npu"])]
RUNS_ALL = "SINEW_TEST_ALL_CASES" in os.environ
slow = pytest.mark.skipif(not RUNS_ALL, reason="`make test-buckets` runs it")
QUICK_FAMILIES = ["smolvla", "act", "groot-n1.7-isaac-two-cameras"]


def assert_right_in_every_bucket(cases, lowering, monkeypatch, caplog):
    """One policy takes the cases in turn, so each finds the buffers as another left them."""
    # By default, a server takes batches of up to 4. The mock NPU keeps every intermediate tensor of a captured graph,
    # so for GR00T it would need over 20 GB at that size.
    batches = [1, 2, 4] if RUNS_ALL and lowering == "cuda" else [1, 2]
    monkeypatch.setenv("SINEW_TEST_BATCH", str(batches[-1]))
    policy = load(cases[0], use_lowering(lowering, monkeypatch))
    for case in cases:
        for bucket in itertools.count():
            monkeypatch.setenv("SINEW_TEST_BUCKET", str(bucket))
            policy.reset()  # ACT's temporal ensembling would otherwise average the calls.
            try:
                actions = policy.infer(case.request)["actions"]
            except ValueError as error:
                if bucket < len(batches) or "no further bucket" not in str(error):
                    raise
                break
            case.assert_expected(actions)
    # The host prepares the images of ACT's largest bucket.
    assert_no_fallback(caplog, ["fused operator", "capture failed", "resizing failed"])


@slow
@needs_reference
@pytest.mark.parametrize("cases", REFERENCE_CASES.values(), ids=REFERENCE_CASES)
def test_the_shared_references(cases, lowering, monkeypatch, caplog):
    assert_right_in_every_bucket(cases, lowering, monkeypatch, caplog)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in QUICK_FAMILIES else slow) for name in FAMILIES]
)
def test_smolvla_act_and_groot_n17(name, lowering, family, monkeypatch, caplog):
    assert_right_in_every_bucket([family(name)], lowering, monkeypatch, caplog)


@pytest.mark.parametrize("name", ["pi05-relative-unnamed", "pi0-relative-min-max"])
def test_pi(name, lowering, monkeypatch, caplog):
    assert_right_in_every_bucket([fixture_case(FIXTURES / name)], lowering, monkeypatch, caplog)


@slow
def test_groot_n16(lowering, groot_case, monkeypatch, caplog):
    assert_right_in_every_bucket([groot_case("no-letterbox-tall")], lowering, monkeypatch, caplog)
