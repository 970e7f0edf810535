"""A GGUF's keys as a `Config`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import field

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.language.checkpoint import Config, Rotary
from tinyinfer.language.files.architectures import GEMMA3, Architecture
from tinyinfer.language.files.limits import check_heads, choose_context
from tinyinfer.language.files.rotary import Rope
from tinyinfer.language.files.values import Count, Layers, NonNegative, Size, checked

_GEMMA3_27B_LAYERS = 62
# Keys that converters write, and that do not change llama.cpp's logits for these architectures.
_IGNORED = {
    "vocab_size",
    "tensor_data_layout",
    "pooling_type",
    "rope.scaling.finetuned",
    "rope.scaling.yarn_attn_factor",
    "attn_logit_softcapping",
}
_IMAGE_ENCODER = ("vision.", "mm.")  # Google's own Gemma 3 files describe it, though another file holds it


class Keys(msgspec.Struct, frozen=True, kw_only=True):
    """Those that start with the architecture's name. Where zero is allowed, it means that there is none."""

    max_context: Size = field(name="context_length")
    width: Size = field(name="embedding_length")
    hidden: Size = field(name="feed_forward_length")
    layers: Layers = field(name="block_count")
    heads: Size = field(name="attention.head_count")
    kv_heads: Size | None = field(name="attention.head_count_kv", default=None)
    key_size: Size | None = field(name="attention.key_length", default=None)
    value_size: Size | None = field(name="attention.value_length", default=None)
    norm_epsilon: NonNegative = field(name="attention.layer_norm_rms_epsilon")
    is_causal: bool = field(name="attention.causal", default=True)
    window: Count = field(name="attention.sliding_window", default=0)
    window_pattern: Count | list[bool] | None = field(name="attention.sliding_window_pattern", default=None)
    logit_softcap: NonNegative = field(name="final_logit_softcapping", default=0.0)
    rotary_size: Count | None = field(name="rope.dimension_count", default=None)
    theta: float = field(name="rope.freq_base", default=1e4)
    local_theta: float | None = field(name="rope.freq_base_swa", default=None)
    scaling: str = field(name="rope.scaling.type", default="linear")
    factor: NonNegative = field(name="rope.scaling.factor", default=0.0)
    linear_factor: NonNegative = field(name="rope.scale_linear", default=0.0)  # an older name
    magnitude: NonNegative = field(name="rope.scaling.attn_factor", default=1.0)
    original_context: Count = field(name="rope.scaling.original_context_length", default=0)
    beta_fast: NonNegative = field(name="rope.scaling.yarn_beta_fast", default=0.0)
    beta_slow: NonNegative = field(name="rope.scaling.yarn_beta_slow", default=0.0)

    @classmethod
    def of(cls, metadata: Mapping[str, Any], architecture: Architecture) -> Keys:
        prefix = f"{architecture.name}."
        values = {key.removeprefix(prefix): metadata[key] for key in metadata if key.startswith(prefix)}
        for key, value in values.items():
            is_known = key in cls.__struct_encode_fields__ or key in _IGNORED
            if value and not is_known and not key.startswith(_IMAGE_ENCODER):
                raise UnsupportedError(f"the setting {prefix + key!r} is not supported")
        return checked(values, cls, "its metadata")

    @property
    def short_context(self) -> int:
        return self.original_context or self.max_context


def gguf_config(
    keys: Keys, architecture: Architecture, vocabulary: int, context_length: int | None, is_longrope: bool
) -> Config:
    """Its rotary frequencies are yet to be divided by the factors that the file may hold as a tensor."""
    kv_heads, head_size = keys.kv_heads or keys.heads, keys.key_size or keys.width // keys.heads
    check_heads(keys.heads, kv_heads, head_size)
    if (keys.value_size or keys.width // keys.heads) != head_size:
        raise UnsupportedError("an attention.value_length that differs from the keys' is not supported")
    if not keys.is_causal:
        raise UnsupportedError("attention that is not causal is not supported")
    rotary_size = head_size if keys.rotary_size is None else keys.rotary_size
    if rotary_size > head_size:
        raise ModelError(f"its rotary embedding turns {rotary_size} elements of a head that has {head_size}")

    rope = _rope(keys, keys.theta, keys.scaling)
    max_context = rope.max_context(keys.max_context)
    short_context = keys.short_context if is_longrope else None
    context = choose_context(context_length, max_context, keys.layers * kv_heads * head_size, short_context)

    def rotary(rope: Rope) -> Rotary:
        plain = rope.rotary(rotary_size, context, max_context, architecture.interleaved)
        return Rotary(plain.frequencies, plain.magnitude * keys.magnitude, plain.interleaved)

    everywhere = local = rotary(rope)
    if architecture.local_theta:
        local = rotary(_rope(keys, keys.local_theta or architecture.local_theta, "none"))
    is_local = _local_layers(keys, architecture)
    period = architecture.unturned_period
    # No key tells that Gemma 3 27B scales its queries in another way, so llama.cpp knows it by its depth.
    is_27b = architecture is GEMMA3 and keys.layers == _GEMMA3_27B_LAYERS
    return Config(
        architecture=architecture.name,
        vocabulary=vocabulary,
        width=keys.width,
        hidden=keys.hidden,
        heads=keys.heads,
        kv_heads=kv_heads,
        head_size=head_size,
        context_length=context,
        norm_epsilon=keys.norm_epsilon,
        attention_scale=(keys.width / keys.heads if is_27b else head_size) ** -0.5,
        rotaries=tuple(
            Rotary(()) if period and (n + 1) % period == 0 else local if is_local[n] else everywhere
            for n in range(keys.layers)
        ),
        windows=tuple(keys.window if each and keys.window < context else None for each in is_local),
        activation=architecture.activation,
        embedding_scale=keys.width**0.5 if architecture.scaled_embedding else 1.0,
        logit_softcap=keys.logit_softcap,
    )


def _rope(keys: Keys, theta: float, scaling: str) -> Rope:
    values = {
        "rope_theta": theta,
        # LongRoPE's factors are tensors, and its magnitude is a key of its own.
        "rope_type": "default" if scaling in ("none", "longrope") else scaling,
        "factor": keys.factor or keys.linear_factor or 1.0,
        "original_max_position_embeddings": keys.short_context,
        "beta_fast": keys.beta_fast,
        "beta_slow": keys.beta_slow,
    }
    return checked(values, Rope, "its rotary embedding")


def _local_layers(keys: Keys, architecture: Architecture) -> list[bool]:
    """Whether each layer has the window."""
    pattern = architecture.global_period if keys.window_pattern is None else keys.window_pattern
    if isinstance(pattern, int):
        pattern = [not pattern or (n + 1) % pattern > 0 for n in range(keys.layers)]
    if len(pattern) != keys.layers:
        raise ModelError(f"its sliding_window_pattern has {len(pattern)} values for {keys.layers} layers")
    return [each and keys.window > 0 and architecture.gguf_window for each in pattern]
