"""What sets each architecture apart from Llama."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tinyinfer.errors import UnsupportedError


@dataclass(frozen=True)
class Architecture:
    name: str  # in GGUF
    activation: Literal["silu", "gelu_tanh"] = "silu"
    head_norms: bool = False  # of each query and key
    post_norms: bool = False  # after attention and the feed-forward network
    scaled_embedding: bool = False  # by the root of its width
    norm_offset: float = 0.0  # added to the norms' factors. A GGUF holds the sums
    interleaved: bool = False  # whether a GGUF reorders queries and keys so that neighbours turn together
    gguf_window: bool = False  # whether a GGUF's key for a window applies
    partial_rotary: bool = False  # whether transformers can turn only a part of each head
    global_period: int = 0  # every so many layers, one has no window
    unturned_period: int = 0  # every so many layers, one has no rotary embedding
    local_theta: float | None = None  # the rotary base of the layers with a window, which are not scaled


LLAMA = Architecture("llama", interleaved=True, gguf_window=True)
SMOLLM3 = Architecture("smollm3", interleaved=True, unturned_period=4)
QWEN2 = Architecture("qwen2")
QWEN3 = Architecture("qwen3", head_norms=True)
PHI3 = Architecture("phi3", gguf_window=True, partial_rotary=True)
GEMMA3 = Architecture(
    "gemma3",
    activation="gelu_tanh",
    head_norms=True,
    post_norms=True,
    scaled_embedding=True,
    norm_offset=1.0,
    gguf_window=True,
    global_period=6,
    local_theta=1e4,
)
GGUF_ARCHITECTURES = {each.name: each for each in (LLAMA, SMOLLM3, QWEN2, QWEN3, GEMMA3, PHI3)}


@dataclass(frozen=True)
class ModelType:
    """A `model_type` of config.json. As in transformers, each type reads only some keys."""

    architecture: Architecture
    sizes: tuple[int, int, int, int, int, int]  # the defaults of `SIZE_KEYS`
    defaults: Mapping[str, Any] = field(default_factory=dict)  # of the keys that not all types read
    biases: tuple[str, ...] = ()  # that it always has


SIZE_KEYS = (
    "vocab_size",
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "max_position_embeddings",
)
_BIASES = {"attention_bias": False, "mlp_bias": False}
_WINDOWS = {"sliding_window": 4096, "layer_types": None}
_QWEN = {**_WINDOWS, "num_key_value_heads": 32, "use_sliding_window": False, "max_window_layers": 28}
_MISTRAL = ModelType(LLAMA, (32000, 4096, 14336, 32, 32, 131072), {**_WINDOWS, "num_key_value_heads": 8})
MODEL_TYPES = {
    "llama": ModelType(LLAMA, (32000, 4096, 11008, 32, 32, 2048), _BIASES),
    "mistral": _MISTRAL,
    "ministral": _MISTRAL,
    "smollm3": ModelType(
        SMOLLM3,
        (128256, 2048, 11008, 36, 16, 32768),
        {
            **_BIASES,
            **dict.fromkeys(("sliding_window", "layer_types", "no_rope_layers")),
            "use_sliding_window": False,
            "no_rope_layer_interval": SMOLLM3.unturned_period,
            "num_key_value_heads": 4,
            "rope_theta": 2e6,
            "tie_word_embeddings": True,
        },
    ),
    "qwen2": ModelType(QWEN2, (151936, 4096, 22016, 32, 32, 32768), _QWEN, ("attn_q", "attn_k", "attn_v")),
    "qwen3": ModelType(
        QWEN3, (151936, 4096, 22016, 32, 32, 32768), {**_QWEN, "head_dim": 128, "attention_bias": False}
    ),
    "gemma3_text": ModelType(
        GEMMA3,
        (262208, 2304, 9216, 26, 8, 131072),
        {
            **_WINDOWS,
            "sliding_window_pattern": GEMMA3.global_period,
            "num_key_value_heads": 4,
            "head_dim": 256,
            "query_pre_attn_scalar": 256,
            "attention_bias": False,
            "hidden_activation": "gelu_pytorch_tanh",
            "final_logit_softcapping": None,
            "rope_theta": 1e6,
            "rope_local_base_freq": GEMMA3.local_theta,
            "tie_word_embeddings": True,
        },
    ),
    "phi3": ModelType(
        PHI3,
        (32064, 3072, 8192, 32, 32, 4096),
        {"sliding_window": None, "rms_norm_eps": 1e-5, "original_max_position_embeddings": 4096},
    ),
}


def unsupported(what: str, supported: Mapping[str, object]) -> UnsupportedError:
    return UnsupportedError(f"{what} is not supported; these are: {', '.join(supported)}")
