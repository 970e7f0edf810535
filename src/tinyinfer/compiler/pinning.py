"""Bakes a graph's symbolic sizes in. Guards then tie whatever is compiled from it to those sizes."""

from __future__ import annotations

from dataclasses import fields, is_dataclass, replace
from typing import Any

from tinyinfer.ir import ops
from tinyinfer.ir.dims import Sym
from tinyinfer.ir.graph import Graph, Node, apply, set_origin, topological
from tinyinfer.ir.types import INT64, map_dims


def pin_sizes(graph: Graph) -> Graph:
    pinned: dict[Node, Node] = {}
    for node in topological([*graph.inputs.values(), *graph.outputs.values()]):
        pinned[node] = node if node.key else apply(_pinned(node.op), *(pinned[x] for x in node.inputs))
        set_origin(pinned[node], node.origin or ())
    return Graph(*({name: pinned[x] for name, x in ports.items()} for ports in (graph.inputs, graph.outputs)))


def _pinned(value: Any) -> Any:
    """A primitive, or one of its attributes."""
    if isinstance(value, Sym):
        return int(value)
    if isinstance(value, ops.Constant):
        return ops.Constant.of(map_dims(value.array, int).astype(INT64))
    if isinstance(value, tuple):
        return tuple(map(_pinned, value))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{field.name: _pinned(getattr(value, field.name)) for field in fields(value)})
    return value
