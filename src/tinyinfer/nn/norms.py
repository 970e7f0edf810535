"""Normalization layers. Those that work by channel take [batch, channels, ...]."""

from collections.abc import Sequence
from typing import Literal

from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import same_shape
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.ir.types import FLOAT32


def layer_norm(x: Node, scale: Node, bias: Node | None, epsilon: float, first_axis: int = -1) -> Node:
    y = build.normalize(x, build.normal_axis(first_axis, x.rank), epsilon) * scale
    return y if bias is None else y + bias


def rms_norm(x: Node, scale: Node, epsilon: float, first_axis: int = -1) -> Node:
    normalized = build.normalize(x, build.normal_axis(first_axis, x.rank), epsilon, centered=False)
    return build.cast(normalized, scale.dtype) * scale


def batch_norm(x: Node, scale: Node, bias: Node, mean: Node, variance: Node, epsilon: float) -> Node:
    scale, bias, mean, variance = (build.cast(operand, FLOAT32) for operand in (scale, bias, mean, variance))
    factor = scale / elementwise("sqrt", variance + epsilon)
    return _per_channel(x, factor, bias - mean * factor)


def instance_norm(x: Node, scale: Node, bias: Node, *, epsilon: float = 1e-5) -> Node:
    y = build.normalize(x, 2, epsilon)
    # PyTorch exports a group norm as an instance norm of the groups, with ones and zeros here.
    fits = same_shape(scale.shape, x.shape[1:2]) and same_shape(bias.shape, x.shape[1:2])
    return y if fits and _is_all(scale, 1) and _is_all(bias, 0) else _per_channel(y, scale, bias)


def group_norm(x: Node, scale: Node, bias: Node, groups: int, epsilon: float, by_group: bool = False) -> Node:
    """`scale` and `bias` have an element for each channel, or with `by_group` for each group."""
    grouped = build.reshape(x, (x.shape[0], groups, x.shape[1] // groups, *x.shape[2:]))
    y = build.normalize(grouped, 2, epsilon)
    return build.reshape(_per_channel(y if by_group else build.reshape(y, x.shape), scale, bias), x.shape)


def lp_normalize(x: Node, *, axis: int = -1, p: Literal[1, 2] = 2) -> Node:
    wide, axis = build.widened(x), build.normal_axis(axis, x.rank)
    total = build.reduce("add", elementwise("abs", wide) if p == 1 else wide * wide, [axis])
    norm = total if p == 1 else elementwise("sqrt", total)
    return build.cast(build.where(elementwise("equal", total, 0), 0, wide / norm), x.dtype)


def local_response_norm(
    x: Node, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Node:
    wide = build.widened(x)
    squares = build.flatten_from(wide * wide, 2)
    sums = build.pool("add", squares, [ops.Window(size, before=(size - 1) // 2, after=size // 2)])
    divisor = elementwise("pow", build.reshape(sums, x.shape) * (alpha / size) + bias, beta)
    return build.cast(wide / divisor, x.dtype)


def moments(x: Node, axes: Sequence[int], centered: bool = True) -> tuple[Node, Node]:
    """The mean and the variance, in float32. Unless `centered`, the mean is taken to be 0."""
    x = build.cast(x, FLOAT32)
    mean = build.mean(x, axes)
    deviation = x - mean if centered else x
    return mean if centered else build.full(mean.shape, 0, FLOAT32), build.mean(deviation * deviation, axes)


def _is_all(x: Node, value: float) -> bool:
    return bool(x.key) and bool((value_of(x) == value).all())


def _per_channel(x: Node, scale: Node, bias: Node) -> Node:
    shape = (scale.size, *[1] * (x.rank - 2))
    scale, bias = (build.reshape(build.cast(operand, x.dtype), shape) for operand in (scale, bias))
    return x * scale + bias
