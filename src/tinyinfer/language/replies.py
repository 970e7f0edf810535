"""A reply, and its text as it arrives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from tinyinfer.errors import TinyInferError
from tinyinfer.language.request import Request
from tinyinfer.language.scheduler import Scheduler
from tinyinfer.language.text import TextStream

_UNWATCHED_TOKENS = 16  # handled at once where no one waits for each, so that threads wake less often


@dataclass(frozen=True)
class Reply:
    text: str  # empty if the model has no vocabulary
    tokens: list[int]  # with the end token, or those that spell the stop string
    finish_reason: Literal["stop", "length"]
    prompt_tokens: int
    cached_tokens: int  # of the prompt's, those that were not read again
    first_token_seconds: float = field(compare=False)  # from the call, waiting for a seat included
    decoding_seconds: float = field(compare=False)  # from the first token to the last

    @property
    def tokens_per_second(self) -> float | None:
        """From the first token on, so None without a second."""
        return (len(self.tokens) - 1) / self.decoding_seconds if self.decoding_seconds else None


class ReplyStream:
    """Iterates over a reply's pieces of text, or over its token ids if the model has no vocabulary.

    Closing or dropping it stops the reply, as does an interrupt while it waits.
    """

    def __init__(
        self, scheduler: Scheduler, request: Request, text: TextStream | None, has_stops: bool
    ) -> None:
        self._scheduler, self._request = scheduler, request
        self._text, self._has_stops = text, has_stops
        self._pieces: list[str] = []
        self._taken = self._given = request.prompt_length  # positions in the request's tokens
        self._last_token_at = 0.0
        self._finish_reason: Literal["stop", "length"] | None = None

    @property
    def is_finished(self) -> bool:
        return self._finish_reason is not None

    @property
    def reply(self) -> Reply:
        """Once the stream has ended or been closed."""
        if self._finish_reason is None:
            raise TinyInferError("the reply is not finished: read the stream to its end, or close it")
        request = self._request
        tokens = request.tokens[request.prompt_length : self._taken]
        return Reply(
            "".join(self._pieces),
            tokens,
            self._finish_reason,
            request.prompt_length,
            request.cached_tokens or 0,
            request.first_token_at - request.made_at if tokens else 0.0,
            self._last_token_at - request.first_token_at if len(tokens) > 1 else 0.0,
        )

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        while self._text or self._given == self._taken:
            if self._finish_reason:
                raise StopIteration
            if piece := self.poll():
                return piece
        self._given += 1
        return self._request.tokens[self._given - 1]

    def poll(self, *, eager: bool = True) -> str:
        """Works or waits for about one step, and gives the new text, which may be none.

        Unless `eager`, it may wait for several tokens.
        """
        try:
            wanted = 1 if eager or self._has_stops else _UNWATCHED_TOKENS
            self._scheduler.advance(self._request, self._taken + wanted)
            return self._take()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._scheduler.cancel(self._request)
        self._finish_reason = self._finish_reason or "stop"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def _take(self) -> str:
        if self._finish_reason:
            return ""
        request, text, new = self._request, self._text, ""
        is_done = request.is_done  # read first, since another thread may yet add a token
        reason: Literal["stop", "length"] | None = None
        for token in request.tokens[self._taken :]:
            self._taken, self._last_token_at = self._taken + 1, request.last_token_at
            if token in request.end_tokens:
                reason = "stop"
            elif text:
                new += text.push(token)
                if text.stopped:
                    reason = "stop"
                    break
        if is_done and not reason and not new:  # text that came before an error is given first
            if request.error:
                raise request.error
            reason = "stop" if request.is_complete else "length"
        if reason and text:
            new += text.finish()
        if new:
            self._pieces.append(new)
        if reason:
            self._finish_reason = reason
            self.close()
        return new


def finish_all(streams: list[ReplyStream], seats: int) -> list[Reply]:
    """Follows the text of all that can have a seat, so that each frees it at its stop string."""
    unfinished = list(streams)
    while unfinished:
        unfinished[0].poll(eager=False)
        for stream in unfinished[1:seats]:
            stream._take()
        unfinished[:seats] = [stream for stream in unfinished[:seats] if not stream.is_finished]
    return [stream.reply for stream in streams]
