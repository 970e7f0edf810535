import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import parse

COUNT = 40_000
X = np.full(COUNT, 0.3, np.float32)


def drawing(node):
    return parse(f"(float[n] x) => (float[m] y, float[m] z) {{ y = {node} z = {node} }}")


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        (f"RandomUniform<shape = [{COUNT}], low = -1.0, high = 3.0>()", 1, 4 / 12**0.5),
        ("RandomUniformLike(x)", 0.5, 1 / 12**0.5),
        (f"RandomNormal<shape = [{COUNT}], mean = 2.0, scale = 3.0>()", 2, 3),
        ("RandomNormalLike(x)", 0, 1),
        ("Bernoulli(x)", 0.3, 0.21**0.5),
    ],
)
def test_draws_have_their_distribution_and_are_independent(ctx, node, mean, deviation):
    engine = ti.InferenceEngine(ctx, seed=1).load_model(drawing(node))
    (y, z), again = engine.run({"x": X}).values(), engine.infer(X)
    assert y.mean() == pytest.approx(mean, abs=0.02 * deviation)
    assert y.std() == pytest.approx(deviation, rel=0.02)
    for other in (z, again, np.roll(y, 1)):
        assert abs(np.corrcoef(y, other)[0, 1]) < 0.02


def test_multinomial(engine):
    engine.load_model(
        parse(
            f"(float[1, 3] x) => (int32[1, n] y) {{ y = Multinomial<sample_size = {COUNT}, seed = 1.0>(x) }}"
        )
    )
    draws = engine.infer(np.log([[0.2, 0.7, 0.1]]))
    np.testing.assert_allclose(np.bincount(draws[0]) / COUNT, [0.2, 0.7, 0.1], atol=0.01)


def test_a_seed_gives_the_same_numbers_on_any_device(ctx):
    def first_draw(node, context, seed):
        engine = ti.InferenceEngine(context, device="gpu" if context else "cpu", seed=seed)
        return engine.load_model(drawing(node)).infer(X).tobytes()

    plain, seeded = "RandomUniformLike(x)", "RandomUniformLike<seed = 5.0>(x)"
    assert first_draw(plain, ctx, 7) == first_draw(plain, None, 7) != first_draw(plain, ctx, 8)
    assert first_draw(plain, ctx, None) != first_draw(plain, ctx, None)
    assert first_draw(seeded, ctx, None) == first_draw(seeded, ctx, None)


def test_each_turn_of_an_inner_loop_draws_anew(engine):
    model = parse(
        """(int64 trips) => (float[t, t, 4] y) {
            y = Loop(trips) <body = outer (int64 i, bool go) => (bool again, float[t, 4] rows) {
                again = Identity(go)
                rows = Loop(trips) <body = inner (int64 j, bool on) => (bool more, float[4] each) {
                    more = Identity(on)
                    each = RandomUniform<shape = [4], seed = 1.0>()
                }>
            }>
        }"""
    )
    assert len(np.unique(engine.load_model(model).infer(3))) == 36


def test_each_turn_of_a_loop_draws_anew(engine):
    model = parse(
        """(int64 trips) => (float[t, 4] y) {
            y = Loop(trips) <body = body (int64 i, bool go) => (bool again, float[4] each) {
                again = Identity(go)
                each = RandomUniform<shape = [4], seed = 1.0>()
            }>
        }"""
    )
    assert len(np.unique(engine.load_model(model).infer(5))) == 20
