"""Checks what callers give a language model."""

from __future__ import annotations

import math
import reprlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NoReturn, TypeAlias

import numpy as np

from tinyinfer.errors import InputError, LimitError
from tinyinfer.ir.types import Array
from tinyinfer.language.decoding import Sampling
from tinyinfer.language.text import Tokenizer

Tokens: TypeAlias = Sequence[int] | Array
Prompt: TypeAlias = str | Tokens | Sequence[Mapping[str, Any]]

MAX_STOPS = 64
MAX_STOP_CHARACTERS = 1024
_MAX_EXACT_CHARACTERS = 1 << 20  # encoding takes about a second for so many
_SAMPLE_CHARACTERS = 1 << 16


@dataclass(frozen=True)
class Options:
    max_tokens: int | None
    sampling: Sampling
    seed: int | None
    stops: Sequence[str]
    json_schema: Mapping[str, Any] | None

    def some_seed(self) -> int:
        return secrets.randbits(64) if self.seed is None else self.seed


def checked_options(
    defaults: Sampling,
    max_tokens: int | None,
    temperature: float | None,
    top_k: int | None,
    top_p: float | None,
    min_p: float | None,
    seed: int | None,
    stop: str | Sequence[str] | None,
    json_schema: Mapping[str, Any] | None,
) -> Options:
    given: dict[str, Any] = {
        "temperature": _number("temperature", temperature, 1000),
        "top_k": _integer("top_k", top_k, 0, 2**31 - 1),
        "top_p": _number("top_p", top_p, 1),
        "min_p": _number("min_p", min_p, 1),
    }
    return Options(
        _integer("max_tokens", max_tokens, 0),
        replace(defaults, **{name: value for name, value in given.items() if value is not None}),
        _integer("seed", seed, -(2**63), 2**64 - 1),
        _stops(stop),
        json_schema,
    )


def _integer(name: str, value: object, least: int, greatest: float = math.inf) -> int | None:
    if value is None:
        return None
    if not _is_integer_type(type(value)) or not least <= (integer := int(value)) <= greatest:  # type: ignore[call-overload]
        limits = f"of {least} or more" if greatest == math.inf else f"from {least} to {greatest}"
        raise InputError(f"{name} must be an integer {limits}, not {reprlib.repr(value)}")
    return int(integer)


def checked_tokens(tokens: object, vocabulary: int) -> list[int]:
    if not _is_list(tokens):
        raise InputError(f"token ids must come as a list, not as {type(tokens).__name__}")
    ids = list(tokens)  # type: ignore[call-overload]
    if not all(map(_is_integer_type, set(map(type, ids)))):
        wrong = next(token for token in ids if not _is_integer_type(type(token)))
        raise InputError(f"a token id must be an integer, not {reprlib.repr(wrong)}")
    for token in (min(ids, default=0), max(ids, default=0)):
        if not 0 <= token < vocabulary:
            raise InputError(f"the token id {token} is out of range: the model's are 0 to {vocabulary - 1}")
    return list(map(int, ids))


def is_conversation(prompt: object) -> bool:
    return isinstance(prompt, Sequence) and len(prompt) > 0 and isinstance(prompt[0], Mapping)


def prompt_tokens(prompt: Any, tokenizer: Tokenizer | None, vocabulary: int, context: int) -> list[int]:
    if isinstance(prompt, str) or is_conversation(prompt):
        tokenizer = required(tokenizer, "a prompt that is not token ids")
        _refuse_a_huge_text(prompt, tokenizer, context)
        prompt = tokenizer.encode(prompt) if isinstance(prompt, str) else tokenizer.encode_chat(prompt)
    elif not _is_list(prompt):
        kind = type(prompt).__name__
        raise InputError(f"a prompt must be a text, a list of token ids or a list of messages, not {kind}")
    if len(prompt) == 0:
        raise InputError("the prompt is empty")
    if len(prompt) > context:
        _refuse_length(f"{len(prompt)}", context)
    return checked_tokens(prompt, vocabulary)


def required(tokenizer: Tokenizer | None, what: str) -> Tokenizer:
    if tokenizer is None:
        raise InputError(f"{what} needs a vocabulary, and this model has none: it takes and gives token ids")
    return tokenizer


def _refuse_a_huge_text(prompt: str | Sequence[Any], tokenizer: Tokenizer, context: int) -> None:
    """Counts only until it is far past the context, where cutting it into pieces cannot have mattered."""
    if not isinstance(prompt, str) and len(prompt) > context:
        _refuse_length(f"at least {len(prompt)}", context)
    texts = [prompt] if isinstance(prompt, str) else list(_contents(prompt))
    if sum(map(len, texts)) > _MAX_EXACT_CHARACTERS:
        count = 0
        for text in texts:
            for start in range(0, len(text), _SAMPLE_CHARACTERS):
                count += len(tokenizer.encode(text[start : start + _SAMPLE_CHARACTERS]))
                if count > 2 * context:
                    _refuse_length(f"{sum(map(len, texts))} characters, which make over {count}", context)


def _contents(messages: Sequence[Any]) -> Iterator[str]:
    """Leaves whatever is malformed for the tokenizer to refuse."""
    for message in messages:
        content = message.get("content") if isinstance(message, Mapping) else None
        for part in content if isinstance(content, list) else [content]:
            if isinstance(text := part.get("text") if isinstance(part, Mapping) else part, str):
                yield text


def _refuse_length(count: str, context: int) -> NoReturn:
    raise LimitError(f"the prompt has {count} tokens, and the context length is {context}")


def _number(name: str, value: object, greatest: float) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or value < 0 or not value <= greatest:
        raise InputError(f"{name} must be a number from 0 to {greatest}, not {reprlib.repr(value)}")
    return float(value)


def _stops(stop: object) -> list[str]:
    stops = [stop] if isinstance(stop, str) else () if stop is None else stop
    if not isinstance(stops, list | tuple) or not all(isinstance(one, str) for one in stops):
        raise InputError(f"stop must be a string or a list of strings, not {reprlib.repr(stop)}")
    if len(stops) > MAX_STOPS or any(len(one) > MAX_STOP_CHARACTERS for one in stops):
        raise InputError(f"stop takes up to {MAX_STOPS} strings of up to {MAX_STOP_CHARACTERS} characters")
    return list(stops)


def _is_integer_type(kind: type) -> bool:
    return kind is not bool and issubclass(kind, Integral)


def _is_list(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 1
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)
