"""Leaves out or clips the events whose times cannot be true.

The profiler writes 0 for a timestamp that it has lost, and now and then a duration that runs over later work.
"""

from dataclasses import replace

import numpy as np

from tinyinfer.traces.events import NONE, Events, Floats, Ints, Mask
from tinyinfer.traces.forest import follow
from tinyinfer.traces.kinds import CALLS, DEVICE_WORK, ON_DEVICE, Kind
from tinyinfer.traces.table import Groups

_FAR_NS = 60 * 10**9  # no queue is this long
_MAX_SKEW_NS = 10**9  # between the host's clock and the device's
_MAX_OVERLAP_NS = 100_000  # dependent launch lets the kernels of a stream overlap a little
_MEASURABLE_NS = 10_000  # a clock of whole microseconds may round a short kernel to 0, but not such a one
_LONG_KERNEL_NS = 100_000_000
_LONG_RATIO, _UNUSUAL_RATIO = 2, 10  # times the usual length of a kernel's namesakes


def without_lost(events: Events) -> tuple[Events, int]:
    """The events that have a usable time, and the count of the others."""
    work = events.of_kind(*DEVICE_WORK)
    if not len(work):
        return events, 0
    lost = _is_far_away(events)
    lost[work] |= _starts_before_launch(events, work)
    kernels = events.of_kind(Kind.KERNEL)
    lost[kernels] |= _lacks_duration(events, kernels)
    return (_without(events, lost), int(lost.sum())) if lost.any() else (events, 0)


def clip_overlong_steps(events: Events) -> int:
    """Ends each step that holds a later one of its thread where that starts, and gives their count."""
    steps = events.of_kind(Kind.STEP)
    own, following = steps[:-1], steps[1:]
    swallows = (events.track[own] == events.track[following]) & (events.name[own] != events.name[following])
    swallows &= (events.start[own] < events.start[following]) & (events.end[own] >= events.end[following])
    events.end[own[swallows]] = events.start[following[swallows]]
    return int(np.count_nonzero(swallows))


def clip_overlong_calls(events: Events) -> int:
    """The same for calls of ATen or the runtime, within which no step can pass."""
    steps, count = events.of_kind(Kind.STEP), 0
    calls = np.append(events.named(events.of_kind(Kind.OPERATOR), "^aten::"), events.of_kind(Kind.RUNTIME))
    for track in np.unique(events.track[steps]).tolist():
        own_steps, own = steps[events.track[steps] == track], calls[events.track[calls] == track]
        following = np.searchsorted(events.start[own_steps], events.start[own], side="right")
        step = np.append(own_steps, NONE)[following]
        swallows = (step != NONE) & (events.end[own] > events.end[step] + _MAX_OVERLAP_NS)
        events.end[own[swallows]] = events.start[step[swallows]]
        count += int(np.count_nonzero(swallows))
    return count


def clip_overlong_work(events: Events) -> int:
    """Shortens the events in place, and gives their count."""
    work = events.of_kind(*DEVICE_WORK)
    if len(work) < 2:
        return 0
    start, end, groups = events.start[work], events.end[work], Groups(work, events.name[work])
    shortest, quartile = groups.quantiles(end - start, 0, 0.25)
    usual = np.where(groups.counts > 2, quartile, shortest)[groups.index].astype(np.int64)
    is_alone = groups.counts[groups.index] == 1

    # A stream runs its work in order. The branches of one graph may be shown on one stream, though.
    own, following = work[:-1], work[1:]
    in_order = (events.track[own] == events.track[following]) & (
        (events.parent[own] != events.parent[following]) | (events.parent[own] == NONE)
    )
    swallows = np.append(in_order & (end[:-1] > end[1:] + _MAX_OVERLAP_NS), False)
    swallows &= is_alone | (end - start > _LONG_RATIO * usual)

    # The profiler waits for the device when it stops, so no work outlasts the trace by the trace's length.
    last = max(int(start.max()), int(events.end[events.is_kind(*CALLS)].max(initial=0)))
    outlasts = (end - start > _UNUSUAL_RATIO * usual) & (end > 2 * last + _MAX_OVERLAP_NS)
    # With no namesake to judge by, it takes more, and a host that would have been seen to wait.
    outlasts |= (
        is_alone & (end > _UNUSUAL_RATIO * last + _LONG_KERNEL_NS) & events.is_kind(Kind.RUNTIME).any()
    )

    # The true end is unknown. A late one would still swallow the steps up to it.
    clipped = np.flatnonzero(swallows | outlasts)
    starts = np.append(np.sort(start), last)
    next_start = starts[np.searchsorted(starts[:-1], start[clipped], side="right")]
    ends = np.where(is_alone[clipped], next_start, (start + usual)[clipped])
    events.end[work[clipped]] = np.minimum(ends, np.where(swallows, np.roll(start, -1), end)[clipped])
    return len(clipped)


def _is_far_away(events: Events) -> Mask:
    """Of what the device's tracer timed, that which lies long before or after all the rest."""
    is_traced = events.is_kind(Kind.RUNTIME, *ON_DEVICE)
    sure = events.is_kind(*CALLS) & ~is_traced
    if not sure.any():
        sure = events.start == np.sort(events.start)[len(events) * 9 // 10]
    first, last = events.start[sure].min(), events.end[sure].max()
    if not np.any(is_traced & ((events.start < first - _FAR_NS) | (events.start > last + _FAR_NS))):
        return np.zeros(len(events), bool)
    # A runtime call may come long before the first operator. One that lost its time is the first event.
    is_placed = events.is_kind(Kind.RUNTIME) & (events.start > 0)
    starts = np.unique(np.append(events.start, (first, last)))
    breaks = np.flatnonzero(np.diff(starts) > _FAR_NS)
    first = events.start[is_placed].min(initial=first)
    last = events.end[is_placed].max(initial=last)
    before, after = starts[breaks], starts[breaks + 1]
    too_early, too_late = before[after <= first].max(initial=-1), after[before >= last]
    is_far: Mask = (events.start <= too_early) | (events.start >= too_late.min(initial=starts[-1] + 1))
    return is_far & is_traced


def _starts_before_launch(events: Events, work: Ints) -> Mask:
    """If all work does, the clocks differ, and the durations still hold."""
    launched = follow(events.start, events.parent[work])
    is_early: Mask = events.start[work] < launched - _MAX_SKEW_NS
    return is_early & bool(np.any(~is_early & (launched != NONE)))


def _lacks_duration(events: Events, kernels: Ints) -> Mask:
    duration = events.duration(kernels)
    shortest: Floats = np.full(len(events.names), np.inf)
    np.minimum.at(shortest, events.name[kernels[duration > 0]], duration[duration > 0].astype(np.float64))
    shortest = shortest[events.name[kernels]]
    lacks: Mask = (duration == 0) & np.isfinite(shortest) & (shortest > _MEASURABLE_NS)
    return lacks


def _without(events: Events, lost: Mask) -> Events:
    launches = events.parent[lost & events.is_kind(*DEVICE_WORK)]
    return replace(events, lost_launches=launches).only(~lost)
