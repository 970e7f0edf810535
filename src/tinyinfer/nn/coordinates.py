"""Builds tensors of positions, and picks elements by them."""

from __future__ import annotations

from collections.abc import Sequence

from tinyinfer.ir import build
from tinyinfer.ir.dims import Dim, element_count
from tinyinfer.ir.graph import Node, Operand, elementwise, sizes
from tinyinfer.ir.types import INT64, DType


def with_trailing_axes(x: Node, axes: int) -> Node:
    """`x` with that many more axes of length 1 at its end."""
    return build.reshape(x, (*x.shape, *[1] * axes))


def positions(length: Dim, trailing: int = 0, dtype: DType = INT64) -> Node:
    """0, 1, ..., along an axis that `trailing` others follow."""
    return with_trailing_axes(build.cast(build.iota(length), dtype), trailing)


def positions_in(x: Node, axis: int) -> Node:
    """Each element's position along `axis`, in a shape that broadcasts to `x`'s."""
    return positions(x.shape[axis], x.rank - 1 - axis)


def number(size: Dim, dtype: DType) -> Node:
    """A size, which may be symbolic, for arithmetic in any element type."""
    return build.cast(sizes(size), dtype)


def clamp(x: Node, lowest: Operand, highest: Operand) -> Node:
    return build.minimum(build.maximum(x, lowest), highest)


def within(x: Node, start: Operand, end: Operand) -> Node:
    """Whether `start <= x < end`. False for NaN."""
    return elementwise("and", elementwise("less_equal", start, x), x < end)


def nonnegative(indices: Node, length: Dim) -> Node:
    """Indices that may not count from the end. A gather from `length` rows then reports a negative one."""
    return build.where(indices < 0, sizes(length, indices.dtype), indices)


def below(places: Node, count: Dim) -> Node:
    """`places` as int64, through a gather that reports any but the first `count`."""
    return build.gather(build.iota(count), nonnegative(build.cast(places, INT64), count), 0)


def as_rows(data: Node, coordinates: Sequence[Node]) -> tuple[Node, Node]:
    """`data` with as many axes flattened as there are `coordinates`, and the row that those name. They count
    as a gather's indices do, and are checked like them."""
    count, flat = len(coordinates), sizes(0)
    for coordinate, length in zip(coordinates, data.shape, strict=False):
        flat = flat * length + build.gather(build.iota(length), coordinate, 0)
    return build.reshape(data, (element_count(data.shape[:count]), *data.shape[count:])), flat


def pick(x: Node, axis: int, position: Dim) -> Node:
    """`x` at one position of `axis`, without that axis."""
    axis = build.normal_axis(axis, x.rank)
    return build.reshape(build.slice_axis(x, axis, position, 1), (*x.shape[:axis], *x.shape[axis + 1 :]))


def unstack(x: Node, axis: int) -> list[Node]:
    return [pick(x, axis, position) for position in range(x.shape[axis])]


def stack(parts: Sequence[Node]) -> Node:
    """Along a new last axis."""
    return build.concat([with_trailing_axes(part, 1) for part in parts], parts[0].rank)


def total(x: Node, axis: int) -> Node:
    """The sum along `axis`, without that axis."""
    axis = build.normal_axis(axis, x.rank)
    return pick(build.reduce("add", x, [axis]), axis, 0)


def take_from_each(x: Node, indices: Node) -> Node:
    """`x[item, indices[item, n]]` for each item of a batch. An index out of range takes the nearest end."""
    batch, length, *rest = x.shape
    rows = positions(batch, 1) * length + clamp(indices, 0, length - 1)
    return build.gather(build.reshape(x, (batch * length, *rest)), rows, 0)


def take_along_rows(x: Node, indices: Node) -> Node:
    """`x[..., indices[..., n]]` for each row. The indices are int64 and in range, as a sort's are."""
    *outer, length = x.shape
    starts = build.reshape(build.iota(element_count(outer)), (*outer, 1)) * length
    return build.gather(build.reshape(x, [x.size]), starts + indices, 0, is_trusted=True)


def repeat(x: Node, axis: int, times: Dim) -> Node:
    """Each element that many times in a row, as a view."""
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    copies = build.broadcast(build.reshape(x, (*before, length, 1, *after)), (*before, length, times, *after))
    return build.reshape(copies, (*before, length * times, *after))
