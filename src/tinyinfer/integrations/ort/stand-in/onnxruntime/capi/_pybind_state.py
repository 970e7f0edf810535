from onnxruntime.capi.onnxruntime_pybind11_state import *
from onnxruntime.capi.onnxruntime_pybind11_state import __getattr__
