"""Operators that ONNX defines as functions run as those."""

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import assert_same, floats, parse, reference


@pytest.mark.parametrize("opset", [12, 13, 22])
def test_a_definition_may_need_types_and_other_definitions(opset, engine):
    model = parse(
        """(float[3, 5] x, int64[3] labels) => (float loss) {
            scores = Relu(x)
            shrunk = Shrink(scores)
            loss = SoftmaxCrossEntropyLoss<ignore_index = 1>(shrunk, labels, weights)
        }""",
        opset,
        weights=abs(floats(5)),
    )
    feeds, before = {"x": floats(3, 5), "labels": np.array([4, 1, 0])}, model.SerializeToString()
    assert_same(engine.load_model(model).run(feeds), reference(model, feeds))
    assert model.SerializeToString() == before


def test_it_works_inside_a_branch(engine):
    model = parse(
        """(float[2, 3, 2, 2] x, bool which) => (float[2, 3, 2, 2] y) {
            y = If(which) <
                then_branch = a () => (float[2, 3, 2, 2] z) { z = MeanVarianceNormalization(x) },
                else_branch = b () => (float[2, 3, 2, 2] z) { z = Shrink<bias = 0.25>(x) }>
        }"""
    )
    engine.load_model(model)
    for which in (True, False):
        feeds = {"x": floats(2, 3, 2, 2), "which": np.array(which)}
        assert_same(engine.run(feeds), reference(model, feeds))


def test_an_error_inside_a_definition_names_the_model_s_node():
    model = parse("(float[3] a, float[4] b) => (float[3] y) { y = SwiGLU(a, b) }", opset=28)
    with pytest.raises(ti.ModelError, match=r"node 'SwiGLU_0/.*do not broadcast"):
        ti.InferenceEngine(device="cpu").load_model(model).run({"a": floats(3), "b": floats(4)})
