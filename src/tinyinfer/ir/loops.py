"""The steps around a loop."""

from __future__ import annotations

from tinyinfer.ir import build
from tinyinfer.ir.dims import element_count
from tinyinfer.ir.graph import Node
from tinyinfer.ir.known_values import known
from tinyinfer.ir.steps import Block, Carried, Loop, Repeat, Stacked, Step


def stacked_as(each: str, result: str, owner: str, kind: str) -> tuple[Stacked, Step]:
    """A value to stack, and the step after the loop that leaves its stack in `result`."""
    stacked = Stacked(each, f"{result}#stack", f"{result}#shape")
    return stacked, Step(owner, kind, (stacked.stack, stacked.shape), (result,), _unpadded)


def repeated(step: Step, repeat: Repeat, names: tuple[str, ...]) -> Block:
    """The steps for an operator's `Repeat`, whose trips, carried and fixed values have these names."""
    trips, firsts, fixed = names[0], names[1 : 1 + len(repeat.carried)], names[1 + len(repeat.carried) :]
    carried = tuple(Carried(name, f"{name}#inside", f"{name}#next", f"{name}#last") for name in firsts)
    _, insides, nexts, lasts = zip(*carried, strict=True)
    stacks = [f"{firsts[number]}#all" for number in repeat.stacked]
    pairs = [
        stacked_as(nexts[n], stack, step.name, step.kind)
        for n, stack in zip(repeat.stacked, stacks, strict=True)
    ]
    turn = f"{trips}#turn"
    body = (Step(step.name, step.kind, (turn, *insides, *fixed), nexts, repeat.step),)
    return (
        Loop(step.name, step.kind, trips, False, turn, carried, tuple(stacked for stacked, _ in pairs), body),
        *(after for _, after in pairs),
        Step(step.name, step.kind, (*lasts, *stacks, *fixed), step.writes, repeat.finish),
    )


def _unpadded(stack: Node, shape: Node) -> Node:
    own = tuple(known(shape).tolist())
    if stack.shape[1:] == own:
        return stack
    return build.reshape(build.slice_axis(stack, 1, 0, element_count(own)), (stack.shape[0], *own))
