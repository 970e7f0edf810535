"""Communication across workers: how much of it computation hides, and how much of it is waiting."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec
import numpy as np

from tinyinfer.traces.collectives import Collective, Series, bus_bytes, find_series
from tinyinfer.traces.events import Ints, Mask
from tinyinfer.traces.intervals import Intervals
from tinyinfer.traces.kernel_names import short_name
from tinyinfer.traces.kinds import Kind
from tinyinfer.traces.matching import Rank, match
from tinyinfer.traces.metadata import Device
from tinyinfer.traces.steps import Steps
from tinyinfer.traces.table import Row, Table, in_us, rows_of
from tinyinfer.traces.trace_data import TraceData
from tinyinfer.traces.views.stragglers import StragglerRow, caused_by_step, stragglers


class Worker(msgspec.Struct, frozen=True):
    name: str
    node: str
    process: str | None
    rank: int | None
    world_size: int | None
    backend: str | None
    devices: list[Device]


class OverlapRow(msgspec.Struct, frozen=True):
    """One step of one worker, or its mean step. The four parts add up to the total."""

    worker: str
    step: str
    total_us: float
    computation_us: float
    overlap_us: float
    communication_us: float
    other_us: float


class WaitRow(msgspec.Struct, frozen=True):
    worker: str
    step: str
    transfer_us: float
    waiting_us: float
    unmatched_us: float
    """Communication with no counterpart in the other traces, which cannot be split."""


class CollectiveRow(msgspec.Struct, frozen=True):
    worker: str
    name: str
    group: str
    calls: int
    total_bytes: int
    mean_bytes: float
    total_latency_us: float
    mean_latency_us: float
    total_transfer_us: float | None
    mean_transfer_us: float | None
    """Of the matched calls, like the bandwidth. None if there are none."""
    unmatched_calls: int = 0
    bus_bytes_per_second: float | None = None


@dataclass(frozen=True)
class Distributed:
    workers: list[Worker]
    overlap: Table[OverlapRow]
    waits: Table[WaitRow]
    collectives: Table[CollectiveRow]
    """The events of a row are those of its worker's trace."""
    notes: list[str]
    """What could not be matched, and why."""
    _ranks: dict[str, Rank] = field(default_factory=dict, repr=False)
    _traces: Mapping[str, TraceData] = field(default_factory=dict, repr=False)

    def stragglers(self) -> Table[StragglerRow]:
        """The workers by the waiting that they cause, the worst first."""
        return stragglers(self._ranks, self._traces)

    def caused_waits(self) -> dict[str, dict[str, float]]:
        """For each worker and each of its steps, the microseconds that the others waited for it."""
        return {worker: caused_by_step(rank) for worker, rank in self._ranks.items()}


def distributed(captures: Mapping[str, TraceData]) -> Distributed:
    """Of the traces of one span, by worker name. Each is taken in turn, so the mapping may load them."""
    summaries = [_summary(name, captures[name]) for name in captures]
    summaries.sort(key=lambda one: (one.worker.rank or 0, one.worker.name))
    ranks = {one.worker.name: one.rank for one in summaries}
    match(list(ranks.values()))
    notes = _notes(ranks)
    world = max((one.worker.world_size or 0 for one in summaries), default=0)
    if 1 < len(ranks) < world:
        notes.append(f"Only {len(ranks)} of {world} ranks are here, so some waiting may count as transfer.")

    members = Counter(key for rank in ranks.values() for key in rank.series)
    collectives = [
        _collective_row(name, key, series, series.group_size or (world if members[key] == world else None))
        for name, rank in ranks.items()
        for key, series in rank.series.items()
    ]
    events = [series.events for rank in ranks.values() for series in rank.series.values()]
    event_rows = np.repeat(np.arange(len(events)), np.array(list(map(len, events)), np.int64))
    return Distributed(
        [one.worker for one in summaries],
        Table(OverlapRow, [row for one in summaries for row in one.overlap]),
        Table(WaitRow, [row for one in summaries for row in _waits(one)]),
        Table(CollectiveRow, collectives, np.concatenate([*events, np.empty(0, np.int64)]), event_rows),
        notes,
        ranks,
        captures,
    )


@dataclass(frozen=True)
class _Summary:
    """All that is kept of a worker's trace."""

    worker: Worker
    steps: Steps
    rank: Rank
    overlap: list[OverlapRow]


def _summary(name: str, trace: TraceData) -> _Summary:
    rank = Rank(find_series(trace), trace.steps.names, trace.metadata.rank, trace.events.origin_ns)
    return _Summary(_worker(name, trace), trace.steps, rank, _overlap(name, trace, rank.series))


def _worker(name: str, trace: TraceData) -> Worker:
    metadata, parts = trace.metadata, re.fullmatch(r"(.+)_(\d+)", name)
    node, process = parts.groups() if parts else (metadata.host or name, None)
    devices = list(map(metadata.device, trace.work_by_device))
    return Worker(name, node, process, metadata.rank, metadata.world_size, metadata.backend, devices)


def _notes(ranks: dict[str, Rank]) -> list[str]:
    if not any(rank.series for rank in ranks.values()):
        return ["There is no communication in these traces."]
    if len(ranks) == 1:
        return ["Telling transfer from waiting takes the traces of two or more workers."]
    unmatched: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for worker, rank in ranks.items():
        for key, series in rank.series.items():
            unmatched[short_name(key.name)][worker] += _count_calls(series, ~series.is_matched)
    return [
        f"Calls of {name} with no counterpart of their group, sequence, size and time: {_tally(+counts)}."
        for name, counts in unmatched.items()
        if counts.total()
    ]


def _count_calls(series: Series, chosen: Mask) -> int:
    return len(np.unique(series.call[chosen]))


def _tally(count_of: Mapping[str, int]) -> str:
    """Such as `2 (rank7), 3 (rank0, rank1, +125)`: the odd ones first, and short for many workers."""
    workers: defaultdict[int, list[str]] = defaultdict(list)
    for worker, count in count_of.items():
        workers[count].append(worker)
    groups = sorted(workers.items(), key=lambda group: len(group[1]))
    return _first_few([f"{count} ({_first_few(names, 2)})" for count, names in groups], 4)


def _first_few(texts: list[str], most: int) -> str:
    return ", ".join(texts[:most]) + (f", +{len(texts) - most}" if len(texts) > most else "")


def _overlap(worker: str, trace: TraceData, series: dict[Collective, Series]) -> list[OverlapRow]:
    events, steps = trace.events, trace.steps
    kernels = events.is_kind(Kind.KERNEL) & ~trace.is_communication
    computing = Intervals.of(
        events, np.flatnonzero(kernels) if kernels.any() else events.of_kind(Kind.OPERATOR)
    )
    communicating = _union([Intervals(one.start, one.end) for one in series.values()])
    computation, communication, either = (
        part.covered(steps.start, steps.end) for part in (computing, communicating, computing | communicating)
    )
    total = steps.end - steps.start
    return _by_step(
        OverlapRow,
        worker,
        steps.names,
        total_us=total,
        computation_us=either - communication,
        overlap_us=computation + communication - either,
        communication_us=either - computation,
        other_us=total - either,
    )


def _waits(summary: _Summary) -> list[WaitRow]:
    worker, steps, series = summary.worker.name, summary.steps, summary.rank.series.values()
    transfer, matched, everything = (
        _union(parts).covered(steps.start, steps.end)
        for parts in (
            [Intervals(one.end - one.transfer, one.end)[one.is_matched] for one in series],
            [Intervals(one.start, one.end)[one.is_matched] for one in series],
            [Intervals(one.start, one.end) for one in series],
        )
    )
    return _by_step(
        WaitRow,
        worker,
        steps.names,
        transfer_us=transfer,
        waiting_us=matched - transfer,
        unmatched_us=everything - matched,
    )


def _collective_row(worker: str, key: Collective, series: Series, ranks: int | None) -> CollectiveRow:
    firsts, is_matched = np.unique(series.call, return_index=True)[1], series.is_matched
    calls, matched_calls = len(firsts), _count_calls(series, is_matched)
    size, latency = int(series.size[firsts].sum()), int((series.end - series.start).sum()) / 1000
    transfer = int(series.transfer[is_matched].sum()) / 1000
    moved = bus_bytes(key.operation, int(series.size[firsts][is_matched[firsts]].sum()), ranks)
    return CollectiveRow(
        worker,
        key.name,
        key.group,
        calls,
        total_bytes=size,
        mean_bytes=size / calls,
        total_latency_us=latency,
        mean_latency_us=latency / calls,
        total_transfer_us=transfer if matched_calls else None,
        mean_transfer_us=transfer / matched_calls if matched_calls else None,
        unmatched_calls=calls - matched_calls,
        bus_bytes_per_second=1e6 * moved / transfer if moved and transfer else None,
    )


def _by_step(row_type: type[Row], worker: str, steps: list[str], **times: Ints) -> list[Row]:
    if not steps:
        return []
    columns = {name: in_us(np.append(values, values.mean())) for name, values in times.items()}
    return rows_of(row_type, worker=[worker] * (len(steps) + 1), step=[*steps, "mean"], **columns)


def _union(parts: list[Intervals]) -> Intervals:
    nothing = [np.empty(0, np.int64)]
    return Intervals.union(
        np.concatenate(nothing + [part.start for part in parts]),
        np.concatenate(nothing + [part.end for part in parts]),
    )
