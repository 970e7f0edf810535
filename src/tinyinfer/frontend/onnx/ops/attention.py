"""Attention, rotary embeddings and key-value caches. Heads are [batch, head, position, width]."""

import functools
import math
from typing import Literal, get_args

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.dims import Dim
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.ir.types import BOOL, INT64
from tinyinfer.nn.attention import Step, attention, merge_heads, split_heads
from tinyinfer.nn.coordinates import below, positions, take_from_each, with_trailing_axes, within
from tinyinfer.nn.rotary import rotate


def checked(places: Node, count: Dim) -> Node:
    """Places in a cache, of which only the first `count` will do."""
    if count < 1:
        raise ModelError("the cache is too short")
    return below(places, count)


def after_past(keys: Node, values: Node, past_keys: Node | None, past_values: Node | None) -> list[Node]:
    if past_keys is None and past_values is None:
        return [keys, values]
    if past_keys is None or past_values is None:
        raise ModelError("it needs both past keys and past values, or neither")
    return [build.concat([past_keys, keys], 2), build.concat([past_values, values], 2)]


@operator("Attention", max_outputs=4)
def standard_attention(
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
    outputs: int,
) -> list[Node]:
    is_flat = query.rank == 3
    if is_flat:
        query, keys, values = (
            split_heads(query, q_num_heads),
            *(split_heads(x, kv_num_heads) for x in (keys, values)),
        )
    keys, values = after_past(keys, values, past_keys, past_values)
    past = 0 if past_keys is None else past_keys.shape[2]
    if mask is not None:  # keys past the mask's end are hidden
        mask, hidden = (mask, False) if mask.dtype == BOOL else (build.cast(mask, query.dtype), -math.inf)
        mask = build.pad_axis(mask, mask.rank - 1, 0, max(keys.shape[2] - mask.shape[-1], 0), hidden)
    before, after = (size if size >= 0 else None for size in (left_window_size, right_window_size))
    attend = functools.partial(
        attention,
        query,
        keys,
        values,
        scale=scale,
        causal=bool(is_causal),
        window=(before, after),
        starts=past if key_counts is None else key_counts - query.shape[2],
        lengths=key_counts,
        mask=mask,
        softcap=max(softcap, 0),
        zero_hidden_rows=mask is not None or key_counts is not None or before is not None,
    )
    scores = [attend(until=get_args(Step)[qk_matmul_output_mode])] if outputs == 4 else []
    return [merge_heads(attend()) if is_flat else attend(), keys, values, *scores]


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
    if (turned := rotary_embedding_dim or heads.shape[-1]) != 2 * cos.shape[-1]:
        raise ModelError(f"{int(cos.shape[-1])} angles for each position cannot turn {int(turned)} elements")
    y = rotate(heads, cos, sin, places, interleaved=bool(interleaved))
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
