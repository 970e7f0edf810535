"""Runs a language model on made-up tokens, and times it.

The decoder is called directly, so no prompt is found in the cache, and no end token stops a run early.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tinyinfer.errors import LimitError, TinyInferWarning
from tinyinfer.language.decoding import Decoding, Pending, Row, Sampling, pages_for
from tinyinfer.language.files import ModelFiles
from tinyinfer.measurement.latency import doubts_about, latency_of

# The same for every model, so that figures compare. All filters are at work.
_SAMPLING = Sampling(temperature=0.8, top_k=40, top_p=0.95, min_p=0.05)


@dataclass(frozen=True)
class Workload:
    """The prompt and the decoding both start at `depth`. The prompt is one sequence's."""

    prompt_tokens: int
    tokens: int
    depth: int
    sequences: int

    @property
    def length(self) -> int:
        return self.depth + max(self.prompt_tokens, self.tokens)


class Generation:
    """Gives each sequence pages of its own, and fills them to the workload's depth."""

    def __init__(self, decoder: Decoding, files: ModelFiles, work: Workload) -> None:
        if work.length > decoder.context_length:
            raise LimitError(f"{work.length:,} tokens do not fit in a context of {decoder.context_length:,}")
        each = pages_for(work.length)
        if work.sequences > (most := min(decoder.seats, decoder.max_pages // each)):
            raise LimitError(
                f"{most} sequences of {work.length:,} tokens fit at once, not {work.sequences:,}"
            )
        self.work, self._decoder = work, decoder
        self._vocabulary, self._random = files.checkpoint.config.vocabulary, np.random.default_rng(0)
        self._pages = [range(seat * each, (seat + 1) * each) for seat in range(work.sequences)]
        decoder.grow(each * work.sequences)
        for seat in range(work.sequences) if work.depth else ():
            self._read(seat, 0, work.depth)

    def read_prompt(self) -> None:
        self._read(0, self.work.depth, self.work.prompt_tokens)

    def steps(self) -> Iterator[Pending]:
        """Queues a step each time that it is advanced."""
        depth, seats = self.work.depth, range(self.work.sequences)
        for position in range(depth, depth + self.work.tokens):
            yield self._decoder.step([self._row(seat, position, int(position == depth)) for seat in seats])

    def step_seconds(self) -> list[float]:
        """Of one decoding. As in the scheduler, a step is queued before the last one's tokens are awaited."""
        times, steps = [time.perf_counter()], self.steps()
        pending: Pending | None = next(steps)
        while pending:
            earlier, pending = pending, next(steps, None)
            earlier.tokens()
            times.append(time.perf_counter())
        return [end - start for start, end in pairwise(times)]

    def _read(self, seat: int, start: int, count: int) -> None:
        end, chunk = start + count, self._decoder.chunk_tokens
        rows = (self._row(seat, at, min(chunk, end - at)) for at in range(start, end, chunk))
        *_, last = map(self._decoder.read, rows)
        last.tokens()

    def _row(self, seat: int, position: int, count: int) -> Row:
        """With `count` random tokens, or if that is 0 the one that was last sampled."""
        tokens = self._random.integers(self._vocabulary, size=count).tolist() if count else None
        pages = self._pages[seat][: pages_for(position + max(count, 1))]
        return Row(seat, pages, position, tokens, _SAMPLING, self._random.random(dtype=np.float32))


def time_generation(
    generation: Generation, runs: int, warmup: int, after_each: Callable[[], None] = lambda: None
) -> dict[str, Any]:
    """Prompts and decodings take turns, so that drift affects both alike. The result is plain data."""
    work, prompts, decodings = generation.work, [], []
    for _ in range(warmup + runs):
        start = time.perf_counter()
        generation.read_prompt()
        prompts.append(time.perf_counter() - start)
        decodings.append(generation.step_seconds())
        after_each()
    steps = latency_of([1e3 * seconds for run in decodings[warmup:] for seconds in run])
    for doubt in doubts_about(steps.samples, "steps"):
        warnings.warn(doubt, TinyInferWarning, stacklevel=2)
    rates = {
        "prompt": [work.prompt_tokens / seconds for seconds in prompts[warmup:]],
        "decoding": [work.tokens * work.sequences / sum(run) for run in decodings[warmup:]],
    }
    data: dict[str, Any] = {"runs": runs}
    for phase, samples in rates.items():
        name = f"{phase}_tokens_per_second"
        data |= {name: float(np.median(samples)), f"{name}_min": min(samples), f"{name}_max": max(samples)}
    return data | {f"step_{name}_ms": getattr(steps, name) for name in ("median", "p95", "p99", "max")}
