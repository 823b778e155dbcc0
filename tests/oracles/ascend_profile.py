"""Writes a rank's folder as torch_npu's profiler does, for an invented step, and repeats any such step."""

from __future__ import annotations

import csv
import json
import re
import shutil
import sqlite3
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

OUTPUT = "ASCEND_PROFILER_OUTPUT"
EPOCH_NS = 1_736_408_883_100_000_000
HOST, CANN, HARDWARE, HCCL, OVERLAP = 3096504, 3170820320, 3170820512, 3170820576, 3170820832
STACK = ";\r\n".join(f"site-packages/torch/nn/modules/module.py({line}): _call_impl" for line in range(1500, 1512))
COLUMNS = "Step Id,Model ID,Task ID,Stream ID,Name,Type,OP State,Accelerator Core,Start Time(us),Duration(us),Wait Time(us),Block Dim,Input Shapes,Input Data Types,Input Formats,Output Shapes,Output Data Types,Output Formats,aic_mac_ratio,aic_mte2_ratio"  # noqa: E501


@dataclass(frozen=True)
class Task:
    """Its times are in nanoseconds from the step's start."""

    type: str
    start: int
    duration: int
    core: str = "AI_VECTOR_CORE"
    operator: str = "aten::mul"
    inputs: str = ""
    outputs: str = ""
    multiplying: float = 0
    loading: float = 0
    elements: int = 4_000_000  # Of a collective, in float32.
    blocks: int = 8
    state: str = "static"
    name: str = ""


def stamp(nanoseconds: int) -> str:
    whole, part = divmod(EPOCH_NS + nanoseconds, 1000)
    return f"{whole}.{part:03}"


def _span(name: str, process: int, start: int, duration: int, **more: Any) -> dict[str, Any]:
    return {"ph": "X", "name": name, "pid": process, "tid": 0, "ts": stamp(start), "dur": duration / 1000} | more


def _events_of(number: int, task: Task, name: str) -> list[dict[str, Any]]:
    launch = task.start - 900
    flow = {"bp": "e", "name": "torch_to_npu", "id": EPOCH_NS + task.start, "tid": 0, "cat": "async_npu"}
    if task.core == "HCCL":
        device = _span(name, HCCL, task.start, task.duration, args={"data_type": "FP32", "count": task.elements})
    else:
        kind = {"Task Type": "AI_CPU" if task.core == "AI_CPU" else "AI_CORE", "Task Id": number}
        device = _span(name, HARDWARE, task.start, task.duration, args=kind | {"connection_id": number})
    host = {"Sequence number": -1, "Input Dims": task.inputs.replace(";", ";\r\n"), "Call stack": STACK}
    return [
        _span(task.operator, HOST, launch, 800, cat="cpu_op", args=host),
        _span("Node@launch", CANN, launch + 100, 100, args={"connection_id": number}),
        flow | {"ph": "s", "pid": HOST, "ts": stamp(launch)},
        flow | {"ph": "f", "pid": device["pid"], "ts": stamp(task.start)},
        device,
        _span("Computing", OVERLAP, task.start, task.duration),
        *(
            {"name": "read_bandwidth", "ts": stamp(launch + at), "pid": 1, "tid": 0, "args": {"value": 0}, "ph": "C"}
            for at in range(6)
        ),
    ]


def write_rank(folder: Path, tasks: list[Task], rank: int = 0, step: int = 50) -> Path:
    output = folder / OUTPUT
    output.mkdir(parents=True)
    settings = {"common_config": {"activities": ["ProfilerActivity.CPU", "ProfilerActivity.NPU"]}}
    info = {"config": settings | {"experimental_config": {"_profiler_level": "Level1"}}, "rank_id": rank}
    (folder / f"profiler_info_{rank}.json").write_text(json.dumps(info))
    end = max(task.start + task.duration for task in tasks)
    events = [_span(f"ProfilerStep#{step}", HOST, -2000, end + 2000, cat="cpu_op", args={})]
    with (output / "kernel_details.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(COLUMNS.split(","))
        for number, task in enumerate(tasks):
            is_collective = task.core == "HCCL"
            name = f"{task.type}_586_{number}_1" if is_collective else f"aclnn{task.type}_{task.type}AiCore_{task.type}"
            name = task.name or name
            events += _events_of(number, task, name)
            times = [stamp(task.start) + "\t", task.duration / 1000, 0, task.blocks]
            shapes = [f'"{task.inputs}"', "FLOAT", "ND", f'"{task.outputs}"', "FLOAT", "ND"]
            counters = [task.multiplying, task.loading]
            table.writerow([step, 0, number, 2, name, task.type, task.state, task.core, *times, *shapes, *counters])
    names = {HOST: "Python", CANN: "CANN", HARDWARE: "Ascend Hardware", HCCL: "HCCL", OVERLAP: "Overlap Analysis"}
    events += [{"name": "process_name", "pid": p, "tid": 0, "args": {"name": n}, "ph": "M"} for p, n in names.items()]
    events.append({"name": "thread_name", "pid": HCCL, "tid": 0, "args": {"name": "Group 0 Communication"}, "ph": "M"})
    (output / "trace_view.json").write_text(json.dumps(events))
    return folder


def add_events(folder: Path, events: list[dict[str, Any]]) -> Path:
    file = folder / OUTPUT / "trace_view.json"
    file.write_text(json.dumps([*json.loads(file.read_bytes()), *events]))
    return folder


def plane_tasks(plane: int, peer: int, start: int, *tasks: tuple[str, int, int]) -> list[dict[str, Any]]:
    """Lays a collective's tasks, each a name, a duration and a size, in a row on one plane."""
    events = [{"name": "thread_name", "pid": HCCL, "tid": plane + 1, "args": {"name": f"Plane {plane}"}, "ph": "M"}]
    for name, duration, size in tasks:
        link = {"Memcpy": "HCCS", "RDMASend": "ROCE"}.get(name, "INVALID_TYPE")
        details = {"src rank": 0, "dst rank": peer, "size(Byte)": size, "link type": link}
        events.append(_span(name, HCCL, start, duration, tid=plane + 1, args=details))
        start += duration
    return events


def write_database(file: Path, tasks: list[Task]) -> Path:
    """Only the tables and columns of kernels and collectives."""
    with sqlite3.connect(file) as db:
        db.executescript(
            "PRAGMA page_size = 512; CREATE TABLE STRING_IDS (id, value);"
            "CREATE TABLE TASK (startNs, endNs, deviceId, connectionId, globalTaskId, streamId);"
            "CREATE TABLE COMPUTE_TASK_INFO (name, globalTaskId, taskType, opType, inputShapes, outputShapes);"
            "CREATE TABLE COMMUNICATION_OP (opName, startNs, endNs, connectionId);"
        )
        for i, task in enumerate(tasks):
            times = (EPOCH_NS + task.start, EPOCH_NS + task.start + task.duration)
            db.executemany("INSERT INTO STRING_IDS VALUES (?, ?)", [(2 * i, task.type), (2 * i + 1, task.core)])
            if task.core == "HCCL":
                db.execute("INSERT INTO COMMUNICATION_OP VALUES (?, ?, ?, ?)", (2 * i, *times, i))
            else:
                db.execute("INSERT INTO TASK VALUES (?, ?, 3, ?, ?, 2)", (*times, i, i))
                db.execute(
                    "INSERT INTO COMPUTE_TASK_INFO VALUES (?, ?, ?, ?, NULL, NULL)", (2 * i, i, 2 * i + 1, 2 * i)
                )
    db.close()
    return file


def invented_step(count: int = 1000) -> list[Task]:
    kinds = [Task("MatMulV2", 0, 0, "AI_CORE", "aten::mm"), Task("Cast", 0, 0, operator="aten::to"), Task("Mul", 0, 0)]
    tasks = [replace(kinds[i % 3], start=100_003 * i, duration=20_000 + 37 * i) for i in range(count)]
    return [*tasks, Task("hcom_allReduce_", 100_003 * count, 9_000_000, "HCCL", "c10d::allreduce_")]


def repeat_step(source: Path, target: Path, trace_bytes: int) -> int:
    """A copy of a rank's folder with its one step again every second, up to that size of trace. Gives the count."""
    shutil.rmtree(target, ignore_errors=True)
    (target / OUTPUT).mkdir(parents=True)
    for file in source.glob("*.json"):
        (target / file.name).write_bytes(file.read_bytes())
    events = json.loads((source / OUTPUT / "trace_view.json").read_bytes())
    step = json.dumps([event for event in events if event["ph"] != "M"])[1:-1]
    seconds = sorted({int(found) for found in re.findall(r'"ts": "(\d{10})\d{6}\.', step)}, reverse=True)
    number = int(re.findall(r"ProfilerStep#(\d+)", step)[0])
    count = -(-trace_bytes // len(step))

    def shifted(text: str, copy: int) -> str:
        for second in seconds:
            text = text.replace(str(second), str(second + copy))
        return text.replace(f"ProfilerStep#{number}", f"ProfilerStep#{number + copy}")

    with (target / OUTPUT / "trace_view.json").open("w") as trace:
        trace.write("[")
        trace.writelines(shifted(step, copy) + ", " for copy in range(count))
        trace.write(json.dumps([event for event in events if event["ph"] == "M"])[1:])
    for name in ("kernel_details", "memory_record", "operator_memory", "step_trace_time"):
        if (file := source / OUTPUT / f"{name}.csv").is_file():
            header, rows = file.read_text().rstrip("\n").split("\n", 1)
            with (target / OUTPUT / file.name).open("w") as table:
                print(header, file=table)
                for copy in range(count):
                    print(re.sub(f"(?m)^{number},", f"{number + copy},", shifted(rows, copy)), file=table)
    return count
