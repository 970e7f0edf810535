"""Finds the masks that hide nothing or only make attention causal, which need not be computed or stored."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tinyinfer.compiler.rewriting import Rewriter, either_way, number
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, exprs_of, same_shape
from tinyinfer.ir.graph import Node, apply, compute, sizes, topological
from tinyinfer.ir.types import Array

_MAX_HIDDEN_SCORE = -1e30  # it weighs 0 beside any score that no other mask has lowered
_TRACED = (ops.Elementwise, ops.Cast, ops.Broadcast, ops.Reshape, ops.Slice)


class _Triangle(NamedTuple):
    """Matrices that hold `values[0]` where column <= row + offset, and `values[1]` elsewhere."""

    offset: Dim | None  # None where one number fills them
    values: Array


class CausalMasks:
    """A rule for `rewrite`. It remembers the nodes that it has seen, since layers share a mask."""

    def __init__(self) -> None:
        self._triangles: dict[Node, _Triangle | None] = {}

    def __call__(self, node: Node, rewriter: Rewriter) -> Node | None:
        op = node.op
        if not isinstance(op, ops.Attention) or op.reach != (None, None) or "starts" in op.extras:
            return None
        extras = op.extras_among(node.inputs)
        # Beside another mask, a query may see only scores that are as low as a finite one here.
        highest = _MAX_HIDDEN_SCORE if len(extras) == 1 else -math.inf
        for name in [name for name in extras if name in ("bias", "visible")]:
            fits = same_shape(extras[name].shape[-2:], (node.shape[-2], node.inputs[1].shape[-1]))
            if not (found := self._triangle(extras[name])):
                continue
            if np.all(found.values == (0 if name == "bias" else True)):
                del extras[name]
                simpler = apply(replace(op, extras=tuple(extras)), *node.inputs[:3], *extras.values())
                return self(simpler, rewriter) or simpler
            if not fits or found.offset is None:
                continue
            seen, hidden = found.values if name == "bias" else np.where(found.values, 0, op.fill)
            if seen == 0 and float(hidden) <= highest and found.offset >= 0:
                del extras[name]
                if not same_shape([found.offset], [0]):
                    extras["starts"] = build.with_rank(sizes(found.offset), node.rank)
                causal = replace(op, causal=True, extras=tuple(extras))
                return apply(causal, *node.inputs[:3], *extras.values())
        return None

    def _triangle(self, mask: Node) -> _Triangle | None:
        known = self._triangles
        for node in topological([mask], stop=lambda x: x in known or not isinstance(x.op, _TRACED)):
            if node not in known:
                known[node] = _stored(node) or _compared(node) or self._derived(node)
        return known[mask]

    def _derived(self, node: Node) -> _Triangle | None:
        operands = [found for x in node.inputs if (found := self._triangles.get(x))]
        if not isinstance(node.op, _TRACED) or len(operands) < len(node.inputs):
            return None
        offsets = [found.offset for found in operands if found.offset is not None]
        if offsets and isinstance(node.op, ops.Slice) and node.op.axis >= node.rank - 2:
            shift = node.op.start if node.op.axis == node.rank - 2 else -node.op.start
            return operands[0]._replace(offset=offsets[0] + shift) if node.op.step == 1 else None
        shaped = [x for x, found in zip(node.inputs, operands, strict=True) if found.offset is not None]
        keeps_matrices = all(same_shape(x.shape[-2:], node.shape[-2:]) for x in shaped)
        if len(set(exprs_of(offsets))) > 1 or not keeps_matrices:
            return None
        if isinstance(node.op, ops.View):
            return operands[0]
        values = compute(node.op, node.dtype, [found.values for found in operands])
        return _Triangle(offsets[0] if offsets else None, values)


def _stored(node: Node) -> _Triangle | None:
    if not isinstance(node.op, ops.Constant) or node.op.is_symbolic or node.size == 0:
        return None
    array = node.op.array
    if array.size == 1:
        return _Triangle(None, np.repeat(array, 2))
    if array.ndim < 2:
        return None
    first_row = array[(0,) * (array.ndim - 1)]
    values, offset = first_row[[0, -1]], int(np.count_nonzero(first_row == first_row[0])) - 1
    is_lower = np.tri(array.shape[-2], array.shape[-1], offset, dtype=bool)
    matches = np.where(is_lower, array == values[0], array == values[1])
    return _Triangle(None if values[0] == values[1] else offset, values) if matches.all() else None


def _compared(node: Node) -> _Triangle | None:
    """If `node` compares row numbers with column numbers, as Trilu does."""
    if node.op != ops.Elementwise("less"):
        return None
    left, right = node.inputs
    for row, column, values in ((left, right, (False, True)), (right, left, (True, False))):
        down, across = _first_count(row, (*row.shape[:1], 1)), _first_count(column, (column.size,))
        if down is not None and across is not None:
            return _Triangle(down - across - values[0], np.array(values))
    return None


def _first_count(node: Node, shape: tuple[Dim, ...]) -> int | None:
    """The first element of `node`, if it has this shape and each element is one more than the last."""
    if not same_shape(node.shape, shape):
        return None
    first = 0
    for x, addend in either_way(node, "add"):
        if (shift := number(addend)) is not None:
            node, first = x, int(shift)
    counted = node.inputs[0] if isinstance(node.op, ops.Reshape) else node
    return first if isinstance(counted.op, ops.Iota) and abs(first) < 1 << 30 else None
