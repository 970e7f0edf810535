"""How `report` and `diff` find the traces in which the replayed graphs were captured."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from tinyinfer.cli import output
from tinyinfer.cli.trace_tables import open_trace
from tinyinfer.errors import StorageError, TraceError

if TYPE_CHECKING:
    from tinyinfer import traces

_MOSTLY_UNMATCHED_PERCENT = 50  # of the device time

CaptureOption = Annotated[
    list[str] | None,
    typer.Option(
        "--capture", metavar="TRACE", help="Where the replayed graphs were captured; may be a folder."
    ),
]


def with_captures(trace: "traces.Trace", given: list[str] | None) -> "traces.Trace":
    from tinyinfer import traces

    captures = []
    for location in given or ():
        if not (found := traces.find_traces(location)):
            raise TraceError(f"--capture: {location} holds no trace")
        captures += [open_trace(one.file) for one in found]
    if not given and trace.file and trace.percent_in_unmatched_graphs():
        for file in traces.captures_beside(trace.file):
            with suppress(TraceError, StorageError):  # nobody asked for this file
                captures.append(open_trace(file, warn=False))
    if captures:
        trace = trace.with_captures(*captures)
    for note in trace.graph_notes:
        output.note(note)
    if given and not trace.graph_notes and trace.percent_in_unmatched_graphs() > _MOSTLY_UNMATCHED_PERCENT:
        output.note("--capture has no capture of a graph. Start the profiler before the graphs are captured.")
    return trace
