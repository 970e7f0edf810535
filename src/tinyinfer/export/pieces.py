"""Packs weights into files of one size, so that a browser never holds more than a few at once."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tinyinfer.ir.types import Array

PIECE_BYTES = 16 << 20  # static hosts cap a file at 25 MiB or more
PIECE_NAME = re.compile(r"weights-[0-9a-f]{16}\.bin")
_WORD = 4  # WebGPU writes whole words


class Part(NamedTuple):
    """Where the next `bytes` of a piece belong."""

    buffer: int
    offset: int
    bytes: int


class Piece(NamedTuple):
    data: bytearray
    parts: list[Part]

    @property
    def name(self) -> str:
        """After its contents, so that no cache can serve an earlier export's weights to this one."""
        return f"weights-{hashlib.sha256(self.data).hexdigest()[:16]}.bin"


def pieces_of(constants: Iterable[tuple[int, Array]]) -> Iterator[Piece]:
    piece = Piece(bytearray(), [])
    for buffer, array in constants:
        data, offset = memoryview(array.tobytes() + bytes(-array.nbytes % _WORD)), 0
        while chunk := data[offset : offset + PIECE_BYTES - len(piece.data)]:
            piece.data.extend(chunk)
            piece.parts.append(Part(buffer, offset, len(chunk)))
            offset += len(chunk)
            if len(piece.data) == PIECE_BYTES:
                yield piece
                piece = Piece(bytearray(), [])
    if piece.parts:
        yield piece
