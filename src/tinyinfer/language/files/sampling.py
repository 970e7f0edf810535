"""The sampling settings that a model comes with."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec

from tinyinfer.language.decoding import Sampling
from tinyinfer.language.files.values import NonNegative, Share, checked

# For a model that states nothing. It has no filter, so a caller who sets one gets just that.
DEFAULT_SAMPLING = Sampling(temperature=0.7)
_TRANSFORMERS_TOP_K = 50


class _Stated(msgspec.Struct):
    temperature: NonNegative = 1.0
    top_k: int = 0
    top_p: Share = 1.0
    min_p: Share = 0.0


def folder_sampling(generation_config: Mapping[str, Any]) -> Sampling:
    do_sample = generation_config.get("do_sample")
    stated = {key: generation_config[key] for key in _Stated.__struct_fields__ if key in generation_config}
    sampling = _sampling(
        {"top_k": _TRANSFORMERS_TOP_K, **stated} if do_sample else stated, "generation_config.json"
    )
    return replace(sampling, temperature=0.0) if do_sample is False else sampling


def gguf_sampling(metadata: Mapping[str, Any]) -> Sampling:
    keys = {"temperature": "temp", "top_k": "top_k", "top_p": "top_p", "min_p": "min_p"}
    stated = {name: metadata.get(f"general.sampling.{key}") for name, key in keys.items()}
    return _sampling({name: value for name, value in stated.items() if value is not None}, "general.sampling")


def _sampling(stated: Mapping[str, Any], what: str) -> Sampling:
    if not stated:
        return DEFAULT_SAMPLING
    values = checked({key: value for key, value in stated.items() if value is not None}, _Stated, what)
    return Sampling(values.temperature, max(values.top_k, 0), values.top_p, values.min_p)
