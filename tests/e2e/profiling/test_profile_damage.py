"""A trace with one bad event, name or value gives the figures of the sound trace, and a warning."""

import json

import pytest

from e2e.support.profiles import Kineto, analyze

START = 5_300_000_000_000
SOUND = (1200, 900, 600)


def three_steps(collective="ncclDevKernel_AllReduce_Sum_bf16_RING_LL"):
    trace = Kineto()
    for step in range(3):
        at = START + 1000 * step
        trace.step(step, at, 1000).kernel("gemm", at + 100, 400, launch=at + 60)
        trace.kernel(collective, at + 500, 300, launch=at + 460, stream=20)
    return trace


def figures_of(text, folder):
    (folder / "t.json").write_text(text)
    result = analyze(folder / "t.json")
    return tuple(result[key] for key in ("computing_us", "communication_us", "free_us")), result["warnings"]


@pytest.mark.parametrize(
    ("start", "duration"),
    [
        (0, 0),
        (0, 5),
        (0, START + 700),
        (START + 50, -START),
        (START + 50, 2**32),
        (1000 * START // 7, 5),
        (None, 5),
        (START, "NaN"),
    ],
)
def test_an_event_with_an_impossible_time_is_left_out(start, duration, tmp_path):
    figures, [warning] = figures_of(three_steps().kernel("gemm", start, duration).text(), tmp_path)
    assert (figures, "1 events have an invalid time" in warning) == (SOUND, True)


def test_a_step_that_comes_hours_later_is_kept(tmp_path):
    trace, later = three_steps(), START + 10**10
    trace.step(3, later, 1000).kernel("gemm", later + 100, 400, launch=later + 60)
    (computing, _, _), [warning] = figures_of(trace.text(), tmp_path)
    assert (computing, "pauses once for 10000 s" in warning) == (1600, True)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("name", ['task "pick cup"', 'a "b", "c" d', '"', '5" cup'])
def test_an_unescaped_quote_costs_only_the_rest_of_the_name(name, indent, tmp_path):
    trace = three_steps()
    trace.events[2]["name"] = name
    figures, [warning] = figures_of(json.dumps(json.loads(trace.text()), indent=indent).replace('\\"', '"'), tmp_path)
    assert (figures, "not escaped" in warning) == (SOUND, True)


@pytest.mark.parametrize("damage", ['{"a": 1}: 2', "1 2", "[1, 2", "", "<tensor (2, 3)>"])
@pytest.mark.parametrize("place", [0, 7])
def test_a_malformed_event_is_left_out(damage, place, tmp_path):
    trace = three_steps()
    trace.events.insert(place, Kineto().host("mine", START + 20, 30, value="HERE").events[0])
    figures, warnings = figures_of(trace.text().replace('"HERE"', damage), tmp_path)
    assert (figures, "1 such events are left out" in warnings[0]) == (SOUND, True)


@pytest.mark.parametrize(
    ("name", "is_collective"),
    [
        ("void vllm::cross_device_reduce_1stage<__nv_bfloat16, 2>(vllm::RankData*, int)", True),
        ("rccl_main_kernel(ncclDevComm*, unsigned long, ncclWork*)", True),
        ("mscclKernel_Sum_half_Simple_false(ncclDevComm*)", True),
        ("void (anonymous namespace)::one_shot_all_reduce_kernel<float, 16>(float**)", True),
        ("triton_poi_fused_add_all_reduce_3", False),
        ("void softmax<BlockAllReduce<float>>(float*)", False),
        ("scale_kernel(ncclDataType_t)", False),
    ],
)
def test_collectives_of_other_libraries(name, is_collective, tmp_path):
    assert figures_of(three_steps(name).text(), tmp_path) == (SOUND if is_collective else (2100, 0, 600), [])


def test_the_profiler_from_before_kineto(tmp_path):
    events = [
        {"name": "aten::mul", "ph": "X", "ts": 100 * i + offset, "dur": length, "tid": 1, "pid": side, "args": {}}
        for i in range(10)
        for side, offset, length in (("CPU functions", 0, 7), ("CUDA functions", 10, 20))
    ]
    assert figures_of(json.dumps(events), tmp_path) == ((200, 0, 720), [])


@pytest.mark.parametrize("row", ["m,N/A,2", "m,1736408883100005,soon", "m,0,2"])
def test_a_bad_row_of_a_table_is_left_out(row, tmp_path):
    (tmp_path / "a.csv").write_text(
        f"Name,Start Time(us),Duration(us)\nm,1736408883100001,2\n{row}\nm,1736408883100009,3\n"
    )
    result = analyze(tmp_path / "a.csv")
    assert (result["computing_us"], result["free_us"]) == (5, 6)
    assert any("left out" in warning for warning in result["warnings"])


@pytest.mark.parametrize(
    "damage",
    [
        lambda trace: trace.step(7, 0, 1000),
        lambda trace: trace.kernel("gemm", START + 10, 20, device=-1),
        lambda trace: trace.memory(START + 10, 2**64 - 512, 1024, 2048),
    ],
)
def test_other_impossible_values_are_left_out(damage, tmp_path):
    figures, [warning] = figures_of(damage(three_steps()).text(), tmp_path)
    assert (figures, "1 events have an invalid" in warning) == (SOUND, True)


@pytest.mark.parametrize(
    ("start", "duration", "message"),
    [(START + 10, 2**32 / 1000, "one kernel takes 4.29 s"), (START - 3e8, 5, "pauses once for 300 s")],
)
def test_a_doubtful_time_is_kept_with_a_warning(start, duration, message, tmp_path):
    trace = three_steps().kernel("gemm", start, duration)
    for i in range(10):
        trace.kernel("small", START + 100 + i, 1)
    assert message in figures_of(trace.text(), tmp_path)[1][0]
