"""Lets the GPU start on the first samples of a large batch while the host still uploads the others.

The *head* of the network, as many kernels as last about as long as the upload, runs once for each *part* of
the batch. The rest runs on the whole batch, which fills the GPU better.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tinyinfer import kernels
from tinyinfer.compiler.fusion import Fused, members
from tinyinfer.compiler.memory import byte_size
from tinyinfer.compiler.regions import Box, intersection, whole, with_axis
from tinyinfer.compiler.tiles import Tiled, Tiler, regions_read
from tinyinfer.ir import ops
from tinyinfer.ir.dims import hint, is_static
from tinyinfer.ir.expr import evaluate
from tinyinfer.ir.graph import Graph, Node, topological
from tinyinfer.kernels.products import as_product
from tinyinfer.plan import Target

_MAX_PARTS = 4
_MIN_PART_BYTES = 1 << 20
_MAX_SHARE_OF_TIME = 0.95  # that the batch may take in parts, of what it takes whole

# Rough rates of an H100. They only size the head, and a wrong size costs little either way.
_UPLOAD_BYTES_PER_US = 2e4
_CORE_BYTES_PER_US = 1.5e4
_CORE_FLOPS_PER_US = 2.7e5
_CORE_MATRIX_FLOPS_PER_US = 1.4e6
_DISPATCH_US = 8  # to fill the GPU and to drain it


class Batch(NamedTuple):
    """An input whose first axis may be cut, and the sample at which each part begins and the last ends."""

    name: str
    input: Node
    bounds: list[int]

    def parts(self, node: Node, axis: int) -> list[Box]:
        """Where they lie in `node`, which holds all samples in order along `axis`."""
        each = hint(node.shape[axis]) // self.bounds[-1]
        spans = (range(first * each, end * each) for first, end in itertools.pairwise(self.bounds))
        return [with_axis(whole(node), axis, span) for span in spans]


def large_batch(graph: Graph) -> Batch | None:
    """The largest input, if it is worth uploading in parts."""
    sizes = {name: hint(byte_size(x, x.dtype)) for name, x in graph.inputs.items() if x.rank}
    if not sizes or any(isinstance(node.op, ops.Update) for node in graph.nodes):
        return None
    largest = graph.inputs[name := max(sizes, key=sizes.__getitem__)]
    samples = hint(largest.shape[0])
    parts = min(_MAX_PARTS, samples, sizes[name] // _MIN_PART_BYTES)
    if parts < 2 or not all(is_static(node.shape) for node in (largest, *graph.nodes)):
        return None
    return Batch(name, largest, [samples * part // parts for part in range(parts + 1)])


def split_head(fused: Fused, batch: Batch, target: Target) -> Tiled | None:
    """None if no head would make it faster."""
    axes = _sample_axes(fused, batch)
    separable = [group for group in fused.groups if group.root in axes]
    times = list(_times_by_head(separable, fused, batch, target))
    if min(times) > _MAX_SHARE_OF_TIME * times[0]:
        return None
    head, tiler = {group.root for group in separable[: times.index(min(times))]}, Tiler(fused)
    tiler.cut_input(batch.input, batch.parts(batch.input, 0))
    for group in fused.groups:
        if group.root in head:
            tiler.cut(group, batch.parts(group.root, axes[group.root]))
            tiler.join(group.root, axes[group.root])
        else:
            tiler.keep(group)
    return tiler.result()


def in_upload_order(fused: Fused, parts: Sequence[str]) -> Fused:
    """Each group runs as soon as the last of the parts that it depends on is there."""
    last = {fused.inputs[name]: number for number, name in enumerate(parts)}
    for node in topological(fused.outputs.values()):
        last.setdefault(node, max((last[x] for x in node.inputs), default=0))
    return replace(fused, groups=sorted(fused.groups, key=lambda group: last[group.root]))


def _sample_axes(fused: Fused, batch: Batch) -> dict[Node, int]:
    """The values made of `batch` in which no samples have met yet, and the axis along which those lie."""
    axes, of_batch = {batch.input: 0}, {batch.input}

    def is_made_of_its_own_samples(group: kernels.Group, part: Box, number: int) -> bool:
        """A part that reads none may be a weight or another value, which no kernel writes into the join."""
        reads = [(x, read) for x, read in regions_read(group, part) if x in of_batch or x is group.anchor]
        return bool(reads) and all(
            x in axes and intersection(read, batch.parts(x, axes[x])[number]) == read for x, read in reads
        )

    def keeps_parts_apart(group: kernels.Group, axis: int) -> bool:
        parts = batch.parts(group.root, axis)
        return all(is_made_of_its_own_samples(group, part, number) for number, part in enumerate(parts))

    for group in fused.groups:
        if any(x in of_batch for node in members(group) for x in node.inputs):
            of_batch.add(root := group.root)
            fitting = (n for n, dim in enumerate(root.shape) if dim and dim % batch.bounds[-1] == 0)
            if (axis := next((n for n in fitting if keeps_parts_apart(group, n)), None)) is not None:
                axes[root] = axis
    return axes


def _times_by_head(
    separable: Sequence[kernels.Group], fused: Fused, batch: Batch, target: Target
) -> Iterator[float]:
    """The microseconds of a run whose head is the first none, one, two... of `separable`."""
    parts = len(batch.bounds) - 1
    upload = hint(byte_size(batch.input, batch.input.dtype)) / _UPLOAD_BYTES_PER_US
    work = {group.root: _work_us(group, target) for group in fused.groups}
    dispatch = _DISPATCH_US * target.dispatch_cost
    head, rest = 0.0, dispatch * len(work) + sum(work.values())  # of one part, and of all
    yield upload + rest
    for group in separable:
        head, rest = head + dispatch + work[group.root] / parts, rest - dispatch - work[group.root]
        yield max(upload / parts + parts * head, upload + head) + rest


def _work_us(group: kernels.Group, target: Target) -> float:
    """Kernels that are no product spend their time on memory."""
    moved = {group.root, *(x for node in members(group) for x in node.inputs if x in group.stored)}
    moving = sum(hint(byte_size(x, group.stored[x])) for x in moved) / _CORE_BYTES_PER_US
    is_product = (anchor := group.anchor) and isinstance(anchor.op, ops.Conv | ops.MatMul)
    flops = evaluate(as_product(anchor).flops, {}) if anchor and is_product else 0
    rate = _CORE_MATRIX_FLOPS_PER_US if group.half and target.multiplies_halves else _CORE_FLOPS_PER_US
    return max(flops / rate, moving * target.memory_cost) / target.cores
