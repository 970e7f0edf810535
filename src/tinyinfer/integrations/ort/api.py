"""The names of the stand-in's `onnxruntime`."""

from tinyinfer.frontend.onnx.interface import NodeArg
from tinyinfer.frontend.onnx.model import Metadata as ModelMetadata
from tinyinfer.integrations.ort import errors as _errors
from tinyinfer.integrations.ort.binding import IOBinding
from tinyinfer.integrations.ort.environment import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    create_and_register_allocator,
    create_and_register_allocator_v2,
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    has_collective_ops,
    preload_dlls,
    print_debug_info,
    set_default_logger_callback,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
)
from tinyinfer.integrations.ort.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtExecutionProviderDevicePolicy,
    RunOptions,
    SessionOptions,
)
from tinyinfer.integrations.ort.stand_in import (
    InferenceSession,
    get_all_providers,
    get_available_providers,
    get_device,
    set_seed,
)
from tinyinfer.integrations.ort.values import OrtDevice, OrtValue, copy_tensors

__version__ = version = get_version_string()
package_name, cuda_version = "onnxruntime", ""


class SparseTensor:
    """Programs name it in annotations and in `isinstance`. There is never one."""

    def __init__(self, *arguments: object) -> None:
        _errors.refuse("sparse tensors")


def __getattr__(name: str) -> object:
    raise AttributeError(f"tinyinfer's stand-in for onnxruntime has no attribute {name!r}")
