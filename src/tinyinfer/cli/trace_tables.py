"""What `report` and `diff` share: opening a trace with progress, and printing its rows in a unit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import typer

from tinyinfer.cli import output
from tinyinfer.cli.output import Column, Format, Table

if TYPE_CHECKING:
    from tinyinfer import traces

Unit: TypeAlias = Literal["us", "ms"]
UnitOption = Annotated[Unit, typer.Option("--unit", help="Of every time.")]
TopOption = Annotated[int | None, typer.Option("--top", min=1, metavar="N", help="Only the first N rows.")]

_MAX_HEADINGS_WITH_UNIT = 6

Headings: TypeAlias = Mapping[str, str]
"""The columns for people: each field, with dots into nested ones, and its heading. Programs get all."""


def open_trace(source: "str | traces.FileInfo", warn: bool = True) -> "traces.Trace":
    from tinyinfer import traces

    with output.progress("Reading the trace", 100) as advance:
        shown = 0

        def show(fraction: float) -> None:
            nonlocal shown
            while shown < 100 * fraction:
                shown += 1
                advance()

        trace = traces.load(source, progress=show, warn=False)
    for warning in trace.warnings if warn else ():  # once the bar has gone
        output.note(f"Warning: {trace.source}: {warning}")
    return trace


@dataclass(frozen=True)
class Section:
    rows: "traces.Table[Any]"
    headings: Headings
    title: str = ""


@dataclass(frozen=True)
class Printer:
    format: Format
    unit: Unit

    def print(self, document: object, *sections: Section, footer: Iterable[str] = ()) -> None:
        """`document` as JSON, the first section as CSV, or all sections and the footer for people."""
        import msgspec

        if self.format == "json":
            output.print_json(self._in_unit(msgspec.to_builtins(document, enc_hook=list)))
        elif self.format == "csv":
            fields = _leaf_fields(msgspec.inspect.type_info(sections[0].rows.row_type))
            keys = [".".join(map(self._key, field.split("."))) for field in fields]
            rows = [_flattened(self._in_unit(row)) for row in sections[0].rows.to_dicts()]
            output.print_csv(Table([Column(key, key) for key in keys], rows))
        else:
            for index, section in enumerate(section for section in sections if section.rows):
                if index:
                    output.print_line()
                output.print_table(self._for_people(section))
            for index, line in enumerate(footer):
                for text in (line,) if index else ("", line):
                    output.print_line(text)

    def time(self, microseconds: float) -> str:
        return f"{microseconds / 1000:,.2f} ms" if self.unit == "ms" else f"{microseconds:,.0f} us"

    def _for_people(self, section: Section) -> Table:
        rows = [_flattened(row) for row in section.rows.to_dicts()]
        # In each of many headings, the unit would make the table too wide for its numbers.
        unit = "" if sum(map(_is_time, section.headings)) > _MAX_HEADINGS_WITH_UNIT else f" ({self.unit})"
        columns = [
            Column(field, heading + unit if _is_time(field) else heading, self._shower(field, rows))
            for field, heading in section.headings.items()
            if any(row.get(field) not in (None, "", ()) for row in rows)
        ]
        return Table(columns, rows, section.title if unit else f"Times in {self.unit}")

    def _shower(self, field: str, rows: list[dict[str, Any]]) -> Callable[[Any], str]:
        sign = "+" if field.endswith((".delta", ".percent")) else ""
        if _is_time(field):
            # Long times do without their fractions, so that a table fits a narrow terminal.
            # The parts of one figure, such as a base and its change, are written alike.
            parts = [key for key in rows[0] if _is_time(key) and _figure(key) == _figure(field)]
            is_long = max(abs(row[key] or 0) for row in rows for key in parts) >= 1000
            scale, decimals = (1000, 2 if is_long else 4) if self.unit == "ms" else (1, 0 if is_long else 1)
            return lambda time: f"{time / scale:{sign}z,.{decimals}f}"
        if "percent" in field:
            return lambda share: f"{share:{sign}.1f}%"
        if field.endswith("bytes"):
            return output.show_bytes
        if field.endswith("nodes"):
            return _show_nodes
        if field in ("call_stack", "frames"):
            return _show_stack
        if field == "steps":
            return lambda names: ", ".join(names[:4]) + f", +{len(names) - 4}" * (len(names) > 4)
        return output.show_count if field.endswith("per_second") else _show_value

    def _in_unit(self, value: Any, is_time: bool = False) -> Any:
        if self.unit == "us":
            return value
        if isinstance(value, dict):
            return {
                self._key(key): self._in_unit(item, key.endswith("_us") or (is_time and key != "percent"))
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._in_unit(item, is_time) for item in value]
        return value / 1000 if is_time and value is not None else value

    def _key(self, field: str) -> str:
        return f"{field.removesuffix('us')}{self.unit}" if field.endswith("_us") else field


def _figure(field: str) -> str:
    return field.partition(".")[0]


def _is_time(field: str) -> bool:
    return _figure(field).endswith("_us") and not field.endswith(".percent")


def _show_nodes(nodes: Sequence[str]) -> str:
    return nodes[0] + f" +{len(nodes) - 1}" * (len(nodes) > 1) if nodes else ""


def _show_stack(frames: Sequence[str]) -> str:
    from tinyinfer.traces.call_stacks import telling_frames

    return " < ".join(telling_frames(frames))


def _show_value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.2f}".removesuffix(".00")
    return str(value)


def _flattened(row: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in row.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _leaf_fields(type_info: Any) -> list[str]:
    """From the type and not the rows, so that a CSV file's columns never depend on the trace."""
    options = getattr(type_info, "types", [type_info])
    fields = [field for option in options for field in getattr(option, "fields", ())]
    return [
        name
        for field in fields
        for name in [f"{field.name}.{inner}" for inner in _leaf_fields(field.type)] or [field.name]
    ]
