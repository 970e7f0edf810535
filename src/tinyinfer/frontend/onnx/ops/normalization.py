"""Normalization layers."""

from collections.abc import Sequence
from typing import Literal

from tinyinfer.errors import UnsupportedError
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import element_count
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.ir.types import FLOAT32
from tinyinfer.nn.precision import widened


@operator("BatchNormalization", max_outputs=3)
def batch_normalization(
    x: Node,
    scale: Node,
    bias: Node,
    mean: Node,
    variance: Node,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    outputs: int = 1,
) -> list[Node]:
    running = []
    if training_mode:  # the batch's own statistics are used, and the running ones move toward them
        wide, others = build.cast(x, FLOAT32), [0, *range(2, x.rank)]
        center = build.mean(wide, others)
        deviation = wide - center
        found = [
            build.reshape(value, mean.shape) for value in (center, build.mean(deviation * deviation, others))
        ]
        for old, new in zip((mean, variance), found, strict=True):
            running.append(old * momentum + build.cast(new, old.dtype) * (1 - momentum))
        mean, variance = found
    elif outputs > 1:
        raise UnsupportedError("the statistics of training are not supported before opset 14")
    scale, bias, mean, variance = (build.cast(operand, FLOAT32) for operand in (scale, bias, mean, variance))
    factor = scale / elementwise("sqrt", variance + epsilon)
    channels = x if spatial else build.reshape(x, (x.shape[0], scale.size))  # else each element is a channel
    return [build.reshape(_per_channel(channels, factor, bias - mean * factor), x.shape), *running]


@operator("InstanceNormalization")
def instance_normalization(x: Node, scale: Node, bias: Node, *, epsilon: float = 1e-5) -> Node:
    return _per_channel(build.normalize(x, 2, epsilon), scale, bias)


@operator("GroupNormalization")
def group_normalization(
    x: Node,
    scale: Node,
    bias: Node,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    opset: int,
) -> Node:
    groups = build.reshape(x, (x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:]))
    normalized = build.normalize(groups, 2, epsilon)
    if opset < 21:  # one scale and bias for each group, not for each channel
        return build.reshape(_per_channel(normalized, scale, bias), x.shape)
    return _per_channel(build.reshape(normalized, x.shape), scale, bias)


@operator("LayerNormalization", max_outputs=3)
def layer_normalization(
    x: Node,
    scale: Node,
    bias: Node | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
) -> Sequence[Node]:
    first = build.normal_axis(axis, x.rank)
    y = build.normalize(x, first, epsilon) * scale
    y = y if bias is None else y + bias
    if outputs == 1:
        return [y]
    x, axes = build.cast(x, FLOAT32), range(first, x.rank)
    mean = build.mean(x, axes)
    deviation = x - mean
    return y, mean, 1 / elementwise("sqrt", build.mean(deviation * deviation, axes) + epsilon)


@operator("RMSNormalization")
def rms_normalization(
    x: Node, scale: Node, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Node:
    normalized = build.normalize(x, build.normal_axis(axis, x.rank), epsilon, centered=False)
    return build.cast(normalized, scale.dtype) * scale


@operator("LpNormalization")
def lp_normalization(x: Node, *, axis: int = -1, p: Literal[1, 2] = 2) -> Node:
    wide, axis = widened(x), build.normal_axis(axis, x.rank)
    total = build.reduce("add", elementwise("abs", wide) if p == 1 else wide * wide, [axis])
    norm = total if p == 1 else elementwise("sqrt", total)
    return build.cast(build.where(elementwise("equal", total, 0), 0, wide / norm), x.dtype)


@operator("LRN")
def local_response_normalization(
    x: Node, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Node:
    wide = widened(x)
    squares = build.reshape(wide * wide, (*x.shape[:2], element_count(x.shape[2:])))
    sums = build.pool("add", squares, [ops.Window(size, before=(size - 1) // 2, after=size // 2)])
    divisor = elementwise("pow", build.reshape(sums, x.shape) * (alpha / size) + bias, beta)
    return build.cast(wide / divisor, x.dtype)


def _per_channel(x: Node, scale: Node, bias: Node) -> Node:
    shape = (scale.size, *[1] * (x.rank - 2))
    scale, bias = (build.reshape(build.cast(operand, x.dtype), shape) for operand in (scale, bias))
    return x * scale + bias
