"""Applies the table in `faults`, both while PyTorch traces a graph and to the graph that results."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import onnxscript
import torch
from onnxscript import opset18
from torch import fx
from torch._export.utils import _get_decomp_for_cia

from tinyinfer.frontend.pytorch.faults import FAULTS_OF, fault_in

aten = torch.ops.aten

Table: TypeAlias = dict[Any, Callable[..., Any]]


def _unary(name: str) -> Callable[[Any], Any]:
    """An operator that the engine has, though only a later opset does."""
    log = opset18["Log"].op_schema
    types = [(x.type_param_str, x.allowed_type_strs, "") for x in log.type_constraints]
    schema = type(log)(name, "", 18, inputs=log.inputs, outputs=log.outputs, type_constraints=types)
    return lambda x: onnxscript.values.Op(opset18, name, schema)(x)


# What other ATen operators cannot say. The exporter loses small values, and truncates a negative size.
TRANSLATIONS: Table = {
    aten.log1p.default: _unary("Log1p"),
    aten.expm1.default: _unary("Expm1"),
    operator.floordiv: lambda a, b: opset18.Div(opset18.Sub(a, opset18.Mod(a, b)), b),
}


def with_corrections(decompositions: Table) -> Table:
    """A call that has no fault is decomposed as before, or not at all."""
    return decompositions | {x: partial(corrected, x, decompositions.get(x)) for x in FAULTS_OF}


def corrected(target: Any, otherwise: Callable[..., Any] | None, /, *args: Any, **kwargs: Any) -> Any:
    fault, call = fault_in(target, args, kwargs) or (None, None)
    if not fault or not fault.instead:
        return otherwise(*args, **kwargs) if otherwise else NotImplemented
    if fault.instead == "decompose":
        return _DEFINITIONS[target](*args, **kwargs)
    return fault.instead(call)


_DEFINITIONS = {x: torch._decomp.decomposition_table.get(x) or _get_decomp_for_cia(x) for x in FAULTS_OF}


def fault_of(node: fx.Node) -> str | None:
    """Why the translation of `node` would be wrong."""
    if node.target not in FAULTS_OF:
        return None
    found = fault_in(node.target, *fx.map_arg((node.args, node.kwargs), lambda x: x.meta["val"]))
    return f"{node.target.overloadpacket}, whose translation {found[0].reason}" if found else None
