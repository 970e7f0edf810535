"""The traces that are in memory: each loaded when first asked for, all under one budget."""

import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from cachetools import LRUCache

from tinyinfer import traces
from tinyinfer.errors import TinyInferError, TraceError
from tinyinfer.traces import FileInfo
from tinyinfer.viewer.loaded_trace import LoadedTrace, with_captures_beside

_log = logging.getLogger(__name__)

_MAX_CONCURRENT_LOADS = 2  # parsing holds the interpreter's lock, so more would only take more memory
_READING_SHARE = 0.9  # laying out the timeline follows
_SECONDS_AWAITED = 5.0  # a page that waits for a trace asks far more often than this


class StillLoading(Exception):
    def __init__(self, progress: float) -> None:
        self.progress = progress


class _Abandoned(Exception):
    """Nobody waits for this load, and somebody does for another."""


@dataclass
class _Entry:
    outcome: LoadedTrace | TraceError | None = None
    progress: float = 0.0
    has_started: bool = False
    awaited_until: float = 0.0
    finished: threading.Event = field(default_factory=threading.Event)

    @property
    def is_awaited(self) -> bool:
        return time.monotonic() < self.awaited_until

    @property
    def size(self) -> int:
        return self.outcome.size if isinstance(self.outcome, LoadedTrace) else 0


class TraceCache:
    """The least recently used traces go first. Those that one request needs stay, even over the budget."""

    def __init__(self, budget: int, timeout: float = 0.5) -> None:
        self._timeout, budget = timeout, max(budget, 1)  # at 0, every trace would weigh nothing
        # A trace that is larger than the budget takes all of it.
        self._cached: LRUCache[FileInfo, _Entry] = LRUCache(budget, lambda entry: min(entry.size, budget))
        self._pending: dict[FileInfo, _Entry] = {}
        """Being loaded, or loaded for a request that has yet to come back for it."""
        self._in_use: dict[FileInfo, _Entry] = {}
        self._lock, self._turns = threading.Lock(), threading.Semaphore(_MAX_CONCURRENT_LOADS)

    def get(self, files: Sequence[FileInfo]) -> list[LoadedTrace | TraceError]:
        """Each file's trace, or why it has none. Raises `StillLoading` unless all are done in a moment."""
        with self._lock:
            self._in_use = {file: self._entry(file) for file in dict.fromkeys(files)}
            entries = [self._in_use[file] for file in files]
        deadline = time.monotonic() + self._timeout
        if not all(entry.finished.wait(max(0, deadline - time.monotonic())) for entry in entries):
            raise StillLoading(sum(entry.progress for entry in entries) / len(entries))
        with self._lock:
            for file, entry in zip(files, entries, strict=True):
                entry.awaited_until = 0
                if not isinstance(entry.outcome, LoadedTrace):  # the cause may pass, so the next tries anew
                    self._drop(file)
        return [entry.outcome or TraceError("the load was abandoned; ask again") for entry in entries]

    def evict(self) -> None:
        """Views add to a trace, so storing it again has the cache weigh it anew."""
        with self._lock:
            for file, entry in (self._pending | self._in_use).items():
                if not entry.finished.is_set():
                    continue
                if not entry.is_awaited:
                    self._pending.pop(file, None)
                if isinstance(entry.outcome, LoadedTrace):
                    self._cached[file] = entry
            _log.debug("%d traces take %d MiB", len(self._cached), self._cached.currsize / 2**20)

    def _entry(self, file: FileInfo) -> _Entry:
        known = self._pending.get(file) or self._in_use.get(file) or self._cached.get(file)
        entry = known or _Entry()
        entry.awaited_until = time.monotonic() + self._timeout + _SECONDS_AWAITED
        if known is None:
            for outdated in [one for one in (*self._cached, *self._pending) if one.location == file.location]:
                self._drop(outdated)
            self._pending[file] = entry
            threading.Thread(
                target=self._load, args=(file, entry), name="tinyinfer-load", daemon=True
            ).start()
        return entry

    def _drop(self, file: FileInfo) -> None:
        for entries in (self._cached, self._pending, self._in_use):
            entries.pop(file, None)

    def _load(self, file: FileInfo, entry: _Entry) -> None:
        def report(fraction: float) -> None:
            entry.progress = _READING_SHARE * fraction
            with self._lock:
                others = self._pending.values()
                if not entry.is_awaited and any(one.is_awaited and not one.has_started for one in others):
                    self._drop(file)
                    raise _Abandoned

        with self._turns:
            entry.has_started, started = True, time.monotonic()
            try:
                trace = traces.load(file, progress=report, warn=False)
                entry.outcome = LoadedTrace(_prepared(with_captures_beside(trace, file)))
                _log.info("loaded %r in %.2f s", entry.outcome.trace, time.monotonic() - started)
            except _Abandoned:
                _log.info("stopped a load that nobody waits for")
            except TinyInferError as error:
                _log.info("%s", error)
                entry.outcome = TraceError(str(error))
            except Exception as error:  # such as MemoryError; the page must not wait for ever
                _log.exception("a load failed")
                entry.outcome = TraceError(f"the trace could not be loaded: {error!r}")
        entry.progress = 1.0
        entry.finished.set()
        self.evict()


def _prepared(trace: traces.Trace) -> traces.Trace:
    """Work out, while the progress bar shows, what the first pan or click would otherwise wait for."""
    _ = trace.timeline, trace.gpu_counters, trace.host_self, trace.launched_total
    return trace
