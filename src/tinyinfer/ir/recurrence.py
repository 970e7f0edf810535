"""The primitive behind RNN, GRU and LSTM."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from tinyinfer.errors import ModelError
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import expr_of, is_one
from tinyinfer.ir.evaluate import evaluate
from tinyinfer.ir.graph import Graph, Node, placeholder
from tinyinfer.ir.guards import Trips
from tinyinfer.ir.types import FLOAT32, INT32, Array, TensorType


class Turn(NamedTuple):
    """What a cell is given. Each node broadcasts to [directions, batch, hidden]."""

    products: Sequence[Node]  # of the first state and each gate's weights
    states: Sequence[Node]
    given: Sequence[Sequence[Node]]  # for each further operand, this step's items along its last axis
    direction: Node
    phase: Node


Cell: TypeAlias = Callable[[Turn], Sequence[Node]]  # gives the next states, by elementwise work alone


@dataclass(frozen=True)
class Recurrent(ops.Op):
    """The states after each turn, in float32: [steps x phases, states, directions, batch, hidden].

    Its operands are the weights, [directions, hidden, hidden x gates] with the gates of a unit side by side;
    the first states; and then values that broadcast to [steps, directions, batch, hidden, any], of which the
    first has all the steps. A turn multiplies the first state by the weights, and calls `cell`.
    """

    kind: str  # the operator's name
    settings: str  # equal kinds and settings mean equal cells
    gates: int  # 1 or 4, and no fewer than the states
    phases: int  # turns in a step
    cell: Cell = field(compare=False, repr=False)

    def infer(self, weights: TensorType, first: TensorType, *given: TensorType) -> TensorType:
        _, directions, _, hidden = first.shape
        if weights.shape != (directions, hidden, hidden * self.gates):
            raise ModelError(f"the weights {weights} do not fit the states {first}")
        return TensorType(FLOAT32, (given[0].shape[0] * self.phases, *first.shape))

    def evaluate(self, weights: Array, first: Array, *given: Array) -> Array:
        operands = [placeholder("", x.dtype, x.shape) for x in (first, *given)]
        known, turn = dict(zip(operands, (first, *given), strict=True)), placeholder("turn", INT32, ())
        products = [placeholder("", FLOAT32, first.shape[1:]) for _ in range(self.gates)]
        states = self.next_states(turn, products, operands[0], operands[1:])
        result = np.empty((len(given[0]) * self.phases, *first.shape), FLOAT32)
        weights = np.ascontiguousarray(weights, FLOAT32)
        for number, row in enumerate(result):
            product = known[operands[0]][0] @ weights
            known |= {node: product[..., gate :: self.gates] for gate, node in enumerate(products)}
            row[:] = evaluate(states, known | {turn: np.array(number, INT32)})
            known[operands[0]] = row
        return result

    def next_states(
        self, turn: Node, products: Sequence[Node], previous: Node, given: Sequence[Node]
    ) -> Sequence[Node]:
        step = turn / self.phases if self.phases > 1 else turn
        rows = (_items(x, 0)[0] if is_one(x.shape[0]) else build.gather(x, step, 0, True) for x in given)
        direction = build.reshape(build.iota(previous.shape[1]), (previous.shape[1], 1, 1))
        by_item = [_items(build.widened(row), 3) for row in rows]
        return self.cell(Turn(products, _items(previous, 0), by_item, direction, turn - step * self.phases))


def trips_in(graph: Graph) -> tuple[Trips, ...]:
    return tuple(
        Trips("".join((node.origin or ())[-1:]), node.op.kind, expr_of(node.inputs[2].shape[0]))
        for node in graph.nodes
        if isinstance(node.op, Recurrent)
    )


def _items(x: Node, axis: int) -> list[Node]:
    shape = (*x.shape[:axis], *x.shape[axis + 1 :])
    return [build.reshape(build.slice_axis(x, axis, n, 1), shape) for n in range(x.shape[axis])]
