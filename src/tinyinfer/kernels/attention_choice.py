"""Ranks the variants of attention's kernels."""

from __future__ import annotations

import math
from dataclasses import replace

from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, element_count
from tinyinfer.ir.graph import Node
from tinyinfer.kernels.attention_tiles import AnyTile, MatrixTile, RegisterTile, Rows, Tile, VectorTile
from tinyinfer.kernels.kernel import power_of_two, typical
from tinyinfer.plan import MatrixUnit, Target

_SPAN_BYTES = 16  # of workgroup memory, through which threads agree on the keys to visit
# Clusters, their members, and the keys in a block.
_SHAPES = ((16, 8, 32), (8, 16, 32), (8, 16, 64), (4, 16, 64), (4, 16, 16), (1, 8, 8))
# Bands of queries, the subgroups that share one, and the runs of keys that each of those scores in a block.
_MATRIX_SHAPES = (
    *((6, 2, 1), (4, 2, 1), (4, 1, 2), (4, 1, 1), (3, 1, 2), (6, 1, 2)),
    *((3, 1, 1), (2, 4, 1), (2, 2, 1), (1, 2, 2), (1, 1, 1)),
)
# Microseconds on an H100's matrix units. To refit them, time every shape on several models' attention, and
# minimise the squares of log(estimate / measured time).
_WORKGROUP_LATENCY_US = 3.4  # waiting for the queries and the first keys, and storing the result
_BLOCK_LATENCY_US = 0.34  # the barriers and the softmax of one block of keys
_MULTIPLY_LATENCY_US = 6.7e-6  # one multiplication of a subgroup
_SCORE_US = 2.6e-4  # of a core's throughput, for one score's way through workgroup memory and its softmax
_MIN_QUERIES_PER_CORE = 64  # with fewer the time goes in waiting, once for each block of keys
_MAX_MEMBER_QUADS = 3  # of a query or its result, in one thread's registers
_TILE_OVERHEAD_QUERIES = 16  # reading the keys for one more tile costs about as much as so many queries
_REGISTER_THREADS_PER_CORE = 384  # each takes about 128 registers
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
    if unit := target.unit_for(half):
        ranked += _matrix_tiles(anchor, widths, unit, target)
    ranked += _plain_tiles(anchor, widths, target)
    room = _room(anchor, target)
    fitting = [t for t in ranked if t.workgroup_bytes <= room and t.threads <= target.max_workgroup_threads]
    alike = [tile for tile in fitting if type(tile) is type(fitting[0])]
    # Splits fill the GPU, so the tile may be as tall as is worth filling, which reads the keys least often.
    count = typical(rows.count)
    tall = min(
        alike,
        key=lambda t: (
            math.ceil(count / t.queries) * (t.queries + _TILE_OVERHEAD_QUERIES),
            -t.threads,
            t.keys,
        ),
    )
    best = alike[0] if isinstance(tall, VectorTile) else tall
    return [*(replace(best, splits=n) for n in _split_counts(best, anchor, target)), *fitting]


def _plain_tiles(anchor: Node, widths: list[int], target: Target) -> list[Tile | RegisterTile]:
    quads = [-(-width // 4) for width in widths]
    tiles = [Tile(*shape, quads[0], quads[1], target.unrolls) for shape in _SHAPES]
    in_registers = _register_tiles(quads, target)
    if typical(element_count(anchor.shape[:-1])) < _MIN_QUERIES_PER_CORE * target.cores:
        return [*sorted(tiles, key=lambda tile: -tile.keys), *in_registers]
    # Larger tiles read the keys less often, but a thread has registers for one quad of results.
    tiles.sort(key=lambda tile: tile.quads_per_member > 1 and tile.members < 16)
    count = typical(Rows.of(anchor).count)
    is_faster = any(tile.spacing == 2 and 2 * count > tile.queries for tile in in_registers)
    return [*in_registers, *tiles] if is_faster else [*tiles, *in_registers]


def _register_tiles(quads: list[int], target: Target) -> list[RegisterTile]:
    """None if a cluster does not fit in a subgroup."""
    members = max(power_of_two(-(-max(quads) // _MAX_MEMBER_QUADS), ops.Attention.MAX_WIDTH), 4)
    # Workgroup memory serves two neighbouring lanes at once if they read the same quad.
    spacing = min(target.subgroup // members, 2)
    depth_quads, value_quads = (-(-count // members) for count in quads)
    return [RegisterTile(members, spacing, depth_quads, value_quads, max(2 * members, 16))] if spacing else []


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
    threads = {VectorTile: _VECTOR_THREADS_PER_CORE, RegisterTile: _REGISTER_THREADS_PER_CORE}.get(
        type(tile), 0
    )
    wanted = target.cores * max(threads // tile.threads, 1)
    count = power_of_two(int(min(wanted // workgroups // 2 + 1, blocks)), _MAX_SPLITS)
    return [n for n in (count, 2 * count, count // 2) if 1 < n <= _MAX_SPLITS] if count > 1 else []


def _room(anchor: Node, target: Target) -> int:
    """The bytes of workgroup memory that a tile may take."""
    assert isinstance(anchor.op, ops.Attention)
    return target.max_workgroup_bytes - _SPAN_BYTES * (not {"starts", "lengths"}.isdisjoint(anchor.op.extras))


def _matrix_tiles(anchor: Node, widths: list[int], unit: MatrixUnit, target: Target) -> list[MatrixTile]:
    if unit.threads % unit.side:  # each query needs threads of its own
        return []
    rows = Rows.of(anchor)
    heads, queries, keys = map(typical, (element_count(rows.heads), rows.count, anchor.inputs[1].shape[-1]))

    def estimate(tile: MatrixTile) -> float:
        per_core = math.ceil(heads * math.ceil(queries / tile.queries) / target.cores)
        # The workgroups on a core share as much workgroup memory as one of them may have.
        waves = math.ceil(per_core / max(target.max_workgroup_bytes // tile.workgroup_bytes, 1))
        blocks = math.ceil(keys / tile.keys)
        multiplying = _MULTIPLY_LATENCY_US * unit.side * tile.own_keys * (tile.depth + tile.width)
        waiting = waves * (_WORKGROUP_LATENCY_US + blocks * (_BLOCK_LATENCY_US + multiplying))
        return math.hypot(waiting, per_core * blocks * tile.queries * tile.keys * _SCORE_US)

    return sorted((MatrixTile.of(unit, *shape, *widths) for shape in _MATRIX_SHAPES), key=estimate)
