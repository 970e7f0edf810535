"""The variants of attention's kernels, and their ranking."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TypeAlias

from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, Shape, element_count, exprs_of, is_one
from tinyinfer.ir.expr import Integer, unravel
from tinyinfer.ir.graph import Node
from tinyinfer.kernels.body import Index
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


@dataclass(frozen=True)
class Tile:
    """A *cluster* of threads shares four queries. Each member scores some of a block's keys, and then sums
    some of the result's columns."""

    clusters: int
    members: int
    keys: int  # in a block
    depth_quads: int  # of a query or key
    value_quads: int
    unrolls: bool = True
    splits: int = 1  # workgroups that share the keys

    # The loops are unrolled this far. Further is no faster, and takes longer to compile.
    @property
    def depth_run(self) -> int:
        return math.gcd(self.depth_quads, 4 if self.unrolls else 1)

    @property
    def key_run(self) -> int:
        return math.gcd(self.keys, 8 if self.unrolls else 2)

    @property
    def threads(self) -> int:
        return self.clusters * self.members

    @property
    def queries(self) -> int:
        return 4 * self.clusters

    @property
    def key_stride(self) -> int:
        return self.depth_quads | 1  # odd, so that a cluster's keys lie in different banks

    @property
    def quads_per_member(self) -> int:
        return -(-self.value_quads // self.members)

    @property
    def block_quads(self) -> int:
        """Keys and values take turns in one array."""
        return self.keys * max(self.key_stride, self.quads_per_member * self.members)

    @property
    def workgroup_bytes(self) -> int:
        return 16 * (self.clusters * (4 * self.depth_quads + self.keys + 1) + self.block_quads + self.threads)

    def __str__(self) -> str:
        return f"{4 * self.clusters} queries x {self.keys} keys, {self.threads} threads{_split(self)}"


@dataclass(frozen=True)
class MatrixTile:
    """For matrix units. Strides are odd, so that a fragment's rows lie in different banks."""

    unit: MatrixUnit
    subgroups: int
    keys: int  # in a block
    depth: int  # of a query or key, in whole fragments
    width: int  # of a value, likewise
    splits: int = 1
    pieces: int = 1  # in which a result passes through the panel; 2 leave room for more queries

    @property
    def threads(self) -> int:
        return self.subgroups * self.unit.threads

    @property
    def queries(self) -> int:
        return self.subgroups * self.unit.side

    @property
    def key_stride(self) -> int:
        return self.depth // 8 | 1

    @property
    def value_stride(self) -> int:
        return self.width // 8 | 1

    @property
    def panel_stride(self) -> int:
        """A row holds a query, and then by turns its scores, its weights and its result."""
        return max(self.depth // 8, self.keys // 4, self.width // self.pieces // 4) | 1

    @property
    def workgroup_bytes(self) -> int:
        return 16 * (self.keys * (self.key_stride + self.value_stride) + self.queries * self.panel_stride + 1)

    @property
    def shares_evenly(self) -> bool:
        """Whether the threads of one query can each take whole quads of values."""
        members, left_over = divmod(self.unit.threads, self.unit.side)
        return not left_over and self.width % (self.pieces * math.lcm(4 * members, self.unit.side)) == 0

    def __str__(self) -> str:
        return f"matrix units, {self.queries} queries x {self.keys} keys{_split(self)}"


@dataclass(frozen=True)
class VectorTile:
    """For a few queries. A *cluster* of threads takes runs of four keys, and each member an octet of each."""

    threads: int
    queries: int
    members: int
    subgroup: int  # see `Target`
    splits: int = 1

    @property
    def clusters(self) -> int:
        return self.threads // self.members

    @property
    def keys(self) -> int:
        return 4 * self.clusters

    @property
    def near_members(self) -> int:
        """How many of a cluster's are sure to be in one subgroup."""
        return min(self.members, self.subgroup)

    @property
    def near_clusters(self) -> int:
        return max(min(self.subgroup, self.threads) // self.members, 1)

    @property
    def exchange_quads(self) -> int:
        scores = self.threads if self.near_members < self.members else 0
        return self.queries * max(scores, self.clusters // self.near_clusters * (2 * self.members + 1))

    @property
    def workgroup_bytes(self) -> int:
        return 16 * (2 * self.members * self.queries + self.exchange_quads)

    def __str__(self) -> str:
        return f"vector, {self.queries} queries x {self.keys} keys, {self.threads} threads{_split(self)}"


AnyTile: TypeAlias = Tile | MatrixTile | VectorTile


def _split(tile: AnyTile) -> str:
    return f", split {tile.splits}" if tile.splits > 1 else ""


@dataclass(frozen=True)
class Rows:
    """The queries as the kernel sees them. Heads that share keys and values count as one, and take turns in
    its rows. A tile then reads those once for all of them, and is filled even by a single position."""

    heads: Shape
    count: Dim
    sharing: int  # heads, and so rows at each position

    @staticmethod
    def of(anchor: Node) -> Rows:
        assert isinstance(anchor.op, ops.Attention)
        heads, queries = anchor.shape[:-2], anchor.shape[-2]
        extras = anchor.op.extras_among(anchor.inputs)
        shared = [*anchor.inputs[1:3], *(extras[name] for name in ("starts", "lengths") if name in extras)]
        if heads and isinstance(heads[-1], int) and all(x.rank < 3 or is_one(x.shape[-3]) for x in shared):
            return Rows((*heads[:-1], 1), queries * heads[-1], heads[-1])
        return Rows(heads, queries, 1)

    def of_key(self, head: Integer, row: Integer, column: Integer) -> Index:
        return (*unravel(head, exprs_of(self.heads)), row, column)

    def of_query(self, head: Integer, row: Integer, column: Integer) -> Index:
        if self.sharing == 1:
            return self.of_key(head, row, column)
        return (*unravel(head, exprs_of(self.heads[:-1])), row % self.sharing, row // self.sharing, column)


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
