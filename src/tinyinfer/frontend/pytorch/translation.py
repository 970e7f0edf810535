"""Translates a graph of ATen operators to ONNX.

This calls the last step of PyTorch's exporter. `torch.onnx.export` would first trace the graph twice more,
and could then assume things of its sizes that `torch.compile` does not guard.
"""

from __future__ import annotations

import copy
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import onnx_ir
import torch
from onnxscript import version_converter
from torch import fx
from torch.onnx._internal.exporter import _core, _fx_passes, _ir_passes, _registration
from torch.utils._pytree import tree_map_only

from tinyinfer.errors import UnsupportedError
from tinyinfer.frontend.onnx.file import ModelProto
from tinyinfer.frontend.pytorch.corrections import TRANSLATIONS, Table, with_corrections

OPSET = 23  # the first with Attention


@contextmanager
def quietly() -> Iterator[None]:
    """The exporter logs each library that is not installed, and each empty list that it makes."""
    loggers = [logging.getLogger(name) for name in (_registration.__name__, "onnx_ir._convenience")]
    hide = logging.Filter("nothing")
    for logger in loggers:
        logger.addFilter(hide)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(hide)


@cache
@quietly()
def _registry() -> Any:
    registry = _registration.ONNXRegistry.from_torchlib(opset_version=OPSET)
    for target, translation in TRANSLATIONS.items():
        registry.register_op(target, translation)
    return registry


def is_translated(operator: object) -> bool:
    return bool(_registry().is_registered(operator))


@cache
def decompositions() -> Table:
    """PyTorch's definitions, in other operators, of those that have no translation or a faulty one."""
    table = {**torch._decomp.decomposition_table, **torch._decomp.core_aten_decompositions()}
    del table[torch.ops.aten.lift_fresh.default]  # its definition fails on a literal while tracing
    missing = {op: f for op, f in table.items() if hasattr(op, "_schema") and not is_translated(op)}
    # A definition draws other numbers from the same seed.
    return with_corrections(
        {op: f for op, f in missing.items() if torch.Tag.nondeterministic_seeded not in op.tags}
    )


@quietly()
def to_onnx(graph: fx.Graph) -> ModelProto:
    """Its weights are inputs like any other. Inputs and outputs keep their order, and inputs their names."""
    module = fx.GraphModule({}, copy.deepcopy(graph))
    for node in module.graph.nodes:
        _widen_bfloat16(node)
        node.meta["nn_module_stack"] = {"": (module_path(node), "")}
        node.meta.pop("stack_trace", None)
    model = onnx_ir.Model(onnx_ir.Graph([], [], nodes=[], name="graph"), ir_version=10)
    try:
        _fx_passes.insert_type_promotion_nodes(module)
        _core._translate_fx_graph(
            module.graph,
            model,
            graph_like=model.graph,
            owned_graphs={},
            lower="at_conversion",
            registry=_registry(),
        )
        _ir_passes.add_opset_imports(model)
        version_converter.convert_version(model, OPSET)
        proto: ModelProto = onnx_ir.to_proto(model)
    except Exception as error:  # each translation has its own way to refuse
        raise UnsupportedError(first_cause(error)) from error
    return proto


def first_cause(error: BaseException) -> str:
    """The exporter wraps it in pages of advice."""
    while error.__cause__:
        error = error.__cause__
    return str(error).strip().partition("\n")[0] or type(error).__name__


def module_path(node: fx.Node) -> str:
    """`L['self'].layers[0]._modules['mlp']`, as Dynamo reached the module, is `layers.0.mlp`."""
    source, _ = next(reversed(node.meta.get("nn_module_stack", {}).values()), ("", None))
    words = re.findall(r"\w+", re.sub(r"\[slice\(.*?\)\]|\b[LG]\[|getattr\(|\._modules\b", " ", source))
    return ".".join(words[1:])


def _widen_bfloat16(node: fx.Node) -> None:
    """WebGPU has none."""
    node.args, node.kwargs = fx.node.map_aggregate(
        (node.args, node.kwargs), lambda x: torch.float32 if x is torch.bfloat16 else x
    )
    if "val" in node.meta:
        node.meta["val"] = tree_map_only(
            torch.Tensor, lambda x: x.float() if x.dtype is torch.bfloat16 else x, node.meta["val"]
        )
