"""A model's files and folders, wherever they are. A file's start can be read without downloading it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from tinyinfer import storage
from tinyinfer.errors import ModelError
from tinyinfer.storage.mapping import map_file
from tinyinfer.storage.signatures import SIGNATURE_BYTES, is_lfs_pointer
from tinyinfer.storage.urls import sibling_url

CONFIG, WEIGHTS, INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
PART_SUFFIX = re.compile(r"-(?P<number>\d{5})-of-(?P<count>\d{5})\.gguf$")


class File:
    def __init__(self, location: Path | str) -> None:
        """A string is a URL."""
        self._location = location
        is_local = isinstance(location, Path)
        self.name = (
            Path(location).name if is_local else unquote(storage.redacted(str(location)).rpartition("/")[2])
        )
        self.size: int | None = None  # known once some of it has been read, unless its server does not tell

    def sibling(self, name: str) -> File:
        here = self._location
        return File(here.with_name(name) if isinstance(here, Path) else sibling_url(here, name))

    def head(self, count: int) -> memoryview:
        """At least its first `count` bytes, or all of it."""
        return self.data

    @cached_property
    def data(self) -> memoryview:
        """All of it, mapped with no copy, since it is read only while a model loads."""
        path = self._location if isinstance(self._location, Path) else storage.fetch(self._location)
        try:
            if path.exists() and not path.is_file():
                raise ModelError(f"{self.name} is not a regular file")
            data = map_file(path, never_changes=True)
        except FileNotFoundError:
            raise ModelError(f"there is no file {self.name}") from None
        except OSError as error:
            raise ModelError(f"cannot read {self.name}: {error.strerror}") from error
        if is_lfs_pointer(bytes(data[:SIGNATURE_BYTES])):
            raise ModelError(f"{self.name} is a Git LFS pointer; run `git lfs pull`")
        self.size = len(data)
        return data


@dataclass(frozen=True)
class Folder:
    name: str
    location: Path | str  # a string is a URL
    names: frozenset[str]  # of its files, with forward slashes for those in folders below

    @classmethod
    def local(cls, path: Path) -> Folder:
        try:
            names = [entry.name for entry in path.iterdir()]
        except OSError as error:
            raise ModelError(f"cannot read the folder: {error.strerror}") from error
        return cls(Path(os.path.abspath(path)).name, path, frozenset(names))  # noqa: PTH100 (links keep their names)

    def file(self, name: str) -> File:
        return File(self.location / name if isinstance(self.location, Path) else f"{self.location}/{name}")

    def local_copy(self, names: Iterable[str]) -> Path:
        """A folder on this machine that has at least these files."""
        if isinstance(self.location, Path):
            return self.location
        copies = [storage.fetch(f"{self.location}/{name}") for name in names]
        return copies[0].parent
