"""What a route is given: the traces by name, and the parameters that name one."""

from collections.abc import Mapping
from typing import Annotated

import msgspec

from tinyinfer.errors import InputError, TraceError
from tinyinfer.traces.limits import viewer_bytes
from tinyinfer.viewer.catalog import Catalog, TraceName
from tinyinfer.viewer.jobs import Jobs
from tinyinfer.viewer.loaded_trace import LoadedTrace
from tinyinfer.viewer.trace_cache import TraceCache

Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
Nanoseconds = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
StepSlice = Annotated[str, msgspec.Meta(pattern=r"^(-?[0-9]{1,9})?:(-?[0-9]{1,9})?$")]


class PartQuery(msgspec.Struct, frozen=True, kw_only=True):
    """The part of a trace that counts, as the command's options of these names choose it."""

    step_name: str | None = None
    steps: StepSlice | None = None
    within: str | None = None

    def of(self, loaded: LoadedTrace, name: str) -> LoadedTrace:
        """A view may show several traces, so an error gives the `name` of this one."""
        try:
            return loaded.part(self.step_name, self.steps, self.within)
        except InputError as error:
            raise InputError(f"in {name}, {error}") from None


class _FileQuery(PartQuery, frozen=True, kw_only=True):
    file: str | None = None
    rank: str | None = None
    """One process of a file of merged ranks."""
    capture: str | None = None
    """Where the replayed graphs were captured: a run, or `RUN/FILE`."""


class TraceQuery(_FileQuery, frozen=True):
    run: str
    worker: str
    span: str


class Context:
    def __init__(self, logdirs: Mapping[str, str], cache: TraceCache | None = None) -> None:
        self.catalog, self.cache = Catalog(logdirs), cache or TraceCache(viewer_bytes())
        self.jobs = Jobs()

    def open(self, query: TraceQuery) -> LoadedTrace:
        return self.open_together(query)[0]

    def open_together(self, *queries: TraceQuery) -> list[LoadedTrace]:
        files = [self.catalog.file(TraceName(one.run, one.worker, one.span), one.file) for one in queries]
        loaded = []
        for query, outcome in zip(queries, self.cache.get(files), strict=True):
            if isinstance(outcome, TraceError):
                raise outcome
            captures = () if query.capture is None else self.catalog.files_at(query.capture)
            whole = outcome.rank(query.rank).with_captures(captures)
            loaded.append(query.of(whole, f"{query.run} / {query.worker}"))
        return loaded
