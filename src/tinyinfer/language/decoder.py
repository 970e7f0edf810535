"""Turns a scheduler's calls into runs of the transformer, on a GPU or on NumPy."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tinyinfer.errors import InputError, LimitError, TinyInferError
from tinyinfer.gpu import GPUContext, activity, device_of
from tinyinfer.gpu.context import open_context
from tinyinfer.ir.ops.sampling import SETTINGS
from tinyinfer.ir.types import FLOAT16, FLOAT32, Array
from tinyinfer.language.batch_layout import batch_of
from tinyinfer.language.checkpoint import Checkpoint
from tinyinfer.language.decoding import PAGE_TOKENS, Row
from tinyinfer.language.on_gpu import OnGpu
from tinyinfer.language.on_numpy import OnNumpy
from tinyinfer.language.sizes import Sizes
from tinyinfer.language.transformer import Transformer
from tinyinfer.language.weights import packed_weights
from tinyinfer.runtime.verdicts import vet

# A GPU has a plan for each of these counts of sequences, and of a prompt's tokens. Others are padded.
_STEP_ROWS = (1, 2, 4, 8, 16)
_CHUNK_TOKENS = (16, 64, 256, 512)
_MAX_CHUNK_TOKENS_IF_SLOW = 256  # other sequences wait while a chunk is read
_MAX_LOGITS_TOKENS = 64  # of 262,144 logits each, they take half a binding
_MAX_CACHE_BYTES = 4 << 30  # unless one context takes more


@dataclass(frozen=True)
class _Sampled:
    wait: Callable[[], Array]
    seats: list[int]

    def tokens(self) -> list[int]:
        by_seat = self.wait().tolist()
        return [by_seat[seat] for seat in self.seats]


class Decoder:
    """See `Decoding`. One thread at a time may call it."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        ctx: GPUContext | None = None,
        *,
        precision: str = "auto",
        quantize: str | None = None,
        device: str = "auto",
    ) -> None:
        if precision not in ("auto", "fp32"):
            raise InputError(f"precision must be 'auto' or 'fp32', not {precision!r}")
        config, weights = checkpoint.config, packed_weights(checkpoint.matrices, quantize)
        self.context = open_context(ctx, device)
        gpu = device_of(self.context) if self.context else None
        rounds = precision == "auto" and gpu is not None and vet(gpu).allows_half
        self.context_length, self.seats, self.pages = config.context_length, _STEP_ROWS[-1], 0
        is_fast = gpu and gpu.info.type == "discrete"
        self.chunk_tokens = _CHUNK_TOKENS[-1] if is_fast else _MAX_CHUNK_TOKENS_IF_SLOW

        sizes = Sizes(config, FLOAT16 if rounds else FLOAT32, self.seats)
        self.max_pages = max(
            min(self.seats * sizes.context_pages, _MAX_CACHE_BYTES // sizes.page_bytes), sizes.context_pages
        )
        if gpu:
            self.max_pages = min(
                self.max_pages, gpu.target.max_binding_bytes * config.layers // sizes.page_bytes
            )
        if self.max_pages < sizes.context_pages:
            raise LimitError(
                f"a context of {self.context_length:,} tokens is too long for this device, whose "
                f"buffers hold {self.max_pages * PAGE_TOKENS:,}: pass a smaller context length"
            )
        self._sizes, self._gpu, self.is_asynchronous = sizes, gpu.gpu if gpu else None, gpu is not None
        self._backend: OnGpu | OnNumpy | None
        if gpu:
            self._backend = OnGpu(
                gpu, Transformer(config, weights, checkpoint.vectors), sizes, self.max_pages, rounds
            )
        else:
            self._backend = OnNumpy(config, weights, checkpoint.vectors, sizes)
        self._modules = self._backend.model.modules
        self.grow(1)
        # Uploads the weights, so that the file is not read again, and shows whether they fit.
        self._backend.prepare(self._feeds([], 1, 1))

    def grow(self, pages: int) -> None:
        if pages > self.pages:
            self._alive().grow(pages)
            self.pages = pages

    def copy_page(self, source: int, target: int) -> None:
        self._alive().copy_page(source, target)

    def read(self, row: Row) -> _Sampled:
        for piece, length in self._pieces(row, self.chunk_tokens):
            sampled = self._sample("LanguageModel.read", [piece], 1, length)
        return sampled

    def step(self, rows: Sequence[Row]) -> _Sampled:
        count = next(count for count in _STEP_ROWS if count >= len(rows)) if self._gpu else len(rows)
        return self._sample("LanguageModel.step", rows, count, 1)

    def logits(self, row: Row) -> Array:
        parts = []
        for piece, length in self._pieces(row, _MAX_LOGITS_TOKENS):
            batch = batch_of([piece], 1, length, self._sizes.context_pages)
            parts.append(self._alive().run({"batch": batch}, None)()[0, : len(piece.tokens or ())])
        return np.concatenate(parts)

    def warm_up(self) -> None:
        """Makes every plan now. Any thread may call this."""
        chunks = [(1, length) for length in _CHUNK_TOKENS if length <= self.chunk_tokens]
        for count, length in (*chunks, *((count, 1) for count in _STEP_ROWS)):
            self._alive().prepare(self._feeds([], count, length))

    def destroy(self) -> None:
        self._backend = None
        gc.collect()  # compiling leaves cycles that keep the file mapped, and Windows cannot delete it then
        if self.context:
            device_of(self.context).give_back_memory()

    def _sample(self, name: str, rows: Sequence[Row], count: int, length: int) -> _Sampled:
        start, feeds, allowed = activity.begin(), self._feeds(rows, count, length), None
        if any(row.allowed is not None for row in rows):
            allowed = self._sizes.all_allowed(count)
            for own, row in zip(allowed, rows, strict=False):
                if row.allowed is not None:
                    own[:] = row.allowed
        wait = self._alive().run(feeds, allowed)
        if start:
            activity.report_operation(self._gpu, name, start, (), self._modules)
        return _Sampled(wait, [row.seat for row in rows])

    def _feeds(self, rows: Sequence[Row], count: int, length: int) -> dict[str, Array]:
        settings = np.zeros((count, len(SETTINGS)), FLOAT32)
        for own, row in zip(settings, rows, strict=False):
            how, top_k = row.sampling, min(row.sampling.top_k, self._sizes.config.vocabulary)
            own[:] = how.temperature, top_k, how.top_p, how.min_p, row.draw
        return {"batch": batch_of(rows, count, length, self._sizes.context_pages), "settings": settings}

    def _pieces(self, row: Row, most: int) -> Iterator[tuple[Row, int]]:
        """With the length that each is padded to. Only the shortest may be half padding."""
        assert row.tokens is not None
        lengths, done = [length for length in _CHUNK_TOKENS if length <= most], 0
        while left := len(row.tokens) - done:
            length = max((length for length in lengths if length < 2 * left), default=lengths[0])
            length = min(left, most) if left == 1 or not self._gpu else length
            yield replace(row, position=row.position + done, tokens=row.tokens[done : done + length]), length
            done += min(length, left)

    def _alive(self) -> OnGpu | OnNumpy:
        if self._backend is None:
            raise TinyInferError("the LanguageModel was destroyed")
        return self._backend
