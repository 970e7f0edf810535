"""Keeps a reply within a JSON schema, through llguidance."""

from __future__ import annotations

import re
import threading
from collections.abc import Collection, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.ir.types import Array
from tinyinfer.language.text.extra import library
from tinyinfer.language.text.grammar import json_grammar
from tinyinfer.language.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from llguidance import LLTokenizer

_SPECIAL = b"\xff"  # how llguidance marks a token that no text matches

_indexes: WeakKeyDictionary[Tokenizer, dict[tuple[int, frozenset[int]], LLTokenizer]] = WeakKeyDictionary()
_indexing = threading.Lock()


class JsonConstraint:
    """Follows one reply. Once the JSON is complete, only end tokens are allowed."""

    def __init__(
        self,
        tokenizer: Tokenizer,
        vocabulary_size: int,
        end_tokens: Collection[int],
        schema: Mapping[str, Any],
    ) -> None:
        llguidance, grammar = library("llguidance"), json_grammar(schema)
        ends = frozenset(token for token in end_tokens if 0 <= token < vocabulary_size)
        if not ends:
            raise InputError("this model has no token that ends a reply, so it cannot follow a JSON schema")
        self._words = -(-vocabulary_size // 32)
        limits = llguidance.LLParserLimits(verbose_errors=False)  # which would quote the reply
        self._matcher = llguidance.LLMatcher(
            _index(tokenizer, vocabulary_size, ends), grammar, log_level=0, limits=limits
        )
        self.allowed()

    @property
    def is_complete(self) -> bool:
        """Whether nothing but an end token may follow."""
        return bool(self._matcher.is_stopped())

    def allowed(self) -> Array:
        """uint32. Token t may come next if bit t % 32 of word t // 32 is set."""
        mask = self._matcher.compute_bitmask()
        self._check()
        return np.frombuffer(mask, np.uint32, self._words)

    def accept(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._check()

    def _check(self) -> None:
        if self._matcher.is_error():
            raise InputError(f"the JSON schema cannot be followed: {_cause(self._matcher.get_error())}")


def _cause(error: str) -> str:
    """One line of llguidance's report, without its copy of the grammar or its advice on its own options."""
    if error.startswith("NoExtension"):
        return "no text can satisfy it from here"
    if "retrieving it failed" in error:
        return "a $ref names another document, and none is ever fetched"
    if "regex parse error" in error:
        return "a pattern is not supported: " + error.partition("\nerror: ")[2].partition("\n")[0]
    line = error.partition("\n")[0].rpartition("compile JSON schema: ")[2]
    return re.split(r"\. Enable '|; either increase|:  \(", line)[0]


def _index(tokenizer: Tokenizer, size: int, ends: frozenset[int]) -> LLTokenizer:
    """llguidance's tree of every token's bytes, which is made once."""
    from llguidance import LLTokenizer, TokenizerWrapper

    with _indexing:
        made = _indexes.setdefault(tokenizer, {})
        if (size, ends) not in made:
            pieces = list(map(tokenizer.piece, range(size)))
            for token in tokenizer.controls | ends:
                if token < size:
                    pieces[token] = _SPECIAL + pieces[token]
            source = SimpleNamespace(tokens=pieces, eos_token_id=min(ends), bos_token_id=None)
            made[size, ends] = LLTokenizer(
                TokenizerWrapper(source), eos_token=sorted(ends), slices=LLTokenizer.json_slices()
            )
        return made[size, ends]
