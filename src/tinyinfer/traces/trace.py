"""A loaded trace, and how to get one."""

import copy
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, get_args

import numpy as np

from tinyinfer.errors import InputError, TinyInferWarning, TraceError
from tinyinfer.storage import FileInfo, file_info, open_file
from tinyinfer.traces import cache as column_cache
from tinyinfer.traces.discovery import only_trace, printable_location
from tinyinfer.traces.events import Ints
from tinyinfer.traces.footprint import bytes_held
from tinyinfer.traces.graphs import has_replays, match_replays
from tinyinfer.traces.kinds import DEVICE_WORK, GRAPH_LAUNCH, Kind
from tinyinfer.traces.limits import max_trace_bytes
from tinyinfer.traces.merged_ranks import find_ranks
from tinyinfer.traces.metadata import Ceilings, Metadata
from tinyinfer.traces.reading.reader import Contents, read
from tinyinfer.traces.replays import with_replayed_operators
from tinyinfer.traces.selection import Selection
from tinyinfer.traces.table import Table, percent
from tinyinfer.traces.trace_data import TraceData
from tinyinfer.traces.views.annotations import AnnotationRow, annotations
from tinyinfer.traces.views.breakdown import StepRow, breakdown
from tinyinfer.traces.views.critical_path import CriticalPath, critical_path
from tinyinfer.traces.views.details import EventDetails, TotalRow, details, search, totals
from tinyinfer.traces.views.diff import Diff
from tinyinfer.traces.views.folded import FoldedRow, FoldedTime, folded
from tinyinfer.traces.views.gpu import GpuCounters, gpu_counters
from tinyinfer.traces.views.idle import DEFAULT_GAP_COUNT, GapRow, IdleRow, find_idleness, idle, longest_gaps
from tinyinfer.traces.views.kernels import KernelGrouping, KernelRow, kernels
from tinyinfer.traces.views.memory import (
    CURVE_POINTS,
    AllocationRow,
    MemoryDevice,
    MemoryPoint,
    MemoryRange,
    MemoryRow,
    allocations,
    memory_by_operator,
    memory_curve,
    memory_devices,
)
from tinyinfer.traces.views.missing import missing
from tinyinfer.traces.views.modules import ModuleRow, modules
from tinyinfer.traces.views.operators import OperatorGrouping, OperatorRow, operator_calls, operators
from tinyinfer.traces.views.outline import Node, Stage, outline
from tinyinfer.traces.views.overview import Overview, overview
from tinyinfer.traces.views.roofline import RooflineRow, percent_covered, roofline
from tinyinfer.traces.views.timeline import Timeline

_READING_SHARE = 0.9  # sorting and linking follow


def load(
    source: str | os.PathLike[str] | FileInfo,
    *,
    progress: Callable[[float], None] | None = None,
    max_bytes: int | None = None,
    cache: bool = True,
    warn: bool = True,
) -> "Trace":
    """Read the trace at a path or URL, or the only one in a folder.

    `progress` is called with the fraction done, from 0 to 1; what it raises ends the loading. `max_bytes`
    limits the decompressed size. Damage is listed in `Trace.warnings`, and with `warn` also warned of.
    """
    file = source if isinstance(source, FileInfo) else file_info(source) or only_trace(source)
    shown = printable_location(file.location if isinstance(source, FileInfo) else source)
    report = progress or (lambda fraction: None)
    limit = max_trace_bytes() if max_bytes is None else max_bytes
    try:
        contents = column_cache.load(file) if cache else None
        if contents is None or contents.text_bytes > limit:
            with open_file(file) as stream:
                contents = read(stream, file.size, limit, lambda fraction: report(_READING_SHARE * fraction))
            if cache:
                column_cache.store(file, contents)
        trace = Trace(shown, contents, file)
    except TraceError as error:
        raise TraceError(f"cannot open {shown}: {error}") from None
    report(1.0)
    for message in trace.warnings if warn else ():
        warnings.warn(f"{shown}: {message}", TinyInferWarning, stacklevel=2)
    return trace


class Trace(TraceData):
    """The figures of one trace. Times are microseconds, and points in time count from its first event."""

    def __init__(
        self, source: str, contents: Contents, file: FileInfo | None = None, captures: Sequence["Trace"] = ()
    ) -> None:
        self._contents: Contents = contents
        events, notes = contents.events, list[str]()
        if has_replays(events):
            matches, notes = match_replays(events, [events, *(trace._contents.events for trace in captures)])
            events = with_replayed_operators(events, matches) if matches else events
        super().__init__(events, Metadata.parse(contents.top_level))
        self.source, self.file, self.warnings = source, file, contents.warnings
        self.graph_notes = notes
        """Which replayed graphs could not be matched with a capture, and why."""

    def __repr__(self) -> str:
        return f"<Trace of {len(self.events):,} events from {self.source}>"

    @property
    def memory_bytes(self) -> int:
        """What this object holds. It grows as views work out further columns."""
        return bytes_held(self)

    def with_captures(self, *captures: "Trace") -> "Trace":
        """The whole trace, with operators for the replayed graphs that these traces saw being captured."""
        return Trace(self.source, self._contents, self.file, captures)

    def percent_in_unmatched_graphs(self) -> float:
        """The share of device time in replayed graphs whose operators are not known."""
        events, work = self.events, self.chosen(*DEVICE_WORK)
        replays = events.named(events.of_kind(Kind.RUNTIME), GRAPH_LAUNCH)
        unmatched = work[np.isin(self.launcher[work], replays)]
        return percent(events.duration(unmatched).sum(), events.duration(work).sum())

    def select(
        self, *, step_name: str | None = None, steps: slice | None = None, within: str | None = None
    ) -> "Trace":
        """The same trace with other steps, or restricted to a part. It starts afresh from the whole trace.

        `step_name` is a glob for the ranges that are steps, and `steps` picks some by position. `within`
        keeps what a process did or launched inside the ranges of this glob, which then stand for the steps.
        """
        trace = copy.copy(self)
        vars(trace).pop("outline_tree", None)
        trace.steps, selected = Selection(step_name, steps, within).apply(self.events)
        trace.selected = None if selected.all() else selected
        return trace

    def ranks(self) -> dict[str, "Trace"]:
        """Of a file of merged ranks, each one's whole trace by its pid. Empty for any other file."""
        contents = self._contents
        if len(found := find_ranks(contents.events)) < 2:
            return {}
        # The file's rank is that of whichever trace the others were merged into.
        job = {"world_size": self.metadata.world_size, "backend": self.metadata.backend}
        shared = replace(contents, top_level=contents.top_level | {"distributedInfo": job})
        return {
            pid: Trace(f"{self.source} ({pid})", replace(shared, events=contents.events.only(own)))
            for pid, own in found.items()
        }

    def missing(self, view: str) -> str | None:
        """Why the trace has nothing for `view`, and how to record that; None if it has something."""
        return missing(self, view)

    def overview(self) -> Overview:
        return overview(self)

    def step_times(self) -> Table[StepRow]:
        return breakdown(self)

    def idle(self) -> Table[IdleRow]:
        return idle(self, find_idleness(self))

    def gaps(self, top: int = DEFAULT_GAP_COUNT) -> Table[GapRow]:
        """The longest stretches in which a device ran no kernel, each with what the host was doing."""
        return longest_gaps(self, top)

    def operators(self, by: OperatorGrouping = "name", *, name: str | None = None) -> Table[OperatorRow]:
        """Of all operators, or of the one with this `name`."""
        _require_choice(by, OperatorGrouping)
        calls = operator_calls(self)
        if name is not None:
            calls = calls[self.events.name_passes(calls, lambda other: other == name)]
        return operators(self, calls, by)

    def percent_without_operator(self) -> float:
        """The share of device time that `operators()` lacks, such as that of a CUDA graph's kernels."""
        everything = self.events.duration(self.chosen(*DEVICE_WORK)).sum()
        return percent(everything - self.device_self[operator_calls(self)].sum(), everything)

    def kernels(self, by: KernelGrouping = "name") -> Table[KernelRow]:
        """By name; by short name, which merges a template's instances; or by name, operator and launch."""
        _require_choice(by, KernelGrouping)
        return kernels(self, self.chosen(Kind.KERNEL), by)

    def roofline(self, ceilings: Ceilings | None = None) -> Table[RooflineRow]:
        """Under these ceilings, or else those that the trace holds or that its card is known to have."""
        return roofline(self, ceilings)

    def percent_in_roofline(self) -> float:
        """The share of kernel time whose work `roofline()` knows."""
        return percent_covered(self)

    def critical_path(self, what_if: Mapping[str, float] | None = None) -> CriticalPath:
        """What the steps wait for. `what_if` scales the time of each glob's kernels or operators."""
        return critical_path(self, what_if or {})

    def folded(self, by: FoldedTime = "device") -> Table[FoldedRow]:
        """Time by whole stack, for a flame graph. A trace with no device work gives the host's."""
        _require_choice(by, FoldedTime)
        return folded(self, by)

    def annotations(self) -> Table[AnnotationRow]:
        return annotations(self)

    def modules(self) -> Table[ModuleRow]:
        return modules(self)

    def outline(self, depth: int | None = None) -> Stage:
        """The main thread's stages over time, down to `depth` levels."""
        return self.outline_tree.described(self, depth)

    def memory_devices(self) -> list[MemoryDevice]:
        return memory_devices(self)

    def memory(
        self, device: str | None = None, start_us: float | None = None, end_us: float | None = None
    ) -> Table[MemoryRow]:
        """By operator. `device` is a name from `memory_devices()`, by default the first."""
        return memory_by_operator(self, MemoryRange(device, start_us, end_us))

    def allocations(
        self, device: str | None = None, start_us: float | None = None, end_us: float | None = None
    ) -> Table[AllocationRow]:
        return allocations(self, MemoryRange(device, start_us, end_us))

    def memory_curve(
        self,
        device: str | None = None,
        start_us: float | None = None,
        end_us: float | None = None,
        points: int = CURVE_POINTS,
    ) -> Table[MemoryPoint]:
        return memory_curve(self, MemoryRange(device, start_us, end_us), points)

    def diff(self, other: "Trace", *, per_step: bool = True) -> Diff:
        """With this trace as the base."""
        return Diff(self, other, per_step, lambda: (self.outline_tree, other.outline_tree))

    def event(self, index: int) -> EventDetails:
        return details(self, index)

    def totals(self, events: Ints, within: tuple[int, int] | None = None) -> Table[TotalRow]:
        """Calls and time by name, such as of `timeline.between(start, end)`, cut off at `within`."""
        return totals(self, events, within)

    def search(self, text: str) -> Ints:
        """The events with each word of `text`, in any case, in their full or short name; in time order."""
        return search(self, text)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.events)

    @cached_property
    def gpu_counters(self) -> list[GpuCounters]:
        return gpu_counters(self)

    @cached_property
    def outline_tree(self) -> Node:
        return outline(self)


def _require_choice(by: str, choices: Any) -> None:
    if by not in get_args(choices):
        raise InputError(f"cannot group by {by!r}; expected one of {', '.join(get_args(choices))}")
