"""Operators that rearrange a tensor."""

from collections.abc import Sequence
from typing import Literal

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.operands import Ints, axes_of, dims
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.dims import Dim, ceil_div, element_count, show_shape
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import broadcast_shapes


@operator("Reshape")
def reshape(x: Node, shape: Node, *, allowzero: int = 0) -> Node:
    wanted = [x.shape[axis] if dim == 0 and not allowzero else dim for axis, dim in enumerate(dims(shape))]
    if -1 in wanted:
        others = element_count(dim for dim in wanted if dim != -1)
        if wanted.count(-1) > 1 or others == 0 or x.size % others != 0:
            raise ModelError(f"cannot reshape {x.type} to {show_shape(wanted)}")
        wanted[wanted.index(-1)] = x.size // others
    return build.reshape(x, wanted)


@operator("Flatten")
def flatten(x: Node, *, axis: int = 1) -> Node:
    axis = axis if axis == x.rank else build.normal_axis(axis, x.rank)
    return build.reshape(x, (element_count(x.shape[:axis]), element_count(x.shape[axis:])))


@operator("Squeeze")
def squeeze(x: Node, axes: Ints | None = None) -> Node:
    if axes is None:
        return build.reshape(x, [dim for dim in x.shape if dim != 1])
    dropped = axes_of(axes, x.rank)
    return build.reshape(x, [dim for axis, dim in enumerate(x.shape) if axis not in dropped])


@operator("Unsqueeze")
def unsqueeze(x: Node, axes: Ints) -> Node:
    shape = list(x.shape)
    for axis in sorted(axes_of(axes, x.rank + len(dims(axes)))):
        shape.insert(axis, 1)
    return build.reshape(x, shape)


@operator("Transpose")
def transpose(x: Node, *, perm: Sequence[int] | None = None) -> Node:
    return build.transpose(x, reversed(range(x.rank)) if perm is None else perm)


@operator("Expand")
def expand(x: Node, shape: Node) -> Node:
    return build.broadcast(x, broadcast_shapes(x.shape, tuple(dims(shape))))


@operator("Tile")
def tile(x: Node, repeats: Node) -> Node:
    pairs = list(zip(dims(repeats), x.shape, strict=True))
    spread = build.reshape(x, [dim for _, length in pairs for dim in (1, length)])
    copies = build.broadcast(spread, [dim for pair in pairs for dim in pair])
    return build.reshape(copies, [count * length for count, length in pairs])


@operator("Concat")
def concat(first: Node, *others: Node, axis: int) -> Node:
    return build.concat([first, *others], build.normal_axis(axis, first.rank))


@operator("Split", max_outputs=None)
def split(
    x: Node, split: Ints | None = None, *, axis: int = 0, num_outputs: int | None = None, outputs: int
) -> list[Node]:
    axis = build.normal_axis(axis, x.rank)
    total, count = x.shape[axis], num_outputs or outputs
    most = ceil_div(total, count)
    lengths = [*[most] * (count - 1), total - most * (count - 1)] if split is None else dims(split)
    if sum(lengths) != total or len(lengths) < outputs:
        raise ModelError(
            f"cannot split axis {axis} of {x.type} into {outputs} parts of {show_shape(lengths)}"
        )
    parts = []
    start: Dim = 0
    for length in lengths:
        parts.append(build.slice_axis(x, axis, start, length))
        start += length
    return parts


@operator("DepthToSpace")
def depth_to_space(x: Node, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Node:
    batch, channels, height, width = x.shape
    channels, block = channels // blocksize**2, (blocksize, blocksize)
    if mode == "DCR":
        x = build.transpose(build.reshape(x, (batch, *block, channels, height, width)), (0, 3, 4, 1, 5, 2))
    else:
        x = build.transpose(build.reshape(x, (batch, channels, *block, height, width)), (0, 1, 4, 2, 5, 3))
    return build.reshape(x, (batch, channels, height * blocksize, width * blocksize))


@operator("SpaceToDepth")
def space_to_depth(x: Node, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Node:
    batch, channels, height, width = x.shape
    height, width = height // blocksize, width // blocksize
    blocks = build.reshape(x, (batch, channels, height, blocksize, width, blocksize))
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return build.reshape(build.transpose(blocks, order), (batch, channels * blocksize**2, height, width))
