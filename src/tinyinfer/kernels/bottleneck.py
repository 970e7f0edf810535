"""Two products of a few rows with a narrow layer between them, as in squeeze-and-excitation, in one kernel.

Each would take less time than its dispatch does. So every workgroup computes the whole narrow layer of its
row for itself, keeps that in workgroup memory, and goes on to its share of the second product's columns.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, expr_of, is_static, same_shape
from tinyinfer.ir.graph import Node, topological
from tinyinfer.ir.types import DType
from tinyinfer.kernels.interface import Binding, Interface
from tinyinfer.kernels.kernel import Choose, Group, Kernel, chosen, typical
from tinyinfer.kernels.products import Product, as_product
from tinyinfer.kernels.shader import Axis, Shader
from tinyinfer.plan import Target

_MAX_WEIGHTS_PER_THREAD = 112  # of the first product; more would take longer than a second dispatch
_MAX_HIDDEN = 256
_MIN_NARROWING = 2
_MAX_SECOND_SLICES = 40


@dataclass(frozen=True)
class Slices:
    """For each product, how many threads share the sum for one quad of its columns."""

    first: int
    second: int
    threads: int

    def __str__(self) -> str:
        return f"{self.first} and {self.second} slices, {self.threads} threads"


def suits(first: Node, second: Node, target: Target) -> bool:
    """`second` must read `first` row by row."""
    if not all(isinstance(x.op, ops.MatMul | ops.Conv) for x in (first, second)):
        return False
    if isinstance(second.op, ops.Conv) and any(repr(w) != repr(ops.Window(1)) for w in second.op.windows):
        return False
    narrow, wide = as_product(first), as_product(second)
    sizes = (narrow.depth, narrow.columns, wide.depth, wide.columns)
    if not is_static(sizes) or not same_shape((narrow.batches, wide.batches, narrow.rows), (1, 1, wide.rows)):
        return False
    return (
        narrow.columns <= wide.depth <= _MAX_HIDDEN
        and _MIN_NARROWING * wide.depth <= min(narrow.depth, wide.columns)
        and narrow.depth * narrow.columns <= _MAX_WEIGHTS_PER_THREAD * _max_threads(target)
        and typical(narrow.rows) <= target.cores // 2
    )


def first_product(group: Group) -> Node | None:
    """The product that `group` computes on the way to its anchor, if there is one."""
    assert group.anchor
    computed = (x for x in topological(group.anchor.inputs[:1], stop=group.loads) if not group.loads(x))
    return next((x for x in computed if isinstance(x.op, ops.MatMul | ops.Conv)), None)


def variants(narrow: Product, wide: Product, target: Target) -> list[Slices]:
    quads, max_threads, found = _quads(narrow.columns), _max_threads(target), []
    # Each workgroup repeats the first product, so there should be no more of them than cores.
    min_tile = -(-_quads(wide.columns) // (target.cores // typical(wide.rows)))
    for threads in (max_threads, max_threads // 2):
        first = max(min(threads // quads, _quads(narrow.depth)), 1)
        second = max(min(_quads(wide.depth), _MAX_SECOND_SLICES, threads // min_tile), 1)
        found.append(Slices(first, second, max(first * quads, min(threads, max(min_tile, 32) * second))))
    return list(dict.fromkeys(found))


def _max_threads(target: Target) -> int:
    """Each needs many registers, so this takes three quarters of a limit above WebGPU's default."""
    return max(3 * target.max_workgroup_threads // 4, Target.max_workgroup_threads)


class _SharedInterface(Interface):
    """`hidden` is read from workgroup memory."""

    def __init__(self, output_dtype: DType, hidden: Node) -> None:
        super().__init__(output_dtype)
        self._hidden = hidden

    def input(self, node: Node, dtype: DType) -> Binding:
        return Binding("hidden", dtype) if node is self._hidden else super().input(node, dtype)


def generate(group: Group, first: Node, second: Node, target: Target, choose: Choose) -> Kernel:
    narrow, wide = as_product(first), as_product(second)
    slices = chosen(group, variants(narrow, wide, target), choose)
    shader = Shader(replace(group, stored=group.storing(first)))
    shader.interface = _SharedInterface(group.stored[group.root], first)
    batch, row = Axis("batch", 1), Axis("row", expr_of(wide.rows))
    for name, product in (("first", narrow), ("second", wide)):
        depth, columns = expr_of(product.depth), Axis("quad", expr_of(product.columns))
        shader.loader(f"{name}_a", product.a, [batch, row, Axis("step", depth, filled=True)], product.in_a)
        shader.loader(f"{name}_b", product.b, [batch, Axis("k", depth, 4, True, 4), columns], product.in_b)
    shader.epilogue([batch, row, columns], wide.in_result)
    tile = min(slices.threads // slices.second, _quads(wide.columns))
    tiles = -(-_quads(wide.columns) // tile)
    return shader.kernel(
        "bottleneck",
        "bottleneck",
        slices,
        slices.threads,
        row.extent * tiles,
        narrow.flops + wide.flops,
        hidden=int(narrow.columns),
        first_steps=_quads(narrow.depth),
        second_steps=_quads(wide.depth),
        result_quads=_quads(wide.columns),
        tile=tile,
        tiles=tiles,
    )


def _quads(length: Dim) -> int:
    return -(-int(length) // 4)
