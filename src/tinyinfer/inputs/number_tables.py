"""Reads a table of numbers. Where it has two readings, an option or the model decides, and never a guess."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from itertools import takewhile
from typing import Literal, TypeAlias

import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.inputs.spreadsheets import (
    DELIMITERS,
    Row,
    declared_delimiter,
    plain_text,
    split_rows,
    without_margin,
)
from tinyinfer.ir.model import TensorInfo
from tinyinfer.ir.types import Array

Mark: TypeAlias = Literal["point", "comma"]

_NOT_FINITE = [sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity")]
_WORDS = {"true": "1", "false": "0", **{word: word for word in _NOT_FINITE}}
# Missing values, percentages and the like: to be reported, where a heading would be skipped.
_BAD_VALUE = re.compile(r"na|n/a|null|none|-|\?|#[a-z/0]+[!?]?|\W*[0-9][\W0-9]*", re.IGNORECASE)
_ONE_COMMA = re.compile(r"[-+]?[0-9]+(,[0-9]+([eE][-+]?[0-9]+)?)?")
_WHOLE = re.compile(r"[-+]?[0-9]+")
_FRACTION = re.compile(r"[.,][0-9]|[0-9][eE]-")
_QUOTED_NOTHING = re.compile(r'[\s,;|]*""[\s,;|"]*')
_SAMPLED_LINES = 50


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '\u2019\xa0\u202f][0-9]{{3}})+)"
    return re.compile(
        rf"[-+\u2212]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]{{1,3}})?"
    )


_NUMBERS: dict[Mark, re.Pattern[str]] = {
    "point": _number_pattern(".", ","),
    "comma": _number_pattern(",", "."),
}
_TO_PYTHON = {
    "point": str.maketrans("\u2212", "-", ", '\u2019\xa0\u202f"),
    "comma": str.maketrans("\u2212,", "-.", ". '\u2019\xa0\u202f"),
}


@dataclass(frozen=True)
class TableOptions:
    decimal: Mark | None = None
    header: bool | None = None  # whether the first row that holds a number is one


def read_table(
    data: bytes, what: str, info: TensorInfo, options: TableOptions, tell: Callable[[str], None]
) -> tuple[Array, Array]:
    """The numbers as [rows, columns], exact if the input takes integers; and the line of each row."""
    delimiter, text = declared_delimiter(plain_text(data, what))
    text = re.sub(r"(?m)^#[ #].*", "", text)  # comments, as numpy.savetxt writes its header
    delimiter = delimiter or _delimiter(text, what, info, options.decimal)
    wants_integers = info.dtype is not None and info.dtype.kind != "f"
    whole = split_rows(text, delimiter, what)
    rows = _body(whole, what, options.header, info, tell)
    _require_no_missing_row(text, whole[-len(rows) - 1].line if len(whole) > len(rows) else 0, what)
    for row in rows:
        if len(row.cells) != len(rows[0].cells):
            raise InputError(
                f"{what}: line {row.line} has {len(row.cells)} values, "
                f"and line {rows[0].line} has {len(rows[0].cells)}"
            )
    mark = options.decimal or _decimal_mark(rows, delimiter, what)
    if mark == "comma":
        tell("read decimal commas")
    values = [[_value(cell, mark, wants_integers, what, row) for cell in row.cells] for row in rows]
    integers = np.uint64 if info.dtype == np.uint64 else np.int64
    lines = np.array([row.line for row in rows], np.int64)
    try:
        return np.array(values, integers if wants_integers else float), lines
    except OverflowError:
        raise InputError(f"{what} holds a number that does not fit in {info.dtype}") from None


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBERS.values()) or cell.lower() in _WORDS


def _delimiter(text: str, what: str, info: TensorInfo, decimal: Mark | None) -> str | None:
    """Found from the lines of numbers alone, since a title may hold anything."""
    lines = [line.strip(" ") for line in text.split("\n") if re.search(r"(?i)[0-9]|true|false", line)]
    lines = lines[-_SAMPLED_LINES:]
    lines = [line for line in lines if not re.search(r"(?i)[a-df-z]", line)] or lines[-1:]
    unquoted = re.sub(r'"[^"]*"', "", "\n".join(lines))
    found = next((delimiter for delimiter in DELIMITERS if delimiter in unquoted), None)
    if found == "," and all(_ONE_COMMA.fullmatch(line) for line in lines):
        return None if _is_one_column(lines, _heads_two_columns(text), what, info, decimal) else ","
    return found or (" " if " " in unquoted else None)


def _heads_two_columns(text: str) -> bool:
    """Whether the line above the numbers is like `id,value`. A title would have a space after its comma."""
    lines = filter(None, map(str.strip, text.split("\n")))
    above = list(takewhile(lambda line: not _ONE_COMMA.fullmatch(line), lines))
    return bool(above and re.search(r",\S", re.sub(r'"[^"]*"', "_", above[-1])))


def _is_one_column(
    lines: list[str], has_two_headings: bool, what: str, info: TensorInfo, decimal: Mark | None
) -> bool:
    """Whether lines like 1,5 are one number each, or two."""
    if decimal:
        return decimal == "comma"
    width = info.shape[-1] if info.shape else None
    if width == 2 or (info.dtype is not None and info.dtype.kind != "f"):
        return False
    if isinstance(width, int):
        return not has_two_headings
    example = next(line for line in lines if "," in line)
    raise InputError(
        f"{what}: {example!r} may be two numbers, or one with a decimal comma. "
        "Pass --decimal point for two, or --decimal comma for one"
    )


def _body(
    rows: list[Row], what: str, header: bool | None, info: TensorInfo, tell: Callable[[str], None]
) -> list[Row]:
    """Less titles, the header, and the column in which pandas and R number the rows."""
    width = len(rows[-1].cells) if rows else 0
    start = next((index for index, row in enumerate(rows) if not _is_heading(row.cells, width)), len(rows))
    if start < len(rows) - 1:
        first = rows[start]
        is_headed = bool(start) and len(rows[start - 1].cells) == width
        if header is None and not is_headed and (doubt := _likeness_to_a_header(rows[start:], info)):
            raise InputError(
                f"{what}: line {first.line} {doubt}, so it may be a header or data. "
                "Pass --header or --no-header"
            )
        is_indexed_count = width > 1 and first.cells == ["", *map(str, range(width - 1))]
        start += is_indexed_count or bool(header and not is_headed)
    body = rows[start:]
    if not body:
        raise InputError(f"{what} holds no row of numbers")
    if start:
        heading = rows[start - 1]
        tell(f"skipped the heading, up to line {heading.line}")
        is_unnamed = not heading.cells[0] and len(heading.cells) == width
        if is_unnamed and all(row.cells[0].isdigit() and row.cells[1:] for row in body):
            tell("skipped the unnamed first column")
            body = [Row(row.line, row.cells[1:]) for row in body]
    return without_margin(body)


def _likeness_to_a_header(rows: list[Row], info: TensorInfo) -> str | None:
    """What makes the first row of numbers look like a header, if the input leaves room for one."""
    first, below = rows[0].cells, rows[1:]
    if not all(map(_WHOLE.fullmatch, first)) or _needs_all(len(rows) * len(first), info):
        return None
    if info.dtype is not None and info.dtype.kind != "f" and "".join(below[0].cells).isdigit():
        return None  # positions and ids count too
    if first == [str(column) for column in range(len(first))]:
        return "counts the columns from 0, as pandas heads them"
    with_fractions = sum(any(map(_FRACTION.search, row.cells)) for row in below)
    return "has only whole numbers, above rows of fractions" if 2 * with_fractions >= len(below) else None


def _needs_all(cells: int, info: TensorInfo) -> bool:
    """Whether a table of several rows is just one item, as a matrix is, or fills a fixed batch."""
    sizes = [dim for dim in info.shape or () if isinstance(dim, int)]
    is_item_fixed = all(isinstance(dim, int) for dim in (info.shape or ())[1:])
    return is_item_fixed and cells == math.prod(sizes)


def _require_no_missing_row(text: str, heading_line: int, what: str) -> None:
    """Empty rows are skipped. But `""` is also how pandas writes a missing value in a lone column."""
    for line, content in enumerate(text.split("\n"), 1):
        if line > heading_line and _QUOTED_NOTHING.fullmatch(content):
            raise InputError(
                f'{what}: line {line} holds only "", which may be an empty row or a missing value. '
                "Delete the line, or write a number or nan"
            )


def _is_heading(cells: list[str], width: int) -> bool:
    is_text = [not (_is_number(cell) or _BAD_VALUE.fullmatch(cell)) for cell in cells if cell]
    # A title may hold a number. A row as wide as the table that does is data with a slip in it.
    return all(is_text) or (is_text[0] and is_text.count(False) == 1 and len(cells) != width)


def _decimal_mark(rows: list[Row], delimiter: str | None, what: str) -> Mark:
    """From any number that has only one reading."""
    doubtful = None
    for row in rows:
        for cell in row.cells:
            if "." in cell or "," in cell:
                marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]
                if len(marks) == 1:
                    return marks[0]
                if marks and ("," in cell or delimiter == ";"):
                    doubtful = doubtful or f"line {row.line}: {cell!r}"
    if doubtful:
        raise InputError(
            f"{what}, {doubtful} may hold a decimal mark or a thousands separator. "
            "Pass --decimal point or --decimal comma"
        )
    return "point"


def _value(cell: str, mark: Mark, wants_integer: bool, what: str, row: Row) -> float:
    text = cell.translate(_TO_PYTHON[mark]) if _NUMBERS[mark].fullmatch(cell) else _WORDS.get(cell.lower())
    if text is None:
        kind = f"a number with a decimal {mark}" if _is_number(cell) else "a number"
        fault = f"{cell!r} is not {kind}" if cell else "the cell is empty"
    elif not wants_integer:
        if math.isfinite(number := float(text)) or text in _NOT_FINITE:
            return number
        fault = f"{cell!r:.40} is too large for a float"
    elif (exact := Decimal(text)).is_finite() and exact == int(exact):
        return int(exact)
    else:
        fault = f"{cell!r} is not a whole number, which the model needs"
    raise InputError(f"{what}, line {row.line}, column {row.cells.index(cell) + 1}: {fault}")
