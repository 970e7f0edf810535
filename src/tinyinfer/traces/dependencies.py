"""What device work and the host had to wait for, and when all would end if some of it took another time.

The host counts as one line of time, since a thread in `backward()` rests while autograd's threads run.
"""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np

from tinyinfer.traces.events import NONE, Events, Floats, Ints
from tinyinfer.traces.forest import follow
from tinyinfer.traces.intervals import Intervals
from tinyinfer.traces.kinds import BLOCKING_CALL, DEVICE_WORK, Kind
from tinyinfer.traces.trace_data import TraceData

_HANDOVER_NS = 20_000  # from the end of a stream's work to the start of that which waited for it on another
_USUAL_LAG_NS = 2_000  # from being able to start to starting


@dataclass(frozen=True)
class Dependencies:
    """Arrays have an entry for each of `work`, or of `waits`. Links are indices into `work`."""

    work: Ints
    """In order of start."""
    start: Ints
    end: Ints
    launched: Ints
    """When its launch returned; when it was called, if the work began sooner. `NONE` without a launch."""
    previous: Ints
    """On its stream."""
    awaited: Ints
    """Work of another stream upon whose end it started, later than its launch and its stream explain."""
    threads: Ints
    """The tracks that make up the host, that of the steps first."""
    waits: Ints
    """The host's calls that block, in order, and none inside another."""
    wait_start: Ints
    wait_end: Ints
    finished: Ints
    """A row for each stream: its last work that was launched before each wait and ended before its end."""

    @property
    def blocker(self) -> Ints:
        """Of each work, the work that it started upon; `NONE` if it started upon its launch."""
        before = np.where(self.awaited != NONE, self.awaited, self.previous)
        return np.where(np.minimum(follow(self.end, before), self.start) >= self.launched, before, NONE)

    @property
    def wait_blocker(self) -> Ints:
        """Of each wait, the work that ended it; `NONE` if all was done before it began."""
        if not len(self.finished):
            return np.full(len(self.waits), NONE)
        ends = np.array([follow(self.end, row) for row in self.finished])
        last = self.finished[ends.argmax(axis=0), np.arange(len(self.waits))]
        return np.where(ends.max(axis=0) > self.wait_start, last, NONE)


def find_dependencies(trace: TraceData) -> Dependencies:
    events, markers = trace.events, trace.steps.markers
    work = events.in_time_order(events.of_kind(*DEVICE_WORK))
    launches = events.parent[work]
    process = follow(events.process_of(np.arange(len(events))), launches)
    if len(drivers := np.unique(process[process != NONE])) > 1:  # merged ranks, each with a host of its own
        main = np.append(np.intersect1d(drivers, events.process_of(markers)), drivers)[0]
        work = work[np.isin(events.process_of(work), events.process_of(work[process == main]))]
        launches = events.parent[work]
    start, end, stream = events.start[work], events.end[work], events.track[work]
    issued, returned = follow(events.start, launches), follow(events.end, launches)
    launched = np.where(returned <= start, returned, np.minimum(issued, start))
    tracks = events.track[np.append(markers, launches[launches != NONE])]
    threads = tracks[np.sort(np.unique(tracks, return_index=True)[1])]
    if not len(threads):
        threads = np.unique(events.track[events.of_kind(Kind.OPERATOR)])

    streams = [np.flatnonzero(stream == track) for track in np.unique(stream)]
    previous = np.full(len(work), NONE)
    for own in streams:
        previous[own[1:]] = own[:-1]
    waits = _waits(events, threads, work)
    wait_start, wait_end = events.start[waits], events.end[waits]
    finished = []
    for own in streams:
        ended = np.searchsorted(np.maximum.accumulate(end[own]), wait_end, side="right")
        begun = np.searchsorted(np.maximum.accumulate(issued[own]), wait_start, side="right")
        finished.append(np.append(own, NONE)[np.minimum(ended, begun) - 1])

    ready = np.maximum(launched, follow(end, previous))
    by_end = np.argsort(end, kind="stable")
    last = np.append(by_end, NONE)[np.searchsorted(end[by_end], start, side="right") - 1]
    is_awaited = (last != NONE) & (last < np.arange(len(work))) & (stream[last] != stream)
    is_awaited &= (
        (start - ready > _HANDOVER_NS) & (start - end[last] <= _HANDOVER_NS) & (issued[last] <= issued)
    )
    awaited = np.where(is_awaited, last, NONE)
    table = np.array(finished, np.int64).reshape(len(streams), len(waits))
    return Dependencies(
        work, start, end, launched, previous, awaited, threads, waits, wait_start, wait_end, table
    )


def _waits(events: Events, threads: Ints, work: Ints) -> Ints:
    """A copy to pageable memory blocks too, whatever its call is named."""
    copies = work[(events.kind[work] == Kind.MEMCPY) & (events.parent[work] != NONE)]
    copies = events.named(copies[events.end[copies] <= events.end[events.parent[copies]]], "DtoH")
    waits = np.union1d(events.named(events.of_kind(Kind.RUNTIME), BLOCKING_CALL), events.parent[copies])
    waits = events.in_time_order(waits[np.isin(events.track[waits], threads)])
    reach = np.maximum.accumulate(np.append(0, events.end[waits]))[:-1]
    apart: Ints = waits[events.start[waits] >= reach]
    return apart


@dataclass(frozen=True)
class Estimate:
    """The times that a trace would have had."""

    end: Floats
    """Of each of `Dependencies.work`."""
    wait_end: Ints
    shift: Floats
    """By how much the waits have moved the host: before any, and after each."""
    savings: list[tuple[Intervals, float]]

    def host(self, times: Ints) -> Floats:
        moved: Floats = (
            _scaled(times, self.savings) + self.shift[np.searchsorted(self.wait_end, times, "right")]
        )
        return moved


def estimate(graph: Dependencies, factor: Floats, host_factors: list[tuple[Intervals, float]]) -> Estimate:
    """With each work's time, and the host's time in some stretches, scaled. All else keeps its lag."""
    waiting = Intervals.union(graph.wait_start, graph.wait_end)
    savings = [(stretches - waiting, 1 - scale) for stretches, scale in host_factors]
    launched = graph.launched

    # The dependency that came last keeps its lag. Were another to come last, it would have a usual one.
    ready = (launched, follow(graph.end, graph.previous), follow(graph.end, graph.awaited))
    slacks = [graph.start - time for time in ready]
    least = np.min(slacks, axis=0)
    launch_lag, stream_lag, other_lag = (
        np.where(slack == least, slack, np.minimum(slack, _USUAL_LAG_NS)).tolist() for slack in slacks
    )
    issued = np.where(launched == NONE, -np.inf, _scaled(launched, savings)).tolist()
    # Work that was queued before the trace began has nothing to start upon but its stream.
    floor = np.where((launched == NONE) & (graph.previous == NONE), graph.start, -np.inf).tolist()
    waits_before = np.searchsorted(graph.wait_end, launched, side="right").tolist()
    length = ((graph.end - graph.start) * factor).tolist()
    previous, awaited = graph.previous.tolist(), graph.awaited.tolist()

    old_begin, old_end = (_scaled(times, savings).tolist() for times in (graph.wait_start, graph.wait_end))
    tail = (graph.wait_end - np.maximum(follow(graph.end, graph.wait_blocker), graph.wait_start)).tolist()
    finished = graph.finished.T.tolist()
    wait_ends, work_starts = graph.wait_end.tolist(), graph.start.tolist()
    ends, old_ends = [-np.inf] * (len(length) + 1), [*graph.end.tolist(), -np.inf]  # `NONE` finds the last
    shift = [0.0]

    def pass_waits(count: int) -> None:
        for wait in range(len(shift) - 1, count):
            done = old_begin[wait] + shift[-1] + tail[wait]
            for last in finished[wait]:
                done = max(done, ends[last] + min(tail[wait], wait_ends[wait] - old_ends[last]))
            shift.append(done - old_end[wait])

    for index, start in enumerate(work_starts):
        if len(shift) <= len(wait_ends) and wait_ends[len(shift) - 1] <= start:
            pass_waits(bisect_right(wait_ends, start))
        ends[index] = length[index] + max(
            issued[index] + shift[waits_before[index]] + launch_lag[index],
            ends[previous[index]] + stream_lag[index],
            ends[awaited[index]] + other_lag[index],
            floor[index],
        )
    pass_waits(len(wait_ends))
    return Estimate(np.array(ends[:-1]), graph.wait_end, np.array(shift), savings)


def _scaled(times: Ints, savings: list[tuple[Intervals, float]]) -> Floats:
    saved = sum(share * stretches.covered(np.zeros_like(times), times) for stretches, share in savings)
    return times.astype(np.float64) - saved
