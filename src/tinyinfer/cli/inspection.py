"""Describes a model and the plan that it compiles to. Neither needs a GPU."""

from __future__ import annotations

from typing import Any

from tinyinfer.cli.summaries import describe_arrays, describe_tensor
from tinyinfer.compiler import CompileOptions
from tinyinfer.frontend.layers.model import LayerList
from tinyinfer.frontend.onnx.model import OnnxModel
from tinyinfer.gpu import GPUContext, device_of
from tinyinfer.inputs.samples import SampleInputs
from tinyinfer.ir.expr import evaluate
from tinyinfer.plan import Dispatch, Plan, Target
from tinyinfer.runtime.verdicts import vet

# WebGPU's default limits, but for the size of a buffer: a large model should still show its plan.
_ANY_DEVICE = Target(max_binding_bytes=1 << 31)


def describe_model(model: OnnxModel | LayerList) -> dict[str, Any]:
    return {
        "opset": model.opset,
        "weight_bytes": model.weight_bytes,
        "inputs": [describe_tensor(info) for info in model.inputs],
        "outputs": [describe_tensor(info) for info in model.outputs],
        "operators": dict(model.operator_counts.most_common()),
        "unsupported": dict(sorted(model.unsupported.items())),
    }


def describe_plan(
    sample: SampleInputs, adapter: str | None, precision: str, with_wgsl: bool
) -> dict[str, Any]:
    target, made_for, allows_half = choose_target(adapter)
    precision = precision if allows_half else "fp32"
    options = CompileOptions(target, half=precision == "fp16", on_host=frozenset(sample.feeds))
    executable = sample.specialized.compile(options)
    return {
        "adapter": made_for,
        "precision": precision,
        "inputs": describe_arrays(sample.feeds),
        "first_stage_only": executable.graph_break is not None,
        **describe_dispatches(executable.plan, with_wgsl),
    }


def choose_target(adapter: str | None) -> tuple[Target, str | None, bool]:
    """With the adapter's name, and whether it may use half precision."""
    if adapter is None:
        return _ANY_DEVICE, None, True
    with GPUContext(adapter) as context:
        verdict = vet(device_of(context))
        return device_of(context).target, str(context.info), verdict.allows_half


def describe_dispatches(plan: Plan, with_wgsl: bool) -> dict[str, Any]:
    sources = dict.fromkeys(dispatch.source for dispatch in plan.dispatches)
    shaders = {source: number for number, source in enumerate(sources)}
    memory = dict.fromkeys(("weight", "scratch", "input", "output"), 0)
    for buffer in plan.buffers:
        memory[buffer.role if buffer.role in memory else "scratch"] += max(
            evaluate(size, {}) for size in buffer.sizes
        )
    dispatches = [
        {
            "index": index,
            "shader": shaders[dispatch.source],
            **_describe_dispatch(dispatch, evaluate(count, {})),
        }
        for index, (dispatch, count) in enumerate(zip(plan.dispatches, plan.counts, strict=True))
    ]
    return {
        "shaders": len(shaders),
        "flops": sum(dispatch["flops"] for dispatch in dispatches),
        "buffer_bytes": memory,
        "dispatches": dispatches,
        **({"wgsl": list(shaders)} if with_wgsl else {}),
    }


def _describe_dispatch(dispatch: Dispatch, runs: int) -> dict[str, Any]:
    """The work is that of all its `runs`, of which there are several in a loop."""
    return {
        "kernel": dispatch.kernel,
        "variant": dispatch.variant,
        "workgroups": evaluate(dispatch.workgroups, {}),
        "runs": runs,
        "flops": evaluate(dispatch.flops, {}) * runs,
        "bytes": evaluate(dispatch.bytes, {}) * runs,
        "nodes": list(dispatch.nodes),
    }
