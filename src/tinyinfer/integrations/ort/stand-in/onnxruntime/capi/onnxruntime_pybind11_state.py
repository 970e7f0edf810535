from tinyinfer.integrations.ort import api as _api
from tinyinfer.integrations.ort import replacing as _replacing
from tinyinfer.integrations.ort.api import *
from tinyinfer.integrations.ort.errors import (
    DeviceReset,
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoadCanceled,
    ModelLoaded,
    ModelRequiresCompilation,
    NoModel,
    NoSuchFile,
    NotFound,
    NotImplemented,
    RuntimeException,
)


def __getattr__(name: str) -> object:
    """ONNX Runtime's quantisation tools pack weights with these functions, which run no model."""
    if name.startswith("quantize_"):
        return getattr(_replacing.real_onnxruntime().capi.onnxruntime_pybind11_state, name)
    return _api.__getattr__(name)
