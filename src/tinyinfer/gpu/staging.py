"""Uploads large inputs faster than the queue's own `writeBuffer`.

That copies all of an array on one thread, into memory that it allocates each time, before the GPU sees any
of it. Here several threads fill buffers that are kept, and the GPU fetches each while the next fills.
"""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from tinyinfer.gpu.copying import Bytes
from tinyinfer.gpu.driver import Copy, Driver, Handle
from tinyinfer.gpu.requests import Request

PIECE = 8 << 20
_MOST_PIECES = 8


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

    def __len__(self) -> int:
        return len(self._pieces)

    def write(self, destination: Handle, data: Bytes, ends: Sequence[int]) -> Generator[None]:
        """Each step submits `data` up to the next of `ends`, while other threads go on with what follows."""
        loads = _loads(ends)
        with self._forgetting_pieces_on_error():
            for first in range(0, len(loads), _MOST_PIECES):
                yield from self._send(destination, data, loads[first : first + _MOST_PIECES])

    def recycle(self) -> None:
        """Ask for the used pieces back. They come when the GPU is done with them."""
        if used := [piece for piece in self._pieces if piece.mapping is None]:
            with self._forgetting_pieces_on_error():
                for piece in used:
                    piece.mapping = self._driver.map_for_writing(piece.buffer)

    def close(self) -> None:
        self._pieces.clear()

    def _send(self, destination: Handle, data: Bytes, loads: Sequence[_Load]) -> Generator[None]:
        driver, jobs, pairs = self._driver, list(zip(self._take(len(loads)), loads, strict=True)), []
        for piece, load in jobs:
            source = data[load.start : load.start + load.size]
            pairs.append((driver.writable(piece.buffer, load.size)[: source.size], source))
        with driver.copier.copying(pairs) as finish:
            for number, (piece, load) in enumerate(jobs):
                commands = driver.encode([], [Copy(piece.buffer, destination, load.start, load.size)])
                finish(number)
                piece.mapping = None
                driver.unmap(piece.buffer)
                driver.submit(commands)
                if load.ends_part:
                    yield

    @contextmanager
    def _forgetting_pieces_on_error(self) -> Iterator[None]:
        """After Ctrl-C there is no telling which are mapped."""
        try:
            yield
        except (Exception, KeyboardInterrupt):
            self._pieces.clear()
            raise

    def _take(self, count: int) -> list[_Piece]:
        """Mapped pieces. It waits for the GPU only when there are as many as may be kept."""
        self.recycle()
        free = sum(1 for piece in self._pieces if piece.mapping and self._driver.is_settled(piece.mapping))
        for _ in range(min(count - free, _MOST_PIECES - len(self._pieces))):
            self._pieces.insert(0, _Piece(self._driver.create_buffer(PIECE, "upload")))
        self.recycle()
        taken = self._pieces[:count]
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
