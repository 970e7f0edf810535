"""Attention that never stores its scores: each block of keys updates a running softmax and result."""

from __future__ import annotations

from collections.abc import Callable

from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, element_count, expr_of, exprs_of, hint
from tinyinfer.ir.expr import ceil_div
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import FLOAT32, INT64
from tinyinfer.kernels.attention_tiles import MatrixTile, Rows, variants
from tinyinfer.kernels.kernel import Choose, Group, Kernel, chosen
from tinyinfer.kernels.scalars import convert, literal
from tinyinfer.kernels.shader import Axis, Locate, Shader
from tinyinfer.plan import Target

# Positions are 32-bit integers in the kernel. A window is cut to this, and a start or length to twice this.
_MAX_REACH = 1 << 29


def generate(group: Group, anchor: Node, target: Target, choose: Choose) -> Kernel:
    op = anchor.op
    assert isinstance(op, ops.Attention)
    tile = chosen(group, variants(anchor, target, group.half), choose)
    (query, keys, values), extras, rows = anchor.inputs[:3], op.extras_among(anchor.inputs), Rows.of(anchor)
    depth, key_count, width = exprs_of((query.shape[-1], keys.shape[-1], anchor.shape[-1]))

    def transposed(locate: Locate) -> Locate:
        return lambda head, column, row: locate(head, row, column)

    shader = Shader(group)
    heads = Axis("head", expr_of(element_count(rows.heads)))
    queries, key_rows = Axis("query", expr_of(rows.count), tile.queries), Axis("key", key_count, tile.keys)
    if isinstance(tile, MatrixTile):
        depths, widths = Axis("octet", depth, tile.depth, filled=True), Axis("part", width, tile.width)
        load: Callable[[str, Node, list[Axis], Locate], None] = shader.half_loader
        score_axes = [heads, queries, key_rows]
        in_scores: Locate = rows.of_query
    else:
        depths, widths = Axis("quad", depth, filled=True), Axis("quad", width, 4 * tile.members)
        load = shader.loader
        # A quad runs down a cluster's queries.
        score_axes, in_scores = [heads, key_rows, queries], transposed(rows.of_query)
    load("load_query", query, [heads, queries, depths], rows.of_query)
    load("load_key", keys, [heads, key_rows, depths], transposed(rows.of_key))
    load("load_value", values, [heads, key_rows, widths], rows.of_key)
    for name, x in extras.items():
        if name in ("bias", "visible"):
            shader.loader(f"load_{name}", x, score_axes, in_scores)
        else:
            shader.loader(f"load_{name}", x, [heads, queries, Axis("quad", 1)], rows.of_query)
    shader.epilogue([heads, queries, widths], rows.of_query)
    query_tiles = ceil_div(queries.extent, queries.tile)
    before, after = (None if side is None else min(side, _MAX_REACH) for side in op.reach)
    return shader.kernel(
        "matrix_attention" if isinstance(tile, MatrixTile) else "attention",
        "attention",
        tile,
        tile.threads,
        heads.extent * query_tiles,
        2 * heads.extent * rows.sharing * expr_of(_visible_pairs(anchor, op)) * (depth + width),
        op=op,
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
        skips=op.reach != (None, None) or "lengths" in extras,
    )


def _visible_pairs(anchor: Node, op: ops.Attention) -> Dim:
    """Of a query and a key in one head, at most. How many `starts` and `lengths` hide is not known ahead."""
    queries, keys, (before, after) = anchor.shape[-2], anchor.inputs[1].shape[-1], op.reach
    counts = [queries * keys]
    if before is not None and after is not None:
        counts.append(queries * (before + 1 + after))
    if after == 0 and "starts" not in op.extras:
        counts.append(queries * (queries + 1) // 2)
    return min(counts, key=hint)
