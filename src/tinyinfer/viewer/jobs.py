"""Work that outlasts a request: it runs in a thread of its own, while the page asks how far it has come."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from tinyinfer.viewer.trace_cache import StillLoading

T = TypeVar("T")

_MAX_JOBS = 4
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
        self._jobs: OrderedDict[Hashable, _Job] = OrderedDict()
        self._lock = threading.Lock()

    def result(self, key: Hashable, work: Callable[[Callable[[float], None]], T]) -> T:
        """What `work(report_progress)` gave, remembered under `key`. Raises `StillLoading` until then."""
        with self._lock:
            if key not in self._jobs:
                self._jobs[key] = _Job()
                threading.Thread(
                    target=self._jobs[key].run, args=(work,), name="tinyinfer-job", daemon=True
                ).start()
            self._jobs.move_to_end(key)
            job = self._jobs[key]
            for old in [old for old, one in self._jobs.items() if one.done()][:-_MAX_JOBS]:
                del self._jobs[old]
        if not wait([job], _TIMEOUT_SECONDS).done:
            raise StillLoading(job.progress)
        if job.exception():
            self.forget(key)
        result: T = job.result()
        return result

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._jobs.pop(key, None)
