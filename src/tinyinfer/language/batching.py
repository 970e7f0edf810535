"""Continuous batching: which requests have a seat and pages, and what the decoder does next.

A round queues one step for all sequences that are decoding, and about one chunk of prompts. Only then does it
wait for the round before, so the GPU has work while the host handles tokens. A sequence that turns out to
have ended has had one step too many, whose token is dropped.

A request's tokens and the tree of pages are always right. All else can be thrown away, and is after an
interrupt or an error: a request that loses its seat starts again from its tokens and what the cache holds.
"""

from __future__ import annotations

import time
from dataclasses import dataclass

from tinyinfer.errors import LimitError
from tinyinfer.ir.types import Array
from tinyinfer.language.decoding import PAGE_TOKENS, Decoding, Pending, Row, pages_for
from tinyinfer.language.pages import PageCache, PageTable
from tinyinfer.language.request import Constraint, Request


@dataclass(eq=False, slots=True)
class _Sequence:
    """A request for as long as it has a seat."""

    request: Request
    seat: int
    table: PageTable
    queued: int  # positions that the decoder has been asked to write
    constraint: Constraint | None = None
    allowed: Array | None = None  # by the constraint, for the next token
    read_in_round: int = 0
    is_seated: bool = True


# For each row of a call: its sequence, and the position after its last token.
_Call = tuple[Pending, list[tuple[_Sequence, int]]]


class Batcher:
    """Any thread may `add` and `cancel` at any time. Only one at a time may run a round."""

    def __init__(self, decoder: Decoding) -> None:
        self.requests: dict[Request, None] = {}  # not yet done, oldest first
        self._decoder, self._cache = decoder, PageCache(decoder)
        self._seated: dict[Request, _Sequence] = {}
        self._calls: list[_Call] = []  # of the last round
        self._blocked: Request | None = None  # found too few pages, and none has come free since
        self._at_risk: list[Request] = []  # those that an error now would be about
        self._rounds = 0
        self._is_unfinished = self._has_failed = False

    def add(self, request: Request) -> None:
        if len(request.tokens) < request.max_length or request.logits is not None:
            self.requests[request] = None
        else:
            request.is_done = True

    def cancel(self, request: Request) -> None:
        """The next round frees its seat and pages. Takes no lock, so a finalizer may call it."""
        request.is_done = True
        self.requests.pop(request, None)

    def fail(self, request: Request, error: Exception) -> None:
        if not request.is_done:
            request.error = error
        self.cancel(request)

    def run_round(self) -> None:
        try:
            if self._is_unfinished:
                self._mend()
            self._is_unfinished = True
            self._rounds += 1
            for sequence in [sequence for request, sequence in self._seated.items() if request.is_done]:
                self._unseat(sequence)
            earlier, self._calls = self._calls, []
            self._queue_step()
            if len(self._seated) < min(len(self.requests), self._decoder.seats):
                self._admit()
            self._queue_reads()
            if not self._decoder.is_asynchronous:  # the tokens are there, and would wait a round for nothing
                earlier, self._calls = self._calls, []
            for call in earlier:
                self._collect(*call)
            self._is_unfinished = False
        except Exception as error:
            self._has_failed = True
            for request in self._at_risk or list(self.requests):
                self.fail(request, error)
        self._at_risk = []

    def _mend(self) -> None:
        self._seated, self._calls, self._blocked, self._at_risk = {}, [], None, []
        self._cache.reset(keep_tokens=not self._has_failed)  # a decoder that failed may have lost them
        self._has_failed = False
        for request in list(self.requests):
            if request.is_done:
                self.cancel(request)

    def _admit(self) -> None:
        seats = sorted(set(range(self._decoder.seats)) - {s.seat for s in self._seated.values()})
        for request in list(self.requests):
            if not seats or request is self._blocked:  # later ones do not pass it, or it might never start
                break
            if request in self._seated or self._follows_a_reader(request):
                continue
            self._at_risk = [request]
            # The last token is always read, since the next one is sampled from that.
            reusable = request.tokens[:-1] if request.logits is None else []
            table = self._cache.open(reusable, len(request.tokens), insist=not self._seated)
            if table is not None:
                self._seat(_Sequence(request, seats.pop(0), table, table.filled))
            elif self._seated:
                self._blocked = request
                break
            else:
                self._fail_for_room(request)

    def _follows_a_reader(self, request: Request) -> bool:
        """Whether another prompt is about to fill a page that this one can then share."""
        return request.logits is None and any(
            (end := sequence.table.filled + PAGE_TOKENS) <= other.prompt_length
            and other.logits is None
            and request.tokens[:end] == other.tokens[:end]
            for other, sequence in self._seated.items()
        )

    def _seat(self, sequence: _Sequence) -> None:
        request = sequence.request
        self._seated[request] = sequence
        if request.cached_tokens is None:
            request.cached_tokens = sequence.queued
        if request.logits is None:
            self._follow(sequence, request.tokens[request.prompt_length :])

    def _unseat(self, sequence: _Sequence) -> None:
        sequence.is_seated, self._blocked = False, None
        del self._seated[sequence.request]
        self._cache.close(sequence.table)

    def _queue_step(self) -> None:
        ready = []
        for sequence in list(self._seated.values()):
            request, position = sequence.request, sequence.queued
            unread = len(request.tokens) - position  # 0 if the next token is still on the GPU
            if (
                (unread == 1 or (unread == 0 and not sequence.constraint))
                and position + 1 < request.max_length
                and request.logits is None
                and sequence.is_seated
                and (position < PAGE_TOKENS * len(sequence.table.indices) or self._extend(sequence))
            ):
                ready.append(sequence)
        if ready:
            self._at_risk = [sequence.request for sequence in ready]
            rows = [self._next_row(sequence, 1) for sequence in ready]
            self._calls.append(
                (self._decoder.step(rows), [(sequence, sequence.queued) for sequence in ready])
            )

    def _extend(self, sequence: _Sequence) -> bool:
        """Finds it one more page. Newer sequences are preempted for it, so the oldest always goes on."""
        self._at_risk = [sequence.request]
        while not self._cache.extend(sequence.table, insist=len(self._seated) == 1):
            if (newest := next(reversed(self._seated.values()))) is sequence:
                # A token that is still on the GPU may yet end it.
                if len(self._seated) == 1 and sequence.table.filled == sequence.queued:
                    self._fail_for_room(sequence.request)
                return False
            self._unseat(newest)
        return True

    def _queue_reads(self) -> None:
        """Prompts take turns, so a short one does not wait for all of a long one."""
        readers = [
            sequence
            for request, sequence in self._seated.items()
            if len(request.tokens) - sequence.queued > (request.logits is None) and not request.is_done
        ]
        budget = chunk = self._decoder.chunk_tokens
        for sequence in sorted(readers, key=lambda reader: reader.read_in_round):
            if budget <= 0:
                break
            request, start = sequence.request, sequence.queued
            count = min(len(request.tokens) - start, chunk)
            budget -= max(count, PAGE_TOKENS)  # a call has a cost of its own
            self._at_risk, sequence.read_in_round = [request], self._rounds
            row = self._next_row(sequence, count)
            if request.logits is None:
                self._calls.append((self._decoder.read(row), [(sequence, sequence.queued)]))
            else:
                request.logits[start : sequence.queued] = self._decoder.logits(row)
                if sequence.queued == len(request.tokens):
                    self.cancel(request)

    def _next_row(self, sequence: _Sequence, count: int) -> Row:
        request, start = sequence.request, sequence.queued
        sequence.queued = end = start + count
        return Row(
            sequence.seat,
            sequence.table.indices[: pages_for(end)],
            start,
            request.tokens[start:end] or None,
            request.sampling,
            request.draw(end),
            sequence.allowed if end == len(request.tokens) else None,
        )

    def _collect(self, pending: Pending, rows: list[tuple[_Sequence, int]]) -> None:
        self._at_risk = [s.request for s, _ in rows if s.is_seated and not s.request.is_done]
        if not self._at_risk:
            return
        tokens, now = pending.tokens(), time.perf_counter()
        for (sequence, end), token in zip(rows, tokens, strict=True):
            request = sequence.request
            if sequence.is_seated and not request.is_done:
                sequence.table.record(request.tokens, end)
                if end == len(request.tokens):
                    request.first_token_at, request.last_token_at = request.first_token_at or now, now
                    request.tokens.append(token)
                    self._follow(sequence, [token])

    def _follow(self, sequence: _Sequence, new_tokens: list[int]) -> None:
        """Takes in tokens of the reply, and ends the request if they end it."""
        request = sequence.request
        has_ended = bool(new_tokens) and new_tokens[-1] in request.end_tokens
        if request.new_constraint and not has_ended:
            try:
                constraint = sequence.constraint = sequence.constraint or request.new_constraint()
                for token in new_tokens:
                    constraint.accept(token)
                request.is_complete = has_ended = constraint.is_complete
                sequence.allowed = None if has_ended else constraint.allowed()
            except Exception as error:  # it concerns no other request
                self.fail(request, error)
        if has_ended or len(request.tokens) >= request.max_length:
            self.cancel(request)

    def _fail_for_room(self, request: Request) -> None:
        held, needed = self._decoder.pages * PAGE_TOKENS, len(request.tokens)
        cause = f"the GPU has no room to grow the cache from {held:,} tokens to {needed:,}"
        self.fail(request, LimitError(cause))
