"""Applies the table in `faults`, both while PyTorch traces a graph and to the graph that results."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import onnxscript
import torch
from onnxscript import opset18
from onnxscript.function_libs.torch_lib.ops import core
from torch import fx
from torch._dynamo.exc import TorchDynamoException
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


def _without_negative(translation: Callable[..., Any], at: int) -> Callable[..., Any]:
    """PyTorch refuses such an index, and ONNX would count it from the end. This puts it out of range."""

    def translate(*args: Any, **kwargs: Any) -> Any:
        index = args[at]
        checked = opset18.Where(opset18.Less(index, 0), opset18.CastLike(2**31 - 1, index), index)
        checked.shape, checked.dtype = index.shape, index.dtype
        return translation(*args[:at], checked, *args[at + 1 :], **kwargs)

    return translate


# What other ATen operators cannot say. The exporter loses small values, and truncates a negative size.
TRANSLATIONS: Table = {
    aten.log1p.default: _unary("Log1p"),
    aten.expm1.default: _unary("Expm1"),
    operator.floordiv: lambda a, b: opset18.Div(opset18.Sub(a, opset18.Mod(a, b)), b),
    aten.embedding.default: _without_negative(core.aten_embedding, 1),
    aten.gather.default: _without_negative(core.aten_gather, 2),
    aten.index_select.default: _without_negative(core.aten_index_select, 2),
    aten.scatter.src: _without_negative(core.aten_scatter_src, 2),
    aten.scatter.value: _without_negative(core.aten_scatter_value, 2),
    aten.scatter_add.default: _without_negative(core.aten_scatter_add, 2),
    aten.scatter_reduce.two: _without_negative(core.aten_scatter_reduce, 2),
}


def with_corrections(decompositions: Table) -> Table:
    """A call that has no fault is decomposed as before, or not at all."""
    table = decompositions | {x: partial(corrected, x, decompositions.get(x)) for x in FAULTS_OF}
    return {target: partial(_if_it_traces, definition) for target, definition in table.items()}


def _if_it_traces(definition: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Dynamo has checked the call, so an error is the definition's own. The call stays, and is refused."""
    try:
        return definition(*args, **kwargs)
    except TorchDynamoException:  # such as a request to trace again
        raise
    except Exception:
        return NotImplemented


def corrected(target: Any, otherwise: Callable[..., Any] | None, /, *args: Any, **kwargs: Any) -> Any:
    fault, call = fault_in(target, args, kwargs) or (None, None)
    if not fault:
        return otherwise(*args, **kwargs) if otherwise else NotImplemented
    if not fault.instead:
        return NotImplemented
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
