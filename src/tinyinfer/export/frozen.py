"""Compiles a model to the one plan that a browser will replay, or says why one plan is not enough."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass

import numpy as np

from tinyinfer.compiler import Compiled, compile_graph
from tinyinfer.engine import require_nodes
from tinyinfer.errors import UnsupportedError
from tinyinfer.inputs.samples import SampleInputs, Shapes, sample_inputs
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.model import Model
from tinyinfer.ir.stages import GraphBreak
from tinyinfer.ir.types import Array
from tinyinfer.plan import Target

EVERY_BROWSER = Target()


@dataclass(frozen=True)
class FrozenModel:
    """A model with every size settled."""

    model: Model
    sample: SampleInputs
    compiled: Compiled
    half: bool

    @property
    def fixed(self) -> dict[str, Array]:
        """The inputs whose values decide shapes. The plan holds for no others, so they become constants."""
        return self.sample.conditions.values

    @property
    def inputs(self) -> dict[str, Array]:
        """The other inputs. Only their types and shapes count."""
        return {name: feed for name, feed in self.sample.feeds.items() if name not in self.fixed}

    def constants(self) -> Iterator[tuple[int, Array]]:
        """Each buffer that is filled once, by number, with its contents. They are worked out one by one."""
        for number, buffer in enumerate(self.compiled.plan.buffers):
            if buffer.role == "weight":
                yield number, np.asarray(value_of(self.compiled.weights[buffer.name]))
            elif buffer.role == "input" and buffer.name in self.fixed:
                yield number, self.fixed[buffer.name]


def freeze(
    model: Model,
    given: Mapping[str, Array],
    shapes: Shapes,
    half: bool = False,
    keep_fp32: Set[str] = frozenset(),
) -> FrozenModel:
    require_nodes(model, keep_fp32)
    sample = sample_inputs(model, given, shapes)
    if sample.conditions.graph_break:
        raise UnsupportedError(f"cannot export this model: {_reason_for(sample.conditions.graph_break)}")
    compiled = compile_graph(sample.graph, EVERY_BROWSER, half=half, keep_fp32=keep_fp32)
    return FrozenModel(model, sample, compiled, half)


def _reason_for(graph_break: GraphBreak) -> str:
    if graph_break.loop:
        loop, _ = graph_break.loop
        return f"node {loop.name!r} ({loop.kind}) is a loop, and an export is one fixed list of kernels"
    assert graph_break.following
    item = graph_break.following.block[0]
    decided = "the branch taken at" if item.kind == "If" else "the shape of the result of"
    return f"{decided} node {item.name!r} ({item.kind}) depends on the data, and an export's shapes are fixed"
