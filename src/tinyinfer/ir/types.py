"""Element types and tensor types."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tinyinfer.errors import InputError, ModelError
from tinyinfer.ir.dims import Dim, Shape, element_count, is_one, show_shape

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
UINT8: DType = np.dtype(np.uint8)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

DTYPES: tuple[DType, ...] = (
    BOOL,
    *(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)),
    FLOAT16,
    FLOAT32,
)


@dataclass(frozen=True, eq=False)
class TensorType:
    dtype: DType
    shape: Shape

    @cached_property
    def size(self) -> Dim:
        return element_count(self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}{show_shape(self.shape)}"


def map_dims(array: Array, function: Callable[[Any], Any]) -> Array:
    """An array that holds symbolic sizes, with `function` applied to each element. Any other is unchanged."""
    if array.dtype != object:
        return array
    return np.array([function(dim) for dim in array.flat], object).reshape(array.shape)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's rule, for dimensions that may be symbolic."""
    rank = max(map(len, shapes))
    result: list[Dim] = [1] * rank
    for shape in shapes:
        for axis, dim in enumerate(shape, rank - len(shape)):
            if is_one(result[axis]):
                result[axis] = dim
            elif is_one(dim) or dim == result[axis] or dim == 1:
                continue
            elif result[axis] == 1:
                result[axis] = dim
            else:
                raise ModelError(f"shapes {' and '.join(map(show_shape, shapes))} do not broadcast")
    return tuple(result)


def common_dtype(*types: TensorType) -> DType:
    if any(other.dtype != types[0].dtype for other in types):
        raise ModelError(f"operands must have one element type, not {' and '.join(map(str, types))}")
    return types[0].dtype


def value_range(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest value of a type, infinities included."""
    if dtype.kind == "f":
        return -np.inf, np.inf
    return (False, True) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def as_array(value: object, what: str) -> Array:
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{what} is not an array: {error}") from error


def as_dtype(value: object, dtype: DType, what: str) -> Array:
    """`value` as an array of `dtype`, by the rules of `convert`."""
    array = as_array(value, what)
    if not hasattr(value, "dtype") and dtype.kind == "f" and array.dtype.kind in "iu":
        array = array.astype(float)  # in a list, 1 is as good as 1.0
    return convert(array, dtype, what)


def convert(array: Array, dtype: DType, what: str) -> Array:
    """`array` as `dtype`, which must be of the same kind and have room for its values."""
    if array.dtype == dtype:
        return array
    if array.size and not {array.dtype.kind, dtype.kind} <= {"i", "u"} and array.dtype.kind != dtype.kind:
        raise InputError(f"{what} must be {dtype}, not {array.dtype}")
    with np.errstate(over="ignore"):
        converted = array.astype(dtype)
    if dtype.kind == "f":
        lost = np.isinf(converted)
        lost = lost & np.isfinite(array) if lost.any() else lost
    else:
        lowest, highest = value_range(dtype)
        lost = (array < lowest) | (array > highest)
    if lost.any():
        raise InputError(f"{what} holds {array[lost].flat[0]}, which does not fit in {dtype}")
    return converted
