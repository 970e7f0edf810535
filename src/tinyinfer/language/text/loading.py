"""A model's tokenizer and end tokens, from a GGUF's metadata or a Hugging Face folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tinyinfer.language.text import from_folder, from_gguf
from tinyinfer.language.text.tokenizer import Tokenizer


def load_tokenizer(metadata: Mapping[str, Any], folder: Path | None) -> Tokenizer | None:
    """None for a model with no vocabulary. `folder` is None for a GGUF."""
    found = from_folder.read_vocabulary(folder) if folder else from_gguf.read_vocabulary(metadata)
    return Tokenizer(*found) if found else None


def end_tokens(metadata: Mapping[str, Any], folder: Path | None) -> frozenset[int]:
    """Every token that ends a reply. A model with no vocabulary may have some too."""
    return frozenset(from_folder.read_end_tokens(folder) if folder else from_gguf.read_end_tokens(metadata))
