"""Checks and times a device with Sinew's own commands, and writes one report, for `sinew doctor --report`."""

from __future__ import annotations

import contextlib
import json
import math
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Verdict = tuple[bool, str]

REPORT_VERSION = 1
# These limit the root mean square difference from the cpu back end, relative to the spread of the actions.
MAX_F32_ERROR = 2e-4
MAX_16_BIT_ERROR = 0.02
PROFILED_CALLS = 3
TRAINING_STEPS = 5
STEP_SECONDS = 1800
# A warning with one of these phrases says that the device fell back to a slower way.
FALLBACKS = ["which is slower", "fused operator", "timing the kernels failed"]
OWN_FLAGS = ["--device", "--backend", "--precision", "--recipe", "--output", "--json", "--runs", "--warmup"]
# These are the flags for loading a policy that `sinew train` has too.
TRAINING_FLAGS = ["--tokenizer", "--backbone", "--embodiment", "--base"]


class StepError(Exception):
    pass


@dataclass(frozen=True)
class Subject:
    """A policy to check. `words` are its checkpoint and flags, as `sinew infer` takes them."""

    name: str
    words: Sequence[object]


class DeviceReport:
    """Runs each step in a process of its own and saves after it, so a crash or a time limit loses only that step."""

    def __init__(
        self, sinew: Callable[[str], list[object]], device: str, output: Path, work: Path, seconds: float = math.inf
    ) -> None:
        """`sinew(device)` gives the words that start a command for that device."""
        self.sinew, self.device, self.output, self.work = sinew, device, output, work
        self.target = ["--backend", "torch", "--device", device]
        self.start = time.monotonic()
        self.end = self.start + seconds
        # One step that hangs must leave time for the others.
        self.step_seconds = min(seconds / 3, STEP_SECONDS)
        self.results: Json = {
            "version": REPORT_VERSION,
            "device": device,
            "system": platform.platform(),
            "passed": None,  # It stays so if the run does not reach its end.
            "steps": {},
            "verdicts": [],
        }
        self.save()

    def run(
        self, *command: object, statuses: tuple[int, ...] = (0,), variables: Mapping[str, str] | None = None
    ) -> tuple[str, list[str]]:
        """Returns the command's output and its warnings."""
        seconds = min(self.step_seconds, self.end - time.monotonic())
        if seconds <= 0:
            raise StepError("the time was up before it started")
        process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            env={**os.environ, **(variables or {})},
            start_new_session=True,
        )
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired as expired:
            last = (expired.stderr or b"").decode(errors="replace")[-3000:]
            raise StepError(f"it was stopped after {seconds:.0f} s\n{last}") from None
        finally:
            # Kill the whole group, so that a compiler's subprocesses end too.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if process.returncode not in statuses:
            lines = errors.splitlines() or [""]
            raise StepError("\n".join([f"status {process.returncode}: {lines[-1]}", *lines[-40:-1]]))
        return output, [line for line in errors.splitlines() if line.startswith("warning:")]

    def ask(self, *words: object, device: str = "", **options: Any) -> Json:
        output, warnings = self.run(*self.sinew(device or self.device), *words, "--json", **options)
        return {"warnings": warnings, **json.loads(output)}

    def step(self, name: str, work: Callable[[], tuple[Json, list[Verdict]]]) -> Json:
        """Returns the step's result, which is empty if it failed."""
        began = time.monotonic()
        print(f"{began - self.start:4.0f} s  {name}", file=sys.stderr, flush=True)
        try:
            result, verdicts = work()
            record: Json = {"result": result}
        except (StepError, ValueError, LookupError) as error:
            failure = str(error) if isinstance(error, StepError) else f"its output is not as expected ({error!r})"
            result, verdicts, record = {}, [(False, failure.splitlines()[0])], {"failure": failure}
        self.results["steps"][name] = record | {"seconds": round(time.monotonic() - began, 1)}
        self.results["verdicts"] += [{"passed": passed, "text": f"{name}: {text}"} for passed, text in verdicts]
        self.save()
        return result

    def save(self) -> None:
        partial = self.output.with_name(f"{self.output.name}.partial")
        partial.write_text(json.dumps(self.results, indent=1), encoding="utf-8")
        partial.replace(self.output)

    def cases(self) -> list[Json]:
        devices = self.results["steps"].get("self-tests", {}).get("result", {}).get("devices", [])
        return [case for device in devices if device["backend"] == "torch" for case in device["cases"]]

    def half_precision(self) -> str:
        precisions = {case["precision"] for case in self.cases()}
        return "f16" if "f16" in precisions and "bf16" not in precisions else "bf16"

    def self_tests(self) -> Json:
        def work() -> tuple[Json, list[Verdict]]:
            result = self.ask("doctor", "--device", self.device, statuses=(0, 1))
            cases = [case["passed"] for device in result["devices"] for case in device["cases"]]
            return result, [
                (result["passed"], f"{sum(cases)} of {len(cases)} runs of tiny models give the right actions")
            ]

        return self.step("self-tests", work)

    def actions_file(self, subject: Subject, kind: str) -> Path:
        return self.work / f"{subject.name}-{kind}.npy"

    def latency(self, subject: Subject, runs: int = 30) -> Json:
        def work() -> tuple[Json, list[Verdict]]:
            flags = ["--precision", self.half_precision(), "--output", self.actions_file(subject, "half")]
            result = self.ask(
                "bench", *subject.words, *self.target, *flags, "--warmup", 3, "--runs", runs, "--incremental"
            )
            how = "captured" if result["captured"] else "eager"
            verdicts = [(True, f"{result['median_ms']:.1f} ms in {result['precision']}, {how}"), *fallbacks_in(result)]
            if not result["repeats_exactly"]:
                verdicts.append((False, "the same call gave different actions"))
            if (error := max(own["relative_error"] for own in result["incremental"].values())) > MAX_16_BIT_ERROR:
                verdicts.append((False, f"a session's actions differ by {error:.1%} from those without one"))
            return result, verdicts

        return self.step(f"{subject.name}: latency", work)

    def accuracy(self, subject: Subject) -> Json:
        """Compares with the cpu back end, which shares no kernel with the device. `latency` must have run."""

        def work() -> tuple[Json, list[Verdict]]:
            once = ["bench", *subject.words, "--precision", "f32", "--warmup", 0, "--runs", 1, "--output"]
            is_flat = self.ask(*once, self.actions_file(subject, "cpu"), device="cpu")["steps"] == 0
            in_f32 = self.ask(*once, self.actions_file(subject, "f32"), *self.target)
            # A device that multiplies float32 in float16 has the looser limit in the self-tests too.
            rounds = any(case["precision"] == "f32" and case.get("limit") == MAX_16_BIT_ERROR for case in self.cases())
            kinds = {"f32": ("f32", MAX_16_BIT_ERROR if rounds else MAX_F32_ERROR)}
            kinds[self.half_precision()] = ("half", MAX_16_BIT_ERROR)
            errors: Json = {"f32_run": in_f32}
            verdicts = fallbacks_in(in_f32)
            for precision, (kind, limit) in kinds.items():
                errors[precision] = error = relative_error(
                    self.actions_file(subject, kind), self.actions_file(subject, "cpu"), is_flat
                )
                verdicts.append(
                    (error <= limit, f"{precision} differs from the CPU by {100 * error:.2g}%, limit {100 * limit:g}%")
                )
            return errors, verdicts

        return self.step(f"{subject.name}: accuracy", work)

    def profile(self, subject: Subject) -> Json:
        def work() -> tuple[Json, list[Verdict]]:
            folder = self.work / f"{subject.name}-profile"
            flags = ["--precision", self.half_precision(), "--warmup", 3, "--runs", PROFILED_CALLS]
            self.ask("bench", *subject.words, *self.target, *flags, "--profile", folder, "--no-profile-analysis")
            analysis = self.ask("analyze", folder, device="cpu")
            result = {
                "computing_ms": analysis["computing_us"] / 1e3 / PROFILED_CALLS,
                "kernels": analysis["kernel_count"] // PROFILED_CALLS,
                "operators": analysis["operators"][:30],
            }
            if self.device == "cpu":
                return result, [(analysis["events"] > 0, "the profiler works")]
            text = f"a call computes for {result['computing_ms']:.1f} ms, in {result['kernels']} kernels"
            return result, [(result["kernels"] > 0, text)]

        return self.step(f"{subject.name}: profile", work)

    def training(self, subject: Subject, dataset: Path, *flags: object) -> Json:
        def work() -> tuple[Json, list[Verdict]]:
            words = list(map(str, subject.words))
            loading = [word for i, word in enumerate(words) if {word.split("=")[0], words[i - 1]} & {*TRAINING_FLAGS}]
            steps = ["--train-steps", TRAINING_STEPS, "--batch-size", 2, "--device", self.device]
            with tempfile.TemporaryDirectory(dir=self.work) as folder:
                files = ["--dataset", dataset, "--output", Path(folder, "run")]
                result = self.ask("train", words[0], *loading, *files, *steps, *flags)
            text = f"{TRAINING_STEPS} steps at {result['samples_per_second']:.3g} samples/s"
            return result, [(True, text), *fallbacks_in(result)]

        return self.step(f"{subject.name}: training", work)

    def conclude(self) -> int:
        self.results["passed"] = all(verdict["passed"] for verdict in self.results["verdicts"])
        self.save()
        for verdict in self.results["verdicts"]:
            print("PASS " if verdict["passed"] else "FAIL ", verdict["text"])
        print(f"It took {time.monotonic() - self.start:.0f} s. The whole report is in {self.output}.")
        return 0 if self.results["passed"] else 1


def fallbacks_in(result: Json) -> list[Verdict]:
    slow = [warning for warning in result["warnings"] if any(phrase in warning for phrase in FALLBACKS)]
    return [(False, warning.removeprefix("warning: ")) for warning in slow]


def relative_error(actions: Path, reference: Path, is_flat: bool) -> float:
    """A chunk without noise is nearly flat, so its spread is taken across all dimensions, as in `sinew doctor`."""
    try:
        import numpy as np

        given, expected = np.load(actions).astype(float), np.load(reference).astype(float)
    except (ImportError, OSError) as error:
        raise StepError(f"the actions cannot be compared ({error})") from None
    spread = np.mean(np.square(expected - expected.mean(None if is_flat else 0)))
    return float(np.sqrt(np.mean(np.square(given - expected)) / spread))


def run(_request: object, library: str, module: str, device: str, output: str, dataset: str, *words: str) -> int:
    def sinew(on: str) -> list[object]:
        host = [sys.executable, Path(__file__).with_name("__main__.py"), "torch_command", "-"]
        return [*host, library, module, on, "sinew"]

    if own := [word for word in words if word.split("=")[0] in OWN_FLAGS]:
        print(f"error: the report chooses {own[0]} itself, so leave that flag out", file=sys.stderr)
        return 2
    # A mistake in the policy's files or flags is the user's to mend, and says nothing about the device.
    trial = subprocess.run(
        list(map(str, [*sinew("cpu"), "infer", *words])), capture_output=True, text=True, errors="replace"
    )
    if trial.returncode != 0:
        print(trial.stderr, end="", file=sys.stderr)
        return trial.returncode
    with tempfile.TemporaryDirectory(prefix="sinew-doctor-") as work:
        report = DeviceReport(sinew, device, Path(output), Path(work))
        policy = Subject("policy", words)
        try:
            report.self_tests()
            if report.latency(policy):
                report.accuracy(policy)
                report.profile(policy)
            if dataset:
                report.training(policy, Path(dataset))
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        return report.conclude()
