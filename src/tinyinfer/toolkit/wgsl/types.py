"""WGSL's data types, with the sizes and alignments that its specification gives them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from tinyinfer.ir.types import DType


@dataclass(frozen=True)
class Scalar:
    name: str
    dtype: DType

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def alignment(self) -> int:
        return self.size


@dataclass(frozen=True)
class Series:
    """A vector, an array, or a matrix, which is an array of its columns."""

    name: str
    element: Type
    count: int | None  # None if the buffer's size decides
    is_vector: bool = False

    @property
    def stride(self) -> int:
        return round_up(self.element.size, self.element.alignment)

    @property
    def size(self) -> int:
        """With one element, if the count is open."""
        return (self.count or 1) * self.stride

    @property
    def alignment(self) -> int:
        return self.element.alignment * ((2 if self.count == 2 else 4) if self.is_vector else 1)


class Member(NamedTuple):
    name: str
    type: Type
    offset: int


@dataclass(frozen=True)
class Struct:
    name: str
    members: tuple[Member, ...]
    size: int
    alignment: int


Type: TypeAlias = Scalar | Series | Struct

# No buffer can hold a bool, but workgroup memory can, where it takes a word.
_DTYPES = {"f32": "float32", "f16": "float16", "i32": "int32", "u32": "uint32", "bool": "uint32"}
SCALARS = {name: Scalar(name, np.dtype(dtype)) for name, dtype in _DTYPES.items()}


def struct_of(name: str, fields: list[tuple[str, Type, int | None, int | None]]) -> Struct:
    """Each field has a name, a type, and perhaps an @align and a @size."""
    members, end, largest = [], 0, 1
    for field, type, alignment, size in fields:
        members.append(Member(field, type, round_up(end, alignment or type.alignment)))
        end, largest = members[-1].offset + (size or type.size), max(largest, alignment or type.alignment)
    return Struct(name, tuple(members), round_up(end, largest), largest)


def open_array(type: Type) -> tuple[Series, int] | None:
    """The array in `type` whose length the buffer's size decides, and its offset."""
    _, last, offset = type.members[-1] if isinstance(type, Struct) else ("", type, 0)
    return (last, offset) if isinstance(last, Series) and last.count is None else None


def innermost(type: Type) -> Scalar | Struct:
    return innermost(type.element) if isinstance(type, Series) else type


def dtypes_in(type: Type) -> set[DType]:
    inner = innermost(type)
    return (
        {inner.dtype} if isinstance(inner, Scalar) else {d for m in inner.members for d in dtypes_in(m.type)}
    )


def round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
