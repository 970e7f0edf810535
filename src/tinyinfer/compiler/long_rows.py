"""Spells out the norms and softmaxes that one workgroup for each row would serve badly.

Few, very long rows would leave most of the GPU idle. And a row of an image's group or instance norm strides
across the channels that a convolution leaves side by side. As a reduction, the statistics of a row can be
split among workgroups, and what is left is elementwise work in whatever layout the operand has.
"""

from __future__ import annotations

from collections.abc import Callable

from tinyinfer.compiler.rewriting import Rewriter, rewrite
from tinyinfer.compiler.views import reshaped_in_memory
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, Shape, element_count, expr_of, is_one
from tinyinfer.ir.expr import split
from tinyinfer.ir.graph import Graph, Node, apply, elementwise, sizes
from tinyinfer.ir.types import FLOAT32
from tinyinfer.kernels.kernel import typical
from tinyinfer.plan import Target

# In elements. Up to these, the further dispatches cost more than they save.
_MAX_WHOLE_NORM, _MAX_WHOLE_SOFTMAX = 1 << 14, 1 << 15

ReduceRows = Callable[[ops.ReduceKind, Node], Node]


def spread_long_rows(graph: Graph, target: Target) -> Graph:
    def spread(node: Node, rewriter: Rewriter) -> Node | None:
        if not isinstance(node.op, ops.Normalize | ops.Softmax):
            return None
        limit = _MAX_WHOLE_NORM if isinstance(node.op, ops.Normalize) else _MAX_WHOLE_SOFTMAX
        if typical(node.shape[-1]) <= limit or typical(element_count(node.shape[:-1])) >= target.cores:
            return None
        return spelled_out(node, lambda function, x: build.reduce(function, x, [x.rank - 1]))

    return rewrite(graph, spread)


def spelled_out(node: Node, along_rows: ReduceRows) -> Node:
    """A `Softmax` or a `Normalize`, as reductions and elementwise work."""
    x = build.cast(node.inputs[0], FLOAT32)
    match node.op:
        case ops.Softmax(log):
            powers = elementwise("exp", shifted := x - along_rows("max", x))
            if not log:
                return build.cast(powers / along_rows("add", powers), node.dtype)
            # One peak is left out of the sum, whose rest would otherwise round away beside it.
            is_peak = elementwise("equal", shifted, 0)
            peaks = along_rows("add", build.cast(is_peak, FLOAT32))
            rest = along_rows("add", build.where(is_peak, 0, powers)) + (peaks - 1)
            return build.cast(shifted - elementwise("log1p", rest), node.dtype)
        case ops.Normalize(epsilon, centered=False):
            squares = along_rows("add", x * x) / build.cast(sizes(x.shape[-1]), FLOAT32)
            return build.cast(
                elementwise("standardize", x, 0, 1 / elementwise("sqrt", squares + epsilon)), node.dtype
            )
        case ops.Normalize(epsilon):
            return _standardized(node.inputs[0], node.shape, (node.rank - 1,), epsilon)
    raise AssertionError(node)


def normalize_in_memory_order(node: Node, rewriter: Rewriter) -> Node | None:
    """For a norm of a value whose last axis in memory is not the last of the rows."""
    if not isinstance(node.op, ops.Normalize) or not node.op.centered:
        return None
    x = node.inputs[0]
    seen = x.inputs[0] if isinstance(x.op, ops.Reshape) else x
    if not isinstance(seen.op, ops.Transpose) or seen.op.order[-1] == seen.rank - 1 or not seen.depth:
        return None
    if not (with_rows := _with_row_axes(seen.shape, node.shape[-1])):
        return None
    shape, first = with_rows
    if not (reshaped := reshaped_in_memory(seen, shape)):
        return None
    (grouped, order), source = reshaped, seen.inputs[0]
    axes = tuple(sorted(axis for axis in order[first:] if not is_one(grouped.shape[axis])))
    if not axes:
        return None
    y = _standardized(source, grouped.shape, axes, node.op.epsilon)
    return build.reshape(build.transpose(y, seen.op.order), node.shape)


def _with_row_axes(shape: Shape, length: Dim) -> tuple[Shape, int] | None:
    """`shape` with an axis split where a row of `length` begins, and the first axis of that row."""
    for axis in reversed(range(len(shape))):
        whole, rest = split(expr_of(length), expr_of(element_count(shape[axis + 1 :])))
        dim = shape[axis]
        if rest == 0 and whole == expr_of(dim):
            return shape, axis
        if rest == 0 and isinstance(whole, int) and isinstance(dim, int) and dim % whole == 0:
            return (*shape[:axis], dim // whole, whole, *shape[axis + 1 :]), axis + 1
    return None


def _standardized(x: Node, grouped: Shape, axes: tuple[int, ...], epsilon: float) -> Node:
    """By the statistics over `axes` of `x` in the shape `grouped`."""
    both = apply(ops.Statistics(axes, epsilon), build.reshape(x, grouped))
    each = (build.reshape(build.slice_axis(both, 0, plane, 1), both.shape[1:]) for plane in range(2))
    mean, scale = (build.reshape(build.broadcast(y, grouped), x.shape) for y in each)
    return build.cast(elementwise("standardize", build.cast(x, FLOAT32), mean, scale), x.dtype)
