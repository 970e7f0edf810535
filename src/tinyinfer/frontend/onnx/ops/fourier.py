"""Fourier transforms, as matrix products.

Models take a bin's phase: they divide its imaginary part by its real part, and branch on their signs. So a
bin that is real in exact arithmetic gets an imaginary part of +0, and not whatever rounding leaves.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from tinyinfer.errors import LimitError, ModelError, UnsupportedError
from tinyinfer.frontend.onnx.ops.operands import ints, scalar
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build, ops
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import Node, apply, constant, elementwise
from tinyinfer.ir.types import FLOAT32, FLOAT64, Array
from tinyinfer.nn.coordinates import stack, unstack, with_trailing_axes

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
    if gives_real:
        y = build.slice_axis(
            _transform(_both_sides(_fitted(signal, half), length), 1, length), x.rank - 1, 0, 1
        )
    else:
        signal, sign = _fitted(signal, length), 1 if inverse else -1
        y = _spectrum(signal, partial(_transform, signal, sign), onesided)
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
    weighted = frames if window is None else frames * with_trailing_axes(build.cast(window, FLOAT32), 1)
    if window is not None and window.key and x.shape[-1] == 1:
        first_bins = partial(_transform_without_level, frames, value_of(window))
    else:
        first_bins = partial(_transform, weighted, -1)
    return build.cast(_spectrum(weighted, first_bins, onesided), signal.dtype)


def _spectrum(x: Node, first_bins: Callable[[int], Node], onesided: int) -> Node:
    """The transform of `x`, with the symmetries that it has in exact arithmetic."""
    length = int(x.shape[-2])
    half = length // 2 + 1
    if onesided:
        y = first_bins(half)
    else:
        y = _both_sides(first_bins(half), length) if x.shape[-1] == 1 else first_bins(length)
    is_imaginary = constant(np.array([False, True]))
    return build.where(elementwise("and", _real_bins(x, int(y.shape[-2])), is_imaginary), 0, y)


def _real_bins(x: Node, bins: int) -> Node:
    """All bins of a signal that is its own mirrored conjugate, as the first frame after reflection padding
    is. Of any other real signal, those at frequency zero and at Nyquist's."""
    axis, length = x.rank - 2, int(x.shape[-2])
    mirrored = build.concat([build.slice_axis(x, axis, 0, 1), _reversed(x, length - 1)], axis)
    is_symmetric = build.reduce("min", elementwise("equal", x, _conjugate(mirrored)), [axis, axis + 1])
    at_ends = constant(2 * np.arange(bins)[:, None] % length == 0)
    if x.shape[-1] == 2:
        is_real = build.reduce("min", elementwise("equal", build.slice_axis(x, axis + 1, 1, 1), 0), [axis])
        at_ends = elementwise("and", at_ends, is_real)
    return elementwise("or", is_symmetric, at_ends)


def _both_sides(half: Node, length: int) -> Node:
    """The other half of a real signal's spectrum is the mirrored conjugate of the first."""
    return build.concat([half, _conjugate(_reversed(half, (length - 1) // 2))], half.rank - 2)


def _reversed(x: Node, last: int) -> Node:
    """The elements from `last` down to 1."""
    return build.slice_axis(x, x.rank - 2, last, last, -1)


def _conjugate(x: Node) -> Node:
    return x * constant(np.array([1, -1]), FLOAT32) if x.shape[-1] == 2 else x


def _transform_without_level(frames: Node, window: Array, bins: int) -> Node:
    """Of real frames times a window. Each frame's level is taken out, and its share added from float64.

    A frame that is nearly flat has bins far below the rounding of its level. Summed with it, they would be
    noise, and often exactly 0 + 0i, whose phase a model computes as NaN.
    """
    window = np.broadcast_to(window.astype(FLOAT64), int(frames.shape[-2]))
    shares = window**2 / (np.sum(window**2) or 1)  # this mean leaves the least to be rounded
    level = build.reduce("add", frames * constant(shares[:, None], FLOAT32), [frames.rank - 2])
    rest = _transform((frames - level) * constant(window[:, None], FLOAT32), -1, bins)
    flat = np.fft.fft(window)[:bins]
    return rest + level * constant(np.stack([flat.real, flat.imag], -1), FLOAT32)


def _fitted(signal: Node, length: int) -> Node:
    """Cut short, or filled up with zeros."""
    axis, kept = signal.rank - 2, min(int(signal.shape[-2]), length)
    return build.pad_axis(build.slice_axis(signal, axis, 0, kept), axis, 0, length - kept)


def _transform(x: Node, sign: int, bins: int) -> Node:
    """[..., length, 1 or 2] to the first `bins` of its transform, [..., bins, 2]."""
    outer, length, parts = x.shape[:-2], int(x.shape[-2]), int(x.shape[-1])
    if parts not in (1, 2) or length < 1:
        raise ModelError(f"{x.type} is neither a real nor a complex signal")
    require_short(length)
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


def require_short(length: int) -> None:
    if length > _MAX_LENGTH:
        raise LimitError(f"it asks for a length of {length:,}, and the limit is {_MAX_LENGTH:,}")


def _turns(rows: int, columns: int, period: int, sign: int) -> tuple[Array, Array]:
    """The cosine and the sine of `row * column / period` turns. Rounding makes their zeros exact."""
    angles = np.arange(period) * (sign * 2 * np.pi / period)
    steps = np.outer(np.arange(rows), np.arange(columns)) % period
    return np.cos(angles).round(12).astype(FLOAT32)[steps], np.sin(angles).round(12).astype(FLOAT32)[steps]
