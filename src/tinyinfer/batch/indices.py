"""Splits a gather's indices into a constant and terms of known range, to tell where they can point."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tinyinfer.ir import ops
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import Node, sizes, topological
from tinyinfer.ir.types import INT64

_MAX_DEPTH = 8  # flattening takes a product and a sum for each axis
_ANYTHING = (-math.inf, math.inf)


class IndexSum(NamedTuple):
    """`offset + factors[0] * terms[0] + ...`, where only the terms depend on the inputs."""

    offset: Node
    factors: list[int]
    terms: list[Node]

    def spread(self) -> tuple[float, float]:
        """The least and the most that the terms add to the offset."""
        ends = [
            [factor * end for end in _bounds(x)] for factor, x in zip(self.factors, self.terms, strict=True)
        ]
        return sum(map(min, ends)), sum(map(max, ends))


def index_sum(node: Node, is_constant: Callable[[Node], bool], depth: int = _MAX_DEPTH) -> IndexSum:
    if is_constant(node):
        return IndexSum(node, [], [])
    if depth and node.dtype == INT64 and node.op in (ops.Elementwise("add"), ops.Elementwise("mul")):
        a, b = (index_sum(operand, is_constant, depth - 1) for operand in node.inputs)
        if node.op == ops.Elementwise("add"):
            return IndexSum(a.offset + b.offset, a.factors + b.factors, a.terms + b.terms)
        if not b.terms and b.offset.size == 1 and (factor := value_of(b.offset).item()):
            return IndexSum(a.offset * b.offset, [own * factor for own in a.factors], a.terms)
    return IndexSum(sizes(0), [1], [node])


def _bounds(root: Node) -> tuple[float, float]:
    """Of integers that are picked, sorted or clamped, as an index is before it is flattened."""
    bounds: dict[Node, tuple[float, float]] = {}
    for node in topological([root], stop=lambda node: bool(node.key) or node.dtype.kind not in "iu"):
        lows, highs = ([bounds.get(x, _ANYTHING)[end] for x in node.inputs] for end in (0, 1))
        match node.op:
            case _ if node.dtype.kind not in "iu":
                pass
            case _ if node.key:
                value = value_of(node)
                bounds[node] = (int(value.min()), int(value.max())) if value.size else _ANYTHING
            case ops.Argsort() | ops.TopK():
                bounds[node] = 0, int(node.inputs[0].shape[-1]) - 1
            case ops.Elementwise("min"):
                bounds[node] = min(lows), min(highs)
            case ops.Elementwise("max"):
                bounds[node] = max(lows), max(highs)
            case ops.Elementwise("where"):
                bounds[node] = min(lows[1:]), max(highs[1:])
            case ops.Cast(dtype) if np.can_cast(node.inputs[0].dtype, dtype):
                bounds[node] = lows[0], highs[0]
            case ops.Gather() | ops.Reshape() | ops.Transpose() | ops.Broadcast() | ops.Slice():
                bounds[node] = lows[0], highs[0]
            case ops.Reduce("min" | "max"):
                bounds[node] = lows[0], highs[0]
    return bounds.get(root, _ANYTHING)
