"""Measures the most bandwidth and arithmetic that the engine's own kernels reach on an adapter."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.errors import DeviceError
from tinyinfer.gpu import GPUContext, Program, device_of
from tinyinfer.gpu.activity import Gpu
from tinyinfer.gpu.context import another_context
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import Graph, Node, apply
from tinyinfer.ir.types import FLOAT16, FLOAT32, TensorType
from tinyinfer.runtime.verdicts import vet

_MIN_TIMED_SECONDS = 0.005  # seconds; a slow device stops at a small size
_REPEATS = 4

_measured: dict[object, dict[str, float]] = {}


def ceilings_of(gpu: Gpu, half: bool) -> dict[str, float]:
    """Measured once in a process, on a context of its own: the profiled one may be closed by now."""
    key = (gpu.adapter.info, gpu.portable, half)
    if key not in _measured:
        with another_context(gpu) as context:
            vet(device_of(context))
            largest = min(device_of(context).target.max_binding_bytes, 256 << 20) // 4  # beyond any cache
            vectors = (TensorType(FLOAT32, (largest >> shift,)) for shift in (6, 3, 0))
            size, moving = _time(context, lambda a, b: build.maximum(a, 0), vectors, half=False)
            matrices = (TensorType(FLOAT16 if half else FLOAT32, (n, n)) for n in (256, 1024, 4096))
            side, multiplying = _time(context, build.matmul, matrices, half)
        _measured[key] = {
            "bytes_per_second": 8 * size / moving,
            "flops_per_second": 2 * side**3 / multiplying,
        }
    return _measured[key]


def _time(
    context: GPUContext, function: Callable[[Node, Node], Node], types: Iterable[TensorType], half: bool
) -> tuple[int, float]:
    """The length of the first operands that take long enough, or of the last, and their best time."""
    for type in types:
        inputs = {name: apply(ops.Input(name, type)) for name in "ab"}
        graph = Graph(inputs, {"y": function(*inputs.values())})
        with device_of(context) as device:
            program = Program(device, compile_graph(graph, CompileOptions(device.target, half)).plan, {})
            program.resize(extents := program.extents({}))
            buffers = dict(enumerate(map(device.allocate, extents.buffer_bytes)))
            times = device.time_passes([program.launches(extents, buffers)] * _REPEATS)
        if times is None:  # a larger size might then run so long that the driver resets the GPU
            raise DeviceError(f"{device.info.name} gives no timestamps")
        if (seconds := min(times)) > _MIN_TIMED_SECONDS:
            break
    return int(type.shape[0]), max(seconds, 1e-9)
