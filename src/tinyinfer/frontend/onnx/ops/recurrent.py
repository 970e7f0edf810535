"""RNN, GRU and LSTM."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.activations import activation_named
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.graph import Node
from tinyinfer.nn.coordinates import below, clamp
from tinyinfer.nn.recurrent import RNN_CELL, Activation, Cell, Layer, gru_cell, lstm_cell, recurrent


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
) -> list[Node]:
    backward = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    if weights.shape[0] != len(backward):
        raise ModelError(f"the weights {weights.type} do not fit the direction {direction}")
    x, count = build.move_axis(x, layout, 0), len(backward)
    (steps, batch, _), (_, width, hidden) = x.shape, weights.shape
    names = [name.decode(errors="replace") for name in activations] or [*defaults] * count
    if len(names) < len(defaults) * count:
        raise ModelError(f"it needs {len(defaults)} activations for each direction, not {len(names)} in all")
    functions = _functions(names, activation_alpha, activation_beta)
    by_direction = [functions[n * len(defaults) : (n + 1) * len(defaults)] for n in range(count)]
    if clip is not None:  # it bounds the gates and the candidate, and not an LSTM's cell state
        for own in by_direction:
            own[:2] = [partial(_clipped, function, clip) for function in own[:2]]
    are_alike = names[: len(defaults)] * count == names and not (activation_alpha or activation_beta)

    biases = build.reshape(bias or build.full((count, 2 * width), 0, x.dtype), (count, 2 * width))
    input_bias, own_bias = (build.slice_axis(biases, 1, start, width) for start in (0, width))
    # A GRU's reset gate scales its own bias. The other cells only add theirs.
    input_bias, by_unit = (input_bias, own_bias) if cell.kind == "GRU" else (input_bias + own_bias, peepholes)
    settings = repr((names, [*activation_alpha], [*activation_beta], clip))
    own_functions = by_direction[:1] if are_alike else by_direction
    described = Layer(cell, backward, own_functions, settings, input_weights, weights, input_bias, by_unit)
    shape = (count, batch, hidden)
    first = [
        build.reshape(build.move_axis(state, layout, 0), shape) if state else build.full(shape, 0, x.dtype)
        for state in states
    ]
    lengths = lengths and build.reshape(below(lengths, steps + 1), [batch])
    outputs, *lasts = recurrent(described, x, first, lengths)
    return [build.move_axis(outputs, 2, 0 if layout else 2), *(build.move_axis(y, 0, layout) for y in lasts)]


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
) -> list[Node]:
    return layer(RNN_CELL, ["tanh"], x, w, r, b, lengths, [h], None, **shared)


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
) -> list[Node]:
    cell = gru_cell(reset_after=bool(linear_before_reset))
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
) -> list[Node]:
    cell = lstm_cell(coupled=bool(input_forget), peeps=peepholes is not None)
    return layer(cell, ["sigmoid", "tanh", "tanh"], x, w, r, b, lengths, [h, c], peepholes, **shared)
