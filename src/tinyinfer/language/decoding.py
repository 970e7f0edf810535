"""What a scheduler asks of a decoder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from tinyinfer.ir.types import Array

PAGE_TOKENS = 32  # the key-value cache is handed out in pages of this many positions


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE_TOKENS)


@dataclass(frozen=True)
class Sampling:
    """The filters apply in this order, after the temperature. The defaults filter nothing."""

    temperature: float = 1.0  # 0 is greedy
    top_k: int = 0
    top_p: float = 1.0
    min_p: float = 0.0


@dataclass(frozen=True)
class Row:
    """One sequence's part in a call of the decoder."""

    seat: int  # below `seats`. The decoder remembers the token that it last sampled for each seat
    pages: Sequence[int]  # that hold the sequence's positions in order, the new ones included
    position: int  # of the first new token
    tokens: Sequence[int] | None  # the new tokens; None for the one that the seat remembers
    sampling: Sampling
    draw: float  # uniform in [0, 1), which picks the token
    allowed: Array | None = None  # uint32; token t may be sampled if bit t % 32 of word t // 32 is set


class Pending(Protocol):
    def tokens(self) -> list[int]:
        """Waits for the token that was sampled for each row."""


class Decoding(Protocol):
    """Work runs in the order of the calls."""

    is_asynchronous: bool  # whether calls only queue their work, and return at once
    context_length: int
    seats: int  # the most rows in a step
    chunk_tokens: int  # the most tokens that one call reads
    pages: int  # in the cache now
    max_pages: int  # that it can grow to; at least one whole context

    def grow(self, pages: int) -> None:
        """Makes the cache at least this large, and keeps what it holds. If the GPU has no room, raises
        `LimitError` and changes nothing."""

    def copy_page(self, source: int, target: int) -> None: ...

    def read(self, row: Row) -> Pending:
        """Puts a chunk of a prompt into the cache, and samples the token after it."""

    def step(self, rows: Sequence[Row]) -> Pending:
        """The same for one token in each of several sequences."""

    def logits(self, row: Row) -> Array:
        """Like `read`, but gives float32 [tokens, vocabulary] and samples nothing."""
