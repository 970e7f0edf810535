"""Arrays in GPU memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from tinyinfer.errors import InputError
from tinyinfer.gpu import Resource, activity
from tinyinfer.gpu.arrays import DeviceArray, buffer_of
from tinyinfer.gpu.buffers import DeviceBuffer
from tinyinfer.gpu.context import GPUContext, device_of
from tinyinfer.gpu.driver import Copy
from tinyinfer.ir import build
from tinyinfer.ir.types import DTYPES, FLOAT32, FLOAT64, Array, DType, as_array, as_dtype, convert
from tinyinfer.runtime.single_layers import SingleLayer, queue_layer

Layout: TypeAlias = Literal["NCHW", "NHWC"]
ShapeLike: TypeAlias = int | Sequence[int]


class Tensor(DeviceArray, Resource):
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
        super().__init__(device_of(context), buffer, shape, dtype)
        self._context, self._layout = context, layout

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
            buffer = device.reserve(math.prod(sizes) * held.itemsize, pooled=True)
            return cls(ctx, buffer, sizes, held, layout)

    @property
    def context(self) -> GPUContext:
        return self._context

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
            device.transfers.write(buffer := buffer_of(self), data)
            buffer.made_by = None

    async def download_async(self) -> Array:
        """`download` in another thread, so that the event loop goes on."""
        import asyncio  # slow to import, and whoever awaits has it already

        return await asyncio.to_thread(view_of(self, self._shape).download)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        """A download, for `torch.as_tensor` and the like. No other library can reach WebGPU's memory."""
        if copy is False:
            raise BufferError("a Tensor is in GPU memory, so it cannot be viewed without a copy")
        return self.download().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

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
        layout = checked_layout(layout)
        if len(self._shape) != 4:
            raise InputError(
                f"only a Tensor with 4 axes has a layout to convert, and this is {list(self._shape)}"
            )
        if layout == self._layout:
            return view_of(self, self._shape)
        start, order = activity.begin(), (0, 2, 3, 1) if layout == "NHWC" else (0, 3, 1, 2)
        model = partial(SingleLayer, build.transpose, {"order": order})
        y = queue_layer(self._context, (order, self._shape[1:]), [self], model)
        if start:
            activity.report_operation(self._device.gpu, "Tensor.convert_layout", start, [self])
        return as_tensor(self._context, y, layout)

    def destroy(self) -> None:
        """Give up the memory, which is freed once its views have too. Queued work still finishes."""
        self._buffer = None

    def __repr__(self) -> str:
        notes = ", NHWC" * (self._layout == "NHWC") + ", destroyed" * (self._buffer is None)
        return f"<Tensor {self._dtype}{list(self._shape)}{notes}>"


def as_tensor(context: GPUContext, array: DeviceArray, layout: Layout = "NCHW") -> Tensor:
    return Tensor(context, buffer_of(array), array.shape, array.dtype, layout)


def view_of(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    return Tensor(tensor.context, buffer_of(tensor), shape, tensor.dtype, tensor.layout)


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
