"""Checks a file's list of tensors against the model's settings, and then maps them."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import gguf
import numpy as np

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.ir.types import Array
from tinyinfer.language.checkpoint import Config, Matrix
from tinyinfer.language.files.architectures import Architecture, unsupported
from tinyinfer.language.files.places import File

_PACKED = ("Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS")
FORMATS = {name: gguf.GGMLQuantizationType[name] for name in ("F32", "F16", "BF16", *_PACKED)}
ATTENTION = ("attn_q", "attn_k", "attn_v", "attn_output")
FEED_FORWARD = ("ffn_gate", "ffn_up", "ffn_down")
EMBEDDING, OUTPUT = "token_embd.weight", "output.weight"

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Stored:
    """Where a tensor lies."""

    name: str  # in its file
    format: str
    shape: Shape  # with the columns last
    file: File
    offset: int

    @property
    def row_bytes(self) -> int:
        if self.format not in FORMATS:
            raise unsupported(f"the format {self.format} of {self.name!r}", FORMATS)
        block, block_bytes = gguf.GGML_QUANT_SIZES[FORMATS[self.format]]
        if self.shape[-1] % block:
            raise ModelError(f"the rows of {self.name!r} are not whole {self.format} blocks")
        return self.shape[-1] // block * block_bytes

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape[:-1]) * self.row_bytes

    def check_end(self, size: int) -> None:
        if self.end > size:
            raise ModelError(f"{self.file.name} is cut short: it has {size:,} bytes, and needs {self.end:,}")

    def mapped(self) -> Array:
        self.check_end(len(data := self.file.data()))
        flat = np.frombuffer(data[self.offset : self.end], np.uint8)
        return flat.reshape(*self.shape[:-1], self.row_bytes)

    def vector(self) -> Array:
        with np.errstate(invalid="ignore"):
            return np.array(gguf.dequantize(self.mapped(), FORMATS[self.format]), np.float32)


def weight_shapes(config: Config, architecture: Architecture) -> dict[str, Shape]:
    """Of all weights but biases, by GGUF's names."""
    width, queries, keys = config.width, config.heads * config.head_size, config.kv_heads * config.head_size
    layer: dict[str, Shape] = {
        "attn_norm": (width,),
        "attn_q": (queries, width),
        "attn_k": (keys, width),
        "attn_v": (keys, width),
        "attn_output": (width, queries),
        "ffn_norm": (width,),
        "ffn_gate": (config.hidden, width),
        "ffn_up": (config.hidden, width),
        "ffn_down": (width, config.hidden),
    }
    if architecture.head_norms:
        layer |= dict.fromkeys(("attn_q_norm", "attn_k_norm"), (config.head_size,))
    if architecture.post_norms:
        layer |= dict.fromkeys(("post_attention_norm", "post_ffw_norm"), (width,))
    shapes = {f"blk.{n}.{name}.weight": shape for n in range(config.layers) for name, shape in layer.items()}
    table = (config.vocabulary, width)
    return {EMBEDDING: table, **shapes, "output_norm.weight": (width,), OUTPUT: table}


def bias_shapes(weights: Mapping[str, Shape], products: Collection[str]) -> dict[str, Shape]:
    named = ((name.removesuffix(".weight"), shape) for name, shape in weights.items())
    return {f"{name}.bias": shape[:1] for name, shape in named if name.rpartition(".")[2] in products}


def checked_tensors(
    found: Mapping[str, Stored], shapes: Mapping[str, Shape], optional: Collection[str]
) -> dict[str, Stored]:
    """`found` with its fused weights split, if those are the tensors that `shapes` lists."""
    tensors = {}
    for name, tensor in found.items():
        parts = _parts(name, found)
        if not all(part in shapes and (part == name or part not in found) for part in parts):
            raise unexpected(tensor)
        expected = (sum(shapes[part][0] for part in parts), *shapes[parts[0]][1:])
        if tensor.shape != expected:
            shown = f"{list(tensor.shape)}, where the model's settings give {list(expected)}"
            raise ModelError(f"the tensor {tensor.name!r} has the shape {shown}")
        offset = tensor.offset
        for part in parts:
            tensors[part] = replace(tensor, shape=shapes[part], offset=offset)
            offset = tensors[part].end
    if missing := [name for name in shapes if name not in tensors and name not in optional]:
        more = f" and {len(missing) - 1} more" if missing[1:] else ""
        raise ModelError(f"it lacks the tensor {missing[0]!r}{more}")
    return tensors


def unexpected(tensor: Stored) -> UnsupportedError:
    return UnsupportedError(f"it has a tensor {tensor.name!r}, for which its architecture has no use")


def _parts(name: str, found: Collection[str]) -> list[str]:
    """The weights whose rows this one holds. Phi-3 fuses those that have one input."""
    if ".attn_qkv." in name:
        return [name.replace("qkv", part) for part in "qkv"]
    if name.endswith(".ffn_up.weight") and (gate := name.replace("up", "gate")) not in found:
        return [gate, name]
    return [name]


def mapped_weights(tensors: Mapping[str, Stored]) -> tuple[dict[str, Matrix], dict[str, Array]]:
    """The matrices and the vectors. Files that are elsewhere are downloaded now."""
    matrices = {n: Matrix(t.format, t.shape[1], t.mapped()) for n, t in tensors.items() if len(t.shape) == 2}
    return matrices, {name: tensor.vector() for name, tensor in tensors.items() if name not in matrices}
