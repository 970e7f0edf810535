"""Cuts a plan's dispatches into submits."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tinyinfer.gpu.conditional_loops import ConditionalLoop
from tinyinfer.gpu.turns import RunOrder
from tinyinfer.ir.expr import Integer
from tinyinfer.plan import Plan, Target

# Windows resets a GPU whose submit takes two seconds. A slow core does this much in a quarter of one.
_FLOPS_OF_A_CORE_IN_A_SUBMIT = 1e10
_FLOPS_IN_A_BYTE = 20  # moving one takes about as long as these
_MAX_LAUNCHES = 4096  # in a submit, however little each does
_LOOP_STEP = 192  # launches; the GPU works on these of a loop while the next are encoded
# Dawn submits a dispatch in 2 microseconds, and a small one runs for 4. So the GPU would run dry if a submit
# held more than two or three times as many as all before it.
_EARLY_STARTS, _MIN_LAST_DISPATCHES = (12, 48, 144, 432), 24
_STEP_STARTS, _MIN_STEPPED_DISPATCHES = (0, 24, 72), 96  # a decoder's token then takes 12% less on an H100


class Submit(NamedTuple):
    dispatches: slice  # where there are loops, of the `RunOrder`
    waits: bool  # for those before it to finish, so that Ctrl-C leaves the rest undone
    uploads: int  # how many more parts of inputs it reads
    loop: ConditionalLoop | None = None  # if they are one turn of such a loop, which submits them itself


def submits_of(
    plan: Plan, order: RunOrder | None, target: Target, value: Callable[[Integer], int], start_early: bool
) -> list[Submit]:
    """With `start_early`, the first are short, so that the GPU works while the rest is submitted."""
    count = len(order.dispatches if order else plan.dispatches)
    waiting = set(submit_starts(plan, order, target, value))
    parts = Counter(int(np.argmax(order.dispatches >= n)) if order else n for n in plan.uploads.values())
    starts = {*waiting, *parts, *(range(0, count - _LOOP_STEP // 2, _LOOP_STEP) if order else ())}
    if start_early and not parts:
        end = min([count, *starts - {0}])
        starts.update(start for start in _EARLY_STARTS if start + _MIN_LAST_DISPATCHES <= end)
    loops = dict(_conditional_loops(plan, order, target, value)) if order else {}
    for start, loop in loops.items():
        end = start + loop.size
        starts = {start, end, *(other for other in starts if not start < other < end)}
    return [
        Submit(slice(start, end), start > 0 and start in waiting, parts[start], loops.get(start))
        for start, end in itertools.pairwise([*sorted(starts), count])
    ]


def _conditional_loops(
    plan: Plan, order: RunOrder, target: Target, value: Callable[[Integer], int]
) -> Iterator[tuple[int, ConditionalLoop]]:
    """Each with its place in `order`."""

    def round_of(turn: RunOrder, turns: int) -> tuple[RunOrder, list[int]]:
        launches = turn.repeated(turns)
        return launches, submit_starts(plan, launches, target, value)

    for start, stop, trips, exit in plan.repeats:
        if exit:
            own = np.flatnonzero((start <= order.dispatches) & (order.dispatches < stop))
            rounds = cache(partial(round_of, RunOrder(order.dispatches[own], order.turns[own])))
            yield int(own[0]), ConditionalLoop(exit, value(trips), len(own), rounds)


def in_steps(submits: list[Submit]) -> list[Submit]:
    """For a short run that is encoded as it goes: the GPU works on each submit while the next is made."""
    count = submits[-1].dispatches.stop
    if count < _MIN_STEPPED_DISPATCHES or any(submit.waits or submit.uploads for submit in submits):
        return submits
    return [Submit(slice(*ends), False, 0) for ends in itertools.pairwise([*_STEP_STARTS, count])]


def submit_starts(
    plan: Plan, order: RunOrder | None, target: Target, value: Callable[[Integer], int]
) -> list[int]:
    """The launch at which each submit must begin, if none is to take too long."""
    starts, most = [0], _FLOPS_OF_A_CORE_IN_A_SUBMIT * target.cores
    if not order and value(plan.flops) + _FLOPS_IN_A_BYTE * value(plan.bytes) <= most:
        return starts
    each = [value(dispatch.flops) + _FLOPS_IN_A_BYTE * value(dispatch.bytes) for dispatch in plan.dispatches]
    work = np.maximum(np.array(each, float), most / _MAX_LAUNCHES)
    before = np.append(0, np.cumsum(work[order.dispatches] if order else work))
    while True:
        fitting = int(np.searchsorted(before, before[starts[-1]] + most, "right")) - 1
        if (start := max(fitting, starts[-1] + 1)) >= len(before) - 1:
            return starts
        starts.append(start)
