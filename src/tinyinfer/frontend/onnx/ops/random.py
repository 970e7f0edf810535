"""Random operators. A number is a hash of its position, its node and the run's key, so no state is kept."""

import math
from collections.abc import Sequence

import numpy as np

from tinyinfer.frontend.onnx.ops.operands import dtype_of
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, element_count
from tinyinfer.ir.graph import Node, apply, elementwise
from tinyinfer.ir.types import FLOAT32, DType

_UINT32: DType = np.dtype(np.uint32)


@operator("RandomUniform", is_random=True)
def random_uniform(
    key: Node,
    *,
    shape: Sequence[int],
    dtype: int = 1,
    high: float = 1,
    low: float = 0,
    seed: float | None = None,
    stream: int,
) -> Node:
    return build.cast(_uniform(key, shape, seed, 2 * stream) * (high - low) + low, dtype_of(dtype))


@operator("RandomUniformLike", is_random=True)
def random_uniform_like(
    key: Node,
    x: Node,
    *,
    dtype: int | None = None,
    high: float = 1,
    low: float = 0,
    seed: float | None = None,
    stream: int,
) -> Node:
    return _typed_like(_uniform(key, x.shape, seed, 2 * stream) * (high - low) + low, x, dtype)


@operator("RandomNormal", is_random=True)
def random_normal(
    key: Node,
    *,
    shape: Sequence[int],
    dtype: int = 1,
    mean: float = 0,
    scale: float = 1,
    seed: float | None = None,
    stream: int,
) -> Node:
    return build.cast(_normal(key, shape, seed, stream) * scale + mean, dtype_of(dtype))


@operator("RandomNormalLike", is_random=True)
def random_normal_like(
    key: Node,
    x: Node,
    *,
    dtype: int | None = None,
    mean: float = 0,
    scale: float = 1,
    seed: float | None = None,
    stream: int,
) -> Node:
    return _typed_like(_normal(key, x.shape, seed, stream) * scale + mean, x, dtype)


@operator("Bernoulli", is_random=True)
def bernoulli(
    key: Node, x: Node, *, dtype: int | None = None, seed: float | None = None, stream: int
) -> Node:
    return _typed_like(_uniform(key, x.shape, seed, 2 * stream) < build.cast(x, FLOAT32), x, dtype)


@operator("Multinomial", is_random=True)
def multinomial(
    key: Node, logits: Node, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None, stream: int
) -> Node:
    batch, classes = logits.shape
    limits = build.scan("add", apply(ops.Softmax(), build.cast(logits, FLOAT32)), 1)
    limits = build.reshape(limits, (batch, 1, classes))
    total = build.slice_axis(limits, 2, classes - 1, 1)  # rounding may leave it short of 1
    draws = _uniform(key, (batch, sample_size, 1), seed, 2 * stream) * total
    passed = build.cast(elementwise("less_equal", limits, draws), dtype_of(dtype))
    return build.minimum(
        build.reshape(build.reduce("add", passed, [2]), (batch, sample_size)), int(classes) - 1
    )


def _typed_like(values: Node, x: Node, dtype: int | None) -> Node:
    return build.cast(values, x.dtype if dtype is None else dtype_of(dtype))


def _normal(key: Node, shape: Sequence[Dim], seed: float | None, stream: int) -> Node:
    """Box and Muller's method."""
    radius, angle = (_uniform(key, shape, seed, 2 * stream + n) for n in range(2))
    return elementwise("sqrt", elementwise("log", 1 - radius) * -2) * elementwise(
        "cos", (angle - 0.5) * math.tau
    )


def _uniform(key: Node, shape: Sequence[Dim], seed: float | None, stream: int) -> Node:
    """In [0, 1). The key holds the engine's entropy, which a node's seed replaces, and a count."""
    low, high, *count = (build.reshape(build.slice_axis(key, 0, n, 1), ()) for n in range(4))
    if seed is not None:
        low = high = build.full((), int(np.float32(seed).view(_UINT32)), _UINT32)
    first, second = (
        _mixed(_mixed(low + stream) + count[0]),
        _mixed(_mixed(high + count[1]) + count[0] + stream),
    )
    position = build.cast(build.iota(element_count(shape)), _UINT32)
    bits = _mixed(elementwise("xor", _mixed(position + first), second))
    return build.reshape(build.cast(bits / 256, FLOAT32) * 2**-24, shape)


def _mixed(x: Node) -> Node:
    """A bijection in which each bit changes half of the others. Constants: Chris Wellons's lowbias32."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        x = elementwise("xor", x, x / (1 << shift)) * factor
    return elementwise("xor", x, x / (1 << 16))
