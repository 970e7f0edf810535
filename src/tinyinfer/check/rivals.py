"""Runs a model on ONNX Runtime, for `bench --against`."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path

import numpy as np

from tinyinfer import storage
from tinyinfer.errors import TinyInferError
from tinyinfer.ir.types import Array

_PASSED_OVER = ("AzureExecutionProvider", "TensorrtExecutionProvider")  # remote; minutes to start
_INPUT_TYPES = {"tensor(double)": np.float64}  # the engine takes these as float32


class OnnxRuntime:
    """On the best provider that the installed build offers."""

    def __init__(self, model: str, feeds: Mapping[str, Array]) -> None:
        try:
            runtime = import_module("onnxruntime")
        except ImportError as error:
            raise TinyInferError("--against onnxruntime needs it: pip install onnxruntime") from error
        options = runtime.SessionOptions()
        # Its threads would otherwise go on spinning through the engine's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.log_severity_level = 4
        providers = [name for name in runtime.get_available_providers() if name not in _PASSED_OVER]
        path = storage.fetch(model) if storage.is_url(model) else Path(model).expanduser()
        try:
            self._session = runtime.InferenceSession(str(path), options, providers)
            types = {info.name: _INPUT_TYPES.get(info.type) for info in self._session.get_inputs()}
            self._feeds = {name: np.asarray(array, types.get(name)) for name, array in feeds.items()}
            self._outputs = self.run()
        except Exception as error:  # its errors have no base of their own
            raise TinyInferError(f"ONNX Runtime cannot run the model: {error}") from error
        self.name = f"ONNX Runtime {runtime.__version__}, {self._session.get_providers()[0]}"

    def run(self) -> list[Array]:
        return list(self._session.run(None, self._feeds))

    def difference(self, outputs: Mapping[str, Array]) -> float:
        """The largest relative L2 distance between one of `outputs` and its own."""
        pairs = (
            (a.astype(float), b.astype(float)) for a, b in zip(outputs.values(), self._outputs, strict=True)
        )
        return float(np.max([np.linalg.norm(a - b) / (np.linalg.norm(b) or 1) for a, b in pairs]))
