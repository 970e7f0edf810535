"""Turns text into tokens with the `tokenizers` library.

The library takes about a second to index a large vocabulary's merges, and holds the GIL meanwhile.
But only tokens that occur in a text can take part in its merges. So the first texts each get a model of just
those, which takes milliseconds and gives the same result, and the whole one is built once it pays.
"""

from __future__ import annotations

import re
import threading
from functools import cached_property
from typing import Any

import msgspec

from tinyinfer.errors import ModelError
from tinyinfer.language.text.extra import library
from tinyinfer.language.text.vocabulary import Vocabulary

# By this many characters in all, the small models have cost about as much as the whole one does.
_MAX_CHARACTERS_IN_PARTS = 200_000
# Up to this length a text's substrings are looked up. The few longer tokens are searched for in the text.
_MAX_SHORT_TOKEN = 12

# Unicode keeps these three noncharacters for a program's own use. A break within a control token's text keeps
# it from being found, and is taken out before the text is split into words.
_ESCAPE = "\ufdd0"
_BREAK, _LITERAL_ESCAPE = _ESCAPE + "\ufdd1", _ESCAPE + "\ufdd2"


class Encoder:
    """Threads may share one."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._controls = {token.content for token in vocabulary.added if token.is_control}
        self._tokenizer = _without_merges(vocabulary)
        self._lock = threading.Lock()
        self._characters = 0
        self._is_whole = False

    def encode(self, text: str) -> list[int]:
        """The text of a control token stands for that token."""
        return self.encode_escaped(text.replace(_ESCAPE, _LITERAL_ESCAPE))

    def escape(self, text: str) -> str:
        """Marks the text, so that `encode_escaped` finds no control token in it."""
        text = text.replace(_ESCAPE, _LITERAL_ESCAPE)
        lengths = self._control_lengths

        def broken(match: re.Match[str]) -> str:
            start = match.start()
            is_control = any(text[start : start + length] in self._controls for length in lengths)
            return match[0] + _BREAK if is_control else match[0]

        return self._control_starts.sub(broken, text)

    def encode_escaped(self, text: str) -> list[int]:
        self._characters += len(text)
        if self._characters > _MAX_CHARACTERS_IN_PARTS:
            self.index_whole_vocabulary()
        with self._lock:
            if not self._is_whole:
                self._tokenizer.model = self._alphabet
                spelled = "".join(self._tokenizer.encode(text).tokens)  # as the merges will see it
                self._tokenizer.model = self._model(self._tokens_in(spelled))
                return list(self._tokenizer.encode(text).ids)
        return list(self._tokenizer.encode_batch_fast([text])[0].ids)  # unlike `encode`, it frees the GIL

    def index_whole_vocabulary(self) -> None:
        with self._lock:
            if not self._is_whole:
                self._tokenizer.model = self._model(set(self._vocabulary.ids))
                self._is_whole = True

    @cached_property
    def _control_lengths(self) -> set[int]:
        return set(map(len, self._controls))

    @cached_property
    def _control_starts(self) -> re.Pattern[str]:
        """Matches a character at which a control token may start."""
        starts = "|".join({re.escape(text[:3]) for text in self._controls}) or "(?!)"
        return re.compile(f"(?={starts}).", re.DOTALL)

    @cached_property
    def _odd_sized(self) -> list[str]:
        """The tokens of one character, and the long ones."""
        return [token for token in self._vocabulary.ids if not 1 < len(token) <= _MAX_SHORT_TOKEN]

    @cached_property
    def _long(self) -> list[str]:
        return [token for token in self._odd_sized if len(token) > 1]

    @cached_property
    def _alphabet(self) -> Any:
        return self._model({token for token in self._odd_sized if len(token) == 1})

    def _tokens_in(self, text: str) -> set[str]:
        windows = {text[start : start + _MAX_SHORT_TOKEN] for start in range(len(text))}
        ids, lengths = self._vocabulary.ids, range(1, _MAX_SHORT_TOKEN + 1)
        short = ids.keys() & (window[:length] for window in windows for length in lengths)
        return short | {token for token in self._long if token[:_MAX_SHORT_TOKEN] in windows}

    def _model(self, tokens: set[str]) -> Any:
        """One that can give these tokens, and whatever stands for an unknown character."""
        ids, rank, options = self._vocabulary.ids, self._vocabulary.rank, self._vocabulary.options
        tokens = tokens - self._controls
        # Of merges with equal rank SentencePiece takes the leftmost, which in a run of spaces is the longest.
        merges = sorted(
            (place, -cut, left, right)
            for token in tokens
            for cut in range(1, len(token))
            if (left := token[:cut]) in tokens
            and (right := token[cut:]) in tokens
            and (place := rank(left, right)) is not None
        )
        tokens |= ids.keys() & (*(f"<0x{byte:02X}>" for byte in range(256)), options.get("unk_token"))
        pairs = [(left, right) for _, _, left, right in merges]
        return library("tokenizers").models.BPE({token: ids[token] for token in tokens}, pairs, **options)


def _without_merges(vocabulary: Vocabulary) -> Any:
    """A tokenizer with every stage but its model."""
    unescape = [
        {"type": "Replace", "pattern": {"Regex": marks}, "content": ""}
        for marks in (_BREAK, f"(?<={_ESCAPE}){_LITERAL_ESCAPE[1]}")
    ]
    own = [vocabulary.normalizer] if vocabulary.normalizer else []
    description = {
        # Control tokens must be looked for before the normalizer takes the breaks out.
        "added_tokens": [
            msgspec.structs.replace(token, normalized=False) if token.is_control else token
            for token in vocabulary.added
        ],
        "normalizer": {"type": "Sequence", "normalizers": [*unescape, *own]},
        "pre_tokenizer": vocabulary.pre_tokenizer,
        # An added token keeps its id only if the first model has it.
        "model": {"type": "BPE", "vocab": {t.content: t.id for t in vocabulary.added}, "merges": []},
    }
    try:
        return library("tokenizers").Tokenizer.from_buffer(msgspec.json.encode(description))
    except ValueError as error:
        raise ModelError(f"the model's tokenizer is not valid: {error}") from error
