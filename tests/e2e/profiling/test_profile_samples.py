"""Real profiles, against what their vendors' tools and exact arithmetic gave."""

import shutil
import sqlite3

import pytest

from e2e.support.common import assert_refused, read_json, report, sinew
from e2e.support.profiles import PROFILES, analyze, needs_profiles, rules_of

pytestmark = needs_profiles

KEYS = {
    "computing": "computing_us",
    "communication": "communication_us",
    "communication_not_overlapped": "communication_not_overlapped_us",
    "communication(not overlapped)": "communication_not_overlapped_us",
    "overlapped": "overlapped_us",
    "free": "free_us",
    "span": "span_us",
    "stage": "span_us",
    "bubble": "bubble_us",
    "preparing": "preparing_us",
    "step": "step",
}
GPU = ["2021_resnet50", "alexnet", "cpu_only", "multi_stream_sync", "ns_resolution", "rank_unavailable"]
GPU += ["sampled_2rank", "trace_diff_pair", "triton"]


def assert_times(result, expected):
    for key, value in expected.items():
        if "exclude" in key.lower():
            own = result["communication_not_overlapped_us"] - result["bubble_us"]
        else:
            own = result[KEYS[key.lower()]]
        assert own == pytest.approx(float(value), abs=1), key


def assert_operators(result, expected):
    own = result["operators"][: len(expected)]
    assert [(row["type"], row["count"]) for row in own] == [(row["name"], row["count"]) for row in expected]
    assert [row["total_us"] for row in own] == pytest.approx([row["total"] for row in expected], abs=1)


def assert_answers(result, answers):
    for kind, answer in answers.items():
        if kind == "step_trace":
            for step, expected in zip(result["steps"], answer["values"], strict=True):
                assert_times(step, expected)
        elif kind == "top_operators":
            for own, row in zip(result["operators"], answer["values"], strict=False):
                assert (own["type"], own["count"]) == (row["OP Type"], row["Count"])
                stated = [row[f"{word} Time(us)"] for word in ("Total", "Min", "Avg", "Max")]
                assert [own[f"{word}_us"] for word in ("total", "min", "mean", "max")] == pytest.approx(stated, abs=1)
                assert 100 * own["share"] == pytest.approx(row["Ratio(%)"], abs=0.01)
        elif isinstance(answer, dict):
            assert_times(result, answer["values"])
            assert_operators(result, answer.get("top_types", []))
            assert result["events"] == answer.get("events", result["events"])


@pytest.mark.parametrize("name", ["text_level0_2rank", "text_level1_2rank", "db_level1_2rank"])
def test_ascend_ranks(name):
    folder = PROFILES / f"ascend_{name}"
    ranks = analyze(folder)["ranks"]
    expected = read_json(folder / "expected.json")["ranks"]
    assert [(rank["name"], rank["rank"]) for rank in ranks] == [(name, i) for i, name in enumerate(expected)]
    for rank in ranks:
        assert_answers(rank, expected[rank["name"]])


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize(
    ("file", "answer"), [("trace_view.json", "overlap_lanes"), ("kernel_details.csv", "from_kernels")]
)
def test_one_file_of_a_rank_gives_the_same(level, file, answer):
    folder = PROFILES / f"ascend_text_level{level}_2rank"
    expected = read_json(folder / "expected.json")["ranks"]["rank0_ascend_pt"][answer]
    assert_answers(analyze(folder / "rank0_ascend_pt/ASCEND_PROFILER_OUTPUT" / file), {answer: expected})


@pytest.mark.parametrize("name", ["ascend_2023_llm_kernels", "ascend_2024_trace_only"])
def test_ascend_files(name):
    assert_answers(analyze(PROFILES / name), read_json(PROFILES / name / "expected.json"))


def test_msprof_folders():
    folder = PROFILES / "ascend_2023_msprof_timeline_2dev"
    ranks = {rank["name"].rpartition("/")[2]: rank for rank in analyze(folder)["ranks"]}
    for device, answer in read_json(folder / "expected.json")["devices"].items():
        assert_answers(ranks[device], {"lanes": answer})


@pytest.mark.parametrize("name", GPU)
def test_gpu_traces(name):
    folder = PROFILES / f"gpu_{name}"
    result, expected = analyze(folder), read_json(folder / "expected.json")
    ranks = {rank["name"]: rank for rank in result.get("ranks", [result])}
    assert ranks.keys() == expected["files"].keys()
    for file, answer in expected["files"].items():
        assert (ranks[file]["events"], ranks[file]["kernel_count"]) == (answer["events"], answer["kernels"])
        assert_times(ranks[file], answer.get("values", {"computing": 0}))
        assert_operators(ranks[file], answer.get("top_kernels", []))
    if "peer" in expected:
        assert_times(result["ranks"][0], expected["peer"]["values"])
    if upstream := expected.get("upstream"):
        assert_operators(result, upstream["top_kernels"])
        assert result["step_us"] == pytest.approx(upstream["average_step"]["value"], abs=1)
        parts = [part["mean_us"] for part in result["step_parts"] if part["part"] != "communication"]
        assert parts == pytest.approx([part["value"] for part in upstream["average_step"]["children"]], abs=1)
        assert next(iter(rules_of(result))) == "data-loader"


def test_kernels_that_were_cut_short_are_not_passed_off_as_the_vendors_summary():
    folder = PROFILES / "ascend_2023_truncated_2rank"
    ranks = analyze(folder)["ranks"]
    for rank, answer in zip(ranks, read_json(folder / "expected.json")["ranks"].values(), strict=True):
        stated = answer["step_trace"]["values"][0]["Computing"]
        assert 0 < rank["computing_us"] < stated / 2
        assert any(f"{stated:.1f} µs" in warning and "cut short" in warning for warning in rank["warnings"])
    assert any('rounded "Timestamp(us)"' in warning for warning in ranks[1]["warnings"])


@pytest.mark.parametrize("name", ["ascend_bf16_kernels_edited", "ascend_msprof_db", "ascend_msprof_op_summary"])
def test_samples_without_answers_are_read(name):
    result = analyze(PROFILES / name)
    assert 0 < result["computing_us"] <= sum(row["total_us"] for row in result["operators"]) + 1e-6


@pytest.mark.parametrize(
    ("name", "cause"),
    [("ascend_cluster_output", "the ranks' own folders"), ("msprobe_gpu_resnet_2steps", "sinew diff")],
)
def test_what_is_no_profile_gets_its_cause(name, cause):
    assert_refused(sinew("analyze", PROFILES / name), name, cause)


def test_links_from_events_agree_with_the_vendors_matrix():
    folder = PROFILES / "ascend_text_level1_2rank/rank0_ascend_pt/ASCEND_PROFILER_OUTPUT"
    matrix = read_json(folder / "communication_matrix.json")["step50"]["collective"]
    stated = next(links for name, links in matrix.items() if "-total" in name)
    links = analyze(folder / "trace_view.json")["links"]
    assert len(links) == 7
    for link in links:
        expected = stated[f"{link['source']}-{link['destination']}"]["Bandwidth(GB/s)"]
        assert link["bytes_per_second"] / 1e9 == pytest.approx(expected, abs=1e-3)


def test_a_gpu_against_an_npu_lines_up_pytorchs_operators():
    npu = PROFILES / "ascend_db_level1_2rank/rank0_ascend_pt"
    result = report(sinew("compare", PROFILES / "gpu_alexnet", npu, "--json"))
    shared = {row["name"] for row in result["operators"] if row["baseline_us"] and row["profile_us"]}
    assert {"aten::conv2d", "aten::linear", "aten::relu_", "aten::max_pool2d"} <= shared


def split_without_the_vendors(folder, scratch):
    copy = shutil.copytree(folder, scratch / "rank", ignore=shutil.ignore_patterns("communication*", "analysis.db"))
    [row] = analyze(copy)["collectives"]
    return [row[key] / 1000 for key in ("transit_us", "wait_us", "idle_us")]


@pytest.mark.parametrize("rank", [0, 1])
def test_transit_waiting_and_idle_time_are_the_vendors(rank, tmp_path):
    text, database = (PROFILES / f"ascend_{kind}_level1_2rank/rank{rank}_ascend_pt" for kind in ("text", "db"))
    total = read_json(text / "ASCEND_PROFILER_OUTPUT/communication.json")["step50"]["collective"]["Total Op Info"]
    stated = [total["Communication Time Info"][f"{part} Time(ms)"] for part in ("Transit", "Wait", "Idle")]
    assert split_without_the_vendors(text, tmp_path / "text") == pytest.approx(stated, abs=1e-3)
    summary = sqlite3.connect(f"file:{database}/ASCEND_PROFILER_OUTPUT/analysis.db?immutable=1", uri=True)
    stated = summary.execute(
        "SELECT sum(transit_time), sum(wait_time), sum(idle_time) FROM CommAnalyzerTime"
    ).fetchone()
    summary.close()
    assert split_without_the_vendors(database, tmp_path / "db") == pytest.approx(stated, abs=1e-3)


def test_the_advice_on_a_real_profile_agrees_with_its_figures():
    folder = PROFILES / "ascend_text_level1_2rank"
    rank = analyze(folder)["ranks"][0]
    advice = rules_of(rank)
    assert (next(iter(advice)), "exposed-communication" in advice) == ("late-rank", False)
    # The trace's two longest waits, of 79 and 22 ms, are on the plane to this rank.
    assert "for rank 5" in advice["late-rank"]["evidence"]
    assert advice["host-bound"]["saving_us"] <= rank["free_us"]
    assert "Synchronize" not in advice["host-bound"]["evidence"]
    assert "only 2 of the job's 8" in sinew("analyze", folder).stdout
