"""Moves a convolution ahead of the nearest-neighbour upsampling that it reads.

Neighbouring taps then fall on one pixel, and their weights can be added. Each *phase* of the result, such as
the even rows and odd columns, is a smaller convolution of the small image: 2x2 in place of 3x3 where the size
is doubled, which is 2.25 times less work. One convolution with more filters makes all phases, and a view
interleaves them.
"""

from __future__ import annotations

import functools
import math

from tinyinfer.compiler.options import CompileOptions
from tinyinfer.compiler.rewriting import Rewriter
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import ceil_div, is_static, same_shape
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import FLOAT16
from tinyinfer.kernels import Group, matmul
from tinyinfer.kernels.storage import Stored

_MAX_WORK_RATIO = 0.7  # to the convolution of the large image
_MAX_PHASES = 16  # the weights grow with them


def convolve_before_upsampling(node: Node, rewriter: Rewriter, options: CompileOptions) -> Node | None:
    if not isinstance(node.op, ops.Conv) or node.op.groups != 1 or not node.inputs[1].key:
        return None
    (image, weight), given = node.inputs, node.op.windows
    if any((w.stride, w.dilation) != (1, 1) or not is_static((w.before, w.after)) for w in given):
        return None
    image, factors = _before_upsampling(image)
    if any((window.size - 1) % factor for factor, window in zip(factors, given, strict=True)):
        return None  # some phases would have fewer taps, and a zero weight makes a NaN of an infinite pixel
    taps = [(window.size - 1) // factor + 1 for factor, window in zip(factors, given, strict=True)]
    if math.prod(taps) > _MAX_WORK_RATIO * math.prod(w.size for w in given):
        return None
    if math.prod(factors) > _MAX_PHASES or _gains_more_by_winograd(node, options):
        return None

    windows, starts, rank = [], [], len(given)
    for axis, (window, factor, count) in enumerate(zip(given, factors, taps, strict=True)):
        starts.append(start := -int(window.before) % factor)  # so that phase 0's window begins with a pixel
        before, positions = (start + window.before) // factor, ceil_div(start + node.shape[axis + 1], factor)
        after = max(positions + count - 1 - before - image.shape[axis + 1], 0)
        windows.append(ops.Window(count, 1, 1, before, after))
        weight = _by_phase(weight, 2 * axis, factor, count)
    # [tap, phase, ..., channel, filter] becomes [tap, ..., channel, (phase, ..., filter)].
    weight = build.transpose(weight, (*range(0, 2 * rank + 1, 2), *range(1, 2 * rank + 2, 2)))
    y = build.conv(image, build.flatten_from(weight, rank + 1), windows)

    (batch, *space), filters = y.shape[:-1], node.shape[-1]
    interleaved = [axis for place in range(1, rank + 1) for axis in (place, place + rank)]
    y = build.transpose(build.reshape(y, (batch, *space, *factors, filters)), (0, *interleaved, 2 * rank + 1))
    y = build.reshape(y, (batch, *(n * factor for n, factor in zip(space, factors, strict=True)), filters))
    for axis, start in enumerate(starts, 1):
        y = build.slice_axis(y, axis, start, node.shape[axis])
    return y


def _gains_more_by_winograd(conv: Node, options: CompileOptions) -> bool:
    """Winograd's algorithm takes a quarter of the products, but only of a 3x3 window."""
    group = Group(conv, conv, Stored({}, {}), half=options.half or conv.dtype == FLOAT16)
    return isinstance(matmul.variants(group, conv, options.target)[0], matmul.Winograd)


def _before_upsampling(image: Node) -> tuple[Node, list[int]]:
    """A smaller image, and how often `image` repeats each of its pixels along each axis of space."""
    factors = [1] * (image.rank - 2)
    while isinstance(image.op, ops.Reshape) and isinstance((copies := image.inputs[0]).op, ops.Broadcast):
        source = copies.inputs[0]
        for axis in range(1, image.rank - 1) if copies.rank == image.rank + 1 else ():
            before, after = image.shape[:axis], image.shape[axis + 1 :]
            length, factor = copies.shape[axis : axis + 2]
            is_repeated = same_shape(copies.shape, (*before, length, factor, *after))
            if is_repeated and same_shape(source.shape, (*before, length, 1, *after)) and is_static([factor]):
                image = build.reshape(source, (*before, length, *after))
                factors[axis - 1] *= int(factor)
                break
        else:
            break
    return image, factors


def _by_phase(weight: Node, axis: int, factor: int, taps: int) -> Node:
    """`axis` becomes two: the new taps, and the phases. Each weight is the sum of those on one pixel."""
    size, before, after = int(weight.shape[axis]), weight.shape[:axis], weight.shape[axis + 1 :]
    each = [build.slice_axis(weight, axis, tap, 1) for tap in range(size)]
    sums = []
    for tap in range(taps):
        for phase in range(factor):
            on_pixel = [x for old, x in enumerate(each) if (phase + old) // factor == tap]
            sums.append(functools.reduce(Node.__add__, on_pixel))
    return build.reshape(build.concat(sums, axis), (*before, taps, factor, *after))
