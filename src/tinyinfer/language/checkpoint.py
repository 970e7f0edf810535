"""A language model's settings and weights, in the same terms whichever kind of file they came from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from tinyinfer.ir.types import Array


@dataclass(frozen=True)
class Rotary:
    """A rotary position embedding, with its scaling worked out."""

    frequencies: tuple[float, ...]  # radians for each position, for each pair that turns; the rest stay
    magnitude: float = 1.0  # a factor on the sines and cosines
    interleaved: bool = False  # whether pairs are neighbours, and not the two halves of what turns


@dataclass(frozen=True)
class Config:
    architecture: str  # GGUF's name for it
    vocabulary: int
    width: int
    hidden: int  # the feed-forward network's width
    heads: int
    kv_heads: int
    head_size: int
    context_length: int
    norm_epsilon: float
    attention_scale: float
    rotaries: tuple[Rotary, ...]  # one for each layer
    windows: tuple[int | None, ...]  # for each layer, how many positions a token sees, its own included
    activation: Literal["silu", "gelu_tanh"] = "silu"
    embedding_scale: float = 1.0
    logit_softcap: float = 0.0

    @property
    def layers(self) -> int:
        return len(self.windows)


@dataclass(frozen=True)
class Matrix:
    """A weight of [outputs, inputs], as its file holds it."""

    format: str  # GGUF's name for it, such as "F16", "BF16" or "Q4_K"
    columns: int
    rows: Array  # uint8 [outputs, bytes], usually a view of a mapped file


@dataclass(frozen=True)
class Checkpoint:
    """Weights have GGUF's names, such as `blk.0.attn_q.weight`. Fused ones are split into `attn_q`, `attn_k`
    and `attn_v`, or `ffn_gate` and `ffn_up`. Without `output.weight`, the embedding serves as that."""

    config: Config
    matrices: Mapping[str, Matrix]
    vectors: Mapping[str, Array]  # float32 biases, and norms' factors with any offset added
