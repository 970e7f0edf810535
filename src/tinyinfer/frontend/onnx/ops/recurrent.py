"""RNN, GRU and LSTM: one product for the inputs of all time steps, then one step that is replayed."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.activations import activation_named
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.dims import Dim
from tinyinfer.ir.graph import Node, sizes
from tinyinfer.ir.steps import Repeat
from tinyinfer.nn.coordinates import below

Direction = Literal["forward", "reverse", "bidirectional"]
Activation = Callable[[Node], Node]
Floats = Sequence[float]


@dataclass(frozen=True)
class _Turn:
    """What one direction's cell is given in one time step. Weights are [hidden, gates x hidden]."""

    from_input: Node
    weights: Node
    bias: Node
    peepholes: Node
    functions: Sequence[Activation]
    clip: float | None

    def activated(self, number: int, x: Node) -> Node:
        clipped = x if self.clip is None else build.minimum(build.maximum(x, -self.clip), self.clip)
        return self.functions[number](clipped)


# From a _Turn and the states to the next states. The first is the output.
Cell = Callable[..., Sequence[Node]]


def _gates(x: Node, count: int) -> list[Node]:
    width = x.shape[-1] // count
    return [build.slice_axis(x, x.rank - 1, number * width, width) for number in range(count)]


def _rnn_cell(turn: _Turn, hidden: Node) -> Sequence[Node]:
    return [turn.activated(0, build.matmul(hidden, turn.weights) + turn.bias + turn.from_input)]


def _gru_cell(linear_before_reset: int, turn: _Turn, hidden: Node) -> Sequence[Node]:
    given, own = _gates(turn.from_input, 3), _gates(build.matmul(hidden, turn.weights) + turn.bias, 3)
    update, reset = (turn.activated(0, given[n] + own[n]) for n in range(2))
    if linear_before_reset:
        remembered = reset * own[2]
    else:
        remembered = build.matmul(reset * hidden, _gates(turn.weights, 3)[2]) + _gates(turn.bias, 3)[2]
    return [(1 - update) * turn.activated(1, given[2] + remembered) + update * hidden]


def _lstm_cell(input_forget: int, turn: _Turn, hidden: Node, cell: Node) -> Sequence[Node]:
    admit, show, keep, new = _gates(build.matmul(hidden, turn.weights) + turn.bias + turn.from_input, 4)
    admit_peep, show_peep, keep_peep = _gates(turn.peepholes, 3)
    admit = turn.activated(0, admit + admit_peep * cell)
    keep = 1 - admit if input_forget else turn.activated(0, keep + keep_peep * cell)
    cell = keep * cell + admit * turn.activated(1, new)
    return turn.activated(0, show + show_peep * cell) * turn.functions[2](cell), cell


def recurrent(
    cell: Cell,
    defaults: Sequence[str],
    x: Node,
    input_weights: Node,
    weights: Node,
    bias: Node | None,
    lengths: Node | None,
    states: Sequence[Node | None],
    peepholes: Node | None,
    *,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
    activations: Sequence[bytes] = (),
    clip: float | None = None,
    direction: Direction = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> Repeat:
    backward = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    if weights.shape[0] != len(backward):
        raise ModelError(f"the weights {weights.type} do not fit the direction {direction}")
    x = build.move_axis(x, layout, 0)
    (steps, batch, _), (_, width, hidden) = x.shape, weights.shape
    lengths = build.reshape(below(lengths, steps + 1), [batch]) if lengths else sizes([steps])
    names = [name.decode(errors="replace") for name in activations] or [*defaults] * len(backward)
    functions = _functions(names, activation_alpha, activation_beta)

    def of(number: int, given: Node | None, *shape: Dim, axis: int = 0) -> Node:
        if given is None:
            return build.full(shape, 0, x.dtype)
        return build.reshape(build.slice_axis(given, axis, number, 1), shape)

    carried, fixed = [], [build.reshape(lengths, (lengths.size, 1))]
    for number, is_backward in enumerate(backward):
        input_bias, own_bias = _gates(of(number, bias, 2 * width), 2)
        matrices = [build.transpose(of(number, w, *w.shape[1:]), (1, 0)) for w in (input_weights, weights)]
        from_input = build.matmul(_reversed(x, lengths) if is_backward else x, matrices[0]) + input_bias
        fixed += [from_input, matrices[1], own_bias, of(number, peepholes, 3 * hidden)]
        carried += [of(number, state, batch, hidden, axis=layout) for state in states]
    by_direction = [
        functions[start : start + len(defaults)]
        for start in range(0, len(defaults) * len(backward), len(defaults))
    ]
    step, finish = (
        partial(_step, cell, by_direction, clip, len(states)),
        partial(_finish, backward, layout, len(states)),
    )
    return Repeat(sizes(steps), carried, fixed, range(0, len(carried), len(states)), step, finish)


def _step(
    cell: Cell,
    by_direction: Sequence[Sequence[Activation]],
    clip: float | None,
    states: int,
    time: Node,
    *values: Node,
) -> list[Node]:
    carried, (lengths, *fixed) = values[: states * len(by_direction)], values[states * len(by_direction) :]
    results = []
    for number, functions in enumerate(by_direction):
        from_input, weights, bias, peepholes = fixed[4 * number : 4 * number + 4]
        turn = _Turn(
            build.gather(from_input, time, 0, is_trusted=True), weights, bias, peepholes, functions, clip
        )
        old = carried[states * number : states * (number + 1)]
        results += [
            build.where(time < lengths, new, kept) for new, kept in zip(cell(turn, *old), old, strict=True)
        ]
    return results


def _finish(backward: Sequence[bool], layout: int, states: int, *values: Node) -> list[Node]:
    directions = len(backward)
    lasts, stacks = values[: states * directions], values[states * directions : (states + 1) * directions]
    lengths = values[(states + 1) * directions]
    steps, (batch, hidden) = stacks[0].shape[0], lasts[0].shape
    is_inside = build.reshape(build.iota(steps), (steps, 1, 1)) < lengths
    outputs = []
    for stack, is_backward in zip(stacks, backward, strict=True):
        ordered = _reversed(stack, build.reshape(lengths, [lengths.size])) if is_backward else stack
        outputs.append(build.reshape(build.where(is_inside, ordered, 0), (steps, 1, batch, hidden)))
    finals = [
        build.concat(
            [
                build.reshape(build.where(lengths > 0, last, 0), (1, batch, hidden))
                for last in lasts[state::states]
            ],
            0,
        )
        for state in range(states)
    ]
    return [
        build.move_axis(build.concat(outputs, 1), 2, 0 if layout else 2),
        *(build.move_axis(y, 0, layout) for y in finals),
    ]


def _reversed(x: Node, lengths: Node) -> Node:
    """[time, batch, features], with each sequence turned round within its own length."""
    steps, batch, features = x.shape
    time = build.maximum(lengths - 1 - build.reshape(build.iota(steps), (steps, 1)), 0)
    return build.gather(build.reshape(x, (steps * batch, features)), time * batch + build.iota(batch), 0)


def _functions(names: Sequence[str], alphas: Floats, betas: Floats) -> list[Activation]:
    lists = {"alpha": iter(alphas), "beta": iter(betas)}
    functions: list[Activation] = []
    for name in names:
        function, parameters = activation_named(name)
        functions.append(
            partial(
                function,
                **{key: value for key in parameters for value in itertools.islice(lists.get(key, ()), 1)},
            )
        )
    return functions


@operator("RNN", max_outputs=2, attributes_of=recurrent)
def rnn(
    x: Node,
    w: Node,
    r: Node,
    b: Node | None = None,
    lengths: Node | None = None,
    h: Node | None = None,
    **shared: Any,
) -> Repeat:
    return recurrent(_rnn_cell, ["tanh"], x, w, r, b, lengths, [h], None, **shared)


@operator("GRU", max_outputs=2, attributes_of=recurrent)
def gru(
    x: Node,
    w: Node,
    r: Node,
    b: Node | None = None,
    lengths: Node | None = None,
    h: Node | None = None,
    *,
    linear_before_reset: int = 0,
    **shared: Any,
) -> Repeat:
    return recurrent(
        partial(_gru_cell, linear_before_reset), ["sigmoid", "tanh"], x, w, r, b, lengths, [h], None, **shared
    )


@operator("LSTM", max_outputs=3, attributes_of=recurrent)
def lstm(
    x: Node,
    w: Node,
    r: Node,
    b: Node | None = None,
    lengths: Node | None = None,
    h: Node | None = None,
    c: Node | None = None,
    peepholes: Node | None = None,
    *,
    input_forget: int = 0,
    **shared: Any,
) -> Repeat:
    return recurrent(
        partial(_lstm_cell, input_forget),
        ["sigmoid", "tanh", "tanh"],
        x,
        w,
        r,
        b,
        lengths,
        [h, c],
        peepholes,
        **shared,
    )
