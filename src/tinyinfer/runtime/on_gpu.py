"""Runs a model on a GPU, keeping its plans and sharing one copy of the weights among them."""

from __future__ import annotations

import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Container, Mapping, Sequence, Set
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from tinyinfer.compiler import Compiled, compile_graph
from tinyinfer.errors import InputError, PrecisionError
from tinyinfer.gpu import GPUContext, Program, Tensor, device_of
from tinyinfer.gpu.driver import Launch
from tinyinfer.gpu.program import Extents
from tinyinfer.gpu.status import Call
from tinyinfer.gpu.tensor import buffer_of, download_all
from tinyinfer.ir.graph import Graph
from tinyinfer.ir.model import Model
from tinyinfer.ir.stages import Stage
from tinyinfer.kernels import Choose, Variant, first_choice
from tinyinfer.plan import Plan
from tinyinfer.runtime import tuning
from tinyinfer.runtime.feeds import Feed
from tinyinfer.runtime.specialization import Conditions, Signature, Specializer, signature_of
from tinyinfer.runtime.stacks import GpuStack
from tinyinfer.runtime.stages import MAX_TRIPS, Outcome, finish
from tinyinfer.runtime.verdicts import vet
from tinyinfer.runtime.weights import Weights
from tinyinfer.runtime.winners import Winners

# Beyond these, the plans that were used longest ago are dropped. The latest always stays.
_MAX_PLANS = 256
_MAX_PLANS_PER_STAGE = 16
_MAX_BYTES_IN_OTHER_PLANS = 512 << 20
_MAX_SIGNATURES = 512
_STAGES_BETWEEN_WAITS = 256  # a long loop must not queue without bound, or Ctrl-C would not stop it
_MIN_HELD_ELEMENTS = 65  # fewer may be wanted on the host
# In one run, after which all is float32. One fault can hide the next, and each takes a compile.
_MAX_WIDENINGS = 6

T = TypeVar("T")


class Ready(NamedTuple):
    """All that a run on inputs of one signature needs."""

    program: Program
    conditions: Conditions
    sizes: dict[str, int]
    extents: Extents


class GpuRunner:
    """`tune` is whether to time variants that have no winner yet. False also ignores all winners."""

    def __init__(
        self,
        context: GPUContext,
        model: Model,
        half: bool = False,
        tune: bool | None = False,
        default: Choose = first_choice,
        max_trips: int = MAX_TRIPS,
        keep_fp32: Set[str] = frozenset(),
    ) -> None:
        self._default, self._keep_fp32 = default, frozenset(keep_fp32)
        self._too_narrow = set(keep_fp32)  # programs add the nodes that half precision has failed
        self._later_angles: set[str] = set()  # the nodes whose angles earlier stages go into
        self._has_untried_plan, self._call = False, Call()
        self._context, self._device, self._half, self._tunes = context, device_of(context), half, tune
        self._verdict = vet(self._device)
        self._winners = None if tune is False else Winners(self._device)
        self._model, self.max_trips, self._stages_run = model, max_trips, 0
        self._specializers: dict[Model | Stage, Specializer] = {model: Specializer(model, symbolic=True)}
        self._weights = Weights(self._device)
        self._programs: OrderedDict[Program, tuple[Model | Stage, Conditions]] = OrderedDict()
        self._by_signature: dict[tuple[Model | Stage, Signature], Ready] = {}

    def run(self, feeds: Mapping[str, Feed]) -> list[Feed]:
        """The outputs, in the model's order: Tensors if any input is one, and else arrays."""
        return self._device.locked(partial(self._widening, self._run, feeds))

    def _widening(self, work: Callable[[Mapping[str, Feed]], T], feeds: Mapping[str, Feed]) -> T:
        """Does `work` again, with float32 wherever half precision failed, until it fails nowhere."""
        for tries in itertools.count(1):
            if len(self._too_narrow) > len(self._keep_fp32):
                if not self._later_angles.isdisjoint(self._too_narrow):
                    self._too_narrow.update(self._model.modules)
                self._by_signature.clear()
                self._programs.clear()
                self._keep_fp32 = frozenset(self._too_narrow)
            try:
                return work(feeds)
            except PrecisionError:
                if len(self._too_narrow) == len(self._keep_fp32):  # it is another engine's
                    raise
            if tries == _MAX_WIDENINGS:
                self._too_narrow.update(self._model.modules)
        raise AssertionError

    def _run(self, feeds: Mapping[str, Feed]) -> list[Feed]:
        wants_tensors = any(isinstance(feed, Tensor) for feed in feeds.values())
        feeds = self._with_deciding_values(self._model, feeds)
        ready = self.ready_for(feeds)
        if not wants_tensors and not ready.conditions.graph_break:
            try:
                outputs = list[Feed](ready.program.run(ready.extents, feeds))  # type: ignore[arg-type]
            except InputError:
                ready.conditions.check_indices(feeds, ready.sizes)  # it can tell the index's value
                raise
        else:
            self._call = call = Call()
            results = finish(self, self._queue(ready, feeds), feeds)
            outputs = list((results if wants_tensors else _on_host(results, results)).values())
            # Beside compiling, a wait costs nothing, and it spares most models ever raising `PrecisionError`.
            if self._has_untried_plan or not wants_tensors:
                self._device.raise_faults(buffer_of(x) for x in outputs if isinstance(x, Tensor))
                if call.fault:  # of a stage that led to no output
                    raise call.fault.error()
            call.thread = threading.current_thread()
        self._has_untried_plan = False
        return outputs

    def run_stage(self, stage: Stage, feeds: Mapping[str, Feed]) -> Outcome:
        self._stages_run += 1
        if self._stages_run % _STAGES_BETWEEN_WAITS == 0:
            self._device.sync()
        feeds = self._with_deciding_values(stage, feeds)
        return self._queue(self.ready_for(feeds, stage), feeds)

    def new_stack(self, expected_rows: int) -> GpuStack:
        return GpuStack(self._context, expected_rows)

    def hold(self, value: Feed) -> Feed:
        # Integers stay on the host, where they can be checked as indices.
        is_worth_it = (
            not isinstance(value, Tensor) and value.dtype.kind == "f" and value.size >= _MIN_HELD_ELEMENTS
        )
        return Tensor.from_array(self._context, value) if is_worth_it else value

    def tune_again(self, feeds: Mapping[str, Feed]) -> list[tuning.Finding]:
        """Time the variants for these inputs, even if they have winners. Later plans use the result."""

        def tune(feeds: Mapping[str, Feed]) -> list[tuning.Finding]:
            graph, conditions = self._specializers[self._model].lower(feeds)
            return self._tune(graph, conditions, feeds, self._winners or Winners(self._device), again=True)

        with self._device:
            return self._widening(tune, feeds)

    def ready_for(self, feeds: Mapping[str, Feed], later: Stage | None = None) -> Ready:
        """For the model's first stage, which is mostly all of it, or for a `later` one."""
        stage = later or self._model
        key = (stage, signature_of(feeds))
        ready = self._by_signature.get(key)
        if (
            ready is None
            or ready.program not in self._programs  # Ctrl-C came while it was being dropped
            or (ready.conditions.values and ready.conditions.sizes_for(feeds) != ready.sizes)
        ):
            ready = self._find(stage, feeds) or self._build(stage, feeds)
            if len(self._by_signature) >= _MAX_SIGNATURES:
                del self._by_signature[next(iter(self._by_signature))]
            self._by_signature[key] = ready
        self._programs.move_to_end(ready.program)
        return ready

    def _with_deciding_values(self, stage: Model | Stage, feeds: Mapping[str, Feed]) -> Mapping[str, Feed]:
        """Reads back, once, the Tensors whose values decide which plan runs."""
        if not (specializer := self._specializers.get(stage)) or not specializer.deciding:
            return feeds
        return _on_host(feeds, specializer.deciding)

    def _queue(self, ready: Ready, feeds: Mapping[str, Feed]) -> Outcome:
        ready.conditions.check_indices(feeds, ready.sizes)
        names = ready.program.plan.outputs
        results = ready.program.queue(ready.extents, feeds, call=self._call) if names else []
        return Outcome(dict(zip(names, results, strict=True)), ready.conditions.graph_break, ready.sizes)

    def _find(self, stage: Model | Stage, feeds: Mapping[str, Feed]) -> Ready | None:
        for program, (owner, conditions) in self._programs.items():
            if owner is stage and (sizes := conditions.sizes_for(feeds)) is not None:
                return Ready(program, conditions, sizes, program.extents(sizes))
        return None

    def _build(self, stage: Model | Stage, feeds: Mapping[str, Feed]) -> Ready:
        specializer = self._specializers.setdefault(stage, Specializer(stage, symbolic=True))
        graph, conditions = specializer.lower(feeds)
        winners, untuned = self._winners, []

        def choose(site: str, variants: Sequence[Variant]) -> int:
            position = winners.position(site, variants) if winners else None
            if position is None and len(variants) > 1:
                untuned.append(site)
            return self._default(site, variants) if position is None else position

        compiled = self._compile(graph, conditions, choose, feeds)
        if untuned and self._tunes and winners:
            self._tune(graph, conditions, feeds, winners)
            compiled = self._compile(graph, conditions, winners.choose, feeds)
        if compiled.batch:  # one that is cut for its upload would run slower as a Tensor
            conditions.on_host[compiled.batch] = not isinstance(feeds[compiled.batch], Tensor)
        ready = self._realize(compiled, conditions, feeds)
        self._make_room(stage)
        self._device.collect()
        for check in compiled.plan.checks.values():
            self._has_untried_plan |= check.kind != "index"
            if check.kind == "angle" and conditions.is_later_stage:
                self._later_angles.update(check.nodes)
        self._programs[ready.program] = (stage, conditions)
        return ready

    def _compile(
        self, graph: Graph, conditions: Conditions, choose: Choose, feeds: Mapping[str, Feed]
    ) -> Compiled:
        self._verdict.require_support(graph)
        on_host = [name for name, feed in feeds.items() if not isinstance(feed, Tensor)]
        return compile_graph(
            graph,
            self._device.target,
            choose,
            self._half,
            self._keep_fp32,
            on_host,
            conditions.is_later_stage,
        )

    def _realize(self, compiled: Compiled, conditions: Conditions, feeds: Mapping[str, Feed]) -> Ready:
        with self._device.compiling(compiled.plan.dispatches):
            weights = self._weights.upload(compiled.weights)
        program = Program(self._context, compiled.plan, weights, self._too_narrow)
        sizes = conditions.sizes_for(feeds)
        assert sizes is not None, "a plan must hold for the inputs it was built for"
        return Ready(program, conditions, sizes, program.extents(sizes))

    def _tune(
        self,
        graph: Graph,
        conditions: Conditions,
        feeds: Mapping[str, Feed],
        winners: Winners,
        again: bool = False,
    ) -> list[tuning.Finding]:
        arrays = {name: np.asarray(feed) for name, feed in feeds.items()}
        held: list[Ready] = []  # the first trial and the latest, which are timed together

        def trial(choose: Choose) -> tuple[Plan, list[Launch]]:
            del held[1:]
            held.append(
                ready := self._realize(self._compile(graph, conditions, choose, feeds), conditions, feeds)
            )
            ready.program.run(ready.extents, arrays)
            return ready.program.plan, ready.program.launches(ready.extents)

        return tuning.tune(self._device, trial, winners, again)

    def _make_room(self, stage: Model | Stage) -> None:
        programs = self._programs
        own = [program for program, (owner, _) in programs.items() if owner is stage]
        if len(own) >= _MAX_PLANS_PER_STAGE:
            del programs[own[0]]
        # A run needs the latest plan of each stage, so memory is only taken from the others.
        latest = {owner: program for program, (owner, _) in programs.items() if owner is not stage}
        others = [program for program, (owner, _) in programs.items() if latest.get(owner) is not program]
        while sum(program.own_bytes for program in others) > _MAX_BYTES_IN_OTHER_PLANS:
            del programs[others.pop(0)]
        if len(programs) >= _MAX_PLANS:
            programs.popitem(last=False)
        in_use = {self._model, stage, *(owner for owner, _ in programs.values())}
        self._specializers = {owner: found for owner, found in self._specializers.items() if owner in in_use}
        self._by_signature = {
            key: ready for key, ready in self._by_signature.items() if ready.program in programs
        }


def _on_host(values: Mapping[str, Feed], names: Container[str]) -> dict[str, Feed]:
    """`values`, with the Tensors of those `names` as arrays."""
    tensors = {name: x for name, x in values.items() if isinstance(x, Tensor) and name in names}
    return {**values, **dict(zip(tensors, download_all(list(tensors.values())), strict=True))}
