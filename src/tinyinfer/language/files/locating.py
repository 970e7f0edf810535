"""Finds the model that a path or a URL names."""

from __future__ import annotations

import os
import re
from pathlib import Path

from tinyinfer import storage
from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.language.files.places import CONFIG, INDEX, PART_SUFFIX, WEIGHTS, File, Folder
from tinyinfer.storage.hub_urls import parse_hub_url
from tinyinfer.storage.signatures import weights_format
from tinyinfer.storage.urls import scheme_of

PREFERRED_MIX = "Q4_K_M"
# What transformers saves. Any of them stands for its folder.
_FOLDER_FILE = re.compile(r"config\.json|model(-\d+-of-\d+)?\.safetensors(\.index\.json)?")
_HUB_FOLDER = re.compile(r"hf://(models/)?[^/]+/[^/@]+(@(refs/pr/)?[^/]+)?|hf://.*/", re.IGNORECASE)
_NOT_A_MODEL = re.compile(r"mmproj|imatrix(?!.*(Q\d|F16|F32))", re.IGNORECASE)


def is_language_model(source: object) -> bool:
    """Whether `source` is one for `open_model`. Of a URL only the name counts, so nothing is downloaded."""
    if not isinstance(source, str | os.PathLike):
        return False
    source = os.fspath(source)
    if storage.is_url(source):
        return bool(weights_format(source) or _HUB_FOLDER.fullmatch(source))
    path = _path(source)
    if os.path.isdir(path):  # noqa: PTH112 (pathlib's may raise)
        return any(path.glob(CONFIG)) or any(path.glob("*.gguf"))
    return bool(weights_format(path))


def locate(source: str) -> File | Folder:
    """A GGUF file, or a folder that has config.json and safetensors."""
    if scheme_of(source) == "hf":
        name = parse_hub_url(source).path_in_repo.rpartition("/")[2]
        if _FOLDER_FILE.fullmatch(name):
            return _checked(Folder.at(source.rstrip("/").rpartition("/")[0]))
        if name and weights_format(source):
            return File(source)
        folder = Folder.at(source)
        return File(source) if name and not folder.names else _choose(folder)
    if storage.is_url(source):
        return File(source)
    path = _path(source)
    if not os.path.exists(path):  # noqa: PTH110 (pathlib's may raise)
        is_like_repository = re.fullmatch(r"\w[\w.-]{0,95}/[\w.-]+", source) and not path.parent.exists()
        hint = f"; for a model on the Hugging Face Hub, write hf://{source}" if is_like_repository else ""
        raise ModelError(f"there is no such file or folder{hint}")
    if path.is_dir():
        return _choose(Folder.at(path))
    return _checked(Folder.at(path.parent)) if _FOLDER_FILE.fullmatch(path.name) else File(path)


def _path(source: str) -> Path:
    return Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib's may raise)


def _choose(folder: Folder) -> File | Folder:
    """The folder itself if it holds safetensors, or else its GGUF."""
    models = sorted(filter(_starts_a_gguf_model, folder.names))
    if not models or (CONFIG in folder.names and folder.names & {WEIGHTS, INDEX}):
        return _checked(folder)
    chosen = [name for name in models if PREFERRED_MIX in name.upper()] or models
    if len(chosen) > 1:
        raise ModelError(f"it has several GGUF files, so name one: {', '.join(models)}")
    return folder.file(chosen[0])


def _checked(folder: Folder) -> Folder:
    if not folder.names & {WEIGHTS, INDEX}:
        if any(name.endswith((".bin", ".pt", ".pth")) for name in folder.names):
            raise UnsupportedError(
                "it has no safetensors, and pickles are never loaded, since they can run code"
            )
        raise ModelError(f"it has no {WEIGHTS}, no {INDEX} and no GGUF file")
    if CONFIG not in folder.names:
        raise ModelError(f"it has no {CONFIG}")
    return folder


def _starts_a_gguf_model(name: str) -> bool:
    suffix = PART_SUFFIX.search(name)
    is_later_part = suffix and int(suffix["number"]) > 1
    is_hidden = name.startswith(".")  # macOS puts a ._ file beside each file on some disks
    return name.lower().endswith(".gguf") and not (is_later_part or is_hidden or _NOT_A_MODEL.search(name))
