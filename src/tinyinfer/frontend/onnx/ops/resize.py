"""Resize and Upsample, one axis at a time.

Where a result lies in its source is a ratio of integers. It is worked out as such, so a position on the
border between two pixels is exactly there, on every device and for sizes that are symbolic.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.interpolation import Taps, blend, cubic_filter, linear_filter
from tinyinfer.frontend.onnx.ops.operands import axes_of, dims
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.dims import Dim, hint
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.ir.graph import sizes as sizes_node
from tinyinfer.ir.known_values import known
from tinyinfer.ir.types import FLOAT32, value_range
from tinyinfer.nn.coordinates import clamp, positions, repeat, with_trailing_axes, within

Transform = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Policy = Literal["stretch", "not_larger", "not_smaller"]

_WHOLE = (Fraction(0), Fraction(1))


@dataclass(frozen=True)
class _Stretch:
    """An axis goes from `old` to `new` elements, at a scale of `up / down`."""

    axis: int
    old: Dim
    new: Dim
    up: Dim
    down: Dim

    def source(self, transform: Transform, region: Sequence[Fraction]) -> tuple[Node, Node]:
        """Each result's coordinate in the source, as a numerator and a denominator."""
        old, new, up, down = map(sizes_node, (self.old, self.new, self.up, self.down))
        index = positions(self.new)
        match transform:
            case "asymmetric":
                return index * down, up
            case "tf_half_pixel_for_nn":
                return (2 * index + 1) * down, 2 * up
            case "half_pixel_symmetric":
                return (2 * index + 1 - new) * down + (old - 1) * up, 2 * up
            case "align_corners":
                return index * (old - 1), build.maximum(new - 1, 1)
            case "tf_crop_and_resize":
                unit = math.lcm(*(edge.denominator for edge in region))
                start, end = (int(edge * unit) for edge in region)
                index, steps = (index + 1, new + 1) if self.new == 1 else (index, new - 1)  # one: the middle
                return (start * steps + index * (end - start)) * (old - 1), steps * unit
            case "pytorch_half_pixel" if self.new == 1:
                return index, up
        return (2 * index + 1) * down - up, 2 * up


@operator("Resize")
def resize(
    x: Node,
    roi: Node | None = None,
    scales: Node | Sequence[float] | None = None,
    sizes: Node | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: Transform = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Policy = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Rounding = "round_prefer_floor",
    opset: int,
) -> Node:
    transform = coordinate_transformation_mode
    if opset < 11:  # there was no region, and one way to place the results
        roi, scales, transform = None, roi, "asymmetric"
    resized = range(x.rank) if axes is None else axes_of(axes, x.rank)
    stretches = _stretches(x, resized, _ratios(scales), sizes, keep_aspect_ratio_policy)
    crops = transform == "tf_crop_and_resize"
    edges = (_ratios(roi) if crops else []) or [edge for edge in _WHOLE for _ in resized]
    regions = dict(zip(resized, zip(edges[: len(resized)], edges[len(resized) :], strict=True), strict=True))

    y, masks = x if mode == "nearest" else build.cast(x, FLOAT32), []
    # Shrinking first leaves less for the other axes to do.
    for stretch in sorted(stretches, key=lambda stretch: hint(stretch.new) - hint(stretch.old)):
        axis = stretch.axis
        if stretch.up == stretch.down and regions[axis] == _WHOLE:
            continue
        numerator, denominator = stretch.source(transform, regions[axis])
        rounding = nearest_mode if opset >= 11 else "floor" if stretch.up > stretch.down else "ceil"
        if mode != "nearest":
            sharpness = min(int(stretch.up) / int(stretch.down), 1) if antialias else 1
            a = cubic_coeff_a if mode == "cubic" else None
            y = blend(
                y, axis, _taps(numerator, denominator, stretch.old, a, sharpness, bool(exclude_outside))
            )
        elif times := _repeats(stretch, transform, rounding):
            y = repeat(y, axis, times)
        else:
            y = build.gather(y, clamp(_rounded(numerator, denominator, rounding), 0, stretch.old - 1), axis)
        if crops:
            masks.append(
                with_trailing_axes(
                    within(numerator, 0, denominator * (stretch.old - 1) + 1), x.rank - 1 - axis
                )
            )
    for inside in masks:
        y = build.where(inside, y, extrapolation_value)
    if y.dtype != x.dtype and x.dtype.kind != "f":
        y = clamp(elementwise("round", y), *value_range(x.dtype))
    return build.cast(y, x.dtype)


@operator("Upsample")
def upsample(
    x: Node, scales: Node | Sequence[float], *, mode: Literal["nearest", "linear"] = "nearest"
) -> Node:
    return resize(
        x,
        None,
        scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
        opset=11,
    )


def _ratios(operand: Node | Sequence[float] | None) -> list[Fraction]:
    """The simple fractions that some float32 numbers stand for: 0.6 is 3/5, and not a hair more."""
    ratios = []
    for value in known(operand).ravel().tolist() if isinstance(operand, Node) else operand or ():
        near = (Fraction(value).limit_denominator(1 << bits) for bits in (4, 8, 12, 16))
        fitting = (ratio for ratio in near if np.float32(ratio) == np.float32(value))
        ratios.append(next(fitting, Fraction(value).limit_denominator(1 << 20)))
    return ratios


def _stretches(
    x: Node, axes: Sequence[int], scales: Sequence[Fraction], sizes: Node | None, policy: Policy
) -> list[_Stretch]:
    lengths = [] if sizes is None else dims(sizes)
    if bool(scales) == bool(lengths):
        raise ModelError("it needs either scales or sizes")
    if any(scale <= 0 for scale in scales) or any(length < 0 for length in lengths):
        raise ModelError("scales must be positive, and sizes not negative")
    olds = [x.shape[axis] for axis in axes]
    if scales:
        news = [old * scale.numerator // scale.denominator for old, scale in zip(olds, scales, strict=True)]
    elif policy == "stretch":
        return [_Stretch(*fields) for fields in zip(axes, olds, lengths, lengths, olds, strict=True)]
    else:
        asked = (Fraction(int(length), int(old)) for length, old in zip(lengths, olds, strict=True))
        scales = [min(asked) if policy == "not_larger" else max(asked)] * len(axes)
        news = [math.floor(int(old) * scales[0] + Fraction(1, 2)) for old in olds]
    return [
        _Stretch(axis, old, new, scale.numerator, scale.denominator)
        for axis, old, new, scale in zip(axes, olds, news, scales, strict=True)
    ]


def _repeats(stretch: _Stretch, transform: Transform, rounding: Rounding) -> int:
    """How often each element is repeated, if that is all that happens. That is a view, and so is free."""
    centered = "half_pixel" in transform and transform != "tf_half_pixel_for_nn"
    plain = rounding.startswith("round") if centered else transform == "asymmetric" and rounding == "floor"
    times = hint(stretch.up) // max(hint(stretch.down), 1)
    return times if plain and times and stretch.up == stretch.down * times else 0


def _rounded(numerator: Node, denominator: Node, rounding: Rounding) -> Node:
    match rounding:
        case "floor":
            return build.floor_divide(numerator, denominator)
        case "ceil":
            return -build.floor_divide(-numerator, denominator)
        case "round_prefer_ceil":
            return build.floor_divide(2 * numerator + denominator, 2 * denominator)
    return -build.floor_divide(denominator - 2 * numerator, 2 * denominator)


def _taps(
    numerator: Node,
    denominator: Node,
    length: Dim,
    cubic_a: float | None,
    sharpness: float,
    inside_only: bool,
) -> Taps:
    """A `sharpness` below 1 widens the filter by its inverse, against aliasing."""
    reach = math.ceil((1 if cubic_a is None else 2) / sharpness)
    numerator = with_trailing_axes(numerator, 1)
    indices = build.floor_divide(numerator, denominator) + positions(2 * reach) + (1 - reach)
    distance = build.cast(indices * denominator - numerator, FLOAT32) / build.cast(denominator, FLOAT32)
    weights = (
        linear_filter(distance * sharpness)
        if cubic_a is None
        else cubic_filter(distance * sharpness, cubic_a)
    )
    if inside_only:
        weights = build.where(within(indices, 0, length), weights, 0)
    if inside_only or sharpness < 1:
        weights = weights / build.reduce("add", weights, [1])
    return Taps(clamp(indices, 0, length - 1), weights)
