"""The state of each file during one run. It is on disk, so that memory does not grow with the job."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tinyinfer.batch.job import InputFile


class Ledger:
    """Nothing here outlives the run: the parts in the output folder are the only record."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # a temporary file that even a kill leaves no trace of
        self._database.executescript(
            """
            CREATE TABLE listed (name BLOB PRIMARY KEY, location BLOB, version TEXT) WITHOUT ROWID;
            CREATE TABLE settled (name BLOB PRIMARY KEY, rows TEXT) WITHOUT ROWID;
            """
        )

    def close(self) -> None:
        self._database.close()

    def add(self, files: Iterable[InputFile]) -> int:
        rows = ((_stored(file.name), _stored(file.location), file.version) for file in files)
        return self._database.executemany("INSERT OR IGNORE INTO listed VALUES (?, ?, ?)", rows).rowcount

    def listed(self, name: str) -> InputFile | None:
        query = "SELECT location, version FROM listed WHERE name = ?"
        found = self._database.execute(query, (_stored(name),)).fetchone()
        return InputFile(name, _text(found[0]), found[1]) if found else None

    def settle(self, name: str, rows: Sequence[Sequence[Any]]) -> None:
        """Note a file's rows of the report. A second result for one file would break the key."""
        self._database.execute("INSERT INTO settled VALUES (?, ?)", (_stored(name), json.dumps(rows)))

    def count_pending(self) -> int:
        return int(self._database.execute(f"SELECT COUNT(*) {_PENDING}").fetchone()[0])

    def pending(self) -> Iterator[InputFile]:
        query = f"SELECT name, location, version {_PENDING} ORDER BY name"
        for name, location, version in self._database.execute(query):
            yield InputFile(_text(name), _text(location), version)

    def report(self) -> Iterator[list[Any]]:
        for (rows,) in self._database.execute("SELECT rows FROM settled ORDER BY name"):
            yield from json.loads(rows)


_PENDING = "FROM listed WHERE name NOT IN (SELECT name FROM settled)"


def _stored(text: str) -> bytes:
    """A file's name need not be valid Unicode, which SQLite's text must be."""
    return text.encode(errors="surrogatepass")


def _text(stored: bytes) -> str:
    return stored.decode(errors="surrogatepass")
