"""Matrix products and convolutions: chooses a method and a tiling, and generates its kernels."""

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
from tinyinfer.kernels import elementwise, patch_conv, winograd
from tinyinfer.kernels.body import Index
from tinyinfer.kernels.kernel import Choose, Group, Kernel, V, Variant, chosen
from tinyinfer.kernels.patch_conv import PatchTiling
from tinyinfer.kernels.products import Product, as_product
from tinyinfer.kernels.shader import Axis, Locate, Shader
from tinyinfer.kernels.tiling_choice import estimate, ranked
from tinyinfer.kernels.tilings import AnyTiling, MatrixTiling, Tiling, VectorTiling
from tinyinfer.plan import Target

_TEMPLATES = {Tiling: "matmul", VectorTiling: "matvec", MatrixTiling: "matrix_matmul"}
# Of the direct convolution's estimate. Winograd takes four kernels, more memory and a little accuracy, so it
# must win clearly. To refit, see at which ratio `tinyinfer tune` starts to prefer it.
_MAX_WINOGRAD_TIME_RATIO = 0.9
_MAX_LARGE_WINOGRAD_TIME_RATIO = 0.6  # where its values fill half a binding, so that memory may be short
_WINOGRAD_TILINGS = 4  # those of its product that tuning tries


@dataclass(frozen=True)
class Winograd:
    tiling: Tiling

    def __str__(self) -> str:
        return f"Winograd, {self.tiling}"


def variants(group: Group, anchor: Node, target: Target) -> Sequence[AnyTiling | PatchTiling | Winograd]:
    """The likely fastest first."""
    direct = as_product(anchor).problem
    tilings = ranked(direct, target, group.half)
    if isinstance(tilings[0], VectorTiling):
        return tilings
    direct_us = estimate(tilings[0], direct, target)
    if group.half and target.multiplies_halves:
        times = patch_conv.estimates(anchor, target)
        patches = sorted(times, key=times.__getitem__)
        return _merged(tilings, patches, bool(patches) and times[patches[0]] < direct_us)
    if not (stages := winograd.stages_of(anchor)):
        return tilings
    inner = as_product(stages.product).problem
    inner_tilings = [tiling for tiling in ranked(inner, target, False) if isinstance(tiling, Tiling)]
    winograd_us = estimate(inner_tilings[0], inner, target) + winograd.estimate(inner, target)
    is_large = winograd.elements(inner) * FLOAT32.itemsize > target.max_binding_bytes // 2
    wins = (
        winograd_us < (_MAX_LARGE_WINOGRAD_TIME_RATIO if is_large else _MAX_WINOGRAD_TIME_RATIO) * direct_us
    )
    return _merged(tilings, [*map(Winograd, inner_tilings[:_WINOGRAD_TILINGS])], wins)


def _merged(tilings: Sequence[AnyTiling], others: Sequence[V], others_win: bool) -> list[AnyTiling | V]:
    """Tuning tries only the first few, so the best of each kind comes early."""
    if others_win:
        return [others[0], tilings[0], *others[1:], *tilings[1:]]
    return [tilings[0], *others[:1], *tilings[1:], *others[1:]]


def in_one_dispatch(site: str, variants: Sequence[Variant]) -> int:
    """Chooses the likely fastest of the variants that need no second kernel."""
    single = (not isinstance(v, Winograd) and getattr(v, "splits", 1) == 1 for v in variants)
    return next((number for number, is_single in enumerate(single) if is_single), 0)


def generate(group: Group, anchor: Node, target: Target, choose: Choose) -> list[Kernel]:
    variant = chosen(group, variants(group, anchor, target), choose)
    if isinstance(variant, PatchTiling):
        return [patch_conv.generate(group, anchor, variant, has_residual(group))]
    if not isinstance(variant, Winograd):
        return _kernels(group, variant, target)
    stages = winograd.stages_of(anchor)
    assert stages
    kernels = winograd.generate(group, stages, lambda inner: _kernels(inner, variant.tiling, target))
    if kernels[-1].bindings <= target.max_storage_bindings:
        return kernels
    # The last also binds the products, which leaves too few bindings for this epilogue.
    return _kernels(group, ranked(as_product(anchor).problem, target, group.half)[0], target)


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

    operands = {
        "a": (product.a, [batch, row, k], product.in_a),
        "b": (product.b, [batch, k, column], product.in_b),
    }
    in_halves = [name for name, (node, *_) in operands.items() if shader.group.moves_halves(node)]
    for name, operand in operands.items():
        if isinstance(tiling, MatrixTiling) and tiling.unit.bits == 16:
            shader.half_loader(f"load_{name}", *operand)
        elif isinstance(tiling, Tiling) and name in in_halves:
            shader.half_loader(f"load_{name}", *operand, lanes=4)
        else:
            shader.loader(f"load_{name}", *operand, skip=not isinstance(tiling, VectorTiling))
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
        in_halves=in_halves,
        weights=(),
        row_tiles=row_tiles,
        column_tiles=column_tiles,
    )
