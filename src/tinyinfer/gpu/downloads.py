"""Brings large results to the host, into memory that is used again once the caller has dropped them.

The system maps and zeroes each page of a new array on its first use, which takes longer than the copy itself.
Where the driver can pin host memory, the GPU writes straight into a result. Elsewhere a result travels in
pieces, and threads copy each out while the next crosses the bus.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tinyinfer.gpu import forks
from tinyinfer.gpu.copying import Bytes
from tinyinfer.gpu.driver import Copy, Driver, Handle, in_words

PIECE = 4 << 20
_MAX_PIECES = 16
_MAX_BLOCKS = 16
_MAX_BLOCK_BYTES = 256 << 20  # of all together
_USES_BEFORE_PINNING = 2  # pinning a block takes as long as three copies into it


class _Block:
    """Host memory for one result at a time. It is whole pages, as pinning requires."""

    def __init__(self, size: int, page: int) -> None:
        size += -size % page
        memory = np.empty(size + page, np.uint8)
        self.memory = memory[-memory.ctypes.data % page :][:size]
        self.pinned: Handle | None = None
        self.uses = 0
        self._loan: weakref.ref[Bytes] | None = None

    def can_hold(self, size: int) -> bool:
        return not (self._loan and self._loan() is not None) and size <= self.memory.size <= 1.25 * size

    def lend(self, size: int) -> Bytes:
        # Views of a slice would keep only the memory alive. Those of this array keep the array itself.
        loan = np.frombuffer(self.memory.data, np.uint8, size)
        self._loan = weakref.ref(loan)
        self.uses += 1
        return loan


class _Load(NamedTuple):
    """The bytes that one piece carries."""

    source: Handle
    start: int
    destination: Bytes


class Downloads:
    """It knows only the latest blocks. An older one is the caller's alone, and is freed like any array."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._blocks: list[_Block] = []  # the latest first
        self._pieces: list[Handle] = []
        self._forks = forks.count
        self._is_changing = False

    @cached_property
    def _receipt(self) -> Handle:
        """Mapping it waits for direct copies, and fails if the GPU was lost, which a plain wait does not."""
        return self._driver.create_buffer(4, "readback")

    def __len__(self) -> int:
        return len(self._pieces)

    def read(self, sources: Iterable[tuple[Handle, int]]) -> list[Bytes]:
        """The first so many bytes of each buffer, once the work that was submitted is done."""
        driver, results, direct, loads = self._driver, [], [], list[_Load]()
        driver.end_interrupted_read()
        # After an interrupt, pieces may be mapped and the GPU may yet write into blocks. After a fork,
        # an older Linux moves a page when it is next written, and the GPU would go on using the old one.
        if self._is_changing or self._forks != forks.count:
            self.close()
        self._is_changing = True
        for source, size in sources:
            block = self._block_for(size)
            results.append(result := block.lend(size))
            if block.pinned:
                direct.append(Copy(source, block.pinned, 0, in_words(size)))
            else:
                loads += [_Load(source, at, result[at : at + PIECE]) for at in range(0, size, PIECE)]
        if direct:
            driver.submit(driver.encode([], [*direct, Copy.clearing(self._receipt)]))
        waiting = iter(loads)
        while some := list(itertools.islice(waiting, _MAX_PIECES)):
            self._fetch(some)
        if direct:
            driver.read(self._receipt, [], self._receipt.size)
        self._is_changing = False
        return results

    def close(self) -> None:
        self._driver.copier.stop()
        self._pieces.clear()
        self._keep_blocks(0)
        self._forks = forks.count

    def _block_for(self, size: int) -> _Block:
        driver, blocks = self._driver, self._blocks
        block = next((x for x in blocks if x.can_hold(size)), None) or _Block(size, driver.pinned_page or 64)
        blocks[:] = [block, *(other for other in blocks if other is not block)]
        if not block.uses:
            totals = itertools.accumulate(x.memory.size for x in blocks[:_MAX_BLOCKS])
            self._keep_blocks(sum(total <= _MAX_BLOCK_BYTES for total in totals))
        elif driver.pins and not block.pinned and block.uses >= _USES_BEFORE_PINNING:
            block.pinned = driver.pin(block.memory)
        return block

    def _keep_blocks(self, count: int) -> None:
        were_pinned = any(block.pinned for block in self._blocks[count:])
        del self._blocks[count:]
        if were_pinned:
            self._driver.release_pinned()

    def _fetch(self, loads: Sequence[_Load]) -> None:
        driver, mappings = self._driver, []
        while len(self._pieces) < len(loads):
            self._pieces.append(driver.create_buffer(PIECE, "readback"))
        jobs = list(zip(self._pieces, loads, strict=False))
        for piece, (source, start, destination) in jobs:  # a mapping waits for a whole submit
            driver.submit(driver.encode([], [Copy(source, piece, 0, in_words(destination.size), start)]))
            mappings.append(driver.map_for_reading(piece))
        for (piece, (_, _, destination)), mapping in zip(jobs, mappings, strict=True):
            driver.await_mapping(mapping, "cannot read the result back")
            driver.copier.add(destination, driver.readable(piece)[: destination.size])
        driver.copier.finish_all()
        for piece, _ in jobs:
            driver.unmap(piece)
