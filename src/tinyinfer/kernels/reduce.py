"""Reductions over any axes, pools and a norm's statistics among them.

Where the results are too few to fill the GPU, workgroups also split the reduced axes, and a second kernel
reduces their parts.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, element_count, expr_of, exprs_of, is_one
from tinyinfer.ir.expr import Integer, ceil_div, ravel, unravel
from tinyinfer.ir.graph import Node, placeholder
from tinyinfer.ir.types import FLOAT32
from tinyinfer.kernels import scalars
from tinyinfer.kernels.body import Index
from tinyinfer.kernels.kernel import (
    BUSY_THREADS_PER_CORE,
    Choose,
    Group,
    Kernel,
    chosen,
    power_of_two,
    typical,
)
from tinyinfer.kernels.shader import Axis, Shader
from tinyinfer.plan import Target

_THREADS = 256
_MAX_TURNS = 256  # of one thread's loop; also keeps float32 sums accurate
_MIN_TERMS_PER_THREAD = 8  # with fewer, exchanging partial results costs more than the reads
_MAX_MEMBERS_ACROSS = 128  # leaves two neighbouring threads that read neighbouring quads: 32 bytes
_MAX_UNROLLED_TURNS = 16
_LOADS_AT_ONCE = 8  # in each round of a longer loop, so that the thread waits for memory once for all
_MAX_UNSPLIT_TURNS = 32  # waiting for more loads than this takes longer than a second kernel
_SPLIT_QUADS_ACROSS = 16  # that neighbouring threads of a split read
_MIN_RUN = 64  # elements in a row. Where a reduction's last run is shorter, it is left to the second kernel.


@dataclass(frozen=True)
class Cluster:
    """Neighbouring threads read neighbouring memory: along the reduced axes if the last axis is one of
    them, and else across the results, four of which each thread then makes."""

    members: int  # threads for each result
    along: bool
    splits: int = 1  # clusters for each result

    def __str__(self) -> str:
        manner = f"clusters of {self.members}, {'along' if self.along else 'across'} the reduced axes"
        return manner if self.splits == 1 else f"{manner}, in {self.splits} splits"


class _Work(NamedTuple):
    """What one kernel reduces."""

    operand: Node
    axes: tuple[int, ...]

    @property
    def kept(self) -> list[Dim]:
        return [1 if axis in self.axes else dim for axis, dim in enumerate(self.operand.shape)]

    @property
    def length(self) -> Dim:
        return element_count(self.operand.shape[axis] for axis in self.axes)

    @property
    def is_along(self) -> bool:
        return all(map(is_one, self.kept[max(self.axes) :]))

    def turns(self, cluster: Cluster) -> int:
        return -(-typical(self.length) // (cluster.splits * cluster.members * (4 if cluster.along else 1)))

    def workgroups(self, cluster: Cluster) -> int:
        at_once = _THREADS // cluster.members * (1 if cluster.along else 4)
        return cluster.splits * -(-typical(element_count(self.kept)) // at_once)

    def first_part(self) -> _Work:
        """Without a short run of last axes, such as the channels of a group, if a kept axis precedes that."""
        shape, axes = self.operand.shape, self.axes
        last_kept = max((axis for axis, dim in enumerate(self.kept) if not is_one(dim)), default=0)
        leading = tuple(axis for axis in axes if axis < last_kept)
        is_short = typical(element_count(shape[last_kept + 1 :])) < _MIN_RUN
        return _Work(self.operand, leading) if leading and is_short else self


def variants(anchor: Node, target: Target) -> list[Cluster]:
    work = _work_of(anchor)
    best, split = _whole(work, target), _split(work.first_part(), target)
    other = Cluster(power_of_two(typical(work.length) // 2, _THREADS), best.along)
    wholes = [best, other, replace(best, along=not best.along)]
    wholes = [cluster for cluster in dict.fromkeys(wholes) if work.turns(cluster) <= _MAX_TURNS]
    if split.splits == 1:
        return wholes or [best]
    splits = [split, replace(split, splits=2 * split.splits)]
    leaves_cores_idle = work.workgroups(best) * _THREADS < BUSY_THREADS_PER_CORE * target.cores // 2
    is_slow = work.turns(best) > _MAX_UNSPLIT_TURNS and (leaves_cores_idle or work.first_part() != work)
    return [*splits, *wholes] if is_slow or best not in wholes else [*wholes, *splits]


def _work_of(anchor: Node) -> _Work:
    assert isinstance(anchor.op, ops.Reduce | ops.Statistics)
    return _Work(anchor.inputs[0], anchor.op.axes)


def _whole(work: _Work, target: Target) -> Cluster:
    results, length = typical(element_count(work.kept)), typical(work.length)
    members = length // _MIN_TERMS_PER_THREAD
    if not work.is_along:  # threads share a result only while the results are too few to keep the device busy
        members = min(members, BUSY_THREADS_PER_CORE * target.cores * 4 // results, _MAX_MEMBERS_ACROSS)
    return Cluster(power_of_two(max(members, -(-length // _MAX_TURNS)), _THREADS), work.is_along)


def _split(work: _Work, target: Target) -> Cluster:
    """With enough splits to keep the device busy."""
    quads = -(-typical(element_count(work.kept)) // 4)
    one = Cluster(
        _THREADS // (1 if work.is_along else power_of_two(quads, _SPLIT_QUADS_ACROSS)), work.is_along
    )
    wanted = BUSY_THREADS_PER_CORE * target.cores // (_THREADS * work.workgroups(one))
    turns = min(max(-(-work.turns(one) // max(wanted, 1)), _MIN_TERMS_PER_THREAD), _MAX_TURNS)
    return replace(one, splits=-(-work.turns(one) // turns))


def generate(group: Group, anchor: Node, target: Target, choose: Choose) -> list[Kernel]:
    work, cluster = _work_of(anchor), chosen(group, variants(anchor, target), choose)
    if cluster.splits == 1:
        return [_reduce(group, anchor, work, cluster, target)]
    # For statistics, each part has a mean, a sum of squared deviations from that, and a count.
    first, dtype = work.first_part(), FLOAT32 if anchor.dtype.kind == "f" else anchor.dtype
    shape, is_statistics = (cluster.splits, *first.kept), isinstance(anchor.op, ops.Statistics)
    parts = placeholder("parts", dtype, (3, *shape) if is_statistics else shape)
    planes = [build.reshape(build.slice_axis(parts, 0, n, 1), shape) for n in range(3 * is_statistics)]
    rest = (0, *(axis + 1 for axis in work.axes if axis not in first.axes))
    second, stored = _Work(planes[0] if planes else parts, rest), group.storing(parts)
    return [
        _reduce(Group(parts, parts, stored), anchor, first, cluster, target),
        _reduce(replace(group, stored=stored), anchor, second, _whole(second, target), target, planes[1:]),
    ]


def _reduce(
    group: Group, anchor: Node, work: _Work, cluster: Cluster, target: Target, weights: Sequence[Node] = ()
) -> Kernel:
    """`weights` are the squared deviations and the counts, where the operand is the means of parts."""
    op, dtype, operand = anchor.op, anchor.dtype, work.operand
    assert isinstance(op, ops.Reduce | ops.Statistics)
    shape, reduced = exprs_of(work.kept), [expr_of(operand.shape[axis]) for axis in work.axes]
    results, length = math.prod(shape), math.prod(reduced)
    result_lanes, step_lanes = (1, 4) if cluster.along else (4, 1)
    in_a_turn = cluster.splits * cluster.members * step_lanes
    turns = ceil_div(length, in_a_turn)
    at_once = turns if isinstance(turns, int) and turns <= _MAX_UNROLLED_TURNS else _LOADS_AT_ONCE
    if not target.unrolls:  # each load is a copy of all that was fused into it
        at_once = 1
    items = Axis("item", results, _THREADS // cluster.members * result_lanes)
    steps = Axis("step", length, in_a_turn * at_once, filled=True)

    def locate(result: Integer, step: Integer) -> Index:
        within = dict(zip(work.axes, unravel(step, reduced), strict=True))
        return tuple(within.get(axis, position) for axis, position in enumerate(unravel(result, shape)))

    def load(name: str, x: Node, fill: float = 0) -> None:
        if cluster.along:
            shader.loader(name, x, [items, steps], locate, fill)
        else:
            shader.loader(name, x, [steps, items], lambda step, item: locate(item, step), fill)

    def in_result(*place: Integer) -> Index:
        """From a plane, if there are any, a split and a result."""
        assert group.anchor
        extents = [axis.extent for axis in result_axes]
        return unravel(ravel(place, extents), exprs_of(group.anchor.shape))

    shader, result_axes = Shader(group), [Axis("split", cluster.splits), items]
    if isinstance(op, ops.Reduce):
        kind = "pool" if isinstance(operand.op, ops.Windows) else "reduce"
        template, name = "reduce", f"{kind}_{op.function}"
        own = {
            "combined": scalars.combined(op.function, dtype),
            "identity": scalars.literal(op.identity(dtype), dtype),
        }
        load("load", operand, op.identity(dtype))
    else:
        template, name, own = "statistics", "statistics", {"epsilon": scalars.literal(op.epsilon, FLOAT32)}
        result_axes.insert(0, Axis("plane", 2 if cluster.splits == 1 else 3))
        for loader, x in zip(("load", "load_squares", "load_counts"), (operand, *weights), strict=False):
            load(loader, x)
    shader.epilogue(result_axes, in_result, result_lanes)
    return shader.kernel(
        template,
        name,
        cluster,
        _THREADS,
        ceil_div(results, items.tile) * cluster.splits,
        results * length,
        subgroup=target.subgroup if scalars.family(dtype) in ("f32", "i32", "u32") else 1,
        tiles=ceil_div(results, items.tile),
        rounds=ceil_div(length, steps.tile),
        at_once=at_once,
        length=length,
        full_length=expr_of(_work_of(anchor).length),
        is_weighted=bool(weights),
        scalar=scalars.scalar_type(dtype),
        quad=scalars.quad_type(dtype),
        **own,
    )
