"""PyTorch's graphs, through its own ONNX exporter and in memory."""

from importlib.util import find_spec

from tinyinfer.errors import UnsupportedError

if not find_spec("onnxscript"):
    raise UnsupportedError("PyTorch's exporter needs onnxscript: pip install 'tinyinfer[torch]'")
