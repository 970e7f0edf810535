"""A loaded trace, and what has been worked out from it."""

import threading
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, Literal, TypeAlias, TypeVar, TypeVarTuple

from cachetools import LRUCache

from tinyinfer import traces
from tinyinfer.errors import InputError, TinyInferError
from tinyinfer.traces import FileInfo, Table, Trace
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
        return self._derived(self.result(_part, step_name, steps, within))

    def rank_names(self) -> list[str]:
        """Of a file of merged ranks. Empty for any other."""
        return list(self.result(_ranks))

    def rank(self, name: str | None) -> "LoadedTrace":
        if name is None:
            return self
        ranks = self.result(_ranks)
        if name not in ranks:
            raise InputError(f"the trace has no rank {name!r}")
        return self._derived(ranks[name])

    def with_captures(self, files: tuple[FileInfo, ...]) -> "LoadedTrace":
        return self._derived(self.result(_with_captures, files)) if files else self

    def table(self, name: str) -> Table[Any]:
        """One of `TableName`."""
        return self.result(_table, name)

    def _derived(self, other: "LoadedTrace") -> "LoadedTrace":
        """Its results count in the size of the file's whole trace."""
        other._whole = self._whole
        return other


def with_captures_beside(trace: Trace, file: FileInfo | None) -> Trace:
    """Replayed graphs get their operators from the other files of the run, as in `tinyinfer report`."""
    captures = []
    for other in traces.captures_beside(file) if file and trace.percent_in_unmatched_graphs() else ():
        with suppress(TinyInferError):  # nobody asked for this file
            captures.append(traces.load(other, warn=False))
    return trace.with_captures(*captures) if captures else trace


def _with_captures(trace: Trace, files: tuple[FileInfo, ...]) -> LoadedTrace:
    return LoadedTrace(trace.with_captures(*(traces.load(file, warn=False) for file in files)))


def _ranks(trace: Trace) -> dict[str, LoadedTrace]:
    return {name: LoadedTrace(with_captures_beside(rank, trace.file)) for name, rank in trace.ranks().items()}


def _part(trace: Trace, step_name: str | None, steps: str | None, within: str | None) -> LoadedTrace:
    chosen = slice(*(int(bound) if bound else None for bound in steps.split(":"))) if steps else None
    return LoadedTrace(trace.select(step_name=step_name, steps=chosen, within=within))


def _table(trace: Trace, name: str) -> Table[Any]:
    if name == "collectives":
        return traces.distributed({"": trace}).collectives
    method, *grouping = name.split(":")
    table: Table[Any] = getattr(trace, method)(*grouping)
    return table
