"""Splits WGSL into its top-level declarations. The GPU's compiler has accepted it, so it is well formed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias


class Token(str):
    """It knows where it lies in the source."""

    start: int
    end: int


Tokens: TypeAlias = Sequence[Token]

_LINE_BREAKS = "\n\v\f\r\x85\u2028\u2029"
_TOKEN = re.compile(
    rf"""//[^{_LINE_BREAKS}]* | /\*
    | 0[xX][0-9a-fA-F.]+(?:[pP][+-]?\d+)?\w? | (?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\w?
    | [\w\x80-\U0010ffff]+ | -> | \S""",
    re.VERBOSE,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_CLOSERS = {"(": ")", "{": "}", "[": "]"}
_TEMPLATED = re.compile(r"var|array|atomic|ptr|bitcast|vec[234]|mat[234]x[234]|texture_\w+")


class Declaration(NamedTuple):
    """`@attributes keyword<qualifiers> name rest`. The rest of a function or a struct includes its braces."""

    attributes: dict[str, list[Tokens]]
    keyword: str
    qualifiers: list[Tokens]
    name: str
    rest: Tokens


def declarations(source: str) -> Iterator[Declaration]:
    tokens, at = list(_tokens(source)), 0
    while at < len(tokens):
        attributes, at = attributes_at(tokens, at)
        keyword, end = tokens[at], at
        while tokens[end] not in (";", "{"):
            end += 1
        end = closer(tokens, end) + 1 if tokens[end] == "{" else end
        if keyword in ("alias", "const", "fn", "override", "struct", "var"):
            name_at = closer(tokens, at + 1) + 1 if tokens[at + 1] == "<" else at + 1
            qualifiers = split(tokens[at + 2 : name_at - 1])
            name = str(tokens[name_at])
            yield Declaration(attributes, keyword, qualifiers, name, tokens[name_at + 1 : end])
        at = end if tokens[end - 1] == "}" and end > at else end + 1


def attributes_at(tokens: Tokens, at: int) -> tuple[dict[str, list[Tokens]], int]:
    """The arguments of each attribute that starts there, and the position after them."""
    attributes: dict[str, list[Tokens]] = {}
    while tokens[at] == "@":
        end = closer(tokens, at + 2) + 1 if tokens[at + 2] == "(" else at + 2
        attributes[tokens[at + 1]], at = split(tokens[at + 3 : end - 1]), end
    return attributes, at


def members(tokens: Tokens) -> Iterator[tuple[dict[str, list[Tokens]], str, Tokens]]:
    """The attributes, name and type of each struct member or parameter in the brackets that come first."""
    for member in split(tokens[1 : closer(tokens, 0)]):
        attributes, at = attributes_at(member, 0)
        yield attributes, str(member[at]), member[at + 2 :]


def closer(tokens: Tokens, at: int) -> int:
    """The position of the bracket that closes the one `at`, which may open a template."""
    wanted, at = _CLOSERS.get(tokens[at], ">"), at + 1
    while tokens[at] != wanted:
        at = closer(tokens, at) + 1 if _opens(tokens, at) else at + 1
    return at


def split(tokens: Tokens) -> list[Tokens]:
    """At the commas outside brackets. A trailing one is allowed."""
    parts, start, at = [], 0, 0
    while at < len(tokens):
        if tokens[at] == ",":
            parts.append(tokens[start:at])
            start = at + 1
        at = closer(tokens, at) + 1 if _opens(tokens, at) else at + 1
    return [*parts, tokens[start:]] if start < len(tokens) else parts


def outer_names(function: Tokens) -> set[str]:
    """The names that a function uses and does not itself declare. `function` starts at its parameters."""
    used: set[str] = set()
    scopes: list[set[str]] = [set()]
    declaring, in_loop_header = None, False
    for before, token, after in zip(["", *function], function, [*function[1:], ""], strict=False):
        if token == "for" or (token == "{" and not in_loop_header):  # a loop's scope starts at its header
            scopes.append(set())
        if token in ("for", "{"):
            in_loop_header = token == "for"
        elif token == "}":
            scopes.pop()
        elif token == ";" and declaring:  # only now, so that `let n = n + 1;` uses the outer one
            scopes[-1].add(declaring)
            declaring = None
        elif before in ("let", "var", "const") and token != "<":
            declaring = token
        elif after == ":" and len(scopes) == 1:
            scopes[0].add(token)
        elif before not in (".", "@") and not any(token in scope for scope in scopes):
            used.add(token)
    return used


def _opens(tokens: Tokens, at: int) -> bool:
    return tokens[at] in _CLOSERS or (tokens[at] == "<" and bool(_TEMPLATED.fullmatch(tokens[at - 1])))


def _tokens(source: str) -> Iterator[Token]:
    at = 0
    while match := _TOKEN.search(source, at):
        at, depth = match.end(), int(match[0] == "/*")
        while depth and (mark := _COMMENT_MARK.search(source, at)):  # block comments nest
            at, depth = mark.end(), depth + (1 if mark[0] == "/*" else -1)
        if not match[0].startswith(("//", "/*")):
            token = Token(match[0])
            token.start, token.end = match.span()
            yield token
