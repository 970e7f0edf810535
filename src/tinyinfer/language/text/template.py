"""Chat templates, with what transformers offers them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser

from tinyinfer.errors import InputError, ModelError
from tinyinfer.language.text.sandbox import Sandbox, budget_for, charge, size

_MAX_DATE_GROWTH = 256  # Python's limit on how much longer than its pattern a date may be


class ChatTemplate:
    def __init__(self, source: str, tokens: Mapping[str, str]) -> None:
        extensions = [loopcontrols, _GenerationTag]
        sandbox = Sandbox({"tojson": _to_json}, trim_blocks=True, lstrip_blocks=True, extensions=extensions)
        sandbox.globals.update(tokens, raise_exception=_refuse, strftime_now=_now, tools=None, documents=None)
        try:
            self._template = sandbox.template(source)
        except Exception as error:
            raise ModelError(f"the model's chat template is not valid: {error}") from error

    def render(self, messages: list[dict[str, Any]]) -> str:
        try:
            with budget_for(messages):
                return self._template.render(messages=messages, add_generation_prompt=True)
        except InputError:
            raise
        except Exception as error:  # a template is a program, so it can fail in any way
            raise InputError(f"the model's chat template failed on these messages: {error}") from error


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


def _refuse(message: str) -> NoReturn:
    raise InputError(f"the model's chat template refuses these messages: {message}")


def _now(pattern: str) -> str:
    charge(len(pattern) * _MAX_DATE_GROWTH)
    return datetime.now().strftime(pattern)


def _to_json(
    value: Any,
    ensure_ascii: bool = False,
    indent: Any = None,
    separators: Any = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own escapes HTML and sorts keys."""
    if indent or separators:
        charge(
            size(value) * (size(separators) + (max(indent, 0) if isinstance(indent, int) else size(indent)))
        )
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )
