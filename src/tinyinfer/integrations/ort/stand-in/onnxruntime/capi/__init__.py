"""Where ONNX Runtime defines its classes, and so where programs import its exceptions from."""

from onnxruntime.capi import _pybind_state, onnxruntime_inference_collection, onnxruntime_pybind11_state
