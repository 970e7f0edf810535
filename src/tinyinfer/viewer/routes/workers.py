"""The figures of all workers of a span. Their traces are taken one at a time, so any number of them fit."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from tinyinfer import traces
from tinyinfer.errors import TraceError
from tinyinfer.viewer.catalog import encodable
from tinyinfer.viewer.context import Context, PartQuery
from tinyinfer.viewer.loaded_trace import LoadedTrace
from tinyinfer.viewer.trace_cache import StillLoading, TraceCache


class SpanQuery(PartQuery, frozen=True):
    run: str
    span: str


class Source(msgspec.Struct):
    """The parameters that name a worker's trace. A file of merged ranks holds several workers."""

    worker: str
    rank: str | None


class Distributed(msgspec.Struct):
    """`notes` say what could not be matched, and `errors` why a worker is left out.

    `warnings` has the damage of each worker's file that has any. `caused_wait_us` is how long the others
    waited for each worker, in each of its steps.
    """

    workers: list[traces.Worker]
    overlap: list[traces.OverlapRow]
    waits: list[traces.WaitRow]
    collectives: list[traces.CollectiveRow]
    notes: list[str]
    errors: list[str]
    warnings: dict[str, list[str]]
    stragglers: list[traces.StragglerRow]
    caused_wait_us: dict[str, dict[str, float]]
    sources: dict[str, Source]


def distributed(context: Context, query: SpanQuery) -> Distributed:
    """Computation, communication and stragglers across the workers of one span."""
    files = context.catalog.workers(query.run, query.span)
    key = (query, *files.items())
    answer = context.jobs.result(
        key, lambda report: _answer(_LazyTraces(context.cache, files, query, report))
    )
    if answer.errors:  # whose cause may pass
        context.jobs.forget(key)
    return answer


@dataclass
class _LazyTraces(Mapping[str, traces.Trace]):
    """Holds no trace itself. Iterating skips the workers whose files cannot be read."""

    cache: TraceCache
    files: dict[str, traces.FileInfo]
    part: PartQuery
    report: Callable[[float], None]
    errors: list[str] = field(default_factory=list)
    warnings: dict[str, list[str]] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)

    def __getitem__(self, name: str) -> traces.Trace:
        source = self.sources[name]
        return self.part.of(self._load(source.worker).rank(source.rank), name).trace

    def __iter__(self) -> Iterator[str]:
        for done, worker in enumerate(self.files):
            self.report(done / len(self.files))
            try:
                found = self._sources_in(worker)
            except TraceError as error:
                self.errors.append(encodable(str(error)))
            else:
                self.sources |= found
                yield from found

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _sources_in(self, worker: str) -> dict[str, Source]:
        loaded = self._load(worker)
        if loaded.trace.warnings:
            self.warnings[worker] = loaded.trace.warnings
        ranks = {f"{worker} {rank}": Source(worker, rank) for rank in loaded.rank_names()}
        return ranks or {worker: Source(worker, None)}

    def _load(self, worker: str) -> LoadedTrace:
        while True:
            with suppress(StillLoading):
                (outcome,) = self.cache.get([self.files[worker]])
                if isinstance(outcome, TraceError):
                    raise outcome
                return outcome


def _answer(workers: _LazyTraces) -> Distributed:
    found = traces.distributed(workers)
    if not found.workers:
        raise TraceError(workers.errors[0])
    tables = (found.overlap.rows, found.waits.rows, found.collectives.rows)
    remarks = (found.notes, workers.errors, workers.warnings)
    return Distributed(
        found.workers, *tables, *remarks, found.stragglers().rows, found.caused_waits(), workers.sources
    )
