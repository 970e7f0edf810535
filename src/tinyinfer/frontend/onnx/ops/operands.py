"""Reads an operator's operands, above all those whose values decide its result's shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.file import element_type
from tinyinfer.ir.build import normal_axis
from tinyinfer.ir.dims import Dim
from tinyinfer.ir.graph import Node
from tinyinfer.ir.known_values import known
from tinyinfer.ir.model import computed_as
from tinyinfer.ir.types import DType

# An attribute in some opsets and an input in others.
Ints: TypeAlias = Node | Sequence[int]
Scalar: TypeAlias = Node | float


def dims(operand: Ints) -> list[Dim]:
    """The operand's elements. Sizes stay symbolic."""
    if not isinstance(operand, Node):
        return list(operand)
    return list(known(operand).ravel().tolist())


def ints(operand: Ints) -> list[int]:
    return [int(dim) for dim in dims(operand)]


def scalar(operand: Scalar) -> float:
    return known(operand).astype(operand.dtype).item() if isinstance(operand, Node) else operand


def axes_of(operand: Ints, rank: int) -> list[int]:
    axes = [normal_axis(axis, rank) for axis in ints(operand)]
    if len(set(axes)) < len(axes):
        raise ModelError(f"the axes {axes} repeat")
    return axes


def dtype_of(code: int) -> DType:
    return computed_as(element_type(code))
