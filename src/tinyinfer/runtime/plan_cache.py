"""Keeps a model's programs on a device, and finds the one for a run's inputs."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from tinyinfer.gpu import Program
from tinyinfer.gpu.program import Extents
from tinyinfer.ir.guards import Guards
from tinyinfer.ir.stages import GraphBreak
from tinyinfer.ir.types import DType
from tinyinfer.runtime.builder import Builder
from tinyinfer.runtime.feeds import Feed
from tinyinfer.runtime.specialization import Specializer

Signature: TypeAlias = tuple[tuple[str, type, DType, tuple[int, ...]], ...]

# Beyond these, the plans that were used longest ago are dropped. The latest always stays.
_MAX_PLANS = 256
_MAX_PLANS_PER_STAGE = 16
_MAX_BYTES_IN_OTHER_PLANS = 512 << 20
_MAX_SIGNATURES = 512


class LoadedPlan(NamedTuple):
    """An executable, with its pipelines and weights on the device."""

    stage: Specializer
    program: Program
    guards: Guards
    graph_break: GraphBreak | None
    successors: dict[str, Specializer]


class BoundPlan(NamedTuple):
    """A plan, with its sizes worked out for the inputs of one signature."""

    loaded: LoadedPlan
    extents: Extents


class PlanCache:
    """Call it with the device locked."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._plans: OrderedDict[Program, LoadedPlan] = OrderedDict()  # the latest used come last
        self._by_signature: dict[tuple[Specializer, Signature], BoundPlan] = {}

    def find(self, stage: Specializer, feeds: Mapping[str, Feed]) -> BoundPlan:
        """Builds one if none fits."""
        key = (stage, tuple([(name, type(feed), feed.dtype, feed.shape) for name, feed in feeds.items()]))
        bound = self._by_signature.get(key)
        if (
            bound is None
            or bound.loaded.program not in self._plans  # Ctrl-C came while it was being dropped
            or (bound.loaded.guards.values and bound.loaded.guards.sizes_for(feeds) != bound.extents.sizes)
        ):
            bound = self._fitting(stage, feeds) or self._add(stage, feeds)
            if len(self._by_signature) >= _MAX_SIGNATURES:
                self._by_signature.clear()
            self._by_signature[key] = bound
        self._plans.move_to_end(bound.loaded.program)
        return bound

    def clear(self) -> None:
        self._by_signature.clear()
        self._plans.clear()

    def _fitting(self, stage: Specializer, feeds: Mapping[str, Feed]) -> BoundPlan | None:
        # The latest first: a decoder has new sizes for each token, and nearly always the last token's plan.
        for loaded in reversed(self._plans.values()):
            if loaded.stage is stage and (sizes := loaded.guards.sizes_for(feeds)) is not None:
                return BoundPlan(loaded, loaded.program.extents(sizes))
        return None

    def _add(self, stage: Specializer, feeds: Mapping[str, Feed]) -> BoundPlan:
        executable, stages = self._builder.executable(stage, feeds)
        guards, graph_break = executable.guards, executable.graph_break
        program, extents = self._builder.load(executable, feeds)
        successors = stage.successors(guards, graph_break, stages)
        loaded = LoadedPlan(stage, program, guards, graph_break, successors)
        self._make_room(stage)
        self._builder.device.collect()
        self._builder.widening.note(executable.plan, stage.is_later_stage)
        self._plans[program] = loaded
        return BoundPlan(loaded, extents)

    def _make_room(self, stage: Specializer) -> None:
        plans = self._plans
        own = [program for program, loaded in plans.items() if loaded.stage is stage]
        if len(own) >= _MAX_PLANS_PER_STAGE:
            del plans[own[0]]
        # A run needs the latest plan of each stage, so memory is only taken from the others.
        latest = {loaded.stage: program for program, loaded in plans.items() if loaded.stage is not stage}
        others = [program for program, loaded in plans.items() if latest.get(loaded.stage) is not program]
        while sum(program.own_bytes for program in others) > _MAX_BYTES_IN_OTHER_PLANS:
            del plans[others.pop(0)]
        if len(plans) >= _MAX_PLANS:
            plans.popitem(last=False)
        self._by_signature = {
            key: bound for key, bound in self._by_signature.items() if bound.loaded.program in plans
        }
