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
    """For each launch of a run, the number of its dispatch, and the turn of the innermost loop around it."""

    dispatches: Array
    turns: Array

    def launches(self, each: Sequence[Launch], span: slice) -> list[Launch]:
        """Those in `span`, given one for `each` dispatch."""
        pairs = zip(self.dispatches[span].tolist(), (self.turns[span] * TURN_BYTES).tolist(), strict=True)
        return [
            Launch._make((*each[number][:-1], (offset,))) if each[number].offsets else each[number]
            for number, offset in pairs
        ]


def run_order(plan: Plan, value: Callable[[Integer], int]) -> RunOrder:
    def spelled_out(start: int, stop: int, repeats: Sequence[Repeat]) -> Array:
        """Two rows. A turn of -1 is left for the loop around these dispatches to fill in."""
        pieces = []
        while repeats:
            outer, *rest = repeats
            inner = [other for other in rest if other.start < outer.stop]
            body, trips = spelled_out(outer.start, outer.stop, inner), value(outer.trips)
            turns = np.tile(body, trips)
            np.copyto(turns[1], np.arange(trips, dtype=np.int32).repeat(body.shape[1]), where=turns[1] < 0)
            pieces += [spelled_out(start, outer.start, ()), turns]
            start, repeats = outer.stop, rest[len(inner) :]
        return np.hstack([*pieces, np.array([range(start, stop), [-1] * (stop - start)], np.int32)])

    return RunOrder(*spelled_out(0, len(plan.dispatches), plan.repeats))


def turn_table(size: int) -> Array:
    """`size` bytes, with the int64 n at byte n x `TURN_BYTES`."""
    table = np.zeros((size // TURN_BYTES, TURN_BYTES // 8), np.int64)
    table[:, 0] = np.arange(len(table))
    return table
