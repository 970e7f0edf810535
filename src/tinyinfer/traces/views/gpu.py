"""How busy each device was."""

from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from tinyinfer.traces.events import NONE, Events, Floats, Ints
from tinyinfer.traces.intervals import Intervals
from tinyinfer.traces.kinds import Kind
from tinyinfer.traces.table import percent
from tinyinfer.traces.trace_data import TraceData


class GpuSummary(msgspec.Struct, frozen=True):
    """From the first step's start to the last one's end. A figure is None if the trace lacks its data."""

    id: int
    name: str
    memory_bytes: int | None
    compute_capability: str | None
    utilization_percent: float
    sm_efficiency_percent: float | None
    occupancy_percent: float | None
    tensor_cores_percent: float
    tensor_cores_unknown_percent: float = 0.0
    """The share of kernels whose names do not tell, which may add to `tensor_cores_percent`."""


@dataclass(frozen=True)
class StepFunction:
    """`value[i]`, from 0 to 1, holds from `time[i]`, in nanoseconds, until the next time."""

    time: Ints
    value: Floats

    def means(self, edges: Ints) -> Floats:
        """Between each edge and the next. Before the first time and after the last, the value is 0."""
        if not len(self.time):
            return np.zeros(len(edges) - 1)
        edges_inside = edges.clip(self.time[0], self.time[-1])
        step = np.searchsorted(self.time, edges_inside, side="right") - 1
        area = self._area[step] + (edges_inside - self.time[step]) * self.value[step]
        means: Floats = np.diff(area) / np.diff(edges)
        return means

    @cached_property
    def _area(self) -> Floats:
        return np.append(0, np.cumsum(np.diff(self.time) * self.value[:-1]))


@dataclass(frozen=True)
class GpuCounters:
    device: int
    utilization: StepFunction
    """1 while a kernel runs, and else 0."""
    sm_efficiency: StepFunction


def gpu_summaries(trace: TraceData) -> list[GpuSummary]:
    return [_summary(trace, device, kernels) for device, kernels in _kernels_by_device(trace).items()]


def gpu_counters(trace: TraceData) -> list[GpuCounters]:
    events, counters = trace.events, []
    for device, kernels in _kernels_by_device(trace).items():
        busy = Intervals.of(events, kernels)
        running = StepFunction(
            np.column_stack((busy.start, busy.end)).ravel(), np.tile([1.0, 0.0], len(busy.start))
        )
        counters.append(GpuCounters(device, running, _sm_efficiency(events, kernels)))
    return counters


def _kernels_by_device(trace: TraceData) -> dict[int, Ints]:
    kind = trace.events.kind
    return {device: work[kind[work] == Kind.KERNEL] for device, work in trace.work_by_device.items()}


def _summary(trace: TraceData, index: int, kernels: Ints) -> GpuSummary:
    events, extent = trace.events, trace.steps.extent
    device = trace.metadata.device(index)
    busy = Intervals.of(events, kernels).covered(extent.start, extent.end).sum()

    efficiency = _sm_efficiency(events, kernels)
    efficient_time = float(
        np.sum(extent.covered(efficiency.time[:-1], efficiency.time[1:]) * efficiency.value[:-1])
    )

    inside = extent.covered(events.start[kernels], events.end[kernels])
    occupancy = events.numbers(kernels, "est. achieved occupancy %")
    known = (occupancy >= 0) & (inside > 0)

    counted = trace.among_selected(kernels)
    if np.any(events.parent[counted] != NONE):  # the others were queued before the trace began
        counted = counted[events.parent[counted] != NONE]
    time = events.duration(counted)
    return GpuSummary(
        index,
        device.name,
        device.memory_bytes,
        ".".join(map(str, device.compute_capability)) if device.compute_capability else None,
        utilization_percent=percent(busy, extent.length),
        sm_efficiency_percent=percent(efficient_time, extent.length) if len(efficiency.time) else None,
        occupancy_percent=float(np.average(occupancy[known], weights=inside[known])) if known.any() else None,
        tensor_cores_percent=percent(time[trace.uses_tensor_cores[counted]].sum(), time.sum()),
        tensor_cores_unknown_percent=percent(time[trace.may_use_tensor_cores[counted]].sum(), time.sum()),
    )


def _sm_efficiency(events: Events, kernels: Ints) -> StepFunction:
    """The blocks per SM of the running kernels, up to 1."""
    blocks = np.minimum(events.numbers(kernels, "blocks per SM"), 1)
    kernels, blocks = kernels[blocks > 0], blocks[blocks > 0]
    times, at = np.unique(np.append(events.start[kernels], events.end[kernels]), return_inverse=True)
    running = np.cumsum(np.bincount(at, np.append(blocks, -blocks)), dtype=np.float64)
    return StepFunction(times, running.round(9).clip(0, 1))
