"""The one hook through which a GPU's work is observed. Benchmark and the profiler listen here.

A site that reports calls `begin` before its work, and builds its event only if that gave a time. So with
no listener, it costs one call and one test.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from time import perf_counter_ns as now
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

if TYPE_CHECKING:
    from tinyinfer.gpu.adapters import Adapter
    from tinyinfer.gpu.driver import Launch
    from tinyinfer.gpu.timestamps import Timing

T = TypeVar("T")
Detail: TypeAlias = Literal["submission", "dispatch"]  # what gets a pair of timestamps
CallName: TypeAlias = Literal["upload", "readback", "synchronize", "compile"]


@dataclass(frozen=True, eq=False)
class Gpu:
    """Stands for one context in events, without keeping it alive."""

    adapter: Adapter
    portable: bool


class Operation(NamedTuple):
    """A call of a public object, such as an engine's run. It is reported after the calls inside it."""

    name: str
    start: int
    inputs: list[tuple[tuple[int, ...], Any]]  # shapes and element types
    modules: Mapping[str, str]  # the dotted module path of each of a model's nodes


class Call(NamedTuple):
    name: CallName
    start: int
    details: Mapping[str, object]


class Submission(NamedTuple):
    start: int
    launches: Sequence[Launch]
    timing: Timing | None  # None on a device without timestamp queries


class MemoryChange(NamedTuple):
    serial: int
    bytes: int  # negative for a release
    in_use: int
    reserved: int  # with what the pool holds


class Annotation(NamedTuple):
    """A user's span, or with no end a mark. It belongs to no GPU, and every listener hears it."""

    name: str
    start: int
    end: int | None


Event: TypeAlias = Operation | Call | Submission | MemoryChange | Annotation


class Listener(Protocol):
    gpu: Gpu | None  # None hears all, and engines that run on NumPy too
    detail: Detail

    def hear(self, gpu: Gpu | None, event: Event, time: int) -> None:
        """Called as the event ends, in its thread. It must not use the GPU."""


_listeners: tuple[Listener, ...] = ()  # replaced, never changed, so that reading it needs no lock
_lock = threading.Lock()
_is_observed = ContextVar("is_observed", default=True)


def listen(listener: Listener) -> None:
    global _listeners
    with _lock:
        _listeners = (*_listeners, listener)


def stop_listening(listener: Listener) -> None:
    global _listeners
    with _lock:
        _listeners = tuple(other for other in _listeners if other is not listener)


def unobserved(work: Callable[[], T]) -> T:
    """No listener hears what `work` does, while all go on hearing other threads."""
    context = copy_context()
    context.run(_is_observed.set, False)
    return context.run(work)


def begin() -> int:
    """The time in nanoseconds, or 0 if nothing listens."""
    return now() if _listeners and _is_observed.get() else 0


def report(gpu: Gpu | None, event: Event) -> None:
    time = now()
    for listener in _listeners:
        if listener.gpu in (None, gpu) or isinstance(event, Annotation):
            listener.hear(gpu, event, time)


def report_call(gpu: Gpu, name: CallName, start: int, **details: object) -> None:
    report(gpu, Call(name, start, details))


def report_operation(
    gpu: Gpu | None, name: str, start: int, inputs: Iterable[Any], modules: Mapping[str, str] | None = None
) -> None:
    """`inputs` are arrays or Tensors."""
    report(gpu, Operation(name, start, [(x.shape, x.dtype) for x in inputs], modules or {}))


def detail_wanted(gpu: Gpu) -> Detail | None:
    if not _listeners or not _is_observed.get():
        return None
    wanted = {listener.detail for listener in _listeners if listener.gpu in (None, gpu)}
    return "dispatch" if "dispatch" in wanted else next(iter(wanted), None)
