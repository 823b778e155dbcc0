"""Runs each simulator in its own process, so that they run in parallel and a crash ends only one episode."""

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

from .interface import PolicyError, RefusalError, SimulatorError, Suite
from .processes import end_with_parent, expect_progress
from .suites import start_simulator

# A job takes the simulator, the connection to the parent, and an order. The connection carries pickles, which is safe
# because both ends are ours.
Job = Callable[[Any, Connection, Any], Any]
FROM_TERMINAL = {signal.SIGINT, signal.SIGHUP}  # The parent process handles these signals.


def _serve(connection: Connection, suite: Suite, job: Job) -> None:
    for number in FROM_TERMINAL:
        signal.signal(number, signal.SIG_IGN)
    end_with_parent(signal.SIGKILL)
    os.dup2(2, 1)  # Simulators print, and standard output is for the result.
    with contextlib.suppress(EOFError, ConnectionError):
        try:
            expect_progress(suite.timeout)
            simulator = start_simulator(suite)
            while True:
                signal.alarm(0)
                order = connection.recv()
                expect_progress(suite.timeout)
                connection.send(("done", job(simulator, connection, order)))
        except (PolicyError, SimulatorError) as error:
            connection.send(("crashed", str(error)))
        except RefusalError as error:
            connection.send(("refused", str(error)))
        except (Exception, SystemExit) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            connection.send(("crashed", f"{type(error).__name__}: {error} (in {place.name})"))
        connection.recv()
    os._exit(0)  # MuJoCo's renderers complain if they outlive their library.


class Worker:
    def __init__(self, suite: Suite, job: Job) -> None:
        context = multiprocessing.get_context("spawn")
        self.timeout = suite.timeout
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, suite, job))
        resource_tracker.ensure_running()  # Starting the tracker later would reset the signal mask.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, FROM_TERMINAL)
        self.process.start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        theirs.close()

    def send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # The next `receive` reports a dead worker.
            self.connection.send(message)

    def receive(self) -> tuple[str, Any]:
        """Returns the next message's kind and content. The worker cannot be used after a "crashed" message."""
        try:
            kind, content = self.connection.recv()
        except (EOFError, OSError):
            self.process.join()
            code = self.process.exitcode or 0
            if code == -signal.SIGALRM:
                return "crashed", f"the simulator hung, and did not answer within the --timeout of {self.timeout} s"
            return "crashed", f"the simulator ended with {signal.Signals(-code).name if code < 0 else f'status {code}'}"
        if kind == "refused":
            raise RefusalError(content)
        return kind, content

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()
