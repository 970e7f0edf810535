"""What the timeline draws. The size of an answer depends on the viewport, and not on the trace."""

from itertools import groupby
from typing import Annotated, Literal, TypeAlias

import msgspec
import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.traces import Bars, StepFunction, TotalRow, Trace, Track
from tinyinfer.traces.events import NONE, Ints
from tinyinfer.traces.intervals import Intervals
from tinyinfer.traces.kinds import DEVICE_WORK, Kind
from tinyinfer.viewer.context import Context, Index, Nanoseconds, TraceQuery
from tinyinfer.viewer.routes.events import Highlight, HighlightQuery, highlight, label

_PIXELS_PER_BUCKET = 4
_PIXELS_PER_ARROW = 8
_MAX_LABEL_LENGTH = 200

Flow: TypeAlias = Literal["launch", "backward"]


class RangeQuery(TraceQuery, frozen=True):
    start_ns: Nanoseconds
    end_ns: Nanoseconds


class ViewportQuery(HighlightQuery, frozen=True, kw_only=True):
    start_ns: Nanoseconds
    end_ns: Nanoseconds
    pixels: Annotated[int, msgspec.Meta(ge=1, le=16384)]
    lanes: tuple[Index, ...] = ()
    flows: tuple[Flow, ...] = ()


class TrackLanes(msgspec.Struct):
    """A thread or a stream. Events that nest or overlap lie in further lanes."""

    track: Track
    first_lane: int
    lanes: int


class Counter(msgspec.Struct):
    device: int
    name: Literal["utilization", "sm_efficiency"]


class Stretch(msgspec.Struct):
    start_ns: int
    end_ns: int


class Tracks(msgspec.Struct):
    """`chosen` is the time of the part that was asked for. It is empty for the whole trace."""

    end_ns: int
    tracks: list[TrackLanes]
    counters: list[Counter]
    chosen: list[Stretch]


class Label(msgspec.Struct):
    name: str
    kind: str


class LaneBars(msgspec.Struct):
    """Columns. A bar is `count` events that start in one pixel, and has the `event` and `label` of the first.

    `highlighted` lists the bars that hold a chosen event.
    """

    lane: int
    start_ns: list[int]
    duration_ns: list[int]
    event: list[int]
    count: list[int]
    label: list[int]
    highlighted: list[int]


class Levels(msgspec.Struct):
    """For each of the tracks' `counters`, its mean in each bucket of time, in percent."""

    start_ns: int
    bucket_ns: int
    percent: list[list[float]]


class Arrow(msgspec.Struct):
    flow: Flow
    from_lane: int
    from_ns: int
    to_lane: int
    to_ns: int


class Viewport(msgspec.Struct):
    """Where `arrows` would crowd, they are an even sample of the `arrows_in_range`."""

    lanes: list[LaneBars]
    labels: list[Label]
    levels: Levels
    arrows: list[Arrow]
    arrows_in_range: int


def tracks(context: Context, query: TraceQuery) -> Tracks:
    """The timeline's extent, its threads and streams, and its counters."""
    trace, found = context.open(query).trace, []
    for track, lanes in groupby(enumerate(trace.timeline.lanes), key=lambda pair: pair[1].track):
        indices = [index for index, _ in lanes]
        found.append(TrackLanes(trace.events.tracks[track], indices[0], len(indices)))
    time = Intervals.union(np.minimum(trace.steps.host_start, trace.steps.start), trace.steps.end)
    chosen = [] if trace.selected is None else list(map(Stretch, time.start.tolist(), time.end.tolist()))
    return Tracks(trace.timeline.end, found, [counter for counter, _ in _counters(trace)], chosen)


def timeline(context: Context, query: ViewportQuery) -> Viewport:
    """What to draw in these lanes for a range of time: at most about two bars a pixel."""
    loaded = context.open(query)
    trace, chosen = loaded.trace, highlight(loaded, query)
    drawn = trace.timeline.bars(query.start_ns, query.end_ns, query.pixels, dict.fromkeys(query.lanes))
    labels, label_of_bars = _labels(trace, drawn)
    arrows: list[Arrow] = []
    arrows_in_range = 0
    for flow in dict.fromkeys(query.flows):
        sample, count = _arrows(trace, flow, loaded.result(_flow_ends, flow), query)
        arrows, arrows_in_range = arrows + sample, arrows_in_range + count
    lanes = [_lane(bars, own, chosen) for bars, own in zip(drawn, label_of_bars, strict=True)]
    return Viewport(lanes, labels, _levels(trace, query), arrows, arrows_in_range)


def totals(context: Context, query: RangeQuery) -> list[TotalRow]:
    """Calls and time by name, of the chosen part. An event counts as far as it lies inside the range."""
    if query.end_ns < query.start_ns:
        raise InputError(f"the range ends at {query.end_ns}, before its start at {query.start_ns}")
    trace, within = context.open(query).trace, (query.start_ns, query.end_ns)
    return trace.totals(trace.among_selected(trace.timeline.between(*within)), within).rows


def _labels(trace: Trace, drawn: list[Bars]) -> tuple[list[Label], list[Ints]]:
    """Each name once, and for each lane the index of each bar's."""
    events = trace.events
    shown = np.concatenate([np.empty(0, np.int64), *(bars.event for bars in drawn)])
    keys = events.name[shown].astype(np.int64) * len(Kind) + events.kind[shown]
    _, firsts, indices = np.unique(keys, return_index=True, return_inverse=True)
    labels = [
        Label(label(trace, event)[:_MAX_LABEL_LENGTH], Kind(events.kind[event]).name.lower())
        for event in shown[firsts].tolist()
    ]
    ends = np.cumsum([len(bars.event) for bars in drawn], dtype=np.int64)
    return labels, [*np.split(indices, ends)[:-1]]


def _lane(bars: Bars, labels: Ints, chosen: Highlight | None) -> LaneBars:
    own = chosen.by_lane.get(bars.lane, bars.event[:0]) if chosen else bars.event[:0]
    holds_one = np.searchsorted(own, bars.event) < np.searchsorted(own, bars.last_event, side="right")
    columns = (bars.start, bars.end - bars.start, bars.event, bars.count, labels, np.flatnonzero(holds_one))
    return LaneBars(bars.lane, *(column.tolist() for column in columns))


def _counters(trace: Trace) -> list[tuple[Counter, StepFunction]]:
    counters = []
    for gpu in trace.gpu_counters:
        counters.append((Counter(gpu.device, "utilization"), gpu.utilization))
        counters.append((Counter(gpu.device, "sm_efficiency"), gpu.sm_efficiency))
    return [(counter, function) for counter, function in counters if len(function.time)]


def _levels(trace: Trace, query: ViewportQuery) -> Levels:
    # Buckets lie on a grid of a power of two, so that they hold still as the viewport pans.
    bucket = 1 << ((query.end_ns - query.start_ns) * _PIXELS_PER_BUCKET // query.pixels >> 1).bit_length()
    bucket = min(bucket, 1 << 60)
    edges = np.arange(query.start_ns // bucket, query.end_ns // bucket + 2) * bucket
    percent = [(100 * function.means(edges)).round(1).tolist() for _, function in _counters(trace)]
    return Levels(int(edges[0]), bucket, percent)


def _flow_ends(trace: Trace, flow: Flow) -> tuple[Ints, Ints]:
    events = trace.events
    source = (
        np.where(events.is_kind(*DEVICE_WORK), events.parent, NONE) if flow == "launch" else events.forward
    )
    targets = events.in_time_order(np.flatnonzero(source != NONE))
    return source[targets], targets


def _arrows(
    trace: Trace, flow: Flow, ends: tuple[Ints, Ints], query: ViewportQuery
) -> tuple[list[Arrow], int]:
    start, lane_of = trace.events.start, trace.timeline.lane_of
    leaves, arrives = (
        (times >= query.start_ns) & (times <= query.end_ns) for times in (start[e] for e in ends)
    )
    in_range = np.flatnonzero(leaves | arrives)
    sample = in_range[:: len(in_range) * _PIXELS_PER_ARROW // query.pixels + 1]
    columns = (column[end[sample]].tolist() for end in ends for column in (lane_of, start))
    return [Arrow(flow, *values) for values in zip(*columns, strict=True)], len(in_range)
