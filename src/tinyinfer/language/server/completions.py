"""A reply as OpenAI's objects: one that is whole, or the chunks of a stream."""

import secrets
import time
from collections.abc import Iterable, Iterator
from typing import Any

from tinyinfer.language.replies import Reply, ReplyStream


def whole(model: str, is_chat: bool, reply: Reply) -> dict[str, Any]:
    message = {"role": "assistant", "content": reply.text, "refusal": None}
    choice = _choice({"message": message} if is_chat else {"text": reply.text}, reply.finish_reason)
    return _head(model, is_chat, "chat.completion") | {"choices": [choice], "usage": _usage(reply)}


def chunks(
    model: str, is_chat: bool, pieces: Iterable[str], stream: ReplyStream, include_usage: bool
) -> Iterator[dict[str, Any]]:
    head = _head(model, is_chat, "chat.completion.chunk") | ({"usage": None} if include_usage else {})
    if is_chat:
        yield head | {"choices": [_choice({"delta": {"role": "assistant", "content": ""}})]}
    for piece in pieces:
        yield head | {"choices": [_choice({"delta": {"content": piece}} if is_chat else {"text": piece})]}
    reply = stream.reply
    yield head | {"choices": [_choice({"delta": {}} if is_chat else {"text": ""}, reply.finish_reason)]}
    if include_usage:
        yield head | {"choices": [], "usage": _usage(reply)}


def _head(model: str, is_chat: bool, chat_object: str) -> dict[str, Any]:
    return {
        "id": f"{'chatcmpl' if is_chat else 'cmpl'}-{secrets.token_hex(12)}",
        "object": chat_object if is_chat else "text_completion",
        "created": int(time.time()),
        "model": model,
    }


def _choice(content: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
    return {"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}


def _usage(reply: Reply) -> dict[str, Any]:
    return {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": len(reply.tokens),
        "total_tokens": reply.prompt_tokens + len(reply.tokens),
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
