"""Tells whether a node that is right owes its different result to inputs that lie on a threshold."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tinyinfer.check.references import Pair, error_between
from tinyinfer.frontend.onnx.file import element_type
from tinyinfer.ir.steps import Item, Step
from tinyinfer.ir.types import FLOAT64, Array

_JUMPING = frozenset(
    {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Sign", "ThresholdedRelu"}
    | {"Floor", "Ceil", "Round", "Mod", "QuantizeLinear", "DynamicQuantizeLinear"}
    | {"ArgMax", "ArgMin", "Hardmax", "TopK", "Unique", "NonZero", "NonMaxSuppression"}
    | {f"ai.onnx.ml.{name}" for name in ("Binarizer", "LabelEncoder", "OneHotEncoder")}
    | {f"com.microsoft.{name}" for name in ("QuantizeLinear", "DynamicQuantizeMatMul")}
)
_SINGULAR_AT_ZERO = {"Div": 1, "Reciprocal": 0, "Log": 0, "Sqrt": 0, "Pow": 0}  # in which of its inputs


@dataclass(frozen=True)
class Explanation:
    """Why a node that is right has a result that is off."""

    kind: Literal["tie", "magnified"]
    elements: int  # of the result, that differ
    input_error: float  # for a tie, the most that an input differs there, as a share of its largest magnitude


def jumps(step: Item) -> bool:
    if isinstance(step, Step) and step.kind == "Cast":
        return element_type(step.attributes["to"]).kind != "f"
    return step.kind in _JUMPING


def explain(step: Item, inputs: Mapping[str, Pair], result: Pair, tolerance: float) -> Explanation | None:
    """For a node that is right about the GPU's `inputs`. None if those differ by too much."""
    errors = [error_between(*pair) for pair in inputs.values()]
    floats = [pair.expected.dtype.kind == "f" for pair in inputs.values()]
    if any(error > tolerance * is_float for error, is_float in zip(errors, floats, strict=True)):
        return None
    places = differing(result, tolerance)
    count = int(np.count_nonzero(places))
    if jumps(step) or result.expected.dtype.kind != "f":
        gap = max(_gap(pair, places) for pair in inputs.values())
        # An error that is large in a few elements can be small for the whole. That comes from further up.
        return Explanation("tie", count, gap) if gap <= tolerance else None
    if step.kind in _SINGULAR_AT_ZERO and (pair := inputs.get(step.reads[_SINGULAR_AT_ZERO[step.kind]])):
        places = places & (abs(pair.expected) <= tolerance * _peak(pair)) & (pair.actual != pair.expected)
        elsewhere = error_between(np.where(places, result.expected, result.actual), result.expected)
        if 2 * elsewhere < error_between(*result) and (gap := _gap(pair, places)) <= tolerance:
            return Explanation("tie", int(np.count_nonzero(places)), gap)
    return Explanation("magnified", count, max(errors))


def differing(pair: Pair, tolerance: float) -> Array:
    """Floats may differ by `tolerance` times their root mean square."""
    actual, expected = pair
    if actual.shape != expected.shape:
        return np.ones(max(actual.size, expected.size, 1), bool)
    if expected.dtype.kind != "f":
        return np.asarray(actual != expected)
    finite = expected[np.isfinite(expected)].astype(FLOAT64)
    typical = np.linalg.norm(finite) / np.sqrt(max(finite.size, 1))
    return np.asarray(~np.isclose(actual, expected, 0, tolerance * typical, equal_nan=True))


def _peak(pair: Pair) -> float:
    """The largest magnitude among the elements that differ. A mask's huge fill is alike on both sides."""
    counts = np.isfinite(pair.expected) & (pair.actual != pair.expected)
    return float(np.abs(pair.expected.astype(FLOAT64)).max(initial=0, where=counts))


def _gap(pair: Pair, places: Array) -> float:
    """The most that an input differs at `places`, or anywhere if it has another shape, over its peak."""
    counts = np.isfinite(pair.expected) & (places if places.shape == pair.expected.shape else True)
    gap = float(np.abs(pair.actual[counts].astype(FLOAT64) - pair.expected[counts]).max(initial=0))
    return gap and gap / max(_peak(pair), gap)
