"""Cuts a plan's dispatches into submits."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from tinyinfer.ir.expr import Integer
from tinyinfer.plan import Plan, Target

# Windows resets a GPU whose submit takes two seconds. A slow core does this much in a quarter of one.
_FLOPS_OF_A_CORE_IN_A_SUBMIT = 1e10
_FLOPS_IN_A_BYTE = 20  # moving one takes about as long as these
_FIRST_DISPATCHES = 12  # they run for about as long as a hundred take to submit
_STEP_STARTS, _MIN_STEPPED_DISPATCHES = (0, 24, 72), 96  # a decoder's token then takes 12% less on an H100


class Submit(NamedTuple):
    dispatches: slice
    waits: bool  # for those before it to finish, so that Ctrl-C leaves the rest undone
    uploads: int  # how many more parts of inputs it reads


def submits_of(
    plan: Plan, target: Target, value: Callable[[Integer], int], start_early: bool
) -> list[Submit]:
    """With `start_early`, the first is short, so that the GPU works while the rest is submitted."""
    count, waiting = len(plan.dispatches), submit_starts(plan, target, value)
    parts = Counter(plan.uploads.values())
    starts = {*waiting, *parts}
    if start_early and not parts and count >= 3 * _FIRST_DISPATCHES:
        starts.add(_FIRST_DISPATCHES)
    return [
        Submit(slice(start, end), start > 0 and start in waiting, parts[start])
        for start, end in itertools.pairwise([*sorted(starts), count])
    ]


def in_steps(submits: list[Submit]) -> list[Submit]:
    """For a short run that is encoded as it goes: the GPU works on each submit while the next is made."""
    count = submits[-1].dispatches.stop
    if count < _MIN_STEPPED_DISPATCHES or any(submit.waits or submit.uploads for submit in submits):
        return submits
    return [Submit(slice(*ends), False, 0) for ends in itertools.pairwise([*_STEP_STARTS, count])]


def submit_starts(plan: Plan, target: Target, value: Callable[[Integer], int]) -> list[int]:
    """The dispatch at which each submit must begin, if none is to take too long."""
    starts, work, most = [0], 0, _FLOPS_OF_A_CORE_IN_A_SUBMIT * target.cores
    if value(plan.flops) + _FLOPS_IN_A_BYTE * value(plan.bytes) <= most:
        return starts
    for number, dispatch in enumerate(plan.dispatches):
        own = value(dispatch.flops) + _FLOPS_IN_A_BYTE * value(dispatch.bytes)
        if work and work + own > most:
            starts.append(number)
            work = 0
        work += own
    return starts
