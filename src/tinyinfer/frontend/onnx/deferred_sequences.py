"""Rewrites steps so that only tensors pass between them.

A step that makes a sequence is put off, and lowered as part of each step that reads a tensor from it. What a
loop appends to a sequence becomes one of the loop's tensors.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.frontend.onnx.ops.sequences import Elements, Pieces, joined, no_tensors
from tinyinfer.ir import build
from tinyinfer.ir.graph import Node
from tinyinfer.ir.loops import stacked_as
from tinyinfer.ir.steps import Block, Branch, Carried, Item, Loop, Results, Step

_STARTING = frozenset({"SequenceEmpty", "SequenceConstruct", "SplitToSequence"})
_CHANGING = frozenset({"SequenceInsert", "SequenceErase"})
_READING = frozenset({"SequenceAt", "SequenceLength", "ConcatFromSequence"})
SEQUENCE_OPERATORS = _STARTING | _CHANGING | _READING


def without_sequences(block: Block, results: Sequence[str]) -> Block:
    rewriter = _Rewriter()
    block = rewriter.block(block, results)
    if not rewriter.makers.keys().isdisjoint(results):
        raise UnsupportedError("an input or output of sequence type")
    return block


class _Rewriter:
    def __init__(self) -> None:
        # By a sequence's name. None for one that a loop hands to its body.
        self.makers: dict[str, Step | None] = {}

    def block(self, block: Block, results: Sequence[str] = ()) -> Block:
        return tuple(new for item in block for new in self._rewritten(item, block, results))

    def _rewritten(self, item: Item, block: Block, results: Sequence[str]) -> Block:
        if isinstance(item, Loop):
            return self._loop(item, block, results)
        if isinstance(item, Branch):
            return (replace(item, then=self.block(item.then), otherwise=self.block(item.otherwise)),)
        given = [name in self.makers for name in item.reads]
        takes_one = item.kind in _CHANGING | _READING or (item.kind == "Identity" and given[0])
        if any(given[takes_one:]):
            raise UnsupportedError(f"{item.kind} with a sequence")
        if takes_one and not given[0]:
            raise ModelError(f"node {item.name!r} ({item.kind}): its first input is not a sequence")
        if item.kind in _READING:
            return (self._reading(item),)
        if takes_one or item.kind in _STARTING:
            self.makers.update(dict.fromkeys(item.writes, item))
            return ()
        return (item,)

    def _history(self, name: str) -> tuple[str | None, list[Step]]:
        """The steps that make a sequence, and the loop's sequence that they start from, if they do."""
        steps: list[Step] = []
        while step := self.makers[name]:
            steps.append(step)
            if not step.reads or step.reads[0] not in self.makers:
                return None, steps[::-1]
            name = step.reads[0]
        return name, steps[::-1]

    def _reading(self, reader: Step) -> Step:
        carried, steps = self._history(reader.reads[0])
        if carried:
            raise UnsupportedError(f"{reader.kind} with a sequence that its loop carries")
        return self._as_one([*steps, reader])

    def _as_one(self, steps: Sequence[Step]) -> Step:
        reads = tuple(dict.fromkeys(x for step in steps for x in step.reads if x and x not in self.makers))
        return replace(steps[-1], reads=reads, lower=partial(_lower_in_turn, steps, reads))

    def _loop(self, loop: Loop, block: Block, results: Sequence[str]) -> Block:
        growing = [value for value in loop.carried if value.first in self.makers]
        self.makers.update({value.inside: None for value in growing})
        carried, stacked = [value for value in loop.carried if value not in growing], list(loop.stacked)
        before, body, after = [], list(self.block(loop.body, loop.body_results)), []
        step = partial(Step, loop.name, loop.kind)
        for value in growing:
            appended, whole = self._appended(value, loop), f"{value.last}#whole"
            axis = None if value.last in results else _only_join_axis(value.last, block)
            if axis is None:
                each = step((value.next,), (f"{whole}#each",), partial(joined, axis=0, new_axis=True))
                stack, unpadding = stacked_as(each.writes[0], whole, loop.name, loop.kind)
                stacked.append(stack)
                after.append(unpadding)
            else:  # the tensors may differ in length, so they cannot be stacked
                so_far = Carried(f"{whole}#first", f"{whole}#inside", f"{whole}#next", whole)
                each = step((value.next, so_far.inside), (so_far.next,), partial(_lengthened, axis))
                carried.append(so_far)
                before.append(step((), (so_far.first,), no_tensors))
            body.append(self._as_one([*appended, each]))
            self.makers[value.last] = step((value.first, whole), (value.last,), partial(_extended, axis))
        loop = replace(loop, carried=tuple(carried), stacked=tuple(stacked), body=tuple(body))
        if not self.makers.keys().isdisjoint(loop.body_results):
            raise UnsupportedError(f"{loop.kind} with a sequence among the results of a turn")
        return (*before, loop, *after)

    def _appended(self, value: Carried, loop: Loop) -> list[Step]:
        """The steps of one turn, made to start from an empty sequence."""
        start, steps = self._history(value.next) if value.next in self.makers else (None, [])
        is_by_position = any(
            step.kind == "SequenceErase" or (step.kind == "SequenceInsert" and len(step.reads) > 2)
            for step in steps
        )
        if start != value.inside or is_by_position:
            raise UnsupportedError(f"{loop.kind} with a sequence that it does not only append to")
        return [Step(loop.name, loop.kind, (), (value.inside,), Elements), *steps]


def _lower_in_turn(steps: Sequence[Step], names: Sequence[str], *operands: Node) -> Results:
    values: dict[str, Any] = {"": None, **dict(zip(names, operands, strict=True))}
    for step in steps[:-1]:
        values[step.writes[0]] = step.lower(*(values[name] for name in step.reads))
    return steps[-1].lower(*(values[name] for name in steps[-1].reads))


def _only_join_axis(name: str, block: Block) -> int | None:
    """The axis along which a sequence is concatenated, if nothing else is done with it."""
    axes = {_join_axis(item) for item in block if name in item.reads}
    return axes.pop() if len(axes) == 1 else None


def _join_axis(item: Item) -> int | None:
    if isinstance(item, Step) and item.kind == "ConcatFromSequence" and not item.attributes.get("new_axis"):
        return item.attributes.get("axis")
    return None


def _lengthened(axis: int, appended: Elements, so_far: Node) -> Node:
    return joined(Elements([so_far, *appended.runs]), axis, new_axis=False)


def _extended(axis: int | None, first: Elements, whole: Node) -> Elements:
    """`whole` is concatenated along `axis`, or else [turns, tensors of a turn, ...]."""
    if axis is not None:
        return Elements([*first.runs, whole])
    if whole.rank < 2:  # no turns
        return first
    rows = build.reshape(whole, (whole.shape[0] * whole.shape[1], *whole.shape[2:]))
    return Elements([*first.runs, Pieces(rows, 0)])
