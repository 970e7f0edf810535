"""Names for stretches and moments of a program's time. They go to every profile that is recording."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter_ns as now

from tinyinfer.errors import InputError
from tinyinfer.gpu import activity

_marks: dict[str, int] = {}


@contextmanager
def span(name: str) -> Iterator[None]:
    """Name the time in a `with` block, or in each call of a function that it decorates."""
    start = activity.begin()
    try:
        yield
    finally:
        if start:
            activity.report(None, activity.Annotation(str(name), start, now()))


def mark(name: str) -> None:
    """Name this moment, in place of any earlier mark of that name. It does not wait for the GPU."""
    _marks[name] = time = now()
    activity.report(None, activity.Annotation(str(name), time, None))


def measure(name: str, start_mark: str, end_mark: str | None = None) -> float:
    """The milliseconds from one mark to another, or until now. A profile shows them as a span `name`."""
    start, end = _time_of(start_mark), now() if end_mark is None else _time_of(end_mark)
    if end < start:
        raise InputError(f"the mark {end_mark!r} was made before {start_mark!r}")
    activity.report(None, activity.Annotation(str(name), start, end))
    return (end - start) / 1e6


def _time_of(name: str) -> int:
    if name not in _marks:
        raise InputError(f"there is no mark {name!r}: call tinyinfer.mark({name!r}) first")
    return _marks[name]
