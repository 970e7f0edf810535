"""Turns a file's bytes into arrays for a model's inputs, whatever the format."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.inputs.images import ImageOptions, Tell, read_image, starts_like_image
from tinyinfer.inputs.number_tables import TableOptions, read_table
from tinyinfer.inputs.spreadsheets import require_text_size
from tinyinfer.ir.model import TensorInfo
from tinyinfer.ir.types import Array, convert
from tinyinfer.storage.array_files import parse_arrays, starts_like_arrays
from tinyinfer.storage.json_files import parse_json, starts_like_json

_ARRAYS = (".npy", ".npz")
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".gif", ".tif", ".tiff")
_TABLES = (".csv", ".tsv")
SUFFIXES = (*_ARRAYS, ".json", *_TABLES, *_IMAGES)


class Values(NamedTuple):
    array: Array
    lines: Array | None = None  # of a table: the line that each of its rows is on


# What a file holds for one input. Images and tables can be read only once that input is known.
Content = Callable[[TensorInfo], Values]


@dataclass(frozen=True)
class ReadOptions:
    image: ImageOptions = ImageOptions()  # noqa: RUF009 (frozen)
    table: TableOptions = TableOptions()  # noqa: RUF009


def parse_input(data: bytes, what: str, options: ReadOptions, tell: Tell) -> Content | dict[str, Content]:
    """The one thing in a file, or its things by name. Its first bytes tell the format, or else its suffix."""
    suffix = PurePath(what).suffix.lower()
    if not data:
        raise InputError(f"{what} is empty")
    if starts_like_image(data) or (suffix in _IMAGES and not starts_like_arrays(data)):
        return lambda info: Values(read_image(data, what, info, options.image, tell))
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{what} is a workbook: save the sheet as CSV")
    if starts_like_arrays(data) or suffix in _ARRAYS:
        return _each(parse_arrays(data, what), lambda array, info: array)
    if suffix == ".json" or (suffix not in _TABLES and starts_like_json(data, (b"[", b"{"))):
        require_text_size(data, what)
        return _each(parse_json(data, what), lambda value, info: _from_json(value, what, info))

    def table(info: TensorInfo) -> Values:
        numbers, lines = read_table(data, what, info, options.table, tell)
        return Values(_from_table(numbers, what, info, tell), lines)

    return table


def with_batch_axis(array: Array, info: TensorInfo, tell: Tell) -> Array:
    """With the leading axes of size 1 that it lacks. Any other misfit is left for the engine to report."""
    missing = len(info.shape or ()) - array.ndim
    shape = (1,) * missing + array.shape
    if missing < 1 or not _fits(shape[1:], (info.shape or ())[1:]):
        return array
    tell("added a batch axis")
    return array.reshape(shape)


def _fits(shape: Sequence[int], declared: Sequence[int | str | None]) -> bool:
    return all(dim == size or not isinstance(dim, int) for dim, size in zip(declared, shape, strict=True))


def _each(found: Any, read: Callable[[Any, TensorInfo], Array]) -> Content | dict[str, Content]:
    def content(value: Any) -> Content:
        return lambda info: Values(read(value, info))

    return (
        {name: content(value) for name, value in found.items()} if isinstance(found, dict) else content(found)
    )


def _from_json(value: Any, what: str, info: TensorInfo) -> Array:
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError(f"{what}: the lists for {info.name!r} are not all of one length") from None
    if array.dtype.kind not in "biuf":
        items = np.asarray(value, object).flat
        odd = next((item for item in items if not isinstance(item, int | float)), ...)
        fault = "a number is too large" if odd is ... else f"{odd!r:.40} is not a number"
        raise InputError(f"{what}: in the values for {info.name!r}, {fault}")
    return _as_input_type(array, what, info)


def _from_table(table: Array, what: str, info: TensorInfo, tell: Tell) -> Array:
    """A table has two axes, whatever the input has."""
    table, shape = _as_input_type(table, what, info), info.shape
    if shape is None:
        return table
    if len(shape) < 2:
        return table.reshape((-1,) * len(shape)) if 1 in table.shape and (shape or table.size == 1) else table
    item = [dim for dim in shape[1:] if isinstance(dim, int)]
    if len(item) == len(shape) - 1 and table.shape[1:] != tuple(item):
        is_row_each = table.shape[1] == math.prod(item)
        if is_row_each or table.shape == (math.prod(item), 1):
            tell(f"took {'each row' if is_row_each else 'the column'} as one item of {item}")
            return table.reshape(-1, *item)
    return table


def _as_input_type(array: Array, what: str, info: TensorInfo) -> Array:
    """Text has no element types: 1 is as good as 1.0, or as true."""
    if info.dtype is None:
        return array
    is_truth = info.dtype.kind == "b" and np.isin(array, (0, 1)).all()
    if is_truth or array.dtype.kind == "b":
        return array.astype(info.dtype)
    return convert(array.astype(float) if info.dtype.kind == "f" else array, info.dtype, what)
