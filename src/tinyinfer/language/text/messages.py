"""Checks the text and the messages that callers give."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tinyinfer.errors import InputError

# Templates paste a role into their markup, and some drop a message whose role they do not know.
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant", "tool": "tool"}
_MAX_DEPTH = 32


def checked_text(text: object, what: str = "the text") -> str:
    if not isinstance(text, str):
        raise InputError(f"{what} must be a string, not {type(text).__name__}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        half = f"U+{ord(text[error.start]):X}"
        raise InputError(f"{what} is not valid Unicode: it has the lone surrogate {half}") from error
    return text


def checked_messages(messages: object, escape: Callable[[str], str]) -> list[dict[str, Any]]:
    """A copy in plain values, in which every string has been through `escape`."""
    if isinstance(messages, str | bytes) or not isinstance(messages, Sequence) or not messages:
        raise InputError('messages must be a list of one or more {"role": ..., "content": ...}')

    def copied(value: object, what: str, depth: int = 0) -> Any:
        if depth > _MAX_DEPTH:
            raise InputError(f"{what} is nested more than {_MAX_DEPTH} deep")
        if isinstance(value, Mapping):
            return {copied(str(key), what): copied(item, what, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [copied(item, what, depth + 1) for item in value]
        return value if isinstance(value, int | float | None) else escape(checked_text(value, what))

    named = ((f"messages[{index}]", message) for index, message in enumerate(messages))
    return [copied(_message(message, what), f"a value in {what}") for what, message in named]


def _message(message: object, what: str) -> dict[str, Any]:
    if not isinstance(message, Mapping) or not {"role", "content"} <= message.keys():
        raise InputError(f'{what} must be a dictionary with a "role" and a "content"')
    role, content = message["role"], message["content"]
    if not isinstance(role, str) or role not in _ROLES:
        raise InputError(f"{what} has the role {role!r}; expected one of {', '.join(_ROLES)}")
    if isinstance(content, list):
        content = "".join(_text_part(part, what) for part in content)
    given = {key: value for key, value in message.items() if value is not None}
    return given | {"role": _ROLES[role], "content": checked_text(content, f"the content of {what}")}


def _text_part(part: object, what: str) -> str:
    if not isinstance(part, Mapping) or part.get("type") != "text":
        raise InputError(f'each part of the content of {what} must be {{"type": "text", "text": ...}}')
    return checked_text(part.get("text"), f"the text of a part of {what}")
