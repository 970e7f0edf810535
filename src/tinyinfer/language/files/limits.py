"""Which heads the decoder can run, and how long a context it gets."""

from __future__ import annotations

from tinyinfer.errors import LimitError, ModelError, UnsupportedError

MAX_HEAD_SIZE = 256
DEFAULT_CACHE_BYTES = 1 << 30
MIN_DEFAULT_CONTEXT = 4096


def check_heads(heads: int, kv_heads: int, head_size: int) -> None:
    if not 0 < head_size <= MAX_HEAD_SIZE:
        raise UnsupportedError(f"a head size of {head_size} is not supported; the limit is {MAX_HEAD_SIZE}")
    if heads % kv_heads:
        raise ModelError(f"its {heads} heads cannot share {kv_heads} key-value heads evenly")


def choose_context(
    asked: int | None, max_context: int, keys_per_token: int, short_context: int | None
) -> int:
    """`keys_per_token` counts elements in all layers. Past `short_context`, LongRoPE takes the factors that
    suit long texts, which change the results for short ones."""
    if asked is None:
        token_bytes = keys_per_token * 2 * 2  # keys and values, in float16
        fitting = DEFAULT_CACHE_BYTES // token_bytes // 1024 * 1024
        return min(max_context, max(min(fitting, short_context or fitting), MIN_DEFAULT_CONTEXT))
    if asked > max_context:
        raise LimitError(f"a context of {asked} tokens was asked for, and the model supports {max_context}")
    return asked
