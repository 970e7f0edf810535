"""Builds the plans for ranges of sizes ahead of the runs.

It compiles a plan for the largest sizes that have none, and strikes out all sizes for which that plan's
guards hold, until none is left.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyinfer.compiler import Executable
from tinyinfer.errors import InputError, LimitError, ModelError
from tinyinfer.gpu.arrays import uploaded
from tinyinfer.ir.expr import Expr
from tinyinfer.ir.guards import Guards
from tinyinfer.ir.stages import Stage
from tinyinfer.ir.types import Array
from tinyinfer.plan import OnShader
from tinyinfer.runtime.builder import Builder
from tinyinfer.runtime.feeds import Feed
from tinyinfer.runtime.plan_cache import PlanCache
from tinyinfer.runtime.size_ranges import SizeRanges
from tinyinfer.runtime.specialization import Specializer
from tinyinfer.storage.progress import progress_bar

_MAX_PLANS = 128
_MAX_PLANS_FOR_ONE_SIZE = 4  # after which it is clear that every size of some dimension takes its own
_BAR_STEPS = 1000


class _Unloaded(NamedTuple):
    stage: Specializer
    executable: Executable
    stages: Mapping[str, Stage]
    feeds: Mapping[str, Feed]


def warm_up(builder: Builder, plans: PlanCache, stages: Sequence[Specializer], ranges: SizeRanges) -> bool:
    """Pins the plans in `plans`. Gives whether any of them ends in a graph break."""
    with builder.device.compiling_ahead() as on_shader:
        planner = _Planner(builder, plans, ranges, on_shader)
        with progress_bar("Compiling plans", _BAR_STEPS * len(stages), of_bytes=False) as advance:
            for stage in stages:
                planner.cover(stage, advance)
        with progress_bar("Compiling shaders", len(planner.unloaded), of_bytes=False) as advance:
            for unloaded in planner.unloaded:
                plans.add(*unloaded, pinned=True)
                advance(1)
    return planner.has_graph_break


class _Planner:
    """Other threads compile each plan's shaders while it goes on to the next plan."""

    def __init__(self, builder: Builder, plans: PlanCache, ranges: SizeRanges, on_shader: OnShader) -> None:
        self.unloaded: list[_Unloaded] = []
        self.has_graph_break = False
        self._builder, self._plans, self._ranges, self._on_shader = builder, plans, ranges, on_shader

    def cover(self, stage: Specializer, advance: Callable[[int], None]) -> None:
        ranges, found = self._ranges, list[tuple[Guards, Mapping[str, Feed]]]()
        for place, name in ranges.changing_places():
            stage.expect_changes([place], name)
        # Classes of sizes grow by a factor, so a size counts for the bar by its reciprocal.
        whole = math.prod(_share(np.array([each])) for each in ranges.ranges.values())
        done, shown = 0.0, 0
        for left in ranges.combinations():
            tried = 0
            while left.shape[1]:
                if tried == len(found):
                    self._require_few_plans([guards for guards, _ in found])
                    found.append(self._plan(stage, [int(size) for size in left[:, 0]]))
                is_covered = _holds_where(*found[tried], ranges.shapes_at(left), left.shape[1])
                done += _share(left[:, is_covered]) / whole
                advance(-shown + (shown := round(done * _BAR_STEPS)))
                left, tried = left[:, ~is_covered], tried + 1

    def _plan(self, stage: Specializer, sizes: list[int]) -> tuple[Guards, Mapping[str, Feed]]:
        feeds = self._ranges.feeds_at(sizes)
        try:
            guards = self._guards_of_plan(stage, feeds)
        except (InputError, ModelError, LimitError) as error:
            self._require_values(stage)
            named = ", ".join(f"{name}={size}" for name, size in zip(self._ranges.ranges, sizes, strict=True))
            raise type(error)(f"cannot warm up{named and ' for '}{named}: {error}") from error
        self._require_values(stage)
        for name, is_on_host in guards.on_host.items():  # a large batch has another plan as a Tensor
            array = np.asarray(feeds[name])
            moved = uploaded(self._builder.device, array) if is_on_host else array
            self._guards_of_plan(stage, feeds | {name: moved})
        return guards, feeds

    def _guards_of_plan(self, stage: Specializer, feeds: Mapping[str, Feed]) -> Guards:
        if bound := self._plans.fitting(stage, feeds):
            self._plans.pin(bound.loaded)
            self.has_graph_break |= bool(bound.loaded.successors)
            return bound.loaded.guards
        executable, later = self._builder.executable(stage, feeds)
        for dispatch in executable.plan.dispatches:
            self._on_shader(dispatch.kernel, dispatch.source, dispatch.layout)
        self.unloaded.append(_Unloaded(stage, executable, later, feeds))
        self.has_graph_break |= bool(executable.graph_break and executable.graph_break.stages)
        return executable.guards

    def _require_values(self, stage: Specializer) -> None:
        if unknown := sorted(name for name in stage.deciding if not self._ranges.has_values(name)):
            raise InputError(
                f"the values of input {unknown[0]!r} decide a shape or a branch, so warm_up needs example "
                "inputs, and one size for each dimension of that input"
            )

    def _require_few_plans(self, found: Sequence[Guards]) -> None:
        """Before one more is built."""
        for name, sizes in self._ranges.ranges.items():
            places = [place for place, dim in self._ranges.changing_places() if dim == name]
            fixed = sum(any(_is_fixed(guards, *place) for place in places) for guards in found)
            if fixed >= _MAX_PLANS_FOR_ONE_SIZE and len(sizes) > _MAX_PLANS:
                raise LimitError(
                    f"this model takes a plan for each {name}, at least among the largest in the range, and "
                    f"warm_up builds {_MAX_PLANS} at most. Narrow the range, or pass one with a step"
                )
        if len(found) >= _MAX_PLANS:
            raise LimitError(
                f"these sizes take more than the {_MAX_PLANS} plans that warm_up builds at most. "
                "Narrow the ranges, or pass one with a step"
            )


def _is_fixed(guards: Guards, name: str, axis: int) -> bool:
    """Whether the plan pins a size that was symbolic."""
    dim = guards.types[name][1][axis]
    return any(x.relation == "==" and isinstance(x.expr - dim, int) for x in guards.relations)


def _holds_where(
    guards: Guards, feeds: Mapping[str, Feed], shapes: Mapping[str, Sequence[Any]], count: int
) -> Array:
    """`Guards.sizes_for`, for inputs like `feeds` with each of `count` shapes. Sizes in those are arrays."""
    pairs = [
        pair for name, (_, dims) in guards.types.items() for pair in zip(dims, shapes[name], strict=True)
    ]
    for name, value in guards.values.items():
        if value.dtype == object:
            pairs += zip(value.flat, np.asarray(feeds[name]).ravel().tolist(), strict=True)
    holds, sizes = np.ones(count, bool), dict[str, Any]()
    for dim, size in pairs:
        holds &= (sizes.setdefault(str(dim), size) if isinstance(dim, Expr) else dim) == size
    with np.errstate(all="ignore"):  # where an early guard fails, a later one may divide by zero
        for relation in guards.relations:
            holds &= relation.holds_where(sizes)
    return holds


def _share(combinations: Array) -> float:
    return float(np.sum(1 / np.prod(combinations + 1.0, axis=0)))
