"""The table of operators. A function's signature is its contract:

- inputs are positional, and an optional one defaults to None. One whose type is `None` is not supported;
- attributes are keywords with ONNX's names and defaults, and a `Literal` lists the values supported;
- an attribute that has no keyword is refused, unless it has the default of ONNX's schema;
- what one opset takes as an attribute and a later one as an input is one parameter, read with `operands`;
- the keywords `opset`, `outputs` (how many the node has) and `stream` (the node's number) are passed to
  functions that ask for them. An attribute `opset` overrides the model's.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

import onnx

from tinyinfer.errors import ModelError, TinyInferError, UnsupportedError
from tinyinfer.ir.graph import Node
from tinyinfer.ir.steps import Results

Lowering = TypeVar("Lowering", bound=Callable[..., Results])

_NODE_FACTS = ("outputs", "stream")
_CONTEXT = ("opset", *_NODE_FACTS)


@dataclass(frozen=True)
class Operator:
    name: str
    function: Callable[..., Results]
    max_outputs: int | None
    is_random: bool  # the function takes the run's key before its inputs
    attributes_of: Sequence[Callable[..., Any]]  # the function hands its `**keywords` on to these

    @cached_property
    def _signature(self) -> inspect.Signature:
        own = inspect.signature(self.function, eval_str=True)
        parameters = list(own.parameters.values())
        for function in self.attributes_of:
            shared = inspect.signature(function, eval_str=True).parameters.values()
            parameters += [p for p in shared if p.kind is p.KEYWORD_ONLY]
        return own.replace(parameters=[p for p in parameters if p.kind is not p.VAR_KEYWORD])

    def _significant(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        """Exporters spell out defaults, which for an attribute that came later mean what its absence did."""
        return {
            name: value
            for name, value in attributes.items()
            if name in self._signature.parameters or not _is_default(self.name, name, value)
        }

    def check(self, inputs: Sequence[str], attributes: Mapping[str, Any], outputs: int) -> None:
        """Raise if a node is malformed, or asks for something that the function does not do."""
        parameters, attributes = self._signature.parameters, self._significant(attributes)
        for name, value in attributes.items():
            if name not in parameters or name in _NODE_FACTS:
                raise UnsupportedError(f"the attribute {name}")
            annotation = parameters[name].annotation
            if typing.get_origin(annotation) is Literal and value not in typing.get_args(annotation):
                raise UnsupportedError(f"{name}={value}")
        if self.max_outputs is not None and outputs > self.max_outputs:
            raise UnsupportedError(f"{outputs} outputs")
        try:
            bound = self._signature.bind(*inputs, **self._asked_for(dict.fromkeys(_CONTEXT, 0)) | attributes)
        except TypeError as error:
            raise ModelError(str(error)) from error
        for name, value in bound.arguments.items():
            annotation, given = parameters[name].annotation, value if isinstance(value, tuple) else (value,)
            if annotation is None and value:
                raise UnsupportedError(f"the input {name}")
            if annotation is Node and "" in given:
                raise ModelError(f"the input {name!r} is missing")

    def lower(
        self, attributes: Mapping[str, Any], context: Mapping[str, int], *inputs: Node | None
    ) -> Results:
        try:
            return self.function(*inputs, **{**self._asked_for(context), **self._significant(attributes)})
        except TinyInferError:
            raise
        except (AttributeError, IndexError, TypeError, ValueError, ZeroDivisionError, OverflowError) as error:
            # Spares each operator a check of every rank, and of each attribute's type and length.
            given = ", ".join(str(x.type) for x in inputs if x)
            raise ModelError(f"its inputs ({given}) and attributes do not fit together: {error}") from error

    def _asked_for(self, context: Mapping[str, int]) -> dict[str, int]:
        return {name: value for name, value in context.items() if name in self._signature.parameters}


def _is_default(operator: str, name: str, value: object) -> bool:
    domain, _, kind = operator.rpartition(".")
    attribute = onnx.defs.has(kind, domain) and onnx.defs.get_schema(kind, domain).attributes.get(name)
    if not attribute:
        return False
    if not attribute.default_value.type:
        return value == []
    default = onnx.helper.get_attribute_value(attribute.default_value)
    return bool(value == (default.decode() if isinstance(default, bytes) else default))


OPERATORS: dict[str, Operator] = {}


def operator(
    name: str,
    max_outputs: int | None = 1,
    is_random: bool = False,
    attributes_of: Sequence[Callable[..., Any]] = (),
) -> Callable[[Lowering], Lowering]:
    def register(function: Lowering) -> Lowering:
        OPERATORS[name] = Operator(name, function, max_outputs, is_random, attributes_of)
        return function

    return register
