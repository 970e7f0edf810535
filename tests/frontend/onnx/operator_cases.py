"""One line for each case of each ONNX operator. To cover a new operator, add a line.

`Case(operator, *operands, **attributes)`. An array is an input of the model; `fixed(array)`, a list or a
number is a weight; None leaves an optional input out.
"""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.onnx_models import floats as f


@dataclass
class fixed:
    array: np.ndarray


class Case:
    def __init__(self, operator, *operands, opset=22, outputs=1, **attributes):
        self.operator, self.feeds, names, weights = operator, {}, [], []
        for index, operand in enumerate(operands):
            names.append("" if operand is None else f"x{index}")
            if isinstance(operand, np.ndarray):
                self.feeds[names[-1]] = operand
            elif operand is not None:
                weights.append(numpy_helper.from_array(_weight(operand), names[-1]))
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
            for name, x in self.feeds.items()
        ]
        domain, _, kind = operator.rpartition(".")
        results = [f"y{index}" for index in range(outputs)]
        node = helper.make_node(kind, names, results, domain=domain, **attributes)
        untyped = [helper.make_empty_tensor_value_info(name) for name in results]
        graph = helper.make_graph([node], operator, inputs, untyped, weights)
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid(domain or "com.microsoft", 1)]
        self.model = helper.make_model(graph, ir_version=10, opset_imports=opsets)


def _weight(operand):
    if isinstance(operand, fixed):
        return operand.array
    array = np.array(operand)
    return array.astype(np.int64 if not array.size else np.float32 if array.dtype == float else array.dtype)


def w(*shape):
    return fixed(f(*shape, seed=1))


def ints(*shape, low=-9, high=10, dtype=np.int64):
    return np.asarray(np.random.default_rng([high, *shape]).integers(low, high, shape), dtype)


def of(dtype, *values):
    return np.array(values, dtype)


X, Y, IMAGE = f(3, 5, 7) * 2, f(5, 1, seed=2), f(2, 4, 9, 7)
POSITIVE, UNIT, MASK, ROW_MASK = abs(X) + 0.1, np.tanh(X / 4), X > 0, f(7) > 0
SPECIAL = of("f4", 0, -1.5, np.inf, -np.inf, np.nan, 2)
HALVES = of("f4", -2.5, -1.5, -0.5, 0, 0.5, 1.5, 2.5, 2.4)
LARGE = of("i8", 2**40 + 3, -(2**53) - 1, 7, -7, 2**62)
DIVISORS = of("i8", 3, 2**33 + 1, -2, 2, -5)
BIG_HALVES = np.full((1, 2, 4, 4), 6000, np.float16)  # their sum overflows float16
VARIANCE = fixed(abs(f(4)) + 0.1)

CASES = [
    # Elementwise
    *(Case(name, X) for name in ("Abs", "Asinh", "Atan", "Cos", "Cosh", "Erf", "Exp", "Neg")),
    *(Case(name, X) for name in ("Sigmoid", "Sin", "Sinh", "Tanh")),
    *(Case(name, UNIT) for name in ("Acos", "Asin", "Atanh", "Tan")),
    *(Case(name, POSITIVE) for name in ("Log", "Reciprocal", "Sqrt")),
    *(Case(name, HALVES) for name in ("Ceil", "Floor", "Round", "Sign")),
    *(Case(name, X, Y) for name in ("Add", "Sub", "Mul", "Div")),
    *(
        Case(name, ints(3, 7), ints(7))
        for name in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")
    ),
    *(Case(name, X, Y, f(7)) for name in ("Sum", "Mean", "Min", "Max")),
    *(Case(name, MASK, ROW_MASK) for name in ("And", "Or", "Xor")),
    *(Case(name, LARGE, DIVISORS) for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Add", "Div", "Mod")),
    *(Case(name, of("f4", -1, 0, 1e-9, 1, 1.5, np.nan)) for name in ("Acos", "Asin")),
    Case("Acosh", POSITIVE + 1),
    Case("Not", MASK),
    Case("BitwiseNot", ints(7, low=0, dtype="u1")),
    Case("IsNaN", SPECIAL),
    Case("IsInf", SPECIAL),
    Case("IsInf", SPECIAL, detect_negative=0),
    Case("Less", SPECIAL, 0.0),
    Case("Add", f(), f(seed=1)),
    Case("Add", f(0, 3), f(3)),
    Case("Mul", X.astype("f2"), Y.astype("f2")),
    Case("Sum", X),
    Case("Mod", X, Y, fmod=1),
    Case("Mod", ints(5, dtype="i4"), of("i4", 3, -3, 2, -2, 4), fmod=1),
    Case("Pow", POSITIVE, Y),
    Case("Pow", X, 3),
    Case("Pow", ints(7), of("f4", 2)),
    Case("Clip", X, -1.0, 0.5),
    Case("Clip", X, None, np.array(0.5, "f4")),
    Case("Clip", X, min=-1.0, max=1.0, opset=10),
    Case("Where", ROW_MASK, X, Y),
    Case("Cast", X, to=TensorProto.INT64),
    Case("Cast", X, to=TensorProto.FLOAT16),
    Case("Cast", HALVES, to=TensorProto.BOOL),
    Case("Cast", LARGE, to=TensorProto.FLOAT),
    Case("Cast", ints(7, low=-999, high=999, dtype="i4"), to=TensorProto.INT8),
    Case("CastLike", X, ints(1, dtype="i4")),
    # Activations
    *(Case(name, X) for name in ("Relu", "Selu", "HardSwish", "Softplus", "Softsign", "Mish", "Gelu")),
    *(Case(name, X, alpha=0.7) for name in ("LeakyRelu", "ThresholdedRelu", "Elu", "Celu")),
    Case("Swish", X, alpha=0.7, opset=24),
    Case("HardSigmoid", X, alpha=0.3, beta=0.6),
    Case("PRelu", X, w(5, 1)),
    Case("Gelu", X, approximate="tanh"),
    Case("Softplus", X * 100),
    Case("Softmax", X * 100),
    Case("Softmax", X, axis=1),
    Case("Softmax", X, opset=11),
    Case("LogSoftmax", X, axis=0),
    Case("LogSoftmax", X, axis=1, opset=11),
    # Constants
    Case("Constant", value=numpy_helper.from_array(X)),
    Case("Constant", value_ints=[1, -2]),
    Case("Constant", value_float=0.0),
    Case("ConstantOfShape", [9, 11]),
    Case("ConstantOfShape", of("i8", 2, 3), value=numpy_helper.from_array(of("i4", 7))),
    Case("Shape", X),
    Case("Shape", X, start=-2, end=9),
    Case("Size", X),
    Case("Range", 100, -3, -1),
    Case("Range", np.array(0.5, "f4"), 4.0, 0.75),
    Case("Range", 5, 2, 1),
    Case("Identity", X),
    Case("Dropout", X, 0.5, outputs=2),
    Case("Dropout", X, ratio=0.5, opset=10),
    # Indexing
    Case("Slice", X, [1, -5], [2**63 - 1, -1], [0, 2]),
    Case("Slice", X, [-1, 0], [-(2**63), 9], [-1, 1], [-2, 3]),
    Case("Slice", X, [2], [1]),
    Case("Slice", X, starts=[0, 1], ends=[2, -1], opset=9),
    Case("Gather", X, ints(2, 4, low=-5, high=5), axis=1),
    Case("Gather", X, -1, axis=2),
    Case("Gather", fixed(LARGE), ints(4, low=0, high=5, dtype="i4")),
    Case("GatherElements", X, ints(3, 4, 6, low=-5, high=5), axis=1),
    Case("GatherND", X, ints(4, 2, low=-3, high=3)),
    Case("GatherND", X, ints(3, 2, 1, low=0, high=5), batch_dims=1),
    Case("Trilu", X),
    Case("Trilu", X, np.array(-1), upper=0),
    Case("Pad", X, [0, 1, 2, 1, 0, 3], 1.5),
    Case("Pad", X, [-1, 2, 1, -3], np.array(9, "f4"), [1, -1]),
    *(Case("Pad", X, [0, 2, 1, 1, 0, 3], mode=mode) for mode in ("reflect", "edge", "wrap")),
    Case("Pad", X, pads=[0, 0, 1, 0, 1, 0], value=2.0, opset=10),
    # Matrix products
    Case("MatMul", X, w(7, 6)),
    Case("MatMul", f(2, 1, 5, 7), f(3, 7, 4)),
    Case("MatMul", f(5), X),
    Case("MatMul", X, f(7)),
    Case("MatMul", ints(3, 7), ints(7, 2)),
    Case("Gemm", f(3, 7), w(5, 7), w(5), transB=1),
    Case("Gemm", f(7, 3), f(7, 5), f(3, 1), transA=1, alpha=0.5, beta=2.0),
    # Normalization
    Case("BatchNormalization", IMAGE, w(4), fixed(f(4)), fixed(f(4, seed=2)), VARIANCE, epsilon=0.01),
    Case("InstanceNormalization", IMAGE, w(4), f(4)),
    Case("GroupNormalization", IMAGE, w(4), f(4), num_groups=2),
    Case("LayerNormalization", X, w(7), f(7)),
    Case("LayerNormalization", X, w(5, 7), axis=1, outputs=3),
    Case("RMSNormalization", X, w(7), opset=23),
    Case("LpNormalization", X * MASK[:, :1], axis=1),
    Case("LpNormalization", X, p=1),
    # Reductions
    *(Case(f"Reduce{name}", X, [0, -1]) for name in ("Sum", "Mean", "Min", "Max", "L1", "L2", "SumSquare")),
    *(Case(f"Reduce{name}", POSITIVE, [1], keepdims=0) for name in ("Prod", "LogSum", "LogSumExp")),
    Case("ReduceLogSumExp", X * 100, [2]),
    Case("ReduceLogSumExp", np.zeros((256, 256), "f2")),
    Case("ReduceL2", BIG_HALVES),
    Case("ReduceMean", X, axes=[1], opset=11),
    Case("ReduceSum", X, [], noop_with_empty_axes=1),
    Case("ReduceSum", f(0, 3), [0]),
    Case("ReduceMax", LARGE, keepdims=0),
    Case("ArgMax", X, axis=1),
    Case("ArgMax", ints(3, 9, low=0, high=2, dtype="i4"), axis=1, select_last_index=1),
    Case("ArgMin", ints(3, 9, low=0, high=2, dtype="i4"), axis=-1, keepdims=0),
    # Shapes
    Case("Reshape", X, [0, -1]),
    Case("Reshape", X, of("i8", 7, 15)),
    Case("Reshape", f(0, 3), [3, 0], allowzero=1),
    Case("Flatten", X, axis=-1),
    Case("Flatten", X, axis=0),
    Case("Squeeze", f(1, 3, 1)),
    Case("Squeeze", f(1, 3, 1), [-1]),
    Case("Unsqueeze", X, [-1, 0]),
    Case("Unsqueeze", X, axes=[2], opset=11),
    Case("Transpose", X),
    Case("Transpose", MASK, perm=[1, 2, 0]),
    Case("Expand", Y, [2, 1, 3]),
    Case("Tile", X, [2, 1, 3]),
    Case("Concat", X, f(3, 0, 7), w(3, 2, 7), axis=-2),
    Case("Concat", *(f(length, 2) for length in range(1, 11)), axis=0),
    Case("Split", X, [1, 4], axis=1, outputs=2),
    Case("Split", X, axis=-1, num_outputs=3, outputs=3),
    Case("Split", X, split=[2, 1], outputs=2, opset=11),
    *(Case("DepthToSpace", f(2, 8, 3, 5), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
    Case("SpaceToDepth", f(2, 3, 4, 6), blocksize=2),
    # Einsum and other linear algebra
    Case("Einsum", X, f(3, 7, 2), equation="bij,bjk->bik"),
    Case("Einsum", X, w(5, 7), f(3, 2), equation="aij, ij, ab -> b"),
    Case("Einsum", f(2, 1, 4, 3), f(1, 5, 3, 6), equation="...ij,...jk->...ki"),
    Case("Einsum", f(4, 3, 4), equation="iji->ji"),
    Case("Einsum", f(3), f(4), equation="j,i"),
    Case("Einsum", ints(3, 4), ints(4), equation="ij,j"),
    Case("Det", f(3, 2, 5, 5)),
    Case("Det", of("f4", [0, 1, 2], [0, 3, 4], [0, 5, 7])),
    # Positions
    Case("EyeLike", f(3, 5), k=-1),
    Case("EyeLike", f(4, 3), k=1, dtype=TensorProto.INT32),
    Case("OneHot", ints(3, 4, low=-7, high=7), 5, of("f4", 2, 9), axis=1),
    Case("Hardmax", np.round(X), axis=1),
    Case("Hardmax", X, opset=11),
    Case("ReverseSequence", X, of("i8", 1, 3, 0, 2, 3)),
    Case("ReverseSequence", X, of("i8", 5, 2, 4), batch_axis=0, time_axis=1),
    Case("OptionalHasElement", X),
    Case("OptionalGetElement", X),
    # Scans, orders and scatters
    Case("CumSum", X, 1, exclusive=1, reverse=1),
    Case("CumProd", UNIT, -1, opset=26),
    Case("TopK", np.round(X), [3], axis=1, outputs=2),
    Case("TopK", np.round(f(1100, 3)), [20], axis=0, largest=0, outputs=2),
    Case("TopK", np.round(f(2, 700)), [600], outputs=2),
    Case("Unique", ints(20), outputs=4),
    Case("NonZero", MASK),
    Case("Compress", X, ROW_MASK, axis=2),
    Case("NonMaxSuppression", abs(f(1, 12, 4)), abs(f(1, 2, 12)), [5], [0.2]),
    Case("Scatter", X[0], of("i8", [1, 6], [0, 3]), f(2, 2), axis=1, opset=10),
    Case("ScatterElements", X, ints(3, 9, 7, low=-5, high=5), f(3, 9, 7), axis=1, reduction="add"),
    Case("ScatterND", X, of("i8", [2, 0], [0, -1]), f(2, 7)),
    # Recurrences
    *(
        Case(
            name,
            X,
            w(2, gates * 4, 7),
            w(2, gates * 4, 4),
            hidden_size=4,
            direction="bidirectional",
            outputs=2,
        )
        for name, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4))
    ),
    # Bits
    *(
        Case("BitShift", LARGE.view("u8")[:, None], of("u8", 0, 5, 32, 45), direction=way)
        for way in ("LEFT", "RIGHT")
    ),
    Case("BitShift", of("u1", 200, 3), of("u1", 1, 7), direction="LEFT"),
    Case("BitCast", SPECIAL, to=TensorProto.INT32, opset=26),
    Case("BitCast", X.view("i4"), to=TensorProto.FLOAT, opset=26),
    # Windows
    Case("Conv", IMAGE, w(5, 4, 3, 3), w(5), pads=[1, 0, 2, 1], strides=[2, 1]),
    Case("Conv", IMAGE, f(6, 2, 2, 3), group=2, dilations=[2, 1]),
    Case("Conv", IMAGE, w(4, 1, 3, 3), group=4, auto_pad="SAME_UPPER", strides=[2, 2]),
    Case("Conv", X, w(2, 5, 4), auto_pad="SAME_LOWER"),
    Case("Conv", f(1, 2, 4, 5, 3), w(3, 2, 2, 2, 2), auto_pad="VALID"),
    Case("MaxPool", IMAGE, kernel_shape=[3, 2], pads=[1, 1, 1, 0], dilations=[1, 2]),
    Case("MaxPool", IMAGE, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1),
    Case("MaxPool", ints(1, 2, 9, dtype="i1"), kernel_shape=[2], strides=[2], auto_pad="SAME_UPPER"),
    Case("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
    Case("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1),
    Case("AveragePool", X, kernel_shape=[3], strides=[3], dilations=[2], ceil_mode=1, count_include_pad=1),
    Case("AveragePool", BIG_HALVES, kernel_shape=[4, 4]),
    Case("MaxPool", IMAGE, kernel_shape=[3, 2], pads=[1, 1, 1, 0], strides=[2, 1], outputs=2),
    Case("MaxPool", np.round(IMAGE), kernel_shape=[2, 2], storage_order=1, outputs=2),
    Case("LpPool", IMAGE, kernel_shape=[3, 2], pads=[1, 0, 1, 1], strides=[2, 2], p=3),
    Case("AveragePool", IMAGE, kernel_shape=[40_000] * 2, strides=[40_000] * 2, ceil_mode=1),
    Case("MaxPool", IMAGE, kernel_shape=[10, 8], pads=[3, 1, 0, 1], strides=[4, 1]),
    Case("GlobalLpPool", IMAGE, opset=18),
    Case("LRN", IMAGE, size=3, alpha=0.5, bias=2.0),
    Case("GlobalAveragePool", IMAGE),
    Case("GlobalMaxPool", X),
]
