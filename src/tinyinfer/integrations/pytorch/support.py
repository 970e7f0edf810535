"""Decides which of a graph's nodes PyTorch must run itself."""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_true
from torch.utils._pytree import tree_leaves

from tinyinfer.frontend.pytorch.corrections import fault_of
from tinyinfer.frontend.pytorch.tensors import ELEMENT_TYPES
from tinyinfer.frontend.pytorch.translation import is_translated
from tinyinfer.integrations.pytorch.rewrites import CPU_ATTENTION

aten = torch.ops.aten

_ATTENTION = (CPU_ATTENTION, aten.scaled_dot_product_attention.default)
_EXACT_ON_SIZES = (operator.add, operator.sub, operator.mul, aten.sym_size.int, torch.sym_max, torch.sym_min)
# These address a tensor's memory, and not its elements.
_STRIDED = (aten.as_strided.default, aten.as_strided_scatter.default, aten.as_strided_copy.default)


def is_random(node: fx.Node) -> bool:
    """Attention is tagged so for its dropout, which the kernel for the CPU does not have."""
    tags = getattr(node.target, "tags", ())
    return torch.Tag.nondeterministic_seeded in tags and node.target not in _ATTENTION


def is_bookkeeping(node: fx.Node) -> bool:
    """An assertion, or work on Python's numbers that ONNX would round otherwise. It costs PyTorch nothing."""
    result = node.meta.get("val")
    if isinstance(result, torch.SymInt) and node.target in (operator.floordiv, operator.mod):
        return not all(statically_known_true(_value(x) >= 0) for x in node.args)
    if not _tensors_in(result):
        return node.target not in _EXACT_ON_SIZES or not isinstance(result, torch.SymInt)
    tensors = _tensors_in(_values_around(node))  # Dynamo passes a float that changes as a tensor
    return all(x.ndim == 0 for x in tensors) and any(x.dtype is torch.float64 for x in tensors)


def refusal(node: fx.Node) -> str | None:
    """What keeps the engine from running `node`, as far as that shows without translating it."""
    name, values = name_of(node), _values_around(node)
    for x in _tensors_in(values):
        if x.device.type != "cpu":
            return f"tensors on {x.device.type}"
        if x.dtype not in ELEMENT_TYPES or x.layout is not torch.strided:
            return f"{name} on {x.dtype if x.layout is torch.strided else x.layout}"
    if is_random(node):  # so that `torch.manual_seed` holds
        return f"{name}, which draws random numbers" + " (call eval() to switch it off)" * ("dropout" in name)
    if any(free_unbacked_symbols(x) for x in values if isinstance(x, torch.Tensor | torch.SymInt)):
        return "sizes that depend on data"
    is_control_flow = isinstance(node.target, torch._ops.HigherOrderOperator)
    if is_control_flow or node.target in _STRIDED or not is_translated(node.target):
        return name
    return fault_of(node)


def name_of(node: fx.Node) -> str:
    """That of the operator which the user called, if `node` is a part of its definition."""
    target = node.meta.get("original_aten") or node.target
    if isinstance(target, torch._ops.HigherOrderOperator):  # some only wrap an operator
        target = next((x for x in node.args if isinstance(x, torch._ops.OpOverload)), target)
    return str(getattr(target, "overloadpacket", target))


def _value(argument: Any) -> Any:
    return argument.meta.get("val") if isinstance(argument, fx.Node) else argument


def _values_around(node: fx.Node) -> list[Any]:
    return list(tree_leaves([_value(x) for x in (node, *node.all_input_nodes)]))


def _tensors_in(values: Any) -> list[torch.Tensor]:
    return [x for x in tree_leaves(values) if isinstance(x, torch.Tensor)]
