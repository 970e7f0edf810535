"""Describes a frozen model as `model.json`, which is all that `model.js` and the page know of it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from tinyinfer import __version__
from tinyinfer.errors import blamed
from tinyinfer.export.frozen import FrozenModel
from tinyinfer.gpu.buffers import aligned
from tinyinfer.gpu.status import stray_index
from tinyinfer.gpu.submits import submit_starts
from tinyinfer.gpu.turns import run_order
from tinyinfer.ir.expr import Integer, evaluate
from tinyinfer.ir.index_limits import IndexLimit
from tinyinfer.ir.steps import RANDOM_KEY
from tinyinfer.ir.types import DType
from tinyinfer.measurement.profiler.recording import module_of
from tinyinfer.plan import TURN_BYTES, Check, Dispatch, grid

Json: TypeAlias = dict[str, Any]

FORMAT = "tinyinfer-export"
VERSION = 3  # model.js holds the same number
_READ, _WRITTEN = {"type": "read-only-storage"}, {"type": "storage"}


def manifest_of(frozen: FrozenModel, name: str) -> Json:
    """All but the weights and the list of files."""
    plan = frozen.executable.plan
    order = run_order(plan, _value, past_exits=True)
    buffers = [aligned(max(1, *map(_value, buffer.sizes))) for buffer in plan.buffers]
    buffers.append(aligned(4 * max([1, *plan.status_ends])))  # the status
    shaders = list(dict.fromkeys(dispatch.source for dispatch in plan.dispatches))
    bindings = (len(dispatch.buffers) + bool(dispatch.checks) for dispatch in plan.dispatches)
    return {
        "format": FORMAT,
        "version": VERSION,
        "exporter": __version__,
        "name": name,
        "precision": "fp16" if frozen.options.half else "fp32",
        "limits": {
            "maxStorageBufferBindingSize": max(buffers, default=0),
            "maxStorageBuffersPerShaderStage": max(bindings, default=0),
            "maxComputeInvocationsPerWorkgroup": max((d.threads for d in plan.dispatches), default=0),
        },
        "inputs": [_input(frozen, name) for name in frozen.inputs],
        "outputs": [
            _tensor(name, port.dtype, port.shape, port.buffer) for name, port in plan.outputs.items()
        ],
        "randomKey": plan.inputs[RANDOM_KEY].buffer if RANDOM_KEY in plan.inputs else None,
        "buffers": buffers,
        "shaders": shaders,
        "dispatches": [
            _dispatch(frozen, dispatch, shaders.index(dispatch.source), status_end)
            for dispatch, status_end in zip(plan.dispatches, plan.status_ends, strict=True)
        ],
        "launches": [  # a dispatch's number, and the offset of its turn if it reads that
            [number, turn * TURN_BYTES] if plan.dispatches[number].turn_binding else [number]
            for number, turn in zip(order.dispatches.tolist(), order.turns.tolist(), strict=True)
        ],
        "checks": [
            [word, *check.peaks, f"The run failed: {_fault(check)}."] for word, check in plan.checks.items()
        ],
        "submits": submit_starts(plan, order, frozen.options.target, _value),
    }


def _tensor(name: str, dtype: DType, shape: Sequence[Integer], buffer: int | None) -> Json:
    return {"name": name, "dtype": str(dtype), "shape": list(map(_value, shape)), "buffer": buffer}


def _input(frozen: FrozenModel, name: str) -> Json:
    """One that no kernel reads has no buffer."""
    feed, port = frozen.inputs[name], frozen.executable.plan.inputs.get(name)
    limits = (limit for limit in frozen.executable.guards.index_limits if limit.input == name)
    return {
        **_tensor(name, feed.dtype, feed.shape, port.buffer if port else None),
        "indices": [_indices(limit, feed.shape) for limit in limits],
    }


def _indices(limit: IndexLimit, shape: tuple[int, ...]) -> Json:
    """Element i is an index if floor(i / stride) % size is one of `count` places, `step` apart."""
    table, part = {"entries": _value(limit.length), "node": "".join(limit.nodes[-1:])}, limit.part
    if part is None:
        return table | {"stride": 1, "size": 1, "start": 0, "step": 1, "count": 1}
    return table | {
        "stride": math.prod(shape[part.axis + 1 :]),
        "size": shape[part.axis],
        "start": int(part.start),
        "step": part.step,
        "count": int(part.length),
    }


def _fault(check: Check) -> str:
    if check.kind == "index":
        return stray_index(check, {})
    advice = f"--keep-fp32 {check.nodes[-1]}" if check.nodes[-1] else "--precision fp32"
    return blamed(check.nodes, f"half precision cannot hold its values; export with {advice}")


def _dispatch(frozen: FrozenModel, dispatch: Dispatch, shader: int, status_end: int) -> Json:
    assert not dispatch.uniforms, "only symbolic sizes are passed as uniforms"
    status = {"buffer": len(frozen.executable.plan.buffers), "size": 4 * status_end, "layout": _WRITTEN}
    gate = [] if dispatch.gate is None else [{"buffer": dispatch.gate, "layout": {"type": "uniform"}}]
    return {
        "kernel": dispatch.kernel,
        "variant": dispatch.variant,
        "shader": shader,
        "bindings": [*_bindings(dispatch), *([status] if dispatch.checks else []), *gate],
        "grid": grid(_value(dispatch.workgroups)),
        "threads": dispatch.threads,
        "nodes": list(dict.fromkeys(dispatch.main_nodes + dispatch.nodes)),
        "module": module_of(dispatch, frozen.model.modules),
        "flops": _value(dispatch.flops),
        "bytes": _value(dispatch.bytes),
    }


def _bindings(dispatch: Dispatch) -> Iterator[Json]:
    """`layout` is a `GPUBufferBindingLayout`."""
    offsets = dispatch.offsets or [0] * len(dispatch.buffers)
    for number, (buffer, offset) in enumerate(zip(dispatch.buffers, offsets, strict=True)):
        if number and number == dispatch.turn_binding:
            yield {"buffer": buffer, "size": TURN_BYTES, "layout": _READ | {"hasDynamicOffset": True}}
        else:
            yield {"buffer": buffer, "offset": offset, "layout": _READ if number else _WRITTEN}


def _value(size: Integer) -> int:
    return int(evaluate(size, {}))
