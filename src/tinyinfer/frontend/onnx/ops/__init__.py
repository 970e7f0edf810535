"""ONNX's operators, one short function each, in one file per family. Importing a file registers them."""

from tinyinfer.frontend.onnx.ops import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    constants,
    einsum,
    fourier,
    indexing,
    linear,
    microsoft,
    microsoft_attention,
    microsoft_grouped,
    microsoft_quantized,
    normalization,
    ordering,
    quantized,
    random,
    recurrent,
    reductions,
    resize,
    sampling,
    scatters,
    scikit,
    sequences,
    shapes,
    transposed,
    windows,
)
from tinyinfer.frontend.onnx.ops.registry import OPERATORS, Operator

__all__ = ["OPERATORS", "Operator"]
