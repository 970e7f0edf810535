"""What there is to look at."""

import re
from typing import Literal, TypeAlias, get_args

import msgspec

from tinyinfer.traces import Ceilings, FileInfo, MemoryDevice, Trace
from tinyinfer.traces.discovery import printable_location
from tinyinfer.viewer.catalog import TraceName, encodable, file_name
from tinyinfer.viewer.context import Context, TraceQuery

Content: TypeAlias = Literal[
    "overview", "operators", "shapes", "stacks", "annotations", "kernels", "roofline", "memory", "modules"
]


class NoQuery(msgspec.Struct, frozen=True):
    pass


class TraceFile(msgspec.Struct):
    """Its `version` changes when the file does. `file` names it for good; its `span` may change."""

    run: str
    worker: str
    span: str
    version: str
    file: str


class Runs(msgspec.Struct):
    logdirs: list[str]
    traces: list[TraceFile]
    is_scanning: bool
    errors: list[str]
    snapshots: list[TraceFile]


class Summary(msgspec.Struct):
    """`missing` is what the profiler did not record, and `warnings` the damage that the file has."""

    events: int
    is_tinyinfer: bool
    has_device_work: bool
    percent_without_operator: float
    missing: list[Content]
    warnings: list[str]
    memory_devices: list[MemoryDevice]
    ceilings: Ceilings | None
    end_us: float
    graph_notes: list[str]
    percent_in_unmatched_graphs: float


class Contents(msgspec.Struct):
    """What `rank` can choose from, and whether the trace replays graphs that need a `capture`."""

    ranks: list[str]
    needs_capture: bool


class Choices(msgspec.Struct):
    """The names of the steps, and those of the ranges, the longest in total first."""

    steps: list[str]
    ranges: list[str]


def runs(context: Context, query: NoQuery) -> Runs:
    """Every trace in the log folder. Ask again to see new ones."""
    scan = context.catalog.current()
    return Runs(
        [encodable(printable_location(logdir)) for logdir in context.catalog.logdirs.values()],
        _listed(scan.files),
        not scan.is_done,
        scan.errors,
        _listed(scan.snapshots),
    )


def _listed(files: dict[TraceName, FileInfo]) -> list[TraceFile]:
    return [
        TraceFile(*name, f"{file.size}-{file.version}", file_name(name, file)) for name, file in files.items()
    ]


def summary(context: Context, query: TraceQuery) -> Summary:
    """What a trace holds and lacks."""
    return context.open(query).result(_summary)


def contents(context: Context, query: TraceQuery) -> Contents:
    """Whether a file holds several ranks, or graphs without operators."""
    loaded = context.open(query)
    return Contents(loaded.rank_names(), loaded.result(Trace.percent_in_unmatched_graphs) > 0)


def choices(context: Context, query: TraceQuery) -> Choices:
    """What `steps`, `within` and `step_name` can choose from."""
    loaded = context.open(query)
    ranges = sorted(loaded.table("annotations"), key=lambda row: -row.host_total_us)
    names = (re.sub(r"#\d+$", "#*", row.name) for row in ranges if row.kind != "mark")
    return Choices(loaded.trace.steps.names, list(dict.fromkeys(names)))


def _summary(trace: Trace) -> Summary:
    return Summary(
        len(trace.events),
        trace.metadata.is_tinyinfer,
        bool(trace.work_by_device),
        trace.percent_without_operator(),
        [content for content in get_args(Content) if trace.missing(content)],
        trace.warnings,
        trace.memory_devices(),
        trace.metadata.ceilings,
        trace.timeline.end / 1000,
        trace.graph_notes,
        trace.percent_in_unmatched_graphs(),
    )
