"""Generates kernels once for all groups that differ only in their operands, as a network's layers do."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace

from tinyinfer.ir.dims import exprs_of
from tinyinfer.ir.graph import Node, topological
from tinyinfer.kernels import Group, Kernel
from tinyinfer.kernels.kernel import TURN


class Repeats:
    def __init__(self, generate: Callable[[Group], list[Kernel]]) -> None:
        self._generate = generate
        self._seen: dict[Hashable, tuple[list[Node], list[Kernel]]] = {}

    def kernels_for(self, group: Group) -> list[Kernel]:

        nodes, places = topological([group.root], stop=group.loads), group.stored.places
        numbers = {node: number for number, node in enumerate(nodes)}
        outline = tuple(
            (
                None if group.loads(node) else (repr(node.op), *(numbers[x] for x in node.inputs)),
                node.dtype,
                str(group.stored.get(node)),
                exprs_of(node.shape),
                places[node].outline() if node in places else None,
                group.stored.are_neighbours(node, group.root),
            )
            for node in nodes
        )
        if (seen := self._seen.get((outline, group.half))) is None:
            self._seen[outline, group.half] = (nodes, kernels := self._generate(group))
            return kernels
        own = dict(zip(seen[0], nodes, strict=True)) | {TURN: TURN}
        for kernel in seen[1]:  # what passes between a group's kernels is not in the graph
            own.setdefault(kernel.output, Node(kernel.output.op, (), kernel.output.type))
        return [
            replace(
                kernel,
                output=own[kernel.output],
                inputs=tuple(own[x] for x in kernel.inputs),
                checks=tuple(check._replace(node=check.node and own[check.node]) for check in kernel.checks),
            )
            for kernel in seen[1]
        ]
