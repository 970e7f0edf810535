"""Ranks the variants of attention's kernels."""

from __future__ import annotations

import math
from dataclasses import replace

from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, element_count
from tinyinfer.ir.graph import Node
from tinyinfer.kernels.attention_tiles import AnyTile, MatrixTile, Rows, Tile, VectorTile
from tinyinfer.kernels.kernel import power_of_two, typical
from tinyinfer.plan import MatrixUnit, Target

_SPAN_BYTES = 16  # of workgroup memory, through which threads agree on the keys to visit
# Clusters, their members, and the keys in a block.
_SHAPES = ((16, 8, 32), (8, 16, 32), (8, 16, 64), (4, 16, 64), (4, 16, 16), (1, 8, 8))
# Subgroups, and a block's keys for each thread of one.
_MATRIX_SHAPES = ((8, 1), (4, 2), (4, 1), (2, 2), (2, 1), (1, 1))
# Threads, and the most queries.
_VECTOR_SHAPES = ((128, 4), (64, 4), (64, 2))
_MIN_SUBGROUP_FOR_WIDE_TILES = 32  # with smaller ones, 256 threads or more leave too many parts to merge
_MAX_VECTOR_ROWS = (
    8  # with more queries for each key head, it pays to share the keys through workgroup memory
)
_MAX_SPLITS = 64
_VECTOR_THREADS_PER_CORE = 256  # each has eight loads of 16 bytes in flight
_MIN_SPLIT_BLOCKS = 5  # of keys. A workgroup goes through fewer in the time that a second dispatch takes.
_MIN_SPLIT_KEYS = 1024  # the same for the tiles that take many queries, whose parts are large


def variants(anchor: Node, target: Target, half: bool) -> list[AnyTile]:
    widths = [int(width) for width in (anchor.inputs[0].shape[-1], anchor.shape[-1])]
    rows, ranked = Rows.of(anchor), list[AnyTile]()
    if isinstance(rows.count, int) and rows.count <= _MAX_VECTOR_ROWS:
        ranked += _vector_tiles(anchor, max(widths), target)
    if (unit := target.unit_for(half)) and unit.bits == 16:
        ranked += _matrix_tiles(anchor, widths, unit, target)
    depth_quads, value_quads = (-(-width // 4) for width in widths)
    tiles = [Tile(*shape, depth_quads, value_quads, target.unrolls) for shape in _SHAPES]
    if typical(element_count(anchor.shape[:-1])) < 64 * target.cores:
        # With few queries the time goes in waiting, once for each block of keys.
        ranked += sorted(tiles, key=lambda tile: -tile.keys)
    else:  # larger tiles read the keys less often, but a thread has registers for one quad of results
        ranked += sorted(tiles, key=lambda tile: tile.quads_per_member > 1 and tile.members < 16)
    room = _room(anchor, target)
    fitting = [t for t in ranked if t.workgroup_bytes <= room and t.threads <= target.max_workgroup_threads]
    alike = [tile for tile in fitting if type(tile) is type(fitting[0])]
    # Splits fill the GPU, so the tile may be as tall as is worth filling, which reads the keys least often.
    tall = min(alike, key=lambda t: (max(t.queries - 2 * typical(rows.count) + 1, 0), -t.queries, t.keys))
    best = alike[0] if isinstance(tall, VectorTile) else tall
    return [*(replace(best, splits=count) for count in _split_counts(best, anchor, target)), *fitting]


def _vector_tiles(anchor: Node, width: int, target: Target) -> list[VectorTile]:
    """A wide tile comes first where it is enough to keep a core busy, and so saves the merge's dispatch."""
    rows, keys = Rows.of(anchor), anchor.inputs[1].shape[-1]
    heads, count = typical(element_count(rows.heads)), int(rows.count)
    members = max(power_of_two(-(-width // 8), ops.Attention.MAX_WIDTH // 8), 4)

    def tile(threads: int, queries: int) -> VectorTile:
        return VectorTile(threads, math.ceil(count / math.ceil(count / queries)), members, target.subgroup)

    # FXC takes 2 s over four queries, and 0.6 s over two.
    tiles = [tile(threads, queries) for threads, queries in _VECTOR_SHAPES if target.unrolls or queries <= 2]
    if target.subgroup >= _MIN_SUBGROUP_FOR_WIDE_TILES and _blocks(keys, tiles[0]) > 2:
        if heads * count <= target.cores and _blocks(keys, tile(512, 1)) < _MIN_SPLIT_BLOCKS:
            tiles.insert(0, tile(512, 1))
        elif target.cores <= heads * math.ceil(count / 4) < 2 * target.cores:
            tiles.insert(0, tile(256, 4))
    return list(dict.fromkeys(tiles))


def _blocks(keys: Dim, tile: AnyTile) -> float:
    """A cache that grows counts as endless, so that one plan serves all its lengths."""
    return math.ceil(keys / tile.keys) if isinstance(keys, int) else math.inf


def _split_counts(tile: AnyTile, anchor: Node, target: Target) -> list[int]:
    """Into how many parts to split the keys so that all cores have work, the likely fastest first."""
    rows, keys = Rows.of(anchor), anchor.inputs[1].shape[-1]
    if not isinstance(rows.count, int):
        return []
    is_vector, blocks = isinstance(tile, VectorTile), _blocks(keys, tile)
    if blocks < _MIN_SPLIT_BLOCKS if is_vector else blocks * tile.keys < _MIN_SPLIT_KEYS:
        return []
    workgroups = typical(element_count(rows.heads)) * math.ceil(rows.count / tile.queries)
    wanted = target.cores * (max(_VECTOR_THREADS_PER_CORE // tile.threads, 1) if is_vector else 1)
    count = power_of_two(int(min(wanted // workgroups // 2 + 1, blocks)), _MAX_SPLITS)
    return [n for n in (count, 2 * count, count // 2) if 1 < n <= _MAX_SPLITS] if count > 1 else []


def _room(anchor: Node, target: Target) -> int:
    """The bytes of workgroup memory that a tile may take."""
    assert isinstance(anchor.op, ops.Attention)
    return target.max_workgroup_bytes - _SPAN_BYTES * (not {"starts", "lengths"}.isdisjoint(anchor.op.extras))


def _matrix_tiles(anchor: Node, widths: list[int], unit: MatrixUnit, target: Target) -> list[MatrixTile]:
    """The shortest tile that needs only one turn of each core, or else the tallest that is worth filling."""
    rows = Rows.of(anchor)
    heads, queries = typical(element_count(rows.heads)), typical(rows.count)
    # A taller tile reads the keys less often, which saves little on a narrow head.
    tallest = min(2 * queries - 1, 2 * max(widths))

    def rank(tile: MatrixTile) -> tuple[int, ...]:
        if heads * math.ceil(queries / tile.queries) <= target.cores:
            return 0, -tile.keys, tile.queries  # the time goes in waiting, once for each block of keys
        return 1, max(tile.queries - tallest, 0), -tile.queries, tile.keys

    padded = [width + -width % unit.side for width in widths]
    tiles = (MatrixTile(unit, subgroups, keys * unit.threads, *padded) for subgroups, keys in _MATRIX_SHAPES)
    room = _room(anchor, target)
    # Fewer subgroups that do not fit have heads so wide that their threads would run out of registers.
    tiles = (replace(t, pieces=2) if t.workgroup_bytes > room and t.subgroups >= 4 else t for t in tiles)
    return sorted((tile for tile in tiles if tile.shares_evenly), key=rank)
