"""Parses JSON that people write by hand, or that shells and editors have saved in their own ways."""

import json
from typing import Any

from tinyinfer.errors import InputError
from tinyinfer.storage.text import decode_text

# Byte-order marks, the zeros of UTF-16 and UTF-32, and white space.
_LEADING_BYTES = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"


def starts_like_json(data: bytes, brackets: tuple[bytes, ...] = (b"{",)) -> bool:
    return data[:1024].lstrip(_LEADING_BYTES).startswith(brackets)


def parse_json(data: bytes, what: str) -> Any:
    """A key that repeats is refused, since one of its values would be lost."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            keys = [key for key, _ in pairs]
            raise ValueError(f"the key {max(members, key=keys.count)!r} appears twice in one object")
        return members

    text = decode_text(data, what)
    if not text.strip():
        raise InputError(f"{what} is empty")
    try:
        return json.loads(text, object_pairs_hook=without_repeats, parse_float=_number)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} is not valid JSON: {error}") from error


def _number(text: str) -> float:
    """JSON has one kind of number, and some writers give 2 as 2.0."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 1 << 53 else value
