"""Spells out a plan's loops. A kernel learns its turn from where its binding of the *turn table* starts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tinyinfer.gpu.driver import Launch
from tinyinfer.ir.expr import Integer
from tinyinfer.ir.types import Array
from tinyinfer.plan import TURN_BYTES, Plan, Repeat


class RunOrder(NamedTuple):
    """For each launch, the number of its dispatch, and the turn of the innermost loop around it or -1."""

    dispatches: Array
    turns: Array

    def repeated(self, trips: int) -> RunOrder:
        """The launches that have no turn yet get those of this loop."""
        turns, own = np.tile(self.turns, trips), np.arange(trips, dtype=np.int32).repeat(len(self.turns))
        return RunOrder(np.tile(self.dispatches, trips), np.where(turns < 0, own, turns))

    def launches(self, each: Sequence[Launch], span: slice) -> list[Launch]:
        """Those in `span`, given one for `each` dispatch."""
        pairs = zip(self.dispatches[span].tolist(), (self.turns[span] * TURN_BYTES).tolist(), strict=True)
        return [
            Launch._make((*each[number][:-1], (offset,))) if each[number].offsets else each[number]
            for number, offset in pairs
        ]


def run_order(plan: Plan, value: Callable[[Integer], int], past_exits: bool = False) -> RunOrder:
    """A loop with an exit is listed once, with no turn, unless it goes `past_exits`."""

    def spelled_out(start: int, stop: int, repeats: Sequence[Repeat]) -> RunOrder:
        pieces = []
        while repeats:
            outer, *rest = repeats
            inner = [other for other in rest if other.start < outer.stop]
            body = spelled_out(outer.start, outer.stop, inner)
            turns = body if outer.exit and not past_exits else body.repeated(value(outer.trips))
            pieces += [spelled_out(start, outer.start, ()), turns]
            start, repeats = outer.stop, rest[len(inner) :]
        pieces.append(RunOrder(np.arange(start, stop, dtype=np.int32), np.full(stop - start, -1, np.int32)))
        return RunOrder(*map(np.concatenate, zip(*pieces, strict=True)))

    return spelled_out(0, len(plan.dispatches), plan.repeats)


def turn_table(size: int, first: int = 0) -> Array:
    """`size` bytes, with the int64 `first` + n at byte n x `TURN_BYTES`."""
    table = np.zeros((size // TURN_BYTES, TURN_BYTES // 8), np.int64)
    table[:, 0] = np.arange(first, first + len(table))
    return table
