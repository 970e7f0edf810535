"""Attention over heads, which are [batch, head, position, width]."""

from __future__ import annotations

import functools
import math
from typing import Literal, TypeAlias

from tinyinfer.errors import ModelError
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, is_one, same_shape
from tinyinfer.ir.graph import Node, apply, elementwise, sizes
from tinyinfer.ir.types import BOOL, FLOAT16, INT64
from tinyinfer.nn.coordinates import positions

# What attention computes, in order. All but the last are [batch, head, query, key].
Step: TypeAlias = Literal["scores", "capped", "masked", "weights", "result"]


def split_heads(x: Node, heads: Dim) -> Node:
    """From [batch, position, heads * width]."""
    batch, length, width = x.shape
    return build.move_axis(build.reshape(x, (batch, length, heads, width // heads)), 2, 1)


def merge_heads(x: Node) -> Node:
    batch, heads, length, width = x.shape
    return build.reshape(build.move_axis(x, 1, 2), (batch, length, heads * width))


def attention(
    query: Node,
    keys: Node,
    values: Node,
    *,
    scale: float | None = None,
    causal: bool = False,
    window: tuple[int | None, int | None] = (None, None),
    starts: Node | Dim = 0,
    lengths: Node | None = None,
    mask: Node | None = None,
    softcap: float = 0,
    sinks: Node | None = None,
    zero_hidden_rows: bool = False,
    until: Step = "result",
) -> Node:
    """softmax(scale * query x keys) x values. Neighbouring heads of the query share one of the keys and
    values, if those have fewer. `ops.Attention` tells what the keywords do.

    `scale` is 1 / sqrt(width) by default. `starts` and `lengths` have a number for each item of the batch, or
    one for all, and `sinks` one for each head. `mask` broadcasts to the scores: floats are added to them, and
    bools say which are visible. Scores are stored only for an earlier step, or for heads wider than 256.
    """
    heads, shared = query.shape[1], keys.shape[1]
    if heads % shared != 0:
        raise ModelError(f"{int(heads)} query heads cannot share {int(shared)} key heads")
    dtype, group = query.dtype, int(heads // shared)
    fits = max(query.shape[-1], values.shape[-1]) <= ops.Attention.MAX_WIDTH and 0 not in keys.shape
    is_one_kernel = fits and until == "result"
    if values.dtype != dtype and not (is_one_kernel and keys.dtype == values.dtype == FLOAT16):
        query, keys, values = map(build.widened, (query, keys, values))

    extras = {}
    if mask is not None:
        extras["visible" if mask.dtype == BOOL else "bias"] = build.with_rank(mask, 4)
    if not isinstance(starts, Node) and not same_shape([starts], [0]):
        starts = sizes(starts)
    if isinstance(starts, Node) and (causal or window != (None, None)):
        extras["starts"] = build.reshape(starts, (starts.size, 1, 1, 1))
    if lengths is not None:
        extras["lengths"] = build.reshape(lengths, (lengths.size, 1, 1, 1))
    if sinks is not None:
        extras["sinks"] = build.reshape(sinks, (1, heads, 1, 1))
    scale = int(query.shape[-1]) ** -0.5 if scale is None else scale
    op = ops.Attention(scale, tuple(extras), causal, window, softcap, zero_hidden_rows=zero_hidden_rows)

    operands = [query, build.move_axis(keys, -1, -2), values, *extras.values()]
    if group > 1:  # its heads get an axis of their own, along which the keys and values broadcast
        operands = [_grouped(x, 1 if n in (1, 2) else group) for n, x in enumerate(operands)]
    y = apply(op, *operands) if is_one_kernel else _spelled_out(op, operands)[until]
    return build.cast(build.reshape(y, (y.shape[0], heads, *y.shape[-2:])), dtype)


def paged_attention(
    query: Node,
    cache: Node,
    table: Node,
    starts: Node,
    lengths: Node,
    *,
    page_tokens: int,
    scale: float | None = None,
    window: int | None = None,
    softcap: float = 0,
) -> Node:
    """Causal attention to a cache that is kept in pages, and that already holds the queries' own keys.

    `cache` is [slot, head, width], with one position's key heads and then its value heads in each slot.
    `table` [batch, pages] lists each sequence's pages of `page_tokens` slots, and `starts` [batch] has the
    position of its first query. `window` counts the positions that a query sees, with its own.
    All entries of the table must name pages. What lies past a sequence's `lengths` [batch] may be anything,
    and queries there are padding, whose results mean nothing.
    """
    (slots, heads, width), (batch, pages) = cache.shape, table.shape
    whole = build.slice_axis(cache, 0, 0, slots // page_tokens * page_tokens)
    paged = build.reshape(whole, (slots // page_tokens, page_tokens, heads, width))

    def in_order(first_head: Dim) -> Node:
        own = build.gather(build.slice_axis(paged, 2, first_head, heads // 2), table, 0, is_trusted=True)
        return build.move_axis(build.reshape(own, (batch, pages * page_tokens, heads // 2, width)), 2, 1)

    return attention(
        query,
        in_order(0),
        in_order(heads // 2),
        scale=scale,
        causal=True,
        window=(None if window is None else window - 1, None),
        starts=starts,
        lengths=lengths,
        softcap=softcap,
    )


def _grouped(x: Node, group: int) -> Node:
    batch, heads, *rest = x.shape
    return build.reshape(x, (batch, *((1, 1) if is_one(heads) else (heads // group, group)), *rest))


def _spelled_out(op: ops.Attention, operands: list[Node]) -> dict[Step, Node]:
    (query, keys, values), extras = operands[:3], op.extras_among(operands)
    scores = build.matmul(query, keys) * op.scale
    capped = elementwise("tanh", scores / op.softcap) * op.softcap if op.softcap else scores
    masked = capped + build.cast(extras["bias"], capped.dtype) if "bias" in extras else capped

    count, last, (before, after) = keys.shape[-1], scores.rank - 1, op.reach
    place = positions(query.shape[-2], 1) + build.cast(extras.get("starts", sizes(0)), INT64)
    visible = [extras["visible"]] if "visible" in extras else []
    if before is not None:
        visible.append(elementwise("less_equal", place - before, positions(count)))
    if after is not None:
        visible.append(elementwise("less_equal", positions(count) - after, place))
    if "lengths" in extras:
        lengths = build.cast(extras["lengths"], INT64)
        visible.append(positions(count) < lengths)
        values = build.where(positions(count, 1) < lengths, values, 0)
    if visible:
        is_visible = functools.reduce(functools.partial(elementwise, "and"), visible)
        masked = build.where(is_visible, masked, op.fill)

    if "sinks" in extras:
        sinks = build.broadcast(build.cast(extras["sinks"], masked.dtype), (*masked.shape[:-1], 1))
        weights = build.slice_axis(build.softmax(build.concat([masked, sinks], last), last), last, 0, count)
    else:
        weights = build.softmax(masked, last)
    if op.zero_hidden_rows:
        is_hidden = elementwise("equal", build.reduce("max", masked, [last]), -math.inf)
        weights = build.where(is_hidden, 0, weights)
    result = build.matmul(weights, values)
    return {"scores": scores, "capped": capped, "masked": masked, "weights": weights, "result": result}
