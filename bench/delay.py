"""Evaluates the demo policy on the moving tabletop at several delays, and draws its success rates."""

from __future__ import annotations

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from report import Json

ROOT = Path(__file__).resolve().parents[1]
DELAYS_MS = (0, 100, 200, 300, 400, 500, 600)
MODES = {
    "wait": ("The robot waits", "#8c959f"),
    "switch": ("It switches to the new chunk", "#bc4c00"),
    "rtc": ("It uses real-time chunking", "#0969da"),
}
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 720, 340, 56, 500, 48, 288


def evaluate(mode: str, delay_ms: int, episodes: int) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        command = [ROOT / "build/bin/sinew", "eval", "demo", "--env", "tabletop_moving", "--episodes", episodes]
        command += ["--seed", 2026, "--delay-ms", delay_ms, "--on-delay", mode, "--videos", 0, "--threads", 1]
        command += ["--output", folder, "--json"]
        return dict(json.loads(subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout))


def x_of(delay_ms: int) -> float:
    return round(LEFT + (RIGHT - LEFT) * delay_ms / DELAYS_MS[-1], 1)


def y_of(rate: float) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * rate, 1)


def points(delays: tuple[int, ...], rates: list[float]) -> str:
    return " ".join(f"{x_of(delay)},{y_of(rate)}" for delay, rate in zip(delays, rates, strict=True))


def draw(results: dict[str, list[Json]]) -> str:
    """The band around each line is its 95% confidence interval."""
    parts = [
        '<text x="16" y="26" font-size="15" font-weight="bold">Success rate against delay, with moving blocks</text>',
        f'<text x="{(LEFT + RIGHT) / 2}" y="{BOTTOM + 40}" text-anchor="middle">Delay of each chunk, in ms</text>',
        *(f'<text x="{x_of(delay)}" y="{BOTTOM + 18}" text-anchor="middle">{delay}</text>' for delay in DELAYS_MS),
    ]
    for rate in (0, 0.25, 0.5, 0.75, 1):
        parts.append(f'<path d="M{LEFT} {y_of(rate)}H{RIGHT}" stroke="#d1d9e0"/>')
        parts.append(f'<text x="{LEFT - 8}" y="{y_of(rate) + 4}" text-anchor="end">{rate:.0%}</text>')
    for row, (mode, (label, colour)) in enumerate(MODES.items()):
        lows, highs = (list(ends) for ends in zip(*(one["interval"] for one in results[mode]), strict=True))
        band = points(DELAYS_MS + DELAYS_MS[::-1], lows + highs[::-1])
        line = points(DELAYS_MS, [one["success_rate"] for one in results[mode]])
        parts.append(f'<polygon points="{band}" fill="{colour}" opacity="0.15"/>')
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(f'<path d="M{RIGHT + 16} {TOP + 22 * row}h18" stroke="{colour}" stroke-width="2"/>')
        parts.append(f'<text x="{RIGHT + 40}" y="{TOP + 22 * row + 4}">{label}</text>')
    size = f'width="{WIDTH}" height="{HEIGHT}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#1f2328">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=120, help="Run this many episodes for each point.")
    parser.add_argument("--chart", type=Path, default=ROOT / "build/delay.svg", help="Save the chart in this file.")
    arguments = parser.parse_args()
    results: dict[str, list[Json]] = {mode: [] for mode in MODES}
    print("| Delay | Mode | Success | Time to succeed | Mean jump |\n|---|---|---|---|---|")
    for delay_ms in DELAYS_MS:
        for mode, own in results.items():
            own.append(one := evaluate(mode, delay_ms, arguments.episodes))
            seconds, jump = one["seconds_to_success"] or 0, (one["splices"] or {}).get("mean_jump", 0)
            print(f"| {delay_ms} ms | {mode} | {one['success_rate']:.0%} | {seconds:.2f} s | {jump:.3f} |", flush=True)
    arguments.chart.write_text(draw(results), encoding="utf-8")


if __name__ == "__main__":
    main()
