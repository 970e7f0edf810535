"""Running sums, sorting, searching, scattering and suppression. Their threads work on single elements."""

from __future__ import annotations

from typing import Any

from tinyinfer.ir import ops
from tinyinfer.ir.dims import element_count, expr_of, exprs_of
from tinyinfer.ir.expr import Integer, ceil_div
from tinyinfer.ir.graph import Node, elementwise, placeholder
from tinyinfer.ir.types import INT32
from tinyinfer.kernels import elementwise as maps
from tinyinfer.kernels import sampling, scalars, selection
from tinyinfer.kernels.kernel import Group, Kernel, typical
from tinyinfer.kernels.shader import Shader
from tinyinfer.plan import Target

OPS = (ops.Scan, ops.Argsort, ops.TopK, ops.Search, ops.Scatter, ops.Suppress, ops.Sample)
_THREADS = 128


def generate(group: Group, anchor: Node, target: Target) -> list[Kernel]:
    *_, last = kernels = _kernels(group, anchor)
    if last.bindings <= target.max_storage_bindings:
        return kernels
    # The last pass also binds the result of the one before, which leaves too few bindings for this epilogue.
    stored = group.storing(anchor)
    return [*_kernels(Group(anchor, anchor, stored), anchor), maps.generate(Group(group.root, None, stored))]


def _kernels(group: Group, anchor: Node) -> list[Kernel]:
    size, operands = expr_of(anchor.size), anchor.inputs
    match anchor.op:
        case ops.Scan(function):
            rows, length = _rows_and_length(anchor)
            combined = scalars.combined(function, anchor.dtype)
            return [_kernel("scan", group, rows, {"given": operands[0]}, length=length, combined=combined)]
        case ops.Search():
            named = dict(zip(("sorted", "wanted"), operands, strict=True))
            less = scalars.call("less", operands[0].dtype, ["a", "b"])
            return [_kernel("search", group, size, named, length=expr_of(operands[0].size), less=less)]
        case ops.Scatter(function):
            named = dict(zip(("data", "rows", "updates", "order"), operands, strict=True))
            count, width = exprs_of(operands[2].shape)
            combined = scalars.combined(function, anchor.dtype) if function else ""
            return [_kernel("scatter", group, size, named, count=count, width=width, combined=combined)]
        case ops.Argsort(descending):
            return _merge_passes(group, anchor, descending)
        case ops.TopK():
            return selection.generate(group, anchor)
        case ops.Sample():
            return sampling.generate(group, anchor)
    return _suppression(group, anchor)


def _merge_passes(group: Group, anchor: Node, descending: bool) -> list[Kernel]:
    """A merge sort. Each pass doubles the length of the sorted runs."""
    (keys,), length = anchor.inputs, anchor.shape[-1]
    # A symbolic length gets the passes for the longest in its class, so that it needs no plans of its own.
    passes = 1 if isinstance(length, int) else typical(length).bit_length()
    while length > 1 << passes:
        passes += 1
    earlier = [placeholder(f"order {n}", INT32, anchor.shape) for n in range(passes - 1)]
    stored = group.storing(*earlier)
    groups = [*(Group(order, order, stored) for order in earlier), Group(group.root, anchor, stored)]
    a, b = "ba" if descending else "ab"
    before = scalars.call("less", keys.dtype, [a, b]) if keys.dtype.kind != "f" else f"sorts_before({a}, {b})"
    kernels, size = [], expr_of(anchor.size)
    for number, step in enumerate(groups):
        named = {"keys": keys, "order": earlier[number - 1]} if number else {"keys": keys}
        kernels.append(
            _kernel("merge", step, size, named, run=1 << number, length=expr_of(length), before=before)
        )
    return kernels


def _suppression(group: Group, anchor: Node) -> list[Kernel]:
    """The kernel reads its own result as it goes, so the epilogue runs in a second kernel."""
    states = placeholder("states", INT32, anchor.shape)
    stored = group.storing(states)
    rows, length = _rows_and_length(anchor)
    named = dict(zip(("boxes", "candidates", "most", "threshold"), anchor.inputs, strict=True))
    return [
        _kernel("suppress", Group(states, states, stored), rows * _THREADS, named, length=length),
        maps.generate(Group(group.root, None, stored, {anchor: elementwise("equal", states, 1)})),
    ]


def _kernel(name: str, group: Group, tasks: Integer, operands: dict[str, Node], **values: Any) -> Kernel:
    """Each operand becomes a function of its name, from a flat position to the element there."""
    shader = Shader(group)
    for function, operand in operands.items():
        shader.element_loader(function, operand)
    shader.element_epilogue()
    scalar = scalars.scalar_type(next(iter(operands.values())).dtype)
    workgroups, flops = ceil_div(tasks, _THREADS), expr_of(group.root.size)
    return shader.kernel(name, name, "", _THREADS, workgroups, flops, tasks=tasks, scalar=scalar, **values)


def _rows_and_length(node: Node) -> tuple[Integer, Integer]:
    return expr_of(element_count(node.shape[:-1])), expr_of(node.shape[-1])
