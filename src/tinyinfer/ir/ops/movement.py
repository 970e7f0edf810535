"""Primitives that move elements about without computing new ones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tinyinfer.errors import InputError, ModelError
from tinyinfer.ir.dims import Dim, Shape, element_count, show_shape
from tinyinfer.ir.ops.base import Op
from tinyinfer.ir.types import Array, TensorType, broadcast_shapes, common_dtype


class View(Op):
    """Each element is one of its operand's, found by index arithmetic. Views are fused into their readers."""

    folds_sizes = True


@dataclass(frozen=True)
class Reshape(View):
    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        if any(dim < 0 for dim in self.shape) or element_count(self.shape) != x.size:
            raise ModelError(f"cannot reshape {x} to {show_shape(self.shape)}")
        return TensorType(x.dtype, self.shape)

    def evaluate(self, x: Array) -> Array:
        return x.reshape([int(dim) for dim in self.shape])


@dataclass(frozen=True)
class Transpose(View):
    order: tuple[int, ...]

    def infer(self, x: TensorType) -> TensorType:
        if sorted(self.order) != list(range(len(x.shape))):
            raise ModelError(f"{list(self.order)} is not an order of the axes of {x}")
        return TensorType(x.dtype, tuple(x.shape[axis] for axis in self.order))

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.order)

    @property
    def inverse(self) -> tuple[int, ...]:
        return tuple(self.order.index(axis) for axis in range(len(self.order)))


@dataclass(frozen=True)
class Broadcast(View):
    shape: Shape

    def infer(self, x: TensorType) -> TensorType:
        if any(dim < 0 for dim in self.shape) or broadcast_shapes(self.shape, x.shape) != self.shape:
            raise ModelError(f"cannot broadcast {x} to {show_shape(self.shape)}")
        return TensorType(x.dtype, self.shape)

    def evaluate(self, x: Array) -> Array:
        return np.broadcast_to(x, [int(dim) for dim in self.shape])


@dataclass(frozen=True)
class Slice(View):
    """`length` elements along one axis: start, start + step, ..."""

    axis: int
    start: Dim
    length: Dim
    step: int = 1

    def infer(self, x: TensorType) -> TensorType:
        ends = (self.start, self.start + (self.length - 1) * self.step)
        if self.length < 0 or (self.length > 0 and not all(0 <= end < x.shape[self.axis] for end in ends)):
            raise ModelError(f"a slice leaves axis {self.axis} of {x}")
        return TensorType(x.dtype, (*x.shape[: self.axis], self.length, *x.shape[self.axis + 1 :]))

    def evaluate(self, x: Array) -> Array:
        before = (slice(None),) * self.axis
        from_start = x[(*before, slice(int(self.start), None, self.step))]
        return from_start[(*before, slice(int(self.length)))]


@dataclass(frozen=True)
class Roll(View):
    """One axis from `start` to its end, and then from its beginning."""

    axis: int
    start: int

    def infer(self, x: TensorType) -> TensorType:
        return x

    def evaluate(self, x: Array) -> Array:
        return np.roll(x, -self.start, self.axis)


@dataclass(frozen=True)
class Window:
    """How a window slides along one axis."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: Dim = 0
    after: Dim = 0

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def positions(self, length: Dim) -> Dim:
        if min(self.size, self.stride, self.dilation) < 1 or self.before < 0 or self.after < 0:
            raise ModelError("sizes, strides and dilations must be positive, and pads not negative")
        padded = length + self.before + self.after
        if padded < self.reach:
            raise ModelError(f"a window of {self.reach} does not fit in {int(padded)} elements")
        return (padded - self.reach) // self.stride + 1


@dataclass(frozen=True)
class Windows(View):
    """[batch, *space, channels] -> [batch, *positions, *taps, channels], with `fill` in the padding.

    A pool is a reduction over the taps, and a convolution is a matrix product with them.
    """

    windows: tuple[Window, ...]
    fill: float = 0

    def infer(self, x: TensorType) -> TensorType:
        if len(x.shape) != len(self.windows) + 2:
            raise ModelError(f"a {len(self.windows)}-dimensional window does not fit {x}")
        positions = [window.positions(dim) for window, dim in zip(self.windows, x.shape[1:-1], strict=True)]
        return TensorType(x.dtype, (x.shape[0], *positions, *(w.size for w in self.windows), x.shape[-1]))

    def evaluate(self, x: Array) -> Array:
        windows = self.windows
        if any(w.before or w.after for w in windows):
            x = _padded(x, ((0, 0), *((w.before, w.after) for w in windows), (0, 0)), self.fill)
        space = tuple(range(1, len(windows) + 1))
        every = sliding_window_view(x, [w.reach for w in windows], space)
        steps = [1, *(w.stride for w in windows), 1, *(w.dilation for w in windows)]
        return np.moveaxis(every[tuple(slice(None, None, step) for step in steps)], len(windows) + 1, -1)


@dataclass(frozen=True)
class Pad(Op):
    pads: tuple[tuple[Dim, Dim], ...]  # before and after, for each axis
    fill: float = 0

    def infer(self, x: TensorType) -> TensorType:
        shape = tuple(before + dim + after for (before, after), dim in zip(self.pads, x.shape, strict=True))
        return TensorType(x.dtype, shape)

    def evaluate(self, x: Array) -> Array:
        return _padded(x, self.pads, self.fill)


def _padded(x: Array, pads: tuple[tuple[Dim, Dim], ...], fill: float) -> Array:
    widths = [(int(before), int(after)) for before, after in pads]
    return np.pad(x, widths, constant_values=np.array(fill, x.dtype))


@dataclass(frozen=True)
class Concat(Op):
    axis: int
    folds_sizes = True

    def infer(self, *operands: TensorType) -> TensorType:
        first, axis = operands[0].shape, self.axis
        others = first[:axis] + first[axis + 1 :]
        length: Dim = 0
        for shape in (operand.shape for operand in operands):
            if len(shape) != len(first) or shape[:axis] + shape[axis + 1 :] != others:
                raise ModelError(f"cannot join {show_shape(first)} and {show_shape(shape)} along axis {axis}")
            length += shape[axis]
        return TensorType(common_dtype(*operands), (*first[:axis], length, *first[axis + 1 :]))

    def evaluate(self, *operands: Array) -> Array:
        return np.concatenate(operands, self.axis)


@dataclass(frozen=True)
class Join(Concat):
    """A concat of parts that are made one after another. Where it can be, each is written in its place."""


@dataclass(frozen=True)
class Gather(Op):
    """`numpy.take`. A negative index counts from the end; one still out of range is an `InputError`."""

    axis: int
    is_trusted: bool = False  # whether the indices are in range by construction, so that nothing checks them
    fault: str = ""  # what an index out of range means, if the model's user never sees the index
    folds_sizes = True

    def infer(self, data: TensorType, indices: TensorType) -> TensorType:
        if indices.dtype.kind not in "iu":
            raise ModelError(f"indices must be integers, not {indices}")
        if data.shape[self.axis] == 0 and indices.size != 0:
            raise ModelError(f"cannot take elements from the empty axis {self.axis} of {data}")
        before, after = data.shape[: self.axis], data.shape[self.axis + 1 :]
        return TensorType(data.dtype, (*before, *indices.shape, *after))

    def evaluate(self, data: Array, indices: Array) -> Array:
        require_in_range(indices, data.shape[self.axis], self.fault)
        return np.asarray(np.take(data, indices.astype(np.int64), self.axis), data.dtype)


@dataclass(frozen=True)
class CheckIndex(Op):
    """Its first operand, which must hold indices into as many entries as the second says. It is the half of a
    `Gather` that reports, so that fusion can part the two where a kernel has no binding to spare."""

    fault: str = ""

    def infer(self, indices: TensorType, entries: TensorType) -> TensorType:
        return indices

    def evaluate(self, indices: Array, entries: Array) -> Array:
        require_in_range(indices, int(entries), self.fault)
        return indices


def stray_among(indices: Array, entries: int) -> int | None:
    """One of `indices` that is out of range, if any is."""
    extremes = (int(indices.min()), int(indices.max())) if indices.size else ()
    return next((index for index in extremes if not -entries <= index < entries), None)


def require_in_range(indices: Array, entries: int, fault: str) -> None:
    if (index := stray_among(indices, entries)) is not None:
        raise InputError(fault or f"the index {index} is out of range for {entries} entries")
