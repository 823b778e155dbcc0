"""Implements `sinew scan`, which finds code that will not run well on an Ascend NPU."""

from __future__ import annotations

import collections
import gc
import json
import re
import sys
from pathlib import Path
from typing import Any

from . import ascend
from .checks import EXTENSION_REMEDY, Checker, Finding
from .patch import patch_of
from .sources import Project, UnreadableError, files_of

VERSION, GROUPS_SHOWN = 1, 3
TITLES = {
    "fallback": "Operators that run on the host",
    "float64": "float64",
    "extension": "CUDA extensions",
    "library": "CUDA-only libraries",
    "cuda-only": "CUDA-only calls and names",
    "nccl": "NCCL",
    "fusion": "Patterns that have a fused operator",
    "unknown": "Code that could not be checked",
}
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _check_profile(ran: dict[str, dict[str, int]], operators: ascend.Operators) -> list[Finding]:
    findings = []
    for name, count in ran["host"].items():
        space, _, operator = name.partition("::")
        verdict = operators.judge(operator) if space == "aten" else "unknown"
        if verdict != "runs" and space not in ("npu", "c10d", "autograd", "torch", "profiler"):
            remedy = (
                ascend.REMEDIES.get(operator, "Use other operators.") if verdict == "fallback" else "Try it on the NPU."
            )
            findings.append(Finding("(profile)", None, verdict, f"{name}, which ran {count} times", remedy, operator))
    for name, count in ran["on_ai_cpu"].items():
        what = f"{name}, which ran {count} times on the AI CPU or the host"
        findings.append(Finding("(profile)", None, "fallback", what, "The usual cause is int64 or float64."))
    return findings


def scan(root: Path, operators: ascend.Operators, ran: dict[str, dict[str, int]] | None) -> dict[str, Any]:
    files, skipped, findings, patches = list(files_of(root)), [], [], []
    if not files:
        raise UserWarning(f"{root}: holds no Python file")
    names = {file: str(file.relative_to(root)) if root.is_dir() else file.name for file in files}
    for file in files:
        if file.suffix in (".cu", ".cuh"):
            findings.append(Finding(names.pop(file), 1, "extension", "CUDA source", EXTENSION_REMEDY))
    project = Project([file for file in names if file.suffix != ".ipynb"])
    for file, name in names.items():
        try:
            source = project.read(file, name)
        except UnreadableError as error:
            skipped.append({"file": name, "line": error.line, "cause": str(error)})
            continue
        own = sorted(Checker(source, project, operators).findings, key=lambda finding: finding.line or 0)
        patches.append(patch_of(source, {finding.edit for finding in own if finding.edit}))
        findings += own
    findings += _check_profile(ran, operators) if ran else []
    counts = collections.Counter[str]()
    for name, count in ran["host"].items() if ran else []:
        counts[name.removeprefix("aten::").rstrip("_")] += count
    rows = [
        {key: getattr(finding, key) for key in ("file", "line", "kind", "what", "remedy")}
        | {
            "patched": finding.edit is not None,
            "ran": counts[finding.operator.rstrip("_")] if ran and finding.operator else None,
        }
        for finding in findings
    ]
    listing = str(operators.list_file) if operators.listed else None
    return {
        "version": VERSION,
        "files": len(patches),
        "operator_list": listing,
        "findings": rows,
        "skipped": skipped,
        "patch": "".join(patches),
    }


def _place(row: dict[str, Any]) -> str:
    ran = "" if row["ran"] is None or not row["line"] else f" (ran {row['ran']} times)"
    return f"{row['file']}:{row['line']}{ran}" if row["line"] else str(row["file"])


def _groups(rows: list[dict[str, Any]], key: str) -> dict[str, list[dict[str, Any]]]:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


def _summary_of(rows: list[dict[str, Any]]) -> list[str]:
    groups = sorted(_groups(rows, "what").values(), key=len, reverse=True)
    lines = []
    for first, *others in groups[:GROUPS_SHOWN]:
        lines.append(f"  {_place(first)}{f' and {len(others)} more' * bool(others)}: {first['what']}")
        lines.append(f"      {first['remedy']}")
    return lines + [f"  and {sum(map(len, groups[GROUPS_SHOWN:]))} others"] * (len(groups) > GROUPS_SHOWN)


def _list_of(rows: list[dict[str, Any]]) -> list[str]:
    lines = []
    for remedy, own in _groups(rows, "remedy").items():
        lines += [f"  {_place(row)}: {row['what']}{' (in the patch)' * row['patched']}" for row in own]
        lines.append(f"      {remedy}")
    return lines


def as_text(result: dict[str, Any], lists_all: bool) -> str:
    findings = result["findings"]
    lines = [f"Files read: {result['files']}. Findings: {len(findings)}."]
    for kind, title in TITLES.items():
        if rows := [row for row in findings if row["kind"] == kind]:
            lines += ["", f"{title}: {len(rows)}", *(_list_of if lists_all else _summary_of)(rows)]
    lines += ["", "Add --all to list every finding."] if findings and not lists_all else [""]
    if patched := sum(row["patched"] for row in findings):
        lines.append(f"Add --patch for a patch of the {patched} that are certain. The others need your judgement.")
    return CONTROL.sub("", "\n".join(lines).rstrip() + "\n")


def run(options: dict[str, Any], root: str, torch_npu: str) -> None:
    gc.disable()  # The garbage collector would traverse the syntax trees again and again.
    operators = ascend.Operators(torch_npu)
    result = scan(Path(root), operators, options["ran"])
    if not operators.listed:
        print("warning: no torch_npu was found, so most operators are unknown; give --torch-npu", file=sys.stderr)
    for row in result["skipped"]:
        print(CONTROL.sub("", f"warning: {row['file']}:{row['line']}: skipped: {row['cause']}"), file=sys.stderr)
    if options["json"]:
        print(json.dumps(result))
    else:
        sys.stdout.write(result["patch"] if options["only_patch"] else as_text(result, options["lists_all"]))
