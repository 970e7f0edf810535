"""Rebuilds a fused graph so that some kernels run once for each *tile*, a box of their result.

A kernel that reads a tiled value gets just the region that it needs, pieced together from the tiles that
hold it. So no element is computed twice, and the number of tiles is not limited by a kernel's bindings.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tinyinfer.compiler.fusion import Fused, members, storage_of
from tinyinfer.compiler.regions import (
    Box,
    bounding_box,
    cropped,
    intersection,
    rule_for,
    shape_of,
    volume,
    whole,
)
from tinyinfer.compiler.rewriting import with_inputs
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import Graph, Node, apply, constant, placeholder, set_origin
from tinyinfer.kernels import Group
from tinyinfer.plan import Part


class Tiled(NamedTuple):
    """A graph, and those of its inputs and outputs that are parts of the model's."""

    graph: Graph
    input_parts: dict[str, Part]
    output_parts: dict[str, Part]


def regions_read(group: Group, box: Box) -> list[tuple[Node, Box]]:
    """What `group` needs in memory to make `box` of its root, apart from that: regions of stored values, and
    of its anchor if that has to make more than the box."""
    found, asked = [], [(group.root, box)]
    for node, wanted in asked:
        if group.loads(node):
            found.append((node, wanted))
            continue
        rule = rule_for(node, wanted)
        if node is group.anchor and rule.box != wanted:
            found.append((node, rule.box))
        for read in rule.operands(node):
            if all(read[1]) and read not in asked:
                asked.append(read)
    return _merged(found)


def _merged(regions: list[tuple[Node, Box]]) -> list[tuple[Node, Box]]:
    """Those that mostly overlap, as the taps of a filter do, become one."""
    merged: list[tuple[Node, Box]] = []
    for node, box in regions:
        for number, (other, held) in enumerate(merged):
            if other is node and 2 * volume(intersection(box, held)) > volume(bounding_box(box, held)):
                merged[number] = node, bounding_box(box, held)
                break
        else:
            merged.append((node, box))
    return merged


class Tiler:
    """Pass each group, in order, to `cut` or to `keep`.

    Each region that is read of an `uploaded` input, halo included, becomes an input of its own.
    """

    def __init__(self, fused: Fused, uploaded: Iterable[Node] = ()) -> None:
        self._fused, self._inputs = fused, dict(fused.inputs)
        self._stored = fused.groups[0].stored
        self._tiles: dict[Node, dict[Box, Node]] = {}
        self._uploaded: dict[Node, dict[Box, Node]] = {node: {} for node in uploaded}
        self._regions: dict[tuple[Node, Box], Node] = {}
        self._input_parts: dict[str, Part] = {}

    def cut_input(self, node: Node, boxes: Iterable[Box]) -> None:
        self._tiles[node] = {box: self._new_input(node, box) for box in boxes}

    def cut(self, group: Group, boxes: Sequence[Box]) -> None:
        for node, read in (region for box in boxes for region in regions_read(group, box)):
            if node in self._uploaded:  # ahead of the smaller regions inside it
                self._region(node, read)
        self._tiles[group.root] = {box: self._computed(group.root, box) for box in boxes}

    def join(self, node: Node, axis: int) -> None:
        """Have the tiles of `node`, which follow each other along `axis`, written into one buffer."""
        self._regions[node, whole(node)] = joined = apply(ops.Join(axis), *self._tiles[node].values())
        set_origin(joined, node.origin or ())

    def keep(self, group: Group) -> None:
        """It runs once, on whole operands."""
        for node in members(group):
            if (node, whole(node)) not in self._regions:
                made = with_inputs(node, [self._region(x, whole(x)) for x in node.inputs])
                set_origin(made, node.origin or ())
                self._regions[node, whole(node)] = made
        self._tiles[group.root] = {whole(group.root): self._regions[group.root, whole(group.root)]}

    def tiles_under(self, node: Node, box: Box) -> int:
        return sum(all(intersection(box, tile)) for tile in self._tiles.get(node, ()))

    def result(self, downloaded: Sequence[Node] = ()) -> Tiled:
        """The outputs that are stored as one of `downloaded` stay in tiles."""
        outputs, parts = {}, {}
        for name, node in self._fused.outputs.items():
            if (root := storage_of(node)) in downloaded:
                for box, tile in self._tiles[root].items():
                    part = _part(name, node, root, box)
                    outputs[str(part)], parts[str(part)] = tile, part
            else:
                outputs[name] = build.reshape(self._region(root, whole(root)), node.shape)
        return Tiled(Graph(self._inputs, outputs), self._input_parts, parts)

    def _region(self, node: Node, box: Box) -> Node:
        if (node, box) not in self._regions:
            if not all(box):
                made = constant(np.empty(shape_of(box), node.dtype))
            elif node in self._uploaded:
                made = self._from_host(node, box)
            elif node in self._tiles:
                shared = ((intersection(box, held), held, tile) for held, tile in self._tiles[node].items())
                made = _pieced({own: cropped(tile, held, own) for own, held, tile in shared if all(own)})
            elif node in self._stored:
                made = cropped(node, whole(node), box)
            else:
                made = self._computed(node, box)
            set_origin(made, node.origin or ())
            self._regions[node, box] = made
        return self._regions[node, box]

    def _computed(self, node: Node, box: Box) -> Node:
        rule = rule_for(node, box)
        made = cropped(rule.make(*itertools.starmap(self._region, rule.operands(node))), rule.box, box)
        set_origin(made, node.origin or ())
        return made

    def _from_host(self, node: Node, box: Box) -> Node:
        parts = self._uploaded[node]
        held = next((held for held in parts if intersection(held, box) == box), box)
        if held not in parts:
            parts[held] = self._new_input(node, held)
        return cropped(parts[held], held, box)

    def _new_input(self, node: Node, box: Box) -> Node:
        assert isinstance(node.op, ops.Input)
        name = str(part := _part(node.op.name, node, node, box))
        self._inputs[name] = made = placeholder(name, node.dtype, shape_of(box))
        self._input_parts[name], made.origin = part, node.origin or ()
        return made


def _part(name: str, node: Node, stored: Node, box: Box) -> Part:
    bounds = tuple((span.start, span.stop) for span in box)
    return Part(name, shape_of(whole(node)), shape_of(whole(stored)), bounds)


def _pieced(pieces: dict[Box, Node]) -> Node:
    """The boxes fill a larger one, and came from it by straight cuts."""
    if len(pieces) == 1:
        return next(iter(pieces.values()))
    for axis, spans in enumerate(map(set, zip(*pieces, strict=True))):
        edges = {edge for span in spans for edge in (span.start, span.stop)}
        cuts = sorted(edge for edge in edges if not any(span.start < edge < span.stop for span in spans))
        if len(cuts) > 2:
            slabs = (
                {box: piece for box, piece in pieces.items() if start <= box[axis].start < stop}
                for start, stop in itertools.pairwise(cuts)
            )
            return build.concat([_pieced(slab) for slab in slabs], axis)
    raise AssertionError("no straight cut separates the tiles")
