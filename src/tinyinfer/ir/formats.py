"""The formats of packed weights, and what their bytes mean. `kernels/wgsl/formats.wgsl` decodes the same.

A matrix has a row for each output. A row is cut into *blocks* of weights that share their scales. A file
stores block after block. Few blocks are a multiple of 16 bytes long, so a packed row stores *planes*: one
field of all its blocks, and then the next. Kernels decode a *group* of 32 weights at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tinyinfer.ir.types import FLOAT16, FLOAT32, Array

GROUP = 32
ROW_ALIGNMENT = 16  # bytes, which a kernel loads at once
# The weights that IQ4's sixteen codes stand for.
IQ4_LEVELS = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)


@dataclass(frozen=True)
class Format:
    name: str
    decoder: str  # names a function here and a macro in WGSL
    block: int  # weights
    fields: tuple[tuple[str, int, int], ...]  # a plane's name, its start in a file's block, and its bytes
    zero: int = 0  # the integer that stands for a weight of 0, apart from any offset

    @property
    def block_bytes(self) -> int:
        return sum(size for _, _, size in self.fields)

    @property
    def sizes(self) -> dict[str, int]:
        return {name: size for name, _, size in self.fields}

    @property
    def is_integer(self) -> bool:
        return self.decoder not in ("f32", "f16", "bf16")

    def blocks(self, columns: int) -> int:
        return -(-columns // self.block)

    def row_bytes(self, columns: int) -> int:
        size = self.blocks(columns) * self.block_bytes
        return size + -size % ROW_ALIGNMENT

    def starts(self, columns: int) -> dict[str, int]:
        """The byte at which each plane lies in a packed row."""
        starts, at = {}, 0
        for name, size in self.sizes.items():
            starts[name], at = at, at + size * self.blocks(columns)
        return starts

    def decode(self, rows: Array, columns: int) -> Array:
        """The float32 weights of packed rows."""
        data, blocks = np.ascontiguousarray(rows).view(np.uint8), self.blocks(columns)
        planes = {
            name: data[:, start : start + size * blocks].reshape(len(data) * blocks, size)
            for (name, start), size in zip(self.starts(columns).items(), self.sizes.values(), strict=True)
        }
        return _DECODERS[self.decoder](self, planes).reshape(len(data), -1)[:, :columns]


def uniform(bits: int, block: int, float_bytes: int, has_offsets: bool) -> Format:
    """ONNX's MatMulNBits: 4 or 8 bits for a weight, and a scale and perhaps an offset for a block."""
    size = block * bits // 8
    fields = (("q", 0, size), ("scale", size, float_bytes), ("offset", size + float_bytes, float_bytes))
    zero = 8 if bits == 4 and not has_offsets else 0
    return Format(f"INT{bits}", "uniform", block, fields if has_offsets else fields[:2], zero)


GGUF_FORMATS = {
    format.name: format
    for format in (
        Format("F32", "f32", 32, (("q", 0, 128),)),
        Format("F16", "f16", 32, (("q", 0, 64),)),
        Format("BF16", "bf16", 32, (("q", 0, 64),)),
        Format("Q8_0", "uniform", 32, (("q", 2, 32), ("scale", 0, 2))),
        Format("Q4_0", "uniform", 32, (("q", 2, 16), ("scale", 0, 2)), zero=8),
        Format("Q4_1", "uniform", 32, (("q", 4, 16), ("scale", 0, 2), ("offset", 2, 2))),
        Format("Q5_0", "uniform", 32, (("q", 6, 16), ("high", 2, 4), ("scale", 0, 2)), zero=16),
        Format("Q5_1", "uniform", 32, (("q", 8, 16), ("high", 4, 4), ("scale", 0, 2), ("offset", 2, 2))),
        Format("Q2_K", "q2_k", 256, (("q", 0, 80), ("scale", 80, 4))),
        Format("Q3_K", "q3_k", 256, (("q", 0, 96), ("factors", 96, 12), ("scale", 108, 2)), zero=4),
        Format("Q4_K", "q4_k", 256, (("q", 0, 144),)),
        Format("Q5_K", "q4_k", 256, (("q", 0, 176),)),
        Format("Q6_K", "q6_k", 256, (("q", 0, 208), ("scale", 208, 2)), zero=32),
        Format("IQ4_NL", "iq4", 32, (("q", 2, 16), ("scale", 0, 2))),
        Format("IQ4_XS", "iq4", 256, (("q", 8, 128), ("factors", 4, 4), ("high", 2, 2), ("scale", 0, 2))),
    )
}

_Planes: TypeAlias = dict[str, Array]  # each is uint8 [blocks, bytes]


def _floats(data: Array) -> Array:
    """[blocks, 1], of float16 or float32."""
    return np.ascontiguousarray(data).view(FLOAT16 if data.shape[1] == 2 else FLOAT32).astype(FLOAT32)


def _fields(data: Array, bits: int, run: int) -> Array:
    """[blocks, fields]: the lowest `bits` of a run of bytes, then their next, and then the next run's."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    return np.reshape((data.reshape(len(data), -1, 1, run) >> shifts) & (2**bits - 1), (len(data), -1))


def _scaled(q: Array, scales: Array, offsets: Array | None = None, zero: int = 0) -> Array:
    """Each of a block's `scales` serves an equal share of it."""
    weights = (q.reshape(*scales.shape, -1).astype(FLOAT32) - zero) * scales[..., None]
    return np.asarray(weights if offsets is None else weights + offsets[..., None])


def _uniform(format: Format, planes: _Planes) -> Array:
    q = planes["q"].view(np.int8) if format.sizes["q"] == format.block else _fields(planes["q"], 4, 16)
    if "high" in planes:
        q = q | _fields(planes["high"], 1, 1) << 4
    offsets = _floats(planes["offset"]) if "offset" in planes else None
    return _scaled(q, _floats(planes["scale"]), offsets, format.zero)


def _q2_k(format: Format, planes: _Planes) -> Array:
    factors, q = planes["q"][:, :16], _fields(planes["q"][:, 16:], 2, 32)
    scale, minimum = _floats(planes["scale"][:, :2]), _floats(planes["scale"][:, 2:])
    return _scaled(q, scale * (factors & 15), -minimum * (factors >> 4))


def _q3_k(format: Format, planes: _Planes) -> Array:
    q = _fields(planes["q"][:, 32:], 2, 32) | _fields(planes["q"][:, :32], 1, 32) << 2
    factors = _fields(planes["factors"][:, :8], 4, 8) | _fields(planes["factors"][:, 8:], 2, 4) << 4
    return _scaled(q, _floats(planes["scale"]) * (factors.view(np.int8) - 32), zero=format.zero)


def _q4_k(format: Format, planes: _Planes) -> Array:
    """Q5_K has 32 more bytes, with a fifth bit for each weight."""
    data = planes["q"]
    q = _fields(data[:, -128:], 4, 32)
    if data.shape[1] > 144:
        q |= _fields(data[:, 16:48], 1, 32) << 4
    scales, minima, rest = data[:, 4:8], data[:, 8:12], data[:, 12:16]
    scales = np.hstack([scales & 63, rest & 15 | scales >> 6 << 4])
    minima = np.hstack([minima & 63, rest >> 4 | minima >> 6 << 4])
    return _scaled(q, _floats(data[:, :2]) * scales, -_floats(data[:, 2:4]) * minima)


def _q6_k(format: Format, planes: _Planes) -> Array:
    data = planes["q"]
    q = _fields(data[:, :128], 4, 64) | _fields(data[:, 128:192], 2, 32) << 4
    return _scaled(q, _floats(planes["scale"]) * data[:, 192:].view(np.int8), zero=format.zero)


def _iq4(format: Format, planes: _Planes) -> Array:
    scales = _floats(planes["scale"])
    if "factors" in planes:
        factors = _fields(planes["factors"], 4, 1) | _fields(planes["high"], 2, 1) << 4
        scales = scales * (factors.view(np.int8) - 32)
    return _scaled(np.array(IQ4_LEVELS, np.int8)[_fields(planes["q"], 4, 16)], scales)


_DECODERS: dict[str, Callable[[Format, _Planes], Array]] = {
    "f32": lambda _, planes: planes["q"].view(FLOAT32),
    "f16": lambda _, planes: planes["q"].view(FLOAT16).astype(FLOAT32),
    "bf16": lambda _, planes: (planes["q"].view(np.uint16).astype(np.uint32) << 16).view(FLOAT32),
    "uniform": _uniform,
    "q2_k": _q2_k,
    "q3_k": _q3_k,
    "q4_k": _q4_k,
    "q6_k": _q6_k,
    "iq4": _iq4,
}
