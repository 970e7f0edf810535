"""The output folder. A part names its inputs and appears whole or not at all, so it is the checkpoint."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np
from filelock import FileLock, Timeout

from tinyinfer.batch.job import Outcome
from tinyinfer.errors import InputError, StorageError
from tinyinfer.ir.types import Array
from tinyinfer.storage import atomic_write
from tinyinfer.storage.array_files import read_arrays, write_npz
from tinyinfer.storage.files import move_file, remove_file, remove_partials
from tinyinfer.storage.json_files import parse_json

VERSION = 1
JOB_FILE, REPORT_FILE = "job.json", "results.csv"
_LOCK_FILE, _WITHDRAWN_REPORT = ".lock", ".tinyinfer-withdrawn.csv"
_PART = re.compile(r"part-([0-9]+)\.npz")
_OUTPUT = "outputs/"
# Results are written when any of these is reached. That bounds both memory and the work that a kill undoes.
_MAX_FILES, _MAX_BYTES, _MAX_SECONDS = 1024, 32 << 20, 2.0


class Part(NamedTuple):
    file: str
    names: list[str]
    outputs: dict[str, Array]  # a row for each name
    lines: Array | None  # likewise, if the inputs are tables


# From names, their stamps and when those were written, to the stamps now, with None for a changed file.
Renew: TypeAlias = Callable[[list[str], list[str], int], list[str | None]]


@contextmanager
def claimed(path: Path, identity: dict[str, Any]) -> Iterator[Folder]:
    """The folder, for this process alone. It must be new, empty, or of the same job."""
    is_taken = path.is_file() or any(map(_is_in_the_way, path.glob("*")))
    if is_taken and not (path / JOB_FILE).exists():
        raise InputError(f"{path} is neither empty nor the output of a batch job: choose another folder")
    path.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path / _LOCK_FILE).acquire(timeout=0)  # the system lets go of it when a process dies
    except Timeout:
        raise InputError(f"another batch job is writing to {path}") from None
    with lock:
        yield Folder(path, identity)


def _is_in_the_way(entry: Path) -> bool:
    """Hidden files can stay, but for somebody's own under the lock's name, which locking would empty."""
    return entry.stat().st_size > 0 if entry.name == _LOCK_FILE else not entry.name.startswith(".")


class Folder:
    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self._path = path
        self._numbers = sorted(int(m[1]) for entry in path.iterdir() if (m := _PART.fullmatch(entry.name)))
        self._waiting: list[Outcome] = []
        self._waiting_bytes, self._written_at = 0, time.monotonic()
        document = json.dumps({"version": VERSION, **identity}, indent=2)
        found = self._recorded_job()
        # With no result yet there is nothing to mix, so a mistyped option can simply be put right.
        if self._numbers:
            self._require_same(found, json.loads(document))
        else:
            with atomic_write(path / JOB_FILE) as file:
                file.write(document.encode() + b"\n")
        remove_partials(path)

    def earlier_parts(self, renew: Renew) -> Iterator[Part]:
        """What earlier runs wrote. The results of files that have changed since are taken out."""
        for number in self._numbers:
            path = self._part_path(number)
            arrays = _read_part(path)
            stamps = arrays["stamps"].tolist()
            present = renew(arrays["inputs"].tolist(), stamps, path.stat().st_mtime_ns)
            if None in present:
                self.withdraw_report()
            kept = [row for row, stamp in enumerate(present) if stamp is not None]
            if not kept:
                remove_file(path)
                continue
            if present != stamps:
                arrays = {key: array[kept] for key, array in arrays.items()}
                arrays["stamps"] = np.array([present[row] for row in kept])
                write_npz(path, arrays)
            yield _part(path, arrays)

    def withdraw_report(self) -> None:
        """The report is there only while it is true and complete. It is hidden meanwhile, not deleted, so
        that it keeps its permissions and stays a link if it is one."""
        if os.path.lexists(report := self._path / REPORT_FILE):
            move_file(report, self._path / _WITHDRAWN_REPORT)

    @contextmanager
    def new_report(self) -> Iterator[BinaryIO]:
        report, withdrawn = self._path / REPORT_FILE, self._path / _WITHDRAWN_REPORT
        is_withdrawn = os.path.lexists(withdrawn)
        with atomic_write(withdrawn if is_withdrawn else report) as file:
            yield file
        if is_withdrawn:
            move_file(withdrawn, report)

    def add(self, outcome: Outcome) -> list[Part]:
        """Keep a result. Gives the parts that this made it write."""
        self._waiting.append(outcome)
        self._waiting_bytes += sum(array.nbytes for array in _rows_of(outcome).values())
        is_full = len(self._waiting) >= _MAX_FILES or self._waiting_bytes >= _MAX_BYTES
        return self.flush() if is_full or time.monotonic() - self._written_at >= _MAX_SECONDS else []

    def flush(self) -> list[Part]:
        """Write the waiting results: a part for each set of output shapes."""
        waiting, self._waiting, self._waiting_bytes = self._waiting, [], 0
        by_shapes: dict[object, list[Outcome]] = {}
        for outcome in waiting:
            shapes = tuple(array.shape for array in _rows_of(outcome).values())
            by_shapes.setdefault(shapes, []).append(outcome)
        parts = [self._write(outcomes) for outcomes in by_shapes.values()]
        self._written_at = time.monotonic()
        return parts

    def _write(self, outcomes: list[Outcome]) -> Part:
        arrays = {
            "inputs": np.array([outcome.name for outcome in outcomes]),
            "stamps": np.array([outcome.stamp for outcome in outcomes]),
        }
        rows = list(map(_rows_of, outcomes))
        arrays |= {key: np.stack([row[key] for row in rows]) for key in rows[0]}
        self._numbers.append(self._numbers[-1] + 1 if self._numbers else 0)
        path = self._part_path(self._numbers[-1])
        write_npz(path, arrays)
        return _part(path, arrays)

    def _part_path(self, number: int) -> Path:
        return self._path / f"part-{number:06}.npz"

    def _recorded_job(self) -> dict[str, Any]:
        path = self._path / JOB_FILE
        if not path.exists():
            return {}
        found = parse_json(path.read_bytes(), str(path))
        if not isinstance(found, dict) or found.get("version") != VERSION or "model" not in found:
            raise InputError(f"{path} is not that of a batch job of version {VERSION}: choose another folder")
        return found

    def _require_same(self, found: dict[str, Any], wanted: dict[str, Any]) -> None:
        changes = [
            f"{key} was {json.dumps(found.get(key))} and is now {json.dumps(value)}"
            for key, value in wanted.items()
            if found.get(key) != value
        ]
        if changes:
            raise InputError(
                f"{self._path} holds a different job: {'; '.join(changes)}. Choose another folder"
            )


def _rows_of(outcome: Outcome) -> dict[str, Array]:
    """By the arrays of a part that they go in."""
    rows = {_OUTPUT + name: array for name, array in outcome.outputs.items()}
    return rows if outcome.lines is None else rows | {"lines": outcome.lines}


def _read_part(path: Path) -> dict[str, Array]:
    try:
        arrays = read_arrays(path)
        if not isinstance(arrays, dict) or not {"inputs", "stamps"} <= arrays.keys():
            raise InputError(f"{path} is not a part of a batch job")
    except InputError as error:
        raise StorageError(f"{error}. Delete it, and its inputs will be run again") from error
    return arrays


def _part(path: Path, arrays: dict[str, Array]) -> Part:
    outputs = {key.removeprefix(_OUTPUT): array for key, array in arrays.items() if key.startswith(_OUTPUT)}
    return Part(path.name, arrays["inputs"].tolist(), outputs, arrays.get("lines"))
