"""Attention, rotary embeddings and key-value caches. Heads are [batch, head, position, width]."""

import functools
import math
from typing import Literal, get_args

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.dims import Dim
from tinyinfer.ir.graph import Node, elementwise, sizes
from tinyinfer.ir.types import BOOL, INT64
from tinyinfer.nn.attention import Step, attention, merge_heads, split_heads
from tinyinfer.nn.coordinates import below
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
        query = split_heads(query, q_num_heads)
        keys, values = split_heads(keys, kv_num_heads), split_heads(values, kv_num_heads)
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
    axis = build.normal_axis(axis, cache.rank)
    if starts is None or 0 in update.shape:
        return build.update(cache, update, sizes(0), axis)
    room, starts = cache.shape[axis], build.cast(starts, INT64)
    if mode == "linear":
        return build.update(cache, update, checked(starts, room - update.shape[axis] + 1), axis)
    before_end = elementwise("rem", elementwise("rem", starts, room) - room, room)  # in (-room, 0]
    return build.update(build.update(cache, update, before_end + room, axis), update, before_end, axis)
