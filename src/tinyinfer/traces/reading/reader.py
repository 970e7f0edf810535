"""The stages of reading, put together, and what to tell the user about a damaged file."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

from tinyinfer.errors import TraceError
from tinyinfer.traces.events import Events
from tinyinfer.traces.reading import onnx_runtime
from tinyinfer.traces.reading.columns import ColumnBuilder
from tinyinfer.traces.reading.document import Document
from tinyinfer.traces.reading.impossible_times import (
    clip_overlong_calls,
    clip_overlong_steps,
    clip_overlong_work,
    without_lost,
)
from tinyinfer.traces.reading.links import link
from tinyinfer.traces.reading.text import Text

_MAX_ITEMS_WITHOUT_AN_EVENT = 10_000


@dataclass(frozen=True)
class Contents:
    """All that is kept of a file."""

    events: Events
    top_level: dict[str, Any]
    """The JSON object's members other than `traceEvents`."""
    warnings: list[str]
    text_bytes: int


def read(stream: BinaryIO, size: int | None, max_bytes: int, progress: Callable[[float], None]) -> Contents:
    text = Text(stream, size, max_bytes, progress)
    document, builder = Document(text), ColumnBuilder()
    try:
        for piece in document.pieces():
            if document.is_bare_array:
                onnx_runtime.translate(piece.events)
            builder.add(piece)
            if not builder.recognised and builder.unsupported.total() > _MAX_ITEMS_WITHOUT_AN_EVENT:
                break
        _require_events(document, builder)
    except TraceError as error:
        raise TraceError(text.damage or str(error)) from None

    base = document.metadata.get("baseTimeNanoseconds")
    is_time = isinstance(base, int | float) and abs(base) < 2**62
    events, *flows = builder.finish(int(base or 0) if is_time else 0)
    warnings = _warnings(text, document, builder, len(events))
    if clipped := clip_overlong_steps(events) + clip_overlong_calls(events):
        warnings.append(f"steps and calls that ran over later steps were clipped: {clipped:,}")
    warnings += link(events, *flows)
    if "tinyinfer" not in document.metadata:  # whose own clock may be coarse, but loses nothing
        events, lost = without_lost(events)
        if lost:
            warnings.append(f"device events whose times the profiler lost were left out: {lost:,}")
        if clipped := clip_overlong_work(events):
            warnings.append(f"device events of an impossible length were clipped: {clipped:,}")
    return Contents(events, document.metadata, warnings, text.size)


def _require_events(document: Document, builder: ColumnBuilder) -> None:
    if builder.recognised:
        return
    if builder.unsupported or document.unreadable or (document.is_bare_array and not document.is_truncated):
        raise TraceError('it is not a trace: its list has no event with a "ph" that PyTorch writes')
    if document.is_truncated:
        raise TraceError("it is truncated before its first event")


def _warnings(text: Text, document: Document, builder: ColumnBuilder, event_count: int) -> list[str]:
    phases = ", ".join(repr(phase[:8]) for phase, _ in builder.unsupported.most_common(5))
    findings = {
        f"{text.damage}, so the figures may be wrong": text.damage,
        f"the file is truncated; the figures cover the {event_count:,} events before the cut. PyTorch writes "
        "device events last, so device times may be missing": document.is_truncated,
        "the text at its end is not part of the trace, and was ignored": document.has_trailing_text,
        f"events with invalid JSON were repaired: {document.repaired:,}": document.repaired,
        f"events beyond repair were skipped: {document.unreadable:,}": document.unreadable,
        f"events with no usable time were skipped: {builder.untimed:,}": builder.untimed,
        f"events of phase {phases} were skipped: {builder.unsupported.total():,}": builder.unsupported,
    }
    return [message for message, applies in findings.items() if applies]
