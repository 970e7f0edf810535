"""Arithmetic against memory traffic, for the work whose FLOPs are known."""

from typing import Literal

import msgspec
import numpy as np

from tinyinfer.traces.cards import stated_ceilings
from tinyinfer.traces.events import NONE, Args, Ints, as_count
from tinyinfer.traces.forest import follow
from tinyinfer.traces.kinds import Kind
from tinyinfer.traces.metadata import Ceilings, Device
from tinyinfer.traces.operator_work import Work, has_formula, work_of
from tinyinfer.traces.table import Groups, Table, percent
from tinyinfer.traces.trace_data import TraceData
from tinyinfer.traces.views.kernels import Launch


class RooflineRow(msgspec.Struct, frozen=True):
    """Calls of one kernel, or of one PyTorch operator, that all do the same amount of work."""

    name: str
    detail: str
    """A kernel's variant, or an operator's input shapes."""
    nodes: tuple[str, ...]
    """The model's nodes that a tinyinfer kernel computes."""
    calls: int
    total_us: float
    flops: int
    """Of all the calls, like `bytes` and `total_us`."""
    bytes: int
    flops_per_byte: float | None
    flops_per_second: float
    bytes_per_second: float
    # None unless the device's ceilings are known.
    bound: Literal["memory", "compute"] | None
    percent_of_ceiling: float | None


def roofline(trace: TraceData, ceilings: Ceilings | None = None) -> Table[RooflineRow]:
    events = trace.events
    calls, time, works, work = _known_work(trace)
    groups = Groups(calls, events.name[calls], work)
    on_cores = trace.call_tree.totals(trace.time_owned(np.flatnonzero(trace.uses_tensor_cores)))
    cards = {msgspec.structs.replace(trace.metadata.device(index), id=0) for index in trace.work_by_device}
    rows = []
    for call, index, count, total_us, cores in zip(
        groups.first(calls),
        groups.first(work),
        groups.counts.tolist(),
        groups.sum_us(time),
        groups.sum(on_cores[calls]),
        strict=True,
    ):
        one, limits = works[index], ceilings or trace.metadata.ceilings
        if limits is None and len(cards) == 1 and not trace.metadata.is_tinyinfer:
            limits = _card_ceilings(next(iter(cards)), one, 1e6 * count * one.flops / total_us, cores > 0)
        rows.append(_row(events.name_of(call), one, count, total_us, limits))
    return Table(RooflineRow, rows, calls, groups.index).sorted_by(lambda row: (-row.total_us, row.name))


def percent_covered(trace: TraceData) -> float:
    """Of the kernels' time."""
    events, kernels, calls = trace.events, trace.chosen(Kind.KERNEL), _known_work(trace)[0]
    if not trace.metadata.is_tinyinfer:
        calls = kernels[follow(trace.call_tree.nearest(calls), events.owner[kernels]) != NONE]
    return percent(events.duration(calls).sum(), events.duration(kernels).sum())


def _known_work(trace: TraceData) -> tuple[Ints, Ints, list[Work], Ints]:
    """The calls whose work is known and their times; the distinct works, and each call's index among them."""
    events, is_own = trace.events, trace.metadata.is_tinyinfer
    calls = events.of_kind(Kind.KERNEL if is_own else Kind.OPERATOR)
    calls = calls if is_own else calls[events.name_passes(calls, has_formula)]
    numbers: dict[Work, int] = {}
    groups, number_of_group = Groups(calls, events.name[calls], events.args[calls]), []
    for call in groups.first(calls):
        args = events.args_of(call)
        one = _stated_work(args) if is_own else work_of(events.name_of(call), args)
        number_of_group.append(NONE if one is None else numbers.setdefault(one, len(numbers)))
    work = np.array(number_of_group, np.int64)[groups.index]
    time = events.duration(calls) if is_own or not trace.work_by_device else trace.device_total[calls]

    # An operator may hand its work to another, as a product does to its `out=` form.
    is_inner = follow(trace.call_tree.nearest(calls[work != NONE]), trace.call_tree.parent[calls]) != NONE
    kept = (work != NONE) & (time > 0) & ~is_inner & np.isin(calls, trace.among_selected(calls))
    return calls[kept], time[kept], list(numbers), work[kept]


def _card_ceilings(card: Device, work: Work, rate: float, on_tensor_cores: bool) -> Ceilings | None:
    """A kernel's name may not tell of tensor cores, but a rate that only they can reach does."""
    size = work.element_bytes if work.flops else 0
    plain = stated_ceilings(card, size, on_tensor_cores=False)
    return stated_ceilings(
        card, size, on_tensor_cores or (plain is not None and rate > plain.flops_per_second)
    )


def _row(name: str, work: Work, calls: int, total_us: float, ceilings: Ceilings | None) -> RooflineRow:
    flops, traffic, seconds = calls * work.flops, calls * work.bytes, total_us / 1e6
    bound: Literal["memory", "compute"] | None = None
    share = None
    if ceilings:
        moving = traffic / ceilings.bytes_per_second
        computing = flops / ceilings.flops_per_second / (2 if work.is_causal else 1)
        bound, share = "memory" if moving > computing else "compute", percent(max(moving, computing), seconds)
    intensity, rates = flops / traffic if traffic else None, (flops / seconds, traffic / seconds)
    return RooflineRow(
        name, work.detail, work.nodes, calls, total_us, flops, traffic, intensity, *rates, bound, share
    )


def _stated_work(args: Args) -> Work | None:
    flops, traffic = as_count(args.get("flops")) or 0, as_count(args.get("bytes")) or 0
    launch = Launch.parse(args)
    return Work(flops, traffic, launch.variant, launch.nodes) if flops or traffic else None
