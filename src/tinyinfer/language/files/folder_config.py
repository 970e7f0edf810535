"""A Hugging Face config.json as a `Config`, read as transformers reads it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.language.checkpoint import Config, Rotary
from tinyinfer.language.files.architectures import MODEL_TYPES, PHI3, SIZE_KEYS, ModelType, unsupported
from tinyinfer.language.files.limits import check_heads, choose_context
from tinyinfer.language.files.rotary import Rope
from tinyinfer.language.files.values import Count, Layers, NonNegative, Positive, Size, checked

_GLOBAL, _LOCAL = "full_attention", "sliding_attention"
_ACTIVATIONS = {"silu": "silu", "swish": "silu", "gelu_pytorch_tanh": "gelu_tanh", "gelu_new": "gelu_tanh"}
_REFUSED = (
    "quantization_config",
    "quantization",
    "num_experts",
    "num_local_experts",
    "use_bidirectional_attention",
    "per_layer_config",
)


class _Shared(msgspec.Struct, frozen=True, kw_only=True):
    """The keys that every model type reads."""

    vocab_size: Size
    hidden_size: Size
    intermediate_size: Size
    num_hidden_layers: Layers
    num_attention_heads: Size
    max_position_embeddings: Size
    num_key_value_heads: Size | None = None
    head_dim: Size | None = None
    hidden_act: str = "silu"
    rms_norm_eps: NonNegative = 1e-6
    tie_word_embeddings: bool | None = False
    rope_parameters: dict[str, Any] | None = None
    # Before transformers 5, these stood in place of `rope_parameters`.
    rope_scaling: dict[str, Any] | None = None
    rope_theta: float | None = 1e4
    partial_rotary_factor: float | None = None
    original_max_position_embeddings: int | None = None


class Settings(_Shared, frozen=True, kw_only=True):
    """Adds the keys that a model type reads only if it has a default for them."""

    attention_bias: bool | None = False
    mlp_bias: bool | None = False
    hidden_activation: str | None = None
    query_pre_attn_scalar: Positive | None = None
    final_logit_softcapping: Positive | None = None
    sliding_window: Count | None = None
    use_sliding_window: bool | None = True
    layer_types: list[str] | None = None
    max_window_layers: Count = 0
    sliding_window_pattern: Size | None = None
    rope_local_base_freq: float | None = None
    no_rope_layers: list[int] | None = None  # 0 for a layer that has no rotary embedding
    no_rope_layer_interval: Size | None = None


def read_settings(document: Mapping[str, Any]) -> tuple[ModelType, Settings]:
    text = document
    if document.get("model_type") == "gemma3":  # with an image encoder, which is left out
        inner = document.get("text_config")
        tied = {key: document[key] for key in ["tie_word_embeddings"] if key in document}
        text = {**(inner if isinstance(inner, dict) else {}), **tied, "model_type": "gemma3_text"}
    name = text.get("model_type")
    if not isinstance(name, str):
        raise ModelError("its config.json names no model_type")
    if name not in MODEL_TYPES:
        raise unsupported(f"the architecture {name[:80]!r}", MODEL_TYPES)
    for key in _REFUSED:
        if document.get(key) or text.get(key):
            raise UnsupportedError(f"the setting {key!r} is not supported")
    if text.get("is_causal") is False:
        raise UnsupportedError("attention that is not causal is not supported")
    kind = MODEL_TYPES[name]
    stated = {
        key: value for key, value in text.items() if key in (*_Shared.__struct_fields__, *kind.defaults)
    }
    values = {**dict(zip(SIZE_KEYS, kind.sizes, strict=True)), **kind.defaults, **stated}
    return kind, checked(values, Settings, "its config.json")


def folder_config(kind: ModelType, settings: Settings, context_length: int | None) -> Config:
    architecture, layers, heads = kind.architecture, settings.num_hidden_layers, settings.num_attention_heads
    kv_heads, head_size = (
        settings.num_key_value_heads or heads,
        settings.head_dim or settings.hidden_size // heads,
    )
    check_heads(heads, kv_heads, head_size)
    activation = settings.hidden_activation or settings.hidden_act
    if activation not in _ACTIVATIONS:
        raise unsupported(f"the activation {activation!r}", _ACTIVATIONS)

    ropes = {layer_type: _rope(kind, settings, layer_type) for layer_type in (_GLOBAL, _LOCAL)}
    rope = ropes[_GLOBAL]
    max_context = rope.max_context(settings.max_position_embeddings)
    short_context = rope.original_max_position_embeddings if rope.rope_type == "longrope" else None
    context = choose_context(context_length, max_context, layers * kv_heads * head_size, short_context)
    rotaries = {
        layer_type: rope.rotary(int(head_size * rope.partial_rotary_factor), context, max_context)
        for layer_type, rope in ropes.items()
    }
    turning = _turning_layers(settings)
    layer_types = _layer_types(settings, turning)
    window = settings.sliding_window if settings.use_sliding_window else None
    return Config(
        architecture=architecture.name,
        vocabulary=settings.vocab_size,
        width=settings.hidden_size,
        hidden=settings.intermediate_size,
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        context_length=context,
        norm_epsilon=settings.rms_norm_eps,
        attention_scale=(settings.query_pre_attn_scalar or head_size) ** -0.5,
        rotaries=tuple(rotaries[layer_types[n]] if turning[n] else Rotary(()) for n in range(layers)),
        windows=tuple(
            window if each == _LOCAL and window and window < context else None for each in layer_types
        ),
        activation="silu" if _ACTIVATIONS[activation] == "silu" else "gelu_tanh",
        embedding_scale=settings.hidden_size**0.5 if architecture.scaled_embedding else 1.0,
        logit_softcap=settings.final_logit_softcapping or 0.0,
    )


def _rope(kind: ModelType, settings: Settings, layer_type: str) -> Rope:
    theta, stated = settings.rope_theta, settings.rope_scaling or settings.rope_parameters or {}
    if kind.architecture.local_theta:  # each type of layer has its own parameters
        by_layer_type = checked(
            settings.rope_parameters or {}, dict[str, dict[str, Any] | None], "rope_parameters"
        )
        stated = by_layer_type.get(layer_type) or {}
        if layer_type == _LOCAL:
            theta = settings.rope_local_base_freq
        else:
            stated = stated | (settings.rope_scaling or {})
    elif stated.keys() & {_GLOBAL, _LOCAL}:
        raise UnsupportedError("rope_parameters for each type of layer are supported only in Gemma 3")
    values = {
        "rope_type": stated.get("type", "default"),
        "rope_theta": theta,
        "partial_rotary_factor": settings.partial_rotary_factor or 1.0,
        "original_max_position_embeddings": settings.max_position_embeddings,
        **{key: value for key, value in stated.items() if value is not None},
    }
    if settings.original_max_position_embeddings:
        values["original_max_position_embeddings"] = settings.original_max_position_embeddings
    if kind.architecture is PHI3 and values["rope_type"] in ("su", "yarn"):  # its first names for LongRoPE
        values["rope_type"] = "longrope"
    rope = checked(values, Rope, "its rotary embedding")
    if rope.partial_rotary_factor < 1 and not kind.architecture.partial_rotary:
        raise UnsupportedError("the setting 'partial_rotary_factor' is supported only in Phi-3")
    return rope


def _turning_layers(settings: Settings) -> list[bool]:
    """Whether each layer has a rotary embedding."""
    layers, period = settings.num_hidden_layers, settings.no_rope_layer_interval
    if settings.no_rope_layers is None:
        return [not period or (n + 1) % period > 0 for n in range(layers)]
    if len(settings.no_rope_layers) < layers:
        raise ModelError(f"its no_rope_layers has {len(settings.no_rope_layers)} values for {layers} layers")
    return [bool(turns) for turns in settings.no_rope_layers]


def _layer_types(settings: Settings, turning: list[bool]) -> list[str]:
    layers, stated = settings.num_hidden_layers, settings.layer_types
    if stated is None:
        if period := settings.sliding_window_pattern:
            return [_LOCAL if (n + 1) % period else _GLOBAL for n in range(layers)]
        if settings.no_rope_layer_interval:
            return [_GLOBAL if turns else _LOCAL for turns in turning[:layers]]
        return [_LOCAL if n >= settings.max_window_layers else _GLOBAL for n in range(layers)]
    if len(stated) != layers:
        raise ModelError(f"its layer_types has {len(stated)} values for {layers} layers")
    for name in stated:
        if name not in (_GLOBAL, _LOCAL):
            raise unsupported(f"the layer type {name!r}", dict.fromkeys((_GLOBAL, _LOCAL)))
    return stated
