"""Uploads large inputs faster than the queue's own `writeBuffer`.

That copies all of an array on one thread, into memory that it allocates each time, before the GPU sees any
of it. Here several threads fill buffers that are kept, and the GPU fetches each while the next fills.
"""

from __future__ import annotations

import itertools
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tinyinfer.gpu.copying import Bytes
from tinyinfer.gpu.driver import Copy, Driver, Handle
from tinyinfer.gpu.requests import Request

PIECE = 8 << 20
_MAX_PIECES = 8


@dataclass(eq=False)
class _Piece:
    buffer: Handle
    mapping: Request | None = None


class _Load(NamedTuple):
    """The bytes that one piece carries, in whole words."""

    start: int
    size: int
    ends_part: bool


class Staging:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._pieces: list[_Piece] = []  # the one that was used longest ago first
        self._is_changing = False

    def __len__(self) -> int:
        return len(self._pieces)

    def write(self, destination: Handle, data: Bytes, ends: Sequence[int]) -> Generator[None]:
        """Each step submits `data` up to the next of `ends`, while other threads go on with what follows."""
        self._driver.end_interrupted_read()  # it stops the copier, so it cannot wait for the first submit
        loads = _loads(ends)
        for first in range(0, len(loads), _MAX_PIECES):
            yield from self._send(destination, data, loads[first : first + _MAX_PIECES])

    def recycle(self) -> None:
        """Ask for the used pieces back. They come when the GPU is done with them."""
        if self._is_changing:  # it was interrupted, and there is no telling which are mapped
            self.close()
        self._is_changing = True
        for piece in self._pieces:
            piece.mapping = piece.mapping or self._driver.map_for_writing(piece.buffer)
        self._is_changing = False

    def close(self) -> None:
        self._driver.copier.stop()
        self._pieces.clear()

    def _send(self, destination: Handle, data: Bytes, loads: Sequence[_Load]) -> Generator[None]:
        driver, jobs, pairs = self._driver, list(zip(self._take(len(loads)), loads, strict=True)), []
        for piece, load in jobs:
            source = data[load.start : load.start + load.size]
            pairs.append((driver.writable(piece.buffer, load.size)[: source.size], source))
        driver.copier.start(pairs)
        for number, (piece, load) in enumerate(jobs):
            commands = driver.encode([], [Copy(piece.buffer, destination, load.start, load.size)])
            driver.copier.finish(number)
            piece.mapping = None
            driver.unmap(piece.buffer)
            driver.submit(commands)
            self._is_changing = number < len(jobs) - 1
            if load.ends_part:
                yield

    def _take(self, count: int) -> list[_Piece]:
        """Mapped pieces. It waits for the GPU only when there are as many as may be kept."""
        self.recycle()
        free = sum(1 for piece in self._pieces if piece.mapping and self._driver.is_settled(piece.mapping))
        for _ in range(min(count - free, _MAX_PIECES - len(self._pieces))):
            self._pieces.insert(0, _Piece(self._driver.create_buffer(PIECE, "upload")))
        self.recycle()
        taken, self._is_changing = self._pieces[:count], True
        self._pieces = self._pieces[count:] + taken
        for piece in taken:
            assert piece.mapping
            self._driver.await_mapping(piece.mapping, "cannot upload an input")
        return taken


def _loads(ends: Sequence[int]) -> list[_Load]:
    return [
        _Load(at, min(PIECE, end - at), at + PIECE >= end)
        for start, end in itertools.pairwise([0, *(end + -end % 4 for end in ends)])
        for at in range(start, end, PIECE)
    ]
