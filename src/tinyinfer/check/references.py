"""What a GPU's results are checked against, and how far two results are apart."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinyinfer.frontend.onnx.model import OnnxModel
from tinyinfer.ir.types import FLOAT64, Array
from tinyinfer.runtime import NumpyRunner


class NumpyReference:
    """It shares the lowering of each operator with the GPU, and so finds faults in all that comes after."""

    name = "NumPy"

    def __init__(self, model: OnnxModel, feeds: Mapping[str, Array]) -> None:
        self._model, self._feeds = model, feeds

    def values(self, names: Sequence[str]) -> list[Array]:
        """Any of the model's values."""
        runner = NumpyRunner(self._model.giving(names), seed=0)
        return [np.asarray(value) for value in runner.run(self._feeds)]


class Pair(NamedTuple):
    """One value, on the GPU and in the reference."""

    actual: Array
    expected: Array


@dataclass(frozen=True)
class Comparison:
    """How the two sides of a `Pair` differ."""

    name: str
    shape: tuple[int, ...]
    expected_shape: tuple[int, ...]
    error: float
    nans: int
    infinities: int
    expected_peak: float  # the largest finite magnitude

    @staticmethod
    def of(name: str, actual: Array, expected: Array) -> Comparison:
        nans, infinities = (int(np.count_nonzero(test(actual))) for test in (np.isnan, np.isinf))
        peak = float(np.abs(expected.astype(float)).max(initial=0, where=np.isfinite(expected)))
        error = error_between(actual, expected)
        return Comparison(name, actual.shape, expected.shape, error, nans, infinities, peak)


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
