"""What a GPU's results are checked against, and how far two results are apart."""

from __future__ import annotations

import importlib.util
import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import onnx

from tinyinfer.errors import TinyInferError
from tinyinfer.frontend.onnx.file import OnnxFile
from tinyinfer.frontend.onnx.model import OnnxModel
from tinyinfer.ir.steps import RANDOM_KEY
from tinyinfer.ir.types import FLOAT64, Array
from tinyinfer.runtime import NumpyRunner


class Reference(Protocol):
    name: str

    def values(self, names: Sequence[str]) -> list[Array]:
        """Any of the model's values."""


class NumpyReference:
    """It shares the lowering of each operator with the GPU, and so finds faults in all that comes after."""

    name = "NumPy"

    def __init__(self, model: OnnxModel, feeds: Mapping[str, Array]) -> None:
        self._model, self._feeds = model, feeds

    def values(self, names: Sequence[str]) -> list[Array]:
        return [np.asarray(value) for value in NumpyRunner(self._model.giving(names)).run(self._feeds)]


class OnnxRuntimeReference:
    """Its CPU provider, with each node run as it is written. It changes the outputs of the `file`'s graph."""

    def __init__(self, file: OnnxFile, feeds: Mapping[str, Array]) -> None:
        self._library: Any = importlib.import_module("onnxruntime")
        self.name = f"ONNX Runtime {self._library.__version__}"
        self._proto, graph = file.proto, file.proto.graph
        wide = {x.name for x in graph.input if x.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE}
        self._feeds = {name: x.astype(FLOAT64) if name in wide else x for name, x in feeds.items()}
        external = (x for x in graph.initializer if x.data_location == onnx.TensorProto.EXTERNAL)
        self._weights = {
            x.name: self._library.OrtValue.ortvalue_from_numpy(file.read_tensor(x)) for x in external
        }

    @staticmethod
    def obstacle(feeds: Mapping[str, Array]) -> str | None:
        if RANDOM_KEY in feeds:
            return "ONNX Runtime would draw other random numbers"
        return None if importlib.util.find_spec("onnxruntime") else "onnxruntime is not installed"

    def values(self, names: Sequence[str]) -> list[Array]:
        del self._proto.graph.output[:]
        self._proto.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
        options = self._library.SessionOptions()
        options.graph_optimization_level = self._library.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        if self._weights:
            options.add_external_initializers(list(self._weights), list(self._weights.values()))
        try:
            session = self._library.InferenceSession(
                self._proto.SerializeToString(), options, ["CPUExecutionProvider"]
            )
            return list(session.run(list(names), self._feeds))
        except Exception as error:  # its errors have no common base
            raise TinyInferError(f"ONNX Runtime cannot run the model: {error}") from error


def error_between(actual: Array, expected: Array) -> float:
    """For floats, the relative L2 distance; for other types, the share of elements that differ.

    It is infinite if the shapes differ, or an infinity or NaN is not in both.
    """
    if actual.shape != expected.shape:
        return math.inf
    if expected.dtype.kind != "f":
        return np.count_nonzero(actual != expected) / max(expected.size, 1)
    finite = np.isfinite(actual) & np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    wanted = expected[finite].astype(FLOAT64)
    distance, length = np.linalg.norm(actual[finite] - wanted), np.linalg.norm(wanted)
    return float(distance / length if length else distance)
