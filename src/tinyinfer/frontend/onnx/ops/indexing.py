"""Operators that pick, pad or mask elements by position."""

from typing import Literal

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.operands import Ints, Scalar, axes_of, dims, ints, scalar
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, ceil_div, is_static
from tinyinfer.ir.graph import Node, elementwise, sizes
from tinyinfer.ir.types import BOOL
from tinyinfer.nn.coordinates import as_rows, below, positions_in, take_from_each, unstack, with_trailing_axes


@operator("Slice")
def slice_axes(
    x: Node, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Node:
    count = len(dims(starts))
    sliced = range(count) if axes is None else axes_of(axes, x.rank)
    strides = [1] * count if steps is None else ints(steps)
    for axis, start, end, step in zip(sliced, dims(starts), dims(ends), strides, strict=True):
        length = x.shape[axis]
        start, end = (position + length if position < 0 else position for position in (start, end))
        if step > 0:
            start, end = _clamp(start, 0, length), _clamp(end, 0, length)
        else:
            start, end = _clamp(start, 0, length - 1), _clamp(end, -1, length - 1)
        span = max(end - start if step > 0 else start - end, 0)
        if abs(step) > 1 and abs(step) >= span:  # one element at most, and the step may not fit 32 bits
            span, step = min(span, 1), 1
        x = build.slice_axis(x, axis, start, ceil_div(span, abs(step)), step)
    return x


def _clamp(position: Dim, lowest: Dim, highest: Dim) -> Dim:
    return min(max(position, lowest), highest)


@operator("Gather")
def gather(data: Node, indices: Node, *, axis: int = 0) -> Node:
    axis = build.normal_axis(axis, data.rank)
    length = data.shape[axis]
    if isinstance(indices.op, ops.Constant) and indices.size:
        positions = dims(indices)
        for position in (min(positions), max(positions)):
            if not -length <= position < length:
                raise ModelError(f"index {int(position)} is out of range for axis {axis} of {data.type}")
        if len(positions) == 1:  # a view, which costs nothing
            picked = build.slice_axis(data, axis, positions[0] + (length if positions[0] < 0 else 0), 1)
            return build.reshape(picked, (*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :]))
    return build.gather(data, indices, axis)


@operator("GatherElements")
def gather_elements(data: Node, indices: Node, *, axis: int = 0) -> Node:
    axis = build.normal_axis(axis, data.rank)
    coordinates = [indices if other == axis else positions_in(indices, other) for other in range(data.rank)]
    return build.gather(*as_rows(data, coordinates), 0)


@operator("GatherND")
def gather_nd(data: Node, indices: Node, *, batch_dims: int = 0) -> Node:
    given = unstack(indices, -1)
    coordinates = [*(positions_in(given[0], axis) for axis in range(batch_dims)), *given]
    return build.gather(*as_rows(data, coordinates), 0)


@operator("ReverseSequence")
def reverse_sequence(
    x: Node, lengths: Node, *, batch_axis: Literal[0, 1] = 1, time_axis: Literal[0, 1] = 0
) -> Node:
    x = build.move_axis(x, batch_axis, 0)
    time, ends = build.iota(x.shape[1]), with_trailing_axes(below(lengths, x.shape[1] + 1), 1)
    return build.move_axis(take_from_each(x, build.where(time < ends, ends - 1 - time, time)), 0, batch_axis)


@operator("Trilu")
def trilu(x: Node, k: Node | None = None, *, upper: int = 1) -> Node:
    diagonal = positions_in(x, x.rank - 2) + (0 if k is None else k)
    column = positions_in(x, x.rank - 1)
    return build.where(column < diagonal if upper else diagonal < column, 0, x)


@operator("Pad")
def pad(
    x: Node,
    pads: Ints,
    value: Scalar | None = None,
    axes: Ints | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"] = "constant",
) -> Node:
    padded, amounts = range(x.rank) if axes is None else axes_of(axes, x.rank), dims(pads)
    widths: list[tuple[Dim, Dim]] = [(0, 0)] * x.rank
    for axis, before, after in zip(padded, amounts[: len(padded)], amounts[len(padded) :], strict=True):
        cut_before, cut_after = max(-before, 0), max(-after, 0)
        kept, total = x.shape[axis] - cut_before - cut_after, before + x.shape[axis] + after
        if kept < 0 <= total and mode == "constant":  # the cut reaches into the other side's padding
            x, widths[axis] = build.slice_axis(x, axis, 0, 0), (total, 0)
        else:
            x, widths[axis] = build.slice_axis(x, axis, cut_before, kept), (max(before, 0), max(after, 0))
    if mode == "constant":
        if not isinstance(value, Node) or value.key:
            return build.pad(x, widths, 0 if value is None else scalar(value))
        return build.where(build.pad(build.full(x.shape, True, BOOL), widths), build.pad(x, widths), value)
    for axis, width in enumerate(widths):
        if not is_static(width) or any(width):
            x = build.gather(x, _source_positions(x.shape[axis], *width, mode), axis)
    return x


def _source_positions(length: Dim, before: Dim, after: Dim, mode: str) -> Node:
    """Where each element of a padded axis comes from."""
    position = build.iota(before + length + after) - before
    if mode == "edge" or length == 1:
        return build.minimum(build.maximum(position, 0), length - 1)
    if mode == "wrap":
        return elementwise("rem", position, length)  # a negative remainder counts from the end
    phase = elementwise("rem", elementwise("abs", position), 2 * length - 2)
    return build.minimum(phase, sizes(2 * length - 2) - phase)
