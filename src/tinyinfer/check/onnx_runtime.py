"""Runs a model on ONNX Runtime: the reference of `check`, and the rival of `bench --against`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tinyinfer.check.references import error_between
from tinyinfer.errors import TinyInferError
from tinyinfer.frontend.files import open_model
from tinyinfer.frontend.onnx.file import OnnxFile, parse_onnx
from tinyinfer.frontend.onnx.handover import serialized
from tinyinfer.integrations.ort.replacing import real_onnxruntime
from tinyinfer.ir.types import Array

_SKIPPED_PROVIDERS = ("AzureExecutionProvider", "TensorrtExecutionProvider")  # remote; minutes to start
_INPUT_TYPES = {"tensor(double)": np.float64}  # the engine takes these as float32


class OnnxRuntime:
    """A model, parsed `whole`, and its inputs."""

    def __init__(self, file: OnnxFile, feeds: Mapping[str, Array]) -> None:
        try:
            self._library = real_onnxruntime()
        except ImportError as error:
            raise TinyInferError("onnxruntime is not installed (pip install onnxruntime)") from error
        self.name = f"ONNX Runtime {self._library.__version__}"
        self._file, self._feeds = file, feeds

    def values(self, names: Sequence[str]) -> list[Array]:
        """Any of the model's values, from the CPU provider, with each node run as it is written."""
        return self._session(["CPUExecutionProvider"], "ORT_DISABLE_ALL", names).run()

    def fastest(self) -> Session:
        """Optimized, on the best provider that the installed build offers."""
        offered = self._library.get_available_providers()
        return self._session([name for name in offered if name not in _SKIPPED_PROVIDERS], "ORT_ENABLE_ALL")

    def _session(self, providers: list[str], level: str, outputs: Sequence[str] | None = None) -> Session:
        options = self._library.SessionOptions()
        options.graph_optimization_level = getattr(self._library.GraphOptimizationLevel, level)
        options.log_severity_level = 4
        # Its threads would otherwise go on spinning through the engine's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            model, files = serialized(self._file, outputs)
            if data := [np.memmap(path, mode="r") for path in files.values()]:
                options.add_external_initializers_from_files_in_memory(list(files), data, [*map(len, data)])
            session = self._library.InferenceSession(model, options, providers)
        except Exception as error:
            raise _failure(error) from error
        return Session(f"{self.name}, {session.get_providers()[0]}", session, self._feeds)


class Session:
    def __init__(self, name: str, session: Any, feeds: Mapping[str, Array]) -> None:
        types = {info.name: _INPUT_TYPES.get(info.type) for info in session.get_inputs()}
        self.name, self._session = name, session
        self._feeds = {key: np.asarray(array, types.get(key)) for key, array in feeds.items()}

    def run(self) -> list[Array]:
        try:
            return list(self._session.run(None, self._feeds))
        except Exception as error:
            raise _failure(error) from error

    def difference(self, outputs: Mapping[str, Array]) -> float:
        """The largest relative L2 distance between one of `outputs` and its own."""
        pairs = zip(outputs.values(), self.run(), strict=True)
        return max(error_between(ours.astype(float), theirs.astype(float)) for ours, theirs in pairs)


def fastest_session(source: str, feeds: Mapping[str, Array]) -> Session:
    return OnnxRuntime(parse_onnx(open_model(source), whole=True), feeds).fastest()


def _failure(error: Exception) -> TinyInferError:
    """Its errors have no base class of their own."""
    return TinyInferError(f"ONNX Runtime cannot run the model: {error}")
