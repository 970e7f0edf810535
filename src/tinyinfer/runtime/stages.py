"""Runs a model that is cut into stages, and the loops between them. Values stay where they were made."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

import numpy as np

from tinyinfer.errors import ModelError, too_many_turns
from tinyinfer.ir.expr import evaluate
from tinyinfer.ir.model import Model
from tinyinfer.ir.stages import GraphBreak, StageRef
from tinyinfer.ir.steps import LoopHeader
from tinyinfer.ir.types import INT64, Array, map_dims
from tinyinfer.runtime.feeds import Feed
from tinyinfer.runtime.specialization import Sizes, Specializer


class Outcome(NamedTuple):
    """What one stage gave."""

    results: dict[str, Feed]
    graph_break: GraphBreak | None
    successors: Mapping[str, Specializer]  # by id, the stages that `graph_break` names
    sizes: Mapping[str, int]


class FirstStages:
    """A model's first stage, for each choice of outputs that some plan is kept for."""

    def __init__(self, model: Model, symbolic: bool) -> None:
        self._model, self._symbolic, self._whole = model, symbolic, Specializer.of(model, symbolic)
        self._all = tuple(dict.fromkeys(info.name for info in model.outputs))
        self._partial: WeakValueDictionary[tuple[str, ...], Specializer] = WeakValueDictionary()

    def giving(self, outputs: tuple[str, ...] | None) -> Specializer:
        if outputs is None or outputs == self._all:
            return self._whole
        if (stage := self._partial.get(outputs)) is None:
            self._partial[outputs] = stage = Specializer.of(self._model.giving(outputs), self._symbolic)
        return stage


class Stack(Protocol):
    def append(self, row: Feed) -> None: ...

    def whole(self) -> Feed: ...


class Backend(Protocol):
    max_trips: int

    def run_stage(self, stage: Specializer, feeds: Mapping[str, Feed], owned: Collection[Feed]) -> Outcome:
        """Nothing but `feeds` refers to those in `owned`, so the stage may write into them."""

    def new_stack(self, expected_rows: int) -> Stack: ...

    def hold(self, value: Feed) -> Feed:
        """`value`, in a form that is cheap to read many times."""


def finish(
    backend: Backend, outcome: Outcome, feeds: Mapping[str, Feed], owned: Collection[Feed] = ()
) -> dict[str, Feed]:
    """The results of the last stage, given the outcome of the first."""
    while graph_break := outcome.graph_break:
        values = outcome.results | {name: feeds[source] for name, source in graph_break.passed.items()}
        values |= {name: _worked_out(array, outcome.sizes) for name, array in graph_break.known.items()}
        if graph_break.loop:
            values |= _repeat(backend, *graph_break.loop, outcome.successors, values)
        if not graph_break.following:
            return values
        feeds = {name: values[name] for name in graph_break.following.reads}
        outcome = backend.run_stage(outcome.successors[graph_break.following.id], feeds, owned)
    return outcome.results


def _repeat(
    backend: Backend,
    loop: LoopHeader,
    body: StageRef,
    stages: Mapping[str, Specializer],
    values: dict[str, Feed],
) -> dict[str, Feed]:
    """Nothing is read back, unless a kernel computes the condition."""
    where, limit = f"node {loop.name!r} ({loop.kind})", backend.max_trips
    trips = _only_element(values[loop.trips], f"{where}: the trip count") if loop.trips else None
    too_long = too_many_turns(loop.name, loop.kind, limit)
    if not loop.is_conditional and (trips is None or trips > limit):
        raise too_long
    inside = {name: backend.hold(values[name]) for name in body.reads if name in values}
    carried = [_as_data(values[value.first]) for value in loop.carried]
    stacks = [backend.new_stack(trips if trips and not loop.is_conditional else 1) for _ in loop.stacked]
    rows: list[Feed] = []
    owned: list[Feed] = []  # the carried values that the last turn made
    for turn in itertools.count() if trips is None else range(trips):
        if loop.is_conditional and not _only_element(carried[0], f"{where}: the condition"):
            break
        if turn == limit:
            raise too_long
        inside |= {value.inside: x for value, x in zip(loop.carried, carried, strict=True)}
        inside[loop.turn] = np.array(turn, INT64)
        feeds = {name: inside[name] for name in body.reads}
        results = finish(backend, backend.run_stage(stages[body.id], feeds, owned), feeds, owned)
        carried = [_as_data(results[value.next]) for value in loop.carried]
        given = set(map(id, feeds.values()))
        owned = [x for x in carried if id(x) not in given]
        earlier, rows = rows, [results[value.each] for value in loop.stacked]
        if any((a.shape, a.dtype) != (b.shape, b.dtype) for a, b in zip(earlier, rows, strict=False)):
            raise ModelError(f"{where}: a value that it stacks changes its shape from turn to turn")
        for stack, row in zip(stacks, rows, strict=True):
            stack.append(row)

    made = {value.last: x for value, x in zip(loop.carried, carried, strict=True)}
    for number, (value, stack) in enumerate(zip(loop.stacked, stacks, strict=True)):
        made[value.stack] = stack.whole() if rows else value.empty
        shape = (made[value.stack].shape[0], *rows[number].shape) if rows else value.empty.shape
        made[value.shape] = np.array(shape, INT64).view(Sizes)
    return made


def _only_element(value: Feed, what: str) -> int:
    if value.size != 1:
        raise ModelError(f"{what} has {value.size} elements")
    return int(np.asarray(value).item())


def _as_data(value: Feed) -> Feed:
    """A counter must not be baked into the body's kernels."""
    return np.asarray(value) if isinstance(value, Sizes) else value


def _worked_out(array: Array, sizes: Mapping[str, int]) -> Array:
    if array.dtype == object:
        array = map_dims(array, lambda dim: evaluate(dim, sizes)).astype(INT64)
    return array.view(Sizes) if array.dtype == INT64 else array
