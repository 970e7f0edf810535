"""Finds the data movement that is only a view of a value, and so needs no kernel."""

from __future__ import annotations

import numpy as np

from tinyinfer.compiler.rewriting import Rewriter
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, Shape, element_count, hint, is_one, is_static, same_shape
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import Node, apply

_MAX_COMPARED_INDICES = 1 << 16


def as_view(node: Node, rewriter: Rewriter) -> Node | None:
    """A rule for `rewrite`."""
    return _roll(node) or _rejoined_halves(node) or _gather_of_all(node)


def reshaped_in_memory(transposed: Node, shape: Shape) -> tuple[Node, list[int]] | None:
    """A reshape of `transposed` as a reshape of its operand, and the order to transpose that into. None if it
    joins axes that are apart in memory."""
    assert isinstance(transposed.op, ops.Transpose)
    x = transposed.inputs[0]
    in_memory = [axis for axis in range(x.rank) if not is_one(x.shape[axis])]
    runs: list[list[int]] = []  # of axes that follow each other both before and after the transpose
    for axis in filter(in_memory.__contains__, transposed.op.order):
        if runs and in_memory.index(axis) == in_memory.index(runs[-1][-1]) + 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    sources: list[int] = []  # for each new axis, where its run begins
    taken: list[Dim] = []
    for dim in shape:
        if not is_one(dim):
            if same_shape([element_count(taken)], [element_count(x.shape[axis] for axis in runs[0])]):
                runs, taken = runs[1:], []
            taken.append(dim)
        sources.append(runs[0][0] if taken else -1)
    if len(runs) != 1:
        return None
    axes = sorted(range(len(shape)), key=sources.__getitem__)
    return build.reshape(x, [shape[axis] for axis in axes]), [axes.index(n) for n in range(len(shape))]


def _roll(node: Node) -> Node | None:
    """The end of an axis, followed by its beginning. As a view, that needs no kernel."""
    if type(node.op) is not ops.Concat or len(node.inputs) != 2:
        return None
    (end, beginning), axis = node.inputs, node.op.axis
    start, whole = beginning.shape[axis], next(iter(end.inputs), node)
    if not _are_slices(whole, axis, (end, start), (beginning, 0)) or not same_shape(whole.shape, node.shape):
        return None
    return apply(ops.Roll(axis, int(start)), whole) if is_static([node.shape[axis], start]) else None


def _rejoined_halves(node: Node) -> Node | None:
    """A concat that begins with both parts of a split, as in YOLO's blocks, takes what was split."""
    if type(node.op) is not ops.Concat or not all(isinstance(x.op, ops.Slice) for x in node.inputs[:2]):
        return None
    (first, second, *others), axis = node.inputs, node.op.axis
    middle, rest, whole = first.shape[axis], second.shape[axis], first.inputs[0]
    if not _are_slices(whole, axis, (first, 0), (second, middle)):
        return None
    return build.concat([whole, *others], axis) if same_shape([middle + rest], [whole.shape[axis]]) else None


def _are_slices(whole: Node, axis: int, *parts: tuple[Node, Dim]) -> bool:
    """Whether each node is a run of `whole` along `axis`, from the start that is given with it."""
    return all(
        isinstance(x.op, ops.Slice)
        and (x.inputs[0], x.op.axis, x.op.step) == (whole, axis, 1)
        and same_shape([x.op.start], [start])
        for x, start in parts
    )


def _gather_of_all(node: Node) -> Node | None:
    """Every entry in order, which is how PyTorch exports the strides that it gives a global pool."""
    if not isinstance(node.op, ops.Gather) or not (indices := node.inputs[1]).key:
        return None
    data, count = node.inputs[0], hint(indices.size)
    if count > _MAX_COMPARED_INDICES or not same_shape([data.shape[node.op.axis]], [count]):
        return None
    is_in_order = np.array_equal(value_of(indices).ravel(), np.arange(count))
    return build.reshape(data, node.shape) if is_in_order else None
