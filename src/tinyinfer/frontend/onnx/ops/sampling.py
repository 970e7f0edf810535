"""Operators that read an image at computed coordinates."""

import math
from collections.abc import Sequence
from typing import Literal

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.operands import dims, ints
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.frontend.onnx.ops.windows import windows_of
from tinyinfer.ir import build
from tinyinfer.ir.dims import Dim, element_count
from tinyinfer.ir.graph import Node, elementwise, sizes
from tinyinfer.ir.steps import Continuation
from tinyinfer.ir.types import FLOAT32, INT32, INT64
from tinyinfer.nn.coordinates import (
    below,
    clamp,
    number,
    pick,
    positions,
    unstack,
    with_trailing_axes,
    within,
)
from tinyinfer.nn.interpolation import Taps, blend, cubic_filter, linear_filter, weighted

Padding = Literal["zeros", "border", "reflection"]


@operator("GridSample")
def grid_sample(
    x: Node,
    grid: Node,
    *,
    align_corners: int = 0,
    mode: Literal["nearest", "linear", "cubic", "bilinear", "bicubic"] = "linear",
    padding_mode: Padding = "zeros",
) -> Node:
    if grid.rank != x.rank or grid.shape[-1] != x.rank - 2 or grid.shape[0] != x.shape[0]:
        raise ModelError(f"the grid {grid.type} does not fit {x.type}")
    each_axis = []
    for length, place in zip(x.shape[2:], reversed(unstack(build.cast(grid, FLOAT32), -1)), strict=True):
        extent = number(length, FLOAT32)
        at = (place + 1) * 0.5 * (extent - 1) if align_corners else ((place + 1) * extent - 1) * 0.5
        each_axis.append(_padded(_around(at, mode), length, padding_mode, bool(align_corners)))
    y = blend(_pixels(x), 0, _joined(positions(x.shape[0], grid.rank - 2), each_axis, x.shape[2:]))
    return build.move_axis(build.cast(y, x.dtype), -1, 1)


@operator("AffineGrid")
def affine_grid(theta: Node, size: Node, *, align_corners: int = 0) -> Node:
    _, _, *space = dims(size)
    *factors, grid = (
        build.reshape(column, (theta.shape[0], *[1] * len(space), len(space)))
        for column in unstack(build.cast(theta, FLOAT32), -1)
    )
    for trailing, (length, factor) in enumerate(zip(reversed(space), factors, strict=True), 1):
        index, extent = positions(length, trailing, FLOAT32), number(length, FLOAT32)
        steps = build.maximum(extent - 1, 1) if align_corners else extent
        grid = grid + (2 * index + 1 - extent) / steps * factor
    return build.cast(grid, theta.dtype)


@operator("RoiAlign")
def roi_align(
    x: Node,
    regions: Node,
    items: Node,
    *,
    coordinate_transformation_mode: Literal["half_pixel", "output_half_pixel", None] = None,
    mode: Literal["avg", "max"] = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    opset: int,
) -> Node | Continuation:
    if regions.shape[0] == 0:
        return build.full((0, x.shape[1], output_height, output_width), 0, x.dtype)
    centered = coordinate_transformation_mode != "output_half_pixel" and opset >= 16
    corners = build.cast(regions, FLOAT32) * spatial_scale - 0.5 * centered
    starts, ends = build.slice_axis(corners, 1, 0, 2), build.slice_axis(corners, 1, 2, 2)
    extents = ends - starts if centered else build.maximum(ends - starts, 1)
    bins = (output_width, output_height)
    widths = elementwise("exact_div", extents, build.cast(sizes(bins), FLOAT32))

    def finish(x: Node, items: Node, starts: Node, widths: Node, samples: Node, room: Node) -> Node:
        each_axis = []
        for axis in (1, 0):  # regions have x first, and the image y
            start, width, count = (
                with_trailing_axes(pick(values, 1, axis), 3) for values in (starts, widths, samples)
            )
            edges = start + positions(bins[axis], 1 + axis, FLOAT32) * width
            each_axis.append(
                _across_bins(edges, width, count, ints(room)[0], x.shape[3 - axis], mode == "avg")
            )
        taps = _joined(with_trailing_axes(below(items, x.shape[0]), 2), each_axis, x.shape[2:])
        if mode == "avg":
            y = blend(_pixels(x), 0, taps)
        else:
            y = pick(build.reduce("max", weighted(_pixels(x), 0, taps), [3]), 3, 0)
        return build.move_axis(build.cast(y, x.dtype), -1, 1)

    if sampling_ratio > 0:
        samples = build.full(widths.shape, sampling_ratio, FLOAT32)
        return finish(x, items, starts, widths, samples, sizes(sampling_ratio))
    # About one sample a pixel, so the widest bin decides a shape. Powers of two keep the plans few.
    samples = elementwise("ceil", widths)
    most = clamp(build.reshape(build.reduce("max", samples, [0, 1]), (1,)), 1, 2**20)
    bits = build.cast(elementwise("ceil", elementwise("log", most - 0.25) / math.log(2)), INT64)
    return Continuation([x, items, starts, widths, samples, elementwise("shift_left", 1, bits)], finish)


def _across_bins(edges: Node, width: Node, samples: Node, room: int, length: Dim, averaged: bool) -> Taps:
    """The taps of evenly spaced `samples` in each bin, of which there are at most `room`."""
    sample, count, extent = positions(room, 0, FLOAT32), build.maximum(samples, 1), number(length, FLOAT32)
    at = edges + (build.minimum(sample, count - 1) + 0.5) * width / count  # spare samples repeat the last
    share = build.where(sample < samples, 1 / count, 0) if averaged else build.cast(samples > 0, FLOAT32)
    share = build.where(elementwise("or", at < -1, at > extent), 0, share)
    indices, weights = _padded(_around(clamp(at, 0, extent - 1), "linear"), length, "border")
    shape = (*at.shape[:-1], 2 * room)
    return Taps(build.reshape(indices, shape), build.reshape(weights * with_trailing_axes(share, 1), shape))


@operator("DeformConv")
def deform_conv(
    x: Node,
    weight: Node,
    offset: Node,
    bias: Node | None = None,
    mask: Node | None = None,
    *,
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    offset_group: int = 1,
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Node:
    batch, channels, *space = x.shape
    kernel, places = [int(dim) for dim in weight.shape[2:]], offset.shape[2:]
    rank, items, filters = len(space), batch * offset_group, weight.shape[0]
    shifts = unstack(build.reshape(build.cast(offset, FLOAT32), (items, *kernel, rank, *places)), rank + 1)
    each_axis = []
    for axis, window in enumerate(windows_of(x, kernel, strides, dilations, pads, "NOTSET")):
        start = positions(window.positions(space[axis]), rank - 1 - axis) * window.stride - window.before
        regular = start + positions(window.size, 2 * rank - 1 - axis) * window.dilation
        at = build.cast(regular, FLOAT32) + shifts[axis]
        each_axis.append(_padded(_around(at, "linear"), space[axis], "zeros"))
    pixels = _pixels(build.reshape(x, (items, channels // offset_group, *space)))
    patches = build.move_axis(blend(pixels, 0, _joined(positions(items, 2 * rank), each_axis, space)), -1, 1)
    if mask is not None:
        patches = patches * build.reshape(build.cast(mask, FLOAT32), (items, 1, *kernel, *places))
    depth = element_count(weight.shape[1:])
    columns = build.reshape(build.cast(patches, x.dtype), (batch, group, depth, element_count(places)))
    y = build.matmul(build.reshape(weight, (group, filters // group, depth)), columns)
    y = build.reshape(y, (batch, filters, *places))
    return y if bias is None else y + with_trailing_axes(bias, rank)


def _pixels(x: Node) -> Node:
    """A row of channels for each pixel of each item."""
    rows = x.shape[0] * element_count(x.shape[2:])
    return build.cast(build.reshape(build.move_axis(x, 1, -1), (rows, x.shape[1])), FLOAT32)


def _around(at: Node, mode: str) -> Taps:
    """The taps for coordinates along one axis, which may lie outside it."""
    at = with_trailing_axes(clamp(at, -(2**30), 2**30), 1)
    if mode == "nearest":
        return Taps(build.cast(elementwise("round", at), INT32), build.full(at.shape, 1, FLOAT32))
    reach, weigh = (2, cubic_filter) if mode.endswith("cubic") else (1, linear_filter)
    floor, steps = elementwise("floor", at), positions(2 * reach, 0, INT32) + (1 - reach)
    return Taps(build.cast(floor, INT32) + steps, weigh(at - floor - build.cast(steps, FLOAT32)))


def _padded(taps: Taps, length: Dim, padding: Padding, align_corners: bool = False) -> Taps:
    """The same taps, moved inside the axis."""
    (indices, weights), last = taps, number(length - 1, INT32)
    if padding == "zeros":
        weights = weights * build.cast(within(indices, 0, last + 1), FLOAT32)
    elif padding == "reflection":
        # The mirrors stand on the outer pixels' centres, or else on their edges, which doubles those pixels.
        doubled = int(not align_corners)
        period = build.maximum(2 * (last + doubled), 1)
        phase = elementwise("rem", build.where(indices < 0, -indices - doubled, indices), period)
        indices = build.minimum(phase, period - doubled - phase)
    return Taps(clamp(indices, 0, last), weights)


def _joined(items: Node, each_axis: Sequence[Taps], space: Sequence[Dim]) -> Taps:
    """Taps into `_pixels`: every combination of one tap from each axis."""
    indices, weights = with_trailing_axes(build.cast(items, INT32), 1), build.full((1,), 1, FLOAT32)
    for taps, length in zip(each_axis, space, strict=True):
        new_indices, new_weights = (build.reshape(x, (*x.shape[:-1], 1, x.shape[-1])) for x in taps)
        indices = with_trailing_axes(indices, 1) * number(length, INT32) + new_indices
        weights = with_trailing_axes(weights, 1) * new_weights
        indices, weights = (build.flatten_from(x, x.rank - 2) for x in (indices, weights))
    return Taps(indices, weights)
