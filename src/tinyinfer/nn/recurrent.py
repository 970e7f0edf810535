"""RNN, GRU and LSTM: one product for the inputs of all time steps, and then one `Recurrent`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from tinyinfer.ir import build
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import Node, apply, constant, elementwise
from tinyinfer.ir.recurrence import Recurrent, Turn

Activation: TypeAlias = Callable[[Node], Node]


class Cell(NamedTuple):
    """`advance` gives the next states, of which the first is the output. Its activations are those of the
    gates, then of the candidate, then of an LSTM's cell state."""

    kind: str
    gates: int
    advance: Callable[[Turn, Sequence[Activation]], Sequence[Node]]
    settings: str = ""  # tells apart the cells of one kind
    phases: int = 1


class Layer(NamedTuple):
    """Each node has a first axis for the directions. Weights and biases have `hidden` rows for each gate."""

    cell: Cell
    backward: Sequence[bool]
    activations: Sequence[Sequence[Activation]]  # of each direction, or once for all
    settings: str  # tells apart layers whose activations differ
    input_weights: Node  # [directions, gates x hidden, features]
    weights: Node  # [directions, gates x hidden, hidden]
    input_bias: Node
    by_unit: Node | None  # the rest that a cell needs: a GRU's own bias, or an LSTM's three peepholes


def _rnn(turn: Turn, activations: Sequence[Activation]) -> Sequence[Node]:
    return [activations[0](turn.products[0] + turn.given[0][0])]


def _gru(turn: Turn, activations: Sequence[Activation], *, reset_after: bool) -> Sequence[Node]:
    gate, candidate = activations
    given, own = turn.given[0], [x + bias for x, bias in zip(turn.products, turn.given[1], strict=False)]
    update, reset = (gate(given[n] + own[n]) for n in range(2))
    if reset_after:
        return [(1 - update) * candidate(given[2] + reset * own[2]) + update * turn.states[0]]
    # The first phase leaves the reset state to be multiplied, and keeps the output and the update gate.
    multiplied, hidden, kept_update = turn.states
    output = (1 - kept_update) * candidate(given[2] + own[2]) + kept_update * hidden
    return _either(turn.phase < 1, [reset * multiplied, multiplied, update], [output, hidden, kept_update])


def _lstm(turn: Turn, activations: Sequence[Activation], *, coupled: bool, peeps: bool) -> Sequence[Node]:
    (gate, candidate, squash), cell = activations, turn.states[1]
    sums = [own + given for own, given in zip(turn.products, turn.given[0], strict=True)]

    def opening(number: int, cell: Node) -> Node:
        return gate(sums[number] + turn.given[1][number] * cell if peeps else sums[number])

    admit = opening(0, cell)
    cell = (1 - admit if coupled else opening(2, cell)) * cell + admit * candidate(sums[3])
    return opening(1, cell) * squash(cell), cell


RNN_CELL = Cell("RNN", 1, _rnn)


def gru_cell(reset_after: bool) -> Cell:
    """The gates are update, reset and candidate. A reset before the candidate's weights makes one product
    wait for another, so each step then takes two phases."""
    return Cell("GRU", 3, partial(_gru, reset_after=reset_after), phases=1 if reset_after else 2)


def lstm_cell(coupled: bool, peeps: bool) -> Cell:
    """The gates are input, output, forget and candidate. If `coupled`, it forgets as much as it admits."""
    return Cell("LSTM", 4, partial(_lstm, coupled=coupled, peeps=peeps), f"{coupled=}, {peeps=}")


def recurrent(layer: Layer, x: Node, states: Sequence[Node], lengths: Node | None) -> list[Node]:
    """`x` is [time, batch, features], each state [directions, batch, hidden], and `lengths` [batch].

    The results are the outputs, [time, directions, batch, hidden], and each last state.
    """
    cell, steps, (directions, batch, hidden) = layer.cell, x.shape[0], states[0].shape
    if 0 in (steps, batch, hidden):
        shapes = [(steps, directions, batch, hidden), *(state.shape for state in states)]
        return [build.full(shape, 0, x.dtype) for shape in shapes]
    gates = 1 if cell.gates == 1 else 4  # so that a thread's four columns are whole units

    def columns(rows: Node, count: int = cell.gates, padded: int = gates) -> Node:
        """[directions, any, hidden x padded], with the gates of a unit side by side."""
        by_gate = build.reshape(rows, (directions, count, hidden, rows.shape[2] if rows.rank > 2 else 1))
        by_unit = build.pad_axis(build.transpose(by_gate, (0, 3, 2, 1)), 3, 0, padded - count)
        return build.flatten_from(by_unit, 2)

    def by_direction(sequence: Node) -> Node:
        """[directions, time, ...], in the order that each takes its steps."""
        each = [_reversed(sequence) if is_backward else sequence for is_backward in layer.backward]
        return build.concat([build.with_rank(own, sequence.rank + 1) for own in each], 0)

    rows = build.reshape(by_direction(x), (directions, steps * batch, x.shape[2]))
    projected = build.matmul(rows, columns(layer.input_weights)) + columns(layer.input_bias)
    given = [build.move_axis(build.reshape(projected, (directions, steps, batch, hidden, gates)), 1, 0)]
    if layer.by_unit:
        given.append(build.reshape(columns(layer.by_unit, 3, 4), (1, directions, 1, hidden, 4)))
    is_inside = lengths and build.reshape(build.iota(steps), (steps, 1)) < lengths
    if is_inside:
        mask = build.move_axis(by_direction(is_inside), 1, 0)
        given.append(build.reshape(mask, (steps, directions, batch, 1, 1)))

    carried = [*states] * 3 if cell.phases > 1 else states
    first = build.concat([build.with_rank(build.widened(state), 4) for state in carried], 0)
    weights = columns(layer.weights)
    # Every step reads the weights, so their order is worth a copy.
    weights = weights if weights.key else elementwise("copy", weights)
    settings = repr((cell.settings, layer.settings, bool(is_inside)))
    advance = partial(_next_states, cell, layer.activations, bool(is_inside))
    op = Recurrent(cell.kind, settings, gates, cell.phases, advance)
    history = apply(op, weights, first, *given)
    # A recipe must be plain data, which a cell is not.
    history = build.cast(constant(value_of(history)) if history.key else history, x.dtype)
    history = build.slice_axis(history, 0, cell.phases - 1, steps, cell.phases)

    each = (build.slice_axis(build.slice_axis(history, 1, 0, 1), 2, n, 1) for n in range(directions))
    ordered = [_reversed(own) if back else own for own, back in zip(each, layer.backward, strict=True)]
    outputs = build.reshape(build.concat(ordered, 2), (steps, directions, batch, hidden))
    last = build.slice_axis(history, 0, steps - 1, 1)
    lasts = [build.reshape(build.slice_axis(last, 1, n, 1), x.shape) for n, x in enumerate(states)]
    if not (lengths and is_inside):
        return [outputs, *lasts]
    has_steps = build.reshape(lengths, (batch, 1)) > 0
    outputs = build.where(build.reshape(is_inside, (steps, 1, batch, 1)), outputs, 0)
    return [outputs, *(build.where(has_steps, state, 0) for state in lasts)]


def _next_states(
    cell: Cell, activations: Sequence[Sequence[Activation]], is_masked: bool, turn: Turn
) -> Sequence[Node]:
    """Past its length a sequence keeps its states, so a backward pass begins in effect at its last step."""
    states = cell.advance(turn, activations[0])
    if len(activations) > 1:
        states = _either(turn.direction < 1, states, cell.advance(turn, activations[1]))
    return _either(turn.given[-1][0], states, turn.states) if is_masked else states


def _either(condition: Node, if_true: Sequence[Node], if_false: Sequence[Node]) -> list[Node]:
    return [build.where(condition, *pair) for pair in zip(if_true, if_false, strict=True)]


def _reversed(x: Node) -> Node:
    return build.slice_axis(x, 0, x.shape[0] - 1, x.shape[0], -1)
