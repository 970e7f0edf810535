"""Attention that never stores its scores: each block of keys updates a running softmax and result."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from tinyinfer.ir import ops
from tinyinfer.ir.dims import element_count, expr_of, exprs_of
from tinyinfer.ir.expr import Integer, ceil_div, product, unravel
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import FLOAT32
from tinyinfer.kernels.body import Index
from tinyinfer.kernels.kernel import Choose, Group, Kernel, chosen, typical
from tinyinfer.kernels.scalars import literal
from tinyinfer.kernels.shader import Axis, Locate, Shader
from tinyinfer.plan import MatrixUnit, Target

# The widest head whose smallest tile fits in the workgroup memory that WebGPU promises.
WIDEST_HEAD = 256
_SHAPES = (
    (16, 8, 32),
    (8, 16, 32),
    (8, 16, 64),
    (4, 16, 64),
    (4, 16, 16),
    (1, 8, 8),
)  # clusters, members, keys
# Subgroups, and a block's keys for each thread of one.
_MATRIX_SHAPES = ((8, 1), (4, 2), (4, 1), (2, 2), (2, 1), (1, 1))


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
        return f"{4 * self.clusters} queries x {self.keys} keys, {self.threads} threads"


@dataclass(frozen=True)
class MatrixTile:
    """For matrix units. Strides are odd, so that a fragment's rows lie in different banks."""

    unit: MatrixUnit
    subgroups: int
    keys: int  # in a block
    depth: int  # of a query or key, in whole fragments
    width: int  # of a value, likewise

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
        return max(self.depth // 8, self.keys // 4, self.width // 4) | 1

    @property
    def workgroup_bytes(self) -> int:
        return 16 * (self.keys * (self.key_stride + self.value_stride) + self.queries * self.panel_stride + 1)

    @property
    def shares_evenly(self) -> bool:
        """Whether the threads of one query can each take whole quads of values."""
        members, left_over = divmod(self.unit.threads, self.unit.side)
        return not left_over and self.width % (4 * members) == 0

    def __str__(self) -> str:
        return f"matrix units, {self.queries} queries x {self.keys} keys"


def variants(anchor: Node, target: Target, half: bool) -> list[Tile | MatrixTile]:
    widths = [int(width) for width in (anchor.inputs[0].shape[-1], anchor.shape[-1])]
    ranked: list[Tile | MatrixTile] = []
    if half and (unit := target.matrix_unit):
        ranked += _matrix_tiles(anchor, widths, unit, target)
    depth_quads, value_quads = (-(-width // 4) for width in widths)
    tiles = [Tile(*shape, depth_quads, value_quads, target.unrolls) for shape in _SHAPES]
    if typical(element_count(anchor.shape[:-1])) < 64 * target.cores:
        # With few queries the time goes in waiting, once for each block of keys.
        ranked += sorted(tiles, key=lambda tile: -tile.keys)
    else:  # larger tiles read the keys less often, but a thread has registers for one quad of results
        ranked += sorted(tiles, key=lambda tile: tile.quads_per_member > 1 and tile.members < 16)
    return [
        tile
        for tile in ranked
        if tile.workgroup_bytes <= target.max_workgroup_bytes and tile.threads <= target.max_workgroup_threads
    ]


def _matrix_tiles(anchor: Node, widths: list[int], unit: MatrixUnit, target: Target) -> list[MatrixTile]:
    """The shortest tile that needs only one turn of each core, or else the tallest that is worth filling."""
    heads, queries = typical(element_count(anchor.shape[:-2])), typical(anchor.shape[-2])
    # A taller tile reads the keys less often, which saves little on a narrow head.
    tallest = min(2 * queries - 1, 2 * max(widths))

    def rank(tile: MatrixTile) -> tuple[int, ...]:
        if heads * math.ceil(queries / tile.queries) <= target.cores:
            return 0, -tile.keys, tile.queries  # the time goes in waiting, once for each block of keys
        return 1, max(tile.queries - tallest, 0), -tile.queries, tile.keys

    padded = [width + -width % unit.side for width in widths]
    tiles = (MatrixTile(unit, subgroups, keys * unit.threads, *padded) for subgroups, keys in _MATRIX_SHAPES)
    return sorted((tile for tile in tiles if tile.shares_evenly), key=rank)


def generate(group: Group, anchor: Node, target: Target, choose: Choose) -> Kernel:
    assert isinstance(anchor.op, ops.Attention)
    tile = chosen(group, variants(anchor, target, group.half), choose)
    query, keys, values, *bias = anchor.inputs
    visible = bias.pop() if anchor.op.fill is not None else None
    *head_shape, query_count, width = exprs_of(anchor.shape)
    depth, key_count = expr_of(query.shape[-1]), expr_of(keys.shape[-1])

    def locate(head: Integer, row: Integer, column: Integer) -> Index:
        return (*unravel(head, head_shape), row, column)

    def transposed(head: Integer, column: Integer, row: Integer) -> Index:
        return locate(head, row, column)

    shader = Shader(group)
    heads, queries = Axis("head", product(head_shape)), Axis("query", query_count, tile.queries)
    key_rows = Axis("key", key_count, tile.keys)
    if isinstance(tile, MatrixTile):
        depths, widths = Axis("octet", depth, tile.depth, filled=True), Axis("part", width, tile.width)
        load: Callable[[str, Node, list[Axis], Locate], None] = shader.half_loader
        bias_axes = [heads, queries, key_rows]
        in_bias: Locate = locate
    else:
        depths, widths = Axis("quad", depth, filled=True), Axis("quad", width, 4 * tile.members)
        load = shader.loader
        bias_axes, in_bias = [heads, key_rows, queries], transposed  # a quad runs down a cluster's queries
    load("load_query", query, [heads, queries, depths], locate)
    load("load_key", keys, [heads, key_rows, depths], transposed)
    load("load_value", values, [heads, key_rows, widths], locate)
    if bias:
        shader.loader("load_bias", bias[0], bias_axes, in_bias)
    if visible:
        shader.loader("load_visible", visible, bias_axes, in_bias)
    shader.epilogue([heads, queries, widths], locate)
    query_tiles = ceil_div(query_count, queries.tile)
    return shader.kernel(
        "matrix_attention" if isinstance(tile, MatrixTile) else "attention",
        "attention",
        tile,
        tile.threads,
        heads.extent * query_tiles,
        2 * heads.extent * query_count * key_count * (depth + width),
        query_tiles=query_tiles,
        key_count=key_count,
        scale=literal(anchor.op.scale, FLOAT32),
        has_bias=bool(bias),
        fill="" if anchor.op.fill is None else literal(anchor.op.fill, FLOAT32),
        zero_nan_rows=anchor.op.zero_nan_rows,
    )
