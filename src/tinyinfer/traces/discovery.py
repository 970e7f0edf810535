"""Finds the runs, workers and spans in a log folder, as `tensorboard_trace_handler` lays them out."""

import os
import posixpath
import re
import zlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tinyinfer.errors import StorageError, TraceError
from tinyinfer.storage import FileInfo, file_info, files_below, is_url, open_file, redacted
from tinyinfer.traces.reading.text import Text

DEFAULT_SPAN = "default"

_MAX_SNIFFED_FILES = 1 << 14
_SNIFFED_BYTES = 4096

_HANDLER_NAME = re.compile(
    r"(?P<worker>.+?)(?:\.(?P<time>[0-9]{1,30}))?\.pt\.trace\.json(?:\.gz)?", re.DOTALL
)
_OTHER_NAME = re.compile(r"(?P<worker>.+?)(?:\.json|\.trace)(?:\.gz)?", re.IGNORECASE | re.DOTALL)
_TELLING_NAME = re.compile(r"trace[\W\d_]*\.json(?:\.gz)?$", re.IGNORECASE)
_PICKLE_NAME = re.compile(r"[^.].*\.(?:pickle|pkl)(?:\.gz)?", re.IGNORECASE | re.DOTALL)
_START_OF_SNAPSHOT = re.compile(rb"\x80.{,64}?(?:segments|device_traces|allocator_settings)", re.DOTALL)
_START_OF_TRACE = re.compile(rb'"(?:traceEvents|deviceProperties)"\s*:|\A\s*\[\s*\{.*"ph"\s*:', re.DOTALL)


@dataclass(frozen=True)
class TraceFile:
    run: str
    worker: str
    span: str
    file: FileInfo
    """What `load` takes. It compares unequal once the file has changed."""


def find_traces(logdir: str | os.PathLike[str], *, with_broken: bool = False) -> list[TraceFile]:
    """The traces in or below a local or remote folder, by run, worker and span; or the one that is named.

    Call it again to see new files. Only files with unconventional names are opened, once each.
    `with_broken` lists a file with a name such as `trace.json` whatever it holds.
    """
    location = os.fspath(logdir)
    folder, base_name = _split(location)
    if file := file_info(location):
        worker, _ = _worker_and_time(base_name) or (base_name, None)
        return [TraceFile(os.path.split(folder)[1] or worker, worker, DEFAULT_SPAN, file)]

    spans: defaultdict[tuple[str, str], list[tuple[int | None, FileInfo]]] = defaultdict(list)
    for relative, file in sorted(files_below(location).items()):
        run, name = posixpath.split(relative)
        if (parts := _worker_and_time(name)) and (
            _HANDLER_NAME.fullmatch(name)
            or (with_broken and _TELLING_NAME.search(name))
            or _starts_like_a_trace(file)
        ):
            spans[run, parts[0]].append((parts[1], file))
    own_name = "." if any(run == base_name for run, _ in spans) else base_name or "."
    return [
        TraceFile(run or own_name, worker, span, file)
        for run, worker in sorted(spans, key=lambda key: tuple(map(_in_natural_order, key)))
        for span, file in _numbered(spans[run, worker]).items()
    ]


def find_snapshots(logdir: str | os.PathLike[str]) -> list[TraceFile]:
    """The allocator's snapshots in or below a folder, or the one that is named. Each counts as a worker."""
    location = os.fspath(logdir)
    folder, base_name = _split(location)
    if file := file_info(location):
        files = {posixpath.join(os.path.split(folder)[1], base_name): file}
    else:
        files = files_below(location)
    found = []
    for relative, file in sorted(files.items()):
        run, name = posixpath.split(relative)
        with suppress(StorageError, zlib.error):
            if _PICKLE_NAME.fullmatch(name) and _starts_like_a_snapshot(file):
                found.append(TraceFile(run or base_name or ".", name, DEFAULT_SPAN, file))
    return found


def workers_of_span(logdir: str | os.PathLike[str], span: str | None = None) -> dict[str, FileInfo]:
    """Each worker's file, of a folder that holds one run. By default, those of the first span."""
    found = find_traces(logdir)
    runs, spans = (list(dict.fromkeys(names)) for names in ([t.run for t in found], [t.span for t in found]))
    if len(runs) != 1:
        holds = f"several runs; name one of {', '.join(runs)}" if runs else "no trace"
        raise TraceError(f"the folder {printable_location(logdir)} holds {holds}")
    if span is not None and span not in spans:
        raise TraceError(f"{printable_location(logdir)} has no span {span!r}, only {', '.join(spans)}")
    return {one.worker: one.file for one in found if one.span == (span or spans[0])}


def captures_beside(file: FileInfo) -> list[FileInfo]:
    """The traces of a file's run that may hold the capture of its graphs, which comes before any replay.

    Those are its worker's first span, and the traces with `capture` in their name or in that of their folder.
    """
    folder, name = os.path.split(file.location)
    if is_url(file.location) or not (
        parts := _worker_and_time(name)
    ):  # listing a store may be slow or denied
        return []
    found, earlier = [], []
    for path in sorted(Path(folder).glob("*")):
        if path.is_dir() and "capture" in path.name.lower():
            found += [one.file for one in find_traces(path)]
        elif path.name != name and (other := _worker_and_time(path.name)) and (info := file_info(path)):
            if "capture" in path.name.lower() and _starts_like_a_trace(info):
                found.append(info)
            elif other[0] == parts[0] and (other[1] or 0) < (parts[1] or 0):
                earlier.append((other[1] or 0, info))
    return found + [info for _, info in sorted(earlier, key=lambda pair: pair[0])[:1]]


def printable_location(location: str | os.PathLike[str]) -> str:
    location = os.fspath(location)
    return redacted(location) if is_url(location) else location


def only_trace(folder: str | os.PathLike[str]) -> FileInfo:
    found = find_traces(folder)
    if len(found) != 1:
        examples = " or ".join(printable_location(one.file.location) for one in found[:2])
        advice = f"{len(found)} traces; name one, such as {examples}" if found else "no trace"
        raise TraceError(f"the folder {printable_location(folder)} holds {advice}")
    return found[0].file


def _split(location: str) -> tuple[str, str]:
    path = redacted(location).rstrip("/") if is_url(location) else os.path.abspath(location)  # noqa: PTH100
    return os.path.split(path)


def _worker_and_time(name: str) -> tuple[str, int | None] | None:
    if name.startswith("."):  # macOS leaves ._NAME beside each file it copies
        return None
    if match := _HANDLER_NAME.fullmatch(name):
        return match["worker"], int(match["time"]) if match["time"] else None
    return (match["worker"], None) if (match := _OTHER_NAME.fullmatch(name)) else None


def _numbered(files: list[tuple[int | None, FileInfo]]) -> dict[str, FileInfo]:
    timed: dict[int, FileInfo] = {}
    spans: dict[str, FileInfo] = {}
    for time, file in files:
        if time is None:
            spans[f"{DEFAULT_SPAN} {len(spans) + 1}" if spans else DEFAULT_SPAN] = file
        else:
            timed.setdefault(time, file)  # an unpacked copy beside its .gz is the same span
    return spans | {str(number): timed[time] for number, time in enumerate(sorted(timed), start=1)}


def _starts_like_a_trace(file: FileInfo) -> bool:
    try:
        return _first_chunk_matches(file)
    except StorageError:  # not remembered, since it may pass
        return False


@lru_cache(maxsize=_MAX_SNIFFED_FILES)
def _first_chunk_matches(file: FileInfo) -> bool:
    with open_file(file) as stream:
        try:
            start = next(iter(Text(stream, None, 1 << 30, lambda fraction: None)), b"")
        except TraceError:
            return False
    return _START_OF_TRACE.search(start) is not None


@lru_cache(maxsize=_MAX_SNIFFED_FILES)
def _starts_like_a_snapshot(file: FileInfo) -> bool:
    """A log folder may hold other pickles, and a snapshot starts with one of its keys."""
    with open_file(file) as stream:
        start = stream.read(_SNIFFED_BYTES)
    if file.location.lower().endswith(".gz"):
        start = zlib.decompressobj(wbits=31).decompress(start, _SNIFFED_BYTES)
    return _START_OF_SNAPSHOT.match(start) is not None


def _in_natural_order(name: str) -> list[tuple[int, str]]:
    """So that rank2 comes before rank10."""
    return [(len(part) if index % 2 else 0, part) for index, part in enumerate(re.split(r"([0-9]+)", name))]
