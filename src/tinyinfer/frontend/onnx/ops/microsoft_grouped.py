"""GroupQueryAttention, which ONNX Runtime's model builder writes into language models."""

from typing import Literal

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.attention import checked
from tinyinfer.frontend.onnx.ops.normalization import rms_normalization
from tinyinfer.frontend.onnx.ops.operands import dims
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.frontend.onnx.ops.shapes import split
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim
from tinyinfer.ir.graph import Node, apply, constant
from tinyinfer.ir.state import sliced_from
from tinyinfer.ir.types import INT64
from tinyinfer.nn.attention import attention, merge_heads, split_heads
from tinyinfer.nn.coordinates import nonnegative, positions, with_trailing_axes
from tinyinfer.nn.rotary import rotate


@operator("com.microsoft.GroupQueryAttention", max_outputs=3)
def group_query_attention(
    query: Node,
    keys: Node | None,
    values: Node | None,
    past_keys: Node | None,
    past_values: Node | None,
    last_places: Node,
    total_length: Node,
    cos: Node | None = None,
    sin: Node | None = None,
    rotary_places: Node | None = None,
    bias: Node | None = None,
    sinks: Node | None = None,
    k_scale: None = None,
    v_scale: None = None,
    query_norm: Node | None = None,
    key_norm: Node | None = None,
    query_seqlens: None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: Literal[0, 1] = 1,
    do_rotary: int = 0,
    k_norm_epsilon: float | None = None,
    k_quant_type: Literal["NONE"] = "NONE",
    kv_cache_bit_width: Literal[0] = 0,
    local_window_size: int = -1,
    q_norm_epsilon: float | None = None,
    qk_norm_epsilon: float = 1e-6,
    qk_output: Literal[0] = 0,
    rotary_interleaved: int = 0,
    scale: float = 0,
    sliding_window_cache: Literal[0] = 0,
    smooth_softmax: Literal[-1, 0, 1] = -1,
    softcap: float = 0,
    v_quant_type: Literal["NONE"] = "NONE",
) -> tuple[Node, Node, Node]:
    """Each sequence has its own length. The cache grows to `total_length`, unless it has that room.

    A layer that shares the cache of another has no keys or values of its own: their length is 0.
    """
    if keys is None or values is None:
        counts = [num_heads, kv_num_heads, kv_num_heads]
        query, keys, values = split(split_heads(query, sum(counts)), counts, axis=1, outputs=3)
    else:
        query = split_heads(query, num_heads)
        keys, values = split_heads(keys, kv_num_heads), split_heads(values, kv_num_heads)
    if query_norm is not None:
        query = rms_normalization(query, query_norm, epsilon=q_norm_epsilon or qk_norm_epsilon)
    if key_norm is not None:
        keys = rms_normalization(keys, key_norm, epsilon=k_norm_epsilon or qk_norm_epsilon)

    (batch, _, length, _), new, (longest,) = query.shape, keys.shape[2], dims(total_length)
    if new != length and (past_keys is None or new != 0):
        raise ModelError(f"{int(length)} queries need as many keys, or none and a cache, not {int(new)}")
    past = 0 if past_keys is None else past_keys.shape[2]
    room, is_prompt = max(past, longest), longest == length
    ends = build.reshape(build.cast(last_places, INT64), (batch,)) + 1
    if is_prompt:  # it may end in padding
        starts, ends = build.full((batch,), 0, INT64), checked(ends - 1, room if new else past) + 1
    else:
        starts = checked(ends - length, min(room, past + new) - length + 1)
        ends = starts + length

    if do_rotary:
        if cos is None or sin is None:
            raise ModelError("do_rotary needs the tables of cosines and sines")
        at = with_trailing_axes(starts, 1) + positions(length)
        if rotary_places is not None:
            at = nonnegative(_given_places(rotary_places, batch, length, is_prompt), cos.shape[0])
        query = rotate(query, cos, sin, at, interleaved=bool(rotary_interleaved))
        keys = rotate(keys, cos, sin, at, interleaved=bool(rotary_interleaved)) if new else keys
    filled = starts + new if new else ends
    keys = _appended(past_keys, keys, starts, filled, room)
    values = _appended(past_values, values, starts, filled, room)

    if local_window_size >= 0 and not causal:
        raise ModelError("local_window_size needs causal=1")
    if sinks is None and smooth_softmax == 1:
        sinks = build.full((num_heads,), 0, query.dtype)
    y = attention(
        query,
        keys,
        values,
        scale=scale or None,
        causal=bool(causal),
        window=(local_window_size - 1 if local_window_size >= 0 else None, None),
        starts=0 if is_prompt else starts,
        lengths=ends,
        mask=None if bias is None else build.pad_axis(bias, 3, 0, room - bias.shape[3]),
        softcap=max(softcap, 0),
        sinks=sinks,
        # The window may be empty, or hold only padding.
        zero_hidden_rows=local_window_size == 0 or (local_window_size > 0 and is_prompt),
    )
    return merge_heads(y), keys, values


def _given_places(places: Node, batch: Dim, length: Dim, is_prompt: bool) -> Node:
    """In a first prompt, all sequences count up from the first number given."""
    if is_prompt:
        return build.slice_axis(build.reshape(places, (1, places.size)), 1, 0, 1) + positions(length)
    return build.reshape(places, (batch, length))


def _appended(past: Node | None, new: Node, starts: Node, filled: Node, room: Dim) -> Node:
    cache = new if past is None else past  # with no past, all of it is written
    store = sliced_from(cache, 2)
    # A state that grows has rows to spare, so the new ones can be written where it lies.
    if store is not cache and cache.shape[2] + new.shape[2] == room <= store.shape[2]:
        written = build.slice_axis(build.update(store, new, starts, 2), 2, 0, room)
    else:
        written = build.update(build.pad_axis(cache, 2, 0, room - cache.shape[2]), new, starts, 2)
    is_filled = positions(room, 1) < with_trailing_axes(filled, 3)
    return apply(ops.ClearUnused(), is_filled, written, constant(0, written.dtype))
