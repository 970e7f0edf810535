"""Merges products of one input with several weights, such as attention's Q, K and V, into a wider one."""

from __future__ import annotations

from collections import defaultdict

from tinyinfer.compiler.folding import split_bias
from tinyinfer.compiler.rewriting import rebuild, with_inputs
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import Graph, Node, set_origin

_MAX_WEIGHT_BYTES = 64 << 20  # larger products fill a GPU by themselves, and must still fit one binding


def merge_sibling_matmuls(graph: Graph) -> Graph:
    family_of = {member: family for family in _families(graph) for member in family}
    merged: dict[Node, Node] = {}

    def merge(old: Node, operands: tuple[Node, ...]) -> Node:
        node = with_inputs(old, operands)
        if (family := family_of.get(old)) and old not in merged:
            merged.update(zip(family, _merged(family, split_bias(node)[0].inputs[0]), strict=True))
        return merged.get(old, node)

    return rebuild(graph, merge)


def _families(graph: Graph) -> list[list[Node]]:
    """Products, with their biases, that share an input and have no other epilogue to lose."""
    by_input: dict[Node, list[Node]] = defaultdict(list)
    outputs = set(graph.outputs.values())
    for node in graph.nodes:
        product, _ = split_bias(node)
        if not isinstance(product.op, ops.MatMul) or node in outputs or product in outputs:
            continue
        x, weight = product.inputs
        has_whole_quads = weight.key and weight.rank == 2 and weight.shape[1] % 4 == 0
        is_last = not any(isinstance(user.op, ops.Elementwise | ops.Cast) for user in graph.users[node])
        if has_whole_quads and is_last and (node is product or graph.users[product] == [node]):
            by_input[x].append(node)
    return [
        family
        for family in by_input.values()
        if len(family) > 1
        and sum(4 * int(split_bias(x)[0].inputs[1].size) for x in family) <= _MAX_WEIGHT_BYTES
    ]


def _merged(family: list[Node], x: Node) -> list[Node]:
    products, biases = zip(*map(split_bias, family), strict=True)
    widths = [int(product.shape[-1]) for product in products]
    wide = build.matmul(x, build.concat([product.inputs[1] for product in products], 1))
    if any(biases):
        each = [
            build.full([width], 0, x.dtype)
            if bias is None
            else build.broadcast(build.reshape(bias, [bias.size]), [width])
            for bias, width in zip(biases, widths, strict=True)
        ]
        wide += build.concat(each, 0)
    origins = (name for node in (*products, *family) for name in node.origin or ())
    set_origin(wide, tuple(dict.fromkeys(origins)))
    parts = [build.slice_axis(wide, wide.rank - 1, sum(widths[:n]), width) for n, width in enumerate(widths)]
    for part in parts:
        set_origin(part, ())
    return parts
