"""Simulators in processes of their own, so that they run side by side, and a crash takes only its episode."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from typing import Any

from .interface import PolicyError, RefusalError, Suite
from .processes import MINUTES_TO_HANG, end_with_parent, expect_progress
from .suites import start_simulator

# Takes the simulator, the line to the parent, and an order. Both ends of the line are ours, so it carries pickles.
Job = Callable[[Any, Connection, Any], Any]
FROM_TERMINAL = {signal.SIGINT, signal.SIGHUP}  # They are the parent's to handle.


def _serve(line: Connection, suite: Suite, job: Job) -> None:
    for number in FROM_TERMINAL:
        signal.signal(number, signal.SIG_IGN)
    end_with_parent(signal.SIGKILL)
    os.dup2(2, 1)  # Simulators print, and standard output is for the result.
    with contextlib.suppress(EOFError, ConnectionError):
        try:
            expect_progress()
            simulator = start_simulator(suite)
            while True:
                signal.alarm(0)
                order = line.recv()
                expect_progress()
                line.send(("done", job(simulator, line, order)))
        except PolicyError as error:
            line.send(("crashed", str(error)))
        except RefusalError as error:
            line.send(("refused", str(error)))
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            line.send(("crashed", f"{type(error).__name__}: {error} (in {place.name})"))
        line.recv()
    os._exit(0)  # MuJoCo's renderers complain if they outlive their library.


class Worker:
    def __init__(self, suite: Suite, job: Job) -> None:
        context = multiprocessing.get_context("spawn")
        self.line, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, suite, job), daemon=True)
        resource_tracker.ensure_running()  # Its start would undo the mask.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, FROM_TERMINAL)
        self.process.start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()

    def send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # Its death shows at the next `receive`.
            self.line.send(message)

    def receive(self) -> tuple[str, Any]:
        """After "crashed" it is of no more use."""
        try:
            kind, content = self.line.recv()
        except (EOFError, OSError):
            self.process.join()
            code = self.process.exitcode or 0
            if code == -signal.SIGALRM:
                return "crashed", f"the simulator hung for {MINUTES_TO_HANG} minutes"
            return "crashed", f"the simulator ended with {signal.Signals(-code).name if code < 0 else f'status {code}'}"
        if kind == "refused":
            raise RefusalError(content)
        return kind, content

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.line.close()
