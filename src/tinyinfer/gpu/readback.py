"""Which way each of a run's results takes to the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tinyinfer.gpu.buffers import DeviceBuffer, aligned
from tinyinfer.gpu.driver import Copy, Handle

Part: TypeAlias = tuple[Handle, int]

MIN_LARGE_BYTES = 512 << 10


class Readback:
    """The first so many bytes of some buffers: of `parts`, and then of `gathered`.

    Submit `copies`, which gather the small parts in one buffer that `allocate` gives, and then call
    `Transfers.read`, which fetches the large ones from where they are. Those in `gathered` count as small,
    so later commands may overwrite them.
    """

    def __init__(
        self, parts: Sequence[Part], gathered: Sequence[Part], allocate: Callable[[int], DeviceBuffer]
    ) -> None:
        self.nbytes = sum(size for _, size in (*parts, *gathered))
        self.large = {n: part for n, part in enumerate(parts) if part[1] >= MIN_LARGE_BYTES}
        small = [*(part for n, part in enumerate(parts) if n not in self.large), *gathered]
        self.ranges: list[tuple[int, int]] = []  # the offset and length of each small one
        self.used = 0
        for _, size in small:
            self.ranges.append((self.used, size))
            self.used += aligned(size)
        # Rounded up, so that results whose sizes change can still use the same buffer.
        step = 1 << max(self.used.bit_length() - 2, 0)
        self.buffer = allocate(self.used + -self.used % step)
        self.copies = [
            Copy(source, self.buffer.handle, at, aligned(size))
            for (source, size), (at, _) in zip(small, self.ranges, strict=True)
            if size
        ]
