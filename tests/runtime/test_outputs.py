"""A run computes only the outputs that are asked for."""

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import assert_same, classifier, floats, parse, reference

X = {"x": floats(2, 16)}
SPREADING = parse(
    "(float[1, 4] x) => (float[1, 4] y, float[n, 4] big) { y = Relu(x) big = Expand(x, shape) }",
    shape=[1 << 20, 4],
)


@pytest.mark.parametrize("names", [["features"], ["features", "scores"], ["scores", "scores"]])
def test_they_come_in_the_order_asked_for(engine, names):
    expected = reference(classifier(), X)
    assert_same(engine.load_model(classifier()).run(X, names), {name: expected[name] for name in names})


def test_the_others_take_no_memory():
    with ti.GPUContext() as ctx:
        ti.InferenceEngine(ctx).load_model(SPREADING).infer(floats(1, 4))
        ti.InferenceSession(SPREADING, ctx=ctx).run(["y"], {"x": floats(1, 4)})
        assert ctx.stats.peak_bytes < 1 << 12


def test_a_loop_that_they_do_not_need_is_not_run(engine):
    model = parse(
        """(float[1] x) => (float[1] y, float[1] endless) {
            y = Neg(x)
            endless = Loop("", "", x) <body = step (int64 i, bool c, float[1] a) => (bool d, float[1] b) {
                d = Identity(c)
                b = Neg(a)
            }>
        }"""
    )
    assert engine.load_model(model).run({"x": [1.0]}, ["y"])["y"] == -1
    with pytest.raises(ti.LimitError):
        engine.run({"x": [1.0]})


def test_each_choice_is_compiled_once(ctx):
    engine, before = ti.InferenceEngine(ctx).load_model(classifier()), ctx.stats.plans
    for names in [None, ["scores"], ["features", "scores"], ["scores"], ["scores", "features"]]:
        engine.run(X, names)
    assert ctx.stats.plans - before == 2


def test_a_model_may_list_one_twice(engine):
    model = parse("(float[1] x) => (float[1] y, float[1] y, float[1] z) { y = Neg(x) z = Abs(x) }")
    feeds = {"x": np.float32([2])}
    assert engine.load_model(model).run(feeds) == {"y": [-2], "z": [2]}
    assert engine.run(feeds, ["y"]) == {"y": [-2]}
    assert ti.InferenceSession(model, device="cpu").run(None, feeds) == [[-2], [-2], [2]]
    assert tuple(ti.onnx_backend.prepare(model, "CPU").run(feeds)) == ([-2], [-2], [2])


def test_tensors_too(ctx):
    engine = ti.InferenceEngine(ctx).load_model(classifier())
    (features,) = engine.run({"x": ti.Tensor.from_array(ctx, X["x"])}, ["features"]).values()
    np.testing.assert_allclose(features.download(), reference(classifier(), X)["features"], atol=1e-5)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["hidden"], "unknown output 'hidden'. The model gives 'scores'"),
        ("scores", "a list"),
        ([], "is empty"),
    ],
)
def test_bad_names(engine, names, message):
    with pytest.raises(ti.InputError, match=message):
        engine.load_model(classifier()).run(X, names)
