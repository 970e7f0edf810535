"""Reads a language model from a GGUF file or a Hugging Face folder, here or on a server."""

from tinyinfer.language.files.locating import is_language_model
from tinyinfer.language.files.model_files import ModelFiles
from tinyinfer.language.files.opening import has_supported_architecture, open_model

__all__ = ["ModelFiles", "has_supported_architecture", "is_language_model", "open_model"]
