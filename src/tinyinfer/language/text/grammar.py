"""Turns a JSON schema into a grammar for llguidance, or refuses it."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from tinyinfer.errors import InputError

MAX_SCHEMA_CHARACTERS = 200_000
MAX_COMBINED_PATTERNS = 16  # llguidance's time and memory double with each pattern that one string must match
# llguidance follows references by recursion, at about 3 KB of stack for each level, and a full stack ends
# the process. No chain of references can be deeper than the depths of all the different ones together.
MAX_REFERENCE_DEPTH = 500

_MAY_HOLD_PATTERNS = (
    "pattern",
    "items",
    "prefixItems",
    "properties",
    "additionalProperties",
    "patternProperties",
)
# A small model that may write white space freely often writes nothing else. These replace a schema's own.
_OPTIONS = {"whitespace_flexible": False, "item_separator": ", ?", "key_separator": ": ?"}


def json_grammar(schema: object) -> str:
    if not isinstance(schema, Mapping):
        raise InputError(f"a JSON schema must be a dictionary, not {type(schema).__name__}")
    try:
        text = json.dumps({**schema, "x-guidance": _OPTIONS}, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the JSON schema is not JSON: {error}") from error
    _check_limit(len(text), MAX_SCHEMA_CHARACTERS, "characters")
    parts, references = list(_parts(json.loads(text))), dict[tuple[int, str], int]()
    if any(_combines(part) for part, _, _ in parts):
        patterns = {part["pattern"] for part, _, _ in parts if isinstance(part.get("pattern"), str)}
        _check_limit(len(patterns), MAX_COMBINED_PATTERNS, "patterns that allOf or the like may combine")
    for part, depth, base in parts:
        if isinstance(target := part.get("$ref"), str):
            references[base, target] = max(depth, references.get((base, target), 0))
    _check_limit(
        sum(references.values()), MAX_REFERENCE_DEPTH, "levels of nesting over all its different $refs"
    )
    # Where the schema fixes the text, the model still chooses its tokens, so llguidance never encodes any.
    return f'%llguidance {{"no_forcing": true}}\nstart: %json {text}'


def _parts(schema: Any) -> Iterator[tuple[dict[str, Any], int, int]]:
    """Each object, its depth in objects, and a number for the `$id` that its references are relative to."""
    pending = [(schema, 1, 0)]
    while pending:
        value, depth, base = pending.pop()
        if isinstance(value, list):
            pending += [(item, depth, base) for item in value]
        elif isinstance(value, dict):
            base = id(value) if isinstance(value.get("$id", value.get("id")), str) else base
            yield value, depth, base
            pending += [(item, depth + 1, base) for item in value.values()]


def _combines(part: dict[str, Any]) -> bool:
    """Whether a value must satisfy two schemas here that may both hold patterns."""
    applied = sum(key in part for key in ("$ref", "anyOf", "oneOf"))
    applied += len(part["allOf"]) if isinstance(part.get("allOf"), list) else 0
    return applied + (not part.keys().isdisjoint(_MAY_HOLD_PATTERNS)) > 1


def _check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"the JSON schema has {count:,} {what}, and the limit is {limit:,}")
