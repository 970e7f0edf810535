"""Lets the GPU start on the first samples of a large batch while the host still uploads the others.

The *head* of the network, as many kernels as last about as long as the upload, runs once for each *part* of
the batch. The rest runs on the whole batch, which fills the GPU better.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tinyinfer import kernels
from tinyinfer.compiler.fusion import Fused, members
from tinyinfer.compiler.memory import byte_size
from tinyinfer.compiler.rewriting import with_inputs
from tinyinfer.compiler.slicing import made_of, parts_read
from tinyinfer.ir import ops
from tinyinfer.ir.dims import hint, is_static
from tinyinfer.ir.expr import evaluate
from tinyinfer.ir.graph import Graph, Node, apply, set_origin, topological
from tinyinfer.kernels.products import as_product
from tinyinfer.plan import Target

_MAX_PARTS = 4
_MIN_PART_BYTES = 1 << 20

# Rough rates, in microseconds. They only size the head, and a wrong size costs little either way.
_UPLOADED_BYTES = 2e4
_BYTES_OF_A_CORE, _FLOPS_OF_A_CORE, _MATRIX_FLOPS_OF_A_CORE = 1.5e4, 2.7e5, 1.4e6
_KERNEL = 8  # to fill the GPU and to drain it
_MIN_GAIN = 0.95


class Batch(NamedTuple):
    """An input whose first axis may be cut, and the sample at which each part begins and the last ends."""

    name: str
    input: Node
    bounds: list[int]

    def bytes_before(self, sample: int) -> int:
        return hint(byte_size(self.input, self.input.dtype)) * sample // self.bounds[-1]

    def part(self, node: Node, axis: int, first: int, end: int) -> ops.Slice:
        """Where some samples lie in `node`, which holds them all in order along `axis`."""
        each = hint(node.shape[axis]) // self.bounds[-1]
        return ops.Slice(axis, first * each, (end - first) * each)


class Arrivals(NamedTuple):
    """For each group's root, the byte of an input at which the last part that it depends on ends."""

    input: str
    needed: dict[Node, int]


def large_batch(graph: Graph) -> Batch | None:
    """The largest input, if it is worth uploading in parts."""
    sizes = {name: hint(byte_size(x, x.dtype)) for name, x in graph.inputs.items() if x.rank}
    if not sizes:
        return None
    largest = graph.inputs[name := max(sizes, key=sizes.__getitem__)]
    samples = hint(largest.shape[0])
    parts = min(_MAX_PARTS, samples, sizes[name] // _MIN_PART_BYTES)
    if parts < 2 or not all(is_static(node.shape) for node in (largest, *graph.nodes)):
        return None
    return Batch(name, largest, [samples * part // parts for part in range(parts + 1)])


def split_head(graph: Graph, batch: Batch, fused: Fused, target: Target) -> Graph | None:
    """`fused` is `graph` as it would run in one piece. None if no head would make it faster."""
    axes = _sample_axes(graph, batch)
    separable = [group for group in fused.groups if group.root in axes]
    times = list(_times_by_head(separable, fused, batch, target))
    length = times.index(min(times))
    if times[length] > _MIN_GAIN * times[0]:
        return None
    head = dict.fromkeys(group.root for group in separable[:length])
    inside = [node for node in topological(head, stop=lambda node: node not in axes) if node in axes]
    parts = [_for_samples(inside, axes, batch, *samples) for samples in itertools.pairwise(batch.bounds)]
    rebuilt: dict[Node, Node] = {}
    for node in graph.nodes:
        operands = tuple(rebuilt[x] for x in node.inputs)
        if node in head:
            rebuilt[node] = apply(ops.Join(axes[node]), *(part[node] for part in parts))
        else:
            rebuilt[node] = node if operands == node.inputs else with_inputs(node, operands)
        set_origin(rebuilt[node], node.origin or ())
    return Graph(graph.inputs, {name: rebuilt[node] for name, node in graph.outputs.items()})


def arrivals_of(fused: Fused, batch: Batch) -> Arrivals:
    needed = {batch.input: batch.bounds[-1]}
    for node in topological(fused.outputs.values()):
        match node.op:
            case ops.Slice(0, int(start), int(length), 1) if node.inputs == (batch.input,):
                needed[node] = next(bound for bound in batch.bounds if bound >= start + length)
            case _:
                needed.setdefault(node, max((needed[x] for x in node.inputs), default=batch.bounds[1]))
    return Arrivals(batch.name, {g.root: batch.bytes_before(needed[g.root]) for g in fused.groups})


def _sample_axes(graph: Graph, batch: Batch) -> dict[Node, int]:
    """The nodes made of `batch` in which no samples have met yet, and the axis along which those lie."""
    axes, mixed = {batch.input: 0}, set[Node]()

    def is_sample_axis(node: Node, axis: int) -> bool:
        if hint(node.shape[axis]) % batch.bounds[-1]:
            return False
        reads = parts_read(node, batch.part(node, axis, 1, 2))
        return reads is not None and all(
            x not in axes or read == batch.part(x, axes[x], 1, 2)
            for x, read in zip(node.inputs, reads, strict=True)
        )

    for node in graph.nodes:
        if not mixed.isdisjoint(node.inputs):
            mixed.add(node)
        elif any(x in axes for x in node.inputs):
            if (axis := next((n for n in range(node.rank) if is_sample_axis(node, n)), None)) is None:
                mixed.add(node)
            else:
                axes[node] = axis
    return axes


def _for_samples(
    nodes: Sequence[Node], axes: dict[Node, int], batch: Batch, first: int, end: int
) -> dict[Node, Node]:
    """Each of `nodes`, made of those samples alone."""
    made = {batch.input: apply(batch.part(batch.input, 0, first, end), batch.input)}
    for node in (node for node in nodes if node is not batch.input):
        part = batch.part(node, axes[node], first, end)
        reads = zip(node.inputs, parts_read(node, part) or (), strict=True)
        operands = [made[x] if x in axes else apply(read, x) if read else x for x, read in reads]
        made[node] = made_of(node, part, operands)
        set_origin(made[node], node.origin or ())
    return made


def _times_by_head(
    separable: Sequence[kernels.Group], fused: Fused, batch: Batch, target: Target
) -> Iterator[float]:
    """How long a run takes if its head is the first none, one, two... of `separable`."""
    parts, upload = len(batch.bounds) - 1, batch.bytes_before(batch.bounds[-1]) / _UPLOADED_BYTES
    work = {group.root: _work(group, target) for group in fused.groups}
    head, rest = 0.0, _KERNEL * len(work) + sum(work.values())  # of one part, and of all
    yield upload + rest
    for group in separable:
        head, rest = head + _KERNEL + work[group.root] / parts, rest - _KERNEL - work[group.root]
        yield max(upload / parts + parts * head, upload + head) + rest


def _work(group: kernels.Group, target: Target) -> float:
    moved = {group.root, *(x for node in members(group) for x in node.inputs if x in group.stored)}
    moving = sum(hint(byte_size(x, group.stored[x])) for x in moved) / _BYTES_OF_A_CORE
    rate = _MATRIX_FLOPS_OF_A_CORE if group.half and target.matrix_unit else _FLOPS_OF_A_CORE
    return max(_flops(group) / rate, moving) / target.cores


def _flops(group: kernels.Group) -> int:
    """Of its product, if it has one. Other kernels spend their time on memory."""
    if (anchor := group.anchor) is None or not isinstance(anchor.op, ops.Conv | ops.MatMul):
        return 0
    return evaluate(as_product(anchor).flops, {})  # a plan that is cut has no symbolic sizes
