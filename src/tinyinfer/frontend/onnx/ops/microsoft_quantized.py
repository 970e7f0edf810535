"""The operators that ONNX Runtime's quantizer writes in place of float ones."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops import activations, recurrent, windows
from tinyinfer.frontend.onnx.ops.indexing import gather
from tinyinfer.frontend.onnx.ops.microsoft import matmul_integer_to_float
from tinyinfer.frontend.onnx.ops.microsoft_attention import attend_projected
from tinyinfer.frontend.onnx.ops.microsoft_blocks import unpacked
from tinyinfer.frontend.onnx.ops.quantized import dequantize, matmul_integer, quantize, requantized
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.frontend.onnx.ops.shapes import concat
from tinyinfer.ir import build
from tinyinfer.ir.dims import element_count
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.ir.types import FLOAT32, INT64
from tinyinfer.nn.activations import leaky_relu
from tinyinfer.nn.coordinates import clamp, repeat, with_trailing_axes, within


def _like(x: Node, y: Node, scale: Node, zero: Node | None) -> Node:
    """`y`, quantized to the type of `x`."""
    return quantize(y, scale, zero or build.full((), 0, x.dtype))


def _unary(
    function: Callable[..., Node],
    x: Node,
    x_scale: Node,
    x_zero: Node | None,
    y_scale: Node,
    y_zero: Node | None = None,
    **attributes: Any,
) -> Node:
    return _like(x, function(dequantize(x, x_scale, x_zero), **attributes), y_scale, y_zero)


def _binary(
    function: str,
    a: Node,
    a_scale: Node,
    a_zero: Node | None,
    b: Node,
    b_scale: Node,
    b_zero: Node | None,
    y_scale: Node,
    y_zero: Node | None = None,
) -> Node:
    y = elementwise(function, dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero))
    return _like(a, y, y_scale, y_zero)


def _softmax(x: Node, *, axis: int = -1, opset: int) -> Node:
    return activations.softmax(False, x, axis=axis, opset=opset)


def _average_pool(x: Node, *, channels_last: int = 0, count_include_pad: int = 0, **geometry: Any) -> Node:
    """Unlike in AveragePool, what `ceil_mode` adds is padding like any other."""
    channels = -1 if channels_last else 1
    x = build.move_axis(x, channels, 1)
    if geometry.get("ceil_mode") and count_include_pad:
        whole = windows.pool_windows(x, **geometry)
        x = build.pad(x, [(0, 0), (0, 0), *((window.before, window.after) for window in whole)])
        geometry |= {"auto_pad": "NOTSET", "ceil_mode": 0, "pads": ()}
    y = windows.average_pool(x, count_include_pad=count_include_pad, **geometry)
    return build.move_axis(y, 1, channels)


def _global_average_pool(x: Node, *, channels_last: int = 0) -> Node:
    return build.mean(x, range(1, x.rank - 1) if channels_last else range(2, x.rank))


operator("com.microsoft.QLinearAdd")(partial(_binary, "add"))
operator("com.microsoft.QLinearMul")(partial(_binary, "mul"))
_UNARY: dict[str, list[Callable[..., Any]]] = {  # the float operator, and any that takes more attributes
    "Sigmoid": [lambda x: elementwise("sigmoid", x)],
    "LeakyRelu": [leaky_relu],
    "Softmax": [_softmax],
    "AveragePool": [_average_pool, windows.pool_windows],
    "GlobalAveragePool": [_global_average_pool],
}
for _name, _functions in _UNARY.items():
    operator(f"com.microsoft.QLinear{_name}", attributes_of=_functions)(partial(_unary, _functions[0]))


@operator("com.microsoft.QLinearConcat")
def quantized_concat(y_scale: Node, y_zero: Node, *triples: Node, axis: int) -> Node:
    parts = [dequantize(*triples[start : start + 3]) for start in range(0, len(triples), 3)]
    return quantize(concat(*parts, axis=axis), y_scale, y_zero)


@operator("com.microsoft.QLinearWhere")
def quantized_where(
    condition: Node,
    a: Node,
    a_scale: Node,
    a_zero: Node,
    b: Node,
    b_scale: Node,
    b_zero: Node,
    y_scale: Node,
    y_zero: Node,
) -> Node:
    y = build.where(condition, dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero))
    return quantize(y, y_scale, y_zero)


@operator("com.microsoft.QGemm")
def quantized_gemm(
    a: Node,
    a_scale: Node,
    a_zero: Node,
    b: Node,
    b_scale: Node,
    b_zero: Node,
    c: Node | None = None,
    y_scale: Node | None = None,
    y_zero: Node | None = None,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Node:
    if (y_scale is None) != (y_zero is None):
        raise ModelError("it needs both y_scale and y_zero_point, or neither")
    a, b = (build.transpose(x, (1, 0)) if turned else x for x, turned in ((a, transA), (b, transB)))
    sums = matmul_integer(a, b, a_zero, b_zero)
    sums = sums if c is None else sums + c
    if y_scale is None or y_zero is None:
        return build.cast(sums, FLOAT32) * (a_scale * alpha * b_scale)
    return requantized(sums, a_scale * alpha, b_scale, y_scale, y_zero)


@operator("com.microsoft.QAttention", max_outputs=2, attributes_of=[attend_projected])
def quantized_attention(
    x: Node,
    weights: Node,
    bias: Node,
    x_scale: Node,
    weight_scale: Node,
    mask: Node | None = None,
    x_zero: Node | None = None,
    weight_zero: Node | None = None,
    past: Node | None = None,
    **shared: Any,
) -> list[Node]:
    projected = matmul_integer_to_float(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    return attend_projected(projected, mask, past, None, **shared)


@operator("com.microsoft.DynamicQuantizeLSTM", max_outputs=3, attributes_of=[recurrent.layer])
def quantized_lstm(
    x: Node,
    w: Node,
    r: Node,
    b: Node | None,
    lengths: Node | None,
    h: Node | None,
    c: Node | None,
    peepholes: Node | None,
    w_scale: Node,
    w_zero: Node,
    r_scale: Node,
    r_zero: Node,
    *,
    input_forget: int = 0,
    **shared: Any,
) -> list[Node]:
    """The states are not rounded to 8 bits, which would add kernels to each step only to lose accuracy."""

    def restored(weights: Node, *parameters: Node) -> Node:
        directions = weights.shape[0]
        scale, zero = (
            build.reshape(build.cast(y, FLOAT32), (directions, 1, y.size // directions)) for y in parameters
        )
        return build.transpose((build.cast(weights, FLOAT32) - zero) * scale, (0, 2, 1))

    w, r = restored(w, w_scale, w_zero), restored(r, r_scale, r_zero)
    return recurrent.lstm(x, w, r, b, lengths, h, c, peepholes, input_forget=input_forget, **shared)


@operator("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(
    data: Node,
    indices: Node,
    scales: Node,
    zero_points: Node | None = None,
    *,
    bits: Literal[2, 4, 8] = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Node:
    """Only what is gathered is dequantized. uint8 data is packed, and the 4-bit types arrive as int8."""
    is_packed, blocked = data.dtype.kind == "u", build.normal_axis(quantize_axis, data.rank)

    def in_fields(x: Node) -> Node:
        x = build.resident(x)
        if is_packed:
            fields = unpacked(build.reshape(x, (element_count(x.shape), 1)), bits)
            x = build.reshape(fields, (*x.shape[:-1], x.shape[-1] * 8 // bits))
        return build.cast(x, scales.dtype)

    steps, axis = in_fields(data), build.normal_axis(gather_axis, data.rank)
    length, given = steps.shape[axis], build.cast(indices, INT64)
    indices = clamp(given, -length, length - 1)

    def gathered(by_block: Node) -> Node:
        by_element = build.slice_axis(repeat(by_block, blocked, block_size), blocked, 0, steps.shape[blocked])
        return gather(by_element, indices, axis=gather_axis)

    picked = gather(steps, indices, axis=gather_axis)
    if zero_points is not None:
        zeros = build.slice_axis(in_fields(zero_points), data.rank - 1, 0, scales.shape[-1])
        picked = picked - gathered(zeros)
    elif is_packed:
        picked = picked - (1 << bits - 1)
    # Any other index gives zeros.
    is_known = with_trailing_axes(within(given, -length, length), data.rank - 1 - axis)
    return build.where(is_known, picked * gathered(build.resident(scales)), 0)
