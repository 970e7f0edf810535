"""Which slices of its operands a node needs to make a slice of itself."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from tinyinfer.compiler.rewriting import with_inputs
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import exprs_of, hint, is_static, same_shape
from tinyinfer.ir.graph import Node


def parts_read(node: Node, part: ops.Slice) -> list[ops.Slice | None] | None:
    """What `part` of `node` takes of each operand, where None is all of it. None if it cannot be told."""
    axis, from_end = part.axis, node.rank - part.axis

    def aligned(x: Node) -> ops.Slice | None:
        has_axis = x.rank >= from_end and same_shape([x.shape[-from_end]], [node.shape[axis]])
        return replace(part, axis=x.rank - from_end) if has_axis else None

    def is_clear(x: Node) -> bool:  # two symbolic sizes may be equal only by a guard
        return bool(aligned(x)) or x.rank < from_end or same_shape([x.shape[-from_end]], [1])

    match node.op:
        case ops.Elementwise() | ops.Cast() | ops.Broadcast() if all(map(is_clear, node.inputs)):
            return [aligned(x) for x in node.inputs]
        case ops.MatMul() | ops.Attention() if from_end > 2 and all(map(is_clear, node.inputs)):
            return [aligned(x) for x in node.inputs]
        case ops.MatMul() if from_end == 2:
            return [aligned(node.inputs[0]), None]
        case ops.Softmax() | ops.Normalize() if from_end > 1:
            return [part]
        case ops.PackedMatMul() if from_end > 1:
            return [part, *[None] * (len(node.inputs) - 1)]
        case ops.Conv() if axis == 0:
            return [part, None]
        case ops.Windows() if axis == 0:
            return [part]
        case ops.Reduce(_, axes) if axis not in axes:
            return [part]
        case ops.Pad(pads) if exprs_of(pads[axis]) == (0, 0):
            return [part]
        case ops.Slice(other) | ops.Concat(other) if other != axis:
            return [part] * len(node.inputs)
        case ops.Gather(other) if axis < other:
            return [part, None]
        case ops.Transpose(order):
            return [replace(part, axis=order[axis])]
        case ops.Reshape() if before := _before_reshape(node, part):
            return [before]
    return None


def made_of(node: Node, part: ops.Slice, operands: Sequence[Node]) -> Node:
    """`part` of `node`, from the operands that `parts_read` names."""
    match node.op:
        case ops.Reshape():
            return build.reshape(operands[0], part.infer(node.type).shape)
        case ops.Broadcast():
            return build.broadcast(operands[0], part.infer(node.type).shape)
    return with_inputs(node, operands)


def _before_reshape(node: Node, part: ops.Slice) -> ops.Slice | None:
    before, after, axis = node.inputs[0].shape, node.shape, part.axis
    if same_shape(before[: axis + 1], after[: axis + 1]):
        return part
    if part.step != 1 or not is_static((*before, *after)):
        return None
    # An axis with as many elements outside it, whose rows the part begins and ends on.
    outside, row = (math.prod(map(hint, dims)) for dims in (after[:axis], after[axis + 1 :]))
    start, length = hint(part.start) * row, hint(part.length) * row
    for other in range(len(before)):
        its_outside, its_row = (math.prod(map(hint, dims)) for dims in (before[:other], before[other + 1 :]))
        if its_outside == outside and before[other] != 1 and start % its_row == length % its_row == 0:
            return ops.Slice(other, start // its_row, length // its_row)
    return None
