"""Decides the order of elements in memory.

A kernel writes its result in the order of its own axes; convolutions have channels last. Moving transposes
and reshapes past the elementwise work that follows them lets that work join the kernel's epilogue, and
lets them meet their inverses and cancel.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tinyinfer.compiler.long_rows import normalize_in_memory_order
from tinyinfer.compiler.options import CompileOptions
from tinyinfer.compiler.rewriting import Rewriter, rewrite
from tinyinfer.compiler.upsampling import convolve_before_upsampling
from tinyinfer.compiler.views import reshaped_in_memory
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import hint, is_one, same_shape
from tinyinfer.ir.graph import Graph, Node, apply, elementwise, set_origin
from tinyinfer.kernels import depthwise

_MAX_VIEWS = 6
_MIN_SHARE_KEPT = 0.6  # of its elements that a crop must keep, for elementwise work to move ahead of it


def sink_views(graph: Graph, options: CompileOptions) -> Graph:
    upsample_last = partial(convolve_before_upsampling, options=options)
    return rewrite(graph, lambda node, _: _sink(node), normalize_in_memory_order, upsample_last)


def prepare_operands(graph: Graph) -> Graph:
    return rewrite(graph, _contiguous_channels)


def _sink(node: Node) -> Node | None:
    if not (view := _deciding_operand(node)) or not _is_computed_view(view):
        return None
    if isinstance(node.op, ops.Elementwise | ops.Cast):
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
        case ops.Slice(axis) | ops.Roll(axis):
            moved = replace(node.op, axis=order[axis])
        case ops.Broadcast(shape) if node.rank == view.rank:
            moved = ops.Broadcast(tuple(shape[axis] for axis in inverse))
        case ops.Gather(axis) if view is node.inputs[0] and node.inputs[1].rank == 1:  # as in a resize
            inner = apply(replace(node.op, axis=order[axis]), view.inputs[0], node.inputs[1])
            return _view_after(node, inner, view.op)
        case ops.Reshape(shape) if reshaped := reshaped_in_memory(view, shape):
            return build.transpose(*reshaped)
        case _:
            return None
    return _view_after(node, apply(moved, *(build.transpose(x, inverse) for x in node.inputs)), view.op)


def _deciding_operand(node: Node) -> Node | None:
    """The operand that is computed last: its kernel is the one that could take `node` in. Of a concat's
    parts, the largest."""
    operands: Sequence[Node] = node.inputs
    match node.op:
        case ops.Elementwise() | ops.Cast():
            whole = (x for x in operands if same_shape(x.shape, node.shape))
            operands = [x for x in whole if not isinstance(x.op, ops.Broadcast)]
        case ops.Concat():
            return max(operands, key=lambda x: (x.depth > 0, hint(x.size), x.depth))
    return max(operands, key=lambda x: x.depth, default=None)


def _through_elementwise(node: Node, view: Node) -> Node:
    source = view.inputs[0]

    def undone(x: Node) -> Node:
        if x is view:
            return source
        if all(map(is_one, x.shape)):
            return build.reshape(x, ())
        if isinstance(view.op, ops.Transpose):
            return build.transpose(build.with_rank(x, node.rank), view.op.inverse)
        if isinstance(view.op, ops.Roll | ops.Slice):
            x, axis = build.with_rank(x, node.rank), view.op.axis
            if is_one(x.shape[axis]):
                return x
            if x.op == view.op and same_shape(x.inputs[0].shape, source.shape):
                return x.inputs[0]
            rest = source.shape[axis] - view.op.start
            if isinstance(view.op, ops.Roll):
                return apply(ops.Roll(axis, int(rest)), x)
            return build.pad_axis(x, axis, view.op.start, rest - view.op.length)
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
    return build.reshape(inner, original.shape) if isinstance(view, ops.Reshape) else apply(view, inner)


def _is_computed_view(node: Node) -> bool:
    """Whether `node` is a few views of something that a kernel makes, and shows about all of that."""
    is_reshape = isinstance(node.op, ops.Reshape)
    if _is_cropped_interleaving(node):
        return node.depth > 0
    for views in range(_MAX_VIEWS + 1):
        if not isinstance(node.op, ops.Reshape | ops.Transpose | ops.Roll):
            return views > 0 and node.depth > 0 and not (is_reshape and isinstance(node.op, ops.Broadcast))
        node = node.inputs[0]
    return False


def _is_cropped_interleaving(node: Node) -> bool:
    """As the phases of a transposed convolution are, without their border."""
    whole = node
    while isinstance(op := whole.op, ops.Slice) and op.step == 1:
        whole = whole.inputs[0]
    if whole is node or not isinstance(whole.op, ops.Reshape):
        return False
    is_interleaved = isinstance(whole.inputs[0].op, ops.Transpose)
    return is_interleaved and hint(node.size) > _MIN_SHARE_KEPT * hint(whole.size)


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
