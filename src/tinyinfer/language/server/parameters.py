"""Reads the body of a request. Nothing in it that could change the reply is ignored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from tinyinfer.language.server.refusals import Refusal

_DEFAULT_COMPLETION_TOKENS = 16  # the protocol's, for /v1/completions only
_PASSED_ON = ("max_tokens", "temperature", "top_k", "top_p", "min_p", "seed", "stop")
_LABELS = {"user", "safety_identifier", "prompt_cache_key", "metadata"}  # of no consequence for a reply
# What is not implemented, with the values that ask for nothing. Many clients always send those.
_NEUTRAL: Mapping[str, list[Any]] = {
    "n": [1],
    "best_of": [1],
    "frequency_penalty": [0],
    "presence_penalty": [0],
    "repetition_penalty": [1],
    "logit_bias": [{}],
    "logprobs": [False],
    "top_logprobs": [0],
    "echo": [False],
    "suffix": [""],
    "store": [False],
    "modalities": [["text"]],
    "service_tier": ["auto", "default"],
    "tools": [[]],
    "tool_choice": ["none", "auto"],
    "parallel_tool_calls": [False, True],
    "functions": [[]],
    "function_call": ["none", "auto"],
    "stream_options.include_obfuscation": [False],
    "messages.tool_calls": [[]],
    "messages.annotations": [[]],
}


class _Schema(msgspec.Struct, forbid_unknown_fields=True):
    schema: dict[str, Any]
    name: str | None = None
    description: str | None = None
    strict: bool | None = None  # it always is


class _Format(msgspec.Struct, forbid_unknown_fields=True):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None


@dataclass(frozen=True)
class Parameters:
    model: str
    prompt: Any
    options: dict[str, Any]  # of `LanguageModel.stream`, which checks their values
    stream: bool
    include_usage: bool


def read_parameters(body: bytes, is_chat: bool) -> Parameters:
    try:
        given = _without_nulls(msgspec.json.decode(body, type=dict[str, Any]))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal(f"the body must be a JSON object: {error}") from None
    options = {name: given.pop(name) for name in _PASSED_ON if name in given}
    if is_chat:
        prompt: Any = _messages(_take(given, "messages", list[dict[str, Any]]))
        count = _take(given, "max_completion_tokens", int, None)
        if count is not None and options.setdefault("max_tokens", count) != count:
            raise Refusal("max_tokens and max_completion_tokens differ", param="max_tokens")
    else:
        prompt = _prompt(_take(given, "prompt", str | list[int | str | list[int]]))
        options.setdefault("max_tokens", _DEFAULT_COMPLETION_TOKENS)
    options["json_schema"] = _schema(_take(given, "response_format", _Format, _Format("text")))
    streaming = _without_nulls(_take(given, "stream_options", dict[str, Any], {}))
    model, stream = _take(given, "model", str, ""), _take(given, "stream", bool, False)
    include_usage = _take(streaming, "include_usage", bool, False)
    _require_neutral({name: value for name, value in given.items() if name not in _LABELS})
    _require_neutral(streaming, "stream_options.")
    return Parameters(model, prompt, options, stream, include_usage)


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _take(given: dict[str, Any], name: str, kind: Any, default: Any = msgspec.NODEFAULT) -> Any:
    if name not in given:
        if default is msgspec.NODEFAULT:
            raise Refusal(f"{name} is required", param=name, code="missing_required_parameter")
        return default
    try:
        return msgspec.convert(given.pop(name), kind)
    except msgspec.ValidationError as error:
        raise Refusal(f"{name} is not valid: {error}", param=name, code="invalid_value") from None


def _require_neutral(given: dict[str, Any], prefix: str = "") -> None:
    for name, value in given.items():
        neutral = _NEUTRAL.get(param := prefix + name, [])
        # To Python 0 is False, but `logprobs: 0` asks for something.
        if not any(value == one and isinstance(value, bool) == isinstance(one, bool) for one in neutral):
            unless = f", unless it is {msgspec.json.encode(neutral[0]).decode()}" if neutral else ""
            message = f"the parameter {param!r} is not supported{unless}"
            raise Refusal(message, param=param, code="unsupported_parameter")


def _messages(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if not messages:
        raise Refusal("messages is empty", param="messages", code="invalid_value")
    for message in map(_without_nulls, messages):
        if message.pop("role", None) in ("tool", "function"):
            raise Refusal(
                "the results of tools are not supported", param="messages", code="unsupported_value"
            )
        message.pop("content", None)
        message.pop("parsed", None)  # a copy of the content, which OpenAI's client adds to a structured reply
        _require_neutral(message, "messages.")
    return [{name: message.get(name) for name in ("role", "content")} for message in messages]


def _prompt(prompt: str | list[Any]) -> Any:
    if isinstance(prompt, str) or all(isinstance(item, int) for item in prompt):
        return prompt
    if len(prompt) > 1:
        message = "a request takes one prompt. Send several at the same time, and they are decoded together"
        raise Refusal(message, param="prompt", code="unsupported_value")
    return prompt[0]


def _schema(wanted: _Format) -> dict[str, Any] | None:
    if (wanted.type == "json_schema") != bool(wanted.json_schema):
        message = 'response_format has a json_schema if, and only if, its type is "json_schema"'
        raise Refusal(message, param="response_format", code="invalid_value")
    if wanted.json_schema:
        return wanted.json_schema.schema
    return {"type": "object"} if wanted.type == "json_object" else None
