"""Decides the order of elements in memory.

A kernel writes its result in the order of its own axes; convolutions have channels last. Moving transposes
and reshapes past the elementwise work that follows them lets that work join the kernel's epilogue, and
lets them meet their inverses and cancel.
"""

from __future__ import annotations

from tinyinfer.compiler.rewriting import Rewriter, rewrite
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import ceil_div, element_count, is_one, same_shape
from tinyinfer.ir.graph import Graph, Node, apply, elementwise, set_origin
from tinyinfer.kernels import depthwise
from tinyinfer.kernels.kernel import typical

# One workgroup makes each result of a reduction, so a longer one is done in two stages.
_MAX_REDUCTION = 1 << 16
_STAGE_LENGTH = 1 << 12


def sink_views(graph: Graph) -> Graph:
    return rewrite(graph, lambda node, _: _sink(node))


def prepare_operands(graph: Graph) -> Graph:
    return rewrite(graph, _contiguous_channels, _staged_reduction)


def _sink(node: Node) -> Node | None:
    is_elementwise = isinstance(node.op, ops.Elementwise | ops.Cast)
    # The operand that is computed last decides: its kernel is the one that could take `node` in.
    operands = [x for x in node.inputs if not is_elementwise or same_shape(x.shape, node.shape)]
    view = max(operands, key=lambda x: x.depth, default=None)
    if view is None or not _is_computed_view(view):
        return None
    if is_elementwise:
        return _through_elementwise(node, view)
    if not isinstance(view.op, ops.Transpose):
        return None
    order, inverse = view.op.order, view.op.inverse
    moved: ops.Op
    match node.op:
        case ops.Reduce(function, axes):
            moved = ops.Reduce(function, tuple(sorted(order[axis] for axis in axes)))
        case ops.Concat(axis):
            moved = ops.Concat(order[axis])
        case ops.Pad(pads, fill):
            moved = ops.Pad(tuple(pads[axis] for axis in inverse), fill)
        case ops.Slice(axis, start, length, step):
            moved = ops.Slice(order[axis], start, length, step)
        case _:
            return None
    return _view_after(node, apply(moved, *(build.transpose(x, inverse) for x in node.inputs)), view.op)


def _through_elementwise(node: Node, view: Node) -> Node:
    source = view.inputs[0]

    def undone(x: Node) -> Node:
        if x is view:
            return source
        if all(map(is_one, x.shape)):
            return build.reshape(x, ())
        if isinstance(view.op, ops.Transpose):
            return build.transpose(build.with_rank(x, node.rank), view.op.inverse)
        is_vector = all(map(is_one, x.shape[:-1])) and not same_shape(x.shape, node.shape)
        if is_vector and same_shape(x.shape[-1:], source.shape[-1:]):
            return build.reshape(x, x.shape[-1:])
        return build.reshape(build.broadcast(x, node.shape), source.shape)

    inner = apply(node.op, *map(undone, node.inputs))
    return _view_after(node, inner, view.op)


def _view_after(original: Node, inner: Node, view: ops.Op) -> Node:
    """`view` of `inner`, after `inner` has had its own chance to sink."""
    set_origin(inner, original.origin or ())
    inner = _sink(inner) or inner
    if isinstance(view, ops.Transpose):
        return build.transpose(inner, view.order)
    return build.reshape(inner, original.shape)


def _is_computed_view(node: Node) -> bool:
    """Whether `node` is a few reshapes and transposes of something that a kernel makes."""
    for views in range(5):
        if not isinstance(node.op, ops.Reshape | ops.Transpose):
            return views > 0 and node.depth > 0 and not isinstance(node.op, ops.Broadcast)
        node = node.inputs[0]
    return False


def _contiguous_channels(node: Node, rewriter: Rewriter) -> Node | None:
    """A convolution reads each input many times, so one copy that lets it read whole quads pays."""
    if not isinstance(node.op, ops.Conv):
        return None
    image, weight = node.inputs
    channels = image.shape[-1]
    if node.op.groups == 1 and not depthwise.suits(node) and isinstance(channels, int) and channels % 4:
        none, extra = (0, 0), (0, -channels % 4)
        image = build.pad(image, [*[none] * (image.rank - 1), extra])
        return apply(node.op, image, build.pad(weight, [*[none] * (weight.rank - 2), extra, none]))
    if isinstance(image.op, ops.Transpose) and image.op.order[-1] != image.rank - 1:
        return apply(node.op, elementwise("copy", image), weight)
    return None


def _staged_reduction(node: Node, rewriter: Rewriter) -> Node | None:
    if not isinstance(node.op, ops.Reduce):
        return None
    (x,), function, axes = node.inputs, node.op.function, node.op.axes
    length = element_count(x.shape[axis] for axis in axes)
    if typical(length) <= _MAX_REDUCTION:
        return None
    # The reduced axes become one, where the last of them was.
    before = [axis for axis in range(axes[-1]) if axis not in axes]
    x = build.transpose(x, [*before, *axes, *range(axes[-1] + 1, x.rank)])
    outer, inner = element_count(x.shape[: len(before)]), element_count(x.shape[axes[-1] + 1 :])
    parts = ceil_div(length, _STAGE_LENGTH)
    pads = [(0, 0), (0, parts * _STAGE_LENGTH - length), (0, 0)]
    x = build.pad(build.reshape(x, (outer, length, inner)), pads, node.op.identity(x.dtype))
    partial = build.reduce(function, build.reshape(x, (outer, parts, _STAGE_LENGTH, inner)), [2])
    return build.reshape(build.reduce(function, partial, [1]), node.shape)
