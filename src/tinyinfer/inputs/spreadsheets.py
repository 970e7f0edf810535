"""Splits text into rows and cells, however a spreadsheet or an editor saved it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable
from typing import NamedTuple

from tinyinfer.errors import InputError
from tinyinfer.storage.text import decode_text

MAX_TEXT_BYTES = 64 << 20
DELIMITERS = "\t;|,"  # the comma last, since it also occurs inside numbers and names
_EXCEL_HINT = re.compile(r'\A"?sep=(.)"?[,;\t]*$', re.IGNORECASE | re.MULTILINE)


class Row(NamedTuple):
    line: int  # counts from 1
    cells: list[str]


def require_text_size(data: bytes, what: str) -> None:
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{what} is over {MAX_TEXT_BYTES >> 20} MiB, the limit for text: save it as .npy")


def plain_text(data: bytes, what: str) -> str:
    """With `\\n` at the end of each line, and without the end-of-file mark of DOS."""
    require_text_size(data, what)
    return re.sub(r"\r+\n|\r", "\n", decode_text(data, what)).rstrip("\x1a")


def declared_delimiter(text: str) -> tuple[str | None, str]:
    """The delimiter that a first line like `sep=;` names, and the text with that line blank."""
    hint = _EXCEL_HINT.match(text)
    return (hint[1], text[hint.end() :]) if hint else (None, text)


def split_rows(text: str, delimiter: str | None, what: str) -> list[Row]:
    """The rows that hold anything, less the empty columns around them. None splits nothing."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter or "\x1f", skipinitialspace=True, strict=False)
    try:
        rows = [Row(reader.line_num, _trimmed(cells)) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{what}, line {reader.line_num}: {error}") from error
    return without_margin([row for row in rows if row.cells])


def without_margin(rows: list[Row]) -> list[Row]:
    margin = min((next(i for i, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    return [Row(row.line, row.cells[margin:]) for row in rows] if margin else rows


def _trimmed(cells: Iterable[str]) -> list[str]:
    kept = [cell.strip() for cell in cells]
    while kept and not kept[-1]:
        kept.pop()
    return kept
