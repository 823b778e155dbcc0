"""`sinew analyze` and `sinew compare` on profiles that the tests lay out."""

import csv
import gzip
import io
import json
import random

import numpy as np
import pytest

from e2e.support.common import assert_refused, report, sinew
from e2e.support.profiles import Kineto, analyze, in_a_row, on_ascend
from oracles.ascend_profile import OUTPUT, Task, invented_step, repeat_step, write_database

TIMES = ["computing_us", "communication_us", "communication_not_overlapped_us", "overlapped_us", "free_us"]


def times_of(result):
    return [result[key] for key in TIMES]


def painted(tasks):
    """The oracle: a mark for each nanosecond."""
    first, last = min(task.start for task in tasks), max(task.start + task.duration for task in tasks)
    computes, talks = np.zeros((2, last - first), bool)
    for task in tasks:
        (talks if task.core == "HCCL" else computes)[task.start - first :][: task.duration] = True
    return [part.sum() / 1000 for part in (computes, talks, talks & ~computes, talks & computes, ~talks & ~computes)]


def random_tasks(seed):
    rng = random.Random(seed)
    kinds = [("Mul", "AI_VECTOR_CORE"), ("MatMulV2", "AI_CORE"), ("hcom_allReduce_", "HCCL")]
    picks = [rng.choice(kinds) for _ in range(60)]
    return [Task(kind, rng.randrange(400_000), rng.randrange(1, 15_000), core) for kind, core in picks]


@pytest.mark.parametrize("seed", range(4))
def test_every_format_gives_the_lengths_of_the_unions(seed, tmp_path):
    tasks = random_tasks(seed)
    folder, gpu = on_ascend(tmp_path, tasks), Kineto()
    for task in tasks:
        gpu.kernel("ncclKernel" if task.core == "HCCL" else task.type, task.start / 1000, task.duration / 1000)
    database = write_database(tmp_path / "ascend_pytorch_profiler_0.db", tasks)
    for profile in [folder, *(folder / OUTPUT).iterdir(), database, gpu.save(tmp_path / "gpu.json.gz")]:
        result = analyze(profile)
        assert times_of(result) == pytest.approx(painted(tasks), abs=1e-6), profile
        products = [task.duration for task in tasks if task.type == "MatMulV2"]
        row = next(row for row in result["operators"] if row["type"] == "MatMulV2")
        assert (row["count"], row["total_us"]) == (len(products), sum(products) / 1000)


def test_a_kernel_belongs_to_the_step_that_launched_it(tmp_path):
    trace = Kineto().step(3, 0, 100).step(4, 100, 100)
    trace.kernel("a", 20, 30, launch=10).kernel("late", 110, 20, launch=90).kernel("b", 150, 10, launch=120)
    steps = analyze(trace.save(tmp_path / "t.json"))["steps"]
    assert [(step["step"], step["computing_us"], step["free_us"], step["preparing_us"]) for step in steps] == [
        (3, 50, 80, 20),
        (4, 10, 0, 50),
    ]


def test_cores_shapes_and_flops(tmp_path):
    product = {"core": "AI_CORE", "inputs": "64,128;32,128", "outputs": "64,32", "duration": 10}
    tasks = in_a_row(("MatMulV2", product), ("Mul", {"duration": 25}), ("Cast", {"core": "AI_CPU", "duration": 5}))
    result = analyze(on_ascend(tmp_path, tasks))
    shares = {row["core"]: row["share"] for row in result["cores"] if row["share"]}
    assert shares == {"cube": 0.25, "vector": 0.625, "AI CPU": 0.125}
    row = next(row for row in result["shapes"] if row["type"] == "MatMulV2")
    assert (row["shapes"], row["flops_per_second"]) == (
        "64,128;32,128 -> 64,32",
        pytest.approx(2 * 64 * 32 * 128 / 10e-6),
    )
    gpu = Kineto().operator("aten::addmm", 0, 10, "ampere_sgemm", [[32], [64, 128], [128, 32]])
    assert analyze(gpu.save(tmp_path / "g.json"))["flops_per_second"] == row["flops_per_second"]


def test_host_time_is_counted_once(tmp_path):
    trace = Kineto().host("aten::linear", 0, 100).host("aten::t", 5, 10).host("aten::addmm", 20, 70)
    rows = analyze(trace.kernel("gemm", 200, 7, launch=30).save(tmp_path / "t.json"))["host_operators"]
    assert {row["name"]: (row["self_us"], row["device_us"]) for row in rows} == {
        "aten::linear": (20, 7),
        "aten::addmm": (69, 0),
        "aten::t": (10, 0),
        "cudaLaunchKernel": (1, 0),
    }


def test_each_device_of_one_trace_stands_alone(tmp_path):
    trace = Kineto().kernel("a", 0, 10).kernel("a", 5, 30, device=1)
    assert [rank["computing_us"] for rank in analyze(trace.save(tmp_path / "t.json"))["ranks"]] == [10, 30]


def test_a_tree_of_steps_roles_and_ranks(tmp_path):
    for step in (1, 2):
        for role in ("actor", "rollout"):
            for rank in (1, 0):
                on_ascend(
                    tmp_path / role / str(step), in_a_row(("Mul", {"duration": 10 * step + rank})), rank=rank, step=step
                )
    (tmp_path / "actor/loop").symlink_to(tmp_path)
    (tmp_path / "config.json").write_text("{}")
    ranks = analyze(tmp_path)["ranks"]
    assert [rank["computing_us"] for rank in ranks] == [10, 11, 20, 21] * 2
    assert ranks[5]["name"] == "rollout/1/rank1_ascend_pt"


def test_msprofs_slices_are_joined_and_its_older_exports_left(tmp_path):
    folder = tmp_path / "PROF_000001_X/mindstudio_profiler_output"
    folder.mkdir(parents=True)
    header = "Device_id,Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us)\n"
    for part, stamp, start, duration in [
        (0, 20250101000000, 1, 999),
        (0, 20250202000000, 1, 2),
        (1, 20250202000001, 7, 3),
    ]:
        (folder / f"op_summary_slice_{part}_{stamp}.csv").write_text(
            f"{header}0,m,Mul,AI_CORE,{start}.5\t,{duration}\n"
        )
    assert times_of(analyze(tmp_path)) == [5, 0, 0, 0, 4]


def test_traces_as_old_and_interrupted_profilers_leave_them(tmp_path):
    text = Kineto().kernel("a\U0001f916", 0, 10, x="BARE").kernel("b\tc", 20, 5).text()
    text = text.replace('"BARE"', "N/A").replace("\\t", "\t")
    for name, content, computing in [
        ("whole.json", text.encode(), 15),
        ("open.json", text[:-2].encode(), 15),
        ("comma.json", (text[:-2] + ",]}").encode(), 15),
        ("cut.json", text[:-20].encode(), 10),
        ("cut.json.gz", gzip.compress(text.encode())[:-8], 15),
        ("wide.json", text.encode("utf-16"), 15),
    ]:
        (tmp_path / name).write_bytes(content)
        result = analyze(tmp_path / name)
        assert (result["computing_us"], result["operators"][0]["type"]) == (computing, "a\U0001f916"), name
        assert bool(result["warnings"]) == (name in ("open.json", "cut.json")), name


def resaved(table, change=lambda cell: cell, **dialect):
    out = io.StringIO()
    csv.writer(out, **dialect).writerows([change(cell) for cell in row] for row in csv.reader(table.open(newline="")))
    return out.getvalue()


def is_number(cell):
    return cell.strip().replace(".", "", 1).isdigit()


def test_a_table_from_a_spreadsheet_gives_the_same(tmp_path):
    table = on_ascend(tmp_path, random_tasks(0)) / OUTPUT / "kernel_details.csv"
    expected = analyze(table)
    european = resaved(table, lambda cell: cell.replace(".", ",") if is_number(cell) else cell, delimiter=";")
    header, *rows = resaved(table).splitlines()
    for content in [
        european.encode("utf-8-sig"),
        f"sep=;\r\n{european};;;\r\n".encode(),
        resaved(table, delimiter="\t").encode("utf-16"),
        resaved(table, str.strip, quoting=csv.QUOTE_ALL, lineterminator="\r").encode(),
        "\n".join([header, *sorted(rows, reverse=True)]).encode(),
    ]:
        table.write_bytes(content)
        assert analyze(table) == expected


def test_times_that_a_spreadsheet_rounded_are_told_of(tmp_path):
    table = on_ascend(tmp_path, random_tasks(0)) / OUTPUT / "kernel_details.csv"
    for name, rounded in {"6.csv": lambda time: f"{time:.5E}", "15.csv": lambda time: f"{time // 10 * 10:.0f}"}.items():
        (tmp_path / name).write_text(resaved(table, lambda cell, f=rounded: f(float(cell)) if "\t" in cell else cell))
    assert_refused(sinew("analyze", tmp_path / "6.csv"), "6.csv", "a spreadsheet has rounded the start times")
    result = analyze(tmp_path / "15.csv")
    assert "destroys the overlap and the idle time" in result["warnings"][0]
    assert result["operators"] == analyze(table)["operators"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", b"", "is empty"),
        ("a.json", b'{"a": 1}', 'no "traceEvents"'),
        ("a.json", b"[]", "no event with a timestamp"),
        ("a.json", b"[1]", "is not JSON: at byte 1"),
        ("a.json", b'{"a":' + b"[" * 100, "nested more than 64"),
        ("a.json", b'{"sinew": {"version": 2}, "traceEvents": []}', "a newer version of Sinew"),
        ("a.json.gz", gzip.compress(b"[]", mtime=0)[:10] + b"\xff" * 40, "is empty or damaged"),
        ("a.json.gz", gzip.compress(b"[]", mtime=0)[:-8] + bytes(8), "cannot read it: incorrect data check"),
        ("a.csv", b"Name,Duration(us)\n", 'no column "Start Time(us)"'),
        ("a.csv", b"Name,Start Time(us),Duration(us)\nm,1,soon\n", 'row 2: "Duration(us)" is "soon"'),
        ("a.db", b"SQLite format 3\0" + b"x" * 999, "cannot be read"),
        ("a.xlsx", b"PK\3\4", "workbook"),
    ],
)
def test_bad_files(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert_refused(sinew("analyze", tmp_path / name), name, cause)


def test_a_row_that_lacks_a_cell_is_not_guessed_at(tmp_path):
    (tmp_path / "a.csv").write_text("Name,Start Time(us),Duration(us),Wait Time(us)\nm,1,2,0\nm,5,7\nm,9,3,1\n")
    result = analyze(tmp_path / "a.csv")
    assert result["computing_us"] == 5
    assert "row 3 has 3 cells, but the header has 4, so it is left out" in result["warnings"][0]


def test_raw_data_is_told_how_to_be_parsed(tmp_path):
    (tmp_path / "x_ascend_pt/FRAMEWORK").mkdir(parents=True)
    assert_refused(sinew("analyze", tmp_path), "torch_npu.profiler.profiler.analyse")


def test_a_profile_larger_than_the_readers_window(tmp_path):
    tasks = invented_step(100)
    count = repeat_step(on_ascend(tmp_path, tasks), tmp_path / "long_ascend_pt", 3_000_000)
    result = analyze(tmp_path / "long_ascend_pt")
    assert [step["computing_us"] for step in result["steps"]] == [painted(tasks)[0]] * count
    assert {row["name"]: row["count"] for row in result["host_operators"]}["aten::mm"] == 34 * count


@pytest.fixture
def pair(tmp_path):
    """A GPU's two steps, and an NPU's one, in which the product is slower and the multiplication faster."""
    gpu = Kineto().step(0, 0, 200).step(1, 200, 200).memory(5, 4096, 4096, 8192)
    for start in (0, 200):
        gpu.operator("aten::mm", start + 1, 40, "gemm").operator("aten::mul", start + 50, 100)
    tasks = in_a_row(("MatMulV2", {"operator": "aten::mm", "duration": 178}), ("Mul", {"duration": 60}))
    folder = on_ascend(tmp_path, tasks)
    records = "Component,Timestamp(us),Total Allocated(MB),Total Reserved(MB)\nPTA,1736408883100001.5,2,3\n"
    (folder / OUTPUT / "memory_record.csv").write_text(records)
    return gpu.save(tmp_path / "gpu.json"), folder


def test_compare_gives_the_largest_change_first(pair):
    result = report(sinew("compare", *pair, "--json"))
    assert (result["baseline_step_us"], result["profile_step_us"], result["ratio"]) == (200, 240, 1.2)
    assert [(row["name"], row["loss_us"]) for row in result["operators"]] == [("aten::mm", 138), ("aten::mul", -40)]
    assert [row["name"] for row in result["kernels"]] == ["MatMulV2", "elementwise_kernel", "Mul", "gemm"]
    assert (result["attributed_us"], result["unattributed_us"]) == (98, -58)
    assert [(row["name"], row["loss_bytes"]) for row in result["memory"]] == [
        ("peak reserved", (3 << 20) - 8192),
        ("peak allocated", (2 << 20) - 4096),
    ]


@pytest.mark.parametrize(("threshold", "status"), [(19.9, 1), (20, 0)])
def test_the_threshold_fails_a_job(pair, threshold, status):
    result = sinew("compare", *pair, "--threshold", threshold)
    assert (result.returncode, ("Failed" if status else "Passed") in result.stdout) == (status, True)


def test_msprof_analyzes_flags(pair, tmp_path):
    baseline, profile = pair
    expected = report(sinew("compare", baseline, profile, "--json"))
    assert report(sinew("compare", "-d", profile, "-bp", baseline, "-o", tmp_path / "out", "--json")) == expected
    assert json.loads((tmp_path / "out/comparison.json").read_text()) == expected
    assert analyze("-d", profile, "-bp", baseline)["comparison"] | {"passed": True} == expected
    assert_refused(sinew("compare", profile), "BASELINE and PROFILE")
    assert_refused(sinew("analyze", profile, "-d", profile), "one PROFILE")


def test_the_empty_step_that_pytorch_opens_last_does_not_count(tmp_path):
    on_host = Kineto().step(0, 0, 100).host("aten::mm", 10, 50).step(1, 100, 900)
    on_gpu = Kineto().step(0, 0, 100).operator("aten::mm", 10, 50).step(1, 100, 900).host("aten::empty", 110, 1)
    for trace in (on_host, on_gpu):
        result = analyze(trace.save(tmp_path / "t.json"))
        assert (result["step_count"], result["step_us"]) == (1, 100)


def test_a_convolution_is_no_matrix_product(tmp_path):
    trace = Kineto().operator("aten::cudnn_convolution_backward_weight", 0, 9, "volta_sgemm", [[2, 4, 8, 8]] * 2)
    assert analyze(trace.save(tmp_path / "t.json"))["flops_per_second"] is None


def test_no_rank_is_lost_or_merged_in_silence(tmp_path):
    for rank in (0, 1):
        write_database(tmp_path / f"ascend_pytorch_profiler_{rank}.db", in_a_row("Mul"))
        Kineto().kernel("k", 0, 50).save(tmp_path / f"trace_view_rank{rank}.json")
    (tmp_path / "raw_ascend_pt/FRAMEWORK").mkdir(parents=True)
    (tmp_path / "rank9.json.gz").touch()
    result = sinew("analyze", tmp_path, "--json")
    assert [rank["computing_us"] for rank in report(result)["ranks"]] == [50] * 4
    assert ("raw_ascend_pt: is left out" in result.stderr, "rank9.json.gz: is empty" in result.stderr) == (True, True)


def test_a_profile_that_lost_its_kernels_passes_no_threshold(pair, tmp_path):
    cut = Kineto().step(0, 0, 10).host("aten::mm", 1, 5).save(tmp_path / "cut.json")
    assert_refused(sinew("compare", pair[0], cut, "--threshold", 5), "cut.json", "has no kernels")


def test_a_trace_of_version_1_opens(tmp_path):
    (tmp_path / "a.json").write_text("""{"sinew":{"version":1},"displayTimeUnit":"ms","traceEvents":[
{"ph":"M","name":"process_name","pid":7,"tid":1,"args":{"name":"inference, rank 2"}}
,{"ph":"X","cat":"kernel","name":"Linear","pid":7,"tid":1,"ts":2.000,"dur":4.000,"args":{"module":"a.0","flops":8}}
,{"ph":"X","cat":"user_annotation","name":"Phase#prefix","pid":7,"tid":1,"ts":1.000,"dur":6.000}
,{"ph":"X","cat":"user_annotation","name":"ProfilerStep#0","pid":7,"tid":1,"ts":0.000,"dur":9.000}
]}""")
    result = analyze(tmp_path / "a.json")
    assert (result["rank"], result["step_us"], result["flops_per_second"]) == (2, 9, 2e6)
    assert result["phases"] == [{"phase": "prefix", "total_us": 4}]
