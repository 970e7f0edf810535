"""Which traces there are. A request names a trace by its run, worker and span, and never by a path."""

import logging
import os
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from werkzeug.exceptions import NotFound

from tinyinfer.errors import TinyInferError
from tinyinfer.traces import FileInfo, TraceFile, find_traces
from tinyinfer.traces.discovery import find_snapshots, printable_location

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_SCANS = 1.0
_REST_PER_SCAN_SECOND = 10  # a bucket that is slow to list is listed less often


class TraceName(NamedTuple):
    run: str
    worker: str
    span: str


@dataclass(frozen=True)
class Scan:
    files: dict[TraceName, FileInfo] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    is_done: bool = False
    snapshots: dict[TraceName, FileInfo] = field(default_factory=dict)

    def find(self, wanted: TraceName, known_as: str | None) -> FileInfo | None:
        if known_as is None:
            return self.files.get(wanted)
        own = ((name, file) for name, file in self.files.items() if name[:2] == wanted[:2])
        return next((file for name, file in own if file_name(name, file) == known_as), None)


class Catalog:
    """Scans only when asked, and in a thread of its own, so that a slow store holds up no request."""

    def __init__(self, logdirs: Mapping[str, str]) -> None:
        """Each key goes before the names of its folder's runs."""
        self.logdirs = logdirs
        self._scan, self._due = Scan(), 0.0
        self._scanner: threading.Thread | None = None
        self._lock = threading.Lock()

    def current(self, timeout: float | None = 1.0) -> Scan:
        """A new scan if one is due and takes under `timeout` seconds, and else the last."""
        with self._lock:
            if self._scanner is None or (not self._scanner.is_alive() and time.monotonic() >= self._due):
                self._scanner = threading.Thread(target=self._rescan, name="tinyinfer-scan", daemon=True)
                self._scanner.start()
            scanner = self._scanner
        scanner.join(timeout)
        return self._scan

    def file(self, name: TraceName, known_as: str | None = None) -> FileInfo:
        """`known_as` is a `file_name`, and overrides the span, whose number may have changed."""
        file = self._scan.find(name, known_as) or self.current(timeout=None).find(name, known_as)
        if file is None:
            which = f"span {name.span!r}" if known_as is None else f"file {known_as!r}"
            raise NotFound(f"there is no trace of run {name.run!r}, worker {name.worker!r}, {which}")
        return file

    def snapshot(self, name: TraceName) -> FileInfo:
        file = self._scan.snapshots.get(name) or self.current(timeout=None).snapshots.get(name)
        if file is None:
            raise NotFound(f"there is no trace of run {name.run!r} that is a snapshot named {name.worker!r}")
        return file

    def files_at(self, path: str) -> tuple[FileInfo, ...]:
        """Every trace of the run of this name, or the one that is `RUN/FILE`."""
        files = self.current(timeout=0 if self._scan.is_done else None).files
        found = tuple(
            file for name, file in files.items() if path in (name.run, f"{name.run}/{file_name(name, file)}")
        )
        if not found:
            raise NotFound(f"there is no run or trace {path!r}")
        return found

    def workers(self, run: str, span: str) -> dict[str, FileInfo]:
        files = self.current(timeout=0 if self._scan.is_done else None).files
        workers = {name.worker: file for name, file in files.items() if (name.run, name.span) == (run, span)}
        if not workers:
            raise NotFound(f"there is no trace of run {run!r}, span {span!r}")
        return workers

    def _rescan(self) -> None:
        started, errors = time.monotonic(), []
        files, snapshots = dict[TraceName, FileInfo](), dict[TraceName, FileInfo]()
        for prefix, logdir in self.logdirs.items():
            try:
                snapshots |= _by_name(prefix, find_snapshots(logdir))
                found = _by_name(prefix, find_traces(logdir, with_broken=True))
                files |= {name: file for name, file in found.items() if file not in snapshots.values()}
            except TinyInferError as error:
                errors.append(encodable(str(error)))
        seconds = time.monotonic() - started
        _log.debug("found %d traces in %.3f s", len(files), seconds)
        # A store that is out of reach for a moment should not take the open trace off the page.
        last = self._scan if errors else Scan()
        self._scan = Scan(last.files | files, errors, is_done=True, snapshots=last.snapshots | snapshots)
        self._due = time.monotonic() + max(_SECONDS_BETWEEN_SCANS, _REST_PER_SCAN_SECOND * seconds)


def _by_name(prefix: str, found: list[TraceFile]) -> dict[TraceName, FileInfo]:
    lead = f"{prefix}/" if prefix else ""
    return {TraceName(*map(encodable, (lead + one.run, one.worker, one.span))): one.file for one in found}


def file_name(name: TraceName, file: FileInfo) -> str:
    """What a link knows a trace by. A numbered span stays the same when its file is unpacked."""
    base = encodable(os.path.split(printable_location(file.location))[1])
    return base.removesuffix(".gz") if name.span.isdigit() else base


def encodable(text: str) -> str:
    """A file's name need not be valid Unicode, but JSON must be."""
    return text.encode(errors="backslashreplace").decode()
