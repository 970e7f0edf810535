"""Passes over the products and gathers that read packed weights."""

from __future__ import annotations

from dataclasses import replace

from tinyinfer.compiler.rewriting import Rewriter, either_way, operands_of, rewrite
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, Shape, ceil_div, element_count, same_shape
from tinyinfer.ir.formats import GROUP
from tinyinfer.ir.graph import Graph, Node, apply
from tinyinfer.ir.types import FLOAT32
from tinyinfer.plan import Target

_PART_ALIGNMENT = 256  # rows


def fuse_packed_products(graph: Graph) -> Graph:
    """A decoder's step is a chain of short kernels, so each one that it can do without counts."""
    return rewrite(rewrite(graph, _with_gate), _with_norm) if _has_any(graph) else graph


def split_packed_weights(graph: Graph, target: Target) -> Graph:
    """Cuts a weight that exceeds one binding by its rows. A tied embedding gets the same parts each time."""

    def parts_of(weight: Node, widest: Node | None = None) -> list[Node]:
        assert isinstance(weight.op, ops.Pack)
        rows, step = int(weight.shape[0]), target.max_binding_bytes // (4 * int((widest or weight).shape[1]))
        step = step - step % _PART_ALIGNMENT or step
        spans = [(start, min(step, rows - start)) for start in range(0, rows, step)]
        return [apply(weight.op, *(build.slice_axis(x, 0, *span) for x in weight.inputs)) for span in spans]

    def is_large(node: Node) -> bool:
        return isinstance(node.op, ops.Pack) and 4 * node.size > target.max_binding_bytes

    def split(node: Node, rewriter: Rewriter) -> Node | None:
        if not any(map(is_large, node.inputs)):
            return None
        if isinstance(node.op, ops.PackedGather):
            return _gathered_from_parts(node, parts_of(node.inputs[0]))
        op = node.op
        assert isinstance(op, ops.PackedMatMul)
        x, weights, norm = node.inputs[0], op.weights_among(node.inputs), node.inputs[1 + len(op.formats) :]
        if op.gate:
            widest = max(weights, key=lambda weight: int(weight.shape[1]))
            pairs = zip(*(parts_of(weight, widest) for weight in weights), strict=True)
            return build.concat([apply(op, x, *pair, *norm) for pair in pairs], node.rank - 1)
        products = [
            apply(replace(op, formats=(format,)), x, part, *norm)
            for format, weight in zip(op.formats, weights, strict=True)
            for part in (parts_of(weight) if is_large(weight) else [weight])
        ]
        return build.concat(products, node.rank - 1)

    return rewrite(graph, split) if any(map(is_large, graph.nodes)) else graph


def operand_bytes(anchor: Node | None, shape: Shape) -> Dim:
    """The most that x takes once it is prepared, for a result of this shape: whole groups of float32."""
    if not (anchor and isinstance(anchor.op, ops.PackedMatMul)):
        return 0
    return element_count(shape[:-1]) * ceil_div(anchor.inputs[0].shape[-1], GROUP) * GROUP * FLOAT32.itemsize


def _has_any(graph: Graph) -> bool:
    return any(isinstance(node.op, ops.PackedMatMul) for node in graph.nodes)


def _with_gate(node: Node, rewriter: Rewriter) -> Node | None:
    """SwiGLU: gate * sigmoid(gate) * up, where both are products of one input."""
    for activated, up in either_way(node, "mul"):
        for gate, sigmoid in either_way(activated, "mul"):
            if (
                operands_of(sigmoid, "sigmoid") == (gate,)
                and isinstance(gate.op, ops.PackedMatMul)
                and gate.op == up.op == ops.PackedMatMul(gate.op.formats[:1])
                and gate.inputs[0] is up.inputs[0]
                and gate.inputs[1].shape == up.inputs[1].shape
                and all(map(rewriter.read_once, (activated, sigmoid, up)))
            ):
                op = replace(gate.op, formats=gate.op.formats * 2, gate="silu")
                return apply(op, *gate.inputs, up.inputs[1])
    return None


def _with_norm(node: Node, rewriter: Rewriter) -> Node | None:
    if not isinstance(node.op, ops.PackedMatMul) or node.op.epsilon is not None:
        return None
    x, *weights = node.inputs
    for normalized, factors in either_way(x, "mul"):
        if (
            isinstance(op := normalized.op, ops.Normalize)
            and not op.centered
            and same_shape(normalized.shape, x.shape)
            and factors.key
            and factors.shape[-1:] == x.shape[-1:] == (factors.size,)
        ):
            vector = build.reshape(factors, x.shape[-1:])
            return apply(replace(node.op, epsilon=op.epsilon), normalized.inputs[0], *weights, vector)
    return None


def _gathered_from_parts(node: Node, parts: list[Node]) -> Node:
    indices, start = node.inputs[1], int(parts[0].shape[0])
    result = apply(node.op, parts[0], indices)
    for part in parts[1:]:
        is_earlier = build.reshape(indices, (*indices.shape, 1)) < start
        result = build.where(is_earlier, result, apply(node.op, part, indices - start))
        start += int(part.shape[0])
    return result
