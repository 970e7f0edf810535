"""Lowers steps to primitives, as far as their shapes can be known. What is left is a later *stage*."""

from __future__ import annotations

import hashlib
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tinyinfer.errors import InputError, LimitError, ModelError, UnsupportedError
from tinyinfer.ir import ops
from tinyinfer.ir.dims import expr_of
from tinyinfer.ir.graph import MAX_EAGER_FOLD, Node, apply, set_origin
from tinyinfer.ir.hoisting import hoist
from tinyinfer.ir.known_values import known
from tinyinfer.ir.steps import (
    Block,
    Branch,
    Continuation,
    Item,
    Loop,
    LoopHeader,
    NeedsValueError,
    Step,
    free_names,
)
from tinyinfer.ir.types import INT64, Array, map_dims


class StageRef(NamedTuple):
    id: str  # the same in every process that reads the model
    reads: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class GraphBreak:
    """How a run goes on after a graph that is not the model's last. It is plain data.

    What follows reads the graph's outputs, and the values in `passed` and `known`.
    """

    passed: dict[str, str]  # values that are inputs of the graph
    known: dict[str, Array]  # small constants; they may hold expressions over symbolic sizes
    loop: tuple[LoopHeader, StageRef] | None  # runs next, with the first stage of its body
    following: StageRef | None  # None at the end of a loop's body, or of the model

    @property
    def stages(self) -> list[StageRef]:
        return [ref for ref in (self.loop and self.loop[1], self.following) if ref]


class Lowered(NamedTuple):
    outputs: dict[str, Node]
    graph_break: GraphBreak | None = None
    stages: Mapping[str, Stage] = {}  # by id, those that `graph_break` names
    handed: Mapping[str, Node] = {}  # all that `graph_break` hands on


class StageTable:
    """What the stages of one model share."""

    def __init__(self, weights: Mapping[str, ops.Constant]) -> None:
        self.weights = weights
        self.expansions: dict[Step, Block] = {}

    def stage(
        self, block: Block, results: tuple[str, ...], values: Mapping[str, Node], handed_on: tuple[str, ...]
    ) -> Stage:
        """Constants are not handed on at run time: the stage holds their recipes, and folds them."""
        names = free_names(block, results)
        constants = {name: values[name] for name in names if name in values and _stays_a_recipe(values[name])}
        items = [(item.kind, item.name, item.reads, item.writes) for item in block]
        reads = tuple(x for x in names if x not in constants and (x in values or x not in self.weights))
        key = (items, reads, results, handed_on, [(name, x.key) for name, x in constants.items()])
        ref = StageRef(hashlib.sha256(repr(key).encode()).hexdigest(), reads)
        return Stage(self, block, results, ref, constants, handed_on)


@dataclass(frozen=True, eq=False)
class Stage:
    table: StageTable
    block: Block
    results: tuple[str, ...]
    ref: StageRef = StageRef("", ())  # noqa: RUF009  # a model's first stage needs no name
    constants: Mapping[str, Node] = field(default_factory=dict)
    # Those of `results` that need no kernel where they are inputs or small constants: no caller sees them.
    handed_on: tuple[str, ...] = ()

    def lower(self, inputs: Mapping[str, Node]) -> Lowered:
        values, todo = _Values(self.table.weights, {**self.constants, **inputs}), deque(self.block)
        for node in inputs.values():
            node.origin = ()
        while todo:
            try:
                if isinstance(item := todo[0], Loop):
                    return self._break_at_loop(item, tuple(todo)[1:], values)
                inserted = self._lower_item(item, values)
            except NeedsValueError:
                if item is self.block[0]:
                    raise UnsupportedError(f"{_where(item)}: its shape depends on too much data") from None
                following = self.table.stage(
                    self._rest(todo, values), self.results, values.made, self.handed_on
                )
                return _graph_break(following.ref.reads, values, following)
            except (ModelError, LimitError, InputError) as error:
                raise type(error)(f"{_where(item)}: {error}") from error
            todo.popleft()
            todo.extendleft(reversed(inserted))
        ending = _graph_break(self.handed_on, values, None) if self.handed_on else Lowered({})
        outputs = {name: values[name] for name in self.results if name not in self.handed_on}
        return ending._replace(outputs=outputs | ending.outputs)

    def _rest(self, todo: Sequence[Item], values: _Values) -> Block:
        """What is left for the next stage, when the first of `todo` needs a value."""

        def lower(step: Step) -> Block:
            try:
                return self._lower_item(step, values)
            except (ModelError, LimitError, InputError) as error:
                raise type(error)(f"{_where(step)}: {error}") from error

        waits_for_own_count = (todo[0],) in self.table.expansions.values()
        return hoist(tuple(todo), lower) if waits_for_own_count else tuple(todo)

    def _lower_item(self, item: Step | Branch, values: _Values) -> Block:
        """Returns the steps that must follow at once."""
        if isinstance(item, Branch):
            condition = known(values[item.condition])
            if condition.size != 1:
                raise ModelError(f"the condition has {condition.size} elements")
            return item.then if condition.item() else item.otherwise
        results = item.lower(*(values[name] if name else None for name in item.reads))
        if not isinstance(results, Continuation):
            values.define(item.writes, [results] if isinstance(results, Node) else results, item)
            return ()
        names = tuple(f"{'+'.join(item.writes)}#{number}" for number in range(len(results.values)))
        values.define(names, results.values, item)
        if item not in self.table.expansions:
            self.table.expansions[item] = (Step(item.name, item.kind, names, item.writes, results.finish),)
        return self.table.expansions[item]

    def _break_at_loop(self, loop: Loop, rest: Block, values: _Values) -> Lowered:
        # A count that a kernel computes is read back anyway. Once that is done, a plan can hold the loop.
        if loop.trips and not isinstance(values[loop.trips].op, ops.Input):
            known(values[loop.trips])
        body = self.table.stage(loop.body, loop.body_results, values.made, loop.body_results)
        following = self.table.stage(rest, self.results, values.made, self.handed_on)
        captured = (name for name in (*body.ref.reads, *following.ref.reads) if name in values.made)
        return _graph_break((*loop.operands, *captured), values, following, (loop, body))


class _Values:
    def __init__(self, weights: Mapping[str, ops.Constant], given: dict[str, Node]) -> None:
        self.made, self._weights = given, weights
        self._weight_nodes: dict[str, Node] = {}

    def __getitem__(self, name: str) -> Node:
        if name in self.made:
            return self.made[name]
        if name not in self._weight_nodes:
            self._weight_nodes[name] = apply(self._weights[name])
            self._weight_nodes[name].origin = ()
        return self._weight_nodes[name]

    def define(self, names: Sequence[str], nodes: Sequence[Node], item: Item) -> None:
        for name, node in zip(names, nodes, strict=False):
            set_origin(node, (item.name,))
            self.made[name] = node


def _stays_a_recipe(node: Node) -> bool:
    """Small int64 constants are mostly sizes. They are handed on, so that one stage serves any values."""
    return bool(node.key) and not (_is_small_constant(node) and node.dtype == INT64)


def _is_small_constant(node: Node) -> bool:
    return isinstance(node.op, ops.Constant) and node.op.array.size <= MAX_EAGER_FOLD


def _graph_break(
    names: Iterable[str], values: _Values, following: Stage | None, loop: tuple[Loop, Stage] | None = None
) -> Lowered:
    """Ends a graph, and hands on the values that `names` lists."""
    computed, passed, known, handed = {}, {}, {}, {name: values[name] for name in names}
    for name, node in handed.items():
        match node.op:
            case ops.Input(source):
                passed[name] = source
            case ops.Constant(array=array) if _is_small_constant(node):
                known[name] = map_dims(array, expr_of)
            case _:
                computed[name] = node
    graph_break = GraphBreak(
        passed, known, loop and (loop[0].header, loop[1].ref), following.ref if following else None
    )
    stages = {stage.ref.id: stage for stage in (loop and loop[1], following) if stage}
    return Lowered(computed, graph_break, stages, handed)


def break_before(stage: Stage, values: Mapping[str, Node]) -> Lowered:
    """A graph that only hands on what `stage` reads."""
    return _graph_break(stage.ref.reads, _Values(stage.table.weights, dict(values)), stage)


def _where(item: Item) -> str:
    return f"node {item.name!r} ({item.kind})"
