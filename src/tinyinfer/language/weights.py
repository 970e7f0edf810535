"""A checkpoint's matrices as packed weights, quantised on the way if that is asked for."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.ir import ops
from tinyinfer.ir.formats import GGUF_FORMATS, GROUP
from tinyinfer.ir.graph import apply
from tinyinfer.language.checkpoint import Matrix
from tinyinfer.nn.packed import Packed, from_blocks

_ROWS_AT_ONCE = 256  # so that no matrix is ever held in float32


def packed_weights(matrices: Mapping[str, Matrix], quantize: str | None) -> dict[str, Packed]:
    if quantize not in (None, "q8_0", "q4_0"):
        raise InputError(f"quantize must be 'q8_0', 'q4_0' or None, not {quantize!r}")
    if quantize:
        if done := {x.format for x in matrices.values() if GGUF_FORMATS[x.format].is_integer}:
            raise InputError(
                f"the model is quantised already, as {', '.join(sorted(done))}: leave quantize out"
            )
        # As in llama.cpp, the logits' own weights keep more bits.
        head = "output.weight" if "output.weight" in matrices else "token_embd.weight"
        formats = ["Q8_0" if name == head else quantize.upper() for name in matrices]
        with ThreadPoolExecutor() as threads:
            matrices = dict(
                zip(matrices, map(partial(_quantized, threads), matrices.values(), formats), strict=True)
            )
    return {
        name: from_blocks(GGUF_FORMATS[x.format], x.columns, apply(ops.Constant(name, x.rows)))
        for name, x in matrices.items()
    }


def _quantized(threads: ThreadPoolExecutor, matrix: Matrix, format: str) -> Matrix:
    """A matrix whose rows are no whole blocks stays as it is."""
    from gguf import GGMLQuantizationType, quants

    if matrix.columns % GROUP:
        return matrix
    source, target = GGMLQuantizationType[matrix.format], GGMLQuantizationType[format]
    parts = (matrix.rows[at : at + _ROWS_AT_ONCE] for at in range(0, len(matrix.rows), _ROWS_AT_ONCE))
    done = threads.map(lambda rows: quants.quantize(quants.dequantize(rows, source), target), parts)
    return Matrix(format, matrix.columns, np.concatenate(list(done)))
