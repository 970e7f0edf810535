"""Lowers on through the loops whose values keep their shapes, so that one plan can hold them.

The result is a list of graphs and loops. Their inputs and outputs are named after *slots*: each is one
buffer, which some graph writes and later ones read.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, NoReturn, TypeAlias

from tinyinfer.errors import TinyInferError
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, expr_of
from tinyinfer.ir.graph import Graph, Node, apply, set_origin, sizes, topological
from tinyinfer.ir.guards import Trips
from tinyinfer.ir.known_values import known
from tinyinfer.ir.recurrence import trips_in
from tinyinfer.ir.stages import GraphBreak, Lowered, Stage, break_before
from tinyinfer.ir.steps import LoopHeader, NeedsValueError
from tinyinfer.ir.types import BOOL, INT64, TensorType

_MAX_TRIPS = 1 << 19  # their turn table takes 128 MiB
_MAX_SPARE_BYTES = 64 << 20  # of a stack that may never be filled
_ENDLESS = 2**63 - 1

Piece: TypeAlias = "Graph | LinkedLoop"


class LinkedLoop(NamedTuple):
    header: LoopHeader
    trips: Dim
    turn: str
    body: tuple[Piece, ...]  # it ends with a graph, which gives the next contents of some slots
    stacks: tuple[str, ...]  # those of them that only get one more row
    condition: str | None  # the slot that says to go on, if it may end before its `trips`


class Linked(NamedTuple):
    """The last piece is a graph. Its outputs, and the inputs that no piece writes, keep their own names."""

    pieces: tuple[Piece, ...]
    graph_break: GraphBreak | None
    stages: Mapping[str, Stage]


class _HostLoopError(Exception):
    """The host must run this loop turn by turn."""


def linked(lowered: Lowered, inputs: Iterable[str]) -> Linked | None:
    """None unless the stage ends at a loop that a plan can hold."""
    pieces, last = _Linker().through_loops(lowered)
    if not pieces:
        return None
    outputs, graph_break = last.outputs, last.graph_break
    if graph_break:  # a later stage gets the plan's inputs and outputs, and cannot see its slots
        passed = {name: source for name, source in graph_break.passed.items() if source in inputs}
        outputs = outputs | {name: last.handed[name] for name in graph_break.passed if name not in passed}
        graph_break = replace(graph_break, passed=passed)
    return Linked((*pieces, _graph_of(outputs)), graph_break, last.stages)


def graphs_in(pieces: Iterable[Piece]) -> Iterator[Graph]:
    for piece in pieces:
        yield from [piece] if isinstance(piece, Graph) else graphs_in(piece.body)


def trips_of(pieces: Iterable[Piece]) -> Iterator[Trips]:
    for piece in pieces:
        if isinstance(piece, Graph):
            yield from trips_in(piece)
        else:
            if not piece.condition:  # else it may end in time
                yield Trips(piece.header.name, piece.header.kind, expr_of(piece.trips))
            yield from trips_of(piece.body)


class _Linker:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._turns: set[Node] = set()

    def through_loops(self, lowered: Lowered) -> tuple[list[Piece], Lowered]:
        """The pieces up to the last loop in a row that can be linked, and what follows that."""
        pieces: list[Piece] = []
        while (graph_break := lowered.graph_break) and graph_break.loop and graph_break.following:
            header, body = graph_break.loop
            try:
                before, loop, values = self._loop(header, lowered.stages[body.id], lowered.handed)
            except (_HostLoopError, NeedsValueError, TinyInferError):  # any error comes up again on the host
                break
            pieces += [before, loop]
            following = lowered.stages[graph_break.following.id]
            try:
                lowered = following.lower({name: values[name] for name in following.ref.reads})
            except TinyInferError:  # as when its first shape depends on what the loop computes
                lowered = break_before(following, values)
        return pieces, lowered

    def _loop(
        self, header: LoopHeader, body: Stage, handed: Mapping[str, Node]
    ) -> tuple[Graph, LinkedLoop, dict[str, Node]]:
        """The graph that ends at the loop, the loop, and the values after it."""
        computed = {name: x for name, x in handed.items() if not self._needs_no_slot(x)}
        values = {**handed, **{name: self._slot(x.type) for name, x in computed.items()}}
        before = {_slot_of(values[name]): node for name, node in computed.items()}
        insides = [self._slot(handed[value.first].type) for value in header.carried]
        before |= {_slot_of(x): handed[value.first] for value, x in zip(header.carried, insides, strict=True)}
        self._turns.add(turn := self._slot(TensorType(INT64, ())))

        given = {value.inside: x for value, x in zip(header.carried, insides, strict=True)}
        given |= values | {header.turn: turn}
        pieces, end = self.through_loops(body.lower({name: given[name] for name in body.ref.reads}))
        if end.stages or any(isinstance(piece, LinkedLoop) and piece.condition for piece in pieces):
            raise _HostLoopError
        nexts = [end.handed[value.next] for value in header.carried]
        rows = [end.handed[value.each] for value in header.stacked]
        if [(x.dtype, x.shape) for x in nexts] != [(x.dtype, x.shape) for x in insides]:
            raise _HostLoopError
        if any(0 in x.shape for x in (*nexts, *rows)):
            raise _HostLoopError
        condition = _slot_of(insides[0]) if _may_end_early(header, handed, insides, nexts) else None
        trips = _trips(header, handed, rows, condition)

        outputs, turns = {}, sizes([trips])
        if condition and rows:
            turns = self._slot(turns.type)
            before[_slot_of(turns)], outputs[_slot_of(turns)] = sizes([0]), build.reshape(turn + 1, [1])
        for stacked, row in zip(header.stacked, rows, strict=True):
            values[stacked.stack] = stack = self._slot(TensorType(row.dtype, (trips, *row.shape)))
            values[stacked.shape] = build.concat([turns, sizes(row.shape)], 0)
            outputs[_slot_of(stack)] = build.update(stack, build.with_rank(row, stack.rank), turn, 0)
        for node in outputs.values():
            set_origin(node, (header.name,))
        for value, inside, node in zip(header.carried, insides, nexts, strict=True):
            values[value.last] = inside
            outputs |= {} if node is inside else {_slot_of(inside): node}
        stacks = tuple(_slot_of(values[stacked.stack]) for stacked in header.stacked)
        loop = LinkedLoop(header, trips, _slot_of(turn), (*pieces, _graph_of(outputs)), stacks, condition)
        return _graph_of(before), loop, values

    def _needs_no_slot(self, node: Node) -> bool:
        """An outer loop's turn needs one: a kernel can only bind the turn of its innermost loop."""
        return isinstance(node.op, ops.Constant | ops.Input) and node not in self._turns

    def _slot(self, type: TensorType) -> Node:
        node = apply(ops.Input(f"#slot {next(self._numbers)}", type, _unknown))
        node.origin = ()
        return node


def _may_end_early(
    header: LoopHeader, handed: Mapping[str, Node], insides: Sequence[Node], nexts: Sequence[Node]
) -> bool:
    """Exporters give a `for` loop a condition that is always true."""
    if not header.is_conditional:
        return False
    if insides[0].size != 1 or insides[0].dtype != BOOL:
        raise _HostLoopError
    first = handed[header.carried[0].first]
    return not all(x.key and _only_element(x) for x in (first, first if nexts[0] is insides[0] else nexts[0]))


def _trips(
    header: LoopHeader, handed: Mapping[str, Node], rows: Sequence[Node], condition: str | None
) -> Dim:
    """The most turns that the loop can take, if its stacks and its turn table can have a row for each."""
    trips = _only_element(handed[header.trips]) if header.trips else _ENDLESS
    row_bytes = sum(row.size * row.dtype.itemsize for row in rows)
    if trips < 1 or (trips * row_bytes > _MAX_SPARE_BYTES if condition else trips > _MAX_TRIPS):
        raise _HostLoopError
    return trips


def _only_element(node: Node) -> Dim:
    if node.size != 1:
        raise _HostLoopError
    element: Dim = known(node).item()
    return element


def _slot_of(node: Node) -> str:
    assert isinstance(node.op, ops.Input)
    return node.op.name


def _graph_of(outputs: dict[str, Node]) -> Graph:
    inputs = (node for node in topological(outputs.values()) if isinstance(node.op, ops.Input))
    return Graph({_slot_of(node): node for node in inputs}, outputs)


def _unknown() -> NoReturn:
    raise NeedsValueError
