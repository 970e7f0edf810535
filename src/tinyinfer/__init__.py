"""Fast neural network inference on any GPU, through WebGPU.

The public interface is the names in `__all__`. Other submodules are private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tinyinfer.errors import (
    DeviceError,
    InputError,
    LimitError,
    ModelError,
    NoAdapterError,
    PrecisionError,
    ShaderError,
    StorageError,
    TinyInferError,
    TinyInferWarning,
    TraceError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from tinyinfer import onnx_backend, traces
    from tinyinfer.engine import InferenceEngine
    from tinyinfer.gpu import GPUContext
    from tinyinfer.integrations.ort.options import ExecutionMode, GraphOptimizationLevel, SessionOptions
    from tinyinfer.integrations.ort.providers import get_available_providers
    from tinyinfer.integrations.ort.replacing import replace_onnxruntime
    from tinyinfer.integrations.ort.session import InferenceSession
    from tinyinfer.ir.model import TensorInfo
    from tinyinfer.language.model import LanguageModel
    from tinyinfer.language.replies import Reply, ReplyStream
    from tinyinfer.measurement.benchmark import Benchmark, Measurement
    from tinyinfer.measurement.latency import BenchmarkResult, Comparison, Latency, Speedup
    from tinyinfer.measurement.profiler import Profile, mark, measure, profile, span
    from tinyinfer.tensor import Tensor
    from tinyinfer.toolkit.custom_operator import Operator
    from tinyinfer.toolkit.distance import DistanceTable
    from tinyinfer.toolkit.operators import (
        Conv2dBiasReLUOperator,
        Conv2dOperator,
        DenseOperator,
        FlattenOperator,
        MaxPoolOperator,
        ReLUOperator,
        SoftmaxOperator,
    )
    from tinyinfer.toolkit.user_kernel import BoundKernel, Kernel

__version__ = "0.1.0"

__all__ = [
    "Benchmark",
    "BenchmarkResult",
    "BoundKernel",
    "Comparison",
    "Conv2dBiasReLUOperator",
    "Conv2dOperator",
    "DenseOperator",
    "DeviceError",
    "DistanceTable",
    "ExecutionMode",
    "FlattenOperator",
    "GPUContext",
    "GraphOptimizationLevel",
    "InferenceEngine",
    "InferenceSession",
    "InputError",
    "Kernel",
    "LanguageModel",
    "Latency",
    "LimitError",
    "MaxPoolOperator",
    "Measurement",
    "ModelError",
    "NoAdapterError",
    "Operator",
    "PrecisionError",
    "Profile",
    "ReLUOperator",
    "Reply",
    "ReplyStream",
    "SessionOptions",
    "ShaderError",
    "SoftmaxOperator",
    "Speedup",
    "StorageError",
    "Tensor",
    "TensorInfo",
    "TinyInferError",
    "TinyInferWarning",
    "TraceError",
    "UnsupportedError",
    "get_available_providers",
    "mark",
    "measure",
    "onnx_backend",
    "profile",
    "replace_onnxruntime",
    "span",
    "traces",
]

# Imported on first use, so that a program pays only for the parts it needs.
_NAMES_BY_HOME = {
    "measurement.benchmark": ["Benchmark", "Measurement"],
    "toolkit.custom_operator": ["Operator"],
    "toolkit.distance": ["DistanceTable"],
    "engine": ["InferenceEngine"],
    "ir.model": ["TensorInfo"],
    "language.model": ["LanguageModel"],
    "language.replies": ["Reply", "ReplyStream"],
    "gpu": ["GPUContext"],
    "tensor": ["Tensor"],
    "measurement.latency": ["BenchmarkResult", "Comparison", "Latency", "Speedup"],
    "toolkit.operators": [
        "Conv2dBiasReLUOperator",
        "Conv2dOperator",
        "DenseOperator",
        "FlattenOperator",
        "MaxPoolOperator",
        "ReLUOperator",
        "SoftmaxOperator",
    ],
    "measurement.profiler": ["Profile", "mark", "measure", "profile", "span"],
    "integrations.ort.session": ["InferenceSession"],
    "integrations.ort.providers": ["get_available_providers"],
    "integrations.ort.replacing": ["replace_onnxruntime"],
    "integrations.ort.options": ["ExecutionMode", "GraphOptimizationLevel", "SessionOptions"],
    "toolkit.user_kernel": ["BoundKernel", "Kernel"],
}
_HOMES = {name: home for home, names in _NAMES_BY_HOME.items() for name in names}


def __getattr__(name: str) -> Any:
    if name in ("onnx_backend", "traces"):
        return import_module(f"tinyinfer.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'tinyinfer' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"tinyinfer.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
