"""scikit-learn's encoders, where ONNX Runtime cannot be the judge or a model is more than one node."""

import numpy as np
import pytest
from onnx import helper

import tinyinfer as ti
from tests.frontend.onnx.operator_cases import of
from tests.frontend.onnx.scikit_cases import case, tensor


def run(made, engine=None):
    return (engine or ti.InferenceEngine(device="cpu")).load_model(made.model).run(made.feeds)["y0"]


def test_nan_is_a_key_and_the_last_of_equal_keys_counts():
    x, values = of("f4", np.nan, 1, 2), {"values_int64s": [5, 6, 7], "default_int64": 9}
    assert run(case("LabelEncoder", x, keys_floats=[1.0, np.nan, 1.0], **values)).tolist() == [6, 7, 9]
    assert run(case("LabelEncoder", x, keys_floats=[np.nan] * 3, **values)).tolist() == [7, 9, 9]
    assert run(case("LabelEncoder", x, keys_floats=[0.0, 1.0, 3.0], **values)).tolist() == [9, 6, 9]


def test_a_large_table_stays_exact_in_half_precision(ctx):
    keys = np.random.default_rng(0).permutation(50_000) * 1.25
    x = np.float32([*keys[[0, 4097, -1]], -1, 0.5, 1e9])
    made = case("LabelEncoder", x, keys_floats=keys.tolist(), values_floats=[*map(float, range(50_000))])
    assert run(made, ti.InferenceEngine(ctx, "fp16")).tolist() == [0, 4097, 49_999, 0, 0, 0]


def test_an_unknown_category_is_an_error_if_the_model_says_so(engine):
    made = case("OneHotEncoder", of("i4", 3, 1), cats_int64s=[1, 3], zeros=0)
    assert run(made, engine).tolist() == [[0, 1], [1, 0]]
    with pytest.raises(ti.InputError, match=r"OneHotEncoder_0.*unknown category. It knows 1, 3$"):
        engine.run({"x0": of("i4", 3, 2)})


def test_a_missing_value_that_the_model_casts_is_not_category_zero(engine):
    made = case("OneHotEncoder", of("f4", np.nan, 0), cats_int64s=[0, 3])
    made.model.graph.node[0].input[0] = "whole"
    made.model.graph.node.insert(0, helper.make_node("Cast", ["x0"], ["whole"], to=7))
    assert run(made, engine).tolist() == [[0, 0], [1, 0]]


@pytest.mark.parametrize(("threshold", "ones"), [(-0.5, 3), (2.0**24, 1), (1e30, 0), (-np.inf, 4)])
def test_integers_are_binarized_exactly(threshold, ones):
    y = run(case("Binarizer", of("i4", -1, 0, 2**24, 2**24 + 1), threshold=threshold))
    np.testing.assert_array_equal(y, np.int32(np.arange(4) >= 4 - ones), strict=True)


@pytest.mark.parametrize(
    ("name", "attributes", "cause"),
    [
        ("OneHotEncoder", {"cats_strings": ["a"]}, "not support: .*OneHotEncoder with .*cats_strings"),
        ("LabelEncoder", {"keys_int64s": [1], "values_strings": ["a"]}, "not support: .*values_strings"),
        ("LabelEncoder", {"keys_int64s": [1, 2], "values_int64s": [1]}, "2 keys for 1 values"),
        ("LabelEncoder", {"keys_int64s": [1]}, "exactly one of values_int64s"),
        ("LabelEncoder", {"keys_tensor": tensor("f4", 1), "values_int64s": [1]}, "keys are float32"),
    ],
)
def test_what_cannot_run_is_named(name, attributes, cause):
    with pytest.raises(ti.ModelError, match=cause):
        run(case(name, [1], **attributes))
