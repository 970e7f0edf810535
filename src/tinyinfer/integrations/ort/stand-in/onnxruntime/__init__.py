"""tinyinfer's stand-in for ONNX Runtime. It is on Python's path only when asked for."""

import importlib.util as _util
import sys as _sys

if _util.find_spec("tinyinfer"):
    from onnxruntime import capi
    from tinyinfer.integrations.ort import replacing as _replacing
    from tinyinfer.integrations.ort.api import *
    from tinyinfer.integrations.ort.api import __getattr__, __version__

    # The tools that come with ONNX Runtime, such as `quantization`, are Python, and run on the stand-in.
    __path__ += _replacing.real_folders()
else:  # the program has started the Python of another environment, which keeps its own ONNX Runtime
    from pathlib import Path

    _folder = str(Path(__file__).parents[1])
    _sys.path[:] = [entry for entry in _sys.path if entry != _folder]
    del _sys.modules[__name__]
    __import__(__name__)
