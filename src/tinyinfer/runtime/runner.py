"""Runs a model on a GPU."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Collection, Container, Mapping, Sequence
from functools import partial

from tinyinfer import debug
from tinyinfer.compiler import CompileOptions
from tinyinfer.errors import InputError, LimitError
from tinyinfer.gpu import Device, DeviceArray
from tinyinfer.gpu.arrays import buffer_of, download_all, uploaded
from tinyinfer.gpu.parts import whole_outputs
from tinyinfer.gpu.status import Call
from tinyinfer.ir.model import Model
from tinyinfer.plan import MAX_TRIPS
from tinyinfer.runtime.builder import Builder
from tinyinfer.runtime.feeds import Feed
from tinyinfer.runtime.kernel_timings import with_timings
from tinyinfer.runtime.plan_cache import BoundPlan, LoadedPlan, PlanCache
from tinyinfer.runtime.size_ranges import SizeRanges
from tinyinfer.runtime.specialization import Specializer
from tinyinfer.runtime.stacks import GpuStack
from tinyinfer.runtime.stages import FirstStages, Outcome, finish
from tinyinfer.runtime.state import ModelState
from tinyinfer.runtime.tuning import Finding
from tinyinfer.runtime.warm_up import warm_up

_STAGES_BETWEEN_WAITS = 256  # a long loop must not queue without bound, or Ctrl-C would not stop it
_MIN_HELD_ELEMENTS = 65  # fewer may be wanted on the host


class Runner:
    """The device's limits replace `options.target`. For `tune`, see `Builder`."""

    def __init__(
        self,
        device: Device,
        model: Model,
        options: CompileOptions,
        tune: bool | None = False,
        max_trips: int = MAX_TRIPS,
        seed: int | None = None,
    ) -> None:
        self.max_trips, self.state, self.state_lock = max_trips, ModelState(model, seed), device
        self._device, self._first_stages = device, FirstStages(model, symbolic=True)
        self._builder = Builder(device, options, tune, model, max_trips)
        self._plans, self._widening = PlanCache(self._builder), self._builder.widening
        self._call, self._stages_run = Call(), 0
        self._has_state, self._may_repeat = bool(model.state), options.half
        self._shows_timings = debug.level() >= debug.Level.TIMINGS

    def run(self, feeds: Mapping[str, Feed], outputs: tuple[str, ...] | None = None) -> list[Feed]:
        """Those outputs, or all: on the device if any input is, and else on the host."""
        work = partial(self._run, feeds, outputs)
        if self._shows_timings:
            work = partial(with_timings, self._device.gpu, work)
        return self._device.locked(work)

    def plan_for(self, feeds: Mapping[str, Feed]) -> BoundPlan:
        """That of the model's first stage, which is mostly all of it."""
        with self._device:
            return self._plans.find(self._first_stages.giving(None), self.state.added_to(feeds))

    def warm_up(self, ranges: SizeRanges, outputs: Sequence[tuple[str, ...] | None]) -> bool:
        """For runs that ask for each of `outputs`. Gives whether any such run has a graph break."""
        stages = list(dict.fromkeys(map(self._first_stages.giving, outputs)))
        work = partial(warm_up, self._builder, self._plans, stages, ranges)
        return self._device.locked(partial(self._widening.retrying, work, self._plans.clear))

    def tune_again(self, feeds: Mapping[str, Feed]) -> list[Finding]:
        with self._device:
            work = partial(
                self._builder.tune_again, self._first_stages.giving(None), self.state.added_to(feeds)
            )
            return self._widening.retrying(work, self._plans.clear)

    def run_stage(self, stage: Specializer, feeds: Mapping[str, Feed], owned: Collection[Feed]) -> Outcome:
        self._stages_run += 1
        if self._stages_run % _STAGES_BETWEEN_WAITS == 0:
            self._device.sync()
        feeds = _on_host(feeds, stage.deciding) if stage.deciding else feeds
        return self._queue(self._plans.find(stage, feeds), feeds, owned)

    def new_stack(self, expected_rows: int) -> GpuStack:
        return GpuStack(self._device, expected_rows)

    def hold(self, value: Feed) -> Feed:
        # Integers stay on the host, where they can be checked as indices.
        if isinstance(value, DeviceArray) or value.dtype.kind != "f" or value.size < _MIN_HELD_ELEMENTS:
            return value
        return value if self._exceeds_a_binding(value) else uploaded(self._device, value)

    def _exceeds_a_binding(self, value: Feed) -> bool:
        return value.nbytes > self._device.target.max_binding_bytes

    def _run(self, given: Mapping[str, Feed], outputs: tuple[str, ...] | None) -> list[Feed]:
        stays_on_device = any(isinstance(feed, DeviceArray) for feed in given.values())
        stage, feeds = self._first_stages.giving(outputs), self.state.added_to(given)
        return self._widening.retrying(
            partial(self._attempt, stage, feeds, stays_on_device), self._plans.clear
        )

    def _attempt(self, stage: Specializer, feeds: Mapping[str, Feed], stays_on_device: bool) -> list[Feed]:
        feeds = _on_host(feeds, stage.deciding) if stage.deciding else feeds
        loaded, extents = bound = self._plans.find(stage, feeds)
        if stays_on_device or self._has_state or loaded.graph_break:
            outputs = self._run_queued(bound, feeds, stays_on_device)
        else:
            loaded.guards.check_trips(self.max_trips, extents.sizes)
            try:
                outputs = loaded.program.run(extents, feeds)  # type: ignore[arg-type, assignment]
            except InputError:
                loaded.guards.check_indices(feeds, extents.sizes)  # it can tell the index's value
                raise
        self._widening.has_untried_plan = False
        return outputs

    def _run_queued(self, bound: BoundPlan, feeds: Mapping[str, Feed], stays_on_device: bool) -> list[Feed]:
        self._call = call = Call()
        stores = self.state.stores_among(feeds)
        # If a run is repeated, its first stage must find the stores as they were before its later ones.
        results = finish(self, self._queue(bound, feeds, stores), feeds, () if self._may_repeat else stores)
        next_state = self.state.take_from(results)
        for name, x in results.items() if stays_on_device else ():
            if not isinstance(x, DeviceArray) and self._exceeds_a_binding(x):
                raise LimitError(
                    f"output {name!r} takes {x.nbytes:,} bytes, and a Tensor on this device holds at "
                    f"most {self._device.target.max_binding_bytes:,}; pass arrays to get it as an array"
                )
        outputs = list((results if stays_on_device else _on_host(results, results)).values())
        # Beside compiling, a wait costs nothing, and it spares most models ever raising `PrecisionError`.
        if self._widening.has_untried_plan or not stays_on_device:
            self._device.raise_faults(buffer_of(x) for x in outputs if isinstance(x, DeviceArray))
            if call.fault:  # of a stage that led to no output
                raise call.fault.error()
        call.thread = threading.current_thread()
        self.state.keep(next_state)
        return outputs

    def _queue(self, bound: BoundPlan, feeds: Mapping[str, Feed], owned: Collection[Feed]) -> Outcome:
        loaded, extents = bound
        loaded.guards.check_indices(feeds, extents.sizes)
        loaded.guards.check_trips(self.max_trips, extents.sizes)
        plan = loaded.program.plan
        if writable := _writable(loaded, feeds, owned) if plan.overwritten else []:
            self.state.note_overwriting(feeds[name] for name in writable)
        queued = (
            loaded.program.queue(extents, feeds, call=self._call, writable=writable) if plan.outputs else []
        )
        results = whole_outputs(dict(zip(plan.outputs, queued, strict=True)), plan.output_parts)
        return Outcome(results, loaded.graph_break, loaded.successors, extents.sizes)


def _writable(loaded: LoadedPlan, feeds: Mapping[str, Feed], owned: Collection[Feed]) -> list[str]:
    """The inputs that the plan overwrites, and that no other input and no later stage needs as they are."""
    passed = loaded.graph_break.passed.values() if loaded.graph_break else ()
    uses, own = Counter(id(feeds[name]) for name in (*feeds, *passed)), set(map(id, owned))
    return [
        name
        for name in loaded.program.plan.overwritten
        if id(feeds[name]) in own and uses[id(feeds[name])] == 1
    ]


def _on_host(values: Mapping[str, Feed], names: Container[str]) -> dict[str, Feed]:
    """`values`, with those that `names` lists brought to the host in one readback."""
    wanted = {name: x for name, x in values.items() if isinstance(x, DeviceArray) and name in names}
    return {**values, **dict(zip(wanted, download_all(list(wanted.values())), strict=True))}
