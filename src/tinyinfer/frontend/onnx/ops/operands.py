"""Reads an operator's operands, above all those whose values decide its result's shape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.file import element_type
from tinyinfer.ir import build
from tinyinfer.ir.build import cast, normal_axis
from tinyinfer.ir.dims import Dim
from tinyinfer.ir.graph import Node, sizes
from tinyinfer.ir.known_values import known
from tinyinfer.ir.model import computed_as
from tinyinfer.ir.types import FLOAT16, FLOAT32, DType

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


def flat_positions(coordinates: Sequence[Node], shape: Sequence[Dim]) -> Node:
    """Where coordinates along the first axes of `shape` lie in those axes flattened. They count as a gather's
    indices do, and are checked like them."""
    flat = sizes(0)
    for coordinate, length in zip(coordinates, shape, strict=False):
        flat = flat * length + build.gather(build.iota(length), coordinate, 0)
    return flat


def widened(x: Node) -> Node:
    """For sums on the way to a result: they may overflow half precision where the result does not."""
    return cast(x, FLOAT32) if x.dtype == FLOAT16 else x


def dtype_of(code: int) -> DType:
    return computed_as(element_type(code))
