"""Reads ONNX. Only this package and `onnx_backend` import `onnx`."""
