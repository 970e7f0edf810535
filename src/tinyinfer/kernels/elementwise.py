"""The kernel for a group with no anchor: elementwise work, copies, gathers, pads and concats."""

from __future__ import annotations

from tinyinfer.ir.dims import expr_of, exprs_of, hint
from tinyinfer.ir.expr import ceil_div, unravel
from tinyinfer.kernels.kernel import Group, Kernel
from tinyinfer.kernels.shader import Axis, Shader

_THREADS = 128
_MIN_PAIRED_SIZE = 1 << 20  # elements. From here on a thread takes two quads, to keep more loads in flight.


def generate(group: Group, name: str = "map") -> Kernel:
    shader, size, shape = Shader(group), expr_of(group.root.size), exprs_of(group.root.shape)
    turns = 2 if hint(group.root.size) >= _MIN_PAIRED_SIZE else 1
    shader.epilogue(
        [Axis("quad", size, 4 * _THREADS * turns if turns > 1 else 1)], lambda at: unravel(at, shape)
    )
    quads = ceil_div(size, 4)
    return shader.kernel(
        "map", name, "", _THREADS, ceil_div(quads, _THREADS * turns), size, quads=quads, turns=turns
    )
