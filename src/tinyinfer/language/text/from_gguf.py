"""Reads the vocabulary in a GGUF file's metadata, with the defaults that llama.cpp gives it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.language.text.vocabulary import (
    END_TEXTS,
    SPACE,
    AddedToken,
    ChatFormat,
    Vocabulary,
    listed_ranks,
)

T = TypeVar("T")

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED, _BYTE = range(1, 7)  # token types
_SENTENCEPIECE_IDS = {"unknown": 0, "bos": 1, "eos": 2}
_ALWAYS_CONTROL = END_TEXTS | {"<start_of_turn>"}  # whatever type a file gives them


@dataclass(frozen=True)
class _Family:
    """How a byte-level vocabulary splits text into the words within which tokens merge."""

    patterns: tuple[str, ...]  # each splits what the one before left
    whole_words: bool = False  # whether a word that is a token skips the merges
    bos: bool = False  # whether it adds one, if the file does not say


def _words(letters: str, digits: str, after_signs: str = r"\r\n") -> str:
    return rf"{letters}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[{after_signs}]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def _cased(ending: str = "") -> str:
    """Letters, with a new word where lower case turns to upper."""
    upper, lower = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    return f"{_LEAD}{upper}*{lower}+{ending}|{_LEAD}{upper}+{lower}*{ending}"


_LEAD = r"[^\r\n\p{L}\p{N}]?"
_CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LETTERS = rf"{_CONTRACTION}|{_LEAD}\p{{L}}+"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_GPT4 = _words(_LETTERS, r"\p{N}{1,3}")
# By `tokenizer.ggml.pre`. DeepSeek's distilled Llama is "llama-bpe", Phi-4 "dbrx" and Phi-4-mini "gpt-4o".
FAMILIES = {
    name: family
    for names, family in {
        "gpt-2 phi-2": _Family((_GPT2,)),
        "smollm starcoder refact": _Family((r"\p{N}", _GPT2)),
        "llama-bpe llama3 llama-v3": _Family((_GPT4,), whole_words=True, bos=True),
        "dbrx smaug-bpe": _Family((_GPT4,)),
        "qwen2 deepseek-r1-qwen": _Family((_words(_LETTERS, r"\p{N}"),)),
        "tekken": _Family((_words(_cased(), r"\p{N}", r"\r\n/"),), whole_words=True, bos=True),
        "gpt-4o": _Family((_words(_cased(f"{_CONTRACTION}?"), r"\p{N}{1,3}", r"\r\n/"),)),
    }.items()
    for name in names.split()
}


def read_vocabulary(metadata: Mapping[str, Any]) -> tuple[Vocabulary, ChatFormat] | None:
    model = _field(metadata, "ggml.model", str, "none")
    if model in ("none", "no_vocab"):
        return None
    if model not in ("gpt2", "llama"):
        raise UnsupportedError(f"the tokenizer {model!r} is not supported; 'gpt2' and 'llama' are")
    tokens, types = _tokens(metadata)
    if not tokens:
        raise ModelError("tokenizer.ggml.tokens is missing or empty")
    named = {name: _token_id(metadata, name) for name in ("bos", "eos", "unknown", "padding")}
    for name, token in named.items():
        if token is not None and token >= len(tokens):
            raise ModelError(f"tokenizer.ggml.{name}_token_id is {token}, but there are {len(tokens)} tokens")

    def around(name: str, default: bool) -> list[int]:
        token = named[name]
        wanted = _field(metadata, f"ggml.add_{name}_token", bool, default)
        return [token] if wanted and token is not None else []

    ids = dict(zip(tokens, range(len(tokens)), strict=True))
    for token in [token for token, kind in enumerate(types) if kind == _UNUSED]:
        ids.pop(tokens[token], None)
    added = _added(metadata, tokens, types)
    if model == "gpt2":
        family = _family(metadata)
        merges: list[str] = _field(metadata, "ggml.merges", list[str], [])
        if not merges:
            raise ModelError("tokenizer.ggml.merges is missing or empty")
        vocabulary = Vocabulary(
            ids,
            added,
            listed_ranks(merges),
            byte_level=True,
            options={"ignore_merges": family.whole_words},
            normalizer=None,
            pre_tokenizer=_splitter(family),
            before=around("bos", family.bos),
            after=around("eos", False),
            space_prefix=False,
        )
    else:
        scores = _for_each_token(metadata, "ggml.scores", list[float], [0.0] * len(tokens))
        # Gemma was trained with no space before a text, and Google's own files do not say so.
        is_gemma = metadata.get("general.architecture") == "gemma3"
        space_prefix = _field(metadata, "ggml.add_space_prefix", bool, not is_gemma)
        steps = [{"type": "Prepend", "prepend": SPACE}] if space_prefix else []
        spaces = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE}
        vocabulary = Vocabulary(
            ids,
            added,
            lambda left, right: -scores[ids[left + right]],  # any two merge, if that makes a token
            byte_level=False,
            options={"byte_fallback": True, "unk_token": tokens[named["unknown"] or 0]},
            normalizer={"type": "Sequence", "normalizers": [*steps, spaces]},
            pre_tokenizer=None,
            before=around("bos", True),
            after=around("eos", False),
            space_prefix=space_prefix,
        )
    names = {"bos": "bos_token", "eos": "eos_token", "unknown": "unk_token", "padding": "pad_token"}
    texts = {names[name]: tokens[token] for name, token in named.items() if token is not None}
    # llama.cpp adds BOS to a conversation, so some files' templates leave it out.
    return vocabulary, ChatFormat(
        _field(metadata, "chat_template", str, "") or None, texts, vocabulary.before
    )


def read_end_tokens(metadata: Mapping[str, Any]) -> set[int]:
    named = (_token_id(metadata, name) for name in ("eos", "eot", "eom"))
    known = {token.id for token in _added(metadata, *_tokens(metadata)) if token.ends_reply}
    return known | {token for token in named if token is not None}


def _field(metadata: Mapping[str, Any], name: str, kind: type[T], default: T) -> T:
    try:
        return msgspec.convert(metadata.get(f"tokenizer.{name}", default), kind)
    except msgspec.ValidationError as error:
        raise ModelError(f"tokenizer.{name} is not valid: {error}") from error


def _for_each_token(metadata: Mapping[str, Any], name: str, kind: type[list[T]], default: list[T]) -> list[T]:
    values = _field(metadata, name, kind, default)
    if len(values) != len(default):
        raise ModelError(f"tokenizer.{name} has {len(values)} values for {len(default)} tokens")
    return values


def _tokens(metadata: Mapping[str, Any]) -> tuple[list[str], list[int]]:
    tokens: list[str] = _field(metadata, "ggml.tokens", list[str], [])
    return tokens, _for_each_token(metadata, "ggml.token_type", list[int], [_NORMAL] * len(tokens))


def _token_id(metadata: Mapping[str, Any], name: str) -> int | None:
    defaults = _SENTENCEPIECE_IDS if metadata.get("tokenizer.ggml.model") == "llama" else {}
    token = _field(metadata, f"ggml.{name}_token_id", int, defaults.get(name, -1))
    return token if 0 <= token < 2**31 else None  # some files write "none" as an unsigned -1


def _added(metadata: Mapping[str, Any], tokens: list[str], types: list[int]) -> list[AddedToken]:
    # The file has no place to say that Phi-3's tokens swallow white space. llama.cpp goes by its name too.
    name = str(metadata.get("general.name", "")).lower()
    strips = "phi-3" in name or "phi3" in name
    return [
        AddedToken(
            text,
            token,
            special=kind != _USER_DEFINED or text in _ALWAYS_CONTROL,
            rstrip=strips and text not in ("<unk>", "<s>", "<|endoftext|>"),
        )
        for token, (text, kind) in enumerate(zip(tokens, types, strict=True))
        if (_UNKNOWN <= kind <= _USER_DEFINED and text) or text in _ALWAYS_CONTROL
    ]


def _family(metadata: Mapping[str, Any]) -> _Family:
    name = _field(metadata, "ggml.pre", str, "")
    if not name:
        raise UnsupportedError(
            "the file does not say how to split text (tokenizer.ggml.pre); convert the model again"
        )
    if name not in FAMILIES:
        known = ", ".join(sorted(FAMILIES))
        raise UnsupportedError(
            f"the pre-tokenizer {name!r} (tokenizer.ggml.pre) is not supported; these are: {known}"
        )
    return FAMILIES[name]


def _splitter(family: _Family) -> dict[str, Any]:
    splits = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        for pattern in family.patterns
    ]
    to_bytes = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    return {"type": "Sequence", "pretokenizers": [*splits, to_bytes]}
