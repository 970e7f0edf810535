"""Why each device ran no kernel, when it ran none."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import msgspec
import numpy as np

from tinyinfer.traces.events import NONE, Ints
from tinyinfer.traces.forest import follow
from tinyinfer.traces.host_activity import host_activity
from tinyinfer.traces.intervals import Intervals
from tinyinfer.traces.kinds import BLOCKING_CALL, COPY_CALL, Kind
from tinyinfer.traces.table import Table, percent
from tinyinfer.traces.trace_data import TraceData

IdleCause: TypeAlias = Literal["copy", "queued", "dataloader", "sync", "launch", "unknown"]

DEFAULT_GAP_COUNT = 100


class IdleRow(msgspec.Struct, frozen=True):
    """Its events are the kernels that ended the gaps."""

    device: int
    cause: IdleCause
    total_us: float
    percent: float
    """Of the time from the first step's start to the last one's end."""
    gaps: int
    longest_us: float


class GapRow(msgspec.Struct, frozen=True):
    """Its event is the kernel that ended it."""

    device: int
    start_us: float
    duration_us: float
    cause: IdleCause
    """That of its largest part."""
    where: str
    """The innermost frame or range that the host was in for half of it or more. Empty if there is none."""
    step: str | None


@dataclass(frozen=True)
class Idleness:
    """Of one device."""

    gaps: Intervals
    next_kernel: Ints
    """For each gap."""
    causes: dict[IdleCause, Intervals]
    """Which divide the gaps among them."""

    def shares(self, cause: IdleCause) -> Ints:
        return self.causes[cause].covered(self.gaps.start, self.gaps.end)


def find_idleness(trace: TraceData) -> dict[int, Idleness]:
    return {device: _idleness(trace, device) for device in trace.work_by_device}


def idle(trace: TraceData, idleness: dict[int, Idleness]) -> Table[IdleRow]:
    whole = trace.steps.extent.length
    rows: list[IdleRow] = []
    kernels, kernel_rows = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for device, one in idleness.items():
        for cause in one.causes:
            if total := int((share := one.shares(cause)).sum()):
                kernels.append(one.next_kernel[(share > 0) & (one.next_kernel != NONE)].astype(np.int64))
                kernel_rows.append(np.full(len(kernels[-1]), len(rows)))
                count, longest = int(np.count_nonzero(share)), int(share.max())
                rows.append(
                    IdleRow(device, cause, total / 1000, percent(total, whole), count, longest / 1000)
                )
    table = Table(IdleRow, rows, np.concatenate(kernels), np.concatenate(kernel_rows))
    return table.sorted_by(lambda row: (row.device, -row.total_us))


def longest_gaps(trace: TraceData, top: int) -> Table[GapRow]:
    steps, rows, kernels = trace.steps, [], []
    for device, one in find_idleness(trace).items():
        longest = np.argsort(one.gaps.start - one.gaps.end, kind="stable")[:top]
        gaps, next_kernel, causes = one.gaps[longest], one.next_kernel[longest], list(one.causes)
        largest = np.argmax([part.covered(gaps.start, gaps.end) for part in one.causes.values()], axis=0)
        places = host_activity(trace, device, gaps, next_kernel)
        for start, end, cause, where in zip(
            gaps.start.tolist(), gaps.end.tolist(), largest, places, strict=True
        ):
            middle = (start + end) // 2
            index = int(np.searchsorted(steps.start, middle, side="right")) - 1
            step = steps.names[index] if middle < steps.end[index] else None
            rows.append(GapRow(device, start / 1000, (end - start) / 1000, causes[cause], where, step))
        kernels += next_kernel.tolist()
    (ended,) = np.nonzero(np.array(kernels) != NONE)
    table = Table(GapRow, rows, np.array(kernels, np.int64)[ended], ended)
    return table.sorted_by(lambda row: (-row.duration_us, row.start_us))[:top]


def _idleness(trace: TraceData, device: int) -> Idleness:
    events, work = trace.events, trace.work_by_device[device]
    runtime, loaders, lost = (
        trace.of_driving_process(device, calls)
        for calls in (events.of_kind(Kind.RUNTIME), events.of_kind(Kind.LOADER), events.lost_launches)
    )
    is_kernel = events.kind[work] == Kind.KERNEL
    kernels = events.in_time_order(work[is_kernel])
    gaps = trace.steps.extent - Intervals.of(events, kernels)
    next_kernel = np.append(kernels, NONE)[np.searchsorted(events.start[kernels], gaps.end)]

    # A kernel with no launch was queued before the trace began, unless no kernel has one.
    has_launches = bool(np.any(events.parent[work] != NONE))
    launched = follow(events.end, follow(events.parent, next_kernel))
    queued_from = np.where((next_kernel != NONE) & has_launches, np.maximum(launched, gaps.start), gaps.end)

    # If the host was still waiting when the last kernel ended, the wait has emptied the queue, and costs
    # the whole gap. A copy to the host waits too, and PyTorch follows it with a synchronisation.
    waiting = Intervals.of(events, events.named(runtime, BLOCKING_CALL))
    copying = Intervals.of(events, events.named(runtime, COPY_CALL))
    was_held_up = (waiting | copying).holds(gaps.start - 1)
    drained = was_held_up & (waiting.covered(gaps.start - 1, gaps.end) > 0)

    # A kernel whose times were lost probably ran in the first gap after its launch.
    holes = np.unique(np.searchsorted(gaps.end, events.start[lost], side="right"))
    layers: list[tuple[IdleCause, Intervals]] = [
        ("unknown", gaps[holes[holes < len(gaps.end)]]),
        ("copy", Intervals.of(events, work[~is_kernel])),
        ("queued", Intervals.union(queued_from, gaps.end)),
        # A call that copies first waits for the queued kernels, and is not to blame for the gaps among them.
        ("copy", copying),
        ("dataloader", Intervals.of(events, loaders)),
        ("sync", gaps[drained] | waiting),
        ("launch", gaps if has_launches else gaps[:0]),
        ("unknown", gaps),
    ]
    causes: dict[IdleCause, Intervals] = {}
    rest = gaps
    for cause, layer in layers:
        before, rest = rest, rest - layer
        causes[cause] = (before - rest) | causes.get(cause, gaps[:0])
    return Idleness(gaps, next_kernel, causes)
