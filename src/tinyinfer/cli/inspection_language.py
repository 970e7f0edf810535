"""Describes a language model and the plan of its decoding step. Neither needs a GPU."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from tinyinfer.cli.inspection import choose_target, describe_dispatches
from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.ir import ops
from tinyinfer.ir.graph import Graph, apply
from tinyinfer.ir.ops.sampling import SETTINGS
from tinyinfer.ir.types import FLOAT16, FLOAT32, INT32, TensorType
from tinyinfer.language.batch_layout import batch_of
from tinyinfer.language.checkpoint import Checkpoint
from tinyinfer.language.decoding import PAGE_TOKENS
from tinyinfer.language.files import ModelFiles
from tinyinfer.language.sizes import Sizes
from tinyinfer.language.transformer import Transformer
from tinyinfer.language.weights import packed_weights

_SIZES = ("layers", "width", "hidden", "heads", "kv_heads", "head_size", "vocabulary", "context_length")


def describe_language_model(
    files: ModelFiles, adapter: str | None, precision: str, quantize: str | None, with_wgsl: bool
) -> dict[str, Any]:
    checkpoint, config = files.checkpoint, files.checkpoint.config
    target, made_for, allows_half = choose_target(adapter)
    rounds = precision == "auto" and allows_half
    model = Transformer(config, packed_weights(checkpoint.matrices, quantize), checkpoint.vectors)
    sizes = Sizes(config, FLOAT16 if rounds else FLOAT32, seats=1)
    plan = compile_graph(_step(model, sizes), CompileOptions(target, rounds_factors=rounds)).plan
    formats = _formats(checkpoint)
    return {
        "name": files.name,
        "architecture": config.architecture,
        **{name: getattr(config, name) for name in _SIZES},
        "window": max(filter(None, config.windows), default=None),
        "parameters": sum(row["parameters"] for row in formats),
        "formats": formats,
        "weight_bytes": model.weight_bytes,
        "cache_bytes": sizes.context_pages * sizes.page_bytes,
        "cache_bytes_per_token": sizes.page_bytes // PAGE_TOKENS,
        "sampling": asdict(files.sampling),
        "plan": {
            "adapter": made_for,
            "precision": "auto" if rounds else "fp32",
            **describe_dispatches(plan, with_wgsl),
        },
    }


def _step(model: Transformer, sizes: Sizes) -> Graph:
    """Of one sequence."""
    types = {
        "batch": TensorType(INT32, batch_of([], 1, 1, sizes.context_pages).shape),
        "settings": TensorType(FLOAT32, (1, len(SETTINGS))),
        **sizes.held_types(sizes.context_pages, sampled_rows=1),
    }
    inputs = {name: apply(ops.Input(name, type)) for name, type in types.items()}
    return Graph(inputs, model.lower(inputs).outputs)


def _formats(checkpoint: Checkpoint) -> list[dict[str, Any]]:
    """As the weights are read, before any quantising. The one with the most bytes is first."""
    tensors = [(x.format, len(x.rows) * x.columns, x.rows.nbytes) for x in checkpoint.matrices.values()]
    tensors += [("F32", x.size, x.nbytes) for x in checkpoint.vectors.values()]
    rows: dict[str, dict[str, Any]] = {}
    for format, parameters, size in tensors:
        row = rows.setdefault(format, {"format": format, "tensors": 0, "parameters": 0, "bytes": 0})
        row.update(
            tensors=row["tensors"] + 1, parameters=row["parameters"] + parameters, bytes=row["bytes"] + size
        )
    return sorted(rows.values(), key=lambda row: -row["bytes"])
