"""Finds the ONNX file that a folder or a repository stands for, or says what there is to choose from."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from tinyinfer.errors import ModelError, StorageError
from tinyinfer.frontend.lookalikes import weights_among
from tinyinfer.storage.downloads import Download, download
from tinyinfer.storage.hub_folders import HubFolder, list_hub_folder
from tinyinfer.storage.hub_urls import parse_hub_url
from tinyinfer.storage.urls import is_url, redacted, scheme_of

_USUAL_FILES = ("model.onnx", "onnx/model.onnx")  # as Optimum and Transformers.js name them
_MODEL_SUFFIXES = (".onnx", ".json")
_MAX_LISTED = 12
_LIKE_A_HUB_PATH = re.compile(r"\w[\w.-]*/(?P<repository>[\w.-]+)(@[^/]+)?(?P<path>/.+)?")


def locate_file(path: Path) -> Path:
    if os.path.isdir(path):  # noqa: PTH112 (pathlib's may raise)
        return path / _choose(str(path), _files_in(path), where=" in it or one level down")
    if os.path.lexists(path):
        return path
    on_the_hub = path.as_posix().removeprefix("huggingface.co/").removeprefix("hf.co/")
    if _may_be_on_the_hub(Path(on_the_hub)):
        hint = f"; for a model on the Hugging Face Hub, write hf://{on_the_hub}"
    else:
        found = onnx_files(_files_in(path.parent))
        hint = f"; its folder has {_listed(found, path.name)}" if found else ""
    raise ModelError(f"cannot read the model {path}: there is no such file or folder{hint}")


def download_from_hub(url: str) -> Download:
    """Of a file, a folder or a whole repository."""
    if folder := _hub_folder(url):
        name = _choose(redacted(url), folder.all_files or folder.files, folder.all_files is not None)
        url = f"{folder.url}/{name}"
    try:
        return download(url)
    except StorageError as error:
        raise StorageError(f"{error}{_others_in_repository(url)}") from None


def files_of(source: str) -> Collection[str]:
    """Those of a folder, here or on the Hub. Anything else has none."""
    if not is_url(source):
        return _files_in(Path(source).expanduser())
    folder = _hub_folder(source) if scheme_of(source) == "hf" else None
    return (folder.all_files or folder.files) if folder else ()


def onnx_files(names: Collection[str]) -> list[str]:
    """Without hidden ones: macOS puts a ._ file beside each file on some disks."""
    return sorted(name for name in names if name.lower().endswith(".onnx") and "/." not in f"/{name}")


def _hub_folder(url: str) -> HubFolder | None:
    """None for a file, or what may be one: its download explains what is wrong."""
    if not (path := parse_hub_url(url).path_in_repo):
        return list_hub_folder(url)
    with suppress(StorageError):
        if not path.lower().endswith((*_MODEL_SUFFIXES, ".gguf", ".safetensors")):
            folder = list_hub_folder(url)
            return folder if folder.all_files or folder.files else None
    return None


def _choose(what: str, names: Collection[str], is_whole: bool = True, where: str = "") -> str:
    found = onnx_files(names)
    if usual := [name for name in _USUAL_FILES if name in found]:
        return usual[0]
    if not is_whole:  # the only file in the cache may be a quantised one among many
        cached = f", so name the file; the cache has {_listed(found)}" if found else ", and none is cached"
        raise StorageError(f"the Hub did not list the ONNX files of {what}{cached}")
    if len(found) > 1:
        raise ModelError(f"{what} has several ONNX files, so name one: {_listed(found)}")
    if not found:
        raise ModelError(f"{what} has no ONNX file{weights_among(names) or where}")
    return found[0]


def _files_in(folder: Path) -> list[str]:
    """And the ONNX files one level down. No more, since the folder may be a home or a data set."""
    with suppress(OSError, ValueError):
        paths = [*folder.glob("*"), *folder.glob("*/*.[oO][nN][nN][xX]")]
        return [path.relative_to(folder).as_posix() for path in paths if not os.path.isdir(path)]  # noqa: PTH112
    return []


def _may_be_on_the_hub(path: Path) -> bool:
    parts = _LIKE_A_HUB_PATH.fullmatch(path.as_posix())
    if not parts or parts["repository"].lower().endswith(_MODEL_SUFFIXES):
        return False
    return not os.path.lexists(path.parts[0]) or not (parts["path"] or onnx_files(_files_in(path.parent)))


def _others_in_repository(url: str) -> str:
    place = parse_hub_url(url)
    with suppress(StorageError):
        listed = list_hub_folder(replace(place, path_in_repo="").url)
        if place.path_in_repo in listed.files:  # the name is right, and something else failed
            return ""
        if found := onnx_files(listed.files):
            return f"; {'it' if listed.is_current else 'the cache'} has {_listed(found, place.path_in_repo)}"
        if listed.is_current:
            return f". It has no ONNX file{weights_among(listed.files)}"
    return ""


def _listed(names: list[str], wanted: str = "") -> str:
    """Of many, those most like the `wanted` one."""
    shown = get_close_matches(wanted, names, _MAX_LISTED, cutoff=0) if wanted else names[:_MAX_LISTED]
    return ", ".join(shown) + (f" and {len(names) - len(shown)} more" if len(shown) < len(names) else "")
