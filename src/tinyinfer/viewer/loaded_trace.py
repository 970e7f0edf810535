"""A loaded trace, and what has been worked out from it."""

import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, Literal, TypeAlias, TypeVar, TypeVarTuple

from cachetools import LRUCache

from tinyinfer import traces
from tinyinfer.traces import Table, Trace
from tinyinfer.traces.footprint import bytes_held

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

TableName: TypeAlias = Literal[
    "operators:name",
    "operators:shape",
    "operators:stack",
    "operators:shape+stack",
    "kernels:name",
    "kernels:short_name",
    "kernels:launch",
    "annotations",
    "modules",
    "roofline",
    "idle",
    "collectives",
]
"""The tables whose rows lead to events: a method of `Trace`, and after the colon what it groups by."""

_MAX_RESULTS = 32


class LoadedTrace:
    def __init__(self, trace: Trace) -> None:
        self.trace, self._whole = trace, weakref.ref(self)
        self._results: LRUCache[Hashable, Any] = LRUCache(_MAX_RESULTS)
        self._lock = threading.Lock()
        self._size: int | None = None

    @property
    def size(self) -> int:
        """In bytes. Views add to it, so it is measured again after each new result."""
        if self._size is None:
            self._size = bytes_held(self)
        return self._size

    def result(self, compute: Callable[[Trace, *Arguments], T], *arguments: *Arguments) -> T:
        """`compute(trace, *arguments)`, remembered while it is among the last few asked for."""
        key = (compute, arguments)
        with self._lock:
            if key in self._results:
                remembered: T = self._results[key]
                return remembered
        result = compute(self.trace, *arguments)
        with self._lock:
            self._results[key] = result
            (self._whole() or self)._size = None
        return result

    def part(self, step_name: str | None, steps: str | None, within: str | None) -> "LoadedTrace":
        """What `Trace.select` gives, with results of its own. `steps` is such as `2:5`."""
        if (step_name, steps, within) == (None, None, None):
            return self
        part = self.result(_part, step_name, steps, within)
        part._whole = self._whole
        return part

    def table(self, name: str) -> Table[Any]:
        """One of `TableName`."""
        return self.result(_table, name)


def _part(trace: Trace, step_name: str | None, steps: str | None, within: str | None) -> LoadedTrace:
    chosen = slice(*(int(bound) if bound else None for bound in steps.split(":"))) if steps else None
    return LoadedTrace(trace.select(step_name=step_name, steps=chosen, within=within))


def _table(trace: Trace, name: str) -> Table[Any]:
    if name == "collectives":
        return traces.distributed({"": trace}).collectives
    method, *grouping = name.split(":")
    table: Table[Any] = getattr(trace, method)(*grouping)
    return table
