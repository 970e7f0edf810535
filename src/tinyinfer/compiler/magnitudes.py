"""How large and how small a graph's constants are."""

from __future__ import annotations

from functools import cache

import numpy as np

from tinyinfer.ir import ops
from tinyinfer.ir.dims import hint
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import FLOAT32, Array
from tinyinfer.plan import MAX_HALF, MIN_HALF_PEAK

_MAX_COMPUTED_ELEMENTS = 1 << 12


class Magnitudes:
    def __init__(self) -> None:
        self.peak = cache(self._peak)

    def exceeds(self, node: Node, limit: float) -> bool:
        return _is_weight(node) and self.peak(node) > limit

    def is_tiny(self, node: Node) -> bool:
        return _is_weight(node) and 0 < self.peak(node) < MIN_HALF_PEAK

    def _peak(self, constant: Node) -> float:
        """At least the largest magnitude in `constant`. Large ones are not computed for this."""
        op, peaks = constant.op, map(self.peak, constant.inputs)
        if isinstance(op, ops.Constant):
            return op.peak
        if hint(constant.size) >= _MAX_COMPUTED_ELEMENTS:
            if isinstance(op, ops.View | ops.Concat | ops.Cast | ops.Pad):
                return max(*peaks, abs(getattr(op, "fill", 0)))
            if op == ops.Elementwise("mul") and (bound := next(peaks) * next(peaks)) <= MAX_HALF:
                return bound
        return ops.Constant("", value_of(constant)).peak


def peaks_along(values: Array, axes: int | tuple[int, ...]) -> Array:
    """The largest magnitudes, without the copy that `abs` would make."""
    return np.asarray(np.maximum(values.max(axes, initial=0), -values.min(axes, initial=0)))


def has_tiny_line(node: Node, axis: int) -> bool:
    """Whether `node` is a weight that is all tiny, but not all 0, somewhere along `axis`."""
    if not _is_weight(node) or node.rank < 2:
        return False
    peaks = peaks_along(value_of(node), axis)
    return bool(np.any((peaks > 0) & (peaks < MIN_HALF_PEAK)))


def _is_weight(node: Node) -> bool:
    return bool(node.key) and node.dtype == FLOAT32
