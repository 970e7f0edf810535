"""Spreads a group or instance norm of a large image over the whole GPU.

As one kernel, each of its few, very long rows would get one workgroup, which would stride across the channels
that a convolution leaves side by side. Here each line of pixels gets its own mean and variance, those are
combined by Chan's formula, and what is left is elementwise work, in whatever layout the image has.
"""

from __future__ import annotations

from tinyinfer.compiler.rewriting import Rewriter, rewrite
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import element_count, same_shape
from tinyinfer.ir.graph import Graph, Node, elementwise
from tinyinfer.ir.types import FLOAT32
from tinyinfer.kernels.kernel import typical

_MIN_SPREAD_ROW = 1 << 14  # elements; below it, four more dispatches cost more than they save


def spread_image_norms(graph: Graph) -> Graph:
    return rewrite(graph, _by_lines)


def _by_lines(node: Node, rewriter: Rewriter) -> Node | None:
    if not isinstance(node.op, ops.Normalize) or not node.op.centered or node.rank != 3:
        return None
    image = node.inputs[0].inputs[0] if isinstance(node.inputs[0].op, ops.Reshape) else None
    if image is None or image.rank < 4 or not same_shape(image.shape[:1], node.shape[:1]):
        return None
    (batch, channels, *space), groups = image.shape, node.shape[1]
    if not isinstance(channels, int) or not isinstance(groups, int) or channels % groups:
        return None
    if typical(node.shape[2]) < _MIN_SPREAD_ROW:
        return None

    def by_group(of_lines: Node) -> Node:
        """The mean over each group, for each of its channels."""
        rows = build.reshape(of_lines, (batch, groups, channels // groups * element_count(space[:-1])))
        means = build.broadcast(build.mean(rows, [2]), (batch, groups, channels // groups))
        return build.reshape(means, (batch, channels, *[1] * len(space)))

    x, along = build.cast(image, FLOAT32), [image.rank - 1]
    line_means = build.mean(x, along)
    mean = by_group(line_means)
    within, between = x - line_means, line_means - mean
    variance = by_group(build.mean(within * within, along) + between * between)
    scale = 1 / elementwise("sqrt", variance + node.op.epsilon)
    return build.reshape(build.cast(elementwise("standardize", x, mean, scale), node.dtype), node.shape)
