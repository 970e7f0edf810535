"""MatMulNBits, the product with weights that are quantised by block."""

from typing import Literal

import numpy as np

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.linear import matmul
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build, formats
from tinyinfer.ir.dims import ceil_div
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.ir.types import FLOAT32
from tinyinfer.nn import packed
from tinyinfer.nn.coordinates import positions

# Matrix units decode in half precision, which holds the weights if their largest scale lies between these.
_MIN_SCALE, _MAX_SCALE = 2.0**-14, 128.0


@operator("com.microsoft.MatMulNBits")
def matmul_n_bits(
    a: Node,
    b: Node,
    scales: Node,
    zero_points: Node | None = None,
    g_idx: None = None,
    bias: Node | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,  # it allows less accuracy, and does not ask for it
    bits: Literal[2, 4, 8] = 4,
    weight_prepacked: Literal[0] = 0,
) -> Node:
    """The weights stay packed in memory, and the product's kernel unpacks what it loads."""
    if b.size == 0:  # a projection that is left out
        y = build.full((*a.shape[:-1], N), 0, a.dtype)
        return y if bias is None else y + bias
    if a.rank == 0 or a.shape[-1] != K:
        raise ModelError(f"K is {K}, so it cannot multiply {a.type}")
    if b.dtype != np.uint8 or scales.dtype.kind != "f":
        raise ModelError(f"its weights must be uint8 and its scales floats, not {b.dtype} and {scales.dtype}")
    blocks = int(ceil_div(K, block_size))
    b, scales = (build.reshape(x, (N, x.size // N)) for x in (b, scales))
    zeros = zero_points and build.reshape(zero_points, (N, zero_points.size // N))
    if zeros and zeros.dtype.kind != "f":
        zeros = build.slice_axis(_turned(unpacked(_turned(zeros), bits)), 1, 0, blocks)
    has_one_for_each_block = all(x.shape[1] == blocks for x in (scales, zeros) if x)
    if b.shape[1] != blocks * block_size * bits // 8 or not has_one_for_each_block:
        raise ModelError(
            f"its weights, scales or zero points do not make {N} rows of {blocks} blocks of {block_size}"
        )
    is_fixed = all(x.key for x in (b, scales, zeros) if x)
    if is_fixed and bits > 2 and block_size % formats.GROUP == 0 and _fits_half(scales):
        weight = _in_a_format(b, scales, zeros, K, block_size, bits)
        y = packed.linear(a, weight)
    else:
        y = matmul(a, build.slice_axis(_spelled_out(b, scales, zeros, block_size, bits), 0, 0, K))
    return y if bias is None else y + bias


def unpacked(x: Node, bits: int) -> Node:
    """Each row of bytes as several rows of their fields, the lowest first."""
    (rows, columns), fields = x.shape, 8 // bits
    if fields == 1:
        return x
    shifts = positions(fields, 1, x.dtype) * bits
    shifted = elementwise("shift_right", build.reshape(x, (rows, 1, columns)), shifts)
    return build.reshape(elementwise("and", shifted, (1 << bits) - 1), (rows * fields, columns))


def _turned(x: Node) -> Node:
    return build.transpose(x, (1, 0))


def _fits_half(scales: Node) -> bool:
    return bool(_MIN_SCALE <= np.abs(value_of(scales)).max() <= _MAX_SCALE)


def _in_a_format(
    b: Node, scales: Node, zeros: Node | None, columns: int, block: int, bits: int
) -> packed.Packed:
    outputs, blocks = scales.shape
    if bits == 8:
        codes = elementwise("xor", b, 128)  # signed
    else:  # ONNX puts neighbours in a byte, and the format puts weights that are 16 apart
        halves = build.reshape(b, (outputs, blocks * block // formats.GROUP, 2, 8, 1))
        low, high = (build.slice_axis(halves, 2, at, 1) for at in range(2))
        even = elementwise("and", low, 15) + elementwise("shift_left", high, 4)
        odd = elementwise("shift_right", low, 4) + elementwise("and", high, 240)
        codes = build.reshape(build.concat([even, odd], 4), b.shape)
    floats = [scales]
    if zeros:
        scales = build.cast(scales, FLOAT32)
        floats = [scales, (128 * (bits == 8) - build.cast(zeros, FLOAT32)) * scales]
    format = formats.uniform(bits, block, scales.dtype.itemsize, has_offsets=zeros is not None)
    return packed.from_planes(format, columns, [codes, *floats])


def _spelled_out(b: Node, scales: Node, zeros: Node | None, block: int, bits: int) -> Node:
    """[inputs, outputs], in primitives that the loader of an ordinary product computes."""
    outputs, blocks = scales.shape

    def by_block(x: Node) -> Node:
        return build.reshape(_turned(x), (blocks, 1, outputs))

    steps = build.cast(unpacked(build.resident(_turned(b)), bits), scales.dtype)
    zero = build.cast(build.resident(by_block(zeros)), scales.dtype) if zeros else 1 << bits - 1
    scaled = (build.reshape(steps, (blocks, block, outputs)) - zero) * by_block(scales)
    return build.reshape(scaled, (blocks * block, outputs))
