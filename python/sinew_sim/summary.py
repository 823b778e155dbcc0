"""The results of an evaluation, as data and as text."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .interface import Episode, Result
from .plan import Plan
from .terminal import printable

Z_95 = 1.959963984540054


def wilson(successes: int, count: int) -> list[float]:
    """Returns the 95% Wilson interval, which stays valid for few episodes and for rates near 0 and 1."""
    middle = (successes + Z_95**2 / 2) / (count + Z_95**2)
    half = Z_95 * math.sqrt(successes * (count - successes) / count + Z_95**2 / 4) / (count + Z_95**2)
    return [middle - half if successes else 0.0, middle + half if successes < count else 1.0]


def tally(results: list[Result]) -> dict[str, Any]:
    """Counts the outcomes. A crash says nothing about the policy, so it does not count towards the success rate."""
    successes, failures = (sum(result.outcome == kind for result in results) for kind in ("success", "failure"))
    played = successes + failures
    return {
        "episodes": len(results),
        "successes": successes,
        "failures": failures,
        "crashes": len(results) - played,
        "success_rate": successes / played if played else None,
        "interval": wilson(successes, played) if played else None,
    }


def _spread(times: list[float]) -> dict[str, float] | None:
    if not times:
        return None
    median, p99 = np.percentile(times, [50, 99]).tolist()
    return {"calls": len(times), "median": median, "p99": p99, "max": max(times)}


def _motion(plan: Plan, results: list[Result]) -> dict[str, Any]:
    """Times are simulated ones. The jumps and the changes are in the units of the policy's actions."""
    finishes = [result.steps for result in results if result.outcome == "success"]
    jumps = [jump for result in results for jump in result.jumps]
    steps = sum(result.steps for result in results)
    changes = [result.usual_change for result in results if result.usual_change]
    splices = {"count": len(jumps), "mean_jump": float(np.mean(jumps or [0])), "max_jump": max(jumps, default=0)}
    return {
        "delay_steps": plan.delay.steps(plan.suite.fps) if plan.delay else 0,
        "steps_to_success": float(np.mean(finishes)) if finishes else None,
        "seconds_to_success": float(np.mean(finishes)) / plan.suite.fps if finishes and plan.suite.fps else None,
        "idle_share": sum(result.idle_steps for result in results) / steps if steps else None,
        "splices": splices | {"usual_change": float(np.mean(changes)) if changes else None} if jumps else None,
    }


def summarise(plan: Plan, results: dict[Episode, Result]) -> dict[str, Any]:
    ordered = sorted(results.items(), key=lambda pair: (pair[0].task, pair[0].trial))
    by_task: dict[int, list[Result]] = {}
    for episode, result in ordered:
        by_task.setdefault(episode.task, []).append(result)
    return (
        tally(list(results.values()))
        | _motion(plan, [result for _, result in ordered])
        | {
            "tasks": [
                {"task": task, "instruction": plan.suite.tasks[task]} | tally(own) for task, own in by_task.items()
            ],
            "latency_ms": {
                "round_trip": _spread([time for result in results.values() for time in result.round_trip_ms]),
                "compute": _spread([time for result in results.values() for time in result.compute_ms]),
            },
            "results": [
                {"task": episode.task, "trial": episode.trial, "prompt": result.prompt or plan.instruction(episode)}
                | {"outcome": result.outcome, "steps": result.steps, "actions_digest": result.actions_digest or None}
                | {"error": result.error or None, "video": episode.video if result.has_video else None}
                | {"idle_steps": result.idle_steps, "jumps": result.jumps}
                for episode, result in ordered
            ],
        }
    )


def rate_text(counts: dict[str, Any]) -> str:
    if counts["interval"] is None:
        return "no episodes completed"
    low, high = counts["interval"]
    played = counts["successes"] + counts["failures"]
    return f"{counts['successes']} of {played}, {counts['success_rate']:.1%} ({low:.1%} to {high:.1%})"


def shortfall_text(summary: dict[str, Any]) -> str:
    if summary["episodes"] == summary["planned"]:
        return ""
    return f"only {summary['episodes']} of {summary['planned']} episodes ran, because of repeated crashes"


def doubt_text(summary: dict[str, Any]) -> str:
    """An environment that reports its successes under another key looks like a policy that always fails."""
    gym = summary["settings"].get("gymnasium")
    if not gym or summary["successes"] or not summary["failures"]:
        return ""
    return f"no step's info had a true {gym['success_key']!r}; check that this is the right --success-key"


def latency_text(summary: dict[str, Any]) -> str:
    round_trip, compute = summary["latency_ms"]["round_trip"], summary["latency_ms"]["compute"]
    if round_trip is None:
        return "no call was answered"
    text = f"{round_trip['median']:.1f} ms per chunk (p99 {round_trip['p99']:.1f} ms)"
    return text + (f", including {compute['median']:.1f} ms of inference" if compute else "")


def motion_fields(summary: dict[str, Any]) -> dict[str, str]:
    fields = {}
    if delay := summary["settings"].get("delay"):
        doing = {"wait": "waits", "switch": "moves on and then switches chunks", "rtc": "uses real-time chunking"}
        length = f"{summary['delay_steps']} step{'s' * (summary['delay_steps'] != 1)}"
        fields["Delay"] = (
            f"{delay['ms']:g} ms{' as measured' * delay['is_measured']}, rounded up to {length}, in which "
            f"the robot {doing[delay['mode']]}; it had no new action for {summary['idle_share'] or 0:.0%} of the time"
        )
    if (steps := summary["steps_to_success"]) is not None:
        seconds = summary["seconds_to_success"]
        fields["Time"] = f"{f'{seconds:.3g} s, or ' if seconds else ''}{steps:.1f} steps, for a success on average"
    if splices := summary["splices"]:
        within = f", against {splices['usual_change']:.3g} within a chunk" if splices["usual_change"] else ""
        fields["Splices"] = (
            f"the action jumps by {splices['mean_jump']:.3g} on average and {splices['max_jump']:.3g} at most{within}"
        )
    return fields


def videos_in(summary: dict[str, Any]) -> list[dict[str, Any]]:
    return sorted((one for one in summary["results"] if one["video"]), key=lambda one: one["outcome"] != "failure")


def as_text(summary: dict[str, Any]) -> str:
    settings = summary["settings"]
    width = max(len(task["instruction"]) for task in summary["tasks"])
    lines = [f"{task['task']:>3}  {task['instruction']:<{width}}  {rate_text(task)}" for task in summary["tasks"]]
    rules = (
        f"seed {settings['seed']}, at most {settings['max_steps']} steps, "
        f"a new chunk every {settings['replan']} actions"
    )
    versions = ", ".join(f"{name} {version}" for name, version in settings["simulator"].items())
    videos = [result["video"] for result in videos_in(summary)]
    fields = {
        "Success": rate_text(summary) + ", at 95% confidence" * bool(summary["interval"]),
        "Note": doubt_text(summary),
        "Incomplete": shortfall_text(summary),
        "Crashes": summary["crashes"]
        and f"{summary['crashes']}, not counted in the success rate; run the same command again to retry them",
        "Ablated": settings["ablation"] and f"the {settings['ablation']}",
        **motion_fields(summary),
        "Latency": latency_text(summary),
        "Protocol": f"{settings['protocol']}: {rules}",
        "Simulator": versions + f", rendered by {settings['renderer']}" * (settings["protocol"] != "gymnasium"),
        "Video": videos and f"{summary['output']}/{videos[0]}",
        "Results": f"{summary['output']}/index.html",
    }
    return "\n".join(map(printable, [*lines, "", *(f"{name:<13}{text}" for name, text in fields.items() if text)]))
