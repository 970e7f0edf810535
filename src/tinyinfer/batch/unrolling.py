"""Lowers a whole model, its loops included, to one graph, for analyses that must see all of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NoReturn

from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import Graph, Node, apply, constant, sizes
from tinyinfer.ir.known_values import known
from tinyinfer.ir.model import Model
from tinyinfer.ir.stages import Stage
from tinyinfer.ir.steps import LoopHeader, NeedsValueError
from tinyinfer.ir.types import TensorType

MAX_TURNS = 512  # of all loops together; each takes about a millisecond to lower


class UnrollError(Exception):
    """No one graph holds for all values of the inputs, or it would be too long."""


def unrolled(model: Model, types: Mapping[str, TensorType]) -> Graph:
    if model.is_random:
        raise UnrollError("it draws random numbers")
    inputs = {name: apply(ops.Input(name, type, _unknown)) for name, type in types.items()}
    try:
        return Graph(inputs, _Unroller(inputs).results(model, inputs))
    except NeedsValueError:
        raise UnrollError("a shape, a branch or a loop in it depends on the data") from None


def _unknown() -> NoReturn:
    raise NeedsValueError


class _Unroller:
    """Follows the stages as `runtime.stages` does, with nodes in place of arrays."""

    def __init__(self, inputs: Mapping[str, Node]) -> None:
        self._inputs, self._turns = inputs, 0

    def results(self, stage: Model | Stage, feeds: Mapping[str, Node]) -> dict[str, Node]:
        while True:
            values, graph_break, stages, _ = stage.lower(feeds)
            if not graph_break:
                return values
            values |= {name: self._inputs[source] for name, source in graph_break.passed.items()}
            values |= {name: constant(array) for name, array in graph_break.known.items()}
            if not (following := graph_break.following):
                return values
            if not graph_break.loop:
                raise NeedsValueError
            loop, body = graph_break.loop
            values |= self._repeat(loop, stages[body.id], values)
            stage, feeds = stages[following.id], {name: values[name] for name in following.reads}

    def _repeat(self, loop: LoopHeader, body: Stage, values: dict[str, Node]) -> dict[str, Node]:
        trips = known(values[loop.trips]).item() if loop.trips else MAX_TURNS + 1
        carried = [values[value.first] for value in loop.carried]
        turns: list[dict[str, Node]] = []
        while len(turns) < trips and (not loop.is_conditional or known(carried[0]).item()):
            self._turns += 1
            if self._turns > MAX_TURNS:
                raise UnrollError(f"its loops take more than {MAX_TURNS} turns")
            inside = values | {value.inside: x for value, x in zip(loop.carried, carried, strict=True)}
            inside[loop.turn] = sizes(len(turns))
            turns.append(self.results(body, {name: inside[name] for name in body.ref.reads}))
            carried = [turns[-1][value.next] for value in loop.carried]
        made = {value.last: x for value, x in zip(loop.carried, carried, strict=True)}
        for value in loop.stacked:
            rows = [build.with_rank(turn[value.each], turn[value.each].rank + 1) for turn in turns]
            made[value.stack] = build.concat(rows, 0) if rows else constant(value.empty)
            made[value.shape] = sizes(made[value.stack].shape)
        return made
