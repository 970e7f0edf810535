"""Works out a rotary embedding's frequencies from its base and its scaling."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Annotated, TypeVar

import msgspec
import numpy as np

from tinyinfer.errors import ModelError
from tinyinfer.ir.types import Array
from tinyinfer.language.checkpoint import Rotary
from tinyinfer.language.files.architectures import unsupported
from tinyinfer.language.files.values import NonNegative, Positive

T = TypeVar("T")


class Rope(msgspec.Struct, frozen=True, kw_only=True):
    """Has the names of transformers' `rope_parameters`."""

    rope_theta: Annotated[float, msgspec.Meta(gt=1, le=1e30)]
    original_max_position_embeddings: Annotated[int, msgspec.Meta(ge=2, le=1 << 32)]
    rope_type: str = "default"
    partial_rotary_factor: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0
    factor: Positive | None = None
    attention_factor: Positive | None = None
    low_freq_factor: Positive | None = None
    high_freq_factor: Positive | None = None
    beta_fast: NonNegative | None = None
    beta_slow: NonNegative | None = None
    mscale: NonNegative | None = None
    mscale_all_dim: NonNegative | None = None
    truncate: bool = True
    short_factor: tuple[Positive, ...] | None = None
    long_factor: tuple[Positive, ...] | None = None

    def max_context(self, stated: int) -> int:
        """Models' cards tell users to add YaRN to the settings, and to leave the stated length as it is."""
        if self.rope_type == "yarn" and self.factor:
            return max(stated, int(self.factor * self.original_max_position_embeddings))
        return stated

    def rotary(self, size: int, context_length: int, max_context: int, interleaved: bool = False) -> Rotary:
        """For the first `size` elements of each head."""
        if self.rope_type not in _SCALINGS:
            raise unsupported(f"the rotary scaling {self.rope_type!r}", _SCALINGS)
        if size % 2:
            raise ModelError(f"its rotary embedding turns {size} elements, which cannot be paired")
        plain = self.rope_theta ** -(np.arange(0, size, 2) / size)
        stretch = self.factor or max_context / self.original_max_position_embeddings
        is_long = context_length > self.original_max_position_embeddings
        frequencies, magnitude = _SCALINGS[self.rope_type](self, plain, stretch, is_long)
        return Rotary(tuple(frequencies.tolist()), magnitude, interleaved)

    def required(self, key: str, value: T | None) -> T:
        if value is None:
            raise ModelError(f"its rotary scaling {self.rope_type!r} lacks {key}")
        return value


def _linear(rope: Rope, plain: Array, stretch: float, is_long: bool) -> tuple[Array, float]:
    return plain / rope.required("factor", rope.factor), 1.0


def _llama3(rope: Rope, plain: Array, stretch: float, is_long: bool) -> tuple[Array, float]:
    """Pairs that made few turns in the original context are slowed, and those that made many are not."""
    few = rope.required("low_freq_factor", rope.low_freq_factor)
    many = rope.required("high_freq_factor", rope.high_freq_factor)
    turns = plain * rope.original_max_position_embeddings / math.tau
    slowed = 1 - _ramp(turns, few, many)
    return plain * (1 - slowed + slowed / rope.required("factor", rope.factor)), 1.0


def _yarn(rope: Rope, plain: Array, stretch: float, is_long: bool) -> tuple[Array, float]:
    """Like llama3, but blends by a pair's index, and sharpens attention."""

    def pair_that_makes(turns: float) -> float:
        slowing = math.log(rope.original_max_position_embeddings / math.tau) - math.log(turns)
        return len(plain) * slowing / math.log(rope.rope_theta)

    def sharpening(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(stretch, 1))

    first, last = pair_that_makes(rope.beta_fast or 32), pair_that_makes(rope.beta_slow or 1)
    if rope.truncate:
        first, last = math.floor(first), math.ceil(last)
    slowed = _ramp(np.arange(len(plain)), max(first, 0), min(last, 2 * len(plain) - 1))
    magnitude = sharpening(1)
    if rope.mscale and rope.mscale_all_dim:
        magnitude = sharpening(rope.mscale) / sharpening(rope.mscale_all_dim)
    return plain * (1 - slowed + slowed / stretch), rope.attention_factor or magnitude


def _longrope(rope: Rope, plain: Array, stretch: float, is_long: bool) -> tuple[Array, float]:
    """The context's length picks the factors, and not a sequence's, since cached keys cannot turn again."""
    key, factors = ("long_factor", rope.long_factor) if is_long else ("short_factor", rope.short_factor)
    if len(factors := rope.required(key, factors)) != len(plain):
        raise ModelError(f"its {key} has {len(factors)} values for {len(plain)} rotary pairs")
    magnitude = math.sqrt(1 + math.log(max(stretch, 1), rope.original_max_position_embeddings))
    return plain / np.array(factors), rope.attention_factor or magnitude


def _ramp(x: Array, start: float, end: float) -> Array:
    """From 0 at `start` to 1 at `end`."""
    ramp: Array = np.clip((x - start) / (end - start or 1e-3), 0, 1)
    return ramp


_SCALINGS: dict[str, Callable[[Rope, Array, float, bool], tuple[Array, float]]] = {
    "default": lambda rope, plain, stretch, is_long: (plain, 1.0),
    "linear": _linear,
    "llama3": _llama3,
    "yarn": _yarn,
    "longrope": _longrope,
}
