"""Jinja's immutable sandbox, with limits on time and memory. A template comes with a model, from anyone.

Jinja itself keeps a template from Python's internals and from files. Here each value that a template makes or
writes is also counted against a budget, and the few operations whose result can dwarf their arguments are
counted before they run, or left out.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from jinja2 import Template, nodes, pass_context
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace
from jinja2.visitor import NodeTransformer

MAX_SOURCE_CHARACTERS = 200_000  # the longest published templates have about 20,000
MAX_SECONDS = 2.0  # of the rendering thread's own time
_FREE_CHARACTERS = 1 << 24
_ITEM_CHARACTERS = 16  # what an item of a list counts as, besides its own size
_MAX_INTEGER_BITS = 128
_CHARGES_BETWEEN_CLOCK_READS = 16

_LEFT_OUT_FILTERS = ("batch", "center", "pprint", "round", "slice", "sum", "urlize", "wordwrap")
_LEFT_OUT_METHODS = ("center", "encode", "expandtabs", "format_map", "ljust", "rjust", "translate", "zfill")
# A field of a format whose width has four digits or more, or comes from an argument.
_WIDE_FIELD = re.compile(r"%[^a-zA-Z%]*?(\d{4}|\*)|%\(|:[^{}:]*?(\d{4}|\{)")


class _Budget:
    def __init__(self, characters: int) -> None:
        self.characters = characters
        self.charges = 0
        self.deadline = time.thread_time() + MAX_SECONDS


_budget: ContextVar[_Budget] = ContextVar("budget")


@contextmanager
def budget_for(messages: list[Any]) -> Iterator[None]:
    """Some templates copy all their text so far, or the whole list, a few times for each message."""
    outer = _budget.set(_Budget(_FREE_CHARACTERS + _size(messages, 1 << 62) * (64 + 16 * len(messages))))
    try:
        yield
    finally:
        _budget.reset(outer)


def charge(characters: int) -> None:
    budget = _budget.get()
    budget.characters -= characters
    budget.charges += 1
    if budget.characters < 0:
        raise SecurityError("it makes too much text")
    if budget.charges % _CHARGES_BETWEEN_CLOCK_READS == 0 and time.thread_time() > budget.deadline:
        raise SecurityError(f"it runs for more than {MAX_SECONDS:g} s")


def size(value: object) -> int:
    """About how many characters it prints as, or some number past the budget."""
    return _size(value, _budget.get().characters)


def _size(value: object, limit: int) -> int:
    if isinstance(value, str):
        return len(value)
    if isinstance(value, Mapping):
        value = value.items()
    if not isinstance(value, list | tuple | MappingView):
        return 1
    total = 0
    for item in value:  # type: ignore[union-attr]
        total += _ITEM_CHARACTERS + _size(item, limit - total)
        if total > limit:
            break
    return total


class Sandbox(ImmutableSandboxedEnvironment):
    """Its templates render only within `budget_for`."""

    intercepted_binops = frozenset(("*", "**", "%"))

    def __init__(self, filters: Mapping[str, Callable[..., Any]], **options: Any) -> None:
        super().__init__(optimized=False, **options)
        self.filters = {
            name: _guarded(name, function)
            for name, function in (self.filters | dict(filters)).items()
            if name not in _LEFT_OUT_FILTERS
        }
        self.filters.update(_counted=_counted, _each_counted=_each_counted)
        self.tests = {name: _guarded(name, function) for name, function in self.tests.items()}
        self.globals = {"range": self.globals["range"], "dict": dict, "namespace": _OpaqueNamespace}

    def template(self, source: str) -> Template:
        if len(source) > MAX_SOURCE_CHARACTERS:
            raise SecurityError(
                f"it has {len(source):,} characters, and the limit is {MAX_SOURCE_CHARACTERS:,}"
            )
        tree = _Counting().visit(self.parse(source))
        with budget_for([]):  # Jinja works out constant expressions as it compiles
            return self.from_string(tree.set_environment(self))

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        is_left_out = isinstance(obj, int | float) or (isinstance(obj, str) and attr in _LEFT_OUT_METHODS)
        return not is_left_out and super().is_safe_attribute(obj, attr, value)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if (formatted := super().wrap_str_format(value)) is None:
            return None
        text = value.__self__

        def guarded(*args: Any, **kwargs: Any) -> str:
            _charge_format(text, args, kwargs)
            return formatted(*args, **kwargs)

        return guarded

    def call(__self, __context: Context, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(text := getattr(__obj, "__self__", None), str):
            if __obj.__name__ == "join" and len(args) == 1:
                args = (list(args[0]),)
            # Within a loop, Jinja passes its own variables along as keywords.
            own = {name: value for name, value in kwargs.items() if not name.startswith("_")}
            _charge_ahead(__obj.__name__, (text, *args), own)
        return super().call(__context, __obj, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            if bits > _MAX_INTEGER_BITS:
                raise SecurityError("it makes too large a number")
        elif operator == "*" and (isinstance(left, int) or isinstance(right, int)):
            count, repeated = (left, right) if isinstance(left, int) else (right, left)
            charge(0 if isinstance(repeated, float) else max(count, 0) * size(repeated))
        elif operator == "%" and isinstance(left, str):
            _charge_format(left, right)
        return super().call_binop(context, operator, left, right)


class _OpaqueNamespace(Namespace):
    """It can change after it was counted, so it does not print what it holds."""

    def __repr__(self) -> str:
        return "<Namespace>"


class _Counting(NodeTransformer):
    """Passes what a template makes, writes and loops over through the counting filters."""

    def generic_visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        node = super().generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_each_counted", node.iter)
        elif isinstance(node, nodes.Output | nodes.Concat):
            node.nodes = [_through("_counted", part) for part in node.nodes]
        elif isinstance(node, nodes.Add | nodes.Call | nodes.List | nodes.Dict) or _is_made(node):
            return _through("_counted", node)
        return node

    def visit_CallBlock(self, node: nodes.CallBlock) -> nodes.Node:
        call = node.call
        super().generic_visit(node)
        node.call = call  # which must stay a call
        return node


def _is_made(node: nodes.Node) -> bool:
    is_slice = isinstance(node, nodes.Getitem) and isinstance(node.arg, nodes.Slice)
    return is_slice or (isinstance(node, nodes.Tuple) and node.ctx == "load")


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


@pass_context  # so that Jinja does not call it just once, as it compiles
def _counted(context: Context, value: Any) -> Any:
    charge(size(value))
    return value


@pass_context
def _each_counted(context: Context, items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        charge(1)
        yield item


def _guarded(name: str, function: Any) -> Callable[..., Any]:
    skipped = int(hasattr(function, "jinja_pass_arg"))  # Jinja's context comes first

    @wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        if name == "join":
            args = (*args[:skipped], list(args[skipped]), *args[skipped + 1 :])
        _charge_ahead(name, args[skipped:], kwargs)
        result = function(*args, **kwargs)
        charge(size(result))
        return result

    return guarded


def _charge_ahead(name: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> None:
    """For the filters and the methods of strings whose cost is a product of their arguments' sizes."""
    first, *rest = (*args, *kwargs.values())
    if name == "format":
        _charge_format(str(first), rest)
    elif name == "join":
        separator, items = (first, rest[0]) if isinstance(first, str) else (rest, first)
        charge(size(separator) * len(items))
    elif name == "replace":
        old = str(kwargs.get("old", args[1] if len(args) > 1 else ""))
        charge(str(first).count(old) * size(rest))
    elif name == "indent":
        widths = (part if isinstance(part, int) else size(part) for part in rest)
        charge((len(str(first).splitlines()) + 1) * max([0, *widths]))
    elif name in ("trim", "strip", "lstrip", "rstrip") and rest:
        charge(size(first) * size(rest[0]) // 16)


def _charge_format(text: str, *values: object) -> None:
    if _WIDE_FIELD.search(text):
        raise SecurityError("it formats a value with a width that is not allowed")
    charge((text.count("{") + text.count("%")) * (1000 + size(values)))
