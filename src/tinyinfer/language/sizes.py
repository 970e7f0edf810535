"""The shapes of what a decoder keeps between calls."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from tinyinfer.ir.types import Array, DType
from tinyinfer.language.checkpoint import Config
from tinyinfer.language.decoding import PAGE_TOKENS


@dataclass(frozen=True)
class Sizes:
    config: Config
    cache_dtype: DType
    seats: int

    @property
    def context_pages(self) -> int:
        return -(-self.config.context_length // PAGE_TOKENS)

    @property
    def page_bytes(self) -> int:
        """In all layers together."""
        return self.config.layers * math.prod(self.cache_shape(1)) * self.cache_dtype.itemsize

    def cache_shape(self, pages: int) -> tuple[int, int, int]:
        """Of one layer. A position's keys and values lie together, so that one kernel writes both."""
        return pages * PAGE_TOKENS, 2 * self.config.kv_heads, self.config.head_size

    def all_allowed(self, rows: int) -> Array:
        return np.full((rows, -(-self.config.vocabulary // 32)), 0xFFFFFFFF, np.uint32)
