"""One worker's calls of collectives, in a form that outlives its trace."""

import re
from dataclasses import dataclass, field

import msgspec
import numpy as np

from tinyinfer.traces.events import NONE, Args, Ints, Mask, as_count, as_text
from tinyinfer.traces.forest import follow
from tinyinfer.traces.kinds import Kind
from tinyinfer.traces.table import Groups
from tinyinfer.traces.tensors import element_bytes, input_bytes
from tinyinfer.traces.trace_data import TraceData

_DEVICE_LIBRARY = "^(nccl|xccl|hccl):"


class Collective(msgspec.Struct, frozen=True):
    """What the calls of a series have in common."""

    name: str
    group: str

    @property
    def operation(self) -> str:
        """Such as `allreduce`, however the library spells it."""
        plain = self.name.lower().replace("_", "")
        found = re.search(
            "allreduce|allgather|reducescatter|alltoall|broadcast|sendrecv|send|recv|reduce", plain
        )
        return found[0] if found else "sendrecv" if plain.endswith(":coalesced") else ""


@dataclass
class Series:
    """One worker's calls of one collective. The arrays have an entry for each event that carried one out."""

    events: Ints
    call: Ints
    """The range, which several kernels may share."""
    start: Ints
    end: Ints
    size: Ints
    sequence: Ints
    peer: Ints
    """Of a send or a receive, the other side's rank in the group."""
    step: Ints
    is_timed: Mask
    """False for the range of a call whose kernel the trace lacks."""
    group_size: int | None
    transfer: Ints = field(init=False)
    """The shortest duration among the workers; `NONE` until the event is matched."""
    caused_wait: Ints = field(init=False)
    longest_wait: Ints = field(init=False)
    """Where this worker came last: how long the others waited together, and the first of them alone."""

    def __post_init__(self) -> None:
        self.transfer = np.full(len(self.events), NONE)
        self.caused_wait, self.longest_wait = np.zeros((2, len(self.events)), np.int64)

    @property
    def is_matched(self) -> Mask:
        is_matched: Mask = self.transfer != NONE
        return is_matched


def find_series(trace: TraceData) -> dict[Collective, Series]:
    """A collective is carried out by its kernels; without any, by its host range."""
    events = trace.events
    kernels = np.flatnonzero(trace.is_communication & events.is_kind(Kind.KERNEL))
    ranges = np.setdiff1d(events.of_kind(Kind.COLLECTIVE), trace.collective[kernels])
    carriers = events.in_time_order(trace.among_selected(np.append(kernels, ranges)))
    call = np.where(trace.collective[carriers] != NONE, trace.collective[carriers], carriers)
    is_timed = ~(np.isin(carriers, events.named(ranges, _DEVICE_LIBRARY)) & (len(kernels) > 0))

    # The group and the message are stated by the `record_param_comms` operator around the range.
    records = events.named(events.of_kind(Kind.OPERATOR), "^record_param_comms$")
    on_host = np.where(events.kind[call] == Kind.KERNEL, events.parent[call], call)
    record = follow(trace.call_tree.nearest(records), on_host)
    described = np.where(record != NONE, record, carriers)
    group_names, group = events.distinct(described, _process_group)
    sizes = []
    for source in (call, described):
        values, indices = events.distinct(source, _message_bytes)
        sizes.append(np.array(values, np.int64)[indices])
    size = np.where(sizes[0] > 0, *sizes)
    sequence, source, destination, members = (
        np.nan_to_num(events.numbers(described, key), nan=NONE).clip(NONE, 2**62).astype(np.int64)
        for key in ("Seq", "Src Rank", "Dst Rank", "Group size")
    )
    step = trace.steps.holding(events, carriers)

    groups, series = Groups(carriers, events.name[call], group), {}
    order = np.argsort(groups.index, kind="stable")
    for own in np.split(order, np.cumsum(groups.counts))[:-1]:
        collective = Collective(events.name_of(call[own[0]]), group_names[group[own[0]]])
        series[collective] = Series(
            carriers[own],
            call[own],
            events.start[carriers[own]],
            events.end[carriers[own]],
            size[own],
            sequence[own],
            (destination if collective.operation == "send" else source)[own],
            step[own],
            is_timed[own],
            int(members[own[0]]) if members[own[0]] > 0 else None,
        )
    return series


def bus_bytes(operation: str, size: float, ranks: int | None) -> float | None:
    """What crosses each link for an input of this size, by the convention of NCCL's own benchmarks."""
    if operation in ("broadcast", "reduce", "send", "recv"):
        return size
    if not ranks:
        return None
    others = (ranks - 1) / ranks
    factors = {"allreduce": 2 * others, "allgather": ranks - 1, "reducescatter": others, "alltoall": others}
    return size * factors[operation] if operation in factors else None


def _process_group(args: Args) -> str:
    return " ".join(filter(None, (as_text(args.get(f"Process Group {part}")) for part in ("Name", "Ranks"))))


def _message_bytes(args: Args) -> int:
    stated = (as_count(args.get("In msg nelems")) or 0) * element_bytes(args.get("dtype"))
    return min(stated or input_bytes(args.get("Input Dims"), args.get("Input type")), 2**50)
