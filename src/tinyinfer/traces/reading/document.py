"""Walks a trace's JSON in pieces, so that only one piece's events exist as Python objects at a time.

A piece is cut where one event seems to end and the next to start. If it then decodes, the cut was right,
whatever the file's layout. If not, smaller pieces are tried, and the smallest is read event by event.

Decoding the file in one call takes several times its size in memory, and traces reach gigabytes. On one of
78 MB, the process peaks at 401 MB with `json.load`, at 316 MB with msgspec, and at 67 MB this way.
"""

import json
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

import msgspec

from tinyinfer.errors import TraceError
from tinyinfer.traces.reading import repair
from tinyinfer.traces.reading.repair import BeyondRepair, Unfinished

MAX_VALUE_BYTES = 64 << 20
"""Of one event, of one top-level value, and of all that comes before the events."""
_MAX_PIECE_BYTES, _MIN_PIECE_BYTES = 1 << 18, 1 << 13  # larger pieces fall out of the CPU cache
_MAX_UNREADABLE_IN_A_ROW = 10_000

_EVENTS_KEY = b'"traceEvents"'
_UP_TO_LAST_EVENT_END = re.compile(rb".*\}(?=\s*+,\s*+\{)", re.DOTALL)
_EVENT_END = re.compile(rb"\}(?=\s*+,\s*+\{)")
_DECODING_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

T = TypeVar("T")


class RawEvent(msgspec.Struct, gc=False):
    ph: str = ""
    cat: str | None = None
    name: str | None = None
    pid: int | str | None = None
    tid: int | str | None = None
    ts: float = float("nan")
    dur: float = 0.0
    id: int | str | None = None
    args: dict[str, msgspec.Raw] | None = None


class _ExactTime(msgspec.Struct, gc=False):
    ts: Decimal = Decimal(0)


_decode_events = msgspec.json.Decoder(list[RawEvent], strict=False).decode


@dataclass(frozen=True)
class Piece:
    events: list[RawEvent]
    text: bytes

    def exact_times(self) -> list[Decimal]:
        """Each event's `ts` with all its digits, for the rare file where a float cannot hold them."""
        return [event.ts for event in msgspec.json.decode(self.text, type=list[_ExactTime])]


class Document:
    """`pieces()` gives the events. The other attributes are complete once it has ended."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._text, self._at = b"", 0
        self._unreadable_in_a_row = 0
        self.metadata: dict[str, Any] = {}
        self.is_bare_array = False
        self.is_truncated = False
        self.has_trailing_text = False
        self.repaired = 0
        self.unreadable = 0

    def pieces(self) -> Iterator[Piece]:
        try:
            first = self._next_character()
        except Unfinished:
            raise TraceError("it is empty") from None
        self.is_bare_array = first == b"["
        if first == pickle.PROTO:
            raise TraceError("it is a pickle and not a trace; --view snapshot reads an allocator's snapshot")
        if first not in (b"[", b"{"):
            start = self._text[self._at : self._at + 24].decode(errors="replace")
            raise TraceError(f"it is not a trace: it starts with {start!r}, not with a JSON object or array")
        try:
            yield from self._event_array() if self.is_bare_array else self._top_level_object()
        except Unfinished:
            self.is_truncated = True
            return
        except BeyondRepair:
            self.has_trailing_text = True
            return
        self._fill(_MAX_PIECE_BYTES)  # which also brings a gzip file to its checksum
        self.has_trailing_text = bool(self._text[self._at :].strip(b" \t\r\n\0\x1a"))

    def _top_level_object(self) -> Iterator[Piece]:
        self._require_events_key()
        self._at += 1
        has_events = False
        try:
            while self._next_character() != b"}":
                key = self._take(repair.repair_key)
                if key == _EVENTS_KEY and self._next_character() == b"[":
                    has_events = True
                    yield from self._event_array()
                else:
                    value = self._take(lambda text, at: repair.repair_value(text, at, b"}"))
                    self.metadata[json.loads(key)] = json.loads(value, parse_int=_int_or_float)
        except (Unfinished, BeyondRepair):
            if has_events:
                raise
            raise TraceError('its JSON is truncated or broken before "traceEvents"') from None
        if not has_events:
            raise TraceError('it is not a trace: it has no "traceEvents" list at the top level')
        self._at += 1

    def _require_events_key(self) -> None:
        """Refuse other JSON at the speed of a search, not of a parse."""
        while _EVENTS_KEY not in self._text:
            if len(self._text) > MAX_VALUE_BYTES or not self._fill(2 * len(self._text)):
                if len(self._text) <= MAX_VALUE_BYTES and self._text.count(b"{") > self._text.count(b"}"):
                    raise TraceError('its JSON is truncated or broken before "traceEvents"')
                keys = dict.fromkeys(re.findall(rb'"([\w .-]{1,40})"\s*:', self._text[:4096]))
                found = f", only keys such as {b', '.join(list(keys)[:4]).decode()}" if keys else ""
                raise TraceError(f'it is not a trace: it has no "traceEvents"{found}')

    def _event_array(self) -> Iterator[Piece]:
        self._at += 1
        size = _MAX_PIECE_BYTES
        while self._next_character() != b"]":
            self._fill(size)
            span = _UP_TO_LAST_EVENT_END.match(self._text, self._at, self._at + size)
            if span and (piece := _decoded(span[0])):
                self._at, self._unreadable_in_a_row = span.end(), 0
                size = min(2 * size, _MAX_PIECE_BYTES)
                yield piece
            elif size > _MIN_PIECE_BYTES:
                size //= 2
            else:
                yield from self._event_by_event()
        self._at += 1

    def _event_by_event(self) -> Iterator[Piece]:
        """A short stretch that holds damage, a very large event, or the end of the array."""
        texts: list[bytes] = []
        budget = 4 * _MIN_PIECE_BYTES
        try:
            while budget > 0 and self._next_character() != b"]":
                text = self._one_event()
                texts += [text] if text else []
                budget -= len(text) or 100
        finally:  # the events before a cut are good
            if texts and (piece := _decoded(b",".join(texts))):
                yield piece

    def _one_event(self) -> bytes:
        """The next event as valid JSON, or nothing if it cannot be read."""
        self._fill(_MIN_PIECE_BYTES)
        end = _EVENT_END.search(self._text, self._at, self._at + _MIN_PIECE_BYTES)
        if end and _decoded(text := self._text[self._at : end.end()]):
            self._at, self._unreadable_in_a_row = end.end(), 0
            return text
        try:
            text, original = self._take(_repair_event)
        except BeyondRepair:
            self._take(_skip_to_next_event)
        else:
            if _decoded(text):
                self.repaired += _decoded(original) is None
                self._unreadable_in_a_row = 0
                return text
        self.unreadable += 1
        self._unreadable_in_a_row += 1
        if self._unreadable_in_a_row > _MAX_UNREADABLE_IN_A_ROW:
            raise TraceError(f"it is not a trace: over {_MAX_UNREADABLE_IN_A_ROW:,} items are not events")
        return b""

    def _next_character(self) -> bytes:
        """Move past spaces and commas, and look at what follows."""
        return self._take(_first_character)

    def _take(self, parse: Callable[[bytes, int], tuple[T, int]]) -> T:
        """Parse at the present position and move past the result, reading more for as long as it asks."""
        while True:
            try:
                result, self._at = parse(self._text, self._at)
                return result
            except Unfinished:
                held = len(self._text) - self._at
                if held >= MAX_VALUE_BYTES:
                    raise TraceError(f"one of its JSON values is over {MAX_VALUE_BYTES >> 20} MiB") from None
                if not self._fill(min(4 * held + 1, MAX_VALUE_BYTES)):
                    raise

    def _fill(self, size: int) -> bool:
        """Hold `size` unread bytes if the file has them. Tells whether any were added."""
        held, more = len(self._text) - self._at, []
        while held < size and (chunk := next(self._chunks, None)) is not None:
            more.append(chunk)
            held += len(chunk)
        if more:
            self._text, self._at = b"".join([self._text[self._at :], *more]), 0
        return bool(more)


def _decoded(events: bytes) -> Piece | None:
    text = b"[%s]" % events
    try:
        return Piece(_decode_events(text), text)
    except _DECODING_ERRORS:
        return None


def _first_character(text: bytes, start: int) -> tuple[bytes, int]:
    start = repair.skip_separators(text, start)
    if start == len(text):
        raise Unfinished
    return text[start : start + 1], start


def _repair_event(text: bytes, start: int) -> tuple[tuple[bytes, bytes], int]:
    repaired, end = repair.repair_value(text, start, b"]")
    if end == start:
        raise BeyondRepair
    return (repaired, text[start:end]), end


def _skip_to_next_event(text: bytes, start: int) -> tuple[None, int]:
    if end := _EVENT_END.search(text, start):
        return None, end.end()
    raise Unfinished


def _int_or_float(digits: str) -> int | float:
    return int(digits) if len(digits) < 20 else float(digits)  # Python refuses very long integers
