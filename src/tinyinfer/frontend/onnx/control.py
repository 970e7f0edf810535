"""If, Loop and Scan, whose attributes are graphs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.ir import build
from tinyinfer.ir.graph import Node, constant, sizes
from tinyinfer.ir.loops import stacked_as
from tinyinfer.ir.model import TensorInfo, computed_as
from tinyinfer.ir.steps import RANDOM_KEY, Block, Branch, Carried, Loop, Stacked, Step, free_names
from tinyinfer.ir.types import BOOL, FLOAT32


class Subgraph(NamedTuple):
    inputs: tuple[str, ...]
    outputs: tuple[TensorInfo, ...]
    block: Block


@dataclass(frozen=True)
class Control:
    """A node, with the graphs among its attributes read."""

    name: str
    number: int | str
    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    opset: int

    def graph(self, attribute: str, inputs: int) -> Subgraph:
        graph = self.attributes.get(attribute)
        if not isinstance(graph, Subgraph) or len(graph.inputs) != inputs:
            raise ModelError(f"it needs a graph {attribute!r} with {inputs} inputs")
        return graph

    def own(self, what: object) -> str:
        return f"node {self.number}#{what}"

    def results(self, count: int) -> list[str]:
        """A name for each of `count` results, whether or not the model reads it."""
        if len(self.outputs) > count:
            raise ModelError(f"it has {len(self.outputs)} outputs, and its graph gives {max(count, 0)}")
        given = [*self.outputs, *[""] * (count - len(self.outputs))]
        return [name or self.own(number) for number, name in enumerate(given)]

    def step(self, reads: Sequence[str], writes: Sequence[str], lower: Callable[..., Any]) -> Step:
        return Step(self.name, self.kind, tuple(reads), tuple(writes), lower)

    def drawing_anew(self, turn: str, body: Block) -> Block:
        """A loop's body, whose random operators get another key in each turn."""
        is_random = RANDOM_KEY in free_names(body)
        return (self.step([RANDOM_KEY, turn], [RANDOM_KEY], _key_of_turn), *body) if is_random else body

    def stack(self, each: TensorInfo, result: str) -> tuple[Stacked, Step]:
        stacked, after = stacked_as(each.name, result, self.name, self.kind)
        shape = [dim if isinstance(dim, int) else 0 for dim in each.shape or ()]
        return stacked._replace(empty=np.zeros((0, *shape), computed_as(each.dtype or FLOAT32))), after


def _if(node: Control) -> Block:
    def ending(attribute: str) -> Block:
        graph = node.graph(attribute, 0)
        return (*graph.block, node.step(_names(graph), node.results(len(graph.outputs)), lambda *x: x))

    if len(node.inputs) != 1:
        raise ModelError("it needs one input, the condition")
    return (Branch(node.name, node.inputs[0], ending("then_branch"), ending("else_branch"), node.outputs),)


def _loop(node: Control) -> Block:
    trips, condition, *firsts = (*node.inputs, "", "")[: max(len(node.inputs), 2)]
    body = node.graph("body", 2 + len(firsts))
    results, count = node.results(len(body.outputs) - 1), len(firsts)
    if len(results) < count:
        raise ModelError(f"it carries {count} values, and its graph gives {len(results)}")
    before = [] if condition else [node.step([], [node.own("true")], lambda: constant(True, BOOL))]
    firsts, lasts = [condition or node.own("true"), *firsts], [node.own("went on"), *results]
    carried = tuple(map(Carried, firsts, body.inputs[1:], _names(body), lasts))
    pairs = list(map(node.stack, body.outputs[1 + count :], results[count:]))
    stacked = tuple(stacked for stacked, _ in pairs)
    steps = node.drawing_anew(body.inputs[0], body.block)
    loop = Loop(node.name, node.kind, trips, bool(condition), body.inputs[0], carried, stacked, steps)
    return (*before, loop, *(after for _, after in pairs))


def _scan(node: Control) -> Block:
    if node.opset < 9:
        return _batched_scan(node)
    body = node.graph("body", len(node.inputs))
    count = len(node.inputs) - node.attributes.get("num_scan_inputs", 0)
    results = node.results(len(body.outputs))
    if not 0 <= count < len(node.inputs) or len(results) < count:
        raise ModelError("num_scan_inputs does not fit its inputs and its graph")

    def axes_and_directions(side: str, total: int) -> list[tuple[int, int]]:
        axes = node.attributes.get(f"scan_{side}_axes", [0] * total)
        directions = node.attributes.get(f"scan_{side}_directions", [0] * total)
        if not len(axes) == len(directions) == total:
            raise ModelError(f"it needs an axis and a direction for each of its {total} scan {side}s")
        return list(zip(axes, directions, strict=True))

    scanned, turn, trips = node.inputs[count:], node.own("turn"), node.own("trips")
    taking = axes_and_directions("input", len(scanned))
    putting = axes_and_directions("output", len(results) - count)
    takes = [
        node.step([x, turn], [inside], partial(_slice_of_turn, *manner))
        for x, inside, manner in zip(scanned, body.inputs[count:], taking, strict=True)
    ]
    pairs = [
        node.stack(each, f"{result}#by turn")
        for each, result in zip(body.outputs[count:], results[count:], strict=True)
    ]
    puts = [
        node.step(after.writes, [result], partial(_arranged, *manner))
        for (_, after), result, manner in zip(pairs, results[count:], putting, strict=True)
    ]
    carried = tuple(map(Carried, node.inputs[:count], body.inputs, _names(body), results))
    stacked = tuple(stacked for stacked, _ in pairs)
    steps = node.drawing_anew(turn, (*takes, *body.block))
    return (
        node.step(scanned, [trips], partial(_common_length, [axis for axis, _ in taking])),
        Loop(node.name, node.kind, trips, False, turn, carried, stacked, steps),
        *(after for _, after in pairs),
        *puts,
    )


def _batched_scan(node: Control) -> Block:
    """In opset 8 every input and output has a batch axis first. That is a scan of scans."""
    lengths, *batches = node.inputs or ("",)
    if lengths:
        raise UnsupportedError("sequence_lens")
    body = node.graph("body", len(batches))
    items = tuple(node.own(f"item {number}") for number in range(len(batches)))
    results = tuple(TensorInfo(node.own(f"result {n}"), x.dtype, None) for n, x in enumerate(body.outputs))
    attributes = {
        "scan_input_directions" if key == "directions" else key: x for key, x in node.attributes.items()
    }
    names = tuple(result.name for result in results)
    inner = _scan(Control(node.name, node.own("inner"), node.kind, items, names, attributes, opset=9))
    over_batch = {"body": Subgraph(items, results, inner), "num_scan_inputs": len(batches)}
    return _scan(replace(node, inputs=tuple(batches), attributes=over_batch, opset=9))


def _common_length(axes: Sequence[int], *scanned: Node) -> Node:
    first, *others = (x.shape[build.normal_axis(axis, x.rank)] for x, axis in zip(scanned, axes, strict=True))
    if any(length != first for length in others):
        raise ModelError("its scan inputs differ in length")
    return sizes(first)


def _key_of_turn(key: Node, turn: Node) -> Node:
    """Its last word is scrambled, so that the turns of an inner loop do not repeat those of another."""
    last = build.slice_axis(key, 0, 3, 1) * 0x9E3779B1 + build.cast(turn + 1, key.dtype)
    return build.concat([build.slice_axis(key, 0, 0, 3), last], 0)


def _slice_of_turn(axis: int, backward: int, x: Node, turn: Node) -> Node:
    return build.gather(x, -1 - turn if backward else turn, build.normal_axis(axis, x.rank))


def _arranged(axis: int, backward: int, stack: Node) -> Node:
    length = stack.shape[0]
    return build.move_axis(build.slice_axis(stack, 0, length - 1, length, -1) if backward else stack, 0, axis)


def _names(graph: Subgraph) -> list[str]:
    return [info.name for info in graph.outputs]


CONTROL: dict[str, Callable[[Control], Block]] = {"If": _if, "Loop": _loop, "Scan": _scan}
