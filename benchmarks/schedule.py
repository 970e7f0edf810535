"""Runs a comparison: all contenders load all their cases side by side, and are then timed one at a time.

The timings follow each other without a pause, so the GPU's clock stays up, and those of one case are
neighbours. A failure may spoil its process, so a later failure there counts only if a new process repeats it.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from dataclasses import dataclass, field

from benchmarks.cases import Case
from benchmarks.contenders import CONTENDERS, OnnxContender
from benchmarks.measure import COLD_WARMUP_SECONDS, WARMUP_SECONDS
from benchmarks.models import Workload
from benchmarks.results import Entry, Failure, Timing, failure_of
from benchmarks.workers import Worker

_ATTEMPTS = 3
_MAX_PAUSE_SECONDS = 0.2  # after a longer one, the GPU is taken to be cold

Assignments = Mapping[Entry, Sequence[Workload]]
# An entry with its description, a case, and what became of it.
Result = tuple[Entry, str, Workload, Timing | Failure]


@dataclass(frozen=True)
class Timeouts:
    loading_s: float  # after which no further load begins
    timing_s: float  # of one contender on one case, and of a load that is under way by then


@dataclass
class _Share:
    """The cases of an entry that one process has."""

    entry: Entry
    workloads: Sequence[Workload]
    worker: Worker
    description: str = "did not start"
    failures: dict[Workload, Failure] = field(default_factory=dict)
    suspects: list[Workload] = field(default_factory=list)  # those that failed after another had
    is_spoiled: bool = False

    def fail(self, workload: Workload, failure: Failure) -> None:
        self.failures[workload] = failure
        self.suspects += [workload] * self.is_spoiled
        self.is_spoiled = True


def compare(
    assignments: Assignments, exports: Mapping[Case, Future], timeouts: Timeouts, say: Callable[[str], None]
) -> Iterator[Result]:
    """`exports` are those still under way. A case that is tried again gives a second result."""
    for _ in range(_ATTEMPTS):
        shares = [share for entry, workloads in assignments.items() for share in _shares(entry, workloads)]
        with ThreadPoolExecutor(len(shares) or 1) as pool:
            try:
                deadline = time.monotonic() + timeouts.loading_s
                list(
                    pool.map(
                        lambda share, end=deadline: _load(share, exports, end, timeouts.timing_s, say), shares
                    )
                )
                wait(exports.values())
                yield from _time(shares, timeouts.timing_s)
            finally:
                for share in shares:
                    share.worker.kill()
        assignments = {}
        for share in shares:
            share.worker.join()
            if share.suspects:
                assignments[share.entry] = [*assignments.get(share.entry, ()), *share.suspects]


def _shares(entry: Entry, workloads: Sequence[Workload]) -> list[_Share]:
    kind = CONTENDERS[entry.contender]
    count = math.ceil(len(workloads) / kind.cases_per_process)
    return [_Share(entry, workloads[first::count], Worker(kind, entry.precision)) for first in range(count)]


def _load(
    share: _Share, exports: Mapping[Case, Future], deadline: float, grace_s: float, say: Callable[[str], None]
) -> None:
    if isinstance(description := share.worker.start(deadline + grace_s), Failure):
        share.failures = dict.fromkeys(share.workloads, description)
        return
    share.description = description
    reads_files = issubclass(CONTENDERS[share.entry.contender], OnnxContender)
    awaited = {exports[each.case]: each for each in share.workloads if reads_files and each.case in exports}

    def load(workload: Workload) -> None:
        if time.monotonic() > deadline:  # the process lives on, to time what it has
            share.failures[workload] = Failure("no time was left to load it")
        elif failure := share.worker.load(workload, deadline + grace_s):
            share.fail(workload, failure)

    for workload in share.workloads:
        if workload not in awaited.values():
            load(workload)
    for export in as_completed(awaited):
        workload = awaited[export]
        if (error := export.exception()) and not workload.is_ready(share.entry.precision):
            share.failures[workload] = failure_of(error)
        else:
            load(workload)
    loaded = [each.case.name for each in share.workloads if each not in share.failures]
    say(f"{share.entry}: loaded {', '.join(loaded) or 'nothing'}")


def _time(shares: Sequence[_Share], timeout_s: float) -> Iterator[Result]:
    turns = [(workload, share) for share in shares for workload in share.workloads]
    busy_at = -math.inf
    for workload, share in sorted(turns, key=lambda turn: (turn[0].case.network, turn[0].case.batch)):
        outcome: Timing | Failure | None = share.failures.get(workload)
        if outcome is None:
            now = time.monotonic()
            warmup = WARMUP_SECONDS if now < busy_at + _MAX_PAUSE_SECONDS else COLD_WARMUP_SECONDS
            outcome = share.worker.measure(workload, warmup, now + timeout_s)
            if isinstance(outcome, Failure):
                share.fail(workload, outcome)
            else:
                busy_at = time.monotonic()
        yield share.entry, share.description, workload, outcome
