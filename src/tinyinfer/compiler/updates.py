"""Decides which `Update`s write in place. Each of those runs after all that reads the old contents."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

from tinyinfer.compiler.options import CompileOptions
from tinyinfer.compiler.rewriting import rebuild, rewrite
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import exprs_of
from tinyinfer.ir.graph import Graph, Node, apply, sizes, topological
from tinyinfer.ir.state import appended_rows
from tinyinfer.ir.types import INT32, INT64
from tinyinfer.nn.coordinates import clamp, positions, take_from_each, with_trailing_axes, within

_Waits: TypeAlias = dict[Node, list[Node]]  # for some nodes, others that must come before them


def read_appended_rows_in_place(graph: Graph) -> Graph:
    """A concat of a store's start and some rows is the start of the `Update` that writes those rows there."""
    waits: _Waits = {}
    for update in graph.nodes:
        match update.op, update.inputs:
            case ops.Update(axis), [store, rows, Node(op=ops.Constant(array=at))]:
                for concat in graph.users[rows]:
                    if (
                        appended_rows(concat, store, axis) is rows
                        and exprs_of([concat.inputs[0].shape[axis]]) == exprs_of(at.ravel().tolist())
                        and concat.shape[axis] <= store.shape[axis]
                    ):
                        waits[concat] = [update]

    def view(node: Node, operands: tuple[Node, ...]) -> Node:
        op = node.op
        assert isinstance(op, ops.Concat)
        return build.slice_axis(operands[-1], op.axis, 0, node.shape[op.axis])

    return _replacing(graph, waits, view, waits)


def drop_needless_clearing(graph: Graph) -> Graph:
    """Attention reads no row past its lengths, so a cache that no caller sees need not be cleared."""
    needless = []
    for node in (node for node in graph.nodes if isinstance(node.op, ops.ClearUnused)):
        views, readers = _views_and_readers(node, graph)
        is_own = all(isinstance(x.op, ops.Attention) and x.origin == node.origin for x in readers)
        needless += [node] if is_own and views.isdisjoint(graph.outputs.values()) else []
    return _replacing(graph, needless, lambda node, operands: operands[1], {})


def place_updates(graph: Graph, options: CompileOptions) -> Graph:
    """Afterwards, each `Update` is in place. The others are spelled out, and copy their data."""
    waits: _Waits = {}
    for node in graph.nodes:
        readers = _earlier_readers(node, graph, waits) if isinstance(node.op, ops.Update) else None
        # A run in half precision may be repeated with wider values, and must then find what it read before.
        if readers is not None and not (readers and options.half):
            waits[node] = readers
    return _placed(graph, waits)


def copy_in_updates(graph: Graph) -> Graph:
    """For a graph that is to be cut into tiles, which has no one buffer to write into."""
    return _placed(graph, {})


def _earlier_readers(update: Node, graph: Graph, waits: _Waits) -> list[Node] | None:
    """The other nodes that read the old contents. None if `update` cannot be in place."""
    data, *others = update.inputs
    if not isinstance(data.op, ops.Input) and data not in waits:
        return None
    views, readers = _views_and_readers(data, graph)
    readers.remove(update)
    earlier = topological(readers, needs=partial(_needs, waits))
    if not views.isdisjoint([*others, *graph.outputs.values()]) or update in earlier:
        return None
    is_copied_anyway = all(isinstance(user.op, ops.ClearUnused) for user in graph.users[update])
    return None if is_copied_anyway and update not in graph.outputs.values() else readers


def _views_and_readers(node: Node, graph: Graph) -> tuple[set[Node], list[Node]]:
    """`node` and the views of it, which need no kernel; and the other nodes that read any of those."""
    views, readers = [node], dict[Node, None]()
    for view in views:
        for user in graph.users[view]:
            if isinstance(user.op, ops.View | ops.CheckIndex):
                views.append(user)
            else:
                readers[user] = None
    return set(views), list(readers)


def _placed(graph: Graph, waits: _Waits) -> Graph:
    """`waits` holds the updates that stay in place."""

    def place(node: Node, operands: tuple[Node, ...]) -> Node:
        op = node.op
        assert isinstance(op, ops.Update)
        data, rows, at, *readers = operands
        if node not in waits:
            return _copying(data, rows, build.cast(at, INT64), op.axis)
        at = clamp(build.cast(at, INT64), sizes(-rows.shape[op.axis]), sizes(data.shape[op.axis]))
        return apply(op, data, rows, build.cast(at, INT32), *readers)

    updates = [node for node in graph.nodes if isinstance(node.op, ops.Update)]
    placed = _replacing(graph, updates, place, waits)
    # Copies of keys and of values need the same positions, and rewriting leaves one node for both.
    return placed if len(updates) == len(waits) else rewrite(placed)


def _replacing(
    graph: Graph, nodes: Iterable[Node], replace: Callable[[Node, tuple[Node, ...]], Node], waits: _Waits
) -> Graph:
    """`replace` is given one of `nodes`, and the new forms of its operands and of what it waits for."""

    def make(node: Node, operands: tuple[Node, ...]) -> Node:
        if node in chosen:
            return replace(node, operands)
        return node if operands == node.inputs else Node(node.op, operands, node.type)

    chosen = set(nodes)
    return rebuild(graph, make, partial(_needs, waits)) if chosen else graph


def _needs(waits: _Waits, node: Node) -> tuple[Node, ...]:
    return (*node.inputs, *waits.get(node, ()))


def _copying(data: Node, rows: Node, at: Node, axis: int) -> Node:
    if axis == 0 and at.size != 1:
        return build.scatter(data, at, rows)
    old, new = (build.move_axis(x, axis, 1) if axis else build.with_rank(x, x.rank + 1) for x in (data, rows))
    source = positions(old.shape[1]) - build.reshape(at, (at.size, 1))
    is_new = with_trailing_axes(within(source, 0, new.shape[1]), old.rank - 2)
    result = build.where(is_new, take_from_each(new, source), old)
    return build.move_axis(result, 1, axis) if axis else build.reshape(result, data.shape)
