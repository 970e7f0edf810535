"""Architectures from transformers, at the size of a published model or tiny, with seeded weights."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
import transformers

Inputs = dict[str, torch.Tensor]


def _tokens(batch: int, length: int) -> Inputs:
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1:, -2:] = 0
    return {"input_ids": torch.randint(5, 90, (batch, length)), "attention_mask": mask}


def _translation(batch: int, length: int) -> Inputs:
    return _tokens(batch, length) | {"decoder_input_ids": torch.randint(5, 90, (batch, length // 2))}


def _images(batch: int, side: int) -> Inputs:
    return {"pixel_values": torch.randn(batch, 3, side, side)}


def _captions(batch: int, side: int) -> Inputs:
    return _images(batch, side) | _tokens(batch, 16)


def _speech(batch: int, frames: int) -> Inputs:
    tokens = torch.randint(5, 90, (batch, 16))
    return {"input_features": torch.randn(batch, 80, frames), "decoder_input_ids": tokens}


def _samples(batch: int, count: int) -> Inputs:
    return {"input_values": torch.randn(batch, count)}


class Architecture(NamedTuple):
    title: str  # of the published model
    inputs: Callable[[int, int], Inputs]
    shape: tuple[int, int]  # the arguments of `inputs`
    tiny_shape: tuple[int, int]
    tiny: Mapping[str, Any]
    published: Mapping[str, Any] = {}  # where that differs from the configuration's defaults


def _layers(count: int, width: int, heads: int, inner: int) -> dict[str, int]:
    sizes = {"hidden_size": width, "intermediate_size": inner}
    return sizes | {"num_hidden_layers": count, "num_attention_heads": heads}


def _both_sides(count: int, width: int, heads: int, inner: int) -> dict[str, int]:
    sizes = {"layers": count, "attention_heads": heads, "ffn_dim": inner}
    return {f"{side}_{x}": n for side in ("encoder", "decoder") for x, n in sizes.items()} | {
        "d_model": width
    }


_TINY = _layers(1, 32, 2, 64)
_TEXT = _TINY | {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_IMAGE = _TINY | {"image_size": 32, "patch_size": 8}
_SMOLLM = _layers(30, 576, 9, 1536) | {"num_key_value_heads": 3, "vocab_size": 49152}
_STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}

# By transformers' `model_type`.
ARCHITECTURES = {
    "bert": Architecture("BERT-base, 8 x 128 tokens", _tokens, (8, 128), (2, 9), _TEXT),
    "deberta-v2": Architecture(
        "DeBERTa-v3-small, 8 x 128 tokens",
        _tokens,
        (8, 128),
        (2, 9),
        _TEXT | (_RELATIVE := {"relative_attention": True, "pos_att_type": ["p2c", "c2p"]}),
        _layers(6, 768, 12, 3072) | _RELATIVE | {"position_buckets": 256},
    ),
    "modernbert": Architecture(
        "ModernBERT-base, 8 x 128 tokens",
        _tokens,
        (8, 128),
        (2, 9),
        _TEXT | {"num_hidden_layers": 2, "local_attention": 4, "cls_token_id": 1, "sep_token_id": 2},
    ),
    "gpt2": Architecture("GPT-2, 512 tokens", _tokens, (1, 512), (2, 9), _TEXT),
    "llama": Architecture(
        "SmolLM2-135M, 512 tokens", _tokens, (1, 512), (2, 9), _TEXT | {"num_key_value_heads": 1}, _SMOLLM
    ),
    "t5": Architecture(
        "T5-small, 8 x 128 tokens",
        _translation,
        (8, 128),
        (2, 9),
        {"vocab_size": 99, "d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2},
    ),
    "vit": Architecture("ViT-B/16, 1 image", _images, (1, 224), (2, 32), _IMAGE),
    "swin": Architecture(
        "Swin-T, 8 images",
        _images,
        (8, 224),
        (2, 32),
        {"image_size": 32, "embed_dim": 8, "depths": [2], "num_heads": [2], "window_size": 4},
    ),
    "resnet": Architecture("ResNet-50, 1 image", _images, (1, 224), (2, 32), _STAGES | {"embedding_size": 8}),
    "convnext": Architecture("ConvNeXt-T, 8 images", _images, (8, 224), (2, 32), _STAGES | {"num_stages": 2}),
    "clip": Architecture(
        "CLIP ViT-B/32, 8 images and captions",
        _captions,
        (8, 224),
        (2, 32),
        {"text_config": _TEXT, "vision_config": _IMAGE, "projection_dim": 16},
    ),
    "whisper": Architecture(
        "Whisper-base, 30 s and 16 tokens",
        _speech,
        (1, 3000),
        (2, 40),
        _both_sides(1, 32, 2, 64) | {"max_source_positions": 20},
        _both_sides(6, 512, 8, 2048),
    ),
    "wav2vec2": Architecture(
        "wav2vec 2.0, 5 s",
        _samples,
        (1, 80000),
        (2, 400),
        _TINY
        | {"conv_dim": [16, 16], "conv_stride": [5, 2], "conv_kernel": [10, 3]}
        | {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2},
    ),
}


def build(kind: str, tiny: bool = False) -> tuple[torch.nn.Module, Inputs]:
    """The bare model, without a head, and the arguments of one call."""
    architecture = ARCHITECTURES[kind]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        kind, **(architecture.tiny if tiny else architecture.published)
    )
    config.use_cache = False
    inputs = architecture.inputs(*(architecture.tiny_shape if tiny else architecture.shape))
    return transformers.AutoModel.from_config(config).eval(), inputs
