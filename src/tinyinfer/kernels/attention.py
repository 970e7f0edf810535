"""Attention that never stores its scores: each block of keys updates a running softmax and result.

Where there are too few queries to fill the GPU, workgroups also split the keys, and a second kernel merges
their parts.
"""

from __future__ import annotations

from dataclasses import replace

from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, element_count, expr_of, exprs_of, hint
from tinyinfer.ir.expr import Integer, ceil_div
from tinyinfer.ir.graph import Node, placeholder
from tinyinfer.ir.types import FLOAT32, INT64
from tinyinfer.kernels.attention_choice import variants
from tinyinfer.kernels.attention_tiles import AnyTile, MatrixTile, RegisterTile, Rows, Tile, VectorTile
from tinyinfer.kernels.body import Index
from tinyinfer.kernels.kernel import Choose, Group, Kernel, chosen
from tinyinfer.kernels.scalars import convert, literal
from tinyinfer.kernels.shader import ANYWHERE, Axis, Locate, Shader
from tinyinfer.plan import Target

_TEMPLATES = {
    Tile: "attention",
    RegisterTile: "register_attention",
    MatrixTile: "matrix_attention",
    VectorTile: "vector_attention",
}
# Positions are 32-bit integers in the kernel. A window is cut to this, and a start or length to twice this.
_MAX_REACH = 1 << 29
_MERGE_THREADS, _PARTS_PER_THREAD = 128, 4


def generate(group: Group, anchor: Node, target: Target, choose: Choose) -> list[Kernel]:
    tile, rows = chosen(group, variants(anchor, target, group.half), choose), Rows.of(anchor)
    if tile.splits == 1:
        return [_attend(group, anchor, tile)]
    quads = 1 + -(-int(anchor.shape[-1]) // 4)
    parts = placeholder("parts", FLOAT32, (element_count(rows.heads), rows.count, tile.splits, 4 * quads))
    stored = group.storing(parts)
    return [
        _attend(Group(parts, parts, stored), anchor, tile),
        _merge(replace(group, stored=stored), anchor, tile, parts),
    ]


def _attend(group: Group, anchor: Node, tile: AnyTile) -> Kernel:
    op = anchor.op
    assert isinstance(op, ops.Attention)
    (query, keys, values), extras, rows = anchor.inputs[:3], op.extras_among(anchor.inputs), Rows.of(anchor)
    depth, key_count, width = exprs_of((query.shape[-1], keys.shape[-1], anchor.shape[-1]))

    shader = Shader(group)
    heads = Axis("head", expr_of(element_count(rows.heads)))
    queries, key_rows = Axis("query", expr_of(rows.count), tile.queries), Axis("key", key_count, tile.keys)
    score_axes = [heads, queries, key_rows]
    in_scores: Locate = rows.of_query
    match tile:
        case MatrixTile():
            depths, widths = Axis("octet", depth, tile.depth, filled=True), Axis("part", width, tile.width)
            packed = {"query", "key", "value"} if tile.unit.bits == 16 else set()
        case RegisterTile(members=members):
            depths = Axis("quad", depth, 4 * members * tile.depth_quads, filled=True)
            widths, packed = Axis("quad", width, 4 * members * tile.value_quads), set()
        case VectorTile(members=members):
            depths, widths = Axis("part", depth, 8 * members, filled=True), Axis("part", width, 8 * members)
            packed = {name for name, x in (("key", keys), ("value", values)) if group.moves_halves(x)}
            key_rows = Axis("key", key_count, 4, block=4)  # so that a run's keys are seen to share a page
        case Tile():
            depths, widths = Axis("quad", depth, filled=True), Axis("quad", width, 4 * tile.members)
            packed = set()
            # A quad runs down a cluster's queries.
            score_axes, in_scores = [heads, key_rows, queries], _transposed(rows.of_query)
    for name, x, axes, locate in (
        ("query", query, [heads, queries, depths], rows.of_query),
        ("key", keys, [heads, key_rows, depths], _transposed(rows.of_key)),
        ("value", values, [heads, key_rows, widths], rows.of_key),
    ):
        (shader.half_loader if name in packed else shader.loader)(f"load_{name}", x, axes, locate)
    for name, x in extras.items():
        if name in ("bias", "visible"):
            shader.loader(f"load_{name}", x, score_axes, in_scores)
        elif name != "sinks" or tile.splits == 1:
            shader.loader(f"load_{name}", x, [heads, queries, Axis("quad", 1)], rows.of_query)
    if tile.splits == 1:
        shader.epilogue([heads, queries, widths], rows.of_query)
    else:
        part = Axis("quad", expr_of(group.root.shape[-1]), ANYWHERE)
        shader.epilogue([heads, queries, Axis("split", tile.splits), part], _as_given)
    query_tiles = ceil_div(queries.extent, queries.tile)
    before, after = (None if side is None else min(side, _MAX_REACH) for side in op.reach)
    return shader.kernel(
        _TEMPLATES[type(tile)],
        "attention",
        tile,
        tile.threads,
        heads.extent * query_tiles * tile.splits,
        2 * heads.extent * rows.sharing * expr_of(_visible_pairs(anchor, op)) * (depth + width),
        op=op,
        packed=packed,
        tiles=heads.extent * query_tiles,
        query_tiles=query_tiles,
        query_count=queries.extent,
        key_count=key_count,
        sharing=rows.sharing,
        scale=literal(op.scale, FLOAT32),
        softcap=literal(op.softcap, FLOAT32),
        fill=literal(op.fill, FLOAT32),
        before=before,
        after=after,
        max_position=2 * _MAX_REACH,
        positions={
            name: convert(f"load_{name}(head, query, 0u)[0]", x.dtype, INT64)
            for name, x in extras.items()
            if name in ("starts", "lengths")
        },
        skips=op.reach != (None, None) or "lengths" in extras or tile.splits > 1 or type(tile) is VectorTile,
    )


def _merge(group: Group, anchor: Node, tile: AnyTile, parts: Node) -> Kernel:
    op, rows, shader = anchor.op, Rows.of(anchor), Shader(group)
    assert isinstance(op, ops.Attention)
    head_count, query_count, splits, length = exprs_of(parts.shape)
    heads, queries = Axis("head", head_count, ANYWHERE), Axis("query", query_count)
    shader.loader(
        "load_part", parts, [heads, queries, Axis("split", splits), Axis("quad", length)], _as_given
    )
    if sinks := op.extras_among(anchor.inputs).get("sinks"):
        shader.loader("load_sinks", sinks, [heads, queries, Axis("quad", 1)], rows.of_query)
    shader.epilogue([heads, queries, Axis("quad", expr_of(anchor.shape[-1]))], rows.of_query)
    quads, slices = length // 4 - 1, max(tile.splits // _PARTS_PER_THREAD, 1)
    return shader.kernel(
        "attention_merge",
        "attention_merge",
        tile,
        _MERGE_THREADS,
        ceil_div(head_count * query_count * quads, _MERGE_THREADS // slices),
        2 * expr_of(parts.size),
        op=op,
        query_count=query_count,
        quads=quads,
        slices=slices,
    )


def _transposed(locate: Locate) -> Locate:
    return lambda head, column, row: locate(head, row, column)


def _as_given(*index: Integer) -> Index:
    return index


def _visible_pairs(anchor: Node, op: ops.Attention) -> Dim:
    """Of a query and a key in one head, at most. How many `starts` and `lengths` hide is not known ahead."""
    queries, keys, (before, after) = anchor.shape[-2], anchor.inputs[1].shape[-1], op.reach
    counts = [queries * keys]
    if before is not None and after is not None:
        counts.append(queries * (before + 1 + after))
    if after == 0 and "starts" not in op.extras:
        counts.append(queries * (queries + 1) // 2)
    return min(counts, key=hint)
