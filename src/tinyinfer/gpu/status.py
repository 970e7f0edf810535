"""Reads the faults that kernels report. A run that gives Tensors is not waited for, so its status is logged
on the GPU, and travels with the next readback."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from tinyinfer.errors import InputError, PrecisionError, TinyInferError, blamed
from tinyinfer.gpu.copying import Bytes
from tinyinfer.gpu.driver import Copy, Driver, Handle
from tinyinfer.ir.expr import evaluate
from tinyinfer.ir.types import Array
from tinyinfer.plan import Check, Plan

_LOG_BYTES = 1 << 20
_MAX_LOGGED_RUNS = 4096
_MAX_FAULTY_CALLS = 64  # an older one is still raised by its Tensors


@dataclass(eq=False)
class Fault:
    kind: type[TinyInferError]
    message: str
    was_raised: bool = False

    def error(self) -> TinyInferError:
        return self.kind(self.message)


class Status:
    """What the words of one plan's status mean. The nodes that need float32 are added to `too_narrow`."""

    def __init__(self, plan: Plan, too_narrow: set[str]) -> None:
        self._checks, self._too_narrow = plan.checks, too_narrow
        peaks = np.zeros((2, plan.status_ends[-1]), np.float32)
        for word, check in plan.checks.items():
            peaks[:, word] = check.peaks
        self._least, self._most = peaks.view(np.uint32)
        self.size = self._least.nbytes
        self.holds_peaks = bool(self._most.any())  # else a run without a fault leaves it 0
        self._signs = _as_one_number(np.full_like(self._least, 1 << 31))
        self._lower, self._upper = _as_one_number(self._least), _as_one_number(self._most) | self._signs

    def fault(self, sizes: Mapping[str, int], data: Bytes) -> Fault | None:
        """The first, since later ones may only follow from it."""
        # All words are compared at once, in a fifth of NumPy's time. With its sign bit set, a word borrows
        # nothing from the next, and keeps that bit unless a larger one is subtracted.
        all_words, signs = _as_one_number(data), self._signs
        if ((all_words | signs) - self._lower) & (self._upper - all_words) & ~all_words & signs == signs:
            return None
        words, peaks = data.view(np.uint32), data.view(np.float32)
        is_outside = (words != 0) & ((words < self._least) | (words > self._most))
        faulty = [(check, peaks[n]) for n, check in self._checks.items() if is_outside[n]]
        if not faulty:
            return None
        first, peak = faulty[0]
        if first.kind == "index":
            return Fault(InputError, stray_index(first, sizes))
        self._too_narrow.update(name for check, _ in faulty if check.kind != "index" for name in check.nodes)
        cause = f"half precision cannot hold values that peak at {abs(peak):.3g}; run again, and float32 will"
        return Fault(PrecisionError, blamed(first.nodes, cause))


def _as_one_number(words: Array) -> int:
    return int.from_bytes(words.tobytes(), "little")


def stray_index(check: Check, sizes: Mapping[str, int]) -> str:
    cause = check.fault or f"an index is out of range for {evaluate(check.entries, sizes)} entries"
    return blamed(check.nodes, cause)


@dataclass(eq=False)
class Call:
    """The runs that one call queues. It gets a `thread` only if it returns without waiting for them."""

    thread: threading.Thread | None = None
    fault: Fault | None = None  # the first


@dataclass(eq=False)
class QueuedRun:
    """Its `fault` is its own, or that of an earlier run whose results it read."""

    earlier: list[QueuedRun]
    start: int  # of its status in the log
    end: int
    judge: Callable[[Bytes], Fault | None] | None
    call: Call
    fault: Fault | None = None
    is_known: bool = False


class StatusLog:
    """Call it with the device locked. Its buffer is the device's own, and is not counted as in use."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._buffer: Handle | None = None
        self._runs: list[QueuedRun] = []
        self._faulty: deque[Call] = deque(maxlen=_MAX_FAULTY_CALLS)

    @property
    def used(self) -> int:
        """The bytes that `read` needs."""
        return self._runs[-1].end if self._runs else 0

    def has_room(self, size: int) -> bool:
        return self.used + size <= _LOG_BYTES and len(self._runs) < _MAX_LOGGED_RUNS

    def copy_in(self, status: Handle, size: int) -> Copy:
        """Once that is submitted, call `add`."""
        if self._buffer is None or self._buffer.size < size:  # it is empty, or there would be no room
            self._buffer = self._driver.create_buffer(max(size, _LOG_BYTES), "storage")
        return Copy(status, self._buffer, self.used, size)

    @property
    def part(self) -> tuple[Handle, int]:
        """What to read back for `read`."""
        return self._buffer, self.used

    def add(
        self,
        earlier: Iterable[QueuedRun | None],
        size: int = 0,
        judge: Callable[[Bytes], Fault | None] | None = None,
        call: Call | None = None,
    ) -> QueuedRun | None:
        """The run that its results depend on. None if they are sure to be right."""
        doubted = list(dict.fromkeys(run for run in earlier if run and (run.fault or not run.is_known)))
        if not judge and len(doubted) < 2:
            return doubted[0] if doubted else None
        call = call or Call(threading.current_thread())
        self._runs.append(run := QueuedRun(doubted, self.used, self.used + size, judge, call))
        return run

    def read(self, data: Bytes) -> None:
        for run in self._runs:
            own = run.judge(data[run.start : run.end]) if run.judge else None
            inherited = next((earlier.fault for earlier in run.earlier if earlier.fault), None)
            run.fault, run.is_known = run.fault or inherited or own, True
            if own and not run.call.fault:
                run.call.fault = run.fault
                self._faulty.append(run.call)
            run.earlier, run.judge = [], None
        self._runs = []

    def raise_faults(self, runs: Iterable[QueuedRun | None] = (), of_all_threads: bool = False) -> None:
        """After `read`: a fault of `runs`, however often it was raised, or else the thread's first that has
        not been yet. It stands for the thread's others."""
        faults = [run.fault for run in runs if run and run.fault]
        for call in self._faulty:
            is_ours = call.thread and (of_all_threads or call.thread is threading.current_thread())
            if is_ours and call.fault and not call.fault.was_raised:
                faults.append(call.fault)
        for fault in faults:
            fault.was_raised = True
        if faults:
            raise faults[0].error()
