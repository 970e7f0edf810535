"""Reductions over any axes, pools among them."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tinyinfer.ir import ops
from tinyinfer.ir.dims import element_count, expr_of, exprs_of, is_one
from tinyinfer.ir.expr import Integer, ceil_div, unravel
from tinyinfer.ir.graph import Node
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
_MAX_TURNS = 4096  # of one thread's loop; also keeps float32 sums accurate
_MIN_TERMS_PER_THREAD = 8  # with fewer, exchanging partial results costs more than the reads
_MAX_MEMBERS_ACROSS = 128  # leaves two neighbouring threads that read neighbouring quads: 32 bytes


@dataclass(frozen=True)
class Cluster:
    """Neighbouring threads read neighbouring memory: along the reduced axes if the last axis is one of
    them, and else across the results, four of which each thread then makes."""

    members: int  # threads for each result
    along: bool

    def __str__(self) -> str:
        return f"clusters of {self.members}, {'along' if self.along else 'across'} the reduced axes"


def variants(anchor: Node, target: Target) -> list[Cluster]:
    assert isinstance(anchor.op, ops.Reduce)
    shape, axes = anchor.inputs[0].shape, anchor.op.axes
    along = all(is_one(dim) for dim in shape[max(axes) + 1 :])
    results, length = typical(anchor.size), typical(element_count(shape[axis] for axis in axes))
    members = length // _MIN_TERMS_PER_THREAD
    if not along:  # threads share a result only while the results are too few to keep the device busy
        members = min(members, BUSY_THREADS_PER_CORE * target.cores // results, _MAX_MEMBERS_ACROSS)
    best = power_of_two(max(members, length // _MAX_TURNS), _THREADS)
    other = power_of_two(length // 2, _THREADS)
    return list(dict.fromkeys([Cluster(best, along), Cluster(other, along), Cluster(best, not along)]))


def generate(group: Group, anchor: Node, target: Target, choose: Choose) -> Kernel:
    op, (operand,), dtype = anchor.op, anchor.inputs, anchor.dtype
    assert isinstance(op, ops.Reduce)
    cluster = chosen(group, variants(anchor, target), choose)
    shape, reduced = exprs_of(anchor.shape), [expr_of(operand.shape[axis]) for axis in op.axes]
    results, length = math.prod(shape), math.prod(reduced)
    clusters_at_once = _THREADS // cluster.members

    def locate(result: Integer, step: Integer) -> Index:
        within = dict(zip(op.axes, unravel(step, reduced), strict=True))
        return tuple(within.get(axis, position) for axis, position in enumerate(unravel(result, shape)))

    shader, identity = Shader(group), op.identity(dtype)
    result_lanes, step_lanes = (1, 4) if cluster.along else (4, 1)
    result_axis = Axis("item", results, clusters_at_once * result_lanes)
    step_axis = Axis("step", length, cluster.members * step_lanes, filled=True)
    if cluster.along:
        shader.loader("load", operand, [result_axis, step_axis], locate, identity)
    else:
        shader.loader(
            "load", operand, [step_axis, result_axis], lambda step, item: locate(item, step), identity
        )
    shader.epilogue([result_axis], lambda result: unravel(result, shape), result_lanes)
    return shader.kernel(
        "reduce",
        f"{'pool' if isinstance(operand.op, ops.Windows) else 'reduce'}_{op.function}",
        cluster,
        _THREADS,
        ceil_div(results, result_axis.tile),
        results * length,
        subgroup=target.subgroup if scalars.family(dtype) in ("f32", "i32", "u32") else 1,
        turns=ceil_div(length, step_axis.tile),
        scalar=scalars.scalar_type(dtype),
        quad=scalars.quad_type(dtype),
        combined=scalars.combined(op.function, dtype),
    )
