"""The chain of host work, launches, device work and waits that decides how long each step takes."""

import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Literal, TypeAlias

import msgspec
import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.traces.dependencies import Dependencies, estimate, find_dependencies
from tinyinfer.traces.events import NONE, Events, Ints, Mask
from tinyinfer.traces.forest import follow, look_up, sum_into
from tinyinfer.traces.intervals import Intervals
from tinyinfer.traces.kernel_names import short_name
from tinyinfer.traces.kinds import CALLS, Kind
from tinyinfer.traces.steps import matches_glob
from tinyinfer.traces.table import percent
from tinyinfer.traces.trace_data import TraceData

PathKind: TypeAlias = Literal[
    "kernel", "communication", "memcpy", "memset", "launch", "queue", "wait", "operator", "runtime", "host"
]
_KINDS: dict[int, PathKind] = {
    Kind.KERNEL: "kernel",
    Kind.MEMCPY: "memcpy",
    Kind.MEMSET: "memset",
    Kind.OPERATOR: "operator",
    Kind.RUNTIME: "runtime",
}
_UNNAMED: dict[PathKind, str] = {
    "launch": "(from launch to start)",
    "queue": "(between queued kernels)",
    "host": "(other host code)",
}


class PathRow(msgspec.Struct, frozen=True):
    name: str
    kind: PathKind
    total_us: float
    percent: float


class CriticalPath(msgspec.Struct, frozen=True):
    total_us: float
    """Of the steps, which the rows add up to."""
    estimated_us: float
    """What they would take after the changes that were asked about."""
    rows: list[PathRow]


def critical_path(trace: TraceData, what_if: Mapping[str, float]) -> CriticalPath:
    events, steps, graph = trace.events, trace.steps, find_dependencies(trace)
    total = int((steps.end - steps.start).sum())
    on_events, lags = _times_on_path(trace, graph)

    times = Counter[tuple[str, PathKind]]({(_UNNAMED[kind], kind): time for kind, time in lags.items()})
    is_wait = np.isin(np.arange(len(events)), graph.waits)
    counted = np.flatnonzero(on_events)
    classes = (events.name[counted].astype(np.int64) * len(Kind) + events.kind[counted]) * 2
    _, firsts, index = np.unique(
        classes + trace.is_communication[counted], return_index=True, return_inverse=True
    )
    for event, time in zip(
        counted[firsts], sum_into(len(firsts), index, on_events[counted]).tolist(), strict=True
    ):
        kind = "communication" if trace.is_communication[event] else _KINDS.get(events.kind[event], "host")
        name = (
            short_name(events.name_of(event)) if events.kind[event] == Kind.KERNEL else events.name_of(event)
        )
        times[name, "wait" if is_wait[event] else kind] += time
    times[_UNNAMED["host"], "host"] = total - times.total()
    rows = [PathRow(*key, time / 1000, percent(time, total)) for key, time in (+times).most_common()]
    return CriticalPath(total / 1000, (_estimate(trace, graph, what_if) if what_if else total) / 1000, rows)


def events_on_path(trace: TraceData) -> Ints:
    """Those that have time of their own on the path."""
    return np.flatnonzero(_times_on_path(trace, find_dependencies(trace))[0])


def _times_on_path(trace: TraceData, graph: Dependencies) -> tuple[Ints, Counter[PathKind]]:
    on_events, lags, on_host = _walk(trace, graph)
    return on_events + _own_host_times(trace, graph.threads, on_host), lags


def _walk(trace: TraceData, graph: Dependencies) -> tuple[Ints, Counter[PathKind], Intervals]:
    """Back from each step's end. Gives a column of the time on work and waits, the lags, and the rest."""
    steps, lags = trace.steps, Counter[PathKind]()
    start, launched, blocker = graph.start.tolist(), graph.launched.tolist(), graph.blocker.tolist()
    end, binding = graph.end.tolist(), np.flatnonzero(graph.wait_blocker != NONE)
    wait_end, wait_blocker = graph.wait_end[binding].tolist(), graph.wait_blocker[binding].tolist()
    on_work, on_wait, host = [0] * len(start), [0] * len(binding), []
    last_work = look_up(graph.end, np.arange(len(start)), steps.end)
    last_work[(steps.end == steps.host_end) & (len(graph.threads) > 0)] = NONE

    for first, now, work in zip(steps.start.tolist(), steps.end.tolist(), last_work.tolist(), strict=True):
        wait = bisect_right(wait_end, now) - 1
        while now > first:
            if work != NONE:
                began = max(first, min(start[work], now))
                before = blocker[work]
                ready = max(first, min(launched[work] if before == NONE else end[before], began))
                on_work[work] += now - began
                lags["launch" if before == NONE else "queue"] += began - ready
                now, work = ready, before
                continue
            wait = min(wait, bisect_right(wait_end, now) - 1)
            resumed = max(first, wait_end[wait]) if wait >= 0 else first
            host.append((resumed, now))
            now = resumed
            if now > first:
                work = wait_blocker[wait]
                on_wait[wait] += now - max(first, end[work])
                now, wait = max(first, end[work]), wait - 1

    column = np.zeros(len(trace.events), np.int64)
    column[graph.work], column[graph.waits[binding]] = on_work, on_wait
    return column, lags, Intervals.union(*np.array(host, np.int64).reshape(-1, 2).T)


def _own_host_times(trace: TraceData, threads: Ints, rest: Intervals) -> Ints:
    """A column. An instant goes to the innermost call; to a named range only if no thread is in a call."""
    events, own = trace.events, np.zeros(len(trace.events), np.int64)
    calls = np.setdiff1d(events.of_kind(*CALLS), np.append(trace.steps.markers, events.of_kind(Kind.STEP)))
    is_work = np.isin(events.kind[calls], (Kind.OPERATOR, Kind.RUNTIME, Kind.COLLECTIVE))
    for layer in (calls[is_work], calls[~is_work]):
        holder = trace.call_tree.nearest(layer)
        for thread in threads:
            ranges = layer[events.track[layer] == thread]
            outer = follow(holder, events.parent[ranges])
            held = rest.covered(events.start[ranges], _ends_apart(events, ranges, outer))
            own[ranges] = held - sum_into(len(events), outer, held)[ranges]
            rest -= Intervals.of(events, ranges[held > 0])
    return own


def _ends_apart(events: Events, ranges: Ints, outer: Ints) -> Ints:
    """A range that the next one straddles ends where that starts, and so does all that it holds."""
    end, order = events.end.copy(), np.argsort(outer, kind="stable")
    are_siblings = outer[order[:-1]] == outer[order[1:]]
    earlier, later = ranges[order[:-1]][are_siblings], ranges[order[1:]][are_siblings]
    end[earlier] = np.minimum(end[earlier], events.start[later])
    while len(overrun := np.flatnonzero((outer != NONE) & (end[ranges] > end[outer]))):
        end[ranges[overrun]] = end[outer[overrun]]
    return np.maximum(end[ranges], events.start[ranges])


def _estimate(trace: TraceData, graph: Dependencies, what_if: Mapping[str, float]) -> float:
    events, steps = trace.events, trace.steps
    factor, host_factors = np.ones(len(graph.work)), list[tuple[Intervals, float]]()
    for is_scaled, stretches, scale in _changes(trace, graph, what_if):
        factor[is_scaled] *= scale
        # Where changes overlap on the host, their factors multiply.
        split = [(old - stretches, was) for old, was in host_factors]
        split += [(old & stretches, was * scale) for old, was in host_factors]
        for old, _ in host_factors:
            stretches -= old
        host_factors = [(part, by) for part, by in [*split, (stretches, scale)] if part.length]
    new = estimate(graph, factor, host_factors)

    end, step = new.host(steps.host_end), steps.holding(events, graph.work)
    counts = (step != NONE) & (graph.end <= follow(steps.end, step))
    np.maximum.at(end, step[counts], new.end[counts])
    if not len(graph.threads):  # a trace of the device alone
        end = np.full(len(end), new.end.max(initial=0))
    backlog = look_up(graph.end, np.arange(len(graph.end)), steps.start)
    start = np.maximum(new.host(steps.host_start), np.append(new.end, -np.inf)[backlog])
    end = np.maximum.accumulate(end)
    start[1:] = np.maximum(start[1:], end[:-1])
    return float((end - start).clip(0).sum())


def _changes(
    trace: TraceData, graph: Dependencies, what_if: Mapping[str, float]
) -> Iterator[tuple[Mask, Intervals, float]]:
    """For each glob: which work it scales, which of the host's time, and by what."""
    events, calls = trace.events, trace.events.of_kind(*CALLS)
    for glob, scale in what_if.items():
        if not 0 <= scale < math.inf:
            raise InputError(f"the factor of {glob!r} is {scale}; expected a number from 0 up")
        matches = matches_glob(glob)
        named = calls[events.name_passes(calls, matches)]
        ranges = named[events.kind[named] != Kind.RUNTIME]  # a faster launch leaves its kernel as it is
        is_scaled = events.name_passes(graph.work, partial(_kernel_matches, matches))
        is_scaled |= follow(trace.call_tree.nearest(ranges), trace.launcher[graph.work]) != NONE
        if not (len(named) or is_scaled.any()):
            raise InputError(f"no kernel, operator or range matches {glob!r}")
        on_host = named[np.isin(events.track[named], graph.threads)]
        yield is_scaled, Intervals.of(events, on_host), scale


def _kernel_matches(matches: Callable[[str], bool], name: str) -> bool:
    return matches(name) or matches(short_name(name))
