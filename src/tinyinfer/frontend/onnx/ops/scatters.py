"""Operators that write elements into a copy of a tensor."""

from typing import Literal

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import INT32, INT64
from tinyinfer.nn.coordinates import as_rows, positions_in, with_trailing_axes

Reduction = Literal["none", "add", "mul", "min", "max", "mean"]


@operator("Scatter")
@operator("ScatterElements")
def scatter_elements(
    data: Node, indices: Node, updates: Node, *, axis: int = 0, reduction: Reduction = "none"
) -> Node:
    axis = build.normal_axis(axis, data.rank)
    if updates.shape != indices.shape or indices.rank != data.rank:
        raise ModelError(
            f"the indices {indices.type} do not fit the updates {updates.type} and the data {data.type}"
        )
    coordinates = [indices if other == axis else positions_in(indices, other) for other in range(data.rank)]
    return _scatter_at(data, coordinates, updates, reduction)


@operator("ScatterND")
def scatter_nd(data: Node, indices: Node, updates: Node, *, reduction: Reduction = "none") -> Node:
    columns = [build.slice_axis(indices, indices.rank - 1, column, 1) for column in range(indices.shape[-1])]
    return _scatter_at(data, columns, updates, reduction)


def _scatter_at(data: Node, coordinates: list[Node], updates: Node, reduction: Reduction) -> Node:
    """`data[tuple(coordinates)] = updates`."""
    rows, positions = as_rows(data, coordinates)
    if reduction == "mean":
        return build.reshape(_scattered_mean(rows, positions, updates), data.shape)
    function = None if reduction == "none" else reduction
    return build.reshape(build.scatter(rows, positions, updates, function), data.shape)


def _scattered_mean(rows: Node, positions: Node, updates: Node) -> Node:
    """A row's own value counts as one of those that are averaged."""
    is_float = rows.dtype.kind == "f"
    wide_rows, wide_updates = (
        build.widened(x) if is_float else build.cast(x, INT64) for x in (rows, updates)
    )
    sums = build.scatter(wide_rows, positions, wide_updates, "add")
    ones = build.full(rows.shape[:1], 1, INT32)
    counts = build.scatter(ones, positions, build.full(positions.shape, 1, INT32), "add")
    counts = with_trailing_axes(build.cast(counts, sums.dtype), rows.rank - 1)
    return build.cast(sums / counts if is_float else build.floor_divide(sums, counts), rows.dtype)
