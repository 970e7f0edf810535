"""Moves constant work into weights, biases and windows. Batch norm disappears this way."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from tinyinfer.compiler.magnitudes import peaks_along
from tinyinfer.compiler.rewriting import Rewriter, either_way, rewrite
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import exprs_of, is_one, same_shape
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import Graph, Node, apply, constant
from tinyinfer.ir.types import FLOAT32, Array
from tinyinfer.plan import MIN_HALF_PEAK

_SAMPLED_ROWS = 16


def fold_constants(graph: Graph) -> Graph:
    return rewrite(graph, _scale_into_weights, _bias_into_bias, _pad_into_windows)


def rescale_tiny_weights(graph: Graph) -> Graph:
    """x W = (x (W / s)) s. Half precision would lose a column of tiny weights, as a small scale makes."""
    return rewrite(graph, _scale_out_of_weights)


def is_channel_vector(vector: Node, x: Node) -> bool:
    """Whether `vector` is fixed, and has one value for each position along `x`'s last axis, or just one."""
    fits = vector.size == 1 or same_shape(vector.shape[-1:], x.shape[-1:]) if vector.key else False
    return fits and vector.rank <= x.rank and all(map(is_one, vector.shape[:-1]))


def split_bias(node: Node) -> tuple[Node, Node | None]:
    """`node` as a product, or a convolution, plus a constant bias, if it is that."""
    for x, bias in either_way(node, "add"):
        if isinstance(x.op, ops.MatMul | ops.Conv) and is_channel_vector(bias, x):
            return x, bias
    return node, None


def _scale_into_weights(node: Node, rewriter: Rewriter) -> Node | None:
    """(x W + b) s = x (W s) + b s. Only where float32 holds W s and b s."""
    for scaled, scale in either_way(node, "mul"):
        product, bias = split_bias(scaled)
        has_weights = isinstance(product.op, ops.MatMul | ops.Conv) and product.inputs[1].key
        dies = rewriter.read_once(scaled) and rewriter.read_once(product)
        if has_weights and dies and node.dtype == FLOAT32 and is_channel_vector(scale, product):
            scale = build.reshape(scale, scale.shape[-1:])
            if not all(_is_safe_to_scale(x, scale) for x in (product.inputs[1], bias) if x):
                return None
            folded = apply(product.op, product.inputs[0], product.inputs[1] * scale)
            return folded if bias is None else folded + bias * scale
    return None


def _is_safe_to_scale(fixed: Node, scale: Node) -> bool:
    with np.errstate(all="ignore"):
        peaks = _column_peaks(value_of(fixed)).astype(np.float64) * np.abs(value_of(scale))
    limits = np.finfo(FLOAT32)
    return bool(np.all((peaks == 0) | ((limits.tiny / limits.eps <= peaks) & (peaks <= limits.max))))


def _scale_out_of_weights(node: Node, rewriter: Rewriter) -> Node | None:
    if not isinstance(node.op, ops.MatMul | ops.Conv) or node.dtype != FLOAT32 or not node.inputs[1].key:
        return None
    x, weight = node.inputs
    values = value_of(weight)
    # A few rows clear nearly every weight.
    if _column_peaks(values[..., :_SAMPLED_ROWS, :]).min() >= MIN_HALF_PEAK:
        return None
    peaks = _column_peaks(values)
    is_tiny = (peaks >= np.finfo(FLOAT32).tiny) & (peaks < MIN_HALF_PEAK)
    if not is_tiny.any():
        return None
    scale = constant(np.ldexp(1.0, np.frexp(peaks)[1] * is_tiny), FLOAT32)  # powers of two round nothing
    return apply(node.op, x, weight / scale) * scale


def _column_peaks(values: Array) -> Array:
    return peaks_along(values, tuple(range(values.ndim - 1)))


def _bias_into_bias(node: Node, rewriter: Rewriter) -> Node | None:
    for biased, second in either_way(node, "add"):
        product, first = split_bias(biased)
        if first and is_channel_vector(second, product) and rewriter.read_once(biased):
            return product + (first + second)
    return None


def _pad_into_windows(node: Node, rewriter: Rewriter) -> Node | None:
    """A window pads for free."""
    if not isinstance(node.op, ops.Conv | ops.Windows) or not isinstance(pad := node.inputs[0].op, ops.Pad):
        return None
    batch, *space, channels = pad.pads
    if pad.fill != getattr(node.op, "fill", 0) or any(exprs_of((*batch, *channels))):
        return None
    windows = tuple(
        replace(window, before=window.before + before, after=window.after + after)
        for window, (before, after) in zip(node.op.windows, space, strict=True)
    )
    return apply(replace(node.op, windows=windows), node.inputs[0].inputs[0], *node.inputs[1:])
