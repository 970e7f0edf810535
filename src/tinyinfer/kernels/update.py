"""The kernel that writes an `Update`'s rows. It binds the old contents only as its result."""

from __future__ import annotations

from tinyinfer.ir.dims import element_count, expr_of
from tinyinfer.ir.expr import ceil_div
from tinyinfer.ir.graph import Node
from tinyinfer.kernels.kernel import Group, Kernel
from tinyinfer.kernels.shader import Shader

_THREADS = 128


def generate(group: Group, anchor: Node, axis: int) -> Kernel:
    data, rows, at = anchor.inputs[:3]
    shader, tasks = Shader(group), expr_of(rows.size)
    shader.element_loader("rows", rows)
    shader.element_loader("start_of", at)
    shader.interface.output.by_element = True
    return shader.kernel(
        "update",
        "update",
        "",
        _THREADS,
        ceil_div(tasks, _THREADS),
        0,
        tasks=tasks,
        item=tasks if at.size == 1 else expr_of(element_count(rows.shape[1:])),
        length=expr_of(rows.shape[axis]),
        room=expr_of(data.shape[axis]),
        width=expr_of(element_count(data.shape[axis + 1 :])),
    )
