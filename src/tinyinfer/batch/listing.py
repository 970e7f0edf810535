"""Finds the files in a folder, or that match a glob: on disk, in a store or on a web server."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from html.parser import HTMLParser
from pathlib import Path, PurePosixPath
from typing import TypeAlias
from urllib.parse import unquote, urljoin

from fsspec.utils import glob_translate

from tinyinfer.batch.job import InputFile
from tinyinfer.batch.stamps import version_on_disk
from tinyinfer.errors import InputError, StorageError
from tinyinfer.inputs.formats import SUFFIXES
from tinyinfer.storage import file_info, files_below, is_url, read_file, redacted
from tinyinfer.storage.stores import is_store_url
from tinyinfer.storage.text import decode_text
from tinyinfer.storage.urls import scheme_of

Skip: TypeAlias = Callable[[str, str], None]  # takes a kind of thing, and the name of one

_MAX_WEB_LEVELS = 16  # a server may make up folders without end


def list_inputs(source: str, own: Sequence[str], skip: Skip) -> Iterator[InputFile]:
    """In no order. `own` are the job's own files and folders, and `skip` hears of what is left out."""
    folder, pattern = _split_glob(source)
    if pattern is None and (lone := _lone_file(source)):
        yield lone
        return
    levels = None if pattern is None or "**" in pattern else pattern.count("/") + 1
    matches = re.compile(glob_translate(pattern or "**")).match
    files: Iterator[InputFile]
    if is_store_url(folder):
        files = (InputFile(name, info.location, info.version) for name, info in files_below(folder).items())
    elif is_url(folder):
        files = _on_the_web(folder, "", levels or _MAX_WEB_LEVELS)
    else:
        files = _on_disk([os.path.realpath(folder)], "", levels, set(map(os.path.realpath, own)), skip)
    for file in files:
        if matches(file.name) and not any(map(_is_hidden, file.name.split("/"))):
            # A glob that ends in a suffix of its own has said what it wants.
            if file.name.lower().endswith(SUFFIXES) or (pattern and not pattern.endswith("*")):
                yield file
            else:
                skip("Files of other kinds", file.name)


def _split_glob(source: str) -> tuple[str, str | None]:
    """The folder before the first wildcard, and the rest. In a URL, only * is one."""
    if is_url(source):
        wildcard = re.match(r"[^?]*?\*", source)
    else:
        source = Path(source).as_posix()
        # The folder may itself have a name like "photos [2024]".
        start = next((len(str(path)) for path in (Path(source), *Path(source).parents) if path.exists()), 0)
        wildcard = re.compile(r"[*?[]").search(source, start)
    if wildcard is None:
        return source, None
    cut = source.rfind("/", 0, wildcard.end()) + 1
    pattern, mark, query = source[cut:].partition("?") if is_url(source) else (source[cut:], "", "")
    return source[:cut] + mark + query, pattern


def _lone_file(source: str) -> InputFile | None:
    name = PurePosixPath(unquote(redacted(source))).name if is_url(source) else Path(source).name
    if scheme_of(source) in ("http", "https", "hf") and not is_store_url(source):
        is_page = scheme_of(source) != "hf" and not name.lower().endswith(SUFFIXES)
        return None if is_page else InputFile(name, source, "")
    info = file_info(source)
    if info and not is_url(source) and info.size is not None:
        return InputFile(name, info.location, version_on_disk(Path(info.location).stat()))
    return InputFile(name, info.location, info.version) if info else None


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _on_disk(
    trail: list[str], prefix: str, levels: int | None, own: set[str], skip: Skip
) -> Iterator[InputFile]:
    """What is in and below the last of `trail`, the real paths of the folders that led there."""
    try:
        with os.scandir(trail[-1]) as entries:
            for entry in entries:
                name, is_folder = prefix + entry.name, os.path.isdir(entry)  # noqa: PTH112 (it never raises)
                real = os.path.realpath(entry) if is_folder or entry.is_symlink() else entry.path
                if _is_hidden(entry.name) or real in own or (is_folder and levels == 1):
                    continue
                if is_folder and any(Path(folder).is_relative_to(real) for folder in trail):
                    skip("Links that lead back to a folder above them", name)
                elif is_folder:
                    yield from _on_disk([*trail, real], name + "/", levels and levels - 1, own, skip)
                elif entry.is_symlink() and not os.path.exists(entry):  # noqa: PTH110
                    yield InputFile(name, entry.path, "")  # a broken link, to be reported as a bad file
                elif entry.is_file():
                    yield InputFile(name, entry.path, version_on_disk(entry.stat()))
    except OSError as error:
        raise StorageError(f"cannot list {trail[-1]}: {error.strerror}") from error


def _on_the_web(url: str, prefix: str, levels: int) -> Iterator[InputFile]:
    """The files that a server's index page links to, in and below its own folder.

    Not fsspec's `ls`, which needs aiohttp, has none of our retries or redaction, puts a signed URL's query in
    the middle of each path, and misses or misnames files such as `it's.csv` and `R&D.csv`.
    """
    if scheme_of(url) not in ("http", "https"):
        raise InputError(f"cannot list {redacted(url)}: download the folder first")
    path, mark, query = url.partition("?")
    base, page = path.rstrip("/") + "/", _Links()
    page.feed(decode_text(read_file(base + mark + query), redacted(base)))
    for target in {urljoin(base, re.split(r"[?#]", link)[0]) for link in page.links}:
        name = unquote(target.removeprefix(base))
        if not target.startswith(base) or not name or "/" in name.rstrip("/") or _is_hidden(name):
            continue
        if not name.endswith("/"):
            yield InputFile(prefix + name, target + mark + query, "")
        elif levels > 1:
            yield from _on_the_web(target + mark + query, prefix + name, levels - 1)


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.links += [value for key, value in attrs if tag == "a" and key == "href" and value]
