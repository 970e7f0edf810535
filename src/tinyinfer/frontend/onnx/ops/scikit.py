"""The operators of `ai.onnx.ml` that scikit-learn's exporter puts around a network or a linear model."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.frontend.onnx.ops.indexing import gather
from tinyinfer.frontend.onnx.ops.reductions import arg_extreme
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.graph import Node, constant, elementwise
from tinyinfer.ir.types import FLOAT32, INT64
from tinyinfer.nn.norms import lp_normalize


@operator("ai.onnx.ml.ArrayFeatureExtractor")
def array_feature_extractor(x: Node, indices: Node) -> Node:
    return gather(_as_rows(x), build.reshape(indices, (indices.size,)), axis=-1)


@operator("ai.onnx.ml.Scaler")
def scaler(x: Node, *, offset: Sequence[float], scale: Sequence[float]) -> Node:
    return (build.cast(x, FLOAT32) - _floats(offset)) * _floats(scale)


@operator("ai.onnx.ml.Imputer")
def imputer(x: Node, *, imputed_value_floats: Sequence[float], replaced_value_float: float = 0.0) -> Node:
    missing = replaced_value_float
    is_missing = elementwise("is_nan", x) if np.isnan(missing) else elementwise("equal", x, missing)
    return build.where(is_missing, _floats(imputed_value_floats), x)


@operator("ai.onnx.ml.Normalizer")
def normalizer(x: Node, *, norm: Literal["MAX", "L1", "L2"] = "MAX") -> Node:
    x = build.cast(x, FLOAT32)
    if norm != "MAX":
        return lp_normalize(x, p=1 if norm == "L1" else 2)
    largest = build.reduce("max", x, [x.rank - 1])
    return build.where(elementwise("equal", largest, 0), x, x / largest)


@operator("ai.onnx.ml.LinearRegressor")
def linear_regressor(
    x: Node,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (0.0,),
    targets: int = 1,
    post_transform: Literal["NONE"] = "NONE",
) -> Node:
    weight = build.reshape(_floats(coefficients), (targets, len(coefficients) // targets))
    rows = _as_rows(build.cast(x, FLOAT32))
    return build.matmul(rows, build.transpose(weight, (1, 0))) + _floats(intercepts)


@operator("ai.onnx.ml.LinearClassifier", max_outputs=2)
def linear_classifier(
    x: Node,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float],
    classlabels_ints: Sequence[int],
    multi_class: int = 0,  # only says how it was trained
    post_transform: Literal["NONE", "SOFTMAX", "LOGISTIC"] = "NONE",
) -> tuple[Node, Node]:
    if len(intercepts) == 1:
        raise UnsupportedError("one score for two classes is not supported")
    if len(intercepts) != len(classlabels_ints):
        raise ModelError(f"it has {len(intercepts)} intercepts for {len(classlabels_ints)} classes")
    scores = linear_regressor(x, coefficients=coefficients, intercepts=intercepts, targets=len(intercepts))
    best = arg_extreme("max", scores, axis=-1, keepdims=0)
    labels = build.gather(constant(np.array(classlabels_ints, INT64)), best, 0)
    if post_transform == "SOFTMAX":
        return labels, build.softmax(scores, -1)
    return labels, elementwise("sigmoid", scores) if post_transform == "LOGISTIC" else scores


def _floats(values: Sequence[float]) -> Node:
    return constant(np.array(values, FLOAT32))


def _as_rows(x: Node) -> Node:
    return build.with_rank(x, max(x.rank, 2))
