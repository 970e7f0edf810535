"""Compiles a model to the one plan that a browser will replay, or says why one plan is not enough."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tinyinfer.compiler import CompileOptions, Executable
from tinyinfer.engine import require_nodes
from tinyinfer.errors import LimitError, UnsupportedError
from tinyinfer.gpu.turns import turn_table
from tinyinfer.inputs.samples import SampleInputs, Shapes, sample_inputs
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.expr import evaluate
from tinyinfer.ir.model import Model
from tinyinfer.ir.stages import GraphBreak
from tinyinfer.ir.types import Array
from tinyinfer.plan import MAX_EXIT_TURNS


@dataclass(frozen=True)
class FrozenModel:
    """A model with every size settled."""

    model: Model
    sample: SampleInputs
    executable: Executable
    options: CompileOptions  # its default target is what every browser offers

    @property
    def fixed(self) -> dict[str, Array]:
        """The inputs whose values decide shapes. The plan holds for no others, so they become constants."""
        return self.executable.guards.values

    @property
    def inputs(self) -> dict[str, Array]:
        """The other inputs. Only their types and shapes count."""
        return {name: feed for name, feed in self.sample.feeds.items() if name not in self.fixed}

    def constants(self) -> Iterator[tuple[int, Array]]:
        """Each buffer that is filled once, by number, with its contents. They are worked out one by one."""
        for number, buffer in enumerate(self.executable.plan.buffers):
            if buffer.role == "weight":
                yield number, np.asarray(value_of(self.executable.weights[buffer.name]))
            elif buffer.role == "turns":
                yield number, turn_table(max(evaluate(size, {}) for size in buffer.sizes))
            elif buffer.role == "input" and buffer.name in self.fixed:
                yield number, self.fixed[buffer.name]


def freeze(model: Model, given: Mapping[str, Array], shapes: Shapes, options: CompileOptions) -> FrozenModel:
    require_nodes(model, options.keep_fp32)
    sample = sample_inputs(model, given, shapes)
    executable = sample.specialized.compile(options)
    if graph_break := executable.graph_break:
        raise UnsupportedError(f"cannot export this model: {_reason_for(graph_break, sample)}")
    for repeat in executable.plan.repeats:
        if repeat.exit and evaluate(repeat.trips, {}) > MAX_EXIT_TURNS:
            raise UnsupportedError(
                f"cannot export this model: node {repeat.exit.node!r} (Loop) ends on a condition. An export "
                f"lists all the turns that it may take, so it needs a count of at most {MAX_EXIT_TURNS:,}"
            )
    for kind, parts in {"input": executable.plan.input_parts, "output": executable.plan.output_parts}.items():
        if part := next(iter(parts.values()), None):
            raise LimitError(
                f"cannot export this model: {kind} {part.whole!r}, {list(part.shape)}, is too large; "
                f"a browser may bind at most {options.target.max_binding_bytes:,} bytes at once"
            )
    return FrozenModel(model, sample, executable, options)


def _reason_for(graph_break: GraphBreak, sample: SampleInputs) -> str:
    if graph_break.loop:
        loop, _ = graph_break.loop
        if (count := graph_break.passed.get(loop.trips)) in sample.made_up:
            return (
                f"input {count!r} is the count of node {loop.name!r} ({loop.kind}), "
                f"so it must be given, as in -i {count}=FILE"
            )
        return (
            f"node {loop.name!r} ({loop.kind}) is a loop whose turns or shapes are not fixed, "
            "and an export is one fixed list of kernels"
        )
    assert graph_break.following
    item = sample.specialized.stages[graph_break.following.id].block[0]
    decided = "the branch taken at" if item.kind == "If" else "the shape of the result of"
    return f"{decided} node {item.name!r} ({item.kind}) depends on the data, and an export's shapes are fixed"
