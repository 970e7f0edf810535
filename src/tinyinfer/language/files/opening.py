"""Opens a language model of either kind."""

from __future__ import annotations

import os
from importlib.util import find_spec
from numbers import Integral

from tinyinfer import storage
from tinyinfer.errors import InputError, ModelError, UnsupportedError
from tinyinfer.language.files.locating import locate
from tinyinfer.language.files.model_files import ModelFiles
from tinyinfer.language.files.places import CONFIG, File
from tinyinfer.storage.json_files import parse_json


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
        place = locate(source)
        return (
            read_gguf(place, context_length)
            if isinstance(place, File)
            else read_folder(place, context_length)
        )
    except ModelError as error:
        shown = storage.redacted(source) if storage.is_url(source) else source
        raise type(error)(f"cannot load {shown}: {error}") from error


def has_supported_architecture(source: str) -> bool:
    """Whether a folder has a GGUF model, or safetensors with settings that can run. No weights are read."""
    from tinyinfer.language.files.folder_config import read_settings

    try:
        if not isinstance(place := locate(source), File):
            document = parse_json(bytes(place.file(CONFIG).data()), CONFIG)
            read_settings(document if isinstance(document, dict) else {})
    except (InputError, ModelError):
        return False
    return True
