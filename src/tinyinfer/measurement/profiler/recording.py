"""Collects events while a profile runs, and afterwards puts the GPUs' times on the host's clock."""

from __future__ import annotations

import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from tinyinfer.errors import TinyInferWarning
from tinyinfer.gpu import activity
from tinyinfer.gpu.activity import Gpu
from tinyinfer.gpu.driver import Work
from tinyinfer.gpu.timestamps import Timing, is_timed, read_times
from tinyinfer.ir.types import Array
from tinyinfer.plan import Dispatch

_CLOCK_DRIFT = 1e-4  # the most by which the two clocks' rates are taken to differ


class Submitted(NamedTuple):
    """A submission, without the handles that would keep its buffers alive."""

    start: int
    launches: list[tuple[Callable[[], Work], tuple[int, int, int]]]
    timing: Timing | None


@dataclass(eq=False, slots=True)
class Record:
    gpu: Gpu | None
    thread: int
    event: activity.Operation | activity.Call | activity.MemoryChange | activity.Annotation | Submitted
    end: int
    owner: Record | None = None  # the operation that it was part of


class KernelRun(NamedTuple):
    submission: Record
    work: Work
    module: str
    grid: tuple[int, int, int]
    start: int
    end: int


@dataclass(eq=False)
class Recording:
    """Times are `time.perf_counter_ns`."""

    gpu: Gpu | None
    bytes_at_start: Mapping[Gpu, int] = field(default_factory=dict)
    detail: activity.Detail = "dispatch"
    start: int = field(default_factory=time.perf_counter_ns)
    start_since_epoch: int = field(default_factory=time.time_ns)
    thread: int = field(default_factory=threading.get_native_id)
    end: int | None = None
    step_ends: list[int] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    thread_names: dict[int, str] = field(default_factory=dict)
    _unowned: dict[int, list[Record]] = field(default_factory=lambda: defaultdict(list))

    def hear(self, gpu: Gpu | None, event: activity.Event, time: int) -> None:
        thread = threading.current_thread()
        self.thread_names[number := thread.native_id or 0] = thread.name
        if isinstance(event, activity.Submission):
            launches = [(launch.describe, (launch.x, launch.y, launch.z)) for launch in event.launches]
            record = Record(gpu, number, Submitted(event.start, launches, event.timing), time)
        else:
            record = Record(gpu, number, event, time)
        self.records.append(record)
        unowned = self._unowned[number]
        if isinstance(event, activity.Operation):
            while unowned and unowned[-1].end >= event.start:
                unowned.pop().owner = record
        elif isinstance(event, activity.Call | activity.Submission):
            unowned.append(record)

    def kernel_runs(self) -> list[KernelRun]:
        """Each GPU's that have times, in order and without overlap. Waits for those that are not done."""
        by_gpu: dict[Gpu | None, list[tuple[Record, Submitted, Timing]]] = defaultdict(list)
        for record in list(self.records):
            if isinstance(event := record.event, Submitted) and event.timing:
                by_gpu[record.gpu].append((record, event, event.timing))
        runs, untimed = [], 0
        for submissions in by_gpu.values():
            records, events, timings = zip(*submissions, strict=True)
            on_gpu = read_times(timings)
            on_host = on_host_clock([event.start for event in events], on_gpu).tolist()
            times = zip(on_host, is_timed(np.concatenate(on_gpu)).tolist(), strict=True)
            for record, event in zip(records, events, strict=True):
                operation = record.owner and record.owner.event
                modules = operation.modules if isinstance(operation, activity.Operation) else {}
                for describe, grid in event.launches:
                    work, (span, is_true) = describe(), next(times)
                    if is_true or 0 in grid:
                        runs.append(KernelRun(record, work, module_of(work, modules), grid, *span))
                    else:
                        untimed += 1
        if untimed:
            message = f"the GPU gave no timestamps for {untimed:,} dispatches, so the profile lacks them"
            warnings.warn(message, TinyInferWarning, stacklevel=3)
        return runs


def on_host_clock(submitted: list[int], times: list[Array]) -> Array:
    """All passes' [start, end], given when each group of them was submitted and its times by the GPU's clock.

    WebGPU cannot read both clocks at once. But no work starts before it is submitted, and work that finds
    the GPU idle starts almost at once: so the offset is the least that lets none start early.
    """
    counts, passes = list(map(len, times)), np.concatenate(times)
    launched = np.repeat(submitted, counts)
    is_valid = is_timed(passes)
    least = np.where(is_valid, launched - passes[:, 0], -(1 << 62))
    slack = ((launched - launched[0]) * _CLOCK_DRIFT).astype(np.int64)
    offsets = np.maximum(
        np.maximum.accumulate(least + slack) - slack,
        np.maximum.accumulate((least - slack)[::-1])[::-1] + slack,
    )
    moments = np.where(is_valid[:, None], passes + offsets[:, None], launched[:, None])
    # A pass can take its first timestamp while the one before drains. That time is the earlier one's.
    return np.maximum.accumulate(moments.reshape(-1)).reshape(-1, 2)


def module_of(work: Work | Dispatch, modules: Mapping[str, str]) -> str:
    """The innermost module that holds all the nodes which the kernel is built around."""

    def paths(nodes: Iterable[str]) -> list[list[str]]:
        return [path.split(".") for node in nodes if (path := modules.get(node))]

    levels = zip(*(paths(work.main_nodes) or paths(work.nodes)), strict=False)
    return ".".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
