"""Opens a model's file, of any format, and finds the files beside it."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from tinyinfer import storage
from tinyinfer.errors import InputError, ModelError
from tinyinfer.frontend.locating import download_from_hub, locate_file
from tinyinfer.frontend.lookalikes import refuse_weights, refuse_weights_file, refuse_weights_url
from tinyinfer.storage.hub import blob_folders
from tinyinfer.storage.mapping import map_file
from tinyinfer.storage.urls import scheme_of


class ModelFile(NamedTuple):
    """A file that may hold a model of any format."""

    data: memoryview
    what: str  # what to call it in a message
    find_file: Callable[[str], Path] | None = None  # locates a file beside it; None if it has no folder
    never_changes: bool = False  # nor do those beside it


def open_model(source: object) -> ModelFile:
    if isinstance(source, bytes | bytearray | memoryview):
        refuse_weights(data := bytes(source), "the given data")
        return ModelFile(memoryview(data), "the given data")
    if not isinstance(source, str | os.PathLike):
        kinds = "a path, a URL, bytes, an onnx.ModelProto or a layer list"
        raise InputError(f"a model is {kinds}, not {type(source).__name__}")
    if source == "":  # as from an unset variable. `Path` would take it for the current folder
        raise ModelError("the model's path is empty")
    find_file: Callable[[str], Path]
    if isinstance(source, str) and storage.is_url(source):
        refuse_weights_url(source)
        never_changes = scheme_of(source) == "hf"  # the Hub's cache names each file by its content
        download = download_from_hub(source) if scheme_of(source) == "hf" else storage.download(source)
        path, what, find_file = download.path, "the downloaded file", cache(download.fetch_sibling)
    else:
        path = locate_file(Path(source).expanduser())
        what, find_file, never_changes = str(path), cache(partial(beside, path)), False
    try:
        refuse_weights_file(path, what)
        return ModelFile(map_file(path, never_changes), what, find_file, never_changes)
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}") from error


def beside(model: Path, location: str) -> Path:
    """The file at `location`, which must lie in the model's folder."""
    relative = PureWindowsPath(location)  # takes both kinds of slash
    if relative.anchor or ".." in relative.parts:
        raise ModelError(f"the weights file {location!r} is outside the model's folder")
    # A model that is a link has the folder of each step on the way to its content.
    folders = [model.parent.resolve()]
    while model.is_symlink():
        model = model.parent / model.readlink()
        folders.append(model.parent.resolve())
    paths = [folder.joinpath(*relative.parts) for folder in folders]
    path = next(filter(Path.exists, paths), paths[0])
    folders += [blobs for folder in folders for blobs in blob_folders(folder)]
    if not any(map(path.resolve().is_relative_to, folders)):
        raise ModelError(f"the weights file {location!r} is a link out of the model's folder")
    return path
