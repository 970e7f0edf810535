"""Gets the executable for a run's inputs, by compiling and tuning it, and loads it onto the device."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tinyinfer import debug
from tinyinfer.compiler import CompileOptions, Executable
from tinyinfer.compiler.printing import plan_lines, shader_lines
from tinyinfer.gpu import Device, DeviceArray, Program
from tinyinfer.gpu.driver import Launch
from tinyinfer.gpu.program import Extents
from tinyinfer.ir.stages import Stage
from tinyinfer.kernels import Choose, Variant
from tinyinfer.plan import Plan
from tinyinfer.runtime import tuning
from tinyinfer.runtime.feeds import Feed
from tinyinfer.runtime.specialization import Specialized, Specializer
from tinyinfer.runtime.verdicts import vet
from tinyinfer.runtime.weights import Weights
from tinyinfer.runtime.widening import Widening
from tinyinfer.runtime.winners import Winners


class Builder:
    """`tune` is whether to time variants that have no winner yet. False also ignores all winners."""

    def __init__(
        self, device: Device, options: CompileOptions, tune: bool | None = False, nodes: Collection[str] = ()
    ) -> None:
        self.device, self.widening = device, Widening(nodes, options.keep_fp32)
        self._options, self._tunes, self._verdict = options, tune, vet(device)
        self._winners = None if tune is False else Winners(device)
        self._weights = Weights(device)

    def executable(
        self, stage: Specializer, feeds: Mapping[str, Feed]
    ) -> tuple[Executable, Mapping[str, Stage]]:
        """And the stages that follow it."""
        options = self._options_for(stage, feeds)
        with debug.timed("lowering"):
            specialized = stage.lower(feeds)
        winners, untuned = self._winners, []

        def choose(site: str, variants: Sequence[Variant]) -> int:
            position = winners.position(site, variants) if winners else None
            if position is None and len(variants) > 1:
                untuned.append(site)
            return options.choose(site, variants) if position is None else position

        executable = self._compile(specialized, replace(options, choose=choose))
        if untuned and self._tunes and winners:
            self._tune(specialized, options, feeds, winners)
            executable = self._compile(specialized, replace(options, choose=winners.choose))
        debug.show(debug.Level.PLANS, "the plan", partial(plan_lines, executable.plan))
        debug.show(debug.Level.WGSL, "its shaders", partial(shader_lines, executable.plan))
        return executable, specialized.stages

    def load(self, executable: Executable, feeds: Mapping[str, Feed]) -> tuple[Program, Extents]:
        with debug.timed("uploading weights and making pipelines"):
            with self.device.compiling(executable.plan.dispatches):
                weights = self._weights.upload(executable.weights)
            program = Program(self.device, executable.plan, weights, self.widening.too_narrow)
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

    def _compile(self, specialized: Specialized, options: CompileOptions) -> Executable:
        self._verdict.require_support(specialized.graph)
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

        def trial(choose: Choose) -> tuple[Plan, list[Launch]]:
            del held[1:]
            program, extents = self.load(self._compile(specialized, replace(options, choose=choose)), feeds)
            held.append(program)
            program.run(extents, arrays)
            return program.plan, program.launches(extents)

        return tuning.tune(self.device, trial, winners, again)
