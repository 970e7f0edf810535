"""Lets one graph break serve several operators whose results' shapes depend on data.

Indexing with a mask is a `NonZero`, and a model may do it many times with masks that are all known at once.
Their counts are then computed before the break, and read back together.
"""

from __future__ import annotations

from collections.abc import Callable

from tinyinfer.ir.steps import Block, Item, NeedsValueError, Step, needed_for


def hoist(block: Block, lower: Callable[[Step], Block]) -> Block:
    """What is left of `block`, whose first step waits for a count, once others of its kind have theirs too.

    `lower` lowers a step, and gives the steps that must follow it.
    """
    waiting, free = {*block[0].writes}, list[Item]()
    for item in block[1:]:
        if isinstance(item, Step) and waiting.isdisjoint(filter(None, item.reads)):
            free.append(item)
        else:
            waiting.update(item.writes)
    alike = [name for item in free if item.kind == block[0].kind for name in item.writes]
    left: dict[Item, Block] = {}
    for step in needed_for(alike, tuple(free)):
        assert isinstance(step, Step)
        try:
            left[step] = lower(step) if waiting.isdisjoint(filter(None, step.reads)) else (step,)
        except NeedsValueError:
            left[step] = (step,)
        if left[step]:
            waiting.update(step.writes)
    return tuple(each for item in block for each in left.get(item, (item,)))
