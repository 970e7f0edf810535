"""Keeps a model's programs on a device, and finds the one for a run's inputs."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from tinyinfer.compiler import Executable
from tinyinfer.gpu import Program
from tinyinfer.gpu.program import Extents
from tinyinfer.ir.guards import Guards
from tinyinfer.ir.stages import GraphBreak, Stage
from tinyinfer.ir.types import DType
from tinyinfer.runtime.builder import Builder
from tinyinfer.runtime.feeds import Feed
from tinyinfer.runtime.specialization import Specializer

Signature: TypeAlias = tuple[tuple[str, type, DType, tuple[int, ...]], ...]

# Beyond these, the plans that were used longest ago are dropped. Pinned ones stay, and do not count.
_MAX_PLANS = 256
_MAX_PLANS_PER_STAGE = 16
_MAX_BYTES_IN_OTHER_PLANS = 512 << 20  # beyond this they free their buffers, and keep their pipelines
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
        self._pinned: set[Program] = set()

    def find(self, stage: Specializer, feeds: Mapping[str, Feed]) -> BoundPlan:
        """Builds one if none fits."""
        key = (stage, tuple([(name, type(feed), feed.dtype, feed.shape) for name, feed in feeds.items()]))
        bound = self._by_signature.get(key)
        if (
            bound is None
            or bound.loaded.program not in self._plans  # Ctrl-C came while it was being dropped
            or (bound.loaded.guards.values and bound.loaded.guards.sizes_for(feeds) != bound.extents.sizes)
        ):
            bound = self.fitting(stage, feeds) or self._build(stage, feeds)
            if bound.loaded.program is not self._latest(stage):
                self._free_memory(bound.loaded)
            if len(self._by_signature) >= _MAX_SIGNATURES:
                self._by_signature.clear()
            self._by_signature[key] = bound
        self._plans.move_to_end(bound.loaded.program)
        return bound

    def fitting(self, stage: Specializer, feeds: Mapping[str, Feed]) -> BoundPlan | None:
        # The latest first: a decoder has new sizes for each token, and nearly always the last token's plan.
        for loaded in reversed(self._plans.values()):
            if loaded.stage is stage and (sizes := loaded.guards.sizes_for(feeds)) is not None:
                return BoundPlan(loaded, loaded.program.extents(sizes))
        return None

    def add(
        self,
        stage: Specializer,
        executable: Executable,
        stages: Mapping[str, Stage],
        feeds: Mapping[str, Feed],
        pinned: bool = False,
    ) -> BoundPlan:
        guards, graph_break = executable.guards, executable.graph_break
        program, extents = self._builder.load(executable, feeds)
        successors = stage.successors(guards, graph_break, stages, executable.plan.outputs)
        loaded = LoadedPlan(stage, program, guards, graph_break, successors)
        if pinned:
            self.pin(loaded)
        else:
            self._make_room(stage)
        self._free_memory(loaded)
        self._builder.widening.note(executable.plan, stage.is_later_stage or bool(executable.plan.repeats))
        self._plans[program] = loaded
        return BoundPlan(loaded, extents)

    def pin(self, loaded: LoadedPlan) -> None:
        """It then stays until `clear`."""
        self._pinned.add(loaded.program)

    def clear(self) -> None:
        self._by_signature.clear()
        self._plans.clear()
        self._pinned.clear()

    def _build(self, stage: Specializer, feeds: Mapping[str, Feed]) -> BoundPlan:
        with self._builder.device.compiling_ahead() as on_shader:
            return self.add(stage, *self._builder.executable(stage, feeds, on_shader), feeds)

    def _latest(self, stage: Specializer) -> Program | None:
        return next((each.program for each in reversed(self._plans.values()) if each.stage is stage), None)

    def _make_room(self, stage: Specializer) -> None:
        plans = self._plans
        unpinned = [program for program in plans if program not in self._pinned]
        own = [program for program in unpinned if plans[program].stage is stage]
        if len(own) >= _MAX_PLANS_PER_STAGE:
            self._drop(own[0])
        elif len(unpinned) >= _MAX_PLANS:
            self._drop(unpinned[0])

    def _free_memory(self, wanted: LoadedPlan) -> None:
        # A run needs the latest plan of each stage, so memory is only taken from the others.
        latest = {loaded.stage: program for program, loaded in self._plans.items()}
        latest[wanted.stage] = wanted.program
        others = [program for program, loaded in self._plans.items() if latest[loaded.stage] is not program]
        excess = sum(program.own_bytes for program in others) - _MAX_BYTES_IN_OTHER_PLANS
        for program in others:
            if excess > 0:
                excess -= program.own_bytes
                self._forget_signatures(program)  # so that its next run comes here again
                program.free_buffers()
        self._builder.device.collect()

    def _drop(self, program: Program) -> None:
        del self._plans[program]
        self._forget_signatures(program)

    def _forget_signatures(self, program: Program) -> None:
        kept = self._by_signature.items()
        self._by_signature = {key: bound for key, bound in kept if bound.loaded.program is not program}
