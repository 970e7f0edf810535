"""Quantization, and exact products of 8-bit integers."""

from collections.abc import Sequence
from typing import Any, Literal

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.operands import dtype_of
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.frontend.onnx.ops.windows import AutoPad, windows_of
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import ceil_div, element_count
from tinyinfer.ir.graph import Node, apply, elementwise
from tinyinfer.ir.types import FLOAT16, FLOAT32, INT32, UINT8, DType, value_range
from tinyinfer.nn.coordinates import repeat, total, with_trailing_axes

_MAX_EXACT_SUM = 256  # that many products of at most 255 * 255 stay below 2**24, so float32 holds them


@operator("QuantizeLinear")
def quantize(
    x: Node,
    scale: Node,
    zero_point: Node | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Literal[0, 2, 3, 4, 5] = 0,
    precision: Literal[0, 1, 10] = 0,
    saturate: int = 1,
) -> Node:
    divided_as = dtype_of(precision) if precision else FLOAT16 if scale.dtype == FLOAT16 else FLOAT32
    divisor = build.cast(_spread(scale, x, axis, block_size), divided_as)
    steps = build.cast(elementwise("exact_div", build.cast(x, divided_as), divisor), divided_as)
    if zero_point is None:
        return _saturated(steps, None, dtype_of(output_dtype) if output_dtype else UINT8)
    return _saturated(steps, _spread(zero_point, x, axis, block_size), zero_point.dtype)


@operator("DequantizeLinear")
def dequantize(
    x: Node,
    scale: Node,
    zero_point: Node | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: Literal[0, 1, 10] = 0,
) -> Node:
    steps = _centered(x, None if zero_point is None else _spread(zero_point, x, axis, block_size))
    y = steps * build.cast(_spread(scale, x, axis, block_size), FLOAT32)
    return build.cast(y, dtype_of(output_dtype) if output_dtype else scale.dtype)


@operator("DynamicQuantizeLinear", max_outputs=3)
def dynamic_quantize(x: Node) -> tuple[Node, Node, Node]:
    lowest = build.minimum(build.reshape(build.reduce("min", x, range(x.rank)), ()), 0)
    highest = build.maximum(build.reshape(build.reduce("max", x, range(x.rank)), ()), 0)
    scale = build.where(highest > lowest, elementwise("exact_div", highest - lowest, 255), 1)
    zero_point = _saturated(elementwise("exact_div", -lowest, scale), None, UINT8)
    return quantize(x, scale, zero_point), scale, zero_point


@operator("MatMulInteger")
def matmul_integer(a: Node, b: Node, a_zero: Node | None = None, b_zero: Node | None = None) -> Node:
    left = build.resident(build.reshape(a, (1, *a.shape)) if a.rank == 1 else a)
    right = build.resident(with_trailing_axes(b, 1) if b.rank == 1 else b)
    y = _exact_product(_centered(left, _by_row(a_zero)), _centered(right, b_zero))
    *batch, rows, columns = y.shape
    return build.reshape(y, (*batch, *[rows][: a.rank - 1], *[columns][: b.rank - 1]))


@operator("QLinearMatMul")
def quantized_matmul(
    a: Node, a_scale: Node, a_zero: Node, b: Node, b_scale: Node, b_zero: Node, y_scale: Node, y_zero: Node
) -> Node:
    return requantized(matmul_integer(a, b, a_zero, b_zero), _by_row(a_scale), b_scale, y_scale, y_zero)


@operator("ConvInteger")
def conv_integer(
    x: Node,
    weight: Node,
    x_zero: Node | None = None,
    weight_zero: Node | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Node:
    filters, channels, *kernel = map(int, weight.shape)
    windows = windows_of(x, kernel_shape or kernel, strides, dilations, pads, auto_pad)
    image = _centered(build.move_axis(x, 1, -1), x_zero)
    weight = _centered(build.resident(build.transpose(weight, (*range(2, weight.rank), 1, 0))), weight_zero)
    places = ops.Conv(tuple(windows), group).infer(image.type, weight.type).shape[:-1]
    taps, rows = element_count(kernel), element_count(places)
    if channels == 1 and taps <= _MAX_EXACT_SUM:  # depthwise, which has a faster kernel that is exact too
        return build.move_axis(build.cast(build.conv(image, weight, windows, group), INT32), -1, 1)
    patches = build.reshape(apply(ops.Windows(tuple(windows)), image), (rows, taps, group, channels))
    y = _exact_product(
        build.reshape(build.move_axis(patches, 2, 0), (group, rows, taps * channels)),
        build.move_axis(build.reshape(weight, (taps * channels, group, filters // group)), 1, 0),
    )
    return build.move_axis(build.reshape(build.move_axis(y, 0, 1), (*places, filters)), -1, 1)


@operator("QLinearConv", attributes_of=[conv_integer])
def quantized_conv(
    x: Node,
    x_scale: Node,
    x_zero: Node,
    weight: Node,
    weight_scale: Node,
    weight_zero: Node,
    y_scale: Node,
    y_zero: Node,
    bias: Node | None = None,
    **geometry: Any,
) -> Node:
    sums = build.move_axis(conv_integer(x, weight, x_zero, weight_zero, **geometry), 1, -1)
    y = requantized(sums if bias is None else sums + bias, x_scale, weight_scale, y_scale, y_zero)
    return build.move_axis(y, -1, 1)


def _spread(parameter: Node, x: Node, axis: int, block_size: int) -> Node:
    """A scale or zero point for the whole tensor, each position of `axis` or each block, to broadcast."""
    if parameter.size == 1:
        return build.reshape(parameter, ())
    axis = build.normal_axis(axis, x.rank)
    if block_size:
        return build.slice_axis(repeat(parameter, axis, block_size), axis, 0, x.shape[axis])
    if parameter.shape != (x.shape[axis],):
        raise ModelError(f"the scale or zero point {parameter.type} does not fit axis {axis} of {x.type}")
    return with_trailing_axes(parameter, x.rank - 1 - axis)


def _by_row(parameter: Node | None) -> Any:
    """The parameters of a product's left factor are one for each row, if they are a vector."""
    is_vector = parameter and parameter.rank == 1 and parameter.size != 1
    return with_trailing_axes(parameter, 1) if parameter and is_vector else parameter


def _centered(x: Node, zero_point: Node | None) -> Node:
    x = build.cast(x, FLOAT32)
    return x if zero_point is None else x - build.cast(zero_point, FLOAT32)


def _saturated(steps: Node, zero_point: Node | None, dtype: DType) -> Node:
    whole = elementwise("round", build.cast(steps, FLOAT32))
    whole = whole if zero_point is None else whole + build.cast(zero_point, FLOAT32)
    lowest, highest = value_range(dtype)
    # NaN becomes the lowest step, as in ONNX Runtime. A mask with an infinite scale makes one.
    return build.cast(build.where(whole > lowest, build.minimum(whole, highest), lowest), dtype)


def requantized(sums: Node, a_scale: Node, b_scale: Node, y_scale: Node, y_zero: Node) -> Node:
    a_scale, b_scale, y_scale = (build.cast(scale, FLOAT32) for scale in (a_scale, b_scale, y_scale))
    factor = elementwise("exact_div", a_scale * b_scale, y_scale)
    return _saturated(build.cast(sums, FLOAT32) * factor, y_zero, y_zero.dtype)


def _exact_product(a: Node, b: Node) -> Node:
    """The int32 product of float matrices of whole numbers up to 255, by the float kernel in exact pieces."""
    depth = a.shape[-1]
    if depth <= _MAX_EXACT_SUM or depth != b.shape[-2]:
        return build.cast(build.matmul(a, b), INT32)
    pieces = int(ceil_div(depth, _MAX_EXACT_SUM))
    length = ceil_div(depth, 16 * pieces) * 16  # whole steps of a tile
    rank = max(a.rank, b.rank)

    def in_pieces(x: Node, axis: int) -> Node:
        x = build.pad_axis(build.with_rank(x, rank), axis, 0, pieces * length - depth)
        x = build.reshape(x, (*x.shape[:axis], pieces, length, *x.shape[axis + 1 :]))
        return build.move_axis(x, axis, 0)

    return total(build.cast(build.matmul(in_pieces(a, rank - 1), in_pieces(b, rank - 2)), INT32), 0)
