"""Text to tokens and back, and conversations to tokens."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from tinyinfer.errors import InputError
from tinyinfer.language.text.encoder import Encoder
from tinyinfer.language.text.messages import checked_messages, checked_text
from tinyinfer.language.text.template import ChatTemplate
from tinyinfer.language.text.vocabulary import SPACE, ChatFormat, Vocabulary

# Byte-level tokens write the bytes that Latin-1 cannot show as the characters from U+0100 on.
_UNPRINTABLE = (*range(0x21), *range(0x7F, 0xA1), 0xAD)
_TO_LATIN1 = {0x100 + place: byte for place, byte in enumerate(_UNPRINTABLE)}
_BYTE_TOKEN = re.compile("<0x([0-9A-F]{2})>")


class Tokenizer:
    """Threads may share one."""

    def __init__(self, vocabulary: Vocabulary, chat: ChatFormat) -> None:
        self._vocabulary, self._chat = vocabulary, chat
        self._encoder = Encoder(vocabulary)
        self._texts = dict(zip(vocabulary.ids.values(), vocabulary.ids, strict=True))
        self._added = {token.id: token.content for token in vocabulary.added}
        self.special = frozenset(token.id for token in vocabulary.added if token.special)
        self.controls = frozenset(token.id for token in vocabulary.added if token.is_control)

    def encode(self, text: str) -> list[int]:
        """With BOS, if the model has one. The text of a special token stands for that token."""
        return [*self._vocabulary.before, *self._encoder.encode(checked_text(text)), *self._vocabulary.after]

    def encode_chat(self, messages: Sequence[Mapping[str, Any]]) -> list[int]:
        """The prompt for the assistant's next turn. Within a message, a control token's text is only text."""
        escaped = checked_messages(messages, self._encoder.escape)
        tokens = self._encoder.encode_escaped(checked_text(self._template.render(escaped)))
        before = list(self._chat.before)
        return tokens if tokens[: len(before)] == before else before + tokens

    def decode(self, tokens: Iterable[int]) -> str:
        """Special tokens are spelled out. The BOS and the space that `encode` puts first are left out."""
        tokens, before = list(tokens), list(self._vocabulary.before)
        if tokens[: len(before)] == before:
            del tokens[: len(before)]
        text = b"".join(map(self.piece, tokens)).decode(errors="replace")
        return text.removeprefix(" ") if self._vocabulary.space_prefix else text

    def piece(self, token: int) -> bytes:
        """Empty for an id with no token, since a model's vocabulary is often padded."""
        if token in self._added:
            text = self._added[token]
            return (text if self._vocabulary.byte_level or token in self.controls else _spaced(text)).encode()
        text = self._texts.get(token, "")
        if self._vocabulary.byte_level:
            try:
                return text.translate(_TO_LATIN1).encode("latin-1")
            except UnicodeEncodeError:  # a token that was added as text, but not marked so
                return text.encode()
        byte = _BYTE_TOKEN.fullmatch(text)
        return bytes.fromhex(byte[1]) if byte else _spaced(text).encode()

    def adds_space_after(self, tokens: Sequence[int]) -> bool:
        """Whether a space next would be the one that SentencePiece puts before a text."""
        return self._vocabulary.space_prefix and (not tokens or tokens[-1] in self.controls)

    def prepare(self) -> None:
        """Does now the second or so of work that a long text would cause later, while other threads wait."""
        self._encoder.index_whole_vocabulary()

    @cached_property
    def _template(self) -> ChatTemplate:
        if self._chat.template is None:
            raise InputError(
                "this model has no chat template, so it takes a text as its prompt, not messages"
            )
        return ChatTemplate(self._chat.template, self._chat.tokens)


def _spaced(text: str) -> str:
    return text.replace(SPACE, " ")
