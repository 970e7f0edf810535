"""All that a run of one graph needs. The runtime, the cache folder, the export and `inspect` read it."""

from __future__ import annotations

from dataclasses import dataclass, field

from tinyinfer.ir.graph import Node
from tinyinfer.ir.guards import Guards
from tinyinfer.ir.stages import GraphBreak
from tinyinfer.plan import Plan


@dataclass(frozen=True, eq=False)
class Executable:
    plan: Plan
    # For each weight buffer, by its name, a *recipe*: the primitives that make it from the model's constants.
    weights: dict[str, Node]
    guards: Guards = field(default_factory=Guards)
    graph_break: GraphBreak | None = None
