"""Takes some nodes out as a graph of their own, and converts the values that cross its boundary."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import fx

from tinyinfer.frontend.pytorch.tensors import array_of
from tinyinfer.ir.types import FLOAT32, Array

aten = torch.ops.aten


class Port(NamedTuple):
    """An input or output. A tensor crosses with its axes in the order of memory, so none is rearranged."""

    name: str
    dtype: torch.dtype | None  # None for a number
    order: tuple[int, ...] | None = None  # of its axes in memory, unless that is their own

    def to_engine(self, value: Any) -> Array:
        if self.dtype is None:
            return np.array(value, FLOAT32 if isinstance(value, float) else None)
        return array_of(value) if self.order is None else array_of(value).transpose(self.order)

    def to_torch(self, array: Array) -> Any:
        if self.dtype is None:
            return array.item()
        tensor = torch.from_numpy(array).to(self.dtype)
        return tensor if self.order is None else tensor.permute(_inverse(self.order))


class Subgraph:
    """`plain` computes `outputs` from `inputs`. `ported` does so from `feeds`, by position among those, and
    gives `results`."""

    def __init__(self, nodes: Sequence[fx.Node], weights: Collection[fx.Node]) -> None:
        self._nodes, inside = nodes, set(nodes)
        self.inputs = list(dict.fromkeys(x for y in nodes for x in y.all_input_nodes if x not in inside))
        self.outputs = [node for node in nodes if not inside.issuperset(node.users)]
        self.weights = [n for n, node in enumerate(self.inputs) if node in weights]
        self.feeds: dict[int, Port] = {}
        self.results: list[Port] = []
        self.plain, self.ported = self._plain(), self._ported(weights)

    def _plain(self) -> fx.Graph:
        graph = fx.Graph()
        copies = {node: graph.placeholder(node.name) for node in self.inputs}
        for node in self._nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output([copies[node] for node in self.outputs])
        return graph

    def _ported(self, weights: Collection[fx.Node]) -> fx.Graph:
        graph, copies = fx.Graph(), {}
        # A size that some tensor has is read from it, so that the engine knows the two to be equal.
        sizes = {
            size.node.expr: (node, axis)
            for node in self.inputs
            for axis, size in enumerate(getattr(node.meta["val"], "shape", ()))
            if isinstance(size, torch.SymInt)
        }
        read = {x: sizes.get(x.meta["val"].node.expr) for x in self.inputs if _is_size(x)}
        for n, node in enumerate(self.inputs):
            if not read.get(node):
                value, copies[node] = node.meta["val"], graph.placeholder(f"input_{n}")
                order = None if node in weights else _memory_order(value)
                copies[node].meta["val"] = value.permute(order) if order else value
                self.feeds[n] = Port(copies[node].name, getattr(value, "dtype", None), order)
        for n, port in self.feeds.items():
            if port.order:
                copies[self.inputs[n]] = _call(
                    aten.permute.default, copies[self.inputs[n]], _inverse(port.order)
                )
        for node, place in read.items():
            if place:
                copies[node] = _call(aten.sym_size.int, copies[place[0]], place[1])
        for node in self._nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        results = []
        for node in self.outputs:
            value, order = node.meta["val"], _memory_order(node.meta["val"])
            results.append(_call(aten.permute.default, copies[node], list(order)) if order else copies[node])
            self.results.append(Port(results[-1].name, getattr(value, "dtype", None), order))
        graph.output(results)
        return graph


def _is_size(node: fx.Node) -> bool:
    return isinstance(node.meta["val"], torch.SymInt)


def _call(operator: Any, x: fx.Node, argument: Any) -> fx.Node:
    node = x.graph.call_function(operator, (x, argument))
    node.meta["val"] = operator(x.meta["val"], argument)
    return node


def _memory_order(value: Any) -> tuple[int, ...] | None:
    """By the example's sizes, since comparing symbolic ones would add guards."""
    if not isinstance(value, torch.Tensor):
        return None
    shape, strides = (
        [x if isinstance(x, int) else x.node.hint for x in xs] for xs in (value.shape, value.stride())
    )
    placed = [axis for axis in range(value.ndim) if shape[axis] > 1 and strides[axis]]
    moved = dict(zip(placed, sorted(placed, key=lambda axis: -strides[axis]), strict=True))
    order = tuple(moved.get(axis, axis) for axis in range(value.ndim))
    return None if order == tuple(range(value.ndim)) else order


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
