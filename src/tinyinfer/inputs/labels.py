"""Reads the names of a classifier's classes."""

from __future__ import annotations

import ast
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from tinyinfer.errors import InputError
from tinyinfer.inputs.spreadsheets import DELIMITERS, Row, declared_delimiter, plain_text, split_rows
from tinyinfer.storage import read_file
from tinyinfer.storage.json_files import parse_json

_HEADING = re.compile(r"(?i)((class|label|category|display)[ _]?)?(names?|labels?)|class(es)?|categor(y|ies)")
_INDEX = re.compile(r"[0-9]{1,9}")
_INDEXED_LINE = re.compile(r"(?m)^ *([0-9]+)(?:: *| +)(?=\S)")  # as in "0 cat" and "0: cat"
_INDEX_HEADING = re.compile(r"(?i)((class|label|category)[ _]?)?(id|idx|index)")
_MAX_HEADING_ROWS = 5
_MIN_DISTINCT = 0.9  # of the names; ImageNet has two classes called "crane"


def read_labels(location: str, classes: int) -> list[str]:
    """A name for each class, from a line each, a table or JSON. The count tells a heading from a label."""
    data = read_file(location)
    what = Path(location.partition("?")[0]).name
    text = plain_text(data, what)
    if what.lower().endswith(".json"):
        labels = _from_json(parse_json(data, what), what)
    elif literal := _literal(text):
        labels = _from_json(literal, what)
    else:
        labels = _from_text(text, what, classes)
    if len(labels) != classes:
        advice = ". If it starts with a title or a header, remove that" if len(labels) > classes else ""
        raise InputError(f"{what} has {len(labels)} labels, and the model has {classes} classes{advice}")
    return [" ".join(label.split()) for label in labels]


def _literal(text: str) -> list[Any] | dict[Any, Any] | None:
    """A list or a dict as Python prints one, or JSON under another suffix. Nothing is executed."""
    if not text.lstrip().startswith(("[", "{")):
        return None
    try:
        found = ast.literal_eval(text.strip())
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):  # a name such as [PAD]
        return None
    return found if isinstance(found, list | dict) else None


def _from_json(document: Any, what: str) -> list[str]:
    is_by_number = isinstance(document, dict) and "id2label" in document  # a Hugging Face config.json
    if is_by_number:
        document = document["id2label"]
    if isinstance(document, dict):
        # Keras gives each class as [id, name].
        names = [name[-1] if isinstance(name, list) and name else name for name in document.values()]
        keys, values = list(map(str, document)), list(map(str, names))
        by_key, by_value = _in_order(keys, names), _in_order(values, keys)
        if by_key and by_value and not is_by_number:  # the names are numbers too
            are_text = all(isinstance(name, str) for name in names)
            by_key = by_key if _keys_are_numbers(keys, values, are_text, what) else None
        document = by_key or by_value
    if not isinstance(document, list) or not all(isinstance(name, str | int) for name in document):
        raise InputError(f"{what} is neither a list of names nor an object of names by class number")
    return list(map(str, document))


def _keys_are_numbers(keys: list[str], values: list[str], are_text: bool, what: str) -> bool:
    """Whether an object is names by class number, and not, as Keras's `class_indices` is, the reverse."""
    side = _counting_column([keys, values])
    if are_text and (side == 0 or not _counts(values)):
        return True
    # Sorting Keras's map by name, as numbers, also makes its keys count.
    if not are_text and (side == 1 or (side == 0 and "0" not in values)):
        return side == 0
    if _in_order(keys, values) == _in_order(values, keys):
        return True
    raise InputError(
        f"{what} maps numbers to numbers, so it may be names by class or classes by name: "
        "save the names as a list"
    )


def _counting_column(columns: list[list[str]]) -> int | None:
    """Of columns that could each number the classes, the only one that has a 0, or else that counts."""
    from_zero = [n for n, column in enumerate(columns) if "0" in column] or range(len(columns))
    found = [n for n in from_zero if len(from_zero) == 1 or _counts(columns[n])]
    return found[0] if len(found) == 1 else None


def _counts(column: list[str]) -> bool:
    return all(int(below) == int(above) + 1 for above, below in pairwise(column))


def _in_order(indices: list[str], names: list[str]) -> list[str] | None:
    """`names` sorted by `indices`, if those count from 0 or from 1."""
    if not indices or not all(map(_INDEX.fullmatch, indices)):
        return None
    by_index = dict(zip(map(int, indices), names, strict=True))
    wanted = range(min(by_index), min(by_index) + len(names))
    return [by_index[index] for index in wanted] if wanted[0] < 2 and by_index.keys() == set(wanted) else None


def _from_text(text: str, what: str, classes: int) -> list[str]:
    declared, text = declared_delimiter(text)
    is_table = what.lower().endswith((".csv", ".tsv"))
    readings = {mark: split_rows(text, mark, what) for mark in declared or DELIMITERS if mark in text}
    for rows in readings.values():
        if labels := _numbered(rows, what):
            return labels
    labels = _numbered(split_rows(_INDEXED_LINE.sub("\\1\t", text), "\t", what), what)
    # In "1 star", "2 stars" and "3 stars", the numbers are what tells the names apart.
    if labels and len(set(labels)) >= _MIN_DISTINCT * len(labels):
        return labels
    for delimiter, rows in readings.items():
        if len(rows) == 1 and len(rows[0].cells) == classes:
            return rows[0].cells
        widths = {len(row.cells) for row in rows[-classes:]}
        if widths == {1}:
            if text.count(delimiter) >= len(rows):  # as padding on each row
                return _without_heading(rows, classes, what)
        elif is_table and len(widths) == 1 and len(rows) >= classes:
            column = _name_column(rows[:-classes], list(range(widths.pop())), what)
            _require_rising_numbers(rows[:-classes], rows[-classes:], what)
            return [row.cells[column] for row in rows[-classes:]]
    # Commas are then part of the names, as in ImageNet's "tench, Tinca tinca".
    return _without_heading(split_rows(text, None, what), classes, what)


def _numbered(rows: list[Row], what: str) -> list[str] | None:
    """The names of a table that has a column of class numbers."""
    width = len(rows[-1].cells) if rows else 0
    found: dict[int, int] = {}  # for each column that could number the classes, the row where it starts
    for column in range(width if width > 1 else 0):
        is_body = [len(row.cells) > 1 and _INDEX.fullmatch("".join(row.cells[column:][:1])) for row in rows]
        start = next((index for index, is_number in enumerate(is_body) if is_number), len(rows))
        body = rows[start:]
        if start <= _MAX_HEADING_ROWS and len(body) > 1 and all(len(row.cells) == width for row in body):
            indices = [row.cells[column] for row in body]
            found |= {column: start} if _in_order(indices, indices) else {}
    if not found:
        return None
    start = max(found.values())
    column = _number_column(rows[:start], rows[start:], list(found), what)
    names = _name_column(rows[:start], [other for other in range(width) if other != column], what)
    return _in_order(*([row.cells[n] for row in rows[start:]] for n in (column, names)))


def _number_column(heading: list[Row], body: list[Row], columns: list[int], what: str) -> int:
    """There is more than one candidate where the names are numbers too."""
    header = dict(enumerate(heading[-1].cells if heading else []))
    headed = [n for n in columns if _INDEX_HEADING.fullmatch(header.get(n, ""))]
    columns = headed or [n for n in columns if not _HEADING.fullmatch(header.get(n, ""))] or columns
    cells = [[row.cells[n] for row in body] for n in columns]
    chosen = 0 if all(column == cells[0] for column in cells) else _counting_column(cells)
    if chosen is None:
        raise InputError(
            f"{what} has several columns that may number the classes: head just one of them 'index'"
        )
    return columns[chosen]


def _name_column(heading: list[Row], columns: list[int], what: str) -> int:
    if len(columns) > 1:
        header = heading[-1].cells if heading else []
        columns = [
            index for index, cell in enumerate(header) if index in columns and _HEADING.fullmatch(cell)
        ]
    if len(columns) != 1:
        raise InputError(f"{what} has several columns that may hold the names: head just one of them 'label'")
    return columns[0]


def _require_rising_numbers(heading: list[Row], body: list[Row], what: str) -> None:
    """Class numbers may have gaps, as COCO's do. The rows' order then counts, so it must be theirs."""
    for column, title in enumerate(heading[-1].cells[: len(body[0].cells)] if heading else []):
        if _INDEX_HEADING.fullmatch(title) and all(_INDEX.fullmatch(row.cells[column]) for row in body):
            for above, row in pairwise(body):
                if int(row.cells[column]) <= int(above.cells[column]):
                    raise InputError(
                        f"{what}, line {row.line}: {title} {row.cells[column]} follows "
                        f"{above.cells[column]}. Number the classes from 0, each once"
                    )


def _without_heading(rows: list[Row], classes: int, what: str) -> list[str]:
    names, extra = [row.cells[0] for row in rows], len(rows) - classes
    if 0 < extra <= _MAX_HEADING_ROWS:
        gaps = [index for index in range(1, len(rows)) if rows[index].line > rows[index - 1].line + 1]
        if _HEADING.fullmatch(names[extra - 1]) or gaps == [extra]:
            return names[extra:]
    if names and not extra and _HEADING.fullmatch(names[0]):
        raise InputError(
            f"{what}: {names[0]!r} on line {rows[0].line} may be a header, with a label missing, or a class. "
            "If it is a class, put a header above it"
        )
    return names
