"""Functions that build primitives. They drop work that changes nothing, and merge views of views."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tinyinfer.errors import ModelError
from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, ceil_div, element_count, exprs_of, is_one, same_shape
from tinyinfer.ir.graph import Node, Operand, apply, constant, elementwise, sizes
from tinyinfer.ir.types import BOOL, FLOAT16, FLOAT32, INT32, INT64, UINT8, DType

# A kernel binds each operand of a concat, and WebGPU promises only eight bindings.
_MAX_CONCAT_OPERANDS = 4
_MAX_SCAN = 256  # one thread walks it
# A pass of TopK keeps k of every 1,024 candidates. A larger k would not halve a row, so the row is sorted.
MAX_SELECTED = 512


def normal_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ModelError(f"axis {axis} is out of range for {rank} dimensions")
    return axis % rank


def full(shape: Sequence[Dim], value: float, dtype: DType) -> Node:
    return broadcast(constant(value, dtype), shape)


def iota(length: Dim) -> Node:
    return apply(ops.Iota(length))


def resident(x: Node) -> Node:
    """See `ops.Resident`. Anything but a constant is returned as it is."""
    return apply(ops.Resident(), x) if x.key else x


def cast(x: Node, dtype: DType) -> Node:
    return x if x.dtype == dtype else apply(ops.Cast(dtype), x)


def widened(x: Node) -> Node:
    """For sums on the way to a result: they may overflow half precision where the result does not."""
    return cast(x, FLOAT32) if x.dtype == FLOAT16 else x


def where(condition: Node, if_true: Operand, if_false: Operand) -> Node:
    return elementwise("where", condition, if_true, if_false)


def maximum(a: Operand, b: Operand) -> Node:
    return elementwise("max", a, b)


def floor_divide(x: Node, divisor: Operand) -> Node:
    """Of integers, by a positive divisor."""
    return where(x < 0, x + 1 - divisor, x) / divisor


def minimum(a: Operand, b: Operand) -> Node:
    return elementwise("min", a, b)


def reshape(x: Node, shape: Sequence[Dim]) -> Node:
    if isinstance(x.op, ops.Reshape):
        x = x.inputs[0]
    return x if same_shape(x.shape, shape) else apply(ops.Reshape(tuple(shape)), x)


def with_rank(x: Node, rank: int) -> Node:
    """`x` with leading axes of length 1, as broadcasting sees it."""
    return reshape(x, (1,) * (rank - x.rank) + x.shape)


def flatten_from(x: Node, axis: int) -> Node:
    """All axes from `axis` on become one."""
    return reshape(x, (*x.shape[:axis], element_count(x.shape[axis:])))


def transpose(x: Node, order: Iterable[int]) -> Node:
    op = ops.Transpose(tuple(order))
    shape = op.infer(x.type).shape
    if isinstance(x.op, ops.Transpose):
        op, x = ops.Transpose(tuple(x.op.order[axis] for axis in op.order)), x.inputs[0]
    moved = [axis for axis in op.order if not is_one(x.shape[axis])]
    return reshape(x, shape) if moved == sorted(moved) else apply(op, x)


def move_axis(x: Node, source: int, destination: int) -> Node:
    source, destination = normal_axis(source, x.rank), normal_axis(destination, x.rank)
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(destination, source)
    return transpose(x, order)


def broadcast(x: Node, shape: Sequence[Dim]) -> Node:
    return x if same_shape(x.shape, shape) else apply(ops.Broadcast(tuple(shape)), x)


def slice_axis(x: Node, axis: int, start: Dim, length: Dim, step: int = 1) -> Node:
    if step == 1 and exprs_of((start, length)) == exprs_of((0, x.shape[axis])):
        return x
    return apply(ops.Slice(axis, start, length, step), x)


def pad(x: Node, pads: Sequence[tuple[Dim, Dim]], fill: float = 0) -> Node:
    op = ops.Pad(tuple(pads), fill)
    if 0 in x.shape:
        return full(op.infer(x.type).shape, fill, x.dtype)
    return x if all(exprs_of(pair) == (0, 0) for pair in pads) else apply(op, x)


def pad_axis(x: Node, axis: int, before: Dim, after: Dim, fill: float = 0) -> Node:
    return pad(x, [(before, after) if other == axis else (0, 0) for other in range(x.rank)], fill)


def concat(parts: Sequence[Node], axis: int) -> Node:
    op = ops.Concat(axis)
    op.infer(*(part.type for part in parts))
    parts = [part for part in parts if part.shape[axis] != 0] or parts[:1]
    while len(parts) > _MAX_CONCAT_OPERANDS:
        starts = range(0, len(parts), _MAX_CONCAT_OPERANDS)
        parts = [concat(parts[start : start + _MAX_CONCAT_OPERANDS], axis) for start in starts]
    return parts[0] if len(parts) == 1 else apply(op, *parts)


def gather(data: Node, indices: Node, axis: int, is_trusted: bool = False) -> Node:
    return apply(ops.Gather(axis, is_trusted), data, indices)


def update(data: Node, rows: Node, at: Node, axis: int) -> Node:
    """See `ops.Update`."""
    op = ops.Update(axis)
    op.infer(data.type, rows.type, at.type)
    return data if 0 in rows.shape else apply(op, data, rows, at)


def reduce(function: ops.ReduceKind, x: Node, axes: Iterable[int]) -> Node:
    op = ops.Reduce(function, tuple(sorted(axis for axis in set(axes) if not is_one(x.shape[axis]))))
    if 0 in x.shape:
        return full(op.infer(x.type).shape, op.identity(x.dtype), x.dtype)
    # FXC folds comparisons wrongly as bools, and under wgpu NVIDIA's driver mixes them up between threads.
    if op.axes and x.dtype == BOOL and function in ("min", "max"):
        return cast(apply(op, cast(x, UINT8)), BOOL)
    return apply(op, x) if op.axes else x


def scan(function: ops.ReduceKind, x: Node, axis: int) -> Node:
    """Each element folded with all before it. A long axis is scanned in blocks, and then their totals are."""
    rows = move_axis(x, axis, -1)
    *outer, length = rows.shape
    if length <= _MAX_SCAN:
        return move_axis(apply(ops.Scan(function), rows), -1, axis)
    count, identity = ceil_div(length, _MAX_SCAN), ops.Reduce(function, ()).identity(x.dtype)
    padded = pad_axis(rows, len(outer), 0, count * _MAX_SCAN - length, identity)
    blocks = apply(ops.Scan(function), reshape(padded, (*outer, count, _MAX_SCAN)))
    totals = scan(function, slice_axis(blocks, len(outer) + 1, _MAX_SCAN - 1, 1), len(outer))
    carried = slice_axis(pad_axis(totals, len(outer), 1, 0, identity), len(outer), 0, count)
    joined = reshape(elementwise(function, carried, blocks), padded.shape)
    return move_axis(slice_axis(joined, len(outer), 0, length), -1, axis)


def argsort(x: Node, descending: bool = False) -> Node:
    """Along the last axis; see `ops.Argsort`."""
    return apply(ops.Argsort(descending), cast(x, INT32) if x.dtype.kind == "b" else x)


def top_k(x: Node, count: Dim, largest: bool = True) -> Node:
    """The positions of the `count` largest or smallest along the last axis, in order; see `ops.Argsort`."""
    if count > MAX_SELECTED:
        return slice_axis(argsort(x, largest), x.rank - 1, 0, count)
    return apply(ops.TopK(count, largest), cast(x, INT32) if x.dtype.kind == "b" else x)


def scatter(data: Node, rows: Node, updates: Node, function: ops.ReduceKind | None = None) -> Node:
    """`data[rows] = updates`, or folded in with `function`. Rows that are out of range are dropped."""
    if 0 in rows.shape or 0 in data.shape:
        return data
    length, width = data.shape[0], element_count(data.shape[1:])
    rows = reshape(cast(rows, INT64), [rows.size])
    rows = cast(where(rows < length, maximum(rows, -1), -1), INT32)
    flat = reshape(data, (length, width)), rows, reshape(updates, (rows.size, width))
    return reshape(apply(ops.Scatter(function), *flat, argsort(rows)), data.shape)


def mean(x: Node, axes: Sequence[int]) -> Node:
    if 0 in x.shape:  # the mean of nothing is 0, as in ONNX Runtime
        return reduce("add", x, axes)
    wide = widened(x)
    count = sizes(element_count(x.shape[axis] for axis in set(axes)))
    return cast(reduce("add", wide, axes) / cast(count, wide.dtype), x.dtype)


def matmul(a: Node, b: Node) -> Node:
    """The product of matrices, or of stacks of them."""
    if a.dtype.kind != "f" or 0 in a.shape:
        if a.shape[-1] != b.shape[-2]:
            raise ModelError(f"cannot multiply matrices {a.type} and {b.type}")
        products = reshape(a, (*a.shape, 1)) * reshape(b, (*b.shape[:-2], 1, *b.shape[-2:]))
        sums = reduce("add", products, [products.rank - 2])
        return reshape(sums, (*sums.shape[:-2], sums.shape[-1]))
    return apply(ops.MatMul(), a, b)


def conv(x: Node, weight: Node, windows: Sequence[ops.Window], groups: int = 1) -> Node:
    """Channels last; see `ops.Conv`."""
    op = ops.Conv(tuple(windows), groups)
    return full(op.infer(x.type, weight.type).shape, 0, x.dtype) if 0 in x.shape else apply(op, x, weight)


def pool(function: ops.ReduceKind, x: Node, windows: Sequence[ops.Window]) -> Node:
    """Reduces each window of a channels-last tensor. Padding does not change the result."""
    rank, fill = len(windows), ops.Reduce(function, ()).identity(x.dtype)
    windows = list(windows)
    for axis, (window, length) in enumerate(zip(windows, x.shape[1:-1], strict=True), 1):
        # Some models spell a global pool as one window that is far larger than any image.
        if window.dilation == 1 and window.size > length and window.positions(length) == 1:
            covered = slice_axis(x, axis, 0, min(max(window.size - window.before, 0), length))
            x, windows[axis - 1] = reduce(function, covered, [axis]), ops.Window(1)
    pooled = reduce(function, apply(ops.Windows(tuple(windows), fill), x), range(rank + 1, 2 * rank + 1))
    return reshape(pooled, (*pooled.shape[: rank + 1], pooled.shape[-1]))


def softmax(x: Node, axis: int, log: bool = False) -> Node:
    return move_axis(apply(ops.Softmax(log), move_axis(x, axis, -1)), -1, axis)


def normalize(x: Node, first_axis: int, epsilon: float, centered: bool = True) -> Node:
    """Normalizes over all axes from `first_axis` on."""
    return reshape(apply(ops.Normalize(epsilon, centered), flatten_from(x, first_axis)), x.shape)
