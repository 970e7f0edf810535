"""Times work by the GPU's own clock, without waiting for it: the times are read back later, many at once."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from tinyinfer.gpu.driver import MAX_TIMED_PASSES, PASS_TIMES_BYTES, Commands, Copy, Driver, Handle, Launch
from tinyinfer.ir.types import Array

_PAGE_BYTES = 1 << 16


class Timing(NamedTuple):
    """Where the times of one command buffer's passes will be."""

    stopwatch: Stopwatch
    page: Handle
    offset: int
    passes: int


class Stopwatch:
    """Its buffers bypass the allocator, so that measuring does not change the memory that is measured."""

    def __init__(self, driver: Driver, lock: AbstractContextManager[Any]) -> None:
        self._driver, self._lock = driver, lock
        self._queries = driver.handle.create_query_set(type="timestamp", count=2 * MAX_TIMED_PASSES)
        self._resolved = driver.create_buffer(MAX_TIMED_PASSES * PASS_TIMES_BYTES, "timestamps")
        self._page, self._used = driver.create_buffer(_PAGE_BYTES, "readback"), 0
        self.encode([[]])  # the binding takes its time over the first

    def encode(
        self, passes: Sequence[Sequence[Launch]], copies: Sequence[Copy] = (), before: Sequence[Copy] = ()
    ) -> tuple[Commands, Timing]:
        size = len(passes) * PASS_TIMES_BYTES
        if self._used + size > self._page.size:  # the old page lasts while a Timing names it
            self._page, self._used = self._driver.create_buffer(max(size, _PAGE_BYTES), "readback"), 0
        offset, self._used = self._used, self._used + size
        times = Copy(self._resolved, self._page, offset, size)
        commands = self._driver.encode_timed(passes, copies, before, self._queries, times)
        return commands, Timing(self, self._page, offset, len(passes))

    def read_page(self, page: Handle) -> Array:
        with self._lock:
            (data,) = self._driver.read(page, [(0, page.size)], page.size)
            ticks, period = data.view(np.int64), self._driver.timestamp_period
        return ticks if period == 1 else (ticks * period).astype(np.int64)


def read_times(timings: Sequence[Timing]) -> list[Array]:
    """For each, [passes, 2]: when each pass began and ended, in nanoseconds. Waits for the work."""
    pages: dict[Handle, Array] = {}
    times = []
    for stopwatch, page, offset, passes in timings:
        if page not in pages:
            pages[page] = stopwatch.read_page(page).reshape(-1, 2)
        first = offset // PASS_TIMES_BYTES
        times.append(pages[page][first : first + passes])
    return times


def is_timed(times: Array) -> Array:
    """Which passes have true times. Metal gives zeros for an empty grid, and on some systems for all."""
    return np.asarray((times[:, 0] > 0) & (times[:, 1] >= times[:, 0]))
