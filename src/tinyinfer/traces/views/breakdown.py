"""What each step's time went on."""

import msgspec
import numpy as np

from tinyinfer.traces.intervals import Intervals, share_out
from tinyinfer.traces.kinds import Kind
from tinyinfer.traces.table import Table, in_us, rows_of
from tinyinfer.traces.trace_data import TraceData


class Parts(msgspec.Struct, frozen=True):
    """Each instant counts once, for the first of these that is under way."""

    kernel: float
    memcpy: float
    memset: float
    communication: float
    runtime: float
    dataloader: float
    cpu: float
    other: float


class StepRow(msgspec.Struct, frozen=True):
    name: str
    start_us: float
    total_us: float
    parts_us: Parts


def breakdown(trace: TraceData) -> Table[StepRow]:
    events, steps = trace.events, trace.steps
    categories = [
        events.is_kind(Kind.KERNEL) & ~trace.is_communication,
        events.is_kind(Kind.MEMCPY),
        events.is_kind(Kind.MEMSET),
        trace.is_communication,
        events.is_kind(Kind.RUNTIME),
        events.is_kind(Kind.LOADER),
        events.is_kind(Kind.OPERATOR, Kind.OPTIMIZER),
    ]
    layers = [Intervals.of(events, np.flatnonzero(category)) for category in categories]
    rows = rows_of(
        StepRow,
        name=steps.names,
        start_us=in_us(steps.start),
        total_us=in_us(steps.end - steps.start),
        parts_us=list(map(Parts, *map(in_us, share_out(layers, steps.start, steps.end)))),
    )
    return Table(StepRow, rows, steps.markers)


def mean_step(steps: Table[StepRow]) -> StepRow:
    parts = np.array([msgspec.structs.astuple(step.parts_us) for step in steps] or [(0,) * 8]).mean(axis=0)
    return StepRow("mean", steps[0].start_us if steps else 0.0, float(parts.sum()), Parts(*parts.tolist()))
