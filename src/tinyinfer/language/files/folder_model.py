"""Reads a model from a Hugging Face folder: config.json, and weights in safetensors files."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import PureWindowsPath
from typing import Any

import gguf
import msgspec
import numpy as np

from tinyinfer.errors import InputError, ModelError
from tinyinfer.language.checkpoint import Checkpoint, Config, Matrix
from tinyinfer.language.files import tensors
from tinyinfer.language.files.folder_config import folder_config, read_settings
from tinyinfer.language.files.model_files import ModelFiles
from tinyinfer.language.files.places import CONFIG, INDEX, WEIGHTS, Folder
from tinyinfer.language.files.safetensors_header import read_header
from tinyinfer.language.files.sampling import folder_sampling
from tinyinfer.language.files.tensors import EMBEDDING, OUTPUT, Stored
from tinyinfer.language.files.values import checked
from tinyinfer.storage.json_files import parse_json

_GENERATION_CONFIG = "generation_config.json"
_TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
)
# Where there is no tokenizer.json, these show that the model has a vocabulary all the same.
_OLDER_TOKENIZER_FILES = ("tokenizer.model", "vocab.json", "tekken.json")
# Gemma 3's image encoder, and the tables that older versions of transformers saved.
_UNUSED = re.compile(r"(model\.)?(vision_tower|multi_modal_projector)\..*|.*\.rotary_emb\.inv_freq")
_ARCHITECTURE_IDS = {name: number for number, name in gguf.MODEL_ARCH_NAMES.items()}


class _Index(msgspec.Struct):
    weight_map: dict[str, str]


def read_folder(folder: Folder, context_length: int | None) -> ModelFiles:
    kind, settings = read_settings(_read_json(folder, CONFIG))
    config = folder_config(kind, settings, context_length)
    sampling = folder_sampling(
        _read_json(folder, _GENERATION_CONFIG) if _GENERATION_CONFIG in folder.names else {}
    )

    found = _by_gguf_name(
        config, (each for name in _shards(folder) for each in read_header(folder.file(name)))
    )
    is_tied = bool(settings.tie_word_embeddings)
    if is_tied and EMBEDDING not in found and OUTPUT in found:  # either name may be the one that was saved
        found[EMBEDDING] = found.pop(OUTPUT)
    shapes = tensors.weight_shapes(config, kind.architecture)
    biased = kind.biases + (tensors.ATTENTION if settings.attention_bias else ())
    shapes |= tensors.bias_shapes(shapes, biased + (tensors.FEED_FORWARD if settings.mlp_bias else ()))
    found = tensors.checked_tensors(found, shapes, [OUTPUT] if is_tied else [])

    local = folder.local_copy(
        _TOKENIZER_FILES if "tokenizer.json" in folder.names else _OLDER_TOKENIZER_FILES
    )
    matrices, vectors = tensors.mapped_weights(found)
    if is_tied and OUTPUT in matrices and _are_equal(matrices[OUTPUT], matrices[EMBEDDING]):
        del matrices[OUTPUT]
    for name, vector in vectors.items():
        if name.endswith("norm.weight"):
            vector += kind.architecture.norm_offset
    return ModelFiles(folder.name, Checkpoint(config, matrices, vectors), {}, local, sampling)


def _read_json(folder: Folder, name: str) -> dict[str, Any]:
    try:
        document = parse_json(bytes(folder.file(name).data()), name)
    except InputError as error:
        raise ModelError(str(error)) from error
    if not isinstance(document, dict):
        raise ModelError(f"{name} is not a JSON object")
    return document


def _shards(folder: Folder) -> list[str]:
    if WEIGHTS in folder.names:
        return [WEIGHTS]
    names = sorted(set(checked(_read_json(folder, INDEX), _Index, INDEX).weight_map.values()))
    for name in names:
        if PureWindowsPath(name).name != name:
            raise ModelError(f"the shard {name!r} is outside the model's folder")
        if name not in folder.names:
            raise ModelError(f"the shard {name!r}, which {INDEX} lists, is missing")
    return names


def _by_gguf_name(config: Config, stored: Iterable[Stored]) -> dict[str, Stored]:
    names = gguf.get_tensor_name_map(_ARCHITECTURE_IDS[config.architecture], config.layers)
    found: dict[str, Stored] = {}
    for tensor in stored:
        if _UNUSED.fullmatch(tensor.name):
            continue
        plain = tensor.name.replace("language_model.", "", 1)
        # The map also knows Meta's and Mistral's own names, whose queries and keys are in another order.
        name = plain.startswith(("model.", "lm_head.")) and names.get_name(plain, (".weight", ".bias"))
        if not name:
            raise tensors.unexpected(tensor)
        if found.setdefault(name, tensor) is not tensor:
            raise ModelError(f"the tensor {tensor.name!r} appears twice")
    return found


def _are_equal(a: Matrix, b: Matrix) -> bool:
    """In steps, so that no array of their size is made."""
    steps = (slice(start, start + 256) for start in range(0, len(a.rows), 256))
    return a.format == b.format and all(np.array_equal(a.rows[step], b.rows[step]) for step in steps)
