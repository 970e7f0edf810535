"""State: a value that outlives a run. What an output holds at the end of one run, an input holds in the next.

The runtime keeps it in a *store*, which the graph takes as an input and gives as an output, so that `Update`
can write into it in place. A state that grows has room to spare in its store, and a length beside it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, exprs_of, hint
from tinyinfer.ir.graph import Node, sizes
from tinyinfer.ir.known_values import known
from tinyinfer.ir.stages import Stage
from tinyinfer.ir.steps import Step, needed_for
from tinyinfer.ir.types import DType

# A store that has just grown has room for half of its length again, and for as many rows as both allow.
_MAX_SPARE_ROWS = 256
_MAX_SPARE_BYTES = 16 << 20


@dataclass(frozen=True)
class State:
    input: str
    output: str
    dtype: DType
    shape: tuple[int | str | None, ...] | None  # as the model declares the input
    axis: int | None  # along which it grows

    @cached_property
    def feeds(self) -> tuple[str, ...]:
        """The names of its store and, if it grows, of its length."""
        return (f"{self.input}#store", f"{self.input}#length")[: 1 if self.axis is None else 2]

    @cached_property
    def results(self) -> tuple[str, ...]:
        return tuple(f"{name}#next" for name in self.feeds)

    def _read(self, store: Node, length: Node | None = None) -> Node:
        if self.axis is None or length is None:
            return store
        return build.slice_axis(store, self.axis, 0, known(length).item())

    def _write(self, value: Node, store: Node, old_length: Node | None = None) -> tuple[Node, ...]:
        if is_cache := isinstance(value.op, ops.ClearUnused):
            value = value.inputs[1]
        if (axis := self.axis) is None or old_length is None:
            return (value,)
        length, before = value.shape[axis], known(old_length).item()
        if isinstance((whole := sliced_from(value, axis)).op, ops.Update) and whole.inputs[0] is store:
            return whole, sizes(length)
        rows = appended_rows(value, store, axis)
        is_appended = rows is not None and value.inputs[0].shape[axis] == before
        if rows and is_appended and length <= store.shape[axis]:
            return build.update(store, rows, sizes(before), axis), sizes(length)
        spare = (
            _spare_rows(value, axis) if is_appended or before == 0 or (is_cache and length > before) else 0
        )
        return build.pad_axis(value, axis, 0, spare), sizes(length)


def _spare_rows(value: Node, axis: int) -> Dim:
    row = math.prod(hint(size) for n, size in enumerate(value.shape) if n != axis) * value.dtype.itemsize
    return value.shape[axis] // 2 + min(_MAX_SPARE_ROWS, _MAX_SPARE_BYTES // max(row, 1))


def appended_rows(value: Node, store: Node, axis: int) -> Node | None:
    """If `value` is the start of `store` and then some rows, those rows."""
    if value.op != ops.Concat(axis) or len(value.inputs) != 2:
        return None
    old, rows = value.inputs
    return rows if sliced_from(old, axis) is store else None


def sliced_from(value: Node, axis: int) -> Node:
    """The node of which `value` is the first rows, or else `value`."""
    match value.op:
        case ops.Slice(along, start, _, 1) if along == axis and exprs_of([start]) == (0,):
            return value.inputs[0]
    return value


def with_state(stage: Stage, outputs: tuple[str, ...], states: tuple[State, ...]) -> Stage:
    """A model's first stage, which now reads and writes the stores, less what no result needs."""
    reads = (Step(state.input, "state", state.feeds, (state.input,), state._read) for state in states)
    writes = (
        Step(state.input, "state", (state.output, *state.feeds), state.results, state._write)
        for state in states
    )
    results = (*outputs, *(name for state in states for name in state.results))
    lengths = tuple(name for state in states for name in state.results[1:])
    block = needed_for(results, (*reads, *stage.block, *writes))
    return replace(stage, block=block, results=results, handed_on=lengths)
