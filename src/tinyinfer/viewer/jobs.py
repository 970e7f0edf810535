"""Work that outlasts a request: it runs in a thread of its own, while the page asks how far it has come."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from cachetools import LRUCache

from tinyinfer.viewer.trace_cache import StillLoading

T = TypeVar("T")

_MAX_FINISHED_JOBS = 4
_TIMEOUT_SECONDS = 0.5


class _Job(Future[Any]):
    progress = 0.0

    def run(self, work: Callable[[Callable[[float], None]], object]) -> None:
        try:
            self.set_result(work(lambda fraction: setattr(self, "progress", fraction)))
        except Exception as error:  # raised again in the request that collects it
            self.set_exception(error)


class Jobs:
    def __init__(self) -> None:
        self._running: dict[Hashable, _Job] = {}
        self._finished: LRUCache[Hashable, _Job] = LRUCache(_MAX_FINISHED_JOBS)
        self._lock = threading.Lock()

    def result(self, key: Hashable, work: Callable[[Callable[[float], None]], T]) -> T:
        """What `work(report_progress)` gave, remembered under `key`. Raises `StillLoading` until then."""
        with self._lock:
            for done in [one for one, job in self._running.items() if job.done()]:
                self._finished[done] = self._running.pop(done)
            job = self._running.get(key) or self._finished.get(key)
            if job is None:
                job = self._running[key] = _Job()
                threading.Thread(target=job.run, args=(work,), name="tinyinfer-job", daemon=True).start()
        if not wait([job], _TIMEOUT_SECONDS).done:
            raise StillLoading(job.progress)
        if job.exception():
            self.forget(key)
        result: T = job.result()
        return result

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._running.pop(key, None)
            self._finished.pop(key, None)
