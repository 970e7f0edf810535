"""Finds the model that a path or a URL names."""

from __future__ import annotations

import os
import re
from importlib.util import find_spec
from numbers import Integral
from pathlib import Path

from tinyinfer import storage
from tinyinfer.errors import InputError, ModelError, UnsupportedError
from tinyinfer.language.files.model_files import ModelFiles
from tinyinfer.language.files.places import CONFIG, INDEX, PART_SUFFIX, WEIGHTS, File, Folder
from tinyinfer.storage.signatures import SIGNATURE_BYTES, is_gguf, is_safetensors

PREFERRED_MIX = "Q4_K_M"
# What transformers saves. Any of them stands for its folder.
_FOLDER_FILE = re.compile(r"config\.json|model(-\d+-of-\d+)?\.safetensors(\.index\.json)?")
_NOT_A_MODEL = re.compile(r"mmproj|imatrix", re.IGNORECASE)


def open_model(source: str | os.PathLike[str], context_length: int | None = None) -> ModelFiles:
    """Reads a GGUF file or a Hugging Face folder. Whatever cannot be run is refused before weights are
    downloaded. The weights are views of the files, which must not change while they are in use."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a language model is a path or a URL, not {type(source).__name__}")
    if context_length is not None:
        if not isinstance(context_length, Integral) or isinstance(context_length, bool) or context_length < 1:
            raise InputError(f"context_length must be a positive integer, not {context_length!r}")
        context_length = int(context_length)
    if find_spec("gguf") is None:
        raise UnsupportedError("language models need the llm extra: pip install 'tinyinfer[llm]'")
    from tinyinfer.language.files.folder_model import read_folder
    from tinyinfer.language.files.gguf_model import read_gguf

    source = os.fspath(source)
    try:
        place = _locate(source)
        place = _choose(place) if isinstance(place, Folder) else place
        return (
            read_gguf(place, context_length)
            if isinstance(place, File)
            else read_folder(place, context_length)
        )
    except ModelError as error:
        shown = storage.redacted(source) if storage.is_url(source) else source
        raise type(error)(f"cannot load {shown}: {error}") from error


def is_language_model(source: object) -> bool:
    """Whether `source` is one for `open_model`. Of a URL only the name counts, so nothing is downloaded."""
    if not isinstance(source, str | os.PathLike):
        return False
    if storage.is_url(source := os.fspath(source)):
        return storage.redacted(source).lower().endswith((".gguf", ".safetensors"))
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib's may raise)
    try:
        if path.is_dir():
            return (path / CONFIG).exists() or any(path.glob("*.gguf"))
        if path.suffix.lower() in (".gguf", ".safetensors"):
            return True
        if not path.is_file():  # reading a pipe would take its bytes
            return False
        with path.open("rb") as file:
            head = file.read(SIGNATURE_BYTES)
    except (OSError, ValueError):
        return False
    return is_gguf(head) or is_safetensors(head)


def _locate(source: str) -> File | Folder:
    if storage.is_url(source):
        return File(source)
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib's may raise)
    if not os.path.exists(path):  # noqa: PTH110 (pathlib's may raise)
        is_like_repository = re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) and not path.parent.exists()
        hint = f"; for a model on the Hugging Face Hub, write hf://{source}" if is_like_repository else ""
        raise ModelError(f"there is no such file or folder{hint}")
    if path.is_dir():
        return Folder.local(path)
    return Folder.local(path.parent) if _FOLDER_FILE.fullmatch(path.name) else File(path)


def _choose(folder: Folder) -> File | Folder:
    """The folder itself if it holds safetensors, or else its GGUF."""
    has_weights = not folder.names.isdisjoint((WEIGHTS, INDEX))
    if has_weights and CONFIG in folder.names:
        return folder
    if models := sorted(filter(_starts_a_gguf_model, folder.names)):
        preferred = [name for name in models if PREFERRED_MIX in name.upper()]
        if len(preferred or models) > 1:
            raise ModelError(f"it has several GGUF files, so name one: {', '.join(models)}")
        return folder.file((preferred or models)[0])
    if has_weights:
        raise ModelError(f"it has no {CONFIG}")
    if any(name.endswith((".bin", ".pt", ".pth")) for name in folder.names):
        raise UnsupportedError(
            "its weights are pickles, which can run code and are never loaded; use safetensors"
        )
    raise ModelError(f"it has no {WEIGHTS}, no {INDEX} and no GGUF file")


def _starts_a_gguf_model(name: str) -> bool:
    suffix = PART_SUFFIX.search(name)
    is_later_part = suffix and int(suffix["number"]) > 1
    return name.lower().endswith(".gguf") and not is_later_part and not _NOT_A_MODEL.search(name)
