"""Convolution in which each filter sees one channel. With no sum over channels, it is no matrix product."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tinyinfer.ir import ops
from tinyinfer.ir.dims import expr_of, exprs_of
from tinyinfer.ir.expr import Integer, ceil_div
from tinyinfer.ir.graph import Node
from tinyinfer.kernels.body import Index
from tinyinfer.kernels.kernel import BUSY_THREADS_PER_CORE, Choose, Group, Kernel, chosen, typical
from tinyinfer.kernels.shader import ANYWHERE, Axis, Shader
from tinyinfer.plan import Target

_THREADS = 128
_WIDTHS = (4, 2, 1)
_MAX_TAPS = 256  # they are unrolled
_MIN_ROLLED_ROWS = 5  # a window of this many rows or more is faster if they are not unrolled


@dataclass(frozen=True)
class Strip:
    width: int  # neighbouring results that one thread makes, so that they share their loads

    def __str__(self) -> str:
        return f"{self.width} wide"


def suits(conv: Node) -> bool:
    assert isinstance(conv.op, ops.Conv)
    windows, one_channel_each = conv.op.windows, conv.inputs[1].shape[-2] == 1
    return one_channel_each and len(windows) <= 2 and math.prod(w.size for w in windows) <= _MAX_TAPS


def variants(conv: Node, target: Target) -> list[Strip]:
    # The widest strip that still leaves enough threads to keep every core busy. A thread makes quads.
    max_width = max(typical(conv.size) // (4 * BUSY_THREADS_PER_CORE * target.cores), 1)
    return [Strip(width) for width in sorted(_WIDTHS, key=lambda width: width > max_width)]


def generate(group: Group, conv: Node, target: Target, choose: Choose) -> Kernel:
    assert isinstance(conv.op, ops.Conv)
    strip = chosen(group, variants(conv, target), choose)
    image, weight = conv.inputs
    is_flat = len(conv.op.windows) == 1  # one dimension is two with a height of 1
    down, across = (ops.Window(1), *conv.op.windows)[-2:]
    batch, *_, filters = exprs_of(conv.shape)
    in_height, in_width = (1, *exprs_of(image.shape[1:-1]))[-2:]
    height, width = (1, *exprs_of(conv.shape[1:-1]))[-2:]
    filters_per_channel = filters // conv.op.groups

    def pixel(item: Integer, y: Integer, x: Integer, channel: Integer) -> Index:
        return (item, x, channel) if is_flat else (item, y, x, channel)

    def in_image(item: Integer, y: Integer, x: Integer, filter: Integer) -> Index:
        return pixel(item, y, x, filter // filters_per_channel)

    shader, items, quads = Shader(group), Axis("item", batch), Axis("quad", filters)
    space = [Axis("y", in_height, ANYWHERE, filled=True), Axis("x", in_width, ANYWHERE, filled=True)]
    shader.loader("load_pixel", image, [items, *space, quads], in_image)
    taps = [Axis("y", down.size), Axis("x", across.size), quads]
    shader.loader("load_weight", weight, taps, lambda y, x, filter: (y, x, 0, filter))
    shader.epilogue([items, Axis("y", height), Axis("x", width, strip.width), quads], pixel)

    grid = {"quads": ceil_div(filters, 4), "strips": ceil_div(width, strip.width), "height": height}
    tasks = batch * grid["quads"] * grid["strips"] * height
    columns = {
        out * across.stride + tap * across.dilation
        for out in range(strip.width)
        for tap in range(across.size)
    }
    return shader.kernel(
        "depthwise",
        "depthwise_conv",
        strip,
        _THREADS,
        ceil_div(tasks, _THREADS),
        2 * expr_of(conv.size) * down.size * across.size,
        tasks=tasks,
        is_rolled=down.size >= _MIN_ROLLED_ROWS,
        down=down,
        across=across,
        top=expr_of(down.before),
        left=expr_of(across.before),
        columns=sorted(columns),
        **grid,
    )
