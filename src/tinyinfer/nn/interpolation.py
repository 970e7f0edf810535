"""What resizing and sampling share: filters, and the weighted sum of their taps."""

from __future__ import annotations

import functools
from typing import NamedTuple

from tinyinfer.ir import build
from tinyinfer.ir.dims import hint
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.nn.coordinates import total, unstack, with_trailing_axes

_MAX_UNROLLED_TAPS = 8  # a sum that is spelled out joins its reader's kernel; a reduction needs its own


class Taps(NamedTuple):
    """Where each result reads, and how much each place counts. The last axis of both runs over the taps."""

    indices: Node
    weights: Node


def linear_filter(distance: Node) -> Node:
    return build.maximum(1 - elementwise("abs", distance), 0)


def cubic_filter(distance: Node, a: float = -0.75) -> Node:
    """Keys' cubic convolution kernel, in factors, so that it is exactly 0 at whole distances."""
    x = build.minimum(elementwise("abs", distance), 2)
    return (x - 1) * build.where(x < 1, x * x * (a + 2) - x - 1, (x - 2) * (x - 2) * a)


def weighted(x: Node, axis: int, taps: Taps) -> Node:
    """What the taps read along `axis`, times their weights. The taps' axes stand in for `axis`."""
    return build.gather(x, taps.indices, axis) * with_trailing_axes(taps.weights, x.rank - 1 - axis)


def blend(x: Node, axis: int, taps: Taps) -> Node:
    """`weighted`, summed over the taps."""
    if hint(taps.indices.shape[-1]) > _MAX_UNROLLED_TAPS:
        return total(weighted(x, axis, taps), axis + taps.indices.rank - 1)
    each = map(Taps, unstack(taps.indices, -1), unstack(taps.weights, -1))
    return functools.reduce(Node.__add__, (weighted(x, axis, tap) for tap in each))
