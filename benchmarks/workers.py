"""A contender in a process of its own, which loads and times cases when it is told to.

Two WebGPU implementations may clash in one process, and a crash in one contender must not lose the others.
"""

import faulthandler
import multiprocessing
import time
import traceback
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.cases import Precision
from benchmarks.contenders import Contender
from benchmarks.measure import Trial
from benchmarks.models import Workload
from benchmarks.results import Failure, Timing, failure_of


class Worker:
    """Each method gives a `Failure` if its work raises, kills the process, or lasts past the `deadline`."""

    def __init__(self, kind: type[Contender], precision: Precision) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._connection, theirs = spawn.Pipe()
        self._process = spawn.Process(target=_serve, args=(theirs, _Session(kind, precision)))
        self._process.start()
        theirs.close()  # so that the pipe ends when the process does

    def start(self, deadline: float) -> str | Failure:
        """Gives the contender's description."""
        return self._ask(deadline, "start")

    def load(self, workload: Workload, deadline: float) -> Failure | None:
        return self._ask(deadline, "load", workload)

    def measure(self, workload: Workload, warmup_seconds: float, deadline: float) -> Timing | Failure:
        return self._ask(deadline, "measure", workload, warmup_seconds)

    def kill(self) -> None:
        self._process.kill()

    def join(self) -> None:
        self._process.join()

    def _ask(self, deadline: float, *request: object) -> Any:
        try:
            self._connection.send(request)
            if self._connection.poll(max(deadline - time.monotonic(), 0)):
                return self._connection.recv()
        except (EOFError, OSError):
            self.join()
            return Failure(f"the process died with exit code {self._process.exitcode}")
        self.kill()
        self.join()
        return Failure("no result in the time allowed")


class _Session:
    """The other end of a `Worker`."""

    def __init__(self, kind: type[Contender], precision: Precision) -> None:
        self._kind, self._precision = kind, precision

    def start(self) -> str:
        self._contender, self._loaded = self._kind(self._precision), ExitStack()
        self._trials: dict[Workload, Trial] = {}
        return self._contender.describe()

    def load(self, workload: Workload) -> None:
        infer = self._loaded.enter_context(self._contender.load(workload))
        self._trials[workload] = Trial(self._contender, workload, infer)

    def measure(self, workload: Workload, warmup_seconds: float) -> Timing:
        return self._trials[workload].measure(warmup_seconds)


def _serve(connection: Connection, session: _Session) -> None:
    faulthandler.enable()
    with suppress(EOFError):
        while True:
            method, *arguments = connection.recv()
            try:
                connection.send(getattr(session, method)(*arguments))
            except Exception as error:
                traceback.print_exc(limit=-3)
                connection.send(failure_of(error))
