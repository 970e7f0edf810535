"""Attention, rotary embeddings and key-value caches. Heads are [batch, head, position, width]."""

import functools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.dims import Dim
from tinyinfer.ir.graph import Node, elementwise, sizes
from tinyinfer.ir.types import BOOL, INT64, DType
from tinyinfer.nn.coordinates import (
    below,
    positions,
    repeat,
    take_from_each,
    with_trailing_axes,
    within,
)


class Attended(NamedTuple):
    """The steps of attention. The compiler makes one kernel of them if only `result` is used."""

    scores: Node
    capped: Node
    biased: Node
    weights: Node
    result: Node


def attend(
    query: Node, keys: Node, values: Node, bias: Node | None, scale: float | None, softcap: float = 0
) -> Attended:
    """Neighbouring heads of the query share one of the keys and values, if those have fewer."""
    if query.shape[1] % keys.shape[1] != 0:
        raise ModelError(f"{int(query.shape[1])} query heads cannot share {int(keys.shape[1])} key heads")
    keys, values = (repeat(x, 1, query.shape[1] // x.shape[1]) for x in (keys, values))
    factor = int(query.shape[-1]) ** -0.5 if scale is None else scale
    scores = build.matmul(query, build.move_axis(keys, -1, -2)) * factor
    capped = elementwise("tanh", scores / softcap) * softcap if softcap > 0 else scores
    biased = capped if bias is None else capped + bias
    weights = build.softmax(biased, -1)
    return Attended(scores, capped, biased, weights, build.matmul(build.cast(weights, values.dtype), values))


def split_heads(x: Node, heads: Dim) -> Node:
    batch, length, width = x.shape
    return build.move_axis(build.reshape(x, (batch, length, heads, width // heads)), 2, 1)


def merge_heads(x: Node) -> Node:
    batch, heads, length, width = x.shape
    return build.reshape(build.move_axis(x, 1, 2), (batch, length, heads * width))


def checked(places: Node, count: Dim) -> Node:
    """Places in a cache, of which only the first `count` will do."""
    if count < 1:
        raise ModelError("the cache is too short")
    return below(places, count)


def masked(bias: Node | None, visible: Sequence[Node], dtype: DType) -> Node:
    """`bias`, with minus infinity where any of `visible` is false."""
    allowed = functools.reduce(functools.partial(elementwise, "and"), visible)
    return build.where(allowed, build.full((), 0, dtype) if bias is None else bias, -math.inf)


@operator("Attention", max_outputs=4)
def attention(
    query: Node,
    keys: Node,
    values: Node,
    mask: Node | None = None,
    past_keys: Node | None = None,
    past_values: Node | None = None,
    key_counts: Node | None = None,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    left_window_size: int = -1,
    q_num_heads: int = 0,
    qk_matmul_output_mode: Literal[0, 1, 2, 3] = 0,
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float = 0,
    softmax_precision: int = 0,  # it is float32 in any case
) -> tuple[Node, Node, Node, Node]:
    is_flat = query.rank == 3
    if is_flat:
        query, keys, values = (
            split_heads(query, q_num_heads),
            *(split_heads(x, kv_num_heads) for x in (keys, values)),
        )
    first = sizes(0 if past_keys is None else past_keys.shape[2])  # the first query's place among the keys
    if past_keys is not None and past_values is not None:
        keys, values = build.concat([past_keys, keys], 2), build.concat([past_values, values], 2)
    elif past_keys is not None or past_values is not None:
        raise ModelError("it needs both past keys and past values, or neither")

    key, visible, bias = positions(keys.shape[2]), [], None
    if mask is not None:  # keys past the mask's end are hidden
        pads = [*[(0, 0)] * (mask.rank - 1), (0, max(keys.shape[2] - mask.shape[-1], 0))]
        if mask.dtype == BOOL:
            visible.append(build.pad(mask, pads, False))
        else:
            bias = build.pad(build.cast(mask, query.dtype), pads, -math.inf)
    if key_counts is not None:
        visible.append(key < with_trailing_axes(key_counts, 3))
        first = with_trailing_axes(key_counts, 3) - query.shape[2]
    place = first + positions(query.shape[2], 1)
    if is_causal or right_window_size >= 0:
        visible.append(key < place + (1 if is_causal else right_window_size + 1))
    if left_window_size >= 0:
        visible.append(key > place - (left_window_size + 1))
    if visible:
        bias = masked(bias, visible, query.dtype)

    steps = attend(query, keys, values, bias, scale, softcap)
    if bias is not None and (mask is not None or key_counts is not None or left_window_size >= 0):
        is_blind = elementwise("equal", build.reduce("max", bias, [bias.rank - 1]), -math.inf)
        steps = steps._replace(
            weights=build.where(is_blind, 0, steps.weights), result=build.where(is_blind, 0, steps.result)
        )
    y = build.cast(steps.result, query.dtype)
    return merge_heads(y) if is_flat else y, keys, values, steps[qk_matmul_output_mode]


@operator("RotaryEmbedding")
def rotary_embedding(
    x: Node,
    cos: Node,
    sin: Node,
    places: Node | None = None,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
) -> Node:
    heads = split_heads(x, num_heads) if x.rank == 3 else x
    outer, width = heads.shape[:-1], heads.shape[-1]
    turned = rotary_embedding_dim or width
    if places is not None:
        cos, sin = build.gather(cos, places, 0), build.gather(sin, places, 0)
    # The two members of each pair get an axis of their own: (a, b) becomes (a, b) cos + (b, a) (-sin, sin).
    axis, pairs = (4, (turned // 2, 2)) if interleaved else (3, (2, turned // 2))
    angles = (turned // 2, 1) if interleaved else (1, turned // 2)
    cos, sin = (build.reshape(table, (table.shape[0], 1, table.shape[1], *angles)) for table in (cos, sin))
    paired = build.reshape(build.slice_axis(heads, 3, 0, turned), (*outer, *pairs))
    swapped, signs = build.slice_axis(paired, axis, 1, 2, -1), positions(2, 4 - axis, x.dtype) * 2 - 1
    y = build.reshape(paired * cos + swapped * signs * sin, (*outer, turned))
    if turned != width:
        y = build.concat([y, build.slice_axis(heads, 3, turned, width - turned)], 3)
    return merge_heads(y) if x.rank == 3 else y


@operator("TensorScatter")
def tensor_scatter(
    cache: Node,
    update: Node,
    starts: Node | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> Node:
    if starts is not None and mode == "linear":
        starts = checked(starts, cache.shape[axis] - update.shape[axis] + 1)
    return write_cache(cache, update, starts, axis, is_circular=mode == "circular")


def write_cache(cache: Node, update: Node, starts: Node | None, axis: int, is_circular: bool = False) -> Node:
    cache, update = build.move_axis(cache, axis, 1), build.move_axis(update, axis, 1)
    if update.size == 0:
        return build.move_axis(cache, 1, axis)
    room = cache.shape[1]
    source = positions(room) - (0 if starts is None else with_trailing_axes(build.cast(starts, INT64), 1))
    if is_circular:
        source = elementwise("rem", elementwise("rem", source, room) + room, room)
    is_new = with_trailing_axes(within(source, 0, update.shape[1]), cache.rank - 2)
    return build.move_axis(build.where(is_new, take_from_each(update, source), cache), 1, axis)
