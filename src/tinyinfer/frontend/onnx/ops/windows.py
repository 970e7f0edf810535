"""Convolution and pooling. ONNX puts channels first and the primitives put them last; the compiler
cancels the transposes between neighbours."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, ceil_div, element_count
from tinyinfer.ir.graph import Node, apply, elementwise
from tinyinfer.ir.ops import Window

AutoPad = Literal["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"]


@operator("Conv")
def conv(
    x: Node,
    weight: Node,
    bias: Node | None = None,
    *,
    auto_pad: AutoPad = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Node:
    kernel = kernel_shape or [int(dim) for dim in weight.shape[2:]]
    windows = windows_of(x, kernel, strides, dilations, pads, auto_pad)
    taps_first = build.transpose(weight, (*range(2, weight.rank), 1, 0))
    y = build.conv(build.move_axis(x, 1, -1), taps_first, windows, group)
    return build.move_axis(y if bias is None else y + bias, -1, 1)


def pool_windows(
    x: Node,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad = "NOTSET",
    ceil_mode: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> list[Window]:
    windows = windows_of(x, kernel_shape, strides, dilations, pads, auto_pad)
    return _rounded_up(x, windows) if ceil_mode else windows


@operator("MaxPool", max_outputs=2, attributes_of=[pool_windows])
def max_pool(x: Node, *, storage_order: int = 0, outputs: int = 1, **geometry: Any) -> list[Node]:
    windows = pool_windows(x, **geometry)
    image = build.move_axis(x, 1, -1)
    peaks = build.pool("max", image, windows)
    results = [peaks] if outputs == 1 else [peaks, _places_of(peaks, image, windows, bool(storage_order))]
    return [build.move_axis(result, -1, 1) for result in results]


def _places_of(peaks: Node, image: Node, windows: Sequence[Window], column_major: bool) -> Node:
    """Where each peak first occurs in its window, as a position in the flattened, channels-first input."""
    (batch, *space, channels), rank = image.shape, len(windows)
    area = element_count(space)
    patches = apply(ops.Windows(tuple(windows)), image)
    places = apply(ops.Windows(tuple(windows), -1), build.reshape(build.iota(area), (1, *space, 1)))
    is_peak = elementwise("equal", patches, build.reshape(peaks, (*peaks.shape[:-1], *[1] * rank, channels)))
    if image.dtype.kind == "f":
        is_peak = elementwise("or", is_peak, elementwise("is_nan", patches))
    candidates = build.where(elementwise("and", is_peak, places > -1), places, area)
    first = build.reshape(build.reduce("min", candidates, range(rank + 1, 2 * rank + 1)), peaks.shape)
    if column_major:
        renumbered = build.transpose(build.reshape(build.iota(area), space[::-1]), reversed(range(rank)))
        first = build.gather(build.reshape(renumbered, (area,)), first, 0)
    return build.reshape(build.iota(batch * channels), (batch, *[1] * rank, channels)) * area + first


@operator("LpPool", attributes_of=[pool_windows])
def lp_pool(x: Node, *, p: int = 2, **geometry: Any) -> Node:
    sums = build.pool("add", build.move_axis(_powers(x, p), 1, -1), pool_windows(x, **geometry))
    return build.move_axis(build.cast(elementwise("pow", sums, 1 / p), x.dtype), -1, 1)


@operator("AveragePool", attributes_of=[pool_windows])
def average_pool(x: Node, *, count_include_pad: int = 0, **geometry: Any) -> Node:
    unrounded: dict[str, Any] = geometry | {"ceil_mode": 0}
    given, windows = pool_windows(x, **unrounded), pool_windows(x, **geometry)
    sums = build.pool("add", build.move_axis(build.widened(x), 1, -1), windows)
    if windows == given and (count_include_pad or not any(w.before or w.after for w in given)):
        return build.move_axis(build.cast(sums / element_count(w.size for w in given), x.dtype), -1, 1)
    # Pooling a tensor of ones counts each window's elements. What `ceil_mode` adds never counts.
    space, counted = list(x.shape[2:]), windows
    if count_include_pad:
        space = [length + w.before + w.after for length, w in zip(space, given, strict=True)]
        counted = [replace(w, before=0, after=w.after - g.after) for w, g in zip(windows, given, strict=True)]
    counts = build.pool("add", build.full((1, *space, 1), 1, sums.dtype), counted)
    return build.move_axis(build.cast(sums / counts, x.dtype), -1, 1)


@operator("GlobalAveragePool")
def global_average_pool(x: Node) -> Node:
    return build.mean(x, range(2, x.rank))


@operator("GlobalMaxPool")
def global_max_pool(x: Node) -> Node:
    return build.reduce("max", x, range(2, x.rank))


@operator("GlobalLpPool")
def global_lp_pool(x: Node, *, p: int = 2) -> Node:
    sums = build.reduce("add", _powers(x, p), range(2, x.rank))
    return build.cast(elementwise("pow", sums, 1 / p), x.dtype)


def _powers(x: Node, p: int) -> Node:
    return elementwise("pow", elementwise("abs", build.widened(x)), p)


def windows_of(
    x: Node,
    kernel: Sequence[int],
    strides: Sequence[int],
    dilations: Sequence[int],
    pads: Sequence[int],
    auto_pad: AutoPad,
) -> list[Window]:
    rank, windows = len(kernel), []
    for axis, length in enumerate(x.shape[2:]):
        window = Window(kernel[axis], strides[axis] if strides else 1, dilations[axis] if dilations else 1)
        if auto_pad.startswith("SAME"):
            total: Dim = max((ceil_div(length, window.stride) - 1) * window.stride + window.reach - length, 0)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            window = replace(window, before=before, after=total - before)
        elif pads and auto_pad != "VALID":
            window = replace(window, before=pads[axis], after=pads[axis + rank])
        windows.append(window)
    return windows


def _rounded_up(x: Node, windows: Sequence[Window]) -> list[Window]:
    """With room for a last, partial window, unless that one would start in the padding."""
    rounded = []
    for length, window in zip(x.shape[2:], windows, strict=True):
        padded = length + window.before + window.after
        last_start = ceil_div(padded - window.reach, window.stride) * window.stride
        extra = last_start + window.reach - padded if last_start < length + window.before else 0
        rounded.append(replace(window, after=window.after + extra))
    return rounded
