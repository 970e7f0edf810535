"""Operators that make a tensor from attributes or sizes, or pass one on."""

import math
from collections.abc import Sequence

import numpy as np

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.frontend.onnx.ops.operands import dims, dtype_of, scalar
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, ceil_div
from tinyinfer.ir.graph import Node, apply, constant, elementwise, sizes
from tinyinfer.ir.known_values import is_made_of_sizes
from tinyinfer.ir.types import BOOL, FLOAT32, INT64
from tinyinfer.nn.coordinates import positions, unstack, with_trailing_axes


@operator("Constant")
def constant_value(
    *,
    value: ops.Constant | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Node:
    if value is not None:
        return apply(value)
    listed = (value_float, value_floats, value_int, value_ints)
    for given, dtype in zip(listed, (FLOAT32, FLOAT32, INT64, INT64), strict=True):
        if given is not None:
            return constant(np.array(given, dtype))
    raise ModelError("it has no value")


@operator("ConstantOfShape")
def constant_of_shape(shape: Node, *, value: ops.Constant | None = None) -> Node:
    fill = constant(0, FLOAT32) if value is None else constant(value.array.reshape(()))
    return build.broadcast(fill, dims(shape))


@operator("Shape")
def shape(x: Node, *, start: int = 0, end: int | None = None) -> Node:
    return sizes(x.shape[start:end])


@operator("Size")
def size(x: Node) -> Node:
    return sizes(x.size)


@operator("Range")
def arange(start: Node, limit: Node, delta: Node) -> Node:
    length: Dim
    if start.dtype.kind != "f":
        span, step = dims(limit)[0] - dims(start)[0], dims(delta)[0]
        length = ceil_div(span if step > 0 else -span, abs(step))
    elif is_made_of_sizes(limit) and _is_whole(start) and _is_whole(delta) and scalar(delta) > 0:
        length = dims(build.cast(elementwise("ceil", (limit - start) / delta), INT64))[0]
    else:
        length = math.ceil((scalar(limit) - scalar(start)) / scalar(delta))
    return build.cast(build.iota(max(length, 0)), start.dtype) * delta + start


def _is_whole(x: Node) -> bool:
    return bool(x.key) and scalar(x) % 1 == 0


@operator("EyeLike")
def eye_like(x: Node, *, dtype: int = 0, k: int = 0) -> Node:
    rows, columns = x.shape
    on_diagonal = elementwise("equal", positions(rows, 1) + k, positions(columns))
    return build.cast(on_diagonal, dtype_of(dtype) if dtype else x.dtype)


@operator("OneHot")
def one_hot(indices: Node, depth: Node, values: Node, *, axis: int = -1, opset: int) -> Node:
    length = int(scalar(depth)) if depth.dtype.kind == "f" else dims(depth)[0]
    hot = with_trailing_axes(build.cast(indices, INT64), 1)
    hot = build.where(hot < 0, hot + length, hot) if opset >= 11 else hot
    off, on = unstack(values, 0)
    return build.move_axis(build.where(elementwise("equal", hot, positions(length)), on, off), -1, axis)


@operator("OptionalHasElement")
def has_element(x: Node | None = None) -> Node:
    return constant(x is not None, BOOL)


@operator("OptionalGetElement")
@operator("Identity")
def identity(x: Node) -> Node:
    return x


@operator("Dropout", max_outputs=2)
def dropout(
    x: Node,
    ratio: Node | float | None = None,
    training_mode: Node | None = None,
    *,
    seed: int = 0,
    opset: int,
) -> tuple[Node, Node]:
    if training_mode is not None and scalar(training_mode) and (ratio is None or scalar(ratio) != 0):
        raise UnsupportedError("training mode is not supported")
    return x, build.full(x.shape, 1, BOOL if opset >= 10 else x.dtype)
