"""Refuses an index that is out of range where it is an input, such as a token that the vocabulary lacks.

A kernel would report it too, but only after the run, and without its value.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tinyinfer.errors import InputError, blamed
from tinyinfer.ir import ops
from tinyinfer.ir.dims import expr_of, is_static
from tinyinfer.ir.expr import Integer, evaluate
from tinyinfer.ir.graph import Graph, Node
from tinyinfer.ir.types import INT32, INT64


class IndexLimit(NamedTuple):
    input: str
    length: Integer
    part: ops.Slice | None  # of the input, if only that indexes the axis
    nodes: tuple[str, ...]

    def check(self, feeds: Mapping[str, object], sizes: Mapping[str, int]) -> None:
        """A Tensor is not read back for this."""
        if not isinstance(indices := feeds[self.input], np.ndarray):
            return
        length = evaluate(self.length, sizes)
        index = ops.stray_among(self.part.evaluate(indices) if self.part else indices, length)
        if index is not None:
            cause = f"input {self.input!r} holds the index {index}, and there are only {length} entries"
            raise InputError(blamed(self.nodes, cause))


def index_limits(graph: Graph) -> tuple[IndexLimit, ...]:
    limits: dict[object, IndexLimit] = {}
    for node in graph.nodes:
        if isinstance(node.op, ops.Gather) and not node.op.is_trusted:
            (data, indices), part = node.inputs, None
            while _keeps_every_index(indices):
                (indices,) = indices.inputs
            if isinstance(indices.op, ops.Slice) and is_static((indices.op.start, indices.op.length)):
                part, (indices,) = indices.op, indices.inputs
            if isinstance(indices.op, ops.Input):
                limit = (indices.op.name, expr_of(data.shape[node.op.axis]), part)
                limits.setdefault(limit, IndexLimit(*limit, node.origin or ()))
    return tuple(limits.values())


def _keeps_every_index(node: Node) -> bool:
    if isinstance(node.op, ops.Cast):  # some exporters narrow int64 ids, and int32 holds any valid index
        return node.inputs[0].dtype.kind in "iu" and node.dtype in (INT32, INT64)
    return isinstance(node.op, ops.Reshape | ops.Transpose | ops.Broadcast)
