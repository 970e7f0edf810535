"""The type in which a layer does its arithmetic."""

from __future__ import annotations

from tinyinfer.ir.build import cast
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import FLOAT16, FLOAT32


def widened(x: Node) -> Node:
    """For sums on the way to a result: they may overflow half precision where the result does not."""
    return cast(x, FLOAT32) if x.dtype == FLOAT16 else x
