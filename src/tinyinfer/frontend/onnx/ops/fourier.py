"""Fourier transforms, as matrix products, and the mel filter bank."""

import math

import numpy as np

from tinyinfer.errors import LimitError, ModelError, UnsupportedError
from tinyinfer.frontend.onnx.ops.operands import dtype_of, ints, scalar
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import Node, apply, constant
from tinyinfer.ir.types import FLOAT32, Array
from tinyinfer.nn.coordinates import positions, stack, unstack, with_trailing_axes

_MAX_DIRECT = 1024  # a longer transform is made of shorter ones, if its length has factors
_MAX_LENGTH = 1 << 24  # tables of this length are made on the host
_MAX_PRIME = 2048  # the matrix of a direct transform takes 16 bytes times its length squared


@operator("DFT")
def dft(
    x: Node,
    dft_length: Node | None = None,
    axis: Node | int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Node:
    along = (-2 if opset >= 20 else 1) if axis is None else int(scalar(axis))
    along = build.normal_axis(along, x.rank)
    if along == x.rank - 1:
        raise ModelError("the last axis holds real and imaginary parts, and cannot be transformed")
    signal, gives_real = build.move_axis(build.cast(x, FLOAT32), along, -2), inverse and onesided
    given = int(signal.shape[-2])
    length = (2 * given - 2 if gives_real else given) if dft_length is None else ints(dft_length)[0]
    half = length // 2 + 1
    if gives_real:  # the other half of a real signal's spectrum is the mirrored conjugate of this one
        signal = _fitted(signal, half)
        mirrored = build.slice_axis(signal, x.rank - 2, length - half, length - half, -1)
        signal = build.concat([signal, mirrored * constant(np.array([1, -1]), FLOAT32)], x.rank - 2)
    bins = half if onesided and not inverse else length
    y = _transform(_fitted(signal, length), 1 if inverse else -1, bins)
    y = build.slice_axis(y, x.rank - 1, 0, 1) if gives_real else y
    return build.move_axis(build.cast(y / length if inverse else y, x.dtype), -2, along)


@operator("STFT")
def stft(
    signal: Node,
    frame_step: Node,
    window: Node | None = None,
    frame_length: Node | None = None,
    *,
    onesided: int = 1,
) -> Node:
    if frame_length is None:
        length = int(signal.shape[1] if window is None else window.size)
    else:
        length = ints(frame_length)[0]
    x = build.cast(with_trailing_axes(signal, 1) if signal.rank == 2 else signal, FLOAT32)
    frames = apply(ops.Windows((ops.Window(length, ints(frame_step)[0]),)), x)
    frames = frames if window is None else frames * with_trailing_axes(build.cast(window, FLOAT32), 1)
    return build.cast(_transform(frames, -1, length // 2 + 1 if onesided else length), signal.dtype)


def _fitted(signal: Node, length: int) -> Node:
    """Cut short, or filled up with zeros."""
    axis, kept = signal.rank - 2, min(int(signal.shape[-2]), length)
    return build.pad_axis(build.slice_axis(signal, axis, 0, kept), axis, 0, length - kept)


def _transform(x: Node, sign: int, bins: int) -> Node:
    """[..., length, 1 or 2] to the first `bins` of its transform, [..., bins, 2]."""
    outer, length, parts = x.shape[:-2], int(x.shape[-2]), int(x.shape[-1])
    if parts not in (1, 2) or length < 1:
        raise ModelError(f"{x.type} is neither a real nor a complex signal")
    _require_short(length)
    rows = max(factor for factor in range(1, math.isqrt(length) + 1) if length % factor == 0)
    if length <= _MAX_DIRECT or rows == 1:
        if length > _MAX_PRIME:
            raise UnsupportedError(
                f"a length with the prime factor {length} is not supported, past {_MAX_PRIME}"
            )
        cos, sin = _turns(length, bins, length, sign)
        matrix = np.stack([np.stack([cos, sin], -1), np.stack([-sin, cos], -1)][:parts], 1)
        signals = build.with_rank(build.reshape(x, (*outer, length * parts)), max(len(outer) + 1, 2))
        y = build.matmul(signals, constant(matrix.reshape(length * parts, bins * 2)))
        return build.reshape(y, (*outer, bins, 2))
    # Cooley and Tukey: with the signal as a matrix, transform its columns, turn each element, then its rows.
    columns = length // rows
    by_column = build.move_axis(build.reshape(x, (*outer, rows, columns, parts)), -3, -2)
    real, imaginary = unstack(_transform(by_column, sign, rows), -1)
    along, across = map(constant, _turns(columns, rows, length, sign))
    turned = stack([real * along - imaginary * across, real * across + imaginary * along])
    y = build.move_axis(_transform(build.move_axis(turned, -3, -2), sign, columns), -3, -2)
    return build.slice_axis(build.reshape(y, (*outer, length, 2)), len(outer), 0, bins)


def _require_short(length: int) -> None:
    if length > _MAX_LENGTH:
        raise LimitError(f"it asks for a length of {length:,}, and the limit is {_MAX_LENGTH:,}")


def _turns(rows: int, columns: int, period: int, sign: int) -> tuple[Array, Array]:
    """The cosine and the sine of `row * column / period` turns. Rounding makes their zeros exact."""
    angles = np.arange(period) * (sign * 2 * np.pi / period)
    steps = np.outer(np.arange(rows), np.arange(columns)) % period
    return np.cos(angles).round(12).astype(FLOAT32)[steps], np.sin(angles).round(12).astype(FLOAT32)[steps]


@operator("MelWeightMatrix")
def mel_weight_matrix(
    bands: Node, dft_length: Node, sample_rate: Node, lowest: Node, highest: Node, *, output_datatype: int = 1
) -> Node:
    (count,), (length,) = ints(bands), ints(dft_length)
    _require_short(count)
    # Mels are proportional to log(1 + hertz / 700), and the bands' edges are evenly spaced in them.
    first, last = (math.log1p(scalar(hertz) / 700) for hertz in (lowest, highest))
    mels = np.linspace(first, last, count + 2, endpoint=False)
    edges = (length + 1) * 700 * np.expm1(mels) // scalar(sample_rate)
    left, peak, right = (constant(edges[start : start + count], FLOAT32) for start in range(3))
    bins = positions(length // 2 + 1, 1, FLOAT32)
    slope = build.maximum(build.where(bins < peak, peak - left, right - peak), 1)
    weights = build.maximum(1 - build.maximum(bins - peak, peak - bins) / slope, 0)
    return build.cast(weights, dtype_of(output_datatype))
