"""An `Executable` as lists, numbers, strings and bytes, and back. Reading builds only the listed records.

Anything else is a list that starts with its type's name. A recipe names the model's constants by key.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from tinyinfer import plan
from tinyinfer.compiler.executable import Executable
from tinyinfer.ir import ops
from tinyinfer.ir.dims import Guard
from tinyinfer.ir.expr import Atom, Expr
from tinyinfer.ir.formats import Format
from tinyinfer.ir.graph import Node, topological
from tinyinfer.ir.guards import Guards, Trips
from tinyinfer.ir.index_limits import IndexLimit
from tinyinfer.ir.stages import GraphBreak, StageRef
from tinyinfer.ir.steps import Carried, LoopHeader, Stacked

_RECORDS: dict[str, Any] = {
    record.__name__: record
    for record in (
        *(Executable, plan.Plan, plan.Buffer, plan.Check, plan.Dispatch, plan.Port, plan.Part),
        *(plan.Repeat, plan.Exit, Trips),
        *(Guards, Guard, IndexLimit, Atom, Format),
        *(GraphBreak, StageRef, LoopHeader, Carried, Stacked),
        *filter(is_dataclass, vars(ops).values()),
    )
    if isinstance(record, type)
}


def to_plain(executable: Executable, constants: Mapping[str, ops.Constant]) -> dict[str, Any]:
    """The guards stand apart, so that a reader can try them before it reads the rest."""
    nodes = {node: number for number, node in enumerate(topological(executable.weights.values()))}

    def op_of(node: Node) -> Any:
        return node.key if isinstance(node.op, ops.Constant) and node.key in constants else _plain(node.op)

    return {
        "guards": _plain(executable.guards),
        "recipes": [[op_of(node), *(nodes[x] for x in node.inputs)] for node in nodes],
        "weights": {name: nodes[recipe] for name, recipe in executable.weights.items()},
        "rest": _plain(replace(executable, weights={}, guards=Guards())),
    }


def guards_from_plain(plain: Mapping[str, Any]) -> Guards:
    guards: Guards = _built(plain["guards"])
    return guards


def from_plain(plain: Mapping[str, Any], constants: Mapping[str, ops.Constant]) -> Executable:
    nodes: list[Node] = []
    for described, *operands in plain["recipes"]:
        op = constants[described] if isinstance(described, str) else _built(described)
        inputs = tuple(nodes[number] for number in operands)
        nodes.append(Node(op, inputs, op.infer(*(x.type for x in inputs))))
    weights = {name: nodes[number] for name, number in plain["weights"].items()}
    executable: Executable = _built(plain["rest"])
    return replace(executable, weights=weights, guards=guards_from_plain(plain))


def _plain(value: Any) -> Any:
    name = type(value).__name__
    match value:
        case np.generic():
            return value.item()
        case None | int() | float() | str():
            return value
        case _ if name in _RECORDS:
            members = value if isinstance(value, tuple) else [getattr(value, x.name) for x in fields(value)]
            return [name, *map(_plain, members)]
        case tuple() if name == "tuple":
            return [name, *map(_plain, value)]
        case dict():
            return ["dict", *map(_plain, value.items())]
        case Expr():
            return [name, _plain(value.terms)]
        case np.dtype():
            return ["dtype", value.str]
        case np.ndarray():
            data = _plain(tuple(value.flat)) if value.dtype == object else value.tobytes()
            return ["array", value.dtype.str, _plain(value.shape), data]
    raise TypeError(f"{name} is not plain data")


def _built(plain: Any) -> Any:
    if not isinstance(plain, list):
        return plain
    name, *members = map(_built, plain)
    match name, members:
        case "tuple", _:
            return tuple(members)
        case "dict", _:
            return dict(members)
        case "Expr", [terms]:
            return Expr(terms)
        case "dtype", [dtype]:
            return np.dtype(dtype)
        case "array", [dtype, shape, data]:
            flat = np.array(data, object) if isinstance(data, tuple) else np.frombuffer(data, dtype)
            return flat.reshape(shape)
    return _RECORDS[name](*members)
