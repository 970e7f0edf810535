"""Arrays in GPU memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from tinyinfer.errors import DeviceError, InputError
from tinyinfer.gpu.buffers import DeviceBuffer
from tinyinfer.gpu.context import GPUContext, device_of
from tinyinfer.gpu.driver import Copy
from tinyinfer.ir.types import DTYPES, FLOAT32, FLOAT64, Array, DType, as_array, as_dtype, convert

Layout: TypeAlias = Literal["NCHW", "NHWC"]
ShapeLike: TypeAlias = int | Sequence[int]


class Tensor:
    """An array on a GPU. Make one with `from_array`, `zeros`, `ones` or `filled`.

    Its `layout` tells convolution and pooling what its axes mean. `shape` is always in the order of memory:
    [batch, channels, height, width] for "NCHW", and [batch, height, width, channels] for "NHWC".
    """

    def __init__(
        self,
        context: GPUContext,
        buffer: DeviceBuffer,
        shape: tuple[int, ...],
        dtype: DType,
        layout: Layout = "NCHW",
    ) -> None:
        self._context, self._shape, self._dtype, self._layout = context, shape, dtype, layout
        self._buffer: DeviceBuffer | None = buffer

    @classmethod
    def from_array(cls, ctx: GPUContext, array: npt.ArrayLike, layout: Layout = "NCHW") -> Self:
        """Upload `array`. float64 becomes float32."""
        data, layout = as_array(array, "the array"), checked_layout(layout)
        data = convert(data, _held_as(data.dtype), "the array")
        with device_of(ctx) as device:
            return cls(ctx, device.store(data, pooled=True), data.shape, data.dtype, layout)

    @classmethod
    def zeros(
        cls, ctx: GPUContext, shape: ShapeLike, dtype: npt.DTypeLike = FLOAT32, layout: Layout = "NCHW"
    ) -> Self:
        tensor = cls._unset(ctx, shape, dtype, layout)
        with device_of(ctx) as device:
            device.submit(device.driver.encode([], [Copy.clearing(buffer_of(tensor).handle)]))
        return tensor

    @classmethod
    def ones(
        cls, ctx: GPUContext, shape: ShapeLike, dtype: npt.DTypeLike = FLOAT32, layout: Layout = "NCHW"
    ) -> Self:
        return cls.filled(ctx, shape, np.ones((), _held_as(dtype)).item(), dtype, layout)

    @classmethod
    def filled(
        cls,
        ctx: GPUContext,
        shape: ShapeLike,
        value: float,
        dtype: npt.DTypeLike = FLOAT32,
        layout: Layout = "NCHW",
    ) -> Self:
        tensor = cls._unset(ctx, shape, dtype, layout)
        element = as_dtype(value, tensor.dtype, "the value")
        if element.ndim:
            raise InputError(f"the value must be one number, not an array {list(element.shape)}")
        tensor.upload(np.broadcast_to(element, tensor.shape))
        return tensor

    @classmethod
    def _unset(cls, ctx: GPUContext, shape: ShapeLike, dtype: npt.DTypeLike, layout: Layout) -> Self:
        sizes, held, layout = checked_shape(shape), _held_as(dtype), checked_layout(layout)
        with device_of(ctx) as device:
            return cls(
                ctx, device.reserve(math.prod(sizes) * held.itemsize, pooled=True), sizes, held, layout
            )

    @property
    def context(self) -> GPUContext:
        return self._context

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def layout(self) -> Layout:
        return self._layout

    def upload(self, array: npt.ArrayLike) -> None:
        """Replace the contents with an array of this shape, or a flat one. Queued work sees the old ones."""
        data = as_dtype(array, self._dtype, "the array")
        if data.shape not in (self._shape, (self.size,)):
            raise InputError(
                f"the array has shape {list(data.shape)} ({data.size:,} elements), "
                f"and the Tensor has {list(self._shape)} ({self.size:,})"
            )
        with device_of(self._context) as device:
            device.write(buffer := buffer_of(self), data)
            buffer.made_by = None

    def download(self) -> Array:
        """Wait for the work that makes this tensor, and copy it to the host."""
        return download_all([self])[0]

    async def download_async(self) -> Array:
        """`download` in another thread, so that the event loop goes on."""
        import asyncio  # slow to import, and whoever awaits has it already

        return await asyncio.to_thread(view_of(self, self._shape).download)

    def reshape(self, shape: ShapeLike) -> Tensor:
        """A view of the same memory. One size may be -1, for whatever is left."""
        sizes = checked_shape(shape, lowest=-1)
        known = math.prod(size for size in sizes if size != -1)
        if sizes.count(-1) == 1 and known:
            settled = tuple(self.size // known if size == -1 else size for size in sizes)
        else:
            settled = sizes
        if -1 in settled or math.prod(settled) != self.size:
            raise InputError(f"cannot reshape {list(self._shape)} ({self.size:,} elements) to {list(sizes)}")
        return view_of(self, settled)

    def flatten(self) -> Tensor:
        """A view with one axis."""
        return self.reshape(self.size)

    def convert_layout(self, layout: Layout) -> Tensor:
        """A copy with its four axes in the other order; a view if it has that layout already."""
        from tinyinfer.toolkit.operators import (
            convert_layout,  # it needs the compiler, which lies above this room
        )

        return convert_layout(self, checked_layout(layout))

    def destroy(self) -> None:
        """Give up the memory, which is freed once its views have too. Queued work still finishes."""
        self._buffer = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InputError("a Tensor is in GPU memory, so NumPy cannot view it without a copy")
        return np.asarray(self.download(), dtype)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.destroy()

    def __repr__(self) -> str:
        notes = ", NHWC" * (self._layout == "NHWC") + ", destroyed" * (self._buffer is None)
        return f"<Tensor {self._dtype}{list(self._shape)}{notes}>"


def buffer_of(tensor: Tensor, what: str = "the Tensor") -> DeviceBuffer:
    if (buffer := tensor._buffer) is None:
        raise DeviceError(f"{what} was destroyed")
    return buffer


def download_all(tensors: Sequence[Tensor]) -> list[Array]:
    """In one readback. They are of one context."""
    if not tensors:
        return []
    with device_of(tensors[0].context) as device:
        parts = device.download([(buffer_of(x), x.size * x.dtype.itemsize) for x in tensors])
        device.raise_faults(map(buffer_of, tensors))
    return [data.view(x.dtype).reshape(x.shape) for data, x in zip(parts, tensors, strict=True)]


def view_of(tensor: Tensor, shape: tuple[int, ...], layout: Layout | None = None) -> Tensor:
    return Tensor(tensor.context, buffer_of(tensor), shape, tensor.dtype, layout or tensor.layout)


def checked_tensor(value: object, context: GPUContext, what: str) -> Tensor:
    if not isinstance(value, Tensor):
        raise InputError(f"{what} must be a Tensor, not {type(value).__name__}; see Tensor.from_array")
    if value.context is not context:
        raise InputError(f"{what} is a Tensor on another GPUContext")
    buffer_of(value, what)
    return value


def checked_shape(shape: Any, lowest: int = 0) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape if np.iterable(shape) else [shape]))
    except TypeError:
        raise InputError(f"a shape is a sequence of integers, not {shape!r}") from None
    if min(sizes, default=0) < lowest:
        raise InputError(f"the shape {list(sizes)} has a negative size")
    return sizes


def checked_layout(layout: Layout) -> Layout:
    if layout not in ("NCHW", "NHWC"):
        raise InputError(f"layout must be 'NCHW' or 'NHWC', not {layout!r}")
    return layout


def _held_as(given: npt.DTypeLike) -> DType:
    try:
        dtype = np.dtype(given).newbyteorder("=")
    except TypeError as error:
        raise InputError(f"{given!r} is not an element type") from error
    if dtype not in (*DTYPES, FLOAT64):
        raise InputError(f"a Tensor cannot hold {dtype}, only {', '.join(map(str, DTYPES))}")
    return FLOAT32 if dtype == FLOAT64 else np.dtype(dtype.name)
