"""Resizing, one axis at a time.

Where a result lies in its source is a ratio of integers. It is worked out as such, so a position on the
border between two pixels is exactly there, on every device and for sizes that are symbolic.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Literal, NamedTuple

from tinyinfer.ir import build
from tinyinfer.ir.dims import Dim, hint, is_one
from tinyinfer.ir.graph import Node, elementwise, sizes
from tinyinfer.ir.types import FLOAT32, value_range
from tinyinfer.nn.coordinates import clamp, positions, repeat, with_trailing_axes, within
from tinyinfer.nn.interpolation import Taps, blend, cubic_filter, linear_filter

Mode = Literal["nearest", "linear", "cubic"]
Alignment = Literal["half_pixel", "centered", "align_corners", "asymmetric", "from_edge", "crop"]
Rounding = Literal["half_down", "half_up", "floor", "ceil"]
_WHOLE = (Fraction(0), Fraction(1))


class Stretch(NamedTuple):
    """An axis gets `length` elements, at a scale of `up / down`."""

    axis: int
    length: Dim
    up: Dim
    down: Dim
    alignment: Alignment = "half_pixel"
    rounding: Rounding = "half_down"  # to the nearest element
    region: tuple[Fraction, Fraction] = _WHOLE  # the share of the axis that "crop" reads


def resize(
    x: Node,
    stretches: Iterable[Stretch],
    mode: Mode,
    *,
    cubic_a: float = -0.75,
    antialias: bool = False,
    inside_only: bool = False,
    fill: float = 0,
) -> Node:
    """Past an edge, taps read that edge or, with `inside_only`, are left out; a crop gives `fill`."""
    y, masks = x if mode == "nearest" else build.cast(x, FLOAT32), []
    # Shrinking first leaves less for the other axes to do.
    for stretch in sorted(stretches, key=lambda stretch: hint(stretch.length) - hint(x.shape[stretch.axis])):
        axis, old = stretch.axis, x.shape[stretch.axis]
        if stretch.up == stretch.down and stretch.region == _WHOLE:
            continue
        numerator, denominator = _source(stretch, old)
        if is_one(old):  # every tap reads the one element, as where a global pool is spread over an image
            y = repeat(y, axis, stretch.length)
        elif mode != "nearest":
            sharpness = min(int(stretch.up) / int(stretch.down), 1) if antialias else 1
            a = cubic_a if mode == "cubic" else None
            y = blend(y, axis, _taps(numerator, denominator, old, a, sharpness, inside_only))
        elif times := _repeats(stretch):
            y = repeat(y, axis, times)
        else:
            y = build.gather(y, clamp(_rounded(numerator, denominator, stretch.rounding), 0, old - 1), axis)
        if stretch.alignment == "crop":
            inside = within(numerator, 0, denominator * (old - 1) + 1)
            masks.append(with_trailing_axes(inside, x.rank - 1 - axis))
    for inside in masks:
        y = build.where(inside, y, fill)
    if y.dtype != x.dtype and x.dtype.kind != "f":
        y = clamp(elementwise("round", y), *value_range(x.dtype))
    return build.cast(y, x.dtype)


def _source(stretch: Stretch, old_length: Dim) -> tuple[Node, Node]:
    """Each result's coordinate in the source, as a numerator and a denominator."""
    old, new, up, down = map(sizes, (old_length, stretch.length, stretch.up, stretch.down))
    index = positions(stretch.length)
    match stretch.alignment:
        case "asymmetric":
            return index * down, up
        case "from_edge":  # a result's center, measured from the source's edge
            return (2 * index + 1) * down, 2 * up
        case "centered":  # as "half_pixel", but the middles of the two axes meet
            return (2 * index + 1 - new) * down + (old - 1) * up, 2 * up
        case "align_corners":
            return index * (old - 1), build.maximum(new - 1, 1)
        case "crop":  # a single result lies in the middle
            unit = math.lcm(*(edge.denominator for edge in stretch.region))
            start, end = (int(edge * unit) for edge in stretch.region)
            index, steps = (index + 1, new + 1) if stretch.length == 1 else (index, new - 1)
            return (start * steps + index * (end - start)) * (old - 1), steps * unit
    return (2 * index + 1) * down - up, 2 * up


def _repeats(stretch: Stretch) -> int:
    """How often each element is repeated, if that is all that happens. That is a view, and so is free."""
    is_centered = stretch.alignment in ("half_pixel", "centered") and stretch.rounding.startswith("half")
    plain = is_centered or (stretch.alignment, stretch.rounding) == ("asymmetric", "floor")
    times = hint(stretch.up) // max(hint(stretch.down), 1)
    return times if plain and times and stretch.up == stretch.down * times else 0


def _rounded(numerator: Node, denominator: Node, rounding: Rounding) -> Node:
    match rounding:
        case "floor":
            return build.floor_divide(numerator, denominator)
        case "ceil":
            return -build.floor_divide(-numerator, denominator)
        case "half_up":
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
    distance = distance * sharpness
    weights = linear_filter(distance) if cubic_a is None else cubic_filter(distance, cubic_a)
    if inside_only:
        weights = build.where(within(indices, 0, length), weights, 0)
    if inside_only or sharpness < 1:
        weights = weights / build.reduce("add", weights, [1])
    return Taps(clamp(indices, 0, length - 1), weights)
