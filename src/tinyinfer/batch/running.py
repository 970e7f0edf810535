"""One run of a batch job: from the listing to the report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

from tinyinfer.batch.folder import Folder, Part, claimed
from tinyinfer.batch.job import InputFile, Job, Outcomes
from tinyinfer.batch.ledger import Ledger
from tinyinfer.batch.listing import list_inputs
from tinyinfer.batch.report import Report
from tinyinfer.batch.stamps import is_surely_current, renewed
from tinyinfer.errors import InputError
from tinyinfer.storage import progress_bar

Execute: TypeAlias = Callable[[Iterable[InputFile]], Outcomes]
WriteRows: TypeAlias = Callable[[BinaryIO, Iterable[Sequence[Any]]], None]


class Tally(NamedTuple):
    inputs: int
    done: int
    already_done: int
    failed: int


def run_job(
    job: Job,
    destination: Path,
    execute: Execute,
    report: Report,
    write_rows: WriteRows,
    tell: Callable[[str], None],
) -> Tally:
    """Run the files that `destination` has no result for. A file that failed before is tried again."""
    with closing(Ledger()) as ledger:
        own = [str(destination), job.model, *filter(None, [report.labels_file])]
        listed = _list(job, own, ledger, tell)

        def record(parts: Iterable[Part]) -> None:
            for part in parts:
                for name, rows in report.rows_by_input(part):
                    ledger.settle(name, rows)

        with claimed(destination, job.identity()) as folder:
            record(folder.earlier_parts(partial(_renew, ledger, job.threads)))
            pending, failed = ledger.count_pending(), 0
            if pending:
                folder.withdraw_report()
                for name, error in _keep(execute(ledger.pending()), pending, folder, record):
                    tell(f"Failed: {error}" if error.startswith(name) else f"Failed: {name}: {error}")
                    ledger.settle(name, [[name, error]])
                    failed += 1
            with folder.new_report() as file:
                write_rows(file, chain([report.columns], map(report.padded, ledger.report())))
    if report.unranked:
        tell(f"Files whose scores hold NaN, and so give no class: {report.unranked:,}")
    return Tally(listed, pending - failed, listed - pending, failed)


def _list(job: Job, own: list[str], ledger: Ledger, tell: Callable[[str], None]) -> int:
    skipped: Counter[str] = Counter()
    examples: dict[str, str] = {}

    def skip(kind: str, name: str) -> None:
        skipped[kind] += 1
        examples[kind] = name

    listed = ledger.add(list_inputs(job.inputs, own, skip))
    for kind, count in skipped.items():
        tell(f"{kind} were left out: {count:,}, such as {examples[kind]}")
    if not listed:
        raise InputError(f"found no input file in {job.identity()['inputs']}")
    return listed


def _renew(
    ledger: Ledger, threads: int, names: list[str], stamps: list[str], written_ns: int
) -> list[str | None]:
    """A file that is gone keeps its stamp, and so its result."""
    pool = ThreadPoolExecutor(threads, "tinyinfer-check")
    try:
        stamped = list(zip(names, stamps, strict=True))
        checks = {
            name: pool.submit(renewed, file, stamp, written_ns)
            for name, stamp in stamped
            if (file := ledger.listed(name)) and not is_surely_current(file, stamp)
        }
        return [checks[name].result() if name in checks else stamp for name, stamp in stamped]
    finally:
        pool.shutdown(cancel_futures=True)


def _keep(
    outcomes: Outcomes, total: int, folder: Folder, record: Callable[[list[Part]], None]
) -> Iterator[tuple[str, str]]:
    """Writes the results, and gives each failure's name and cause."""
    with closing(outcomes), progress_bar("Files", total, of_bytes=False) as advance:
        try:
            for outcome in outcomes:
                if outcome.error is None:
                    record(folder.add(outcome))
                else:
                    yield outcome.name, outcome.error
                advance(1)
        finally:
            parts = folder.flush()  # also on Ctrl-C
    record(parts)
