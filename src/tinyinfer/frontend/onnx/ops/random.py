"""Random operators. A number is a hash of its position, its node and the run's key, so no state is kept."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tinyinfer.frontend.onnx.ops.operands import dtype_of
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, element_count
from tinyinfer.ir.graph import Node, apply, elementwise
from tinyinfer.ir.types import FLOAT32, DType
from tinyinfer.nn.coordinates import total

_UINT32: DType = np.dtype(np.uint32)


def _uniform(
    key: Node,
    shape: Sequence[Dim],
    *,
    high: float = 1,
    low: float = 0,
    seed: float | None = None,
    stream: int,
) -> Node:
    return _fractions(key, shape, seed, 2 * stream) * (high - low) + low


def _normal(
    key: Node,
    shape: Sequence[Dim],
    *,
    mean: float = 0,
    scale: float = 1,
    seed: float | None = None,
    stream: int,
) -> Node:
    """Box and Muller's method."""
    first, second = (_fractions(key, shape, seed, 2 * stream + n) for n in range(2))
    radius = elementwise("sqrt", elementwise("log", 1 - first) * -2)
    return radius * elementwise("cos", (second - 0.5) * math.tau) * scale + mean


def _drawn(
    draw: Callable[..., Node], key: Node, *, shape: Sequence[int], dtype: int = 1, **given: Any
) -> Node:
    return build.cast(draw(key, shape, **given), dtype_of(dtype))


def _drawn_like(
    draw: Callable[..., Node], key: Node, x: Node, *, dtype: int | None = None, **given: Any
) -> Node:
    return _typed_like(draw(key, x.shape, **given), x, dtype)


operator("RandomUniform", is_random=True, attributes_of=[_uniform])(partial(_drawn, _uniform))
operator("RandomUniformLike", is_random=True, attributes_of=[_uniform])(partial(_drawn_like, _uniform))
operator("RandomNormal", is_random=True, attributes_of=[_normal])(partial(_drawn, _normal))
operator("RandomNormalLike", is_random=True, attributes_of=[_normal])(partial(_drawn_like, _normal))


@operator("Bernoulli", is_random=True)
def bernoulli(
    key: Node, x: Node, *, dtype: int | None = None, seed: float | None = None, stream: int
) -> Node:
    return _typed_like(_fractions(key, x.shape, seed, 2 * stream) < build.cast(x, FLOAT32), x, dtype)


@operator("Multinomial", is_random=True)
def multinomial(
    key: Node, logits: Node, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None, stream: int
) -> Node:
    batch, classes = logits.shape
    limits = build.scan("add", apply(ops.Softmax(), build.cast(logits, FLOAT32)), 1)
    limits = build.reshape(limits, (batch, 1, classes))
    whole = build.slice_axis(limits, 2, classes - 1, 1)  # rounding may leave it short of 1
    draws = _fractions(key, (batch, sample_size, 1), seed, 2 * stream) * whole
    passed = build.cast(elementwise("less_equal", limits, draws), dtype_of(dtype))
    return build.minimum(total(passed, 2), int(classes) - 1)


def _typed_like(values: Node, x: Node, dtype: int | None) -> Node:
    return build.cast(values, x.dtype if dtype is None else dtype_of(dtype))


def _fractions(key: Node, shape: Sequence[Dim], seed: float | None, stream: int) -> Node:
    """In [0, 1). The key holds the engine's entropy, which a node's seed replaces, and a count."""
    low, high, *count = (build.reshape(build.slice_axis(key, 0, n, 1), ()) for n in range(4))
    if seed is not None:
        low = high = build.full((), int(np.float32(seed).view(_UINT32)), _UINT32)
    first = _mixed(_mixed(low + stream) + count[0])
    second = _mixed(_mixed(high + count[1]) + count[0] + stream)
    position = build.cast(build.iota(element_count(shape)), _UINT32)
    bits = _mixed(elementwise("xor", _mixed(position + first), second))
    return build.reshape(build.cast(bits / 256, FLOAT32) * 2**-24, shape)


def _mixed(x: Node) -> Node:
    """A bijection in which each bit changes half of the others. Constants: Chris Wellons's lowbias32."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        x = elementwise("xor", x, x / (1 << shift)) * factor
    return elementwise("xor", x, x / (1 << 16))
