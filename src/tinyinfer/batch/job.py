"""What a batch job is, and what its parts pass to each other."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from tinyinfer.frontend.files import open_model
from tinyinfer.frontend.sources import parse_model
from tinyinfer.inputs.formats import ReadOptions
from tinyinfer.ir.types import Array
from tinyinfer.storage import is_url, redacted

T = TypeVar("T")

_NETWORK_THREADS = 16  # which mostly wait
_MAX_DISK_THREADS = 8


class InputFile(NamedTuple):
    name: str  # relative to the folder, with forward slashes
    location: str
    version: str  # changes whenever the content does; empty if nothing but the content can tell


class Outcome(NamedTuple):
    name: str
    stamp: str = ""
    outputs: Mapping[str, Array] = {}
    lines: Array | None = None  # of a table: the line that each of its rows is on
    error: str | None = None


Outcomes: TypeAlias = Generator[Outcome, None, None]  # closing it stops the threads, or Ray


@dataclass(frozen=True)
class Job:
    model: str
    model_digest: str
    inputs: str
    reading: ReadOptions
    precision: Literal["fp32", "fp16"]
    keep_fp32: tuple[str, ...]
    device: Literal["auto", "gpu", "cpu"]
    adapter: str | None
    batch_size: int

    @property
    def threads(self) -> int:
        """How many files to read at once."""
        return _NETWORK_THREADS if is_url(self.inputs) else min(os.cpu_count() or 1, _MAX_DISK_THREADS)

    def identity(self) -> dict[str, Any]:
        """All that decides the results. Where they are computed, and how many at once, may change."""
        return {
            "model": f"sha256:{self.model_digest}",
            "inputs": redacted(self.inputs) if is_url(self.inputs) else self.inputs,
            "precision": self.precision,
            "keep_fp32": sorted(set(self.keep_fp32)),
            **asdict(self.reading.image),
            **asdict(self.reading.table),
        }


def absolute(location: str) -> str:
    """The same place from any working folder."""
    return location if is_url(location) else os.path.abspath(Path(location).expanduser())  # noqa: PTH100


def digest_of(model: str) -> str:
    """Of the model's file and its weights files. It raises if the model cannot run."""
    beside: dict[str, Path] = {}
    main = open_model(model)
    find_file = main.find_file
    assert find_file is not None
    noting = main._replace(find_file=lambda name: beside.setdefault(name, find_file(name)))
    parse_model(noting).require_support()
    digest = hashlib.sha256(main.data)
    for name in sorted(beside):
        with beside[name].open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def in_groups(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while group := list(islice(rest, size)):
        yield group
