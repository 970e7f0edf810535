"""Rotary position embedding."""

from __future__ import annotations

from tinyinfer.ir import build
from tinyinfer.ir.graph import Node
from tinyinfer.nn.coordinates import positions


def rotate(x: Node, cos: Node, sin: Node, at: Node | None = None, *, interleaved: bool = False) -> Node:
    """Turns pairs of elements in each head of `x`, which is [batch, head, position, width].

    `cos` and `sin` are [batch, position, pairs], or tables [rows, pairs] with the rows to take `at`
    [batch, position]. The batch may be 1 in either. Only the first 2 * pairs elements are turned. A pair is
    two neighbours if `interleaved`, and else one from each half of those.
    """
    if at is not None:
        cos, sin = build.gather(cos, at, 0), build.gather(sin, at, 0)
    (*outer, width), count = x.shape, int(cos.shape[-1])
    # The two members of each pair get an axis of their own: (a, b) becomes (a, b) cos + (b, a) (-sin, sin).
    axis, pairs, angles = (4, (count, 2), (count, 1)) if interleaved else (3, (2, count), (1, count))
    cos, sin = (build.reshape(table, (table.shape[0], 1, table.shape[1], *angles)) for table in (cos, sin))
    paired = build.reshape(build.slice_axis(x, 3, 0, 2 * count), (*outer, *pairs))
    swapped, signs = build.slice_axis(paired, axis, 1, 2, -1), positions(2, 4 - axis, x.dtype) * 2 - 1
    turned = build.reshape(paired * cos + swapped * signs * sin, (*outer, 2 * count))
    return build.concat([turned, build.slice_axis(x, 3, 2 * count, width - 2 * count)], 3)
