"""The libraries of the `llm` extra, which are imported on first use."""

from importlib import import_module
from typing import Any

from tinyinfer.errors import UnsupportedError


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        message = f"language models need {name}, from the llm extra: pip install 'tinyinfer[llm]'"
        raise UnsupportedError(message) from error
