"""Where one result needs more of an operand than a tile holds, combines results over halves of that axis."""

from __future__ import annotations

import math
from collections.abc import Callable

from tinyinfer.compiler.large_values import TILES_IN_A_BINDING
from tinyinfer.compiler.long_rows import spelled_out
from tinyinfer.compiler.memory import byte_size
from tinyinfer.compiler.rewriting import rewrite
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import Graph, Node, apply, elementwise
from tinyinfer.ir.recurrence import Recurrent
from tinyinfer.ir.types import FLOAT32, INT64
from tinyinfer.plan import Target


def split_long_axes(graph: Graph, target: Target) -> Graph:
    """Every size must be static."""
    limit = target.max_binding_bytes

    def is_long(x: Node, *axes: int) -> bool:
        return math.prod(int(x.shape[axis]) for axis in axes) * x.dtype.itemsize > limit // TILES_IN_A_BINDING

    def split(node: Node) -> Node:
        match node.op, node.inputs:
            case ops.Reduce(function, axes), [x] if is_long(x, *axes):
                partial = (split(build.reduce(function, half, axes)) for half in _halves(x, axes[0]))
                return elementwise(function, *partial)
            case ops.MatMul(), [a, b] if is_long(a, -1):
                pairs = zip(_halves(a, a.rank - 1), _halves(b, b.rank - 2), strict=True)
                return elementwise("add", *(split(build.matmul(*pair)) for pair in pairs))
            case ops.Gather(axis), [data, indices] if is_long(data, axis) and not (indices.key or data.key):
                return looked_up(data, build.cast(indices, INT64), axis)
            case ops.Softmax() | ops.Normalize(centered=False), [x] if is_long(x, -1):
                return spelled_out(node, lambda function, x: reduced(function, x, x.rank - 1))
            case ops.Normalize(epsilon), [x] if is_long(x, -1):
                x = build.cast(x, FLOAT32)
                return build.cast(
                    elementwise("standardize", x, *statistics(x, epsilon, x.rank - 1)), node.dtype
                )
            case ops.Statistics(axes, epsilon), [x] if is_long(x, *axes):
                both = statistics(build.cast(x, FLOAT32), epsilon, *axes)
                return build.concat([build.with_rank(each, node.rank) for each in both], 0)
            case Recurrent(), [_, _, *given] if any(is_long(x, *range(x.rank)) for x in (node, *given)):
                return _in_two_runs(node, split)
        return node

    def reduced(function: ops.ReduceKind, x: Node, *axes: int) -> Node:
        return split(build.reduce(function, x, axes))

    def statistics(x: Node, epsilon: float, *axes: int) -> tuple[Node, Node]:
        length = math.prod(int(x.shape[axis]) for axis in axes)
        mean = reduced("add", x, *axes) / length
        variance = reduced("add", (deviation := x - mean) * deviation, *axes) / length
        return mean, 1 / elementwise("sqrt", variance + epsilon)

    def looked_up(data: Node, indices: Node, axis: int) -> Node:
        first, second = _halves(data, axis)
        at, middle = build.where(indices < 0, indices + data.shape[axis], indices), first.shape[axis]
        op, trailing = ops.Gather(axis, is_trusted=True), [1] * (data.rank - axis - 1)
        return build.where(
            build.reshape(at < middle, (*at.shape, *trailing)),
            split(apply(op, first, build.minimum(at, middle - 1))),
            split(apply(op, second, build.maximum(at - middle, 0))),
        )

    def of_large_operands(node: Node, _: object) -> Node | None:
        values = (node, *node.inputs[2:]) if isinstance(node.op, Recurrent) else node.inputs[:1]
        is_large = any(byte_size(x, x.dtype) > limit for x in values)
        return made if is_large and (made := split(node)) is not node else None

    return rewrite(graph, of_large_operands)


def _in_two_runs(node: Node, split: Callable[[Node], Node]) -> Node:
    """A `Recurrent` over each half of its steps or, if there is only one, of the batch."""
    weights, first, *given = node.inputs
    axis = 0 if given[0].shape[0] > 1 else 2
    if given[0].shape[axis] == 1:
        return node
    early, late = zip(*(_halves(x, axis) if x.shape[axis] > 1 else (x, x) for x in given), strict=True)
    if axis:
        runs = zip(_halves(first, 2), (early, late), strict=True)
        return build.concat([split(apply(node.op, weights, own, *rest)) for own, rest in runs], 3)
    start = split(apply(node.op, weights, first, *early))
    between = build.reshape(build.slice_axis(start, 0, start.shape[0] - 1, 1), first.shape)
    return build.concat([start, split(apply(node.op, weights, between, *late))], 0)


def _halves(x: Node, axis: int) -> list[Node]:
    middle = x.shape[axis] // 2
    return [build.slice_axis(x, axis, 0, middle), build.slice_axis(x, axis, middle, x.shape[axis] - middle)]
