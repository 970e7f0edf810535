"""A model's files and folders, wherever they are. A file's start can be read without downloading it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from tinyinfer import storage
from tinyinfer.errors import ModelError
from tinyinfer.storage.hub_folders import list_hub_folder
from tinyinfer.storage.mapping import map_file
from tinyinfer.storage.signatures import SIGNATURE_BYTES, is_lfs_pointer
from tinyinfer.storage.urls import sibling_url

CONFIG, WEIGHTS, INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
PART_SUFFIX = re.compile(r"-(?P<number>\d{5})-of-(?P<count>\d{5})\.gguf$")

Location = Path | str  # a string is a URL


class File:
    def __init__(self, location: Location) -> None:
        self.name = location.name if isinstance(location, Path) else _last_part(location)
        self.size: int | None = None  # known once some of it has been read, unless its server does not tell
        self._location = location
        self._previewed = b""
        self._data: memoryview | None = None

    def sibling(self, name: str) -> File:
        here = self._location
        return File(here.with_name(name) if isinstance(here, Path) else sibling_url(here, name))

    def head(self, count: int) -> memoryview:
        """At least its first `count` bytes, or all of it."""
        if isinstance(self._location, Path) or self._data is not None:
            return self.data()
        if len(self._previewed) < count and len(self._previewed) != self.size:
            from tinyinfer.storage.previews import preview  # its client takes 0.1 s to import

            if (found := preview(self._location, count)) is None:
                return self.data()
            self._previewed, self.size = found
        return self._checked(memoryview(self._previewed))

    def data(self) -> memoryview:
        """All of it, mapped with no copy, since it is read only while a model loads."""
        if self._data is None:
            here = self._location
            data = self._checked(self._mapped(here if isinstance(here, Path) else storage.fetch(here)))
            if bytes(data[: len(self._previewed)]) != self._previewed:
                raise ModelError(f"{self.name} changed while it was downloaded; try again")
            self._data, self.size = data, len(data)
        return self._data

    def _mapped(self, path: Path) -> memoryview:
        try:
            if path.exists() and not path.is_file():
                raise ModelError(f"{self.name} is not a regular file")
            return map_file(path, never_changes=True)
        except FileNotFoundError:
            raise ModelError(f"{self.name} is missing") from None
        except OSError as error:
            raise ModelError(f"cannot read {self.name}: {error.strerror}") from error

    def _checked(self, data: memoryview) -> memoryview:
        if is_lfs_pointer(bytes(data[:SIGNATURE_BYTES])):
            raise ModelError(f"{self.name} is a Git LFS pointer; run `git lfs pull`")
        return data


@dataclass(frozen=True)
class Folder:
    name: str
    location: Location
    names: frozenset[str]  # of its files; on the Hub, also the paths of those in folders below

    @classmethod
    def at(cls, location: Location) -> Folder:
        if isinstance(location, str):
            listed = list_hub_folder(location)
            return cls(listed.name, listed.url, listed.files)
        try:
            names = frozenset(entry.name for entry in location.iterdir())
        except OSError as error:
            raise ModelError(f"cannot read the folder: {error.strerror}") from error
        return cls(location.resolve().name if location.name in ("", "..") else location.name, location, names)

    def file(self, name: str) -> File:
        return File(self.location / name if isinstance(self.location, Path) else f"{self.location}/{name}")

    def local_copy(self, names: Iterable[str]) -> Path:
        """A folder on this machine with config.json, and whichever of these files the model has."""
        if isinstance(self.location, Path):
            return self.location
        for name in self.names.intersection(names):
            storage.fetch(f"{self.location}/{name}")
        return storage.fetch(f"{self.location}/{CONFIG}").parent


def _last_part(url: str) -> str:
    return unquote(storage.redacted(url).rpartition("/")[2])
