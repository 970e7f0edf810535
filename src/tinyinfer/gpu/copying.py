"""Copies large arrays on several threads, since one core moves a third of what memory can."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

Bytes: TypeAlias = npt.NDArray[np.uint8]

_CHUNK = 1 << 20  # with smaller ones, the threads wait for each other at Python's lock
_HELPERS = min(3, (os.cpu_count() or 1) - 1)  # more take longer to wake than they save


class _Chunk:
    """Whichever thread comes to it first copies it."""

    def __init__(self, destination: Bytes, source: Bytes) -> None:
        self._arrays: tuple[Bytes, Bytes] | None = (destination, source)
        self._lock = threading.RLock()

    def copy(self, wait: bool) -> None:
        """Unless `wait`, it may return while another thread is still at it."""
        if self._arrays and self._lock.acquire(wait):
            try:
                if self._arrays:
                    np.copyto(*self._arrays)
                    self._arrays = None
            finally:
                self._lock.release()

    def cancel(self) -> None:
        with self._lock:
            self._arrays = None


class Copier:
    def __init__(self) -> None:
        self._helpers = ThreadPoolExecutor(max(_HELPERS, 1), "tinyinfer-copy")

    @contextlib.contextmanager
    def copying(self, pairs: Sequence[tuple[Bytes, Bytes]]) -> Iterator[Callable[[int], None]]:
        """Starts to fill each destination from its source, in order, and gives a function that finishes
        the nth. The caller does what the helpers have not, so it never waits for one to wake. Nothing is
        written after the block."""
        chunks = [
            [_Chunk(to[at : at + _CHUNK], source[at : at + _CHUNK]) for at in range(0, source.size, _CHUNK)]
            for to, source in pairs
        ]
        all_chunks = [chunk for some in chunks for chunk in some]

        def finish(number: int) -> None:
            _copy_untaken(chunks[number])
            for chunk in chunks[number]:
                chunk.copy(wait=True)

        try:
            with contextlib.suppress(RuntimeError):  # no thread starts once the interpreter is shutting down
                for _ in range(min(_HELPERS, len(all_chunks) // 2)):
                    self._helpers.submit(_copy_untaken, all_chunks)
            yield finish
        finally:
            for chunk in all_chunks:
                chunk.cancel()

    def copy_of(self, source: Bytes) -> Bytes:
        if source.size < 2 * _CHUNK:
            return source.copy()
        with self.copying([(result := np.empty_like(source), source)]) as finish:
            finish(0)
        return result

    def close(self) -> None:
        self._helpers.shutdown()


def _copy_untaken(chunks: Sequence[_Chunk]) -> None:
    for chunk in chunks:
        chunk.copy(wait=False)
