"""Time by whole stack, as flame-graph tools take it."""

from typing import Literal, TypeAlias

import msgspec
import numpy as np

from tinyinfer.traces.events import NONE, Ints
from tinyinfer.traces.forest import Forest, follow, nest, sum_into
from tinyinfer.traces.kernel_names import short_name
from tinyinfer.traces.kinds import CALLS, DEVICE_WORK, PYTHON_FRAMES, STEP_PREFIX, Kind
from tinyinfer.traces.table import Groups, Table
from tinyinfer.traces.trace_data import TraceData

FoldedTime: TypeAlias = Literal["device", "host"]


class FoldedRow(msgspec.Struct, frozen=True):
    stack: tuple[str, ...]
    """From the outermost range or frame to the kernel or call whose own time this is."""
    self_us: float


def folded(trace: TraceData, by: FoldedTime) -> Table[FoldedRow]:
    events = trace.events
    ranges = events.of_kind(*CALLS, *PYTHON_FRAMES)
    parent, time = nest(events, ranges), trace.host_total
    is_step = events.kind == Kind.STEP
    if by == "device" and trace.work_by_device:
        leaves = trace.chosen(*DEVICE_WORK)
        # The launch call tells nothing that the kernel does not, unless it is all there is.
        launcher = trace.launcher[leaves]
        caller = follow(parent, launcher)
        parent[leaves] = np.where(
            (events.kind[launcher] == Kind.RUNTIME) & (caller != NONE), caller, launcher
        )
        own = events.duration(leaves)
    else:
        leaves = trace.among_selected(ranges)
        own = (time - sum_into(len(events), parent[ranges], time[ranges])).clip(0)[leaves]
    leaves, own = leaves[own > 0], own[own > 0]

    labels: Ints = np.where(is_step, len(events.names), events.name)  # so that all steps fold into one
    paths = Forest(parent).paths(labels)
    groups = Groups(leaves, paths[leaves])
    stacks: dict[int, tuple[str, ...]] = {}

    def stack_of(event: int) -> tuple[str, ...]:
        chain = []
        while event != NONE and paths[event] not in stacks:
            chain.append(event)
            event = parent[event]
        stack = () if event == NONE else stacks[paths[event]]
        for link in reversed(chain):
            name = f"{STEP_PREFIX}*" if is_step[link] else events.name_of(link)
            stack = stacks[paths[link]] = (
                *stack,
                short_name(name) if events.kind[link] == Kind.KERNEL else name,
            )
        return stack

    # Kernels of one short name become one row.
    numbers: dict[tuple[str, ...], int] = {}
    row = np.array(
        [numbers.setdefault(stack_of(leaf), len(numbers)) for leaf in groups.first(leaves)], np.int64
    )
    merged = Groups(leaves, row[groups.index])
    table = merged.table(FoldedRow, stack=list(numbers), self_us=merged.sum_us(own))
    return table.sorted_by(lambda row: -row.self_us)
