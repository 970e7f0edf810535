"""GPU buffers that are counted while they live and may be reused when they die."""

from __future__ import annotations

import itertools
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from tinyinfer.gpu import activity
from tinyinfer.gpu.driver import Driver, Handle, Usage
from tinyinfer.gpu.status import QueuedRun

_ALIGNMENT = 32  # a quad of the widest element, so that a kernel may always load a whole one
_POOL_BYTES = 256 << 20
_POOL_BUFFERS = 64

_serials = itertools.count()


@dataclass(eq=False)
class Allocation:
    handle: Handle
    size: int
    usage: Usage
    pooled: bool
    serial: int = field(default_factory=_serials.__next__)


class DeviceBuffer:
    """Owns an allocation. Dropping it only queues the release, which is safe in any thread, at any moment."""

    def __init__(self, allocation: Allocation) -> None:
        self.handle, self.size, self.serial = allocation.handle, allocation.size, allocation.serial
        self.made_by: QueuedRun | None = None  # if its contents are wrong should that run have a fault
        self._first_version: DeviceBuffer | None = None

    def next_version(self) -> DeviceBuffer:
        """The same memory, for a run that writes into it. A fault of that run then leaves this one alone."""
        # `copy.copy` takes five times as long, for each of many caches.
        version = object.__new__(DeviceBuffer)
        vars(version).update(vars(self))
        version._first_version = self._first_version or self  # which owns the allocation
        return version


class Allocator:
    def __init__(self, driver: Driver, gpu: activity.Gpu, on_free: Callable[[int], None]) -> None:
        self.created = self.bytes_in_use = self.peak_bytes = 0
        self._driver, self._gpu, self._on_free = driver, gpu, on_free
        self._dropped: deque[weakref.ref[DeviceBuffer]] = deque()
        # Not a cachetools cache: it has two bounds, is searched by size, and must be whole after Ctrl-C.
        self._pool: OrderedDict[int, Allocation] = OrderedDict()
        # Held here, or the collector would finalize a handle along with an owner that dies in a cycle.
        self._lent: dict[weakref.ref[DeviceBuffer], Allocation] = {}

    def allocate(self, size: int, usage: Usage = "storage", pooled: bool = False) -> DeviceBuffer:
        """A `pooled` buffer may hold old data, and is kept for another use when dropped."""
        self.collect()
        size = aligned(max(size, 1))
        # The latest first: a loop then meets the same few buffers, whose bind groups it has already.
        kept = reversed(self._pool.values()) if pooled else ()
        spare = next((each for each in kept if (each.size, each.usage) == (size, usage)), None)
        if spare:
            del self._pool[spare.serial]
        else:
            spare = Allocation(self._driver.create_buffer(size, usage), size, usage, pooled)
            self.created += 1
        self.bytes_in_use += size
        self.peak_bytes = max(self.peak_bytes, self.bytes_in_use)
        # Unlike `__del__`, this callback runs no Python, in which Ctrl-C would be lost.
        self._lent[weakref.ref(buffer := DeviceBuffer(spare), self._dropped.append)] = spare
        if activity.begin():
            self._report(spare, size)
        return buffer

    def collect(self) -> None:
        """Release the buffers that were dropped since the last call."""
        while self._dropped:
            allocation = self._lent.pop(self._dropped.popleft())
            self.bytes_in_use -= allocation.size
            if allocation.pooled:
                self._pool[allocation.serial] = allocation
                while len(self._pool) > _POOL_BUFFERS or self._pooled_bytes() > _POOL_BYTES:
                    self._on_free(self._pool.popitem(last=False)[0])
            else:
                self._on_free(allocation.serial)
            if activity.begin():
                self._report(allocation, -allocation.size)

    def empty_pool(self) -> None:
        self.collect()
        while self._pool:
            self._on_free(self._pool.popitem()[0])

    def _pooled_bytes(self) -> int:
        return sum(kept.size for kept in self._pool.values())

    def _report(self, allocation: Allocation, change: int) -> None:
        in_use, reserved = self.bytes_in_use, self.bytes_in_use + self._pooled_bytes()
        activity.report(self._gpu, activity.MemoryChange(allocation.serial, change, in_use, reserved))


def aligned(size: int) -> int:
    return size + -size % _ALIGNMENT
