"""Graphs and plans as text, for `TINYINFER_DEBUG`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields

from tinyinfer.ir import ops
from tinyinfer.ir.graph import Graph, Node, topological
from tinyinfer.plan import Plan


def graph_lines(graph: Graph) -> Iterator[str]:
    """One for each node. A weight is one line, whatever its recipe."""
    nodes = topological(graph.outputs.values(), stop=lambda node: bool(node.key))
    names = {node: f"%{number}" for number, node in enumerate(nodes)}
    for node in nodes:
        origin = f"  # {', '.join(node.origin)}" if node.origin and not node.key else ""
        yield f"{names[node]}: {node.dtype}{list(node.shape)} = {_definition(node, names)}{origin}"
    yield "return " + ", ".join(f"{name!r}: {names[node]}" for name, node in graph.outputs.items())


def _definition(node: Node, names: dict[Node, str]) -> str:
    match node.op:
        case ops.Input(name):
            return f"input {name!r}"
        case ops.Constant(array=array) if array.size <= 4:
            return str(array.tolist())
        case op if node.key or isinstance(op, ops.Constant):
            return "constant"
        case ops.Elementwise(function):
            return f"{function}({', '.join(names[x] for x in node.inputs)})"
    attributes = (f"{each.name}={getattr(node.op, each.name)}" for each in fields(node.op) if each.repr)  # type: ignore[arg-type]
    return f"{type(node.op).__name__}({', '.join([*(names[x] for x in node.inputs), *attributes])})"


def plan_lines(plan: Plan) -> Iterator[str]:
    for number, buffer in enumerate(plan.buffers):
        name = f" {buffer.name!r}" if buffer.name and buffer.role != "weight" else ""
        yield f"b{number}: {buffer.role}{name}, {' or '.join(map(str, buffer.sizes))} bytes"
    for dispatch, count in zip(plan.dispatches, plan.counts, strict=True):
        written, *read = (f"b{number}" for number in dispatch.buffers)
        launch = f"{dispatch.workgroups} x {dispatch.threads} threads" + (f", {count} times" * (count != 1))
        notes = filter(None, [launch, dispatch.variant, ", ".join(dispatch.nodes)])
        yield f"{written} = {dispatch.kernel}({', '.join(read)})  # {'; '.join(notes)}"


def shader_lines(plan: Plan) -> Iterator[str]:
    for source, kernel in {dispatch.source: dispatch.kernel for dispatch in plan.dispatches}.items():
        yield f"// {kernel}"
        yield from source.splitlines()
