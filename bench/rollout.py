"""Runs full-size policies under LeRobot's unmodified `lerobot-rollout`, and counts the robot's pauses."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from processes import Verdict, conclude

ROOT = Path(__file__).resolve().parents[1]
SINEW = ROOT / "build/bin/sinew"
# LeRobot runs its own policy in its default way, which blocks the loop, or with real-time chunking.
BASELINES = ("lerobot", "lerobot-rtc")
ENGINES = (*BASELINES, "server", "server-rtc", "plugin-rtc")
# The robot has paused if two actions are more than this many ticks apart.
PAUSE_TICKS = 1.5
# LeRobot would otherwise end the rollout of a slow policy, which leaves nothing to compare.
PATIENT = ["--inference.action_starvation_grace_s=60", "--inference.max_observation_age_s=60"]


@dataclass(frozen=True)
class Case:
    checkpoint: Path
    made_by: str
    fps: int
    joints: int
    horizon: int
    lerobot_has_rtc: bool = True
    is_simulated: bool = False

    @property
    def weights_folder(self) -> Path:
        return max(self.checkpoint.rglob("model.safetensors")).parent

    @property
    def execution_horizon(self) -> int:
        """LeRobot's default of 10 holds back the motion unless that many actions are left at each request."""
        return min(10, self.horizon // 2)


CASES = {
    "tabletop": Case(
        ROOT / "build/train-smolvla/run", "make train-smolvla", fps=10, joints=4, horizon=4, is_simulated=True
    ),
    "smolvla": Case(ROOT / "build/bench/smolvla", 'make bench BENCH_ARGS="--case smolvla"', 30, joints=6, horizon=50),
    "act": Case(
        ROOT / "build/bench/act", 'make bench BENCH_ARGS="--case act"', 30, 6, horizon=100, lerobot_has_rtc=False
    ),
}


def with_execution_horizon(case: Case, folder: Path) -> Path:
    """The server reads the execution horizon from config.json, so this makes a copy of the checkpoint that sets it."""
    shutil.copytree(case.weights_folder, folder, copy_function=os.symlink, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").unlink()
    config["rtc_config"] = (config.get("rtc_config") or {}) | {"execution_horizon": case.execution_horizon}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@contextmanager
def serving(case: Case, checkpoint: Path, precision: str) -> Iterator[list[str]]:
    """Starts `sinew serve`, and gives the flags that it prints for `lerobot-rollout`."""
    joints = ",".join(f"joint_{index}.pos" for index in range(case.joints))
    command = [SINEW, "serve", checkpoint, "--protocol", "lerobot", "--deployment", "arm", "--port", 0]
    command += ["--fps", case.fps, "--joints", joints, "--precision", precision]
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as server:
        try:
            lines = []
            for line in server.stdout or ():
                lines.append(line)
                if flags := re.search(r"--inference\.type=remote .*", line):
                    yield shlex.split(flags[0])
                    return
            sys.exit(f"error: the server did not start:\n{''.join(lines)}")
        finally:
            server.terminate()


def engine_flags(engine: str, case: Case, precision: str, stack: ExitStack) -> list[str]:
    """Each engine that computes in the background asks for the next chunk when half of the current one is left."""
    program, uses_rtc = engine.removesuffix("-rtc"), engine.endswith("-rtc")
    if program == "server":
        timing = [f"--inference.refill_seconds={case.horizon / 2 / case.fps}", *PATIENT]
        mode = f"--inference.mode={'rtc_guided' if uses_rtc else 'chunk'}"
        checkpoint = case.checkpoint
        if uses_rtc and case.lerobot_has_rtc:
            checkpoint = with_execution_horizon(case, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        return [*stack.enter_context(serving(case, checkpoint, precision)), mode, *timing]
    rtc = ["--inference.type=rtc", f"--inference.queue_threshold={case.horizon // 2}", *PATIENT]
    rtc.append(f"--inference.rtc.execution_horizon={case.execution_horizon}")
    if program == "lerobot":
        return [f"--policy.path={case.weights_folder}", "--policy.device=cpu", *(rtc if uses_rtc else [])]
    plugin = ["--policy.discover_packages_path=sinew.lerobot_plugin", "--policy.type=sinew"]
    return [*plugin, f"--policy.checkpoint={case.checkpoint}", f"--policy.precision={precision}", *rtc]


def roll_out(name: str, engine: str, precision: str, seconds: float) -> Verdict:
    """The verdict is whether the robot never paused after its first action."""
    print(f"{name}: running a rollout with {engine}", file=sys.stderr, flush=True)
    case = CASES[name]
    observation = case.checkpoint / "observation.json"
    task = "pick up the red block" if case.is_simulated else json.loads(observation.read_text()).get("prompt", "")
    with ExitStack() as stack:
        record = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "record.json"
        command = [str(ROOT / ".deps/lerobot-new/bin/lerobot-rollout"), "--robot.discover_packages_path=timed_robots"]
        command += ["--robot.type=timed", f"--robot.record={record}", f"--task={task}", f"--fps={case.fps}"]
        command += [] if case.is_simulated else [f"--robot.observation={observation}"]
        command += [f"--duration={seconds}", "--return_to_initial_position=false"]
        command += engine_flags(engine, case, precision, stack)
        variables = {
            "PYTHONPATH": f"{ROOT}/build/site:{ROOT}/bench:{ROOT}/python",
            "HF_LEROBOT_HOME": str(record.parent),
        }
        result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        (ROOT / f"build/rollout-{name}-{engine}.log").write_text(result.stderr, encoding="utf-8")
        if fault := re.search("terminal fault: (.*)", result.stderr):
            return False, f"{name}, {engine}: LeRobot ended the rollout: {fault[1]}"
        saved = json.loads(record.read_text()) if result.returncode == 0 else {"times": []}
    if len(saved["times"]) < 2:
        sys.exit(f"error: the robot did not move:\n{result.stderr[-2000:]}")
    gaps = np.diff(saved["times"])
    # A robot that is still waiting when the rollout ends has paused too.
    waits = np.append(gaps, saved["last_tick"] - saved["times"][-1])
    pauses = waits[waits > PAUSE_TICKS / case.fps]
    seen = gaps.sum() + max(0, waits[-1])
    line = (
        f"{name}, {engine}: {len(gaps) / seen:.1f} of {case.fps} actions a second for {seen:.0f} s; "
        f"{len(pauses)} pauses; at most {waits.max() * 1e3:.0f} ms between actions"
    )
    lifts = f"; {sum(saved['outcomes'])} successes in {len(saved['outcomes'])} scenes" if case.is_simulated else ""
    return len(pauses) == 0, line + lifts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES, help="default: all")
    parser.add_argument("--engine", action="append", choices=ENGINES, help="default: all")
    parser.add_argument("--precision", default="int8", help="Sinew's precision; default: int8")
    parser.add_argument("--seconds", type=float, default=60, help="the length of each rollout; default: 60")
    args = parser.parse_args()
    for name in args.case or CASES:
        if not CASES[name].checkpoint.is_dir():
            parser.error(f"the case {name} needs {CASES[name].checkpoint}; run `{CASES[name].made_by}` to create it")
    verdicts = []
    for name in args.case or CASES:
        for engine in args.engine or ENGINES:
            if engine == "lerobot-rtc" and not CASES[name].lerobot_has_rtc:
                continue
            verdict = roll_out(name, engine, args.precision, args.seconds)
            if engine in BASELINES:
                print(f"Baseline  {verdict[1]}", flush=True)
            else:
                verdicts.append(verdict)
    return conclude(verdicts)


if __name__ == "__main__":
    sys.exit(main())
