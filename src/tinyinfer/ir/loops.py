"""The steps around a loop."""

from __future__ import annotations

from tinyinfer.ir import build
from tinyinfer.ir.dims import element_count
from tinyinfer.ir.graph import Node
from tinyinfer.ir.known_values import known
from tinyinfer.ir.steps import Stacked, Step


def stacked_as(each: str, result: str, owner: str, kind: str) -> tuple[Stacked, Step]:
    """A value to stack, and the step after the loop that leaves its stack in `result`."""
    stacked = Stacked(each, f"{result}#stack", f"{result}#shape")
    return stacked, Step(owner, kind, (stacked.stack, stacked.shape), (result,), _unpadded)


def _unpadded(stack: Node, shape: Node) -> Node:
    turns, *own = known(shape).tolist()
    stack = build.slice_axis(stack, 0, 0, turns)
    if stack.shape[1:] == tuple(own):
        return stack
    return build.reshape(build.slice_axis(stack, 1, 0, element_count(own)), (turns, *own))
