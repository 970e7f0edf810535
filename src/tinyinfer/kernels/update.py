"""The kernel that writes an `Update`'s rows. It binds the old contents only as its result."""

from __future__ import annotations

from tinyinfer.ir.dims import element_count, expr_of, exprs_of
from tinyinfer.ir.expr import ceil_div, split, unravel
from tinyinfer.ir.graph import Node
from tinyinfer.kernels import scalars
from tinyinfer.kernels.kernel import Group, Kernel
from tinyinfer.kernels.shader import Axis, Shader

_THREADS = 128


def generate(group: Group, anchor: Node, axis: int) -> Kernel:
    data, rows, at = anchor.inputs[:3]
    shader, width = Shader(group), expr_of(element_count(data.shape[axis + 1 :]))
    by_quad = split(width, 4)[1] == 0 and not scalars.is_wide(data.dtype)
    lanes, size = 4 if by_quad else 1, expr_of(rows.size)
    if by_quad:
        shader.loader("rows", rows, [Axis("quad", size)], lambda at: unravel(at, exprs_of(rows.shape)))
    else:
        shader.element_loader("rows", rows)
    shader.element_loader("start_of", at)
    shader.interface.output.by_quad, shader.interface.output.by_element = by_quad, not by_quad
    tasks, is_scattered = size // lanes, axis == 0 and at.size != 1
    return shader.kernel(
        "update",
        "update",
        "",
        _THREADS,
        ceil_div(tasks, _THREADS),
        0,
        tasks=tasks,
        item=tasks if at.size == 1 else expr_of(element_count(rows.shape[1:])) // lanes,
        length=1 if is_scattered else expr_of(rows.shape[axis]),
        room=expr_of(data.shape[axis]),
        width=width // lanes,
        has_outer_axes=axis > 0,
        put="put_quad" if by_quad else "put",
    )
