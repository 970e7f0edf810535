"""`TINYINFER_DEBUG`. Each level prints what those below it do, and more, to stderr."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum


class Level(IntEnum):
    TRACEBACKS = 1  # and the viewer's requests
    TIMINGS = 2  # of each step of compiling, and of each kernel in each run
    PLANS = 3
    GRAPHS = 4  # after each pass
    WGSL = 5


def level() -> int:
    """A word such as "true" counts as 1."""
    text = os.environ.get("TINYINFER_DEBUG", "").strip()
    return int(text) if text.isdecimal() else int(bool(text))


def show(needed: Level, title: str, lines: Callable[[], Iterable[str]] = tuple) -> None:
    if level() >= needed:
        print(f"tinyinfer: {title}", *(f"  {line}" for line in lines()), sep="\n", file=sys.stderr)


@contextmanager
def timed(what: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    show(Level.TIMINGS, f"{what}: {(time.perf_counter() - start) * 1e3:.1f} ms")
