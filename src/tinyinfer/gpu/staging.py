"""Uploads large inputs faster than the queue's own `writeBuffer`.

That copies all of an array on one thread, into memory that it allocates each time, before the GPU sees any
of it. Here several threads fill buffers that are kept, and the GPU fetches each while the next fills.
"""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tinyinfer.gpu.copying import Bytes
from tinyinfer.gpu.driver import Commands, Copy, Driver, Handle, in_words
from tinyinfer.gpu.requests import Request

PIECE = 8 << 20
_MAX_PIECES = 8


@dataclass(eq=False)
class _Piece:
    buffer: Handle
    mapping: Request | None = None


class _Load(NamedTuple):
    """Bytes that one piece carries."""

    destination: Handle
    start: int
    data: Bytes
    is_last: bool  # of its destination

    @property
    def size(self) -> int:
        return in_words(self.data.size)


class Staging:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._pieces: list[_Piece] = []  # the one that was used longest ago first
        self._is_changing = False

    def __len__(self) -> int:
        return len(self._pieces)

    def write(self, uploads: Iterable[tuple[Handle, Bytes]]) -> Generator[int]:
        """Each step submits one of `uploads` and gives its size, while other threads go on with the next."""
        self._driver.end_interrupted_read()  # it stops the copier, so it cannot wait for the first submit
        loads = _loads(uploads)
        while some := list(itertools.islice(loads, _MAX_PIECES)):
            yield from self._send(some)

    def write_packed(self, uploads: Iterable[tuple[Handle, Bytes]]) -> Generator[int]:
        """For many arrays, as a model's weights are. Each step submits a piece and gives its size."""
        driver = self._driver
        driver.end_interrupted_read()
        for loads in _packed(_loads(uploads)):
            *offsets, size = itertools.accumulate((load.size for load in loads), initial=0)
            (piece,), places = self._take(1), list(zip(loads, offsets, strict=True))
            memory = driver.writable(piece.buffer, size)
            driver.copier.start([(memory[at : at + load.data.size], load.data) for load, at in places])
            copies = [Copy(piece.buffer, load.destination, load.start, load.size, at) for load, at in places]
            commands = driver.encode([], copies)
            driver.copier.finish_all()
            self._submit(piece, commands)
            self._is_changing = False
            yield size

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

    def _send(self, loads: Sequence[_Load]) -> Iterator[int]:
        driver, jobs = self._driver, list(zip(self._take(len(loads)), loads, strict=True))
        driver.copier.start(
            [(driver.writable(piece.buffer, load.size)[: load.data.size], load.data) for piece, load in jobs]
        )
        for number, (piece, load) in enumerate(jobs):
            commands = driver.encode([], [Copy(piece.buffer, load.destination, load.start, load.size)])
            driver.copier.finish(number)
            self._submit(piece, commands)
            self._is_changing = number < len(jobs) - 1
            if load.is_last:
                yield load.start + load.data.size

    def _submit(self, piece: _Piece, commands: Commands) -> None:
        piece.mapping = None
        self._driver.unmap(piece.buffer)
        self._driver.submit(commands)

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


def _loads(uploads: Iterable[tuple[Handle, Bytes]]) -> Iterator[_Load]:
    for destination, data in uploads:
        for at in range(0, data.size, PIECE):
            yield _Load(destination, at, data[at : at + PIECE], at + PIECE >= data.size)


def _packed(loads: Iterable[_Load]) -> Iterator[list[_Load]]:
    """Runs of them that fit one piece."""
    some: list[_Load] = []
    size = 0
    for load in loads:
        if (size := size + load.size) > PIECE:
            yield some
            some, size = [], load.size
        some.append(load)
    if some:
        yield some
