"""The layers of hand-built networks, lowered to primitives. Operator classes and layer lists share them.

Tensors are positional and parameters are keywords. A layer that slides a window takes `layout`, and is
lowered so that it reads and writes that layout in one kernel.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tinyinfer.errors import ModelError
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import element_count, show_shape
from tinyinfer.ir.graph import Node, apply
from tinyinfer.nn.activations import relu

Layer: TypeAlias = Callable[..., Node]
Size: TypeAlias = int | Sequence[int]  # for both axes, or (height, width)


def conv2d(
    x: Node,
    weight: Node,
    bias: Node | None = None,
    *,
    layout: str,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Node:
    _require_rank(x, 4, "x", layout)
    _require_rank(weight, 4, "weight", "[filters, channels / groups, height, width]")
    _require_bias(bias, weight)
    filters, group_channels, *taps = map(int, weight.shape)
    windows = _windows(taps, stride, padding, dilation)
    image = x if layout == "NHWC" else build.move_axis(x, 1, -1)
    taps_first = build.transpose(weight, (2, 3, 1, 0))
    y = build.conv(image, taps_first, windows, _integer(groups, "groups", 1))

    # The compiler would first copy these inputs into an order or a width that suits `Conv`. Spelled as a
    # product with the image's windows, which are a view, they go through the same kernel as they are.
    if layout == "NCHW":
        batch, *positions, _ = y.shape
        depth = group_channels * element_count(taps)
        patches = build.transpose(apply(ops.Windows(windows), image), (0, 5, 3, 4, 1, 2))
        y = build.matmul(
            build.reshape(weight, (groups, filters // groups, depth)),
            build.reshape(patches, (batch, groups, depth, element_count(positions))),
        )
        y = y if bias is None else y + build.reshape(bias, (groups, filters // groups, 1))
        return build.reshape(y, (batch, filters, *positions))
    if groups == 1 and group_channels % 4 and not weight.key:
        depth = group_channels * element_count(taps)
        rows = build.reshape(apply(ops.Windows(windows), image), (*y.shape[:-1], depth))
        y = build.matmul(rows, build.reshape(taps_first, (depth, filters)))
    return y if bias is None else y + bias


def conv2d_bias_relu(
    x: Node,
    weight: Node,
    bias: Node,
    *,
    layout: str,
    stride: Size = 1,
    padding: Size = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Node:
    return relu(
        conv2d(
            x, weight, bias, layout=layout, stride=stride, padding=padding, dilation=dilation, groups=groups
        )
    )


def max_pool(x: Node, *, layout: str, pool_size: Size, stride: Size | None = None, padding: Size = 0) -> Node:
    _require_rank(x, 4, "x", layout)
    windows = _windows(_pair(pool_size, "pool_size", 1), pool_size if stride is None else stride, padding, 1)
    if any(window.before >= window.size for window in windows):
        raise ModelError(
            f"padding {padding} must be less than pool_size {pool_size}, or a window is all padding"
        )
    if layout == "NHWC":
        return build.pool("max", x, windows)
    batch, channels, *space = x.shape  # each channel is an image of its own
    pooled = build.pool("max", build.reshape(x, (batch * channels, *space, 1)), windows)
    return build.reshape(pooled, (batch, channels, *pooled.shape[1:3]))


def dense(x: Node, weight: Node, bias: Node | None = None) -> Node:
    _require_rank(x, 2, "x", "[batch, in]")
    _require_rank(weight, 2, "weight", "[out, in]")
    _require_bias(bias, weight)
    if x.shape[1] != weight.shape[1]:
        raise ModelError(f"x is {x.type}, so weight must be [out, {int(x.shape[1])}], not {weight.type}")
    y = build.matmul(x, build.transpose(weight, (1, 0)))
    return y if bias is None else y + bias


def softmax(x: Node, *, axis: int = -1) -> Node:
    return build.softmax(x, _integer(axis, "axis"))


def flatten(x: Node, *, start_axis: int = 1) -> Node:
    return build.flatten_from(x, build.normal_axis(_integer(start_axis, "start_axis"), x.rank))


LAYERS: dict[str, Layer] = {
    layer.__name__: layer for layer in (conv2d, conv2d_bias_relu, max_pool, dense, relu, softmax, flatten)
}


def tensors_of(layer: Layer) -> dict[str, bool]:
    """The names of the tensors that it takes, and whether each is required."""
    parameters = inspect.signature(layer).parameters.values()
    return {p.name: p.default is p.empty for p in parameters if p.kind is not p.KEYWORD_ONLY}


def takes_layout(layer: Layer) -> bool:
    return "layout" in inspect.signature(layer).parameters


def check_parameters(layer: Layer, given: Mapping[str, Any]) -> None:
    parameters = inspect.signature(layer).parameters.values()
    known = {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY and p.name != "layout"}
    faults = [f"unknown parameter {name!r}" for name in given if name not in known]
    faults += [
        f"missing parameter {n!r}" for n, p in known.items() if p.default is p.empty and n not in given
    ]
    if faults:
        raise ModelError(f"{', '.join(faults)}; its parameters are: {', '.join(known) or 'none'}")


def _windows(taps: Sequence[int], stride: Size, padding: Size, dilation: Size) -> tuple[ops.Window, ...]:
    pads, strides = _pair(padding, "padding", 0), _pair(stride, "stride", 1)
    return tuple(map(ops.Window, taps, strides, _pair(dilation, "dilation", 1), pads, pads))


def _pair(value: Any, name: str, lowest: int) -> list[int]:
    sizes = list(value) if isinstance(value, list | tuple) else [value, value]
    if len(sizes) != 2:
        raise ModelError(f"{name} must be an integer or a pair of them, not {value!r}")
    return [_integer(size, name, lowest) for size in sizes]


def _integer(value: object, name: str, lowest: int = -(1 << 31)) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise ModelError(f"{name} must be an integer, not {value!r}")
    if not lowest <= int(value) < 1 << 31:
        raise ModelError(f"{name} must be at least {lowest} and below 2^31, not {value}")
    return int(value)


def _require_rank(x: Node, rank: int, name: str, form: str) -> None:
    if x.rank != rank:
        raise ModelError(f"{name} must have {rank} axes, {form}, not {show_shape(x.shape)}")


def _require_bias(bias: Node | None, weight: Node) -> None:
    if bias is not None and (bias.rank != 1 or bias.shape[0] != weight.shape[0]):
        raise ModelError(
            f"weight is {weight.type}, so bias must be [{int(weight.shape[0])}], not {bias.type}"
        )
