"""Runs the transformer on the NumPy meaning of its primitives, where there is no GPU."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from tinyinfer.errors import LimitError
from tinyinfer.ir import ops
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import apply
from tinyinfer.ir.types import INT32, Array
from tinyinfer.language.checkpoint import Config
from tinyinfer.language.decoding import PAGE_TOKENS
from tinyinfer.language.sizes import Sizes
from tinyinfer.language.transformer import Transformer, cache_name
from tinyinfer.nn.packed import Packed
from tinyinfer.runtime import NumpyRunner


class OnNumpy:
    def __init__(
        self, config: Config, weights: Mapping[str, Packed], vectors: Mapping[str, Array], sizes: Sizes
    ) -> None:
        # Copies, since the file may change while the model is in use.
        held = {
            name: x._replace(words=apply(ops.Constant(name, np.array(value_of(x.words)))))
            for name, x in weights.items()
        }
        self.model = Transformer(config, held, vectors)
        self._runner, self._sizes = NumpyRunner(self.model), sizes
        self._sampled = np.zeros(sizes.seats, INT32)
        self._caches = {
            cache_name(n): np.zeros(sizes.cache_shape(0), sizes.cache_dtype) for n in range(config.layers)
        }

    def prepare(self, feeds: Mapping[str, Array]) -> None:
        pass

    def grow(self, pages: int) -> None:
        try:
            self._caches = {
                name: np.pad(cache, [(0, pages * PAGE_TOKENS - len(cache)), (0, 0), (0, 0)])
                for name, cache in self._caches.items()
            }
        except MemoryError as error:
            raise LimitError(
                f"there is no memory for a cache of {pages * self._sizes.page_bytes:,} bytes"
            ) from error

    def copy_page(self, source: int, target: int) -> None:
        for cache in self._caches.values():
            pages = cache.reshape(-1, *self._sizes.cache_shape(1))
            pages[target] = pages[source]

    def run(self, feeds: Mapping[str, Array], allowed: Array | None) -> Callable[[], Array]:
        if "settings" in feeds:
            allowed = self._sizes.all_allowed(len(feeds["batch"])) if allowed is None else allowed
            feeds = {**feeds, "sampled": self._sampled, "allowed": allowed}
        result, *caches = map(np.asarray, self._runner.run({**feeds, **self._caches}))
        self._caches = dict(zip(self._caches, caches, strict=True))
        self._sampled = result if "settings" in feeds else self._sampled
        return lambda: result
