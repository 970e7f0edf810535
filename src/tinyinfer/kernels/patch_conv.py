"""Convolution on matrix units from a staged patch of the image, which is read once and not once a tap."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tinyinfer.ir import ops
from tinyinfer.ir.dims import expr_of, exprs_of
from tinyinfer.ir.expr import Integer, ceil_div
from tinyinfer.ir.graph import Node
from tinyinfer.kernels.body import Index
from tinyinfer.kernels.estimates import Costs, Load, fits, microseconds
from tinyinfer.kernels.kernel import Group, Kernel, typical
from tinyinfer.kernels.products import as_product
from tinyinfer.kernels.shader import ANYWHERE, Axis, Shader
from tinyinfer.kernels.tilings import SubgroupTiling
from tinyinfer.plan import Target

# Lines of pixels, and fragments of filters: those of a workgroup, and then of a subgroup.
_SHAPES = ((16, 4, 4, 2), (8, 4, 2, 2), (32, 2, 4, 2), (8, 2, 2, 2), (16, 1, 4, 1))
_COSTS = Costs(
    multiply_add_us=4e-7,
    operand_read_us=0,
    fetch_us=8.3e-5,
    store_us=3.9e-5,
    step_latency_us=0.05,
    store_latency_us=0.04,
)


@dataclass(frozen=True)
class PatchTiling(SubgroupTiling):
    """Its rows are lines of pixels, each as long as a fragment, and its depth counts channels."""

    window: tuple[int, int]

    @property
    def threads(self) -> int:
        return self.down * self.across * self.unit.threads

    @property
    def taps(self) -> int:
        return self.window[0] * self.window[1]

    @property
    def patch_rows(self) -> int:
        return self.rows + self.window[0] - 1

    @property
    def patch_width(self) -> int:
        return self.unit.side + self.window[1] - 1

    @property
    def a_stride(self) -> int:
        return self.depth // 8 | 1

    @property
    def b_stride(self) -> int:
        return self.own_columns // 8 | 1

    @property
    def panel_octets(self) -> int:
        weights, sums = self.taps * self.depth * self.b_stride, self.down * self.unit.side * self.sum_stride
        return self.padded(max(weights, sums))

    @property
    def workgroup_bytes(self) -> int:
        return 16 * (self.patch_rows * self.patch_width * self.a_stride + self.across * self.panel_octets)

    def __str__(self) -> str:
        share = f"{self.own_rows}x{self.own_columns} a matrix unit"
        return f"patch, {self.rows}x{self.unit.side}x{self.columns}x{self.depth}, {share}"


def estimates(conv: Node, target: Target) -> dict[PatchTiling, float]:
    """The microseconds of each tiling that suits `conv`, if any does."""
    unit = target.matrix_unit
    if not (unit and target.multiplies_halves and isinstance(conv.op, ops.Conv)):
        return {}
    if [(window.stride, window.dilation) for window in conv.op.windows] != [(1, 1)] * 2:
        return {}
    window, side = (conv.op.windows[0].size, conv.op.windows[1].size), unit.side
    tilings = [
        PatchTiling(unit, rows, columns * side, side, own_rows, own_columns * side, window)
        for rows, columns, own_rows, own_columns in _SHAPES
    ]
    return {
        tiling: microseconds(_load(tiling, conv, conv.op.groups), _COSTS, target)
        for tiling in tilings
        if tiling.taps > 1 and fits(tiling, target)
    }


def _load(tiling: PatchTiling, conv: Node, groups: int) -> Load:
    items, height, width = map(typical, conv.shape[:3])
    channels, filters = map(typical, conv.inputs[1].shape[-2:])
    sides = ((height, tiling.rows), (width, tiling.unit.side), (filters / groups, tiling.columns))
    sums = tiling.rows * tiling.unit.side * tiling.columns
    return Load(
        workgroups=items * groups * math.prod(math.ceil(length / tile) for length, tile in sides),
        threads=tiling.threads,
        workgroup_bytes=tiling.workgroup_bytes,
        steps=math.ceil(channels / tiling.depth),
        multiply_adds=sums * tiling.taps * tiling.depth,
        operand_reads=0,
        fetches=tiling.depth * (tiling.patch_rows * tiling.patch_width + tiling.taps * tiling.columns),
        sums=sums,
    )


def generate(group: Group, conv: Node, tiling: PatchTiling, has_residual: bool) -> Kernel:
    assert isinstance(conv.op, ops.Conv)
    image, weight = conv.inputs
    (items, height, width, _), groups = exprs_of(conv.shape), conv.op.groups
    channels, filters = expr_of(weight.shape[-2]), expr_of(weight.shape[-1] // groups)

    def in_image(item: Integer, batch: Integer, y: Integer, x: Integer, k: Integer) -> Index:
        return (item, y, x, batch * channels + k)

    def in_weight(batch: Integer, tap: Integer, k: Integer, column: Integer) -> Index:
        return (tap // tiling.window[1], tap % tiling.window[1], k, batch * filters + column)

    def in_result(item: Integer, batch: Integer, y: Integer, x: Integer, column: Integer) -> Index:
        return (item, y, x, batch * filters + column)

    item, batch, column = Axis("item", items), Axis("batch", groups), Axis("quad", filters, tiling.columns)
    k = Axis("k", channels, tiling.depth, filled=True, block=tiling.depth)
    sides = zip("yx", exprs_of(image.shape[1:3]), strict=True)
    space = [Axis(name, length, ANYWHERE, filled=True) for name, length in sides]
    shader = Shader(group)
    shader.half_loader("load_a", image, [item, batch, *space, k], in_image)
    shader.half_loader("load_b", weight, [batch, Axis("tap", tiling.taps), k, column], in_weight)
    y, x = Axis("y", height, tiling.rows), Axis("x", width, tiling.unit.side)
    shader.epilogue([item, batch, y, x, column], in_result)
    grid = {
        "column_tiles": ceil_div(filters, column.tile),
        "x_tiles": ceil_div(width, x.tile),
        "y_tiles": ceil_div(height, y.tile),
    }
    return shader.kernel(
        "matrix_conv",
        "conv",
        tiling,
        tiling.threads,
        items * groups * grid["column_tiles"] * grid["x_tiles"] * grid["y_tiles"],
        as_product(conv).flops,
        steps=ceil_div(channels, tiling.depth),
        before=[expr_of(window.before) for window in conv.op.windows],
        has_residual=has_residual,
        groups=groups,
        **grid,
    )
