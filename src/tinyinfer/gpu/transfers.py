"""Moves bytes between the host and a device, each by the route that suits its size."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from functools import cached_property, partial

import numpy as np

from tinyinfer.gpu import activity
from tinyinfer.gpu.buffers import Allocator, DeviceBuffer
from tinyinfer.gpu.copying import Bytes
from tinyinfer.gpu.downloads import Downloads
from tinyinfer.gpu.driver import Driver
from tinyinfer.gpu.pinned_inputs import PinnedInputs
from tinyinfer.gpu.readback import Part, Readback
from tinyinfer.gpu.staging import Staging
from tinyinfer.ir.types import Array

_MIN_STAGED_BYTES = 2 << 20
_UPLOAD_PIECE = 64 << 20  # bounds the driver's staging memory


class Transfers:
    """Call its methods with the device locked."""

    def __init__(self, driver: Driver, gpu: activity.Gpu, allocator: Allocator, counts: Counter[str]) -> None:
        self._driver, self._gpu, self._allocator, self._counts = driver, gpu, allocator, counts
        self.staging, self.downloads = Staging(driver), Downloads(driver)

    @property
    def pinned_inputs(self) -> PinnedInputs | None:
        return self._pinned_inputs if self._driver.pins else None

    @cached_property
    def _pinned_inputs(self) -> PinnedInputs:
        return PinnedInputs(self._driver)

    def write(self, buffer: DeviceBuffer, array: Array, often: bool = True) -> None:
        """`often` says that writes of this size may recur, so that staging buffers are worth keeping."""
        if often and array.nbytes >= _MIN_STAGED_BYTES:
            for _ in self.write_each([(buffer, array)]):
                pass
            return
        start, data = activity.begin(), _bytes_of(array)
        for offset in range(0, data.size, _UPLOAD_PIECE):
            self._driver.write(buffer.handle, data[offset : offset + _UPLOAD_PIECE], offset)
        if start:
            activity.report_call(self._gpu, "upload", start, bytes=data.size)

    def write_pinned(self, place: Array, array: Array) -> None:
        start = activity.begin()
        place[...] = array
        if start:
            activity.report_call(self._gpu, "upload", start, bytes=array.nbytes)

    def write_each(self, uploads: Iterable[tuple[DeviceBuffer, Array]]) -> Generator[None]:
        """Each step uploads one array, which must not be empty, through the staging buffers."""
        return self._reported(self.staging.write((buffer.handle, _bytes_of(x)) for buffer, x in uploads))

    def write_once(self, uploads: Iterable[tuple[DeviceBuffer, Array]]) -> None:
        """Packs the arrays into the staging buffers, which are then given up."""
        sizes = self.staging.write_packed((buffer.handle, _bytes_of(x)) for buffer, x in uploads)
        for _ in self._reported(sizes):
            pass
        self.staging.close()

    def readback(self, parts: Sequence[Part], gathered: Sequence[Part]) -> Readback:
        """For one use."""
        return Readback(parts, gathered, partial(self._allocator.allocate, usage="readback", pooled=True))

    def read(self, readback: Readback, is_latest: bool = True) -> list[Bytes]:
        """Wait for the submit that held its copies. Unless that `is_latest`, later ones may still run."""
        start = activity.begin()
        self._counts["readbacks"] += 1
        large = self.downloads.read(readback.large.values()) if readback.large else []
        if readback.used or not large:
            data = self._driver.read(readback.buffer.handle, readback.ranges, readback.used or 4)
        else:
            data = [np.empty(0, np.uint8) for _ in readback.ranges]
        for number, result in zip(readback.large, large, strict=True):
            data.insert(number, result)
        self._driver.is_idle |= is_latest
        if start:
            activity.report_call(self._gpu, "readback", start, bytes=readback.nbytes)
        return data

    def _reported(self, uploads: Iterable[int]) -> Generator[None]:
        start = activity.begin()
        for size in uploads:
            if start:
                activity.report_call(self._gpu, "upload", start, bytes=size)
            yield
            start = activity.begin()


def _bytes_of(array: Array) -> Bytes:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)
