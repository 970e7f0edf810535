"""Reads or compiles the executable for a run's inputs, and loads it onto the device."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from tinyinfer import debug
from tinyinfer.compiler import CompileOptions, Executable
from tinyinfer.compiler.printing import plan_lines, shader_lines
from tinyinfer.errors import InputError, LimitError
from tinyinfer.gpu import Device, DeviceArray, Program
from tinyinfer.gpu.driver import Launch
from tinyinfer.gpu.program import Extents
from tinyinfer.ir.guards import Guards
from tinyinfer.ir.model import Model
from tinyinfer.ir.stages import Stage
from tinyinfer.kernels import Choose, Variant
from tinyinfer.plan import MAX_TRIPS, OnShader, Plan
from tinyinfer.runtime import tuning
from tinyinfer.runtime.feeds import Feed
from tinyinfer.runtime.saved_executables import SavedExecutables
from tinyinfer.runtime.specialization import Specialized, Specializer
from tinyinfer.runtime.verdicts import vet
from tinyinfer.runtime.weights import Weights
from tinyinfer.runtime.widening import Widening
from tinyinfer.runtime.winners import Winners


class Builder:
    """`tune` is whether to time variants that have no winner yet. False also ignores all winners."""

    def __init__(
        self,
        device: Device,
        options: CompileOptions,
        tune: bool | None = False,
        model: Model | None = None,
        max_trips: int = MAX_TRIPS,
    ) -> None:
        """Without a `model`, nothing is saved."""
        self.device, self.widening = device, Widening(model.modules if model else (), options.keep_fp32)
        self._options, self._tunes, self._verdict = options, tune, vet(device)
        self._max_trips = max_trips
        self._winners = None if tune is False else Winners(device)
        self._weights = Weights(device, bool(model and model.is_keyed_by_content))
        self._saved = SavedExecutables(model) if model else None

    def executable(
        self, stage: Specializer, feeds: Mapping[str, Feed], on_shader: OnShader | None = None
    ) -> tuple[Executable, Mapping[str, Stage]]:
        """And, unless it is a saved one, the stages that follow it."""
        options, stages = replace(self._options_for(stage, feeds), on_shader=on_shader), dict[str, Stage]()
        settings = (
            options.target,
            options.half,
            options.rounds_factors,
            sorted(options.keep_fp32),
            sorted(self._verdict.failed),
        )
        key = ascii((settings, self._tunes is True, stage.id, stage.input_key(feeds)))
        if not (executable := self._find_saved(key, stage, feeds)):
            with debug.timed("lowering"):
                specialized = stage.lower(feeds)
            executable, sites = self._compile_tuned(specialized, options, feeds)
            if self._saved:
                self._saved.add(key, executable, {site: self._winner_at(site) for site in sites})
            stages.update(specialized.stages)
        debug.show(debug.Level.PLANS, "the plan", partial(plan_lines, executable.plan))
        debug.show(debug.Level.WGSL, "its shaders", partial(shader_lines, executable.plan))
        return executable, stages

    def load(
        self, executable: Executable, feeds: Mapping[str, Feed], max_trips: int | None = None
    ) -> tuple[Program, Extents]:
        with debug.timed("uploading weights and making pipelines"):
            with self.device.compiling(executable.plan.dispatches):
                weights = self._weights.upload(executable.weights)
            program = Program(
                self.device, executable.plan, weights, self.widening.too_narrow, max_trips or self._max_trips
            )
        sizes = executable.guards.sizes_for(feeds)
        assert sizes is not None, "a plan must hold for the inputs it was built for"
        return program, program.extents(sizes)

    def tune_again(self, stage: Specializer, feeds: Mapping[str, Feed]) -> list[tuning.Finding]:
        """Time the variants for these inputs, even if they have winners. Later plans use the result."""
        winners = self._winners or Winners(self.device)
        return self._tune(stage.lower(feeds), self._options_for(stage, feeds), feeds, winners, again=True)

    def _options_for(self, stage: Specializer, feeds: Mapping[str, Feed]) -> CompileOptions:
        return replace(
            self._options,
            target=self.device.target,
            keep_fp32=self.widening.keep_fp32,
            on_host=frozenset(name for name, feed in feeds.items() if not isinstance(feed, DeviceArray)),
            is_later_stage=stage.is_later_stage,
        )

    def _find_saved(self, key: str, stage: Specializer, feeds: Mapping[str, Feed]) -> Executable | None:
        def fits(guards: Guards, winners: Mapping[str, str | None]) -> bool:
            is_tuned_alike = all(self._winner_at(site) == name for site, name in winners.items())
            return is_tuned_alike and stage.adopts(guards, feeds)

        if not self._saved or debug.level() >= debug.Level.GRAPHS:  # only compiling can show those
            return None
        with debug.timed("looking for a saved executable"):
            return self._saved.find(key, fits)

    def _compile_tuned(
        self, specialized: Specialized, options: CompileOptions, feeds: Mapping[str, Feed]
    ) -> tuple[Executable, Collection[str]]:
        """And the sites at which there was a choice."""
        winners, positions = self._winners, dict[str, int | None]()

        def choose(site: str, variants: Sequence[Variant]) -> int:
            position = winners.position(site, variants) if winners else None
            if len(variants) > 1:
                positions[site] = position
            return options.choose(site, variants) if position is None else position

        executable = self._compile(specialized, replace(options, choose=choose))
        if self._tunes and winners and None in positions.values():
            self._tune(specialized, options, feeds, winners)
            executable = self._compile(specialized, replace(options, choose=winners.choose))
        return executable, positions.keys()

    def _winner_at(self, site: str) -> str | None:
        return self._winners.names.get(site) if self._winners else None

    def _compile(self, specialized: Specialized, options: CompileOptions) -> Executable:
        for graph in specialized.graphs:
            self._verdict.require_support(graph)
        executable = specialized.compile(options)
        self.device.counts["plans"] += 1
        return executable

    def _tune(
        self,
        specialized: Specialized,
        options: CompileOptions,
        feeds: Mapping[str, Feed],
        winners: Winners,
        again: bool = False,
    ) -> list[tuning.Finding]:
        arrays = {name: np.asarray(feed) for name, feed in feeds.items()}
        held: list[Program] = []  # the first trial and the latest, which are timed together
        # A run leaves the gate of a loop closed, and the kernels behind it would then take no time.
        open_gate = self.device.store(np.ones(1, np.uint32))

        def trial(choose: Choose) -> tuple[Plan, list[Launch]]:
            del held[1:]
            executable = self._compile(specialized, replace(options, choose=choose))
            program, extents = self.load(executable, feeds, max_trips=1)
            held.append(program)
            # It only fills the buffers. On the zeros of `warm_up` an index may stray, or a loop never end.
            with suppress(InputError, LimitError):
                program.run(extents, arrays)
            return program.plan, program.launches(extents, gate=open_gate)

        return tuning.tune(self.device, trial, winners, again)
