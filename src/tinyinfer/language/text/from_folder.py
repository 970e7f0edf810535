"""Reads the vocabulary and chat template of a Hugging Face folder."""

from __future__ import annotations

import codecs
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from tinyinfer.errors import InputError, ModelError, UnsupportedError
from tinyinfer.language.text.vocabulary import AddedToken, ChatFormat, TokenId, Vocabulary, listed_ranks
from tinyinfer.storage.text import decode_text

T = TypeVar("T")

_OLDER_FILES = ("tokenizer.model", "vocab.json", "tekken.json")


class _Model(msgspec.Struct):
    type: str = "BPE"
    vocab: dict[str, TokenId] | list[Any] = {}
    merges: list[str | tuple[str, str]] = []
    unk_token: str | None = None
    fuse_unk: bool = False
    byte_fallback: bool = False
    ignore_merges: bool = False
    continuing_subword_prefix: str | None = None
    end_of_word_suffix: str | None = None


class _AddedTokens(msgspec.Struct):
    added_tokens: list[AddedToken] = []


class _TokenizerFile(_AddedTokens, kw_only=True):
    model: _Model
    normalizer: dict[str, Any] | None = None
    pre_tokenizer: dict[str, Any] | None = None
    post_processor: dict[str, Any] | None = None
    decoder: dict[str, Any] | None = None


class _Spelled(msgspec.Struct):
    content: str


class _NamedTemplate(msgspec.Struct):
    name: str
    template: str


class _TokenizerConfig(msgspec.Struct):
    chat_template: str | list[_NamedTemplate] | None = None
    added_tokens_decoder: dict[TokenId, AddedToken] = {}
    bos_token: str | _Spelled | None = None
    eos_token: str | _Spelled | None = None
    unk_token: str | _Spelled | None = None
    pad_token: str | _Spelled | None = None

    def tokens(self) -> dict[str, str]:
        named = {name: getattr(self, name) for name in ("bos_token", "eos_token", "unk_token", "pad_token")}
        return {name: getattr(token, "content", token) for name, token in named.items() if token}


class _Ends(msgspec.Struct):
    eos_token_id: int | list[int] | None = None


def read_vocabulary(folder: Path) -> tuple[Vocabulary, ChatFormat] | None:
    file = _read(folder / "tokenizer.json", _TokenizerFile)
    if file is None:
        if older := next((name for name in _OLDER_FILES if (folder / name).exists()), None):
            raise UnsupportedError(
                f"the folder has {older} but no tokenizer.json, which transformers' save_pretrained writes"
            )
        return None
    config = _config(folder)
    chat = ChatFormat(_template(folder, config), config.tokens())
    try:
        return _vocabulary(file, config), chat
    except (LookupError, TypeError, AttributeError) as error:  # the stages have no declared types
        raise ModelError(f"{folder / 'tokenizer.json'} is not valid: {error!r}") from error


def _vocabulary(file: _TokenizerFile, config: _TokenizerConfig) -> Vocabulary:
    model = file.model
    if model.type != "BPE" or not isinstance(model.vocab, dict):
        raise UnsupportedError(f"tokenizer.json holds a {model.type} tokenizer; only BPE is supported")
    for setting in ("continuing_subword_prefix", "end_of_word_suffix"):
        if getattr(model, setting):
            raise UnsupportedError(f"tokenizer.json sets {setting}, which is not supported")
    steps = {
        step.get("type"): step for part in (file.pre_tokenizer, file.normalizer) for step in _steps(part)
    }
    if not steps.keys() & {"ByteLevel", "Metaspace", "Replace"}:
        raise UnsupportedError("tokenizer.json is neither byte-level nor SentencePiece, which are supported")
    before, after = _around(file.post_processor)
    metaspace = steps.get("Metaspace", {"prepend_scheme": "never"})
    return Vocabulary(
        model.vocab,
        _added(file, config),
        listed_ranks([merge if isinstance(merge, str) else " ".join(merge) for merge in model.merges]),
        byte_level="ByteLevel" in steps,
        options={
            name: value
            for name in ("unk_token", "fuse_unk", "byte_fallback", "ignore_merges")
            if (value := getattr(model, name))
        },
        normalizer=file.normalizer,
        pre_tokenizer=file.pre_tokenizer,
        before=before,
        after=after,
        space_prefix="Prepend" in steps or metaspace.get("prepend_scheme") != "never",
    )


def _added(file: _AddedTokens, config: _TokenizerConfig) -> list[AddedToken]:
    """As in transformers, tokenizer_config.json has the last word."""
    added = {token.id: token for token in file.added_tokens}
    added |= {token: replace(found, id=token) for token, found in config.added_tokens_decoder.items()}
    named = set(config.tokens().values())
    return [replace(token, special=True) if token.content in named else token for token in added.values()]


def read_end_tokens(folder: Path) -> set[int]:
    ends: set[int] = set()
    for name in ("config.json", "generation_config.json"):
        listed = (_read(folder / name, _Ends) or _Ends()).eos_token_id
        ends.update([listed] if isinstance(listed, int) else listed or [])
    config = _config(folder)
    eos = config.tokens().get("eos_token")
    added = _added(_read(folder / "tokenizer.json", _AddedTokens) or _AddedTokens(), config)
    return ends | {token.id for token in added if token.ends_reply or token.content == eos}


def _read(path: Path, kind: type[T]) -> T | None:
    if not path.is_file():
        return None
    try:
        data = path.read_bytes()
        # People edit the small files. A tokenizer.json of 30 MB is too large to guess an encoding for.
        is_large = path.name == "tokenizer.json"
        text = data.removeprefix(codecs.BOM_UTF8) if is_large else decode_text(data, str(path))
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, InputError, UnicodeError, RecursionError, OSError) as error:
        raise ModelError(f"cannot read {path}: {error}") from error


def _config(folder: Path) -> _TokenizerConfig:
    config = _read(folder / "tokenizer_config.json", _TokenizerConfig) or _TokenizerConfig()
    older = _read(folder / "special_tokens_map.json", _TokenizerConfig) or _TokenizerConfig()
    return replace(config, **older.tokens() | config.tokens())


def _template(folder: Path, config: _TokenizerConfig) -> str | None:
    if (path := folder / "chat_template.jinja").is_file():
        return decode_text(path.read_bytes(), str(path))
    if isinstance(config.chat_template, list):
        return next((entry.template for entry in config.chat_template if entry.name == "default"), None)
    return config.chat_template


def _steps(stage: Mapping[str, Any] | None) -> Iterator[Mapping[str, Any]]:
    """Of a stage of the tokenizer, with sequences flattened."""
    if stage is not None:
        yield stage
        for key in ("normalizers", "pretokenizers", "processors"):
            for step in stage.get(key, ()):
                yield from _steps(step)


def _around(post_processor: Mapping[str, Any] | None) -> tuple[list[int], list[int]]:
    """The tokens before a text, and after it."""
    before: list[int] = []
    after: list[int] = []
    for step in _steps(post_processor):
        if step["type"] == "TemplateProcessing":
            side = before
            for part in step["single"]:
                if "Sequence" in part:
                    side = after
                else:
                    side += step["special_tokens"][part["SpecialToken"]["id"]]["ids"]
        elif step["type"] not in ("Sequence", "ByteLevel"):
            raise UnsupportedError(f"the post-processor {step['type']} of tokenizer.json is not supported")
    return before, after
