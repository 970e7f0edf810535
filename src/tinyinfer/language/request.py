"""One sequence that a caller wants continued, as the scheduler sees it."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from hashlib import blake2b
from queue import SimpleQueue
from typing import Protocol

from tinyinfer.ir.types import Array
from tinyinfer.language.decoding import Sampling


class Constraint(Protocol):
    """Follows a reply token by token, and says which may come next."""

    @property
    def is_complete(self) -> bool: ...

    def allowed(self) -> Array: ...

    def accept(self, token: int) -> None: ...


@dataclass(eq=False)
class Request:
    """Any thread may read it. Read `is_done` before `tokens`, or the last token may be missed."""

    tokens: list[int]  # the prompt, to which the reply is appended
    max_length: int  # of both together
    sampling: Sampling = field(default_factory=Sampling)
    seed: int = 0
    end_tokens: Collection[int] = ()
    new_constraint: Callable[[], Constraint] | None = None
    logits: Array | None = None  # if given, it is filled for the prompt, and nothing is sampled

    prompt_length: int = field(init=False)
    cached_tokens: int | None = None  # of the prompt, once it has a seat
    is_done: bool = False
    is_complete: bool = False  # whether its constraint allows nothing more
    error: Exception | None = None
    made_at: float = field(default_factory=time.perf_counter)
    first_token_at: float = 0.0
    last_token_at: float = 0.0
    wake: SimpleQueue[None] = field(default_factory=SimpleQueue)  # its thread sleeps on this

    def __post_init__(self) -> None:
        self.prompt_length = len(self.tokens)

    def draw(self, position: int) -> float:
        """The number that picks the token at `position`, the same however often and with whom it is sampled.

        It has 24 bits, so that it stays below 1 in float32.
        """
        digest = blake2b(b"%d %d" % (self.seed, position - self.prompt_length), digest_size=3).digest()
        return int.from_bytes(digest) / (1 << 24)
