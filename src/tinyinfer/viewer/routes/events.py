"""Single events, and the ways between them and the rows of tables."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import msgspec
import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.traces import EventDetails, Table, Trace
from tinyinfer.traces.events import Ints
from tinyinfer.traces.kernel_names import short_name
from tinyinfer.traces.kinds import DEVICE_WORK, Kind
from tinyinfer.traces.views.critical_path import events_on_path
from tinyinfer.viewer.context import Context, Index, Nanoseconds, TraceQuery
from tinyinfer.viewer.loaded_trace import LoadedTrace, TableName

_MAX_LINKS = 200  # one replay of a graph can launch thousands of kernels

Relation: TypeAlias = Literal["parent", "launch", "operator", "launched", "forward", "backward"]


class EventQuery(TraceQuery, frozen=True):
    event: Index


class RowQuery(EventQuery, frozen=True):
    table: TableName


class HighlightQuery(TraceQuery, frozen=True, kw_only=True):
    """Events are chosen by words of their name, by their whole name, or as those of a table's row.

    Those of a name may be held to the ones that touch the time from `from_ns` to `to_ns`.
    `critical` keeps those on the critical path, or alone chooses all that are.
    """

    search: str | None = None
    name: str | None = None
    table: TableName | None = None
    row: Index = 0
    from_ns: Nanoseconds = 0
    to_ns: Nanoseconds | None = None
    critical: bool = False


class MatchQuery(HighlightQuery, frozen=True, kw_only=True):
    """In place of `index`, `near_ns` asks for the match nearest to a time, and `longest` for the longest."""

    index: Index = 0
    near_ns: Nanoseconds | None = None
    longest: bool = False


class Place(msgspec.Struct):
    """Where an event is on the timeline."""

    event: int
    name: str
    lane: int
    start_ns: int
    end_ns: int


class Link(msgspec.Struct):
    relation: Relation
    place: Place


class Event(msgspec.Struct):
    details: EventDetails
    place: Place
    links: list[Link]


class Match(msgspec.Struct):
    """`place` is null if there are no more than `index` matches."""

    count: int
    total_us: float
    place: Place | None
    index: int


class RowIndex(msgspec.Struct):
    row: int | None


@dataclass(frozen=True, eq=False)
class Highlight:
    in_time_order: Ints
    by_lane: dict[int, Ints]
    """Ascending, as a lane's events are."""


def event(context: Context, query: EventQuery) -> Event:
    """All that is known of an event, and where it and the events that it is tied to are."""
    trace = context.open(query).trace
    details = trace.event(query.event)
    related: dict[Relation, list[int | None]] = {
        "launch" if trace.events.kind[query.event] in DEVICE_WORK else "parent": [details.parent],
        "operator": [],
        "forward": [details.forward],
        "backward": [*details.backward[:_MAX_LINKS]],
        "launched": [*details.launched[:_MAX_LINKS]],
    }
    if details.owner not in (None, details.parent):
        is_operator = trace.events.kind[details.owner] in (Kind.OPERATOR, Kind.COLLECTIVE)
        related.setdefault("operator" if is_operator else "parent", []).append(details.owner)
    links = [
        Link(relation, _place(trace, other))
        for relation, others in related.items()
        for other in others
        if other is not None
    ]
    return Event(details, _place(trace, query.event), links)


def match(context: Context, query: MatchQuery) -> Match:
    """How many events a search, a name or a table's row stands for, and one of them, counted in time."""
    loaded = context.open(query)
    chosen = highlight(loaded, query)
    if chosen is None:
        raise InputError("expected one of the parameters search, name and table")
    found, events, index = chosen.in_time_order, loaded.trace.events, query.index
    if query.near_ns is not None and len(found):
        index = int(
            np.maximum(events.start[found] - query.near_ns, query.near_ns - events.end[found]).argmin()
        )
    elif query.longest and len(found):
        index = int(events.duration(found).argmax())
    place = _place(loaded.trace, int(found[index])) if index < len(found) else None
    return Match(len(found), int(events.duration(found).sum()) / 1000, place, index)


def row(context: Context, query: RowQuery) -> RowIndex:
    """The row of a table that counts an event."""
    loaded = context.open(query)
    counted = loaded.trace.event(query.event).event
    while loaded.trace.is_repeat[counted]:  # it counts as the call that passed it on
        counted = int(loaded.trace.events.parent[counted])
    return RowIndex(loaded.table(query.table).row_of(counted))


def highlight(loaded: LoadedTrace, query: HighlightQuery) -> Highlight | None:
    named = _named(loaded, query)
    if not query.critical:
        return named
    path = loaded.result(_of_path)
    return loaded.result(_of_both, named, path) if named else path


def _named(loaded: LoadedTrace, query: HighlightQuery) -> Highlight | None:
    if query.table:
        table = loaded.table(query.table)
        if query.row >= len(table):
            raise InputError(f"there is no row {query.row}; the table {query.table} has {len(table)}")
        return loaded.result(_of_row, table, query.row)
    if query.name is not None:
        return loaded.result(_of_name, query.name, query.from_ns, query.to_ns)
    return loaded.result(_of_search, query.search) if query.search else None


def label(trace: Trace, event: int) -> str:
    name = trace.events.name_of(event)
    return short_name(name) if trace.events.kind[event] == Kind.KERNEL else name


def _place(trace: Trace, event: int) -> Place:
    lane, start, end = (
        int(of[event]) for of in (trace.timeline.lane_of, trace.events.start, trace.events.end)
    )
    return Place(event, label(trace, event), lane, start, end)


def _of_row(trace: Trace, table: Table[Any], row: int) -> Highlight:
    return _highlight(trace, table.events_of(row))


def _of_path(trace: Trace) -> Highlight:
    return _highlight(trace, events_on_path(trace))


def _of_both(trace: Trace, one: Highlight, other: Highlight) -> Highlight:
    return _highlight(trace, np.intersect1d(one.in_time_order, other.in_time_order))


def _of_search(trace: Trace, text: str) -> Highlight:
    return _highlight(trace, trace.among_selected(trace.search(text)))


def _of_name(trace: Trace, wanted: str, start: int, end: int | None) -> Highlight:
    events = trace.events
    named = events.name_passes(np.arange(len(events)), lambda name: name == wanted) & ~trace.is_repeat
    kernels = events.of_kind(Kind.KERNEL)
    named[kernels] |= events.name_passes(kernels, lambda name: short_name(name) == wanted)
    named &= (events.end >= start) & (events.start <= (trace.timeline.end if end is None else end))
    return _highlight(trace, trace.among_selected(np.flatnonzero(named)))


def _highlight(trace: Trace, events: Ints) -> Highlight:
    lane = trace.timeline.lane_of[events]
    order = np.lexsort((events, lane))
    lanes, firsts = np.unique(lane[order], return_index=True)
    by_lane = dict(zip(lanes.tolist(), np.split(events[order], firsts)[1:], strict=True))
    return Highlight(trace.events.in_time_order(events), by_lane)
