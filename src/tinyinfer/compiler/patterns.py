"""Finds the composites that exporters spell out as small operators."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tinyinfer.compiler.causal_masks import CausalMasks
from tinyinfer.compiler.rewriting import Rewriter, either_way, number, operands_of, rewrite
from tinyinfer.compiler.views import as_view
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Shape, is_one, same_shape
from tinyinfer.ir.graph import Graph, Node, apply, elementwise

# Attention scales its scores last. Past this, or below its inverse, float32 may not hold them until then.
_MAX_SCALE = 1e20
_MAX_BIASES = 3


class _Bias(NamedTuple):
    value: Node
    shape: Shape  # that the scores have where it is added


class _Mask(NamedTuple):
    scores: Node
    visible: Node
    fill: float


def find_composites(graph: Graph) -> Graph:
    return rewrite(graph, _normalization, _softmax, _gelu, _attention, CausalMasks(), as_view)


def find_channel_norms(graph: Graph) -> Graph:
    """A norm that is spelled out over an image's channels is along the last axis once those are last."""
    return rewrite(graph, _normalization)


def _normalization(node: Node, rewriter: Rewriter) -> Node | None:
    """x / sqrt(mean(x²) + epsilon), where x may be y - mean(y)."""
    quotients = [(node.inputs[0], node.inputs[1])] if operands_of(node, "div") else []
    for x, factor in either_way(node, "mul"):
        if (reciprocal := operands_of(factor, "div")) and number(reciprocal[0]) == 1:
            quotients.append((x, reciprocal[1]))
    for x, divisor in quotients:
        for radicand in operands_of(divisor, "sqrt"):
            for variance, addend in either_way(radicand, "add"):
                epsilon, square = number(addend), _averaged(variance)
                is_of_x = square and _squared(square) is x and same_shape(x.shape, node.shape)
                if is_of_x and epsilon is not None:
                    difference = operands_of(x, "sub")
                    centered = bool(difference) and _averaged(difference[1]) is difference[0]
                    return apply(ops.Normalize(epsilon, centered), difference[0] if centered else x)
    return None


def _averaged(node: Node) -> Node | None:
    """x, if `node` is its mean along the last axis. A half-precision mean has casts around it."""
    quotient = operands_of(_uncast(node), "div")
    if not quotient or quotient[0].op != ops.Reduce("add", (node.rank - 1,)):
        return None
    summed = quotient[0].inputs[0]
    x = _uncast(summed) if isinstance(node.op, ops.Cast) else summed
    length = x.shape[-1]
    return x if isinstance(length, int) and number(quotient[1]) == length and x.dtype == node.dtype else None


def _uncast(node: Node) -> Node:
    return node.inputs[0] if isinstance(node.op, ops.Cast) and node.inputs[0].dtype.kind == "f" else node


def _squared(node: Node) -> Node | None:
    if (power := operands_of(node, "pow")) and number(power[1]) == 2:
        return power[0]
    return factors[0] if (factors := operands_of(node, "mul")) and factors[0] is factors[1] else None


def _softmax(node: Node, rewriter: Rewriter) -> Node | None:
    """exp(d) / sum(exp(d)), or d - log(sum(exp(d))), where d is x - max(x)."""
    if (difference := operands_of(node, "sub")) and (logged := operands_of(difference[1], "log")):
        (total,), log = logged, True
    elif quotient := operands_of(node, "div"):
        total, log = quotient[1], False
    else:
        return None
    if not isinstance(total.op, ops.Reduce) or total.op.function != "add" or len(total.op.axes) != 1:
        return None
    for shifted in operands_of(total.inputs[0], "exp"):
        match operands_of(shifted, "sub"):
            case (x, peak) if peak.op == ops.Reduce("max", total.op.axes) and peak.inputs == (x,):
                if node.inputs[0] is (shifted if log else total.inputs[0]):
                    return build.softmax(x, total.op.axes[0], log)
    return None


def _gelu(node: Node, rewriter: Rewriter) -> Node | None:
    """Its 1 + erf(x) is erfc(-x), which takes half the work, since it needs no special care near 0."""
    for erf, one in either_way(node, "add"):
        if operands_of(erf, "erf") and number(one) == 1 and same_shape(erf.shape, node.shape):
            return elementwise("erfc", -erf.inputs[0])
    return None


def _attention(node: Node, rewriter: Rewriter) -> Node | None:
    """softmax(scale * query x keys + bias) x values, with the scale anywhere, and perhaps a mask."""
    if not isinstance(node.op, ops.MatMul):
        return None
    weights, values = node.inputs
    softmax = _nan_zeroed(weights) or weights
    if softmax.op != ops.Softmax() or not rewriter.read_once(weights):
        return None
    (scores,) = softmax.inputs
    for scaled, bias, mask in _readings(scores):
        product, scale = _unscaled(scaled)
        if not isinstance(product.op, ops.MatMul) or not same_shape(product.shape, scores.shape):
            continue
        (query, query_scale), (keys, keys_scale) = map(_unscaled, product.inputs)
        widths = query.shape[-1], values.shape[-1]
        if not all(isinstance(width, int) and width <= ops.Attention.MAX_WIDTH for width in widths):
            return None
        if not 1 / _MAX_SCALE < abs(scale := scale * query_scale * keys_scale) < _MAX_SCALE:
            return None
        visible, fill = (mask.visible, mask.fill) if mask else (None, -math.inf)
        given = {"bias": bias, "visible": visible}
        extras = {name: build.with_rank(x, node.rank) for name, x in given.items() if x}
        op = ops.Attention(scale, tuple(extras), fill=fill, zero_nan_rows=softmax is not weights)
        return apply(op, query, keys, values, *extras.values())
    return None


def _readings(scores: Node) -> Iterator[tuple[Node, Node | None, _Mask | None]]:
    """The ways to see `scores` as another node that is masked and then biased, or either, or neither."""
    for biased, bias in [(scores, None), *either_way(scores, "add")]:
        yield biased, bias, None
        if mask := _mask_of(biased):
            yield mask.scores, bias, mask
            for scaled, inner in either_way(mask.scores, "add") if bias is None else ():
                yield scaled, build.where(mask.visible, inner, 0), mask
    for scaled, biases in _added_to(scores, _MAX_BIASES):
        if biases and same_shape(scaled.shape, scores.shape):
            yield scaled, _total(biases, scores), None


def _added_to(node: Node, max_biases: int) -> Iterator[tuple[Node, list[_Bias]]]:
    """The ways to see `node` as another with some biases, which may be added between reshapes."""
    yield node, []
    if isinstance(node.op, ops.Reshape):
        yield from _added_to(node.inputs[0], max_biases)
    for biased, bias in either_way(node, "add") if max_biases else ():
        if same_shape(biased.shape, node.shape):
            for scores, earlier in _added_to(biased, max_biases - 1):
                yield scores, [*earlier, _Bias(bias, node.shape)]


def _total(biases: Sequence[_Bias], scores: Node) -> Node:
    """Their sum, repeated as little as it can be: shifted windows have one mask for all images and heads."""
    total, shape = biases[0]
    for bias, own_shape in biases[1:]:
        total, shape = _reshaped(total, shape, own_shape) + bias, own_shape
    return _reshaped(total, shape, scores.shape)


def _reshaped(bias: Node, shape: Shape, new_shape: Shape) -> Node:
    """What broadcasts to `new_shape` as `bias` does to `shape`."""
    own = tuple(itertools.dropwhile(is_one, bias.shape))
    kept = slice(-max(len(own), 1), None)
    if same_shape(shape, new_shape) or same_shape(shape[kept], new_shape[kept]):
        return build.reshape(bias, own)
    return build.reshape(build.broadcast(bias, shape), new_shape)


def _mask_of(node: Node) -> _Mask | None:
    """If `node` puts one number in the place of some scores, as `masked_fill` does."""
    match operands_of(node, "where"):
        case (visible, scores, hidden) if (fill := number(hidden)) is not None:
            return _Mask(scores, visible, fill)
        case (masked, hidden, scores) if (fill := number(hidden)) is not None:
            return _Mask(scores, elementwise("not", masked), fill)
    return None


def _nan_zeroed(node: Node) -> Node | None:
    """x, if `node` is where(is_nan(x), 0, x)."""
    match operands_of(node, "where"):
        case (condition, zero, x) if operands_of(condition, "is_nan") == (x,) and number(zero) == 0:
            return x
    return None


def _unscaled(node: Node) -> tuple[Node, float]:
    """`node` as another node times a number."""
    candidates = [(x, number(factor)) for x, factor in either_way(node, "mul")]
    if (quotient := operands_of(node, "div")) and (divisor := number(quotient[1])):
        candidates.append((quotient[0], 1 / divisor))
    for x, factor in candidates:
        if factor is not None and math.isfinite(factor) and same_shape(x.shape, node.shape):
            return x, factor
    return node, 1.0
