"""Which steps show the program as it usually runs."""

from dataclasses import dataclass

import numpy as np

from tinyinfer.traces.events import NONE, Ints, Mask
from tinyinfer.traces.intervals import Intervals
from tinyinfer.traces.kinds import Kind
from tinyinfer.traces.steps import Steps, kinds_of_steps
from tinyinfer.traces.table import Groups
from tinyinfer.traces.trace_data import TraceData

_OUTLIER_RATIO = 1.5  # times the median of the steps of its kind
_MIN_COMPILING_SHARE = 0.1  # of a step
_COMPILING = (
    r"\(dynamo_timed\)$|^_compile\.|^(entire_frame|backend|inductor)_compile|^Lazy Function Loading$"
    r"|Module Loading$|^(cu|hip)(Module|Library)Load|^JIT Compilation"
    r"|(convert_frame|triton/compiler/compiler)\.py\(\d+\): _?compile$"
)
_PROFILER = r"^Activity Buffer Request$|^Buffer Flush$|^Instrumentation$|^Resource$"


@dataclass(frozen=True)
class Steadiness:
    is_steady: Mask
    """For each step: it is no outlier, compiles little, and has lost no kernel."""
    excess: Ints
    """For each step that is an outlier, its time beyond the usual; otherwise 0."""
    end: Ints
    """For each step, with the pause after it, in which a serving engine schedules the next."""
    time: Intervals
    """Of the steady steps, up to those ends."""
    compiling: Ints
    overhead: Ints
    """The events of compilation, and those of the profiler's own work."""


def steadiness(trace: TraceData) -> Steadiness:
    events, steps = trace.events, trace.steps
    length = steps.end - steps.start
    kinds = kinds_of_steps(events, steps.markers) if len(steps.markers) else np.zeros_like(length)
    groups = Groups(np.arange(len(length)), kinds)
    # Of two steps, the shorter is the usual one.
    shortest, median = groups.quantiles(length, 0, 0.5)
    usual = np.where(groups.counts > 2, median, shortest)[groups.index].astype(np.int64)
    excess = np.where(length > _OUTLIER_RATIO * usual, length - usual, 0)

    hosts = events.of_kind(Kind.ANNOTATION, Kind.OPERATOR, Kind.FRAME, Kind.RUNTIME, Kind.OTHER)
    compiling = events.named(hosts, _COMPILING)
    compiles = Intervals.of(events, compiling).covered(steps.start, steps.end) > _MIN_COMPILING_SHARE * length
    is_steady = (excess == 0) & ~compiles
    damaged = steps.holding(events, events.lost_launches)
    is_steady[damaged[damaged != NONE]] = False
    end = steps.end + _usual_pauses(steps)
    time = Intervals.union(steps.start[is_steady], end[is_steady])
    overhead = events.named(events.of_kind(Kind.OTHER), _PROFILER)
    return Steadiness(is_steady, excess, end, time, compiling, overhead)


def _usual_pauses(steps: Steps) -> Ints:
    """After each step. An unusual one, as while a server has no request, counts as 0."""
    pauses = steps.start[1:] - steps.end[:-1]
    if not steps.is_run or len(pauses) < 2:
        return np.zeros_like(steps.end)
    return np.append(
        np.where(pauses > _OUTLIER_RATIO * np.quantile(pauses, 0.5, method="lower"), 0, pauses), 0
    )
