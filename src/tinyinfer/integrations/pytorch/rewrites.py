"""Keeps operators whole that AOTAutograd would take apart, or name after their kernel for the CPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tinyinfer.frontend.pytorch.remedies import is_same
from tinyinfer.frontend.pytorch.resizes import RESIZES, resized

aten = torch.ops.aten

CPU_ATTENTION = aten._scaled_dot_product_flash_attention_for_cpu.default
_KEYS = (torch._C.DispatchKey.Autograd, torch._C.DispatchKey.CompositeImplicitAutograd)


@contextmanager
def resizes_kept_whole() -> Iterator[None]:
    """While it traces, PyTorch puts gathers in their place."""
    kernels: dict[Any, Any] = {packet.default: None for packet in RESIZES}
    kernels |= {packet.vec: partial(resized, packet.default) for packet in RESIZES}
    before = {operator: dict(operator.py_kernels) for operator in kernels}
    try:
        for operator, kernel in kernels.items():
            others = {key: f for key, f in before[operator].items() if key not in _KEYS}
            _set_kernels(operator, others | (dict.fromkeys(_KEYS, kernel) if kernel else {}))
        yield
    finally:
        for operator, own in before.items():
            _set_kernels(operator, own)


def simplify(graph: fx.Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=aten._assert_tensor_metadata.default):
        graph.erase_node(node)  # tracing has proved it
    graph.eliminate_dead_code(lambda node: node.is_impure() or node.meta.get("val") is None)
    for node in graph.find_nodes(op="call_function", target=CPU_ATTENTION):
        if all(user.args[1] == 0 for user in node.users):  # the second result serves the backward pass
            _as_attention(node)
    for node in graph.find_nodes(op="call_function", target=aten.as_strided.default):
        if _moves_nothing(node.args[0].meta["val"], node.meta["val"]):
            node.target, node.args, node.kwargs = aten.alias.default, node.args[:1], {}


def _moves_nothing(x: torch.Tensor, view: torch.Tensor) -> bool:
    """As where a global pooling sets the strides of its axes of size 1."""

    def addresses(x: torch.Tensor) -> list[Any]:
        steps = (
            0 if statically_known_true(n == 1) else step for n, step in zip(x.shape, x.stride(), strict=True)
        )
        return [x.storage_offset(), *x.shape, *steps]

    return is_same(addresses(x), addresses(view))


def _as_attention(node: fx.Node) -> None:
    given = dict(zip(("query", "key", "value", "dropout_p", "is_causal"), node.args, strict=False))
    given |= node.kwargs
    query, key, value = (given.pop(name) for name in ("query", "key", "value"))
    node.target, node.args = aten.scaled_dot_product_attention.default, (query, key, value)
    node.kwargs = given | {"enable_gqa": bool(query.meta["val"].shape[1] != key.meta["val"].shape[1])}
    node.meta["val"] = node.meta["val"][0]
    for user in list(node.users):
        user.replace_all_uses_with(node)
        node.graph.erase_node(user)


def _set_kernels(operator: Any, kernels: dict[Any, Any]) -> None:
    operator.py_kernels.clear()
    operator.py_kernels.update(kernels)
    operator._dispatch_cache.clear()
