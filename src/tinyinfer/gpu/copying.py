"""Copies large arrays on several threads, since one core moves a third of what memory can."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from tinyinfer.gpu.tasks import Helpers, Task, cancel, run_untaken

Bytes: TypeAlias = npt.NDArray[np.uint8]

_CHUNK = 1 << 20  # with smaller ones, the threads wait for each other at Python's lock
_HELPERS = min(3, (os.cpu_count() or 1) - 1)  # more take longer to wake than they save


class Copier:
    """It holds one set of copies at a time. Call `stop` before their memory is unmapped."""

    def __init__(self) -> None:
        self._helpers = Helpers(_HELPERS, "tinyinfer-copy")
        self._chunks: list[list[Task[None]]] = []

    def start(self, pairs: Sequence[tuple[Bytes, Bytes]]) -> None:
        """Starts to fill each destination from its source, in order."""
        self.stop()
        self._chunks = [_in_chunks(*pair) for pair in pairs]
        all_chunks = [chunk for some in self._chunks for chunk in some]
        self._helpers.offer(all_chunks, min(_HELPERS, len(all_chunks) // 2))

    def add(self, to: Bytes, source: Bytes) -> None:
        """One more copy, which is left to the helpers until `finish_all`."""
        self._chunks.append(chunks := _in_chunks(to, source))
        self._helpers.offer(chunks, min(_HELPERS, len(chunks)))

    def finish_all(self) -> None:
        for chunks in self._chunks:
            run_untaken(chunks)
        for number in range(len(self._chunks)):
            self.finish(number)
        self._chunks = []

    def finish(self, number: int) -> None:
        """Returns once that destination is full."""
        run_untaken(self._chunks[number])
        for chunk in self._chunks[number]:
            chunk.result()

    def stop(self) -> None:
        """Nothing is read or written after it."""
        for some in reversed(self._chunks):
            cancel(some)
        self._chunks = []

    def copy_of(self, source: Bytes) -> Bytes:
        if source.size < 2 * _CHUNK:
            return source.copy()
        self.start([(result := np.empty_like(source), source)])
        self.finish(0)
        return result


def _in_chunks(to: Bytes, source: Bytes) -> list[Task[None]]:
    starts = range(0, source.size, _CHUNK)
    return [Task(partial(np.copyto, to[at : at + _CHUNK], source[at : at + _CHUNK])) for at in starts]
