"""Allocations: over time, one by one, and by operator."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import msgspec
import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.traces.events import NONE, Floats, Ints, Mask, as_count
from tinyinfer.traces.forest import follow, innermost, nest, sum_into
from tinyinfer.traces.kinds import Kind
from tinyinfer.traces.memory_history import MemoryHistory, device_of
from tinyinfer.traces.table import Groups, Table, in_us, rows_of
from tinyinfer.traces.trace_data import TraceData
from tinyinfer.traces.views.operators import operator_calls

CURVE_POINTS = 10_240


class MemoryDevice(msgspec.Struct, frozen=True):
    name: str
    id: int | None
    events: int
    peak_allocated_bytes: int
    peak_at_us: float
    peak_reserved_bytes: int | None
    total_bytes: int | None
    is_relative: bool
    """The trace has no totals, so allocated bytes count from its start."""


class MemoryPoint(msgspec.Struct, frozen=True):
    time_us: float
    allocated_bytes: int
    reserved_bytes: int | None


class AllocationRow(msgspec.Struct, frozen=True):
    """A time is None if it lies outside the trace."""

    operator: str | None
    size_bytes: int
    allocated_at_us: float | None
    released_at_us: float | None
    duration_us: float | None


class OutOfMemory(msgspec.Struct, frozen=True):
    """An allocation that failed. The program may have caught the error, as cuDNN's search does."""

    time_us: float
    device: str
    requested_bytes: int | None
    allocated_bytes: int | None
    reserved_bytes: int | None
    operator: str | None


class MemoryRow(msgspec.Struct, frozen=True):
    name: str
    calls: int
    increase_bytes: int
    self_increase_bytes: int
    allocations: int
    self_allocations: int
    allocated_bytes: int
    self_allocated_bytes: int


class HeldRow(msgspec.Struct, frozen=True):
    operator: str | None
    blocks: int
    bytes: int


class MemoryPeak(msgspec.Struct, frozen=True):
    """The rows and `before_trace_bytes` add up to the peak."""

    time_us: float
    allocated_bytes: int
    before_trace_bytes: int
    rows: list[HeldRow]


@dataclass(frozen=True)
class MemoryRange:
    """A device, or None for the first GPU, and a range of time."""

    device: str | None = None
    start_us: float | None = None
    end_us: float | None = None

    def overlaps(self, start_ns: Ints | Floats, end_ns: Ints | Floats) -> Mask:
        first = -math.inf if self.start_us is None else self.start_us
        last = math.inf if self.end_us is None else self.end_us
        return (end_ns / 1000 >= first) & (start_ns / 1000 <= last)


def memory_devices(trace: TraceData) -> list[MemoryDevice]:
    """Accelerators first."""
    devices = []
    for (name, index), history in trace.memory_histories.items():
        if not len(own := np.flatnonzero(trace.is_selected(history.events))):
            continue
        peak, reserved = own[history.allocated[own].argmax()], int(history.reserved[own].max())
        devices.append(
            MemoryDevice(
                name,
                index,
                len(own),
                peak_allocated_bytes=int(history.allocated[peak]),
                peak_at_us=int(history.time[peak]) / 1000,
                peak_reserved_bytes=reserved if reserved > 0 else None,
                total_bytes=None if index is None else trace.metadata.device(index).memory_bytes,
                is_relative=history.is_relative,
            )
        )
    return devices


def out_of_memory(trace: TraceData) -> Table[OutOfMemory]:
    events, operators = trace.events, trace.events.of_kind(Kind.OPERATOR)
    failures = events.in_time_order(events.named(trace.chosen(Kind.MARK, Kind.OTHER), r"^\[OutOfMemory\]$"))
    if not len(failures):
        return Table(OutOfMemory, [])
    callers = innermost(events, operators, nest(events, operators), failures)
    rows = []
    for failure, operator in zip(failures.tolist(), _named_with_caller(trace, callers), strict=True):
        args = events.args_of(failure)
        sizes = (as_count(args.get(key)) for key in ("Bytes", "Total Allocated", "Total Reserved"))
        requested, allocated, reserved = sizes
        time = int(events.start[failure]) / 1000
        rows.append(OutOfMemory(time, device_of(args)[0], requested, allocated, reserved, operator))
    return Table(OutOfMemory, rows, failures)


def memory_curve(trace: TraceData, selection: MemoryRange, points: int) -> Table[MemoryPoint]:
    if points < 4:
        raise InputError(f"a memory curve needs at least 4 points, not {points}")
    history = _history(trace, selection.device)
    shown = np.flatnonzero(selection.overlaps(history.time, history.time) & trace.is_selected(history.events))
    opening = _level_at_start(history, selection)
    shown = shown[_extremes(history.allocated[shown], points - len(opening))]
    rows = rows_of(
        MemoryPoint,
        time_us=in_us(history.time[shown]),
        allocated_bytes=history.allocated[shown].tolist(),
        reserved_bytes=[None if size == NONE else size for size in history.reserved[shown].tolist()],
    )
    return Table(MemoryPoint, opening + rows, history.events[shown], len(opening) + np.arange(len(rows)))


def _level_at_start(history: MemoryHistory, selection: MemoryRange) -> list[MemoryPoint]:
    """What is held as a range begins, unless an event at that very time says so."""
    start = selection.start_us
    if start is None or not len(history.time):
        return []
    last = int(np.searchsorted(history.time / 1000, start, side="right")) - 1
    if last < 0:
        return [MemoryPoint(start, int(history.allocated[0] - history.change[0]), None)]
    if history.time[last] / 1000 == start:
        return []
    reserved = int(history.reserved[last])
    return [MemoryPoint(start, int(history.allocated[last]), None if reserved == NONE else reserved)]


def allocations(trace: TraceData, selection: MemoryRange, largest: int | None = None) -> Table[AllocationRow]:
    """The blocks that were alive at some time in the selection, or the `largest` of them."""
    history = _history(trace, selection.device)
    first, release = history.blocks
    born = np.where(history.change[first] > 0, history.time[first], -math.inf)
    died = np.where(release != NONE, history.time[release], math.inf)
    alive = np.flatnonzero(selection.overlaps(born, died) & trace.is_selected(history.events[first]))
    alive = np.sort(alive[np.argsort(-np.abs(history.change[first[alive]]), kind="stable")[:largest]])
    first, release, born, died = first[alive], release[alive], born[alive], died[alive]

    owners = _owning_operators(trace, np.where(np.isfinite(born), history.events[first], NONE))
    rows = rows_of(
        AllocationRow,
        operator=_named_with_caller(trace, owners),
        size_bytes=np.abs(history.change[first]).tolist(),
        allocated_at_us=_known_us(born),
        released_at_us=_known_us(died),
        duration_us=_known_us(died - born),
    )
    (released,) = np.nonzero(release != NONE)
    events = history.events[np.append(first, release[released])]
    return Table(AllocationRow, rows, events, np.append(np.arange(len(rows)), released))


def memory_peak(trace: TraceData, device: str | None) -> MemoryPeak:
    """What is alive at a device's peak, by the operator that allocated it."""
    history = _history(trace, device)
    if not len(own := np.flatnonzero(trace.is_selected(history.events))) or np.all(history.address == NONE):
        raise InputError("the trace has no memory events with addresses, so what is alive is not known")
    peak, (first, release) = own[history.allocated[own].argmax()], history.blocks
    alive = first[(history.change[first] > 0) & (first <= peak) & ((release == NONE) | (release > peak))]
    sizes, counts = Counter[str | None](), Counter[str | None]()
    owners = _named_with_caller(trace, _owning_operators(trace, history.events[alive]))
    for operator, size in zip(owners, history.change[alive].tolist(), strict=True):
        sizes[operator] += size
        counts[operator] += 1
    rows = [HeldRow(operator, counts[operator], size) for operator, size in sizes.most_common()]
    total = int(history.allocated[peak])
    return MemoryPeak(int(history.time[peak]) / 1000, total, total - sizes.total(), rows)


def memory_by_operator(trace: TraceData, selection: MemoryRange) -> Table[MemoryRow]:
    events, history = trace.events, _history(trace, selection.device)
    inside = selection.overlaps(history.time, history.time) & trace.is_selected(history.events)
    owner, change = _owning_operators(trace, history.events[inside]), history.change[inside]
    calls = operator_calls(trace)
    calls = calls[selection.overlaps(events.start[calls], events.end[calls])]
    groups = Groups(calls, events.name[calls])

    columns = {}
    for name, values in [
        ("increase_bytes", change),
        ("allocations", change > 0),
        ("allocated_bytes", change.clip(0)),
    ]:
        own = sum_into(len(events), owner, values.astype(np.int64))
        columns[f"self_{name}"] = sum_into(len(groups), groups.index, own[calls]).tolist()
        columns[name] = sum_into(len(groups), groups.index, trace.call_tree.totals(own)[calls]).tolist()
    names = [events.name_of(call) for call in groups.first(calls)]
    table = groups.table(MemoryRow, name=names, calls=groups.counts.tolist(), **columns)
    used = table.where(lambda row: any((row.increase_bytes, row.self_increase_bytes, row.allocations)))
    return used.sorted_by(lambda row: (-row.allocated_bytes, row.name))


def _history(trace: TraceData, device: str | None) -> MemoryHistory:
    histories = {name: history for (name, _), history in trace.memory_histories.items()}
    if device is None:
        nothing = np.empty(0, np.int64)
        return next(
            iter(histories.values()),
            MemoryHistory(nothing, nothing, nothing, nothing, nothing, nothing),
        )
    if device.upper() not in (by_upper_name := {name.upper(): name for name in histories}):
        raise InputError(
            f"the trace has no memory events for {device!r}; it has {', '.join(histories) or 'none'}"
        )
    return histories[by_upper_name[device.upper()]]


def _owning_operators(trace: TraceData, memory: Ints) -> Ints:
    owner = follow(trace.owner, memory)
    return np.where(np.isin(trace.events.kind[owner], (Kind.OPERATOR, Kind.COLLECTIVE)), owner, NONE)


def _named_with_caller(trace: TraceData, owner: Ints) -> list[str | None]:
    """Nearly everything is allocated by `aten::empty`, so say who asked it to."""
    events = trace.events
    operators = operator_calls(trace)
    is_empty = events.name_passes(operators, lambda name: name.startswith("aten::empty"))
    caller = follow(trace.call_tree.nearest(operators[~is_empty]), owner)
    groups = Groups(owner, follow(events.name, owner), follow(events.name, caller))
    labels = [
        None
        if own == NONE
        else events.name_of(own)
        if outer in (NONE, own)
        else f"{events.name_of(outer)} ({events.name_of(own)})"
        for own, outer in zip(groups.first(owner), groups.first(caller), strict=True)
    ]
    return [labels[index] for index in groups.index.tolist()]


def _known_us(nanoseconds: Floats) -> list[float | None]:
    return [time if math.isfinite(time) else None for time in in_us(nanoseconds)]


def _extremes(values: Ints, most: int) -> Ints:
    """The indices of both ends, and of each stretch's lowest and highest value; so no peak is lost."""
    if len(values) <= most:
        return np.arange(len(values))
    kept = [0, len(values) - 1]
    for start, end in pairwise(np.linspace(0, len(values), most // 2, dtype=np.int64).tolist()):
        kept += [start + int(values[start:end].argmin()), start + int(values[start:end].argmax())]
    return np.unique(kept)
