"""Cuts the kernels that write or read a value larger than one binding.

A kernel's result is halved, and halved again, until each tile and all that it reads are small. Halving gives
neighbouring layers the same borders, whatever their channels and strides.
"""

from __future__ import annotations

from collections.abc import Iterator

from tinyinfer.compiler.fusion import Fused, members
from tinyinfer.compiler.memory import byte_size, too_large
from tinyinfer.compiler.packed import operand_bytes
from tinyinfer.compiler.regions import Box, volume, whole, with_axis
from tinyinfer.compiler.tiles import Tiled, Tiler, regions_read
from tinyinfer.ir.graph import Node
from tinyinfer.kernels import Group
from tinyinfer.plan import Target

# Tiles aim at a third of a binding, since Winograd's convolution holds 2.25 times its operand.
TILES_IN_A_BINDING = 3
_MAX_TILES = 2048  # of one kernel; 2³² floats take 512 under WebGPU's default limits
# What the choice of an axis weighs against the bytes that the halves hold, in bindings.
_COST_OF_A_PIECE = 1 / 8  # each tile of an operand that they read from
_COST_OF_AN_INNER_AXIS = 1 / 16  # outer axes leave long runs in memory


def large_values(fused: Fused, target: Target) -> list[Node]:
    """The inputs and results that no binding holds, and the results of products whose prepared operand none
    holds. For symbolic sizes, guards keep the answer true."""
    stored = fused.groups[0].stored if fused.groups else {}
    values = [*(x for x in fused.inputs.values() if x in stored), *(group.root for group in fused.groups)]
    limit = target.max_binding_bytes
    products = {group.root for group in fused.groups if operand_bytes(group.anchor, group.root.shape) > limit}
    return [x for x in values if x in products or byte_size(x, stored[x]) > limit]


def split_large_values(fused: Fused, target: Target) -> Tiled:
    """Every size must be static. Raises `LimitError` for a value that no cut makes small enough."""
    large = large_values(fused, target)
    tiler = Tiler(fused, uploaded=[x for x in large if x in fused.inputs.values()])
    for group in fused.groups:
        if any(x in large for node in members(group) for x in (node, *node.inputs)):
            tiler.cut(group, _Halving(group, large, tiler, target.max_binding_bytes).tiles())
        else:
            tiler.keep(group)
    return tiler.result(downloaded=large)


class _Halving:
    def __init__(self, group: Group, large: list[Node], tiler: Tiler, limit: int) -> None:
        self._group, self._large, self._tiler, self._limit = group, large, tiler, limit

    def tiles(self) -> list[Box]:
        tiles: list[Box] = []
        waiting = [whole(self._group.root)]
        while waiting:
            held = self._held(box := waiting.pop())
            size = max(size for _, _, size in held)
            if cut := min(self._cuts(box, self._excess(held)), key=self._cost, default=None):
                waiting += reversed(cut[1])
            elif size > self._limit and volume(box) > 1:
                # It may take two cuts to gain anything, as where a matrix meets its own transpose.
                waiting += reversed(_halves(box, max(range(len(box)), key=lambda axis: len(box[axis]))))
            elif size <= self._limit and len(tiles) < _MAX_TILES:
                tiles.append(box)
            else:
                node, _, _ = max(self._held(whole(self._group.root)), key=lambda region: region[2])
                node = node if node in self._large else self._large[0]
                raise too_large(node, self._group.stored[node], self._limit)
        return tiles

    def _held(self, box: Box) -> list[tuple[Node, Box, int]]:
        """The regions in memory that might be too large, with their bytes."""
        group = self._group
        read = [(x, own) for x, own in regions_read(group, box) if x in self._large or x is group.anchor]
        held = [
            (x, own, volume(own) * group.stored.get(x, x.dtype).itemsize)
            for x, own in [*read, (group.root, box)]
        ]
        if prepared := int(operand_bytes(group.anchor, tuple(map(len, box)))):
            held.append((group.root, box, prepared))
        return held

    def _excess(self, held: list[tuple[Node, Box, int]]) -> int:
        return sum(max(size - self._limit // TILES_IN_A_BINDING, 0) for _, _, size in held)

    def _cuts(self, box: Box, excess: int) -> Iterator[tuple[int, list[Box]]]:
        """The axes along which both halves are nearer to fitting, with those halves."""
        for axis, span in enumerate(box):
            if excess and len(span) > 1:
                halves = _halves(box, axis)
                if all(self._excess(self._held(half)) < excess for half in halves):
                    yield axis, halves

    def _cost(self, cut: tuple[int, list[Box]]) -> float:
        axis, halves = cut
        return axis * _COST_OF_AN_INNER_AXIS + sum(
            size / self._limit + self._tiler.tiles_under(x, own) * _COST_OF_A_PIECE
            for half in halves
            for x, own, size in self._held(half)
        )


def _halves(box: Box, axis: int) -> list[Box]:
    middle = len(box[axis]) // 2
    return [with_axis(box, axis, half) for half in (box[axis][:middle], box[axis][middle:])]
