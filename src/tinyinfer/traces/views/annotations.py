"""Time by named range: `record_function`, spans, steps, the loader, the optimizer, collectives, marks."""

import msgspec
import numpy as np

from tinyinfer.traces.kinds import ANNOTATIONS, STEP_PREFIX, Kind
from tinyinfer.traces.table import Groups, Table, in_us
from tinyinfer.traces.trace_data import TraceData


class AnnotationRow(msgspec.Struct, frozen=True):
    name: str
    kind: str
    calls: int
    host_self_us: float
    host_total_us: float
    host_median_us: float
    host_max_us: float
    device_total_us: float
    """Of the work launched during the range, by its own thread or by those that work for it."""


def annotations(trace: TraceData) -> Table[AnnotationRow]:
    events = trace.events
    ranges = trace.chosen(*ANNOTATIONS, Kind.MARK)
    is_step = events.kind[ranges] == Kind.STEP
    groups = Groups(ranges, events.kind[ranges], np.where(is_step, 0, events.name[ranges]))
    duration = trace.host_total[ranges]
    median, longest = groups.quantiles(duration, 0.5, 1)
    kinds = [Kind(kind) for kind in groups.first(events.kind[ranges])]
    return groups.table(
        AnnotationRow,
        name=[
            f"{STEP_PREFIX}*" if kind == Kind.STEP else events.name_of(event)
            for kind, event in zip(kinds, groups.first(ranges), strict=True)
        ],
        kind=[kind.name.lower() for kind in kinds],
        calls=groups.counts.tolist(),
        host_self_us=groups.sum_us(trace.host_self[ranges]),
        host_total_us=groups.sum_us(duration),
        host_median_us=in_us(median),
        host_max_us=in_us(longest),
        device_total_us=groups.sum_us(trace.launched_total[ranges]),
    ).sorted_by(lambda row: (-row.host_total_us, row.name))
