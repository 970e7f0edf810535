"""RNN, GRU and LSTM."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.activations import activation_named
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.dims import Dim
from tinyinfer.ir.graph import Node, sizes
from tinyinfer.ir.steps import Repeat
from tinyinfer.nn.coordinates import below, clamp
from tinyinfer.nn.recurrent import (
    Activation,
    Cell,
    Direction,
    gates,
    gru_cell,
    lstm_cell,
    recurrent,
    rnn_cell,
)


def layer(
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
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[bytes] = (),
    clip: float | None = None,
    direction: Literal["forward", "reverse", "bidirectional"] = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> Repeat:
    backward = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    if weights.shape[0] != len(backward):
        raise ModelError(f"the weights {weights.type} do not fit the direction {direction}")
    (steps, batch, _), (_, width, hidden) = build.move_axis(x, layout, 0).shape, weights.shape
    lengths = build.reshape(below(lengths, steps + 1), [batch]) if lengths else sizes([steps])
    names = [name.decode(errors="replace") for name in activations] or [*defaults] * len(backward)
    if len(names) < len(defaults) * len(backward):
        raise ModelError(f"it needs {len(defaults)} activations for each direction, not {len(names)} in all")
    functions = _functions(names, activation_alpha, activation_beta)

    def of(number: int, given: Node | None, *shape: Dim, axis: int = 0) -> Node:
        if given is None:
            return build.full(shape, 0, x.dtype)
        return build.reshape(build.slice_axis(given, axis, number, 1), shape)

    directions = []
    for number, is_backward in enumerate(backward):
        from_x = build.transpose(of(number, input_weights, *input_weights.shape[1:]), (1, 0))
        from_h = build.transpose(of(number, weights, *weights.shape[1:]), (1, 0))
        (x_bias, h_bias), peeps = gates(of(number, bias, 2 * width), 2), of(number, peepholes, 3 * hidden)
        first = [of(number, state, batch, hidden, axis=layout) for state in states]
        own = functions[number * len(defaults) : (number + 1) * len(defaults)]
        if clip is not None:  # it bounds the gates and the candidate, and not an LSTM's cell state
            own[:2] = [partial(_clipped, function, clip) for function in own[:2]]
        directions.append(Direction(is_backward, from_x, from_h, x_bias, h_bias, peeps, first, own))
    return recurrent(cell, x, lengths, directions, time_axis=layout)


def _clipped(function: Activation, limit: float, x: Node) -> Node:
    return function(clamp(x, -limit, limit))


def _functions(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> list[Activation]:
    lists = {"alpha": iter(alphas), "beta": iter(betas)}
    functions: list[Activation] = []
    for name in names:
        function, parameters = activation_named(name)
        given = {key: value for key in parameters for value in itertools.islice(lists.get(key, ()), 1)}
        functions.append(partial(function, **given))
    return functions


@operator("RNN", max_outputs=2, attributes_of=[layer])
def rnn(
    x: Node,
    w: Node,
    r: Node,
    b: Node | None = None,
    lengths: Node | None = None,
    h: Node | None = None,
    **shared: Any,
) -> Repeat:
    return layer(rnn_cell, ["tanh"], x, w, r, b, lengths, [h], None, **shared)


@operator("GRU", max_outputs=2, attributes_of=[layer])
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
    cell = partial(gru_cell, reset_after=bool(linear_before_reset))
    return layer(cell, ["sigmoid", "tanh"], x, w, r, b, lengths, [h], None, **shared)


@operator("LSTM", max_outputs=3, attributes_of=[layer])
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
    cell = partial(lstm_cell, coupled=bool(input_forget))
    return layer(cell, ["sigmoid", "tanh", "tanh"], x, w, r, b, lengths, [h, c], peepholes, **shared)
