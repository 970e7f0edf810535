"""The views of `tinyinfer report` that compare the workers in a folder."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tinyinfer.cli import output
from tinyinfer.cli.report_headings import HEADINGS
from tinyinfer.cli.trace_selection import Choice
from tinyinfer.cli.trace_tables import Printer, Section, open_trace

if TYPE_CHECKING:
    from tinyinfer import traces

_STRAGGLERS_ON_SCREEN = 10
# A worker stands out if it causes this many times its even share of the waiting, or else this percentage.
_STRAGGLER_RATIO, _STRAGGLER_PERCENT = 2, 75


class _Loader(Mapping[str, "traces.Trace"]):
    """Keeps one file's trace at a time, so that many ranks take the memory of one."""

    def __init__(self, files: "dict[str, traces.FileInfo]", choice: Choice) -> None:
        self._files, self._choice, self._warned = files, choice, set[str]()
        self._file_of: dict[str, str] = {}
        self._held: dict[str, traces.Trace] = {}

    def __getitem__(self, worker: str) -> "traces.Trace":
        if worker not in self._held:
            self._read(self._file_of[worker])
        return self._choice.of(self._held[worker])

    def __iter__(self) -> Iterator[str]:
        for name in self._files:
            self._read(name)
            yield from list(self._held)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _read(self, name: str) -> None:
        """Only then is it known whether the file holds one worker or several."""
        self._held.clear()
        trace = open_trace(self._files[name], warn=name not in self._warned)
        self._warned.add(name)
        self._held = {f"{name} {pid}": rank for pid, rank in trace.ranks().items()} or {name: trace}
        self._file_of |= dict.fromkeys(self._held, name)


def print_workers(
    printer: Printer, source: str, span: str | None, choice: Choice, view: str, top: int | None
) -> None:
    from tinyinfer import traces

    found = traces.distributed(_Loader(traces.workers_of_span(source, span), choice))
    for note in found.notes:
        output.note(note)
    if view == "stragglers":
        return _print_stragglers(printer, found, top)
    tables: dict[str, traces.Table[Any]] = {"overlap": found.overlap, "waits": found.waits}
    if view in tables:
        return printer.print(tables[view][:top], Section(tables[view][:top], HEADINGS[view]))
    means = [
        Section(table.where(lambda row: row.step == "mean"), HEADINGS[name]) for name, table in tables.items()
    ]
    document = output.versioned(
        1, workers=found.workers, **tables, collectives=found.collectives, notes=found.notes
    )
    return printer.print(document, Section(found.collectives, HEADINGS[view]), *means)


def _print_stragglers(printer: Printer, found: "traces.Distributed", top: int | None) -> None:
    rows = found.stragglers()
    shown = rows[: top or (_STRAGGLERS_ON_SCREEN if printer.format == "table" else None)]
    worst = rows[0]
    if not any(row.matched_calls for row in rows):
        verdict = "No calls could be matched, so the traces do not tell who waits."
    elif not worst.caused_wait_us:
        verdict = "Nobody waits."
    elif worst.percent >= min(_STRAGGLER_PERCENT, _STRAGGLER_RATIO * 100 / len(rows)):
        doing = f", chiefly in {worst.doing}" if worst.doing else ""
        verdict = f"{worst.worker} causes {worst.percent:.0f}% of the waiting{doing}."
    else:
        verdict = "No worker stands out: they take turns at being late."
    footer = [verdict]
    if worst.caused_wait_us and (whole := sum(row.total_us for row in found.overlap if row.step != "mean")):
        waiting = sum(row.waiting_us for row in found.waits if row.step != "mean")
        footer.append(f"Waiting takes {waiting / whole:.1%} of the workers' steps.")
    if rest := rows[len(shown) :]:
        footer.append(
            f"The other {len(rest)} workers cause {sum(row.percent for row in rest):.0f}% together."
        )
    printer.print(shown, Section(shown, HEADINGS["stragglers"]), footer=footer)
