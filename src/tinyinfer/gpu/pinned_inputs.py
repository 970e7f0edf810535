"""Host memory from which a run's first command fetches its inputs, where the driver can pin memory.

It stays in the processor's cache from run to run, so filling it takes half as long as Dawn's `writeBuffer`.
"""

from __future__ import annotations

import contextlib
import mmap
import sys
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tinyinfer.gpu.buffers import aligned
from tinyinfer.gpu.driver import Copy, Driver, Handle
from tinyinfer.ir.types import Array

_BYTES = 2 << 20  # one huge page


class Places(NamedTuple):
    """Where to put some inputs, by name, and the copies that fetch them from there."""

    arrays: dict[str, Array]
    copies: list[Copy]


class PinnedInputs:
    """All programs of a device share it, so it is only for runs that are waited for."""

    def __init__(self, driver: Driver) -> None:
        assert sys.platform == "linux"
        pages = mmap.mmap(-1, 2 * _BYTES, mmap.MAP_PRIVATE)
        pages.madvise(mmap.MADV_DONTFORK)  # or a write after a fork might move a page away from the GPU
        with contextlib.suppress(OSError):  # a kernel may be built without them
            pages.madvise(mmap.MADV_HUGEPAGE)
        memory = np.frombuffer(pages, np.uint8)
        self._memory = memory[-memory.ctypes.data % _BYTES :][:_BYTES]
        self._buffer = driver.pin(self._memory)

    def places(self, inputs: Mapping[str, tuple[Handle, Array]]) -> Places:
        """For those that fit. Each has its buffer on the device, and an array of its shape and type."""
        places, used = Places({}, []), 0
        for name, (buffer, like) in inputs.items():
            if self._buffer and 0 < (size := aligned(like.nbytes)) <= _BYTES - used:
                places.arrays[name] = np.ndarray(like.shape, like.dtype, self._memory, used)
                places.copies.append(Copy(self._buffer, buffer, 0, size, used))
                used += size
        return places
