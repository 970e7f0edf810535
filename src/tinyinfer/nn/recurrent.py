"""RNN, GRU and LSTM: one product for the inputs of all time steps, then one step that is replayed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tinyinfer.ir import build
from tinyinfer.ir.graph import Node, sizes
from tinyinfer.ir.steps import Repeat

Activation = Callable[[Node], Node]
# From a `Turn` and the states to the next states. The first is the output.
Cell = Callable[..., Sequence[Node]]


class Direction(NamedTuple):
    """One pass over the sequences. Weights and biases have `hidden` columns for each gate."""

    is_backward: bool
    input_weights: Node  # [features, gates x hidden]
    weights: Node  # [hidden, gates x hidden]
    input_bias: Node
    bias: Node
    peepholes: Node  # [3 x hidden]
    states: Sequence[Node]  # before the first step, each [batch, hidden]
    activations: Sequence[Activation]  # of the gates; then of the candidate; then of an LSTM's cell state


class Turn(NamedTuple):
    """What one direction's cell is given in one time step."""

    from_input: Node
    weights: Node
    bias: Node
    peepholes: Node
    activations: Sequence[Activation]


def rnn_cell(turn: Turn, hidden: Node) -> Sequence[Node]:
    return [turn.activations[0](build.matmul(hidden, turn.weights) + turn.bias + turn.from_input)]


def gru_cell(turn: Turn, hidden: Node, *, reset_after: bool) -> Sequence[Node]:
    """The gates are update, reset and candidate. The reset is before or after the candidate's weights."""
    gate, candidate = turn.activations
    given, own = gates(turn.from_input, 3), gates(build.matmul(hidden, turn.weights) + turn.bias, 3)
    update, reset = (gate(given[n] + own[n]) for n in range(2))
    if reset_after:
        remembered = reset * own[2]
    else:
        remembered = build.matmul(reset * hidden, gates(turn.weights, 3)[2]) + gates(turn.bias, 3)[2]
    return [(1 - update) * candidate(given[2] + remembered) + update * hidden]


def lstm_cell(turn: Turn, hidden: Node, cell: Node, *, coupled: bool = False) -> Sequence[Node]:
    """The gates are input, output, forget and candidate. If `coupled`, it forgets as much as it admits."""
    gate, candidate, squash = turn.activations
    admit, show, keep, new = gates(build.matmul(hidden, turn.weights) + turn.bias + turn.from_input, 4)
    admit_peep, show_peep, keep_peep = gates(turn.peepholes, 3)
    admit = gate(admit + admit_peep * cell)
    keep = 1 - admit if coupled else gate(keep + keep_peep * cell)
    cell = keep * cell + admit * candidate(new)
    return gate(show + show_peep * cell) * squash(cell), cell


def gates(x: Node, count: int) -> list[Node]:
    width = x.shape[-1] // count
    return [build.slice_axis(x, x.rank - 1, number * width, width) for number in range(count)]


def recurrent(cell: Cell, x: Node, lengths: Node, directions: Sequence[Direction], time_axis: int) -> Repeat:
    """`x` is [time, batch, features], and `lengths` has one element, or one for each sequence.

    The results are the outputs [time, directions, batch, hidden] and each last state [directions, batch,
    hidden]. With a `time_axis` of 1, the batch comes first in all of these.
    """
    x, states = build.move_axis(x, time_axis, 0), len(directions[0].states)
    carried = [state for direction in directions for state in direction.states]
    fixed = [build.reshape(lengths, (lengths.size, 1))]
    for each in directions:
        product = build.matmul(_reversed(x, lengths) if each.is_backward else x, each.input_weights)
        fixed += [product + each.input_bias, each.weights, each.bias, each.peepholes]
    step = partial(_step, cell, [each.activations for each in directions], states)
    finish = partial(_finish, [each.is_backward for each in directions], time_axis, states)
    return Repeat(sizes(x.shape[0]), carried, fixed, range(0, len(carried), states), step, finish)


def _step(
    cell: Cell, by_direction: Sequence[Sequence[Activation]], states: int, time: Node, *values: Node
) -> list[Node]:
    carried, (lengths, *fixed) = values[: states * len(by_direction)], values[states * len(by_direction) :]
    results = []
    for number, functions in enumerate(by_direction):
        from_input, weights, bias, peepholes = fixed[4 * number : 4 * number + 4]
        turn = Turn(build.gather(from_input, time, 0, is_trusted=True), weights, bias, peepholes, functions)
        old = carried[states * number : states * (number + 1)]
        results += [
            build.where(time < lengths, new, kept) for new, kept in zip(cell(turn, *old), old, strict=True)
        ]
    return results


def _finish(backward: Sequence[bool], time_axis: int, states: int, *values: Node) -> list[Node]:
    directions = len(backward)
    lasts, stacks = values[: states * directions], values[states * directions : (states + 1) * directions]
    lengths = values[(states + 1) * directions]
    steps, (batch, hidden) = stacks[0].shape[0], lasts[0].shape
    is_inside = build.reshape(build.iota(steps), (steps, 1, 1)) < lengths
    outputs = []
    for stack, is_backward in zip(stacks, backward, strict=True):
        ordered = _reversed(stack, build.reshape(lengths, [lengths.size])) if is_backward else stack
        outputs.append(build.reshape(build.where(is_inside, ordered, 0), (steps, 1, batch, hidden)))
    finals = [build.reshape(build.where(lengths > 0, last, 0), (1, batch, hidden)) for last in lasts]
    return [
        build.move_axis(build.concat(outputs, 1), 2, 0 if time_axis else 2),
        *(build.move_axis(build.concat(finals[state::states], 0), 0, time_axis) for state in range(states)),
    ]


def _reversed(x: Node, lengths: Node) -> Node:
    """[time, batch, features], with each sequence turned round within its own length."""
    steps, batch, features = x.shape
    time = build.maximum(lengths - 1 - build.reshape(build.iota(steps), (steps, 1)), 0)
    return build.gather(build.reshape(x, (steps * batch, features)), time * batch + build.iota(batch), 0)
