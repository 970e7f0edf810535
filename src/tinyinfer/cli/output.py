"""Everything that commands print. Results go to stdout; messages and progress go to stderr.

Names come from users' files, so no text that passes through here acts as markup, as a terminal's escape
sequence or as a spreadsheet's formula.
"""

import codecs
import csv
import errno
import io
import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO, Literal, TypeAlias

Format: TypeAlias = Literal["table", "json", "csv"]
Row: TypeAlias = Mapping[str, Any]

_FORMULA_STARTS = ("=", "+", "-", "@")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and newline
_UNLIMITED_WIDTH = 1 << 20
_COLUMN_GAP = 2
_MIN_TEXT_WIDTH = 12


@dataclass(frozen=True)
class Column:
    key: str  # in each row, and the column's name in CSV
    title: str
    show: Callable[[Any], str] = str  # for people only: programs get the value unrounded


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Row]
    title: str = ""


def print_result(format: Format, document: object, table: Table, *footer: str) -> None:
    """`document` as JSON, `table` as CSV, or `table` and the lines of `footer` for people."""
    if format == "json":
        print_json(document)
    elif format == "csv":
        print_csv(table)
    else:
        print_table(table)
        for line in ("", *footer) if footer else ():
            print_line(line)


def versioned(version: int, **fields: object) -> dict[str, object]:
    """A JSON document. Its version goes up when a field changes or goes, and not when one is added."""
    return {"version": version, **fields}


def print_json(document: object) -> None:
    _write(json.dumps(_finite(document), indent=2, allow_nan=False) + "\n")


def print_csv(table: Table) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_csv_cell(column.key) for column in table.columns)
    writer.writerows([_csv_cell(row.get(column.key)) for column in table.columns] for row in table.rows)
    # Excel takes UTF-8 only after a byte-order mark. Many programs trip on one, so ASCII goes without.
    with _writing():
        sys.stdout.flush()
        sys.stdout.buffer.write(text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig"))


def write_csv(file: BinaryIO, rows: Iterable[Sequence[object]]) -> None:
    """Row by row, so it cannot know whether all is ASCII, and always starts with a byte-order mark."""
    text = codecs.getwriter("utf-8-sig")(file)
    csv.writer(text).writerows(map(_csv_cell, row) for row in rows)


def print_table(table: Table) -> None:
    """Fitted to a terminal by folding text, but never numbers. In a pipe or a file, each row is one line."""
    from rich import table as rich_table
    from rich.console import Console
    from rich.text import Text

    titles = [Text(printable(column.title)) for column in table.columns]
    rows = [
        [Text(printable("-" if row.get(c.key) is None else c.show(row[c.key]))) for c in table.columns]
        for row in table.rows
    ]
    numeric = [any(_is_number(row.get(column.key)) for row in table.rows) for column in table.columns]
    wanted, least = [], []
    for is_numeric, title, *cells in zip(numeric, titles, *rows, strict=True):
        wanted.append(max(text.cell_len for text in (title, *cells)))
        unbroken = max(text.cell_len for text in (*title.split(" "), *cells))
        least.append(unbroken if is_numeric else min(unbroken, _MIN_TEXT_WIDTH))
    is_terminal = sys.stdout.isatty()
    room = Console(force_terminal=True).width if is_terminal else _UNLIMITED_WIDTH
    widths = _narrowed(wanted, least, room - _COLUMN_GAP * (len(titles) - 1))

    drawn = rich_table.Table(box=None, pad_edge=False)
    for title, is_numeric, width in zip(titles, numeric, widths, strict=True):
        drawn.add_column(title, justify="right" if is_numeric else "left", overflow="fold", width=width)
    for cells in rows:
        drawn.add_row(*cells)
    console = Console(force_terminal=is_terminal, width=_UNLIMITED_WIDTH)
    with console.capture() as capture:
        console.print(drawn)
    if table.title:
        print_line(table.title)
    _write("".join(line.rstrip() + "\n" for line in capture.get().splitlines()))


def print_line(text: str = "") -> None:
    _write(printable(text) + "\n")


def print_text(text: str) -> None:
    """Prose, which keeps its lines and the invisible characters that join emoji and letters."""
    _write(_CONTROLS.sub(lambda control: printable(control[0]), text))


def note(message: str) -> None:
    """One line on stderr."""
    print(printable(" ".join(line.strip() for line in message.splitlines())), file=sys.stderr, flush=True)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Give a function to call after each step. Draws only on a terminal, and leaves nothing behind."""
    if not sys.stderr.isatty():
        yield lambda: None
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    # Drawn between steps, never by a thread that would disturb what is being timed.
    with Progress(
        console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
    ) as bar:
        task, drawn_at = bar.add_task(escape(printable(label)), total=total), bar.get_time()

        def advance() -> None:
            nonlocal drawn_at
            bar.advance(task)
            if bar.get_time() - drawn_at > 0.2:
                bar.refresh()
                drawn_at = bar.get_time()

        yield advance


def printable(text: str) -> str:
    """`text` with control characters spelled out as Python would."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def show_bytes(count: float) -> str:
    return _scaled(count, 1024, ("B", "KiB", "MiB", "GiB", "TiB"))


def show_count(count: float) -> str:
    return _scaled(count, 1000, ("", "k", "M", "G", "T"))


def show_ms(milliseconds: float) -> str:
    return f"{milliseconds:,.{3 if milliseconds < 10 else 1}f} ms"


def show_shape(shape: Sequence[int | str | None]) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in shape)}]"


def show_tensors(tensors: Sequence[Row]) -> str:
    return ", ".join(f"{row['name']} {row['dtype']}{show_shape(row['shape'])}" for row in tensors) or "none"


def _narrowed(wanted: list[int], least: list[int], room: int) -> list[int]:
    """The column with the most to give gives first. Where even the least is too wide, the table overflows."""
    widths = list(wanted)
    for _ in range(min(sum(wanted) - room, sum(wanted) - sum(least))):
        widths[max(range(len(widths)), key=lambda index: widths[index] - least[index])] -= 1
    return widths


def _scaled(value: float, step: int, units: Sequence[str]) -> str:
    power = 0
    while abs(value) >= step and power < len(units) - 1:
        value, power = value / step, power + 1
    return f"{value:.{1 if power else 0}f} {units[power]}".rstrip()


def _write(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    with _writing():
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        if sys.platform == "win32" and error.errno == errno.EINVAL:  # its word for a pipe with no reader
            raise BrokenPipeError from error
        raise


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _csv_cell(value: object) -> object:
    value = _finite(value)
    if value is None or _is_number(value):
        return value
    text = printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _finite(value: object) -> object:
    """With None for NaN and infinity, which neither JSON nor a spreadsheet has."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
