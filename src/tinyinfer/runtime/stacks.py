"""Collects one value from each turn of a loop, on the GPU."""

from __future__ import annotations

import numpy as np

from tinyinfer.gpu import Device, DeviceArray, DeviceBuffer
from tinyinfer.gpu.arrays import buffer_of, uploaded
from tinyinfer.gpu.driver import Copy
from tinyinfer.ir.types import Array
from tinyinfer.runtime.feeds import Feed


class GpuStack:
    """Rows are padded to whole words, since WebGPU copies no less. Each time they fill a binding, they move
    to the host. Call it with the device locked."""

    def __init__(self, device: Device, expected_rows: int) -> None:
        self._device, self._expected = device, expected_rows
        self._buffer: DeviceBuffer | None = None
        self._last: DeviceArray | None = None
        self._rows = 0
        self._on_host: list[Array] = []

    def append(self, row: Feed) -> None:
        device = self._device
        if _stride(row) > device.target.max_binding_bytes:
            self._on_host.append(np.asarray(row)[None])
            return
        if (self._rows + 1) * _stride(row) > device.target.max_binding_bytes:
            self._on_host.append(self._on_device().download())
            self._rows = 0
        self._last = row = row if isinstance(row, DeviceArray) else uploaded(device, row)
        stride, old, copies = _stride(row), self._buffer, []
        made_by = device.log.add([old.made_by if old else None, buffer_of(row).made_by])
        used = self._rows * stride
        if old is None or old.size < used + stride:
            wanted = min(max(2 * used, self._expected * stride), device.target.max_binding_bytes)
            self._buffer = device.reserve(max(wanted, used + stride), pooled=True)
            copies += [Copy(old.handle, self._buffer.handle, 0, used)] if old else []
        assert self._buffer
        copies.append(Copy(buffer_of(row).handle, self._buffer.handle, used, stride))
        device.submit(device.driver.encode([], copies))
        self._buffer.made_by = made_by
        self._rows += 1

    def whole(self) -> Feed:
        if not self._on_host:
            return self._on_device()
        return np.concatenate([*self._on_host, *([self._on_device().download()] if self._rows else [])])

    def _on_device(self) -> DeviceArray:
        row = self._last
        assert self._buffer and row is not None
        width = _stride(row) // row.dtype.itemsize
        shape = (self._rows, *(row.shape if width == row.size else [width]))
        return DeviceArray(self._device, self._buffer, shape, row.dtype)


def _stride(row: Feed) -> int:
    return row.nbytes + -row.nbytes % 4
