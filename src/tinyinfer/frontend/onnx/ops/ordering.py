"""Operators that accumulate, sort or select. A selection is counted on the GPU, and the count read back."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.operands import Ints, dims, ints
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import element_count
from tinyinfer.ir.graph import Node, apply, constant, elementwise, sizes
from tinyinfer.ir.steps import Continuation
from tinyinfer.ir.types import BOOL, FLOAT32, INT32, INT64
from tinyinfer.nn.coordinates import take_along_rows


def _cumulative(
    function: ops.ReduceKind, x: Node, axis: Node, *, exclusive: int = 0, reverse: int = 0
) -> Node:
    along = build.normal_axis(ints(axis)[0], x.rank)
    length = x.shape[along]

    def turned(y: Node) -> Node:
        return build.slice_axis(y, along, length - 1, length, -1) if reverse else y

    terms = turned(build.widened(x))
    if exclusive:
        identity = ops.Reduce(function, ()).identity(x.dtype)
        terms = build.slice_axis(build.pad_axis(terms, along, 1, 0, identity), along, 0, length)
    return build.cast(turned(build.scan(function, terms, along)), x.dtype)


operator("CumSum")(partial(_cumulative, "add"))
operator("CumProd")(partial(_cumulative, "mul"))


@operator("TopK", max_outputs=2)
def top_k(x: Node, k: Ints | int, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Node, Node]:
    rows, count = build.move_axis(x, axis, -1), k if isinstance(k, int) else dims(k)[0]
    if not 0 <= count <= rows.shape[-1]:
        raise ModelError(f"cannot take {int(count)} elements along axis {axis} of {x.type}")
    positions = build.cast(build.top_k(rows, count, bool(largest)), INT64)
    return build.move_axis(take_along_rows(rows, positions), -1, axis), build.move_axis(positions, -1, axis)


@operator("NonZero")
def non_zero(x: Node) -> Continuation:
    return Continuation([*_counted(build.cast(x, BOOL)), sizes(x.shape)], _coordinates)


def _coordinates(counts: Node, total: Node, shape: Node) -> Node:
    flat, lengths = build.reshape(_selected(counts, total), (1, *dims(total))), dims(shape)
    if not lengths:
        return build.full((0, flat.size), 0, INT64)
    strides = [max(element_count(lengths[axis + 1 :]), 1) for axis in range(len(lengths))]
    by_axis = [
        elementwise("rem", flat / stride, length) for stride, length in zip(strides, lengths, strict=True)
    ]
    return build.concat(by_axis, 0)


@operator("Compress")
def compress(x: Node, condition: Node, *, axis: int | None = None) -> Continuation:
    x, axis = _along(x, axis)
    condition = build.slice_axis(condition, 0, 0, min(condition.size, x.shape[axis]))
    return Continuation([x, *_counted(condition)], partial(_compressed, axis))


def _compressed(axis: int, x: Node, counts: Node, total: Node) -> Node:
    return build.gather(x, _selected(counts, total), axis)


@operator("Unique", max_outputs=4)
def unique(x: Node, *, axis: int | None = None, sorted: int = 1) -> Continuation:
    x, axis = _along(x, axis)
    length = x.shape[axis]
    rows = build.reshape(build.move_axis(x, axis, 0), (length, x.size // max(length, 1)))
    order = build.iota(length)
    for column in reversed(range(rows.shape[1])):  # a stable sort by each column, the first one last
        keys = build.gather(build.reshape(build.slice_axis(rows, 1, column, 1), [length]), order, 0)
        order = build.gather(order, build.argsort(keys), 0)
    here, before = (build.gather(rows, build.gather(order, build.iota(length) - n, 0), 0) for n in (0, 1))
    differs = build.reduce("max", elementwise("not", elementwise("equal", here, before)), [1])
    starts = elementwise("or", build.reshape(differs, [length]), build.iota(length) < 1)
    return Continuation([x, order, *_counted(starts)], partial(_unique_results, axis, bool(sorted)))


def _unique_results(
    axis: int, by_value: bool, x: Node, order: Node, counts: Node, total: Node
) -> Sequence[Node]:
    starts = _selected(counts, total)
    firsts, repeats = build.gather(order, starts, 0), _selected(counts, total, skipping=1) - starts
    inverse = build.cast(build.gather(counts, build.argsort(order), 0), INT64) - 1
    if not by_value:
        by_position = build.argsort(firsts)
        firsts, repeats = (build.gather(y, by_position, 0) for y in (firsts, repeats))
        inverse = build.cast(build.gather(build.argsort(by_position), inverse, 0), INT64)
    return build.gather(x, firsts, axis), firsts, inverse, repeats


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Node,
    scores: Node,
    most: Node | None = None,
    iou_threshold: Node | None = None,
    score_threshold: Node | None = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Continuation:
    (batch, classes, length), boxes = scores.shape, build.cast(boxes, FLOAT32)
    a, b = (build.slice_axis(boxes, 2, start, 2) for start in (0, 2))
    corners = [a - b / 2, a + b / 2] if center_point_box else [build.minimum(a, b), build.maximum(a, b)]
    order = build.cast(build.argsort(scores, descending=True), INT64)
    in_batch = order + build.reshape(build.iota(batch), (batch, 1, 1)) * length
    best_first = build.gather(build.reshape(build.concat(corners, 2), (batch * length, 4)), in_batch, 0)
    candidates = (
        build.full(scores.shape, True, BOOL)
        if score_threshold is None
        else take_along_rows(scores, order) > build.reshape(score_threshold, ())
    )
    kept = apply(
        ops.Suppress(),
        build.reshape(best_first, (batch * classes, length, 4)),
        build.reshape(candidates, (batch * classes, length)),
        build.cast(build.maximum(build.minimum(most or sizes(0), length), 0), INT32),
        iou_threshold or constant(0, FLOAT32),
    )
    return Continuation([order, *_counted(kept)], _kept_boxes)


def _kept_boxes(order: Node, counts: Node, total: Node) -> Node:
    flat, (_, classes, length) = build.reshape(_selected(counts, total), (*dims(total), 1)), order.shape
    box = build.gather(build.reshape(order, [order.size]), flat, 0)
    return build.concat([flat / (classes * length), elementwise("rem", flat / length, classes), box], 1)


def _along(x: Node, axis: int | None) -> tuple[Node, int]:
    return (build.reshape(x, [x.size]), 0) if axis is None else (x, build.normal_axis(axis, x.rank))


def _counted(mask: Node) -> tuple[Node, Node]:
    """For each element, how many are true up to and with it; and how many in all."""
    if mask.size == 0:
        return build.full([0], 0, INT32), sizes([0])
    counts = build.scan("add", build.cast(build.reshape(mask, [mask.size]), INT32), 0)
    return counts, build.cast(build.slice_axis(counts, 0, mask.size - 1, 1), INT64)


def _selected(counts: Node, total: Node, skipping: int = 0) -> Node:
    """The positions of the true elements. Past the last of them, the mask's length."""
    ranks = build.cast(build.iota(dims(total)[0]) + (1 + skipping), INT32)
    return build.cast(apply(ops.Search(), counts, ranks), INT64)
