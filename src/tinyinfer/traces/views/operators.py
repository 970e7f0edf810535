"""Time by operator."""

from typing import Literal, TypeAlias

import msgspec
import numpy as np

from tinyinfer.traces.events import NONE, Ints, as_text
from tinyinfer.traces.forest import Forest, follow, innermost, nest
from tinyinfer.traces.kinds import PYTHON_FRAMES, Kind
from tinyinfer.traces.table import Groups, Table, percent
from tinyinfer.traces.trace_data import TraceData

OperatorGrouping: TypeAlias = Literal["name", "shape", "stack", "shape+stack"]


class OperatorRow(msgspec.Struct, frozen=True):
    name: str
    calls: int
    host_self_us: float
    host_total_us: float
    device_self_us: float
    device_total_us: float
    tensor_cores_eligible: bool
    tensor_cores_self_percent: float | None
    tensor_cores_total_percent: float | None
    """Of the kernels known to use them. None if no kernel is, and some may."""
    input_shape: str | None
    """None unless grouped by it; empty if it was not recorded."""
    call_stack: tuple[str, ...] | None
    """Innermost frame first. None unless grouped by it; empty if it was not recorded."""


def operator_calls(trace: TraceData, among: Ints | None = None) -> Ints:
    counted = trace.events.is_kind(Kind.OPERATOR, Kind.COLLECTIVE) & ~trace.is_repeat
    return trace.among_selected(np.flatnonzero(counted) if among is None else among[counted[among]])


def operators(trace: TraceData, calls: Ints, by: OperatorGrouping = "name") -> Table[OperatorRow]:
    events = trace.events
    shapes: list[str | None] = [None]
    stacks: list[tuple[str, ...] | None] = [None]
    shape: Ints = np.zeros(len(calls), np.int64)
    stack = shape
    if "shape" in by:
        shapes, shape = events.distinct(calls, lambda args: as_text(args.get("Input Dims")))
    if "stack" in by:
        stacks, stack = _call_stacks(trace, calls)
    groups = Groups(calls, events.name[calls], shape, stack)

    device_self, device_total = (groups.sum_us(ns[calls]) for ns in (trace.device_self, trace.device_total))
    own = [
        trace.time_owned(np.flatnonzero(kernels))
        for kernels in (trace.uses_tensor_cores, trace.may_use_tensor_cores)
    ]
    cores_self = [groups.sum_us(ns[calls]) for ns in own]
    cores_total = [groups.sum_us(trace.call_tree.totals(ns)[calls]) for ns in own]
    return groups.table(
        OperatorRow,
        name=[events.name_of(call) for call in groups.first(calls)],
        calls=groups.counts.tolist(),
        host_self_us=groups.sum_us(trace.host_self[calls]),
        host_total_us=groups.sum_us(trace.host_total[calls]),
        device_self_us=device_self,
        device_total_us=device_total,
        tensor_cores_eligible=(groups.sum(trace.is_eligible[calls]) > 0).tolist(),
        tensor_cores_self_percent=list(map(_known_percent, *cores_self, device_self)),
        tensor_cores_total_percent=list(map(_known_percent, *cores_total, device_total)),
        input_shape=[shapes[index] for index in groups.first(shape)],
        call_stack=[stacks[index] for index in groups.first(stack)],
    ).sorted_by(lambda row: (-row.device_self_us, -row.host_self_us, row.name))


def _known_percent(known: float, unknown: float, whole: float) -> float | None:
    return None if unknown and not known else percent(known, whole)


def _call_stacks(trace: TraceData, calls: Ints) -> tuple[list[tuple[str, ...] | None], Ints]:
    """The distinct stacks, and each call's index among them.

    Autograd's threads run no Python, so a call there gets the stack of its forward operator.
    """
    events = trace.events
    evaluation = follow(trace.call_tree.nearest(np.flatnonzero(events.forward != NONE)), calls)
    forward = follow(events.forward, evaluation)
    frames = events.of_kind(*PYTHON_FRAMES)
    if not len(frames):  # until 2022 the stack was an argument
        both = np.append(calls, np.where(forward != NONE, forward, calls))
        texts, indices = events.distinct(both, lambda args: as_text(args.get("Call stack")))
        own, inherited = np.split(indices, 2)
        indices = np.where(np.array(list(map(bool, texts)), bool)[own], own, inherited)
        return [tuple(filter(None, text.split(";"))) for text in texts], indices

    caller = nest(events, frames)
    frame = innermost(events, frames, caller, calls)
    inherits = (frame == NONE) & (forward != NONE)
    origins, origin = np.unique(forward[inherits], return_inverse=True)
    frame[inherits] = innermost(events, frames, caller, origins)[origin]
    groups = Groups(calls, follow(Forest(caller).paths(events.name), frame))
    stacks: list[tuple[str, ...] | None] = []
    for current in groups.first(frame):
        names = []
        while current != NONE:
            names.append(events.name_of(current))
            current = caller[current]
        stacks.append(tuple(names))
    return stacks, groups.index
