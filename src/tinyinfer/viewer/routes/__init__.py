"""The routes under `/api`. Each is a function from a query to an answer, and one line below.

Its types and docstring are what `scripts/write_openapi.py` puts in `openapi.yaml`.
"""

from collections.abc import Callable
from typing import Any, get_origin, get_type_hints

import msgspec
from werkzeug.datastructures import MultiDict

from tinyinfer.errors import InputError
from tinyinfer.viewer.context import Context
from tinyinfer.viewer.routes import comparisons, events, runs, snapshots, tables, timeline, workers


class Route:
    def __init__(self, function: Callable[[Context, Any], object]) -> None:
        hints = get_type_hints(function)
        self.function, self.query_type, self.answer_type = function, hints["query"], hints["return"]
        fields = msgspec.structs.fields(self.query_type)
        self._repeated = {field.name for field in fields if get_origin(field.type) is tuple}

    def answer(self, context: Context, parameters: "MultiDict[str, str]") -> object:
        given = {key: values if key in self._repeated else values[0] for key, values in parameters.lists()}
        try:
            query = msgspec.convert(given, self.query_type, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"bad parameters: {error}") from None
        return self.function(context, query)


ROUTES = {
    "/api/runs": Route(runs.runs),
    "/api/summary": Route(runs.summary),
    "/api/contents": Route(runs.contents),
    "/api/choices": Route(runs.choices),
    "/api/overview": Route(tables.overview),
    "/api/gaps": Route(tables.gaps),
    "/api/critical-path": Route(tables.critical_path),
    "/api/operators": Route(tables.operators),
    "/api/call-stacks": Route(tables.call_stacks),
    "/api/annotations": Route(tables.annotations),
    "/api/kernels": Route(tables.kernels),
    "/api/shader": Route(tables.shader),
    "/api/roofline": Route(tables.roofline),
    "/api/roofs": Route(tables.roofs),
    "/api/memory": Route(tables.memory),
    "/api/allocations": Route(tables.allocations),
    "/api/memory-peak": Route(tables.memory_peak),
    "/api/snapshot": Route(snapshots.snapshot),
    "/api/modules": Route(tables.modules),
    "/api/outline": Route(tables.outline),
    "/api/tracks": Route(timeline.tracks),
    "/api/timeline": Route(timeline.timeline),
    "/api/totals": Route(timeline.totals),
    "/api/event": Route(events.event),
    "/api/match": Route(events.match),
    "/api/row": Route(events.row),
    "/api/distributed": Route(workers.distributed),
    "/api/diff": Route(comparisons.diff),
    "/api/diff-stage": Route(comparisons.diff_stage),
}
