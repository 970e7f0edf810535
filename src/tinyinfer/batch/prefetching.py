"""Does work in threads ahead of its reader, with a bound on the bytes that wait."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def prefetched(
    work: Callable[[T], tuple[R, int]], items: Iterable[T], threads: int, max_items: int, max_bytes: int
) -> Generator[tuple[R, int], None, None]:
    """`map(work, items)`, where `work` gives a result and its size in bytes."""
    budget = _Budget(max_bytes)
    ahead: deque[Future[tuple[R, int]]] = deque()

    def task(number: int, item: T) -> tuple[R, int]:
        reserved, size = budget.reserve(number), 0
        try:
            result, size = work(item)
            return result, size
        finally:
            budget.settle(reserved, size)

    def take() -> tuple[R, int]:
        result, size = ahead.popleft().result()
        budget.release(size)
        return result, size

    pool = ThreadPoolExecutor(threads, "tinyinfer-decode")
    try:
        for number, item in enumerate(items):
            ahead.append(pool.submit(task, number, item))
            if len(ahead) > max_items:
                yield take()
        while ahead:
            yield take()
    finally:
        budget.close()
        pool.shutdown(cancel_futures=True)


class _Budget:
    """A result's size is known only once it is made, so work reserves as much as recent results took."""

    def __init__(self, limit: int) -> None:
        self._free = self._estimate = limit
        self._wanted, self._is_closed = 0, False
        self._changed = threading.Condition()

    def reserve(self, number: int) -> int:
        with self._changed:
            # What the reader wants next goes on whatever its size, or nothing would ever be released.
            self._changed.wait_for(
                lambda: self._is_closed or number == self._wanted or self._estimate <= self._free
            )
            if self._is_closed:
                raise CancelledError
            self._free -= self._estimate
            return self._estimate

    def settle(self, reserved: int, size: int) -> None:
        with self._changed:
            self._free += reserved - size
            self._estimate = max(size, self._estimate // 2)
            self._changed.notify_all()

    def release(self, size: int) -> None:
        with self._changed:
            self._free += size
            self._wanted += 1
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
