"""Turns numbers, arrays and dicts into the bytes of a WGSL variable, padding included."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.ir.types import Array, DType, as_array, as_dtype
from tinyinfer.toolkit.wgsl.types import Scalar, Series, Struct, Type, dtypes_in, innermost, open_array

_BYTE = np.dtype(np.uint8)


def pack(type: Type, value: object, what: str) -> Array:
    """An array with the variable's bytes. It keeps the shape of `value` if that needs no padding."""
    inner = innermost(type)
    if isinstance(inner, Struct) and isinstance(value, np.ndarray) and not value.dtype.names:
        check_contents(type, value.dtype, value.shape, what)  # the caller has laid it out
        return value
    if isinstance(inner, Scalar):
        value = as_dtype(value, inner.dtype, what)
        if type.size == math.prod(_counts(type)) * inner.size:
            check_contents(type, value.dtype, value.shape, what)
            return value
    length, size = 1, type.size
    if tail := open_array(type):
        series, offset = tail
        given = value if series is type else _members(inner, value, what)[-1]
        length = _length_of(series, given, what)
        size = max(offset + length * series.stride, type.size)  # padding would count in `arrayLength`
    data = np.zeros(size, _BYTE)
    _write(type, value, data, 0, (), (), length, what)
    return data.view(inner.dtype) if isinstance(inner, Scalar) else data


def check_contents(type: Type, dtype: DType, shape: tuple[int, ...], what: str) -> None:
    """Refuse memory that cannot be a `type` as it is. Plain bytes may stand for a struct."""
    allowed = dtypes_in(type) | ({_BYTE} if isinstance(innermost(type), Struct) else set())
    if dtype not in allowed:
        names = " or ".join(sorted(map(str, allowed)))
        raise InputError(f"{what} is {type.name}, so it takes {names}, not {dtype}")
    size = math.prod(shape) * dtype.itemsize
    if tail := open_array(type):
        series, offset = tail
        fits = size == type.size or (size > type.size and (size - offset) % series.stride == 0)
        needed = f"{f'{offset} bytes and ' if offset else ''}one or more elements of {series.stride:,} bytes"
    else:
        fits = size == type.size
        needed = f"{type.size:,} bytes"
    if not fits:
        raise InputError(f"{what} is {type.name}, which takes {needed}; {dtype}{list(shape)} has {size:,}")
    if isinstance(type, Series) and isinstance(type.element, Series) and not type.element.is_vector:
        _require_rows(shape, type.stride // dtype.itemsize, type, what)
    elif isinstance(type, Series) and len(shape) > 1:
        _require_whole_elements(shape, type.stride // dtype.itemsize, type, what)


def _write(
    type: Type,
    value: Any,
    data: Array,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    length: int,
    what: str,
) -> None:
    """`shape` and `strides` are those of the arrays around `type`, so each member is one strided copy."""
    if isinstance(type, Series):
        count = type.count or length
        _write(type.element, value, data, offset, (*shape, count), (*strides, type.stride), length, what)
    elif isinstance(type, Struct):
        for member, given in zip(type.members, _members(type, value, what), strict=True):
            path = f"{what}.{member.name}"
            _write(member.type, given, data, offset + member.offset, shape, strides, length, path)
    else:
        array = as_dtype(value, type.dtype, what)
        is_askew = array.ndim > len(shape) > 1 and shape[-1] not in _row_sizes(array.shape)
        if array.size != math.prod(shape) or (array.ndim == len(shape) and array.shape != shape) or is_askew:
            wanted = f"the shape {list(shape)}" if shape else "one number"
            raise InputError(f"{what} takes {wanted}, not {list(array.shape)}")
        np.ndarray(shape, type.dtype, data.data, offset, strides)[...] = array.reshape(shape)


def _members(struct: Any, value: Any, what: str) -> list[Any]:
    """Each member's value. A list of structs gives a list for each member."""
    names = [member.name for member in struct.members]
    if isinstance(value, list | tuple) and value:
        return list(map(list, zip(*(_members(struct, item, what) for item in value), strict=True)))
    given = value if isinstance(value, Mapping) else getattr(getattr(value, "dtype", None), "names", None)
    if given is None:
        raise InputError(f"{what} holds the struct {struct.name}, so it takes a dict of {', '.join(names)}")
    faults = [f"unknown member {name!r}" for name in given if name not in names]
    faults += [f"missing member {name!r}" for name in names if name not in given]
    if faults:
        raise InputError(f"{what}: {', '.join(faults)}; {struct.name} has {', '.join(names)}")
    return [value[name] for name in names]


def _length_of(series: Series, value: Any, what: str) -> int:
    inner, per_element = innermost(series), math.prod(_counts(series))
    while isinstance(inner, Struct):  # any member tells how many there are
        member, value = inner.members[0].type, _members(inner, value, what)[0]
        inner, per_element = innermost(member), per_element * math.prod(_counts(member))
    array = as_array(value, what)
    if not array.size or array.size % per_element:
        raise InputError(
            f"{what} is {series.name}, which takes one or more groups of {per_element:,} values, "
            f"not {list(array.shape)}"
        )
    return array.size // per_element


def _counts(type: Type) -> list[int]:
    return [type.count or 1, *_counts(type.element)] if isinstance(type, Series) else []


def _require_rows(shape: tuple[int, ...], row: int, type: Type, what: str) -> None:
    """A transposed table has the right size too."""
    if len(shape) > 1 and row not in _row_sizes(shape):
        raise InputError(
            f"{what} is {type.name}, so its rows have {row:,} values; it was given {list(shape)}"
        )


def _require_whole_elements(shape: tuple[int, ...], step: int, type: Series, what: str) -> None:
    """Four unpadded vec3 have the size of three padded ones, and a transposed matrix has the right size.

    Other vectors may straddle rows: a shader may read any array four numbers at a time.
    """
    element = type.element
    is_record = isinstance(element, Struct) or type.name.startswith("mat")
    is_padded = element.size != type.stride
    if (is_record or is_padded) and shape[-1] != 1 and all(size % step for size in _row_sizes(shape)):
        raise InputError(
            f"{what} is {type.name}, in which each {element.name} takes the room of {step:,} values; "
            f"it was given {list(shape)}"
        )


def _row_sizes(shape: tuple[int, ...]) -> list[int]:
    return [math.prod(shape[axis:]) for axis in range(1, len(shape))]
