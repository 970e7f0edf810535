"""The fused and packed operators that ONNX Runtime's optimizer and quantizer write into models."""

from collections.abc import Sequence
from typing import Any

from tinyinfer.errors import InputError
from tinyinfer.frontend.onnx.ops.activations import activation_named
from tinyinfer.frontend.onnx.ops.linear import gemm, matmul
from tinyinfer.frontend.onnx.ops.normalization import rms_normalization, statistics
from tinyinfer.frontend.onnx.ops.quantized import dequantize, dynamic_quantize, matmul_integer, quantize
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.frontend.onnx.ops.windows import conv
from tinyinfer.ir import build
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.ir.types import FLOAT32, INT32
from tinyinfer.nn.activations import gelu, silu
from tinyinfer.nn.coordinates import pick, total
from tinyinfer.nn.norms import layer_norm, rms_norm

operator("com.microsoft.Gelu")(gelu)
operator("com.microsoft.QuantizeLinear")(quantize)
operator("com.microsoft.DequantizeLinear")(dequantize)
operator("SimplifiedLayerNormalization")(rms_normalization)  # in ONNX's domain, though no part of ONNX


@operator("com.microsoft.BiasGelu")
def bias_gelu(x: Node, bias: Node) -> Node:
    return gelu(x + bias)


@operator("com.microsoft.FastGelu")
def fast_gelu(x: Node, bias: Node | None = None) -> Node:
    return gelu(_plus(x, bias), approximate="tanh")


@operator("com.microsoft.QuickGelu")
def quick_gelu(x: Node, *, alpha: float = 1.702) -> Node:
    return silu(x, alpha=alpha)


@operator("com.microsoft.SkipLayerNormalization", max_outputs=4)
def skip_layer_normalization(
    x: Node,
    skip: Node,
    scale: Node,
    shift: Node | None = None,
    bias: Node | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Node]:
    summed = _plus(x, bias) + skip
    return [layer_norm(summed, scale, shift, epsilon), *statistics(summed, epsilon), summed]


@operator("com.microsoft.SkipSimplifiedLayerNormalization", max_outputs=4)
def skip_rms_normalization(
    x: Node, skip: Node, scale: Node, bias: Node | None = None, *, epsilon: float = 1e-12
) -> list[Node]:
    summed = _plus(x, bias) + skip
    return [rms_norm(summed, scale, epsilon), *statistics(summed, epsilon, centered=False), summed]


@operator("com.microsoft.EmbedLayerNormalization", max_outputs=3)
def embed_layer_normalization(
    tokens: Node,
    segments: Node | None,
    token_table: Node,
    place_table: Node,
    segment_table: Node | None,
    scale: Node,
    shift: Node,
    mask: Node | None = None,
    places: Node | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 0,
) -> tuple[Node, Node, Node]:
    length, most = tokens.shape[1], place_table.shape[0]
    if places is None and length > most:
        raise InputError(f"a sequence of {int(length)} tokens is longer than the {int(most)} positions")
    if places is None:
        placed = build.slice_axis(place_table, 0, 0, length)
    else:
        placed = build.gather(place_table, places, 0)
    summed = build.gather(token_table, tokens, 0) + placed
    if segments is not None and segment_table is not None:
        summed = summed + build.gather(segment_table, segments, 0)
    if mask is None:
        lengths = build.full(tokens.shape[:1], 0, INT32)
    else:
        lengths = total(build.cast(elementwise("equal", mask, 1), INT32), 1)
    return layer_norm(summed, scale, shift, epsilon), lengths, summed


@operator("com.microsoft.FusedMatMul")
def fused_matmul(
    a: Node,
    b: Node,
    *,
    alpha: float = 1,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Node:
    def arranged(x: Node, rows_first: int, transposed: int) -> Node:
        x = build.move_axis(x, 0, -2) if rows_first else x
        return build.move_axis(x, -1, -2) if transposed and x.rank > 1 else x

    product = matmul(arranged(a, transBatchA, transA), arranged(b, transBatchB, transB))
    return product if alpha == 1 else product * alpha


@operator("com.microsoft.FusedConv", attributes_of=[conv])
def fused_conv(
    x: Node,
    weight: Node,
    bias: Node | None = None,
    residual: Node | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **geometry: Any,
) -> Node:
    y = _plus(conv(x, weight, bias, **geometry), residual)
    if not activation:
        return y
    function, names = activation_named(activation)
    return function(y, **dict(zip(names, activation_params, strict=False)))


@operator("com.microsoft.FusedGemm", attributes_of=[gemm])
def fused_gemm(
    a: Node,
    b: Node,
    c: Node | None = None,
    *,
    activation: str,
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **shared: Any,
) -> Node:
    function, names = activation_named(activation)
    given = {"alpha": activation_alpha, "beta": activation_beta, "gamma": activation_gamma}
    parameters = {name: x for name, x in given.items() if name in names and x is not None}
    return function(gemm(a, b, c, **shared), **parameters)


@operator("com.microsoft.MatMulIntegerToFloat")
def matmul_integer_to_float(
    a: Node,
    b: Node,
    a_scale: Node,
    b_scale: Node,
    a_zero: Node | None = None,
    b_zero: Node | None = None,
    bias: Node | None = None,
) -> Node:
    if a.rank == 1 and b.rank > 1:  # as one row, which is what the scales broadcast to
        row = build.reshape(a, (1, a.size))
        return pick(matmul_integer_to_float(row, b, a_scale, b_scale, a_zero, b_zero, bias), -2, 0)
    scale = build.cast(a_scale, FLOAT32) * build.cast(b_scale, FLOAT32)
    sums = build.cast(matmul_integer(a, b, a_zero, b_zero), FLOAT32)
    return _plus(build.cast(sums * scale, a_scale.dtype), bias)


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamic_quantize_matmul(
    a: Node, b: Node, b_scale: Node, b_zero: Node | None = None, bias: Node | None = None
) -> Node:
    steps, a_scale, a_zero = dynamic_quantize(a)
    return matmul_integer_to_float(steps, b, a_scale, b_scale, a_zero, b_zero, bias)


def _plus(x: Node, bias: Node | None) -> Node:
    return x if bias is None else x + bias
