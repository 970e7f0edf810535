"""Winograd's 3x3 convolution, which makes a 4x4 square of results with 36 products in place of 144.

Squares of the image, and the filters, are changed to a basis in which convolving is multiplying. The 36
matrix products are done there, and the results are changed back. The filters are changed anew in each run:
that is quick, and keeping them so would take four times their memory.

A NaN or an infinity would spoil its whole square, so a square with a result that is not finite is done again
by the plain sum.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, ceil_div, element_count, expr_of, exprs_of
from tinyinfer.ir.expr import Integer, unravel
from tinyinfer.ir.expr import ceil_div as ceil_div_expr
from tinyinfer.ir.graph import Node, apply, placeholder
from tinyinfer.ir.types import FLOAT32, Array
from tinyinfer.kernels.body import Index
from tinyinfer.kernels.kernel import Group, Kernel
from tinyinfer.kernels.shader import Axis, Locate, Shader
from tinyinfer.kernels.tiling_choice import Problem
from tinyinfer.plan import Target

_MADE, _TAPS, _SIDE = 4, 3, 6  # the sides of a square of results, of a filter, and of a square of the image
# Where the polynomials are evaluated, besides infinity. These round less than the usual 0, ±1, ±2.
_POINTS = (0, 1, -1, 0.5, -2)
_THREADS = 64
_MAX_CHANNELS = 1536  # Mesa's software driver ends a thread's loops after 65,535 turns; see the plain sum
# From an H100. To refit, draw a line through the profiled times of `winograd_*` kernels over their elements.
_LAUNCH_US = 3.7  # the dispatch and the latency of one change of basis
_ELEMENT_US = 3e-4  # of one core, for an element in Winograd's basis; memory bandwidth sets it


@dataclass(frozen=True)
class Stages:
    """What lies in memory between the kernels: the operands of `product`, and itself."""

    conv: Node
    product: Node
    grid: tuple[Dim, ...]  # of squares: batch, down, across


def stages_of(conv: Node) -> Stages | None:
    """None unless `conv` is a plain 3x3 convolution."""
    if not isinstance(conv.op, ops.Conv) or conv.op.groups != 1:
        return None
    if [(window.size, window.stride, window.dilation) for window in conv.op.windows] != [(_TAPS, 1, 1)] * 2:
        return None
    (batch, height, width, filters), channels = conv.shape, conv.inputs[0].shape[-1]
    if channels > _MAX_CHANNELS:
        return None
    grid = (batch, ceil_div(height, _MADE), ceil_div(width, _MADE))
    squares = placeholder("squares", FLOAT32, (_SIDE**2, element_count(grid), channels))
    weights = placeholder("filters", FLOAT32, (_SIDE**2, channels, filters))
    return Stages(conv, apply(ops.MatMul(), squares, weights), grid)


def elements(product: Problem) -> int:
    """Those in Winograd's basis: of the image, the results and the filters."""
    return product.batches * (
        product.rows * (product.depth + product.columns) + product.depth * product.columns
    )


def estimate(product: Problem, target: Target) -> float:
    """Microseconds for the three changes of basis, to be added to `tiling_choice.estimate`."""
    moving = elements(product) * _ELEMENT_US * target.memory_cost / target.cores
    return 3 * _LAUNCH_US * target.dispatch_cost + moving


def generate(group: Group, stages: Stages, multiply: Callable[[Group], list[Kernel]]) -> list[Kernel]:
    conv, product, grid = stages.conv, stages.product, exprs_of(stages.grid)
    assert isinstance(conv.op, ops.Conv)
    (image, weight), (squares, filters) = conv.inputs, product.inputs
    stored = group.storing(squares, filters, product)
    from_image, from_filters, back = _matrices()

    padded_windows = tuple(
        ops.Window(_SIDE, _MADE, 1, window.before, count * _MADE + _TAPS - 1 - length - window.before)
        for window, count, length in zip(conv.op.windows, stages.grid[1:], image.shape[1:3], strict=True)
    )
    windows = Node(op := ops.Windows(padded_windows), (image,), op.infer(image.type))

    def in_basis(square: Integer, y: Integer, x: Integer, channel: Integer) -> Index:
        return (y * _SIDE + x, square, channel)

    def in_image(square: Integer, *within: Integer) -> Index:
        return (*unravel(square, grid), *within)

    def in_result(square: Integer, y: Integer, x: Integer, channel: Integer) -> Index:
        item, down, across = unravel(square, grid)
        return (item, down * _MADE + y, across * _MADE + x, channel)

    def in_weight(channel: Integer, y: Integer, x: Integer, filter: Integer) -> Index:
        return (y, x, channel, filter)

    def making(node: Node) -> Shader:
        return Shader(Group(node, node, stored))

    last, channels = Shader(Group(group.root, conv, stored)), expr_of(image.shape[-1])
    pixels = [Axis("square", expr_of(squares.shape[1])), Axis("y", _SIDE), Axis("x", _SIDE)]
    last.loader("load_pixel", windows, [*pixels, Axis("quad", channels, filled=True)], in_image)
    taps = [Axis("channel", channels, 4, filled=True), Axis("y", _TAPS), Axis("x", _TAPS)]
    last.loader("load_weight", weight, [*taps, Axis("quad", expr_of(conv.shape[-1]))], in_weight)
    return [
        _change("filters", making(filters), filters, from_filters, weight, in_weight, in_basis),
        _change("image", making(squares), squares, from_image, windows, in_image, in_basis),
        *multiply(Group(product, product, stored)),
        _change("results", last, product, back, product, in_basis, in_result, ceil_div_expr(channels, 4)),
    ]


def _change(
    name: str,
    shader: Shader,
    changed: Node,
    matrix: Array,
    source: Node,
    in_source: Locate,
    in_result: Locate,
    pixel_quads: Integer | None = None,
) -> Kernel:
    """The kernel for one change of basis. `changed` is its side that lies in Winograd's basis.

    With `pixel_quads`, `shader` has the loaders for the plain sum.
    """
    (_, squares, channels), (made, given) = exprs_of(changed.shape), matrix.shape

    def axes(side: int) -> Sequence[Axis]:
        return [Axis("square", squares), Axis("y", side), Axis("x", side), Axis("quad", channels)]

    quads = ceil_div_expr(channels, 4)
    shader.loader("load", source, axes(given), in_source)
    shader.epilogue(axes(made), in_result, ragged=True)
    terms = [[(at, float(np.float32(factor))) for at, factor in enumerate(row) if factor] for row in matrix]
    return shader.kernel(
        "winograd",
        f"winograd_{name}",
        "",
        _THREADS,
        ceil_div_expr(squares * quads, _THREADS),
        expr_of(2 * sum(map(len, terms)) * (made + given)) * squares * channels,
        terms=terms,
        given=given,
        squares=squares,
        quads=quads,
        pixel_quads=pixel_quads,
    )


@cache
def _matrices() -> tuple[Array, Array, Array]:
    """The changes of basis for the image, the filters and the results, by Toom and Cook's construction."""

    def evaluation(coefficients: int) -> Array:
        return np.vstack([np.vander(_POINTS, coefficients, increasing=True), np.eye(coefficients)[-1]])

    return np.linalg.inv(evaluation(_SIDE)).T.round(12), evaluation(_TAPS), evaluation(_MADE).T
