"""Reads a model from a GGUF file, or from the parts of a split one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath

import gguf
import numpy as np

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.ir.types import Array
from tinyinfer.language.checkpoint import Checkpoint, Config
from tinyinfer.language.files import tensors
from tinyinfer.language.files.architectures import GGUF_ARCHITECTURES, Architecture, unsupported
from tinyinfer.language.files.gguf_config import Keys, gguf_config
from tinyinfer.language.files.gguf_header import Header, read_header
from tinyinfer.language.files.model_files import ModelFiles
from tinyinfer.language.files.places import PART_SUFFIX, File
from tinyinfer.language.files.sampling import gguf_sampling
from tinyinfer.language.files.tensors import EMBEDDING, OUTPUT, Stored

_FACTORS, _LONG, _SHORT = "rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight"


def read_gguf(file: File, context_length: int | None) -> ModelFiles:
    suffix = PART_SUFFIX.search(file.name)
    named = read_header(file)
    is_later_part = suffix and named.metadata.get(gguf.Keys.Split.LLM_KV_SPLIT_NO)
    first = read_header(_part(file, 1)) if is_later_part else named
    metadata, architecture = first.metadata, _architecture(first)
    keys, sampling = Keys.of(metadata, architecture), gguf_sampling(metadata)
    found = _tensors_of(_all_parts(first))
    if EMBEDDING not in found:
        raise ModelError(f"it lacks the tensor {EMBEDDING!r}")
    is_longrope = _LONG in found or _SHORT in found
    config = gguf_config(keys, architecture, found[EMBEDDING].shape[0], context_length, is_longrope)

    shapes = tensors.weight_shapes(config, architecture)
    optional = tensors.bias_shapes(shapes, tensors.ATTENTION + tensors.FEED_FORWARD) | {
        OUTPUT: shapes[OUTPUT]
    }
    pairs = (len(config.rotaries[0].frequencies),)
    if is_longrope:
        shapes |= {_LONG: pairs, _SHORT: pairs}
    else:
        optional[_FACTORS] = pairs
    matrices, vectors = tensors.mapped_weights(tensors.checked_tensors(found, shapes | optional, optional))

    factors = {name: vectors.pop(name) for name in (_FACTORS, _LONG, _SHORT) if name in vectors}
    if factors:
        name = (
            _FACTORS if not is_longrope else _LONG if config.context_length > keys.short_context else _SHORT
        )
        config = _slowed(config, name, factors[name])
    stem = file.name[: suffix.start()] if suffix else file.name
    name = PurePosixPath(stem).name.removesuffix(".gguf")
    return ModelFiles(name, Checkpoint(config, matrices, vectors), metadata, None, sampling)


def _architecture(header: Header) -> Architecture:
    if (kind := header.metadata.get(gguf.Keys.General.TYPE)) in ("adapter", "imatrix", "mmproj"):
        raise UnsupportedError(f"it is a GGUF of the type {kind!r}, not a model")
    if header.metadata.get(gguf.Keys.Split.LLM_KV_SPLIT_NO):
        raise _misnamed(header.file)
    name = header.metadata.get(gguf.Keys.General.ARCHITECTURE)
    if not isinstance(name, str):
        raise ModelError("it names no architecture")
    if name not in GGUF_ARCHITECTURES:
        raise unsupported(f"the architecture {name[:80]!r}", GGUF_ARCHITECTURES)
    return GGUF_ARCHITECTURES[name]


def _all_parts(first: Header) -> list[Header]:
    count = first.metadata.get(gguf.Keys.Split.LLM_KV_SPLIT_COUNT)
    if count in (None, 0, 1):
        return [first]
    suffix = PART_SUFFIX.search(first.file.name)
    if not suffix or int(suffix["count"]) != count:
        raise _misnamed(first.file)
    return [first, *(read_header(_part(first.file, number)) for number in range(2, int(count) + 1))]


def _part(file: File, number: int) -> File:
    return file.sibling(PART_SUFFIX.sub(rf"-{number:05}-of-\g<count>.gguf", file.name))


def _misnamed(file: File) -> ModelError:
    form = "NAME-00001-of-00003.gguf"
    return ModelError(f"{file.name} is one part of a split model, and the parts need names like {form}")


def _tensors_of(parts: list[Header]) -> Mapping[str, Stored]:
    found: dict[str, Stored] = {}
    for part in parts:
        part.check_layout()
        for tensor in part.tensors:
            if found.setdefault(tensor.name, tensor) is not tensor:
                raise ModelError(f"the tensor {tensor.name!r} appears twice")
    return found


def _slowed(config: Config, name: str, factors: Array) -> Config:
    """With each rotary frequency divided by its factor."""
    if not (factors > 0).all():
        raise ModelError(f"the tensor {name!r} holds a factor that is not positive")
    slowed = {
        rotary: replace(rotary, frequencies=tuple((np.array(rotary.frequencies) / factors).tolist()))
        for rotary in set(config.rotaries)
        if rotary.frequencies
    }
    return replace(config, rotaries=tuple(slowed.get(rotary, rotary) for rotary in config.rotaries))
