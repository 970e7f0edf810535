"""What a product's kernel computes on the way to its left factor, though it then does so more than once."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from tinyinfer.compiler.options import CompileOptions
from tinyinfer.ir import ops
from tinyinfer.ir.dims import exprs_of, hint, same_shape
from tinyinfer.ir.graph import Graph, Node
from tinyinfer.ir.types import FLOAT16
from tinyinfer.kernels import bottleneck
from tinyinfer.plan import Target

_MAX_SCALINGS = 4  # nodes
_BREAK_EVEN_FILTERS = 64  # with so many, the slower loader costs as much as storing the image once more
_MULTIPLY_ADDS_PER_DISPATCH = 1 << 19  # on one core, the slower loader adds a dispatch's time to so many
_CHEAP = frozenset(map(ops.Elementwise, ("add", "sub", "mul", "max", "min")))


class Bottleneck(NamedTuple):
    root: Node  # of the second product's kernel
    between: list[Node]  # from that product's factor back to the root of the first one's


def channel_scalings(
    graph: Graph, work: Sequence[Node], roots: Set[Node], options: CompileOptions
) -> Iterator[Node]:
    """Scales, shifts and clamps by channel between a stored value and the one 1x1 convolution that reads
    them. Its loader repeats them for each tile of filters, which costs less than a kernel of their own."""
    for conv in (node for node in work if _is_pointwise(node) and _loader_has_time(node, options)):
        node, chain = conv.inputs[0], list[Node]()
        while node not in roots and len(graph.users[node]) == 1:
            whole = [x for x in node.inputs if same_shape([x.size], [node.size])]
            is_cheap = node.op in _CHEAP or isinstance(node.op, ops.Reshape)
            if not is_cheap or len(whole) != 1 or len(chain) == _MAX_SCALINGS:
                if isinstance(node.op, ops.Elementwise | ops.Cast):  # its kernel takes the chain for nothing
                    chain.clear()
                break
            chain.append(node)
            node = whole[0]
        yield from chain


def bottlenecks(graph: Graph, anchors: Mapping[Node, Node | None], target: Target) -> list[Bottleneck]:
    """The pairs of products that one kernel can compute. `anchors` has each kernel's, by its root."""
    found: dict[Node, Bottleneck] = {}
    for root, second in anchors.items():
        if not second or not isinstance(second.op, ops.MatMul | ops.Conv):
            continue
        between = [second.inputs[0]]
        while _keeps_rows(between[-1]):
            between.append(between[-1].inputs[0])
        readers = zip(between, (second, *between), strict=False)
        is_only_factor = all(graph.users[x] == [user] and x is not second.inputs[1] for x, user in readers)
        first = None if between[-1] in found else anchors.get(between[-1])
        if first and is_only_factor and bottleneck.suits(first, second, target):
            found[root] = Bottleneck(root, between)
    return list(found.values())


def _is_pointwise(node: Node) -> bool:
    return isinstance(op := node.op, ops.Conv) and op.groups == 1 and all(w.size == 1 for w in op.windows)


def _loader_has_time(conv: Node, options: CompileOptions) -> bool:
    """On register tiles, arithmetic in the loader slows a product by about a third. With few filters, or a
    small image, the kernel that it replaces takes longer than that."""
    if options.target.multiplies_halves and (options.half or conv.dtype == FLOAT16):
        return True
    excess = hint(conv.inputs[0].size) * (hint(conv.shape[-1]) - _BREAK_EVEN_FILTERS)
    return excess <= _MULTIPLY_ADDS_PER_DISPATCH * options.target.cores


def _keeps_rows(node: Node) -> bool:
    """Whether it only reshapes the axes before the last, or pads the end of the last."""
    if isinstance(node.op, ops.Pad):
        *others, _ = (side for pair in node.op.pads for side in pair)
        return not any(exprs_of(others))
    return isinstance(node.op, ops.Reshape) and same_shape(node.shape[-1:], node.inputs[0].shape[-1:])
