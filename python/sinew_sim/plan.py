"""Works out an evaluation's episodes and rules from the flags and the policy's metadata."""

from __future__ import annotations

import importlib.metadata
import math
import re
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from . import libero_files
from .fit import fit_policy
from .interface import Episode, RefusalError, StoppedError, Suite, round_robin_episodes
from .workers import Worker

PACKAGES = {"tabletop": ("mujoco",), "libero": ("mujoco", "robosuite", "hf-libero", "libero")}


@dataclass(frozen=True)
class Delay:
    """Simulated time runs on for this long while the policy computes a chunk."""

    ms: float | None  # This is None until it has been measured.
    is_measured: bool
    mode: str  # The robot may "wait", "switch" to the new chunk, or use "rtc".

    def steps(self, fps: float) -> int:
        # The rounding keeps a delay of exactly three steps from counting as four.
        return math.ceil(round((self.ms or 0) * fps / 1000, 6))


@dataclass(frozen=True)
class Plan:
    suite: Suite
    seed: int
    tasks: tuple[int, ...]
    count: int
    cameras: tuple[str, ...]
    ablation: str | None
    delay: Delay | None = None
    about: dict[str, Any] = field(default_factory=dict)  # This is empty for a server other than Sinew.

    def episodes(self) -> list[Episode]:
        return round_robin_episodes(self.seed, self.tasks, self.count)

    def instruction(self, episode: Episode) -> str:
        own = self.suite.tasks[episode.task]
        if self.ablation != "instruction":
            return own
        others = [task for task in self.suite.tasks if task != own]
        return others[episode.trial % len(others)]

    def rules(self) -> dict[str, Any]:
        """Returns the settings that decide how an episode goes, apart from the policy and the simulator's version."""
        suite = self.suite
        rules: dict[str, Any] = {
            "env": suite.name,
            "protocol": suite.protocol,
            "seed": self.seed,
            "max_steps": suite.max_steps,
            "replan": suite.replan,
            "rendered_pixels": suite.rendered_size,
            "sent_pixels": suite.cameras[0].height if suite.rendered_size else None,
            "cameras": list(self.cameras),
            "ablation": self.ablation,
        }
        if suite.gym:
            rules["gymnasium"] = asdict(suite.gym) | {"rate": suite.fps, "idle_action": suite.idle_action}
        if self.delay:
            rules["delay"] = asdict(self.delay)
        return rules

    def versions(self) -> dict[str, str]:
        names = PACKAGES.get(self.suite.family) or ("gymnasium", re.split("[/:.]", self.suite.name)[0], "mujoco")
        found = (next(iter(importlib.metadata.distributions(name=name)), None) for name in names if name)
        assets = {"assets": libero_files.assets_digest()} if self.suite.family == "libero" else {}
        return {package.name: package.version for package in found if package} | assets


def _choose_tasks(text: str | None, suite: Suite) -> tuple[int, ...]:
    if text is None:
        return tuple(range(len(suite.tasks)))
    chosen: set[int] = set()
    for part in text.split(","):
        span = re.fullmatch(r" *([0-9]{1,9})(?:-([0-9]{1,9}))? *", part)
        if not span or not int(span[1]) <= int(span[2] or span[1]) < len(suite.tasks):
            raise RefusalError(
                f"--tasks must be a list such as 0,1-2, with numbers from 0 to {len(suite.tasks) - 1}, but has {part!r}"
            )
        chosen.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return tuple(sorted(chosen))


def _describe(simulator: Any, *_: object) -> Any:
    return simulator.describe()


def _completed(suite: Suite) -> Suite:
    """Adds what only the installed simulator knows."""
    if suite.family == "libero":
        return replace(suite, tasks=tuple(map(libero_files.instruction_of, libero_files.task_names(suite.name))))
    if not suite.gym:
        return suite
    worker = Worker(suite, _describe)
    try:
        worker.send(None)
        kind, content = worker.receive()
    finally:
        worker.stop()
    if kind == "crashed":
        raise StoppedError(f"{suite.name} crashed before its first episode: {content}")
    described: Suite = content
    return described


def make_plan(options: dict[str, Any], suite: Suite, about: dict[str, Any] | None) -> Plan:
    """`about` is a Sinew server's description of its policy, and is None for other servers."""
    suite = _completed(suite)
    cameras = fit_policy(options, suite, about)
    tasks = _choose_tasks(options["tasks"], suite)
    count = options["episodes"] or suite.trials * len(tasks)
    if suite.max_trials and count > suite.max_trials * len(tasks):
        raise RefusalError(
            f"{suite.name} has {suite.max_trials} initial states for each task, "
            f"so --episodes is at most {suite.max_trials * len(tasks)}"
        )
    if options["ablate"] == "instruction" and len(set(suite.tasks)) == 1:
        raise RefusalError(f"{suite.name} has only one instruction to choose from; try another with --prompt")
    delay = None
    if (ms := options["delay_ms"]) is not None:
        if not suite.fps:
            raise RefusalError(
                f"{suite.name} has no render_fps in its metadata, so give its steps a second with --rate"
            )
        delay = Delay(None if ms == "measured" else ms, ms == "measured", options["on_delay"] or "wait")
    seed = suite.seed if options["seed"] is None else options["seed"]
    return Plan(suite, seed, tasks, count, cameras, options["ablate"], delay, about or {})
