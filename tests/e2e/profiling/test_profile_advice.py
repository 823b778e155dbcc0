"""Each rule, on a profile with its fault and on a near one without it."""

import json

import pytest

from e2e.support.common import EXAMPLE, fixture_case
from e2e.support.profiles import Kineto, analyze, in_a_row, on_ascend, rules_of
from oracles.ascend_profile import OUTPUT, Task, add_events, plane_tasks, stamp

GIB = 1 << 30
PRODUCT = ("MatMulV2", {"core": "AI_CORE", "inputs": "64,32;32,32", "outputs": "64,32"})
OTHER_PRODUCT = ("MatMulV2", {"core": "AI_CORE", "inputs": "64,8;8,32", "outputs": "64,32"})


def collective(elements, duration=5):
    return "hcom_allReduce_", {"core": "HCCL", "elements": elements, "duration": duration}


def weight_gradient(multiplying):
    counters = {"multiplying": multiplying, "loading": 0.95, "duration": 5000, "core": "AI_CORE"}
    product = "MatMulV3", {"inputs": "11392,16384;11392,2048", "outputs": "16384,2048"} | counters
    return in_a_row(product, ("Mul", {"inputs": "16,712,2048"}))


def hidden(tasks):
    return [*tasks, Task("Conv2D", 0, tasks[-1].start + tasks[-1].duration, "AI_CORE")]


ON_ASCEND = {
    "host-bound": (in_a_row(*["Relu"] * 9, gap=50), in_a_row(*["Relu"] * 9, gap=2)),
    "fuse-rope": (
        in_a_row(*["Mul", "Slice", "Slice", "Neg", "ConcatD", "Mul", "Add"] * 2),
        in_a_row(*["Mul", "Mul", "Add"] * 2),
    ),
    "fuse-norm": (
        in_a_row(*["Pow", "ReduceMean", "Add", "Rsqrt", "Mul"] * 2),
        in_a_row(*["ReduceMean", "RmsNorm", "Mul"] * 2),
    ),
    "fuse-add-norm": (in_a_row(*["Add", "RmsNorm"] * 2), in_a_row(*["Add", "AddRmsNorm", PRODUCT, "RmsNorm"] * 2)),
    "fuse-attention": (
        in_a_row(*["BatchMatMul", "Muls", "Add", "SoftmaxV2", "BatchMatMul"] * 2),
        in_a_row(*[PRODUCT, "SoftmaxV2", "Relu", PRODUCT] * 2),
    ),
    "fuse-qkv": (
        in_a_row(*[*[PRODUCT] * 3, "FlashAttentionScore"] * 2),
        in_a_row(*[PRODUCT, OTHER_PRODUCT, PRODUCT, "FlashAttentionScore"] * 2),
    ),
    "fuse-gate": (in_a_row(*[PRODUCT, "Gelu", PRODUCT, "Mul"] * 2), in_a_row(*[PRODUCT, "Gelu", PRODUCT, "Add"] * 2)),
    "casts-and-transposes": (
        in_a_row("Cast", "TransData", ("Relu", {"duration": 1500})),
        in_a_row("Cast", ("Relu", {"duration": 1500})),
    ),
    "cpu-fallback": (
        in_a_row(("Index", {"core": "AI_CPU"})),
        in_a_row("Index", ("Range", {"core": "AI_CPU", "duration": 5})),
    ),
    "memory-bound-product": (weight_gradient(0.5), weight_gradient(0.9)),
    "exposed-communication": (in_a_row("Relu", collective(10**7, 40)), hidden(in_a_row("Relu", collective(10**7, 40)))),
    "idle-pipelines": tuple(in_a_row(("Conv2D", {"core": "AI_CORE", "loading": busy})) for busy in (0.5, 0.85)),
    "vector-efficiency": tuple(in_a_row(("Relu", {"loading": busy})) for busy in (0.5, 0.75)),
    "attention-efficiency": tuple(
        in_a_row(("FlashAttentionScore", {"core": "MIX_AIC", "loading": busy})) for busy in (0.5, 0.8)
    ),
    "few-blocks": tuple(in_a_row(("Relu", {"blocks": 40}), ("Tanh", {"blocks": blocks})) for blocks in (4, 32)),
    "small-packets": (in_a_row(*[collective(100)] * 8, "Relu"), in_a_row(*[collective(10**7)] * 8, "Relu")),
}


def busy(start=0):
    return Kineto().step(0, 0, 10_000).kernel("k", start, 10_000 - start, launch=0)


def with_synchronisations(count):
    trace = Kineto().step(0, 0, 10_000)
    for i in range(10):
        trace.kernel("k", 1000 * i, 950, launch=1000 * i)
        if i < count:
            trace.host("cudaStreamSynchronize", 1000 * i + 5, 950, "cuda_runtime")
    return trace


def with_sync_batch_norms(count):
    trace = Kineto()
    for i in range(count):
        trace.operator("SyncBatchNorm", 100 * i, 50)
    return trace


LOADER = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
ON_GPU = {
    "fragmentation": (
        busy().memory(1, 1, 4 * GIB, 8 * GIB),
        busy().memory(1, 1, 7 * GIB, 8 * GIB).memory(2, -1, 0, 8 * GIB),
    ),
    "data-loader": (busy(3000).host(LOADER, 0, 3000), busy().host(LOADER, 0, 3000)),
    "synchronisation": (with_synchronisations(10), with_synchronisations(2)),
    "compilation": (
        busy(900).host("_compile.compile_inner (dynamo_timed)", 0, 900),
        busy().host("_compile.compile_inner (dynamo_timed)", 0, 900),
    ),
    "garbage-collection": tuple(
        Kineto().kernel("k", 0, first).kernel("k", 3000, 10).host("Python GC", 20, 2900, "user_annotation")
        for first in (10, 2990)
    ),
    "sync-batch-norm": tuple(with_sync_batch_norms(count) for count in (20, 5)),
    "cpu-fallback": (
        busy().host("aten::_sample_dirichlet", 10, 300).host("aten::_to_cpu", 11, 9),
        busy().host("aten::to", 10, 300).host("aten::_to_copy", 11, 9),
    ),
    "memory-bound-product": tuple(
        Kineto().operator("aten::mm", 0, 300, "gemm", [[rows, 4096], [4096, 4096]]) for rows in (1, 512)
    ),
}


@pytest.mark.parametrize("rule", ON_ASCEND)
def test_rules_on_ascend(rule, tmp_path):
    faulty, sound = (rules_of(analyze(on_ascend(tmp_path / str(i), tasks))) for i, tasks in enumerate(ON_ASCEND[rule]))
    assert (rule in faulty, rule in sound) == (True, False)
    assert all(faulty[rule][key] for key in ("saving_us", "evidence", "remedy", "example_duration_us"))


@pytest.mark.parametrize("rule", ON_GPU)
def test_rules_on_a_gpu(rule, tmp_path):
    faulty, sound = (rules_of(analyze(trace.save(tmp_path / f"{i}.json"))) for i, trace in enumerate(ON_GPU[rule]))
    assert (rule in faulty, rule in sound) == (True, False)
    assert faulty[rule]["evidence"]
    assert faulty[rule]["remedy"]


def test_a_gpus_runs_are_found_by_the_operators_that_launch_them(tmp_path):
    trace = Kineto()
    for i, name in enumerate(["mul", "slice", "neg", "cat", "mul", "add"] * 2):
        trace.operator(f"aten::{name}", 10 * i, 8)
    assert "2 rotary" in rules_of(analyze(trace.save(tmp_path / "t.json")))["fuse-rope"]["evidence"]


def test_the_batch_at_which_k_is_split(tmp_path):
    """38 × 712 is 27,056, and 39 × 712 is 27,768."""
    advice = rules_of(analyze(on_ascend(tmp_path, weight_gradient(0.5))))["memory-bound-product"]
    assert "K = 11392" in advice["evidence"]
    assert "a batch of 16 times 712 tokens, so use a batch of 39 or more" in advice["remedy"]


def test_advice_is_ranked_by_its_saving(tmp_path):
    tasks = in_a_row(
        ("Cast", {"duration": 300}), ("Index", {"core": "AI_CPU", "duration": 700}), collective(10**7, 500)
    )
    advice = analyze(on_ascend(tmp_path, tasks))["advice"]
    expected = [("cpu-fallback", 700), ("exposed-communication", 500), ("casts-and-transposes", 300)]
    assert [(one["rule"], one["saving_us"]) for one in advice] == expected


@pytest.mark.parametrize(("lag", "slow"), [(400, "rank2_ascend_pt"), (10, None)])
def test_the_slow_rank_is_the_one_that_the_others_wait_for(lag, slow, tmp_path):
    for rank in range(4):
        own = lag if rank == 2 else 0
        on_ascend(tmp_path, in_a_row(("Relu", {"duration": 500 + own}), collective(10**7, 500 - own)), rank=rank)
    result = analyze(tmp_path)
    assert (result["slow_rank"], "slow-rank" in rules_of(result)) == (slow, bool(slow))


@pytest.mark.parametrize(("milliseconds", "slow"), [(2, {"type": "RDMA", "source": 0, "destination": 2}), (1.1, None)])
def test_the_slow_link(milliseconds, slow, tmp_path):
    folder = on_ascend(tmp_path, in_a_row("Relu"))
    links = {
        f"0-{peer}": {
            "Transport Type": "RDMA",
            "Transit Size(MB)": 20,
            "Transit Time(ms)": milliseconds if peer == 2 else 1,
        }
        for peer in (1, 2, 3)
    }
    (folder / OUTPUT / "communication_matrix.json").write_text(
        json.dumps({"step50": {"collective": {"allreduce-total@1": links}}})
    )
    result = analyze(folder)
    assert (result["slow_link"], "slow-link" in rules_of(result)) == (slow, bool(slow))


FUSIONS = {"rope": "fuse-rope", "add-norm": "fuse-add-norm", "tiled-attention": "fuse-attention"}
FUSIONS |= {"sibling-linears": "fuse-qkv", "epilogues": "fuse-gate"}


@pytest.mark.parametrize(
    "off", [[], *([name] for name in FUSIONS if name != "sibling-linears"), list(FUSIONS)], ids=str
)
@pytest.mark.parametrize("level", [0, 1])
def test_sinews_own_run_is_told_of_the_passes_that_are_off(off, level, tmp_path):
    flags = ["--disable-pass", ",".join(off)] if off else []
    fixture_case(EXAMPLE).assert_matches("--profile", tmp_path, "--profile-level", level, *flags)
    advice = rules_of(analyze(tmp_path))
    assert advice.keys() - {"precision", "denoising-steps", "cameras", "threads"} == {FUSIONS[name] for name in off}
    for name in off:
        assert f" {name} pass " in advice[FUSIONS[name]]["remedy"]


def test_sinews_own_run_leads_with_its_stages(tmp_path):
    fixture_case(EXAMPLE).assert_matches("--profile", tmp_path / "all", "--threads", 1)
    result = analyze(tmp_path / "all")
    assert [row["stage"] for row in result["stages"]] == ["vision", "prefix", "denoising"]
    assert all(row["roofline_us"] > 0 for row in result["stages"])
    advice = rules_of(result)
    assert "--steps 5" in advice["denoising-steps"]["remedy"]
    assert advice["denoising-steps"]["saving_us"] == pytest.approx(result["stages"][2]["mean_us"] / 2, abs=1)
    assert "The 2 cameras" in advice["cameras"]["evidence"]


def test_dynamic_shapes_count_only_if_their_kernels_are_compiled(tmp_path):
    found = [
        "dynamic-shapes"
        in rules_of(analyze(on_ascend(tmp_path / name, in_a_row(("Relu", {"state": "dynamic", "name": name})))))
        for name in ("Relu", "aclnnRelu")
    ]
    assert found == [True, False]


@pytest.mark.parametrize(("megahertz", "saving"), [(900, 500), (1780, None)])
def test_a_low_clock(megahertz, saving, tmp_path):
    folder = on_ascend(tmp_path, in_a_row(("Relu", {"duration": 1000}), ("Relu", {"duration": 1000})))
    # The clock is also low while the device idles, which costs nothing.
    rates = {-(10**13): 800, -10: 1800, 999_999: megahertz}
    counter = {"name": "AI Core Freq", "ph": "C", "pid": 5, "tid": 0}
    result = analyze(
        add_events(folder, [counter | {"ts": stamp(at), "args": {"MHz": rate}} for at, rate in rates.items()])
    )
    assert (rules_of(result).get("low-clock", {}).get("saving_us"), result["warnings"]) == (saving, [])


MB = 1 << 20
WAIT, COPY, SEND = "Notify_Wait", "Memcpy", "RDMASend"


def with_tasks(folder, microseconds, *planes, kernel=None):
    """Each plane is a peer and its tasks. Plane 0 only copies within the chip."""
    tasks = [Task("hcom_allReduce_", 0, 1000 * microseconds, "HCCL"), Task("Relu", *(kernel or (-5000, 1000)))]
    events = plane_tasks(0, 0, 0, ("Reduce_Inline", 10, 4))
    for plane, (peer, *own) in enumerate(planes, 1):
        events += plane_tasks(plane, peer, 0, *((name, 1000 * length, size) for name, length, size in own))
    return analyze(add_events(on_ascend(folder, tasks), events))


def split_of(result):
    return [result["collectives"][0][key] for key in ("transit_us", "wait_us", "idle_us")]


def test_a_late_rank_is_named_instead_of_the_network(tmp_path):
    result = with_tasks(tmp_path, 1000, (1, (WAIT, 50, 0), (COPY, 30, MB)), (6, (WAIT, 950, 0), (COPY, 30, MB)))
    advice = rules_of(result)
    assert (split_of(result), result["job_ranks"], "exposed-communication" in advice) == ([30, 50, 920], 7, False)
    assert "waits 950 µs for rank 6" in advice["late-rank"]["evidence"]


def test_a_busy_network_is_named(tmp_path):
    advice = rules_of(with_tasks(tmp_path, 1000, (1, (WAIT, 50, 0), (COPY, 900, 16 * MB))))
    assert ("late-rank" in advice, "in transit for 90%" in advice["exposed-communication"]["evidence"]) == (False, True)


@pytest.mark.parametrize("wait", [100, 4_200_000])
def test_an_rdma_transfer_lasts_until_it_is_confirmed(wait, tmp_path):
    confirmation = [(SEND, 1, 4), (WAIT, wait, 0), (SEND, 1, 4), (WAIT, 6, 0)]
    result = with_tasks(tmp_path, wait + 100, (9, (WAIT, 20, 0), (SEND, 1, MB), (SEND, 1, MB), *confirmation))
    assert (split_of(result), "retransmission" in rules_of(result)) == ([wait + 10, 20, 70], wait > 4e6)


@pytest.mark.parametrize(
    ("rule", "faulty", "sound"),
    [
        ("bandwidth-contention", (COPY, 200, MB), (COPY, 55, MB)),
        ("unaligned-transfers", (COPY, 50, MB + 4), (COPY, 50, MB + 512)),
    ],
)
def test_rules_on_transfers(rule, faulty, sound, tmp_path):
    found = [
        rule
        in rules_of(
            with_tasks(tmp_path / str(i), 500, (1, (COPY, 50, MB), (WAIT, 50, 0), task), kernel=(90_000, 300_000))
        )
        for i, task in enumerate((faulty, sound))
    ]
    assert found == [True, False]


def test_idle_time_is_charged_to_the_operator_that_causes_it(tmp_path):
    """The host spends longer in `item`, but only because the device is busy."""
    trace = (
        Kineto().step(0, -5000, 9000).kernel("k", 0, 2000).host("aten::item", 10, 1990).host("aten::nonzero", 2100, 700)
    )
    result = analyze(trace.kernel("k", 3000, 10).save(tmp_path / "t.json"))
    advice = rules_of(result)["host-bound"]
    assert (advice["saving_us"], result["free_us"]) == (1000, 1000)
    assert "aten::nonzero keeps it waiting longest: 700 µs" in advice["evidence"]
    assert (advice["example_start_us"], advice["example_duration_us"]) == (7000, 1000)
