"""What the host was doing during some stretches of time."""

from collections import Counter

import numpy as np

from tinyinfer.traces.call_stacks import is_users
from tinyinfer.traces.events import NONE, Events, Ints
from tinyinfer.traces.forest import follow
from tinyinfer.traces.intervals import Intervals
from tinyinfer.traces.kinds import CALLS, PYTHON_FRAMES, Kind
from tinyinfer.traces.trace_data import TraceData


def host_activity(trace: TraceData, device: int | None, stretches: Intervals, next_work: Ints) -> list[str]:
    """For each stretch, the innermost frame or range that covers half of it, and who called that.

    It is sought on the thread that launches `next_work`, then on that of the steps. Takes a pass over the
    long events for each stretch, so it is for the longest few.
    """
    events, lengths = trace.events, stretches.end - stretches.start
    if not len(lengths):
        return []
    ranges = events.of_kind(*CALLS, *PYTHON_FRAMES)
    ranges = ranges[(2 * events.duration(ranges) >= lengths.min()) & (events.kind[ranges] != Kind.STEP)]
    ranges = np.setdiff1d(ranges, trace.steps.markers, assume_unique=True)
    launches: Ints = np.empty(0, np.int64)
    if device is not None:
        ranges = trace.of_driving_process(device, ranges)
        launches = events.parent[trace.work_by_device[device]]
    # The first thread to launch stands in for that of the steps where the trace has none.
    others = np.append(trace.steps.markers[:1], launches[launches != NONE][:1])
    fallbacks = events.track[others].tolist() or np.unique(events.track[ranges])[:1].tolist()
    ranges = ranges[
        Intervals.union(stretches.start, stretches.end).covered(events.start[ranges], events.end[ranges]) > 0
    ]
    first, last, track = events.start[ranges], events.end[ranges], events.track[ranges]
    launcher = follow(events.track, follow(events.parent, next_work))

    places = []
    for start, end, own in zip(stretches.start, stretches.end, launcher, strict=True):
        covers = 2 * (np.minimum(last, end) - np.maximum(first, start)) >= end - start
        stacks = (ranges[covers & (track == thread)] for thread in (own, *fallbacks))
        places.append(next((_described(events, stack) for stack in stacks if len(stack)), ""))
    return places


def dominant_activity(
    trace: TraceData, device: int | None, stretches: Intervals, next_work: Ints, weights: Ints
) -> str:
    """The `host_activity` with the most weight."""
    totals = Counter[str]()
    for place, weight in zip(
        host_activity(trace, device, stretches, next_work), weights.tolist(), strict=True
    ):
        totals[place] += weight
    return max(totals, key=totals.__getitem__, default="")


def _described(events: Events, stack: Ints) -> str:
    """Of ranges from the outermost in: the last, its operator, and the user's frame or range around them."""
    operators = stack[events.kind[stack] == Kind.OPERATOR]
    frames = stack[events.kind[stack] == Kind.FRAME]
    own = frames[events.name_passes(frames, is_users)]
    if not len(own):
        own = stack[np.isin(events.kind[stack], (Kind.ANNOTATION, Kind.LOADER, Kind.OPTIMIZER))]
    chosen = sorted({stack[-1], *operators[:1], *own[-1:]}, reverse=True)
    return " < ".join(dict.fromkeys(map(events.name_of, chosen)))
