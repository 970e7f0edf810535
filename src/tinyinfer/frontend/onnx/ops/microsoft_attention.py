"""The attention operators of ONNX Runtime's optimizer."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.frontend.onnx.ops.attention import after_past, rotary_embedding
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.frontend.onnx.ops.shapes import split
from tinyinfer.ir import build
from tinyinfer.ir.dims import Dim
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.ir.types import INT64
from tinyinfer.nn.attention import attention, merge_heads, split_heads
from tinyinfer.nn.coordinates import nonnegative, positions, stack, unstack, with_trailing_axes, within


@operator("com.microsoft.RotaryEmbedding")
def rotary_embedding_at(
    x: Node,
    places: Node,
    cos: Node,
    sin: Node,
    *,
    interleaved: int = 0,
    is_packed_batching: Literal[0] = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: Literal[1] = 1,
) -> Node:
    if places.rank < 2:  # only the first is given
        places = build.reshape(places, (1, 1)) + positions(x.shape[-2])
    heads = num_heads or int(x.shape[-1] // (2 * cos.shape[1]))
    rows, pairs = cos.shape[0], rotary_embedding_dim // 2
    if 0 < pairs < cos.shape[1]:  # ONNX Runtime takes the rows that it needs to lie end to end
        cos, sin = (
            build.reshape(build.slice_axis(build.reshape(t, (t.size,)), 0, 0, rows * pairs), (rows, pairs))
            for t in (cos, sin)
        )
    angles = (cos, sin, nonnegative(places, rows))
    return rotary_embedding(
        x, *angles, interleaved=interleaved, num_heads=heads, rotary_embedding_dim=rotary_embedding_dim
    )


@operator("com.microsoft.MultiHeadAttention", max_outputs=3)
def multi_head_attention(
    query: Node,
    keys: Node | None = None,
    values: Node | None = None,
    input_bias: Node | None = None,
    mask: Node | None = None,
    bias: Node | None = None,
    past_keys: Node | None = None,
    past_values: Node | None = None,
    past_sequence_length: None = None,
    cache_indirection: None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000,
    scale: float = 0,
    unidirectional: int = 0,
) -> tuple[Node, Node, Node]:
    start: Dim = 0
    heads = []
    for x in _unpacked(query, keys, values):
        if x.rank == 3:  # else it is a cache, with the bias in it
            width = x.shape[2]
            x = x if input_bias is None else x + build.slice_axis(input_bias, 0, start, width)
            x = split_heads(x, num_heads)
            start += width
        heads.append(x)
    query, keys, values = heads
    length, new, past = query.shape[2], keys.shape[2], 0 if past_keys is None else past_keys.shape[2]
    keys, values = after_past(keys, values, past_keys, past_values)

    key, penalty, hidden, can_tie = positions(keys.shape[2]), None, -math.inf, False
    if mask is not None and mask.shape[1:] != (1,):  # one column is a placeholder
        hidden = float(np.finfo(query.dtype).min)  # finite, or a row of padding would be NaN
        filler = build.full((), max(mask_filter_value, hidden), query.dtype)
        penalty = build.where(_unpadded(mask, query.shape[0], key), 0, filler)
        can_tie = bias is not None or mask_filter_value < hidden / 2
    # ONNX Runtime departs from causal attention in two ways: a query that sees only padding also sees later
    # keys if they score as low, and where new keys outnumber the queries, the last query sees them all.
    causal = bool(unidirectional) and not can_tie and new <= length
    if unidirectional and not causal:
        place = positions(length, 1)
        visible = key < place + (past + 1)
        if new > length:
            visible = elementwise("or", visible, place > length - 2)
        penalty = build.where(visible, penalty or build.full((), 0, query.dtype), hidden)
    if penalty is not None:
        bias = penalty if bias is None else bias + penalty
    y = attention(query, keys, values, scale=scale or None, causal=causal, starts=past, mask=bias)
    return merge_heads(y), keys, values


def _unpacked(query: Node, keys: Node | None, values: Node | None) -> list[Node]:
    """Two or three of them may come in one tensor, as [batch, position, head, which, width]."""
    parts = []
    for x in filter(None, (query, keys, values)):
        if x.rank == 5:
            parts += [build.reshape(y, (*y.shape[:2], y.shape[2] * y.shape[3])) for y in unstack(x, 3)]
        else:
            parts.append(x)
    if len(parts) != 3:
        raise ModelError("it needs queries, keys and values, apart or packed")
    return parts


def _unpadded(mask: Node, batch: Dim, key: Node) -> Node:
    """Which keys count, by a mask of zeros and ones or by where each sequence ends, and perhaps starts."""
    if mask.rank in (2, 3):
        return build.reshape(mask, (mask.shape[0], 1, *[1] * (3 - mask.rank), *mask.shape[1:])) > 0

    def part(number: int) -> Node:
        return with_trailing_axes(build.cast(build.slice_axis(mask, 0, number * batch, batch), INT64), 3)

    if mask.shape in ((batch,), (3 * batch + 2,)):  # the longer adds offsets, for kernels that drop padding
        return key < part(0)
    if mask.shape == (2 * batch,):
        return within(key, part(1), part(0))
    raise UnsupportedError(f"a mask like {mask.type} is not supported")


def attend_projected(
    projected: Node,
    mask: Node | None,
    past: Node | None,
    bias: Node | None,
    *,
    num_heads: int,
    do_rotary: Literal[0] = 0,
    mask_filter_value: float = -10000,
    past_present_share_buffer: Literal[0] = 0,
    qkv_hidden_sizes: Sequence[int] | None = None,
    rotary_embedding_dim: int = 0,  # only for `do_rotary`
    scale: float = 0,
    unidirectional: int = 0,
    outputs: int,
) -> list[Node]:
    """Self-attention on the queries, keys and values that lie side by side in `projected`."""
    query, keys, values = split(projected, qkv_hidden_sizes, axis=2, outputs=3)
    y, *present = multi_head_attention(
        query,
        keys,
        values,
        None,
        mask,
        bias,
        *(() if past is None else unstack(past, 0)),
        num_heads=num_heads,
        mask_filter_value=mask_filter_value,
        scale=scale,
        unidirectional=unidirectional,
    )
    return [y] if outputs == 1 else [y, build.move_axis(stack(present), -1, 0)]


@operator("com.microsoft.Attention", max_outputs=2, attributes_of=[attend_projected])
def self_attention(
    x: Node,
    weights: Node,
    input_bias: Node | None = None,
    mask: Node | None = None,
    past: Node | None = None,
    bias: Node | None = None,
    past_length: Node | None = None,  # only for `past_present_share_buffer`
    **shared: Any,
) -> list[Node]:
    projected = build.matmul(x, weights)
    projected = projected if input_bias is None else projected + input_bias
    return attend_projected(projected, mask, past, bias, **shared)
