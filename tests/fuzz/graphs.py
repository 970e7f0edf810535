"""Random ONNX graphs, the same for the same seed.

A graph grows by one *move* at a time: a function that adds a node or a few on earlier values. What is worth
testing is how the compiler joins them, so moves favour views, broadcasts, ragged sizes and shared values.
The first axis of the first input, wherever it ends up, may change from run to run.

Moves that jump (comparisons, roundings) take only values that are exact, or rounding would decide the result.
"""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

OPEN = "n"  # the dimension that varies
_LENGTHS = (1, 2, 3, 4, 5, 7, 8, 12, 16, 33)
_MAX_ELEMENTS = 20_000  # for each item along the open dimension


class Value(NamedTuple):
    name: str
    shape: tuple
    is_exact: bool = False


class Unfit(Exception):
    """The move does not suit the value that it drew."""


class Builder:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.weights, self.inputs, self.values = [], [], [], []

    def choice(self, options):
        if not len(options):
            raise Unfit
        return options[self.random.integers(len(options))]

    def between(self, lowest, highest):
        return int(self.random.integers(lowest, highest + 1))

    def fixed_axis(self, x):
        return self.choice([axis for axis, length in enumerate(x.shape) if length != OPEN])

    def input(self, shape):
        self.inputs.append(Value(f"input{len(self.inputs)}", tuple(shape), True))
        return self.inputs[-1]

    def constant(self, array, dtype=None):
        array = np.asarray(array, dtype)
        self.weights.append(numpy_helper.from_array(array, f"weight{len(self.weights)}"))
        return Value(self.weights[-1].name, array.shape, True)

    def weight(self, *shape, scale=1.0):
        return self.constant(self.random.standard_normal(shape) * scale, np.float32)

    def partner(self, x):
        """Something that broadcasts to `x`: an earlier value, a new input or a weight."""
        if self.between(0, 1):
            return self.choice([value for value in self.values if value.shape == x.shape])
        shape = [self.choice([length, length, 1]) for length in x.shape[self.between(0, len(x.shape)) :]]
        return self.input(shape) if OPEN in shape or not self.between(0, 3) else self.weight(*shape)

    def add(self, operator, operands, shape, is_exact=False, **attributes):
        if shape.count(OPEN) > 1 or np.prod([length for length in shape if length != OPEN]) > _MAX_ELEMENTS:
            raise Unfit
        names = [
            x.name if isinstance(x, Value) else "" if x is None else self.constant(x, np.int64).name
            for x in operands
        ]
        self.nodes.append(helper.make_node(operator, names, [f"value{len(self.nodes)}"], **attributes))
        return Value(self.nodes[-1].output[0], tuple(shape), is_exact)


def replaced(shape, axis, *lengths):
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def unary(b, x):
    name = b.choice(["Relu", "Neg", "Abs", "Tanh", "Sigmoid", "Erf", "Softplus", "LeakyRelu", "Elu", "Gelu"])
    return b.add(name, [x], x.shape, x.is_exact and name in ("Relu", "Neg", "Abs"))


def binary(b, x):
    return b.add(
        b.choice(["Add", "Sub", "Mul", "Max", "Min"]), [x, b.partner(x)][:: b.choice([1, -1])], x.shape
    )


def select(b, x):
    left = b.choice([value for value in b.values if value.shape == x.shape and value.is_exact])
    return b.add("Where", [b.add("Less", [left, b.weight()], x.shape), x, b.partner(x)], x.shape)


def through_integers(b, x):
    if not x.is_exact:
        raise Unfit
    dtype = b.choice([np.int8, np.int32, np.int64])
    whole = b.add(
        "Cast", [b.add("Add", [x, x], x.shape)], x.shape, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    )
    whole = b.add(
        b.choice(["Add", "Mul", "Div", "Mod"]), [whole, b.constant(b.choice([-3, 2]), dtype)], x.shape
    )
    return b.add("Cast", [whole], x.shape, to=TensorProto.FLOAT)


def transpose(b, x):
    order = [int(axis) for axis in b.random.permutation(len(x.shape))]
    return b.add("Transpose", [x], [x.shape[axis] for axis in order], x.is_exact, perm=order)


def reshape(b, x):
    axis = b.fixed_axis(x)
    length, shape = x.shape[axis], x.shape
    if axis and shape[axis - 1] != OPEN and b.between(0, 1):
        length, shape, axis = length * shape[axis - 1], replaced(shape, axis), axis - 1
    factor = b.choice([factor for factor in range(1, length + 1) if length % factor == 0])
    shape = replaced(
        shape, axis, *([length] if len(shape) > 3 or b.between(0, 1) else [factor, length // factor])
    )
    return b.add("Reshape", [x, [-1 if dim == OPEN else dim for dim in shape]], shape, x.is_exact)


def cut(b, x):
    axis, step = b.between(0, len(x.shape) - 1), b.choice([1, 1, 2, 3, -1, -2])
    if (length := x.shape[axis]) == OPEN:
        return b.add("Slice", [x, [-1], [-(2**62)], [axis], [-1]], x.shape, x.is_exact)
    start = b.between(0, length - 1)
    count = len(range(length)[start::step])
    end = 2**62 if step > 0 else -(2**62)
    return b.add("Slice", [x, [start], [end], [axis], [step]], replaced(x.shape, axis, count), x.is_exact)


def pad(b, x):
    axis, mode = b.fixed_axis(x), b.choice(["constant", "constant", "edge", "reflect", "wrap"])
    pads = [b.between(0, 3 if mode == "constant" else min(3, x.shape[axis] - 1)) for _ in range(2)]
    shape = replaced(x.shape, axis, x.shape[axis] + sum(pads))
    return b.add(
        "Pad", [x, pads, b.weight() if b.between(0, 1) else None, [axis]], shape, x.is_exact, mode=mode
    )


def concat(b, x):
    axis = b.fixed_axis(x)
    fitting = [
        v
        for v in b.values
        if len(v.shape) == len(x.shape) and replaced(v.shape, axis) == replaced(x.shape, axis)
    ]
    parts = [x, *(b.choice([v for v in fitting if v.shape[axis] != OPEN]) for _ in range(b.between(1, 4)))]
    shape = replaced(x.shape, axis, sum(part.shape[axis] for part in parts))
    return b.add("Concat", parts, shape, all(part.is_exact for part in parts), axis=axis)


def gather(b, x):
    axis = b.fixed_axis(x)
    indices = b.random.integers(-x.shape[axis], x.shape[axis], b.choice(_LENGTHS))
    return b.add("Gather", [x, indices], replaced(x.shape, axis, len(indices)), x.is_exact, axis=axis)


def tile(b, x):
    axis, times = b.fixed_axis(x), b.between(2, 3)
    repeats = replaced((1,) * len(x.shape), axis, times)
    return b.add("Tile", [x, repeats], replaced(x.shape, axis, x.shape[axis] * times), x.is_exact)


def reduce(b, x):
    axes = sorted({b.between(0, len(x.shape) - 1) for _ in range(2)})
    name = b.choice(["ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceLogSumExp"])
    y = b.add(name, [x, axes], [1 if axis in axes else length for axis, length in enumerate(x.shape)])
    return b.add("Add", [x, y], x.shape) if b.between(0, 1) else y


def along_an_axis(b, x):
    axis, name = b.between(0, len(x.shape) - 1), b.choice(["Softmax", "LogSoftmax", "CumSum"])
    return (
        b.add(name, [x, axis], x.shape, reverse=b.between(0, 1))
        if name == "CumSum"
        else b.add(name, [x], x.shape, axis=axis)
    )


def normalize(b, x):
    if x.shape[-1] == OPEN:
        raise Unfit
    return b.add(
        "LayerNormalization", [x, b.weight(x.shape[-1]), b.weight(x.shape[-1])], x.shape, epsilon=0.1
    )


def dense(b, x):
    if (depth := x.shape[-1]) == OPEN:
        raise Unfit
    width = b.choice(_LENGTHS)
    y = b.add("MatMul", [x, b.weight(depth, width, scale=depth**-0.5)], (*x.shape[:-1], width))
    return b.add(b.choice(["Add", "Mul"]), [y, b.weight(width)], y.shape) if b.between(0, 1) else y


def attention(b, x):
    if len(x.shape) < 2:
        raise Unfit
    keys, values = (b.choice([value for value in b.values if value.shape == x.shape]) for _ in range(2))
    order = [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2]
    # The scores may have the open dimension twice, so they go by no shape.
    scores = b.add("MatMul", [b.add("Tanh", [x], x.shape), b.add("Transpose", [keys], (), perm=order)], ())
    weights = b.add("Softmax", [b.add("Mul", [scores, b.constant(0.1, np.float32)], ())], ())
    return b.add("MatMul", [weights, values], x.shape)


def _windows(b, x):
    if not 3 <= len(x.shape) <= 4 or OPEN in x.shape[1:]:
        raise Unfit
    kernel = [b.between(1, min(3, length)) for length in x.shape[2:]]
    strides, pads = [b.between(1, 2) for _ in kernel], [b.between(0, size - 1) for size in kernel * 2]
    padding = np.add(pads[: len(kernel)], pads[len(kernel) :])
    places = ((x.shape[2:] + padding - kernel) // strides + 1).tolist()
    spread = ((np.array(x.shape[2:]) - 1) * strides + kernel - padding).tolist()
    return {"kernel_shape": kernel, "strides": strides, "pads": pads}, places, spread


def convolve(b, x, gain=1.0, bias=1.0):
    geometry, places, spread = _windows(b, x)
    (batch, channels, *_), kernel = x.shape, geometry["kernel_shape"]
    groups = b.choice([1, 1, channels, 2 - channels % 2])
    filters, scale = groups * b.between(1, 4), gain * (channels // groups * np.prod(kernel)) ** -0.5
    if min(spread) > 0 and not b.between(0, 2):
        weight = b.weight(channels, filters // groups, *kernel, scale=scale)
        return b.add(
            "ConvTranspose",
            [x, weight, b.weight(filters, scale=bias)],
            (batch, filters, *spread),
            group=groups,
            **geometry,
        )
    weight = b.weight(filters, channels // groups, *kernel, scale=scale)
    return b.add(
        "Conv",
        [x, weight, b.weight(filters, scale=bias)],
        (batch, filters, *places),
        group=groups,
        **geometry,
    )


def pool(b, x):
    geometry, places, _ = _windows(b, x)
    return b.add(b.choice(["MaxPool", "AveragePool"]), [x], (*x.shape[:2], *places), **geometry)


def resize(b, x):
    if len(x.shape) != 4 or OPEN in x.shape[2:]:
        raise Unfit
    scales = [b.choice([0.5, 1, 1.5, 2] if length % 2 == 0 else [1, 2, 4]) for length in x.shape[2:]]
    shape = (*x.shape[:2], *(int(length * scale) for length, scale in zip(x.shape[2:], scales, strict=True)))
    mode = "linear" if 1.5 in scales else b.choice(["nearest", "linear"])
    return b.add("Resize", [x, None, b.constant([1, 1, *scales], np.float32)], shape, mode=mode)


def out_of_range(b, x):
    """A few linear steps at scales that half precision cannot hold, and then back to an ordinary one."""
    scale = 1.0
    for _ in range(b.between(2, 4)):
        gain = 10.0 ** b.between(-9, 9) / scale if b.between(0, 1) else 1.0
        match b.between(0, 3):
            case 0:
                x = b.add("Mul", [x, b.constant(gain, np.float32)], x.shape)
            case 1 if x.shape[-1] != OPEN:
                depth, width = x.shape[-1], b.choice(_LENGTHS)
                weight = b.weight(depth, width, scale=gain * depth**-0.5)
                x = b.add("MatMul", [x, weight], (*x.shape[:-1], width))
            case 2:
                x = convolve(b, x, gain, scale * gain)
            case _:
                x, gain = b.choice([transpose, reshape, gather, pool])(b, x), 1.0
        scale *= gain
    if x.shape[-1] == OPEN or b.between(0, 1):
        return b.add("Div", [x, b.constant(scale, np.float32)], x.shape)
    return b.add("LayerNormalization", [x, b.weight(x.shape[-1])], x.shape, epsilon=0.1 * scale**2)


MOVES = (
    *(unary, binary, binary, select, through_integers),
    *(transpose, transpose, reshape, reshape, cut, pad, concat, gather, tile),
    *(reduce, along_an_axis, normalize, dense, dense, attention, convolve, convolve, pool, resize),
)


def random_model(seed, moves=8, half=False):
    """A model, and a function from the open dimension's length to inputs for it. `half` adds wild scales."""
    b, offered = Builder(seed), MOVES + (out_of_range,) * 8 * half
    b.values.append(b.input([OPEN, *(b.choice(_LENGTHS) for _ in range(b.choice([1, 2, 2, 3, 3])))]))
    while len(b.values) <= moves:
        nodes, inputs = len(b.nodes), len(b.inputs)
        try:
            b.values.append(b.choice(offered)(b, b.choice(b.values[-2:] if b.between(0, 3) else b.values)))
        except Unfit:
            del b.nodes[nodes:], b.inputs[inputs:]
    read = {name for node in b.nodes for name in node.input}
    outputs = [value for value in b.values[1:] if value.name not in read or not b.between(0, 7)]
    inputs, outputs = (
        [helper.make_tensor_value_info(x.name, TensorProto.FLOAT, x.shape) for x in side]
        for side in (b.inputs, outputs)
    )
    graph = helper.make_graph(b.nodes, f"seed{seed}", inputs, outputs, b.weights)

    def feeds(length):
        random = np.random.default_rng([seed, length])
        shapes = {x.name: [length if dim == OPEN else dim for dim in x.shape] for x in b.inputs}
        return {name: np.asarray(random.standard_normal(shape), np.float32) for name, shape in shapes.items()}

    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]), feeds
