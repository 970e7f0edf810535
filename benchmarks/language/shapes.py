"""The sizes of the models, and of the work that they are timed on."""

from typing import NamedTuple

NORM_EPSILON, ROTARY_BASE, TRAINED_CONTEXT = 1e-5, 500_000.0, 32_768


class Shape(NamedTuple):
    vocabulary: int
    width: int
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    is_tied: bool  # whether the embedding also gives the logits

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def kv_width(self) -> int:
        return self.kv_heads * self.head_size


SHAPES = {
    "tiny": Shape(1024, width=256, hidden=512, layers=2, heads=4, kv_heads=2, is_tied=True),
    "1b": Shape(128_256, width=2048, hidden=8192, layers=16, heads=32, kv_heads=8, is_tied=True),
    "8b": Shape(128_256, width=4096, hidden=14_336, layers=32, heads=32, kv_heads=8, is_tied=False),
}


class Workload(NamedTuple):
    tokens: int = 128  # to decode
    depth: int = 4096
    sequences: int = 16
    prompt: int = 512
    runs: int = 3  # of which the median counts, after a warm-up
    warm_up_ms: int = 1000  # an idle H100 drops to a sixth of its clock, and takes a while to recover

    @property
    def context(self) -> int:
        return max(self.depth, self.prompt) + self.tokens + 1
