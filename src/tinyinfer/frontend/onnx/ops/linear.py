"""Matrix products and determinants."""

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.dims import element_count
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.ir.types import FLOAT32, INT64
from tinyinfer.nn.coordinates import pick, positions, take_from_each, with_trailing_axes

_MAX_DETERMINANT = 64  # its steps are unrolled


@operator("MatMul")
def matmul(a: Node, b: Node) -> Node:
    # A vector stands in as one row or one column, and that axis is then dropped.
    product = build.matmul(
        build.reshape(a, (1, *a.shape)) if a.rank == 1 else a,
        build.reshape(b, (*b.shape, 1)) if b.rank == 1 else b,
    )
    *batch, rows, columns = product.shape
    return build.reshape(product, (*batch, *[rows][: a.rank - 1], *[columns][: b.rank - 1]))


@operator("Gemm")
def gemm(
    a: Node,
    b: Node,
    c: Node | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Node:
    if b.rank != 2:
        raise ModelError(f"its second input must be a matrix, not {b.type}")
    product = matmul(
        build.move_axis(a, -1, -2) if transA and a.rank > 1 else a,
        build.transpose(b, (1, 0)) if transB else b,
    )
    product = product if alpha == 1 else product * alpha
    return product if c is None or beta == 0 else product + (c if beta == 1 else c * beta)


@operator("Det")
def determinant(x: Node) -> Node:
    """Gaussian elimination, one step for each column, each on the row that is largest there."""
    outer, size = x.shape[:-2], int(x.shape[-1])
    if size > _MAX_DETERMINANT:
        raise UnsupportedError(f"matrices of more than {_MAX_DETERMINANT} rows are not supported")
    count = element_count(outer)
    rest, product = build.reshape(build.widened(x), (count, size, size)), build.full((count, 1), 1, FLOAT32)
    for left in reversed(range(size)):
        magnitudes = elementwise("abs", pick(rest, 2, 0))
        is_largest = elementwise("equal", magnitudes, build.reduce("max", magnitudes, [1]))
        chosen = build.reduce("min", build.where(is_largest, positions(left + 1), left), [1])
        row = take_from_each(rest, chosen)
        pivot = pick(row, 2, 0)
        product = product * build.where(elementwise("and", chosen, 1) > 0, -pivot, pivot)
        others = take_from_each(rest, positions(left) + build.cast(positions(left) + 1 > chosen, INT64))
        divisor = build.where(elementwise("equal", pivot, 0), 1, pivot)
        factors = build.slice_axis(others, 2, 0, 1) / with_trailing_axes(divisor, 1)
        rest = build.slice_axis(others - factors * row, 2, 1, left)
    return build.reshape(build.cast(product, x.dtype), outer)
