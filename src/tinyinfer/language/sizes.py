"""The shapes of what a decoder keeps between calls."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from tinyinfer.ir.types import INT32, Array, DType, TensorType
from tinyinfer.language.checkpoint import Config
from tinyinfer.language.decoding import PAGE_TOKENS, pages_for
from tinyinfer.language.transformer import cache_name


@dataclass(frozen=True)
class Sizes:
    config: Config
    cache_dtype: DType
    seats: int

    @property
    def context_pages(self) -> int:
        return pages_for(self.config.context_length)

    @property
    def page_bytes(self) -> int:
        """In all layers together."""
        return self.config.layers * math.prod(self.cache_shape(1)) * self.cache_dtype.itemsize

    def cache_shape(self, pages: int) -> tuple[int, int, int]:
        """Of one layer. A position's keys and values lie together, so that one kernel writes both."""
        return pages * PAGE_TOKENS, 2 * self.config.kv_heads, self.config.head_size

    def held_types(self, pages: int, sampled_rows: int) -> dict[str, TensorType]:
        """Of the transformer's inputs that stay on the device. With no rows to sample, only the caches."""
        cache = TensorType(self.cache_dtype, self.cache_shape(pages))
        types = dict.fromkeys(map(cache_name, range(self.config.layers)), cache)
        if sampled_rows:
            allowed = self.all_allowed(sampled_rows)
            types["sampled"] = TensorType(INT32, (self.seats,))
            types["allowed"] = TensorType(allowed.dtype, allowed.shape)
        return types

    def all_allowed(self, rows: int) -> Array:
        return np.full((rows, -(-self.config.vocabulary // 32)), 0xFFFFFFFF, np.uint32)
