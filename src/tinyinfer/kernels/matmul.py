"""Matrix products and convolutions, on register tiles."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tinyinfer.ir import build
from tinyinfer.ir.dims import exprs_of, hint
from tinyinfer.ir.expr import ceil_div
from tinyinfer.ir.graph import Node, placeholder, topological
from tinyinfer.ir.types import FLOAT32
from tinyinfer.kernels import elementwise, winograd
from tinyinfer.kernels.body import Index
from tinyinfer.kernels.kernel import Choose, Group, Kernel, Variant, chosen
from tinyinfer.kernels.products import Product, as_product
from tinyinfer.kernels.shader import Axis, Locate, Shader
from tinyinfer.kernels.tiling_choice import estimate, ranked
from tinyinfer.kernels.tilings import AnyTiling, MatrixTiling, Tiling, VectorTiling
from tinyinfer.plan import Target

_TEMPLATES = {Tiling: "matmul", VectorTiling: "matvec", MatrixTiling: "matrix_matmul"}
# Of the direct convolution's estimate. Winograd takes four kernels, more memory and a little accuracy, so it
# must win clearly. To refit, see at which ratio `tinyinfer tune` starts to prefer it.
_MAX_WINOGRAD_TIME_RATIO = 0.62
_WINOGRAD_RUNNERS_UP = 3  # further tilings of its product that tuning tries


@dataclass(frozen=True)
class Winograd:
    tiling: Tiling

    def __str__(self) -> str:
        return f"Winograd, {self.tiling}"


def variants(group: Group, anchor: Node, target: Target) -> list[AnyTiling | Winograd]:
    """The likely fastest first."""
    direct = as_product(anchor).problem
    tilings = ranked(direct, target, group.half)
    if group.half or not (stages := winograd.stages_of(anchor)):
        return [*tilings]
    inner = as_product(stages.product).problem
    best, *others = (t for t in ranked(inner, target, False) if isinstance(t, Tiling))
    fastest = next(tiling for tiling in tilings if not isinstance(tiling, VectorTiling))
    with_winograd = estimate(best, inner, target) + winograd.estimate(inner, target)
    if with_winograd < _MAX_WINOGRAD_TIME_RATIO * estimate(fastest, direct, target):
        return [Winograd(best), tilings[0], *map(Winograd, others[:_WINOGRAD_RUNNERS_UP]), *tilings[1:]]
    return [tilings[0], Winograd(best), *tilings[1:]]


def in_one_dispatch(site: str, variants: Sequence[Variant]) -> int:
    """Chooses the likely fastest of the variants that need no second kernel."""
    single = (not isinstance(v, Winograd) and getattr(v, "splits", 1) == 1 for v in variants)
    return next((number for number, is_single in enumerate(single) if is_single), 0)


def generate(group: Group, anchor: Node, target: Target, choose: Choose) -> list[Kernel]:
    variant = chosen(group, variants(group, anchor, target), choose)
    if not isinstance(variant, Winograd):
        return _kernels(group, variant, target)
    stages = winograd.stages_of(anchor)
    assert stages
    return winograd.generate(group, stages, lambda inner: _kernels(inner, variant.tiling, target))


def _kernels(group: Group, tiling: AnyTiling, target: Target) -> list[Kernel]:
    assert group.anchor
    product = as_product(group.anchor)

    def of_group(own: Group, in_result: Locate) -> Kernel:
        return multiply(Shader(own), product, tiling, target, in_result)

    return in_splits(group, product.name, tiling.splits, product.in_result, of_group)


def in_splits(
    group: Group, name: str, splits: int, in_result: Locate, multiply: Callable[[Group, Locate], Kernel]
) -> list[Kernel]:
    """`multiply` is given the group to write, and a `Locate` that takes a split and then a place."""
    anchor = group.anchor
    assert anchor
    if splits == 1:
        return [multiply(group, lambda split, *place: in_result(*place))]
    # Each split leaves its part of the sum in memory. Adding the parts takes the epilogue with it.
    parts = placeholder("parts", FLOAT32, (splits, *anchor.shape))
    stored = group.storing(parts)
    each = (build.reshape(build.slice_axis(parts, 0, split, 1), anchor.shape) for split in range(splits))
    total = functools.reduce(operator.add, each)
    partial = Group(parts, parts, stored)
    return [
        multiply(partial, lambda split, *place: (split, *in_result(*place))),
        elementwise.generate(Group(group.root, None, stored, {anchor: total}), f"{name}_sum"),
    ]


def has_residual(group: Group) -> bool:
    """Whether the epilogue reads a tensor as large as the result. Unlike a bias, that misses the cache."""

    nodes = topological([group.root], stop=lambda node: node is group.anchor or group.loads(node))
    return any(group.loads(node) and hint(node.size) >= hint(group.root.size) for node in nodes)


def multiply(
    shader: Shader, product: Product, tiling: AnyTiling, target: Target, in_result: Callable[..., Index]
) -> Kernel:
    batches, rows, columns, depth = exprs_of((product.batches, product.rows, product.columns, product.depth))
    batch, row = Axis("batch", batches), Axis("row", rows, tiling.rows)
    column = Axis("quad", columns, tiling.columns)
    k = Axis("k", depth, tiling.depth * tiling.splits, filled=True, block=tiling.depth)

    load = (
        shader.half_loader
        if isinstance(tiling, MatrixTiling) and tiling.unit.bits == 16
        else functools.partial(shader.loader, skip=not isinstance(tiling, VectorTiling))
    )
    load("load_a", product.a, [batch, row, k], product.in_a)
    load("load_b", product.b, [batch, k, column], product.in_b)
    shader.epilogue([Axis("split", tiling.splits), batch, row, column], in_result)
    row_tiles, column_tiles = ceil_div(rows, row.tile), ceil_div(columns, column.tile)
    return shader.kernel(
        _TEMPLATES[type(tiling)],
        product.name,
        tiling,
        tiling.threads,
        batches * tiling.splits * row_tiles * column_tiles,
        product.flops,
        steps=ceil_div(depth, k.tile),
        subgroup=target.subgroup,
        unrolls=target.unrolls,
        has_residual=has_residual(shader.group),
        weights=(),
        row_tiles=row_tiles,
        column_tiles=column_tiles,
    )
