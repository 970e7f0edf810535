"""A reply's text, as its tokens arrive."""

from __future__ import annotations

import codecs
from collections.abc import Sequence

from tinyinfer.errors import InputError
from tinyinfer.language.text.messages import checked_text
from tinyinfer.language.text.tokenizer import Tokenizer


class TextStream:
    """Holds back part of a character, and whatever may yet turn out to be a stop string.

    The text goes on from `prompt_tokens`, so its first word keeps its space. With none, it is a new text.
    """

    def __init__(self, tokenizer: Tokenizer, prompt_tokens: Sequence[int], stops: Sequence[str]) -> None:
        self._stops = [checked_text(stop, "a stop string") for stop in stops]
        if "" in self._stops:
            raise InputError("a stop string must not be empty")
        self.stopped = False
        self._tokenizer = tokenizer
        self._drops_space = tokenizer.adds_space_after(prompt_tokens)
        self._held = ""
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        # A prompt of token ids may end up to three bytes into a character.
        self._utf8.decode(b"".join(map(tokenizer.piece, prompt_tokens[-3:])))

    def push(self, token: int) -> str:
        """The text that is now certain, which may be none."""
        if self.stopped or token in self._tokenizer.special:
            return ""
        piece = self._tokenizer.piece(token)
        if self._drops_space and piece:
            piece, self._drops_space = piece.removeprefix(b" "), False
        return self._release(self._utf8.decode(piece))

    def finish(self) -> str:
        """What was held back. A character that the reply ends within becomes U+FFFD."""
        if self.stopped:
            return ""
        text = self._release(self._utf8.decode(b"", final=True)) + self._held
        self._held = ""
        return text

    def _release(self, new: str) -> str:
        if not self._stops:
            return new
        text = self._held + new
        if starts := [start for stop in self._stops if (start := text.find(stop)) >= 0]:
            self.stopped, self._held = True, ""
            return text[: min(starts)]
        certain = min(_start_of_overlap(text, stop) for stop in self._stops)
        self._held = text[certain:]
        return text[:certain]


def _start_of_overlap(text: str, stop: str) -> int:
    """Where the longest end of `text` starts that `stop` begins with."""
    start = text.find(stop[0])
    while start >= 0 and not stop.startswith(text[start:]):
        start = text.find(stop[0], start + 1)
    return start if start >= 0 else len(text)
