"""The windows that go before a Fourier transform, and the mel filter bank that goes after it."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from tinyinfer.frontend.onnx.ops.fourier import require_short
from tinyinfer.frontend.onnx.ops.operands import dtype_of, ints, scalar
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.graph import Node, constant
from tinyinfer.ir.types import FLOAT32
from tinyinfer.nn.coordinates import positions


def _cosine_window(
    terms: Sequence[float], size: Node, *, output_datatype: int = 1, periodic: int = 1
) -> Node:
    """Exactly symmetric, so that a symmetric frame stays so."""
    (length,) = ints(size)
    require_short(length)
    steps, period = np.arange(length), length if periodic else length - 1
    angles = 2 * np.pi * np.minimum(steps, period - steps) / max(period, 1)
    window = np.cos(np.outer(angles, np.arange(len(terms)))) @ terms
    return constant(window.round(15), dtype_of(output_datatype))


operator("HannWindow")(partial(_cosine_window, (0.5, -0.5)))
operator("BlackmanWindow")(partial(_cosine_window, (0.42, -0.5, 0.08)))


@operator("HammingWindow", attributes_of=[_cosine_window])
def hamming_window(size: Node, *, alpha: float = 0.54, beta: float = 0.46, opset: int, **others: int) -> Node:
    return _cosine_window((alpha, -beta) if opset >= 29 else (25 / 46, -21 / 46), size, **others)


@operator("MelWeightMatrix")
def mel_weight_matrix(
    bands: Node, dft_length: Node, sample_rate: Node, lowest: Node, highest: Node, *, output_datatype: int = 1
) -> Node:
    (count,), (length,) = ints(bands), ints(dft_length)
    require_short(count)
    # Mels are proportional to log(1 + hertz / 700), and the bands' edges are evenly spaced in them.
    first, last = (math.log1p(scalar(hertz) / 700) for hertz in (lowest, highest))
    mels = np.linspace(first, last, count + 2, endpoint=False)
    edges = (length + 1) * 700 * np.expm1(mels) // scalar(sample_rate)
    left, peak, right = (constant(edges[start : start + count], FLOAT32) for start in range(3))
    bins = positions(length // 2 + 1, 1, FLOAT32)
    slope = build.maximum(build.where(bins < peak, peak - left, right - peak), 1)
    weights = build.maximum(1 - build.maximum(bins - peak, peak - bins) / slope, 0)
    return build.cast(weights, dtype_of(output_datatype))
