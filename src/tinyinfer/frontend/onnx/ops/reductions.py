"""Operators that reduce axes."""

from collections.abc import Callable, Sequence
from functools import partial

from tinyinfer.frontend.onnx.ops.operands import Ints, axes_of
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.frontend.onnx.ops.shapes import squeeze
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.nn.coordinates import positions_in

Reduction = Callable[[Node, Sequence[int]], Node]


def _sum_of_squares(x: Node, axes: Sequence[int]) -> Node:
    return build.reduce("add", x * x, axes)


def _log_sum_exp(x: Node, axes: Sequence[int]) -> Node:
    x = build.widened(x)
    peak = build.reduce("max", x, axes)
    peak = build.where(elementwise("is_inf", peak), 0, peak)
    return elementwise("log", build.reduce("add", elementwise("exp", x - peak), axes)) + peak


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceSum": partial(build.reduce, "add"),
    "ReduceProd": partial(build.reduce, "mul"),
    "ReduceMin": partial(build.reduce, "min"),
    "ReduceMax": partial(build.reduce, "max"),
    "ReduceMean": build.mean,
    "ReduceL1": lambda x, axes: build.reduce("add", elementwise("abs", x), axes),
    "ReduceL2": lambda x, axes: elementwise("sqrt", _sum_of_squares(build.widened(x), axes)),
    "ReduceSumSquare": _sum_of_squares,
    "ReduceLogSum": lambda x, axes: elementwise("log", build.reduce("add", build.widened(x), axes)),
    "ReduceLogSumExp": _log_sum_exp,
}


def _reduce(
    reduction: Reduction,
    x: Node,
    axes: Ints | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Node:
    reduced = [] if axes is None else axes_of(axes, x.rank)
    if not reduced and not noop_with_empty_axes:
        reduced = list(range(x.rank))
    return _shaped(build.cast(reduction(x, reduced), x.dtype), reduced, keepdims)


def arg_extreme(
    function: ops.ReduceKind, x: Node, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Node:
    axis = build.normal_axis(axis, x.rank)
    length = x.shape[axis]
    is_extreme = elementwise("equal", x, build.reduce(function, x, [axis]))
    if x.dtype.kind == "f":
        is_extreme = elementwise("or", is_extreme, elementwise("is_nan", x))
    candidates = build.where(is_extreme, positions_in(x, axis), 0 if select_last_index else length)
    return _shaped(build.reduce("max" if select_last_index else "min", candidates, [axis]), [axis], keepdims)


@operator("Hardmax")
def hardmax(x: Node, *, axis: int | None = None, opset: int) -> Node:
    axis = build.normal_axis((-1 if opset >= 13 else 1) if axis is None else axis, x.rank)
    # Before opset 13, all axes from `axis` on count as one.
    rows = x if opset >= 13 else build.flatten_from(x, axis)
    is_first_peak = elementwise("equal", positions_in(rows, axis), arg_extreme("max", rows, axis=axis))
    return build.reshape(build.cast(is_first_peak, x.dtype), x.shape)


def _shaped(x: Node, reduced: Sequence[int], keepdims: int) -> Node:
    return x if keepdims else squeeze(x, reduced)


for _name, _reduction in _REDUCTIONS.items():
    operator(_name)(partial(_reduce, _reduction))
operator("ArgMax")(partial(arg_extreme, "max"))
operator("ArgMin")(partial(arg_extreme, "min"))
