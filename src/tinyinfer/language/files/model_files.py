"""What is read from a language model's files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tinyinfer.language.checkpoint import Checkpoint
from tinyinfer.language.decoding import Sampling


@dataclass(frozen=True)
class ModelFiles:
    name: str  # a short one, such as "SmolLM2-135M-Instruct"
    checkpoint: Checkpoint
    metadata: Mapping[str, Any]  # a GGUF's keys and values; empty for a folder
    folder: Path | None  # on this machine, with the tokenizer's files if there are any; None for a GGUF
    sampling: Sampling  # the model's own
