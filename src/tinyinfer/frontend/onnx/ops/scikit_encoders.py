"""The operators of `ai.onnx.ml` that turn numbers into categories, and categories into numbers."""

from collections.abc import Sequence

import numpy as np

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import Node, apply, constant, elementwise
from tinyinfer.ir.types import FLOAT32, INT32, INT64, Array
from tinyinfer.nn.coordinates import positions, with_trailing_axes

_INT64_END = 2.0**63
_MAX_LISTED = 12


@operator("ai.onnx.ml.Binarizer")
def binarizer(x: Node, *, threshold: float = 0.0) -> Node:
    if x.dtype.kind == "f":
        return build.cast(x > threshold, x.dtype)
    if not abs(threshold) < _INT64_END:
        return build.full(x.shape, threshold < 0, x.dtype)
    return build.cast(build.cast(x, INT64) > int(threshold // 1), x.dtype)  # a float would round large ones


@operator("ai.onnx.ml.OneHotEncoder")
def one_hot_encoder(x: Node, *, cats_int64s: Sequence[int], zeros: int = 1) -> Node:
    count = len(cats_int64s)
    place = _find(build.cast(x, INT64), np.array(cats_int64s, INT64))
    # A missing value is no category, but some devices cast NaN to 0. The exporter puts such a cast in front.
    given = x.inputs[0] if x.dtype.kind == "i" and isinstance(x.op, ops.Cast) else x
    if given.dtype.kind == "f":
        no_integer = elementwise("or", elementwise("is_nan", given), elementwise("abs", given) > _INT64_END)
        place = build.where(no_integer, count, place)
    if not zeros:
        place = apply(ops.Gather(0, fault=_unknown_category(cats_int64s)), positions(count, 0, INT32), place)
    return build.cast(elementwise("equal", with_trailing_axes(place, 1), positions(count, 0, INT32)), FLOAT32)


@operator("ai.onnx.ml.LabelEncoder")
def label_encoder(
    x: Node,
    *,
    keys_int64s: Sequence[int] = (),
    keys_floats: Sequence[float] = (),
    keys_tensor: ops.Constant | None = None,
    values_int64s: Sequence[int] = (),
    values_floats: Sequence[float] = (),
    values_tensor: ops.Constant | None = None,
    default_int64: int = -1,
    default_float: float = -0.0,
    default_tensor: ops.Constant | None = None,
) -> Node:
    keys = _column("keys", keys_int64s, keys_floats, keys_tensor)
    values = _column("values", values_int64s, values_floats, values_tensor)
    if len(keys) != len(values):
        raise ModelError(f"it has {len(keys)} keys for {len(values)} values")
    if keys.dtype != x.dtype:
        raise ModelError(f"its keys are {keys.dtype}, and its input is {x.dtype}")
    default = default_float if values.dtype.kind == "f" else default_int64
    table = np.append(values, values.dtype.type(default_tensor.array.item() if default_tensor else default))
    is_float = table.dtype == FLOAT32  # these go as bits, since half precision would round them like a weight
    y = build.gather(
        constant(table.view(np.uint32) if is_float else table), _find(x, keys), 0, is_trusted=True
    )
    return elementwise("from_bits", y) if is_float else y


def _unknown_category(known: Sequence[int]) -> str:
    more = len(known) - _MAX_LISTED
    listed = ", ".join(map(str, known[:_MAX_LISTED])) + (f" and {more} more" if more > 0 else "")
    return f"its input holds an unknown category. It knows {listed}"


def _column(
    what: str, integers: Sequence[int], floats: Sequence[float], tensor: ops.Constant | None
) -> Array:
    forms = [
        np.array(integers, INT64),
        np.array(floats, FLOAT32),
        *([tensor.array.ravel()] if tensor else []),
    ]
    given = [form for form in forms if form.size]
    if len(given) != 1:
        raise ModelError(f"it needs exactly one of {what}_int64s, {what}_floats and {what}_tensor")
    return given[0]


def _find(x: Node, keys: Array) -> Node:
    """Each element's place in `keys`, or their number if it has none. NaN finds NaN, and of equal keys the
    last counts. It is a binary search, so a large table costs little."""
    absent = len(keys)
    distinct, from_end = np.unique(keys[::-1], return_index=True)  # sorted, with one NaN at most, at the end
    places, is_number = (absent - 1 - from_end).astype(INT32), ~np.isnan(distinct)
    found = build.full(x.shape, absent, INT32)
    if is_number.any():
        numbers = constant(distinct[is_number])
        nearest = build.minimum(apply(ops.Search(), numbers, x), numbers.size - 1)
        key, place = (build.gather(of, nearest, 0, is_trusted=True) for of in (numbers, constant(places)))
        found = build.where(elementwise("equal", key, x), place, found)
    if x.dtype.kind != "f":
        return found
    return build.where(elementwise("is_nan", x), absent if is_number.all() else int(places[-1]), found)
