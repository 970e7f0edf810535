"""Time by kernel."""

from typing import Literal, TypeAlias

import msgspec
import numpy as np

from tinyinfer.traces.events import NONE, Args, Events, Ints, as_count, as_text
from tinyinfer.traces.forest import follow
from tinyinfer.traces.kernel_names import instances, short_name
from tinyinfer.traces.kinds import Kind
from tinyinfer.traces.table import Groups, Table, in_us, percent
from tinyinfer.traces.trace_data import TraceData

KernelGrouping: TypeAlias = Literal["name", "short_name", "launch"]


class Launch(msgspec.Struct, frozen=True):
    """How a kernel was launched. The last four are known of tinyinfer's kernels only."""

    grid: str
    block: str
    registers_per_thread: int | None
    shared_memory_bytes: int | None
    variant: str
    module: str
    nodes: tuple[str, ...]
    shader: int | None
    """An index into `Metadata.shaders`."""

    @classmethod
    def parse(cls, args: Args) -> "Launch":
        nodes = args.get("nodes")
        return cls(
            as_text(args.get("grid")),
            as_text(args.get("block")),
            as_count(args.get("registers per thread")),
            as_count(args.get("shared memory")),
            as_text(args.get("variant")),
            as_text(args.get("module")),
            tuple(map(as_text, nodes)) if isinstance(nodes, list) else (),
            as_count(args.get("shader")),
        )


class KernelRow(msgspec.Struct, frozen=True):
    name: str
    short_name: str
    calls: int
    total_us: float
    percent: float
    mean_us: float
    median_us: float
    std_dev_us: float
    p95_us: float
    min_us: float
    max_us: float
    tensor_cores_used: bool | None
    """None if the trace does not tell."""
    tensor_cores_us: float
    mean_blocks_per_sm: float | None
    mean_occupancy_percent: float | None
    # None unless grouped by launch. The operator is also None for a kernel that has none.
    operator: str | None
    operator_eligible: bool | None
    launch: Launch | None
    instance: str
    """What sets it apart from the other kernels of its short name, such as a template argument."""


def kernels(trace: TraceData, chosen: Ints, by: KernelGrouping = "name") -> Table[KernelRow]:
    events = trace.events
    launches: list[Launch | None] = [None]
    launch: Ints = np.zeros(len(chosen), np.int64)
    owner: Ints = np.full(len(chosen), NONE)
    if by == "launch":
        launches, launch = events.distinct(chosen, Launch.parse)
        owner = trace.owner[chosen]
        # A replayed graph's kernels are charged to the step or range around its launch.
        owner = np.where(events.is_kind(Kind.OPERATOR, Kind.COLLECTIVE)[owner], owner, NONE)
    codes, name = np.unique(events.name[chosen], return_inverse=True)
    labels = [events.names[code] for code in codes.tolist()]
    if by == "short_name":
        labels = list(map(short_name, labels))
    number_of = {label: number for number, label in enumerate(labels)}
    name = np.array([number_of[label] for label in labels], np.int64)[name]
    groups = Groups(chosen, name, launch, follow(events.name, owner))

    duration = events.duration(chosen)
    total = groups.sum(duration)
    mean = total / groups.counts
    shortest, median, p95, longest = map(in_us, groups.quantiles(duration, 0, 0.5, 0.95, 1))
    on_cores, untold = trace.uses_tensor_cores[chosen], groups.sum(trace.may_use_tensor_cores[chosen])
    names, owners = [labels[number] for number in groups.first(name)], groups.first(owner)
    grand_total, instance_of = total.sum(), instances(names)
    return groups.table(
        KernelRow,
        name=names,
        short_name=names if by == "short_name" else list(map(short_name, names)),
        calls=groups.counts.tolist(),
        total_us=in_us(total),
        percent=[percent(time, grand_total) for time in total],
        mean_us=in_us(mean),
        median_us=median,
        std_dev_us=in_us(np.sqrt(groups.sum((duration - mean[groups.index]) ** 2) / groups.counts)),
        p95_us=p95,
        min_us=shortest,
        max_us=longest,
        tensor_cores_used=[
            True if used else None if may else False
            for used, may in zip(groups.sum(on_cores), untold, strict=True)
        ],
        tensor_cores_us=groups.sum_us(duration * on_cores),
        mean_blocks_per_sm=_mean_over_time(events, groups, "blocks per SM"),
        mean_occupancy_percent=_mean_over_time(events, groups, "est. achieved occupancy %"),
        operator=[None if owner == NONE else events.name_of(owner) for owner in owners],
        operator_eligible=[None if owner == NONE else bool(trace.is_eligible[owner]) for owner in owners],
        launch=[launches[index] for index in groups.first(launch)],
        instance=[instance_of.get(name, "") for name in names],
    ).sorted_by(lambda row: (-row.total_us, row.name))


def _mean_over_time(events: Events, groups: Groups, key: str) -> list[float | None]:
    """A missing value counts as 0, unless all are missing."""
    values, duration = events.numbers(groups.events, key), events.duration(groups.events)
    if np.isnan(values).all():
        return [None] * len(groups)
    means: list[float | None] = (
        groups.sum(np.nan_to_num(values) * duration) / np.maximum(groups.sum(duration), 1)
    ).tolist()
    return means
