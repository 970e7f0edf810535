"""Compiles each graph that Dynamo captures.

AOTAutograd takes it first, and hands on a graph of ATen operators without side effects. It does the
mutations of inputs and buffers itself, and the backward pass, which runs in PyTorch.
"""

from __future__ import annotations

import inspect
import re
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from functorch.compile import default_partition, make_boxed_func, min_cut_rematerialization_partition
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput
from torch._guards import TracingContext
from torch.fx.experimental.symbolic_shapes import free_symbols

from tinyinfer.engine import InferenceEngine
from tinyinfer.errors import InputError, TinyInferWarning
from tinyinfer.frontend.pytorch.translation import decompositions
from tinyinfer.integrations.contexts import shared_context
from tinyinfer.integrations.pytorch.fast_paths import spell_out_fast_paths
from tinyinfer.integrations.pytorch.partition import partitioned
from tinyinfer.integrations.pytorch.rewrites import resizes_kept_whole, simplify
from tinyinfer.integrations.pytorch.support import is_random

_OPTIONS = inspect.signature(InferenceEngine).parameters


class _Refusal(NamedTuple):
    why: str
    file: str
    line: int


class Backend:
    __name__ = "tinyinfer"

    def __init__(self) -> None:
        self._warned: set[_Refusal] = set()

    def __call__(
        self,
        module: fx.GraphModule,
        example_inputs: Sequence[Any],
        *,
        options: Mapping[str, Any] | None = None,
        mode: str = "default",
    ) -> Any:
        """`options` are the arguments of `InferenceEngine`."""
        given = {"tune": True} if mode.startswith("max-autotune") else {}
        compile_graph = aot_autograd(
            fw_compiler=partial(self._compile, _engine_options(given | dict(options or {}))),
            bw_compiler=lambda module, _: make_boxed_func(module.forward),
            partition_fn=_forward_and_backward,
            decompositions=decompositions(),
        )
        spell_out_fast_paths(module)
        with resizes_kept_whole():
            return compile_graph(module, example_inputs)

    def reset(self) -> None:
        """`torch.compiler.reset` calls it."""
        self._warned.clear()

    def _compile(self, options: Mapping[str, Any], module: fx.GraphModule, _: object) -> Any:
        simplify(module.graph)
        module, refused = partitioned(module, _weights_of(module.graph), options)
        self._warn_of([_Refusal(why, *_source_line(node)) for node, why in refused.items()])
        return make_boxed_func(module.forward)

    def _warn_of(self, refusals: Sequence[_Refusal]) -> None:
        """Dynamo compiles the same line again for other sizes, and that is no news."""
        if new := [refusal for refusal in refusals if refusal not in self._warned]:
            self._warned.update(new)
            message = f"PyTorch runs what tinyinfer cannot: {'; '.join(dict.fromkeys(x.why for x in new))}"
            warnings.warn_explicit(message, TinyInferWarning, new[0].file, new[0].line)


def _source_line(node: fx.Node) -> tuple[str, int]:
    """The innermost in the user's code."""
    frames = re.findall(r'File "(.+)", line (\d+)', node.meta.get("stack_trace") or "")
    return (frames[-1][0], int(frames[-1][1])) if frames else (__file__, 0)


def _engine_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Checked, and with a context. Graphs on one context share their weights."""
    if unknown := [name for name in given if name not in _OPTIONS]:
        raise InputError(f"the backend has no option {unknown[0]!r}, only {', '.join(_OPTIONS)}")
    options = dict(given)
    if options.get("ctx") is None:
        options["ctx"] = shared_context(options.pop("device", "auto"))
        options["device"] = "auto" if options["ctx"] else "cpu"
    return options | {"precision": InferenceEngine(**options).precision}


def _weights_of(graph: fx.Graph) -> set[fx.Node]:
    """Constants, and the parameters and buffers of fixed shape that the graph does not change."""
    facts, inputs = TracingContext.get().fw_metadata, graph.find_nodes(op="placeholder")
    held = {inputs[n] for n in facts.static_input_indices if not facts.input_info[n].mutates_data}
    held |= set(graph.find_nodes(op="get_attr"))
    return {
        x for x in held if isinstance(value := x.meta.get("val"), torch.Tensor) and not free_symbols(value)
    }


def _forward_and_backward(joint: fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
    """Many call a model outside `no_grad` and never go backward, so no activation is downloaded for that.
    The backward pass computes them again, unless they might then differ."""
    operators = [node for node in joint.graph.nodes if hasattr(node.target, "namespace")]
    may_differ = any(is_random(node) or node.target.namespace not in ("aten", "prims") for node in operators)
    outputs = joint.graph.output_node().meta["desc"]
    if may_differ or any(isinstance(output, InputMutationAOTOutput) for output in outputs):
        return default_partition(joint, *args, **kwargs)
    with torch._functorch.config.patch(activation_memory_budget=0):
        return min_cut_rematerialization_partition(joint, *args, **kwargs)
