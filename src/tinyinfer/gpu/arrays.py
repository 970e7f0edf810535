"""A buffer with a shape and an element type: what programs take and give, and the base of `Tensor`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyinfer.errors import DeviceError, InputError
from tinyinfer.gpu.buffers import DeviceBuffer
from tinyinfer.gpu.device import Device
from tinyinfer.ir.types import Array, DType


class DeviceArray:
    def __init__(self, device: Device, buffer: DeviceBuffer, shape: tuple[int, ...], dtype: DType) -> None:
        self._device, self._shape, self._dtype = device, shape, dtype
        self._buffer: DeviceBuffer | None = buffer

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
    def nbytes(self) -> int:
        return self.size * self._dtype.itemsize

    def download(self) -> Array:
        """Wait for the work that makes it, and copy it to the host."""
        return download_all([self])[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise InputError("a Tensor is in GPU memory, so NumPy cannot view it without a copy")
        return np.asarray(self.download(), dtype)


def uploaded(device: Device, array: Array) -> DeviceArray:
    """Call it with the device locked."""
    return DeviceArray(device, device.store(array, pooled=True), array.shape, array.dtype)


def buffer_of(array: DeviceArray, what: str = "the Tensor") -> DeviceBuffer:
    if (buffer := array._buffer) is None:
        raise DeviceError(f"{what} was destroyed")
    return buffer


def download_all(arrays: Sequence[DeviceArray]) -> list[Array]:
    """In one readback, unless that might exceed the largest buffer. They are on one device."""
    if not arrays:
        return []
    with arrays[0]._device as device:
        wanted = [(buffer_of(x), x.nbytes) for x in arrays]
        fits = sum(size for _, size in wanted) <= device.target.max_binding_bytes
        parts = device.download(wanted) if fits else [device.download([each])[0] for each in wanted]
        device.raise_faults(map(buffer_of, arrays))
    return [data.view(x.dtype).reshape(x.shape) for data, x in zip(parts, arrays, strict=True)]
