"""Builds the HTML results page, which has no scripts and needs only its videos."""

from __future__ import annotations

import json
from html import escape
from pathlib import Path
from typing import Any

from .summary import doubt_text, latency_text, motion_fields, rate_text, shortfall_text, videos_in

MARKS = {"success": "✓", "failure": "✗", "crash": "!"}


def _style() -> str:
    return Path(__file__).with_name("page.css").read_text(encoding="utf-8")


def _bar(counts: dict[str, Any]) -> str:
    if counts["interval"] is None:
        return ""
    low, high = counts["interval"]
    return (
        f'<div class="bar"><i style="left:{low:.1%};width:{high - low:.1%}"></i>'
        f'<b style="left:{counts["success_rate"]:.1%}"></b></div>'
    )


def _task_row(task: dict[str, Any], results: list[dict[str, Any]]) -> str:
    marks = "".join(
        f'<span class="mark {one["outcome"]}" title="Trial {one["trial"]}: {one["outcome"]}">'
        f"{MARKS[one['outcome']]}</span>"
        for one in results
        if one["task"] == task["task"]
    )
    return (
        f'<tr><td>{task["task"]}</td><td>{escape(task["instruction"])}<div class="marks">{marks}</div></td>'
        f'<td class="rate">{rate_text(task)}{_bar(task)}</td></tr>'
    )


def _figure(result: dict[str, Any]) -> str:
    return (
        f'<figure><video src="{escape(result["video"])}#t=0.001" controls muted loop preload="metadata"></video>'
        f'<figcaption><span class="{result["outcome"]}">{result["outcome"]}</span> after {result["steps"]} steps · '
        f"task {result['task']}, trial {result['trial']}<br>“{escape(result['prompt'])}”</figcaption></figure>"
    )


def _table(rows: dict[str, Any]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, dict):
            return _table(value)
        return escape(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))

    cells = "".join(f"<tr><th>{escape(name)}</th><td>{cell(value)}</td></tr>" for name, value in rows.items())
    return f'<table class="facts">{cells}</table>'


def results_page(summary: dict[str, Any]) -> str:
    settings, results = summary["settings"], summary["results"]
    title = escape(f"{summary['run']['checkpoint']} on {settings['env']}")
    crashes = {f"Task {one['task']}, trial {one['trial']}": one["error"] for one in results if one["error"]}
    videos = "".join(map(_figure, videos_in(summary)))
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>',
        f'<meta name="viewport" content="width=device-width"><style>{_style()}</style><h1>{title}</h1>',
        f'<p id="score">{rate_text(summary)}</p>',
        "<p>This is the success rate, with its 95% Wilson confidence interval.</p>",
        f'<section id="timing">{_table(motion_fields(summary) | {"Latency": latency_text(summary)})}</section>',
        f'<p class="crash">Note: {escape(doubt_text(summary))}.</p>' if doubt_text(summary) else "",
        f'<p class="crash">Incomplete: {shortfall_text(summary)}.</p>' if shortfall_text(summary) else "",
        f'<p class="crash">The {settings["ablation"]} was ablated.</p>' if settings["ablation"] else "",
        f'<section id="crashes"><h2 class="crash">Crashes: {len(crashes)}</h2>'
        "<p>Crashed episodes do not count towards the success rate.</p>"
        f"{_table(crashes)}</section>" * bool(crashes),
        f'<h2>Tasks</h2><table id="tasks">{"".join(_task_row(task, results) for task in summary["tasks"])}</table>',
        f'<h2>Videos, failures first</h2><div class="grid">{videos}</div>' * bool(videos),
        '<details id="settings"><summary>Settings and versions</summary>',
        f"{_table(settings | summary['run'])}</details></html>",
    ]
    return "\n".join(parts) + "\n"
