"""Under fp16, what half precision cannot hold stays float32, by its known range or once it is seen."""

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import floats, parse, reference

f32 = np.float32
W, V = floats(64, 64) / 8, floats(64, 64, seed=1) / 8
WAVES = {"f": f32(1e4 ** -(np.arange(32) / 32))[None], "w": W}
ENCODED = "e = Concat<axis = -1>(a, a) c = Cos(e) y = MatMul(c, w)"
TWO_LAYERS = "h = MatMul(x, w) r = Relu(h) y = MatMul(r, v)"
SOME_TINY = f32([1e-9, 1] * 32)

KNOWN_AHEAD = {
    "rotary angles": (f"a = MatMul(x, f) {ENCODED}", np.arange(70_000, 70_009, dtype=f32)[:, None], WAVES),
    "timesteps": (f"a = Mul(x, f) {ENCODED}", f32([[981.3], [500.5]]), WAVES),
    "a tiny scale": ("m = MatMul(x, w) y = Mul(m, g)", floats(9, 64), {"w": W, "g": f32([1e-8] * 64)}),
    "tiny columns, magnified again": (
        "m = MatMul(x, w) y = MatMul(m, v)",
        floats(9, 64),
        {"w": W * SOME_TINY, "v": V / SOME_TINY[:, None]},
    ),
    "an offset that a bias cancels": (
        "m = MatMul(x, w) y = Add(m, b)",
        3000 + floats(9, 64),
        {"w": W, "b": -3000 * W.sum(0)},
    ),
    "an offset that a norm takes away": (
        "m = MatMul(x, w) a = Add(m, b) y = LayerNormalization(a, g)",
        floats(9, 64),
        {"w": W, "b": f32([3000] * 64), "g": floats(64)},
    ),
    "a tiny row of a table": (
        "a = Abs(x) i = Cast<to = 7>(a) e = Gather(table, i) y = LayerNormalization<epsilon = 1e-20>(e, g)",
        floats(9, 1),
        {"table": W * SOME_TINY[:, None], "g": floats(64)},
    ),
    "tiny weights on the left": ("y = MatMul(w, x)", floats(64, 64), {"w": W * f32(1e-7)}),
    "scores that are not fused": (
        "t = Transpose(x) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, x)",
        16 + floats(9, 512).round() / 64,
        {},
    ),
}
SEEN_IN_A_RUN = {
    "a large product": (TWO_LAYERS, 1e5 * floats(9, 64), {"w": W, "v": V}),
    "a tiny product": (TWO_LAYERS, 1e-7 * floats(9, 64), {"w": W, "v": V}),
    "a ragged product": (TWO_LAYERS, 1e5 * floats(9, 64), {"w": W[:, :7], "v": V[:7]}),
    "large values of attention": (
        "b = Tanh(x) s = MatMul(b, w) p = Softmax(s) y = MatMul(p, x)",
        1e6 * floats(64, 64),
        {"w": W},
    ),
    "an angle behind products": (
        "h = MatMul(x, w) g = MatMul(h, v) a = MatMul(g, w) y = Sin(a)",
        300 * floats(9, 64),
        {"w": W, "v": V},
    ),
    "an angle that is wrapped": (
        "h = MatMul(x, w) g = MatMul(h, v) a = MatMul(g, w) b = Mod<fmod = 1>(a, turn) y = Sin(b)",
        300 * floats(9, 64),
        {"w": W, "v": V, "turn": f32(2 * np.pi)},
    ),
    "an angle from an earlier stage": (
        "a = MatMul(x, w) n = NonZero(x) k = Cast<to = 1>(n) m = ReduceMin(k) b = Add(a, m) y = Sin(b)",
        300 * floats(9, 64),
        {"w": W},
    ),
    "one overflow behind another": (
        " ".join(f"h{n + 1} = MatMul(h{n}, w)" for n in range(9)).replace("h0", "x").replace("h9", "y"),
        1e8 * floats(9, 64),
        {"w": W},
    ),
}


def model_of(nodes, x, weights):
    return parse(f"(float[n, {x.shape[1]}] x) => (float[] y) {{ {nodes} }}", **weights)


def assert_near(y, model, x):
    expected = reference(model, {"x": x})["y"]
    np.testing.assert_allclose(np.asarray(y), expected, 0, 1e-2 * abs(expected).max())


@pytest.mark.parametrize("case", KNOWN_AHEAD)
def test_what_can_be_known_ahead_takes_one_plan(ctx, case):
    model, x, before = model_of(*KNOWN_AHEAD[case]), KNOWN_AHEAD[case][1], ctx.stats.plans
    assert_near(ti.InferenceEngine(ctx, "fp16").load_model(model).infer(x), model, x)
    assert ctx.stats.plans == before + 1


@pytest.mark.parametrize("case", SEEN_IN_A_RUN)
def test_the_rest_is_widened_once_and_remembered(ctx, case):
    model, x = model_of(*SEEN_IN_A_RUN[case]), f32(SEEN_IN_A_RUN[case][1])
    engine, ordinary = ti.InferenceEngine(ctx, "fp16").load_model(model), floats(*x.shape)
    assert_near(engine.infer(ordinary), model, ordinary)
    assert not engine._current().runner._widening.too_narrow
    assert_near(engine.infer(x), model, x)
    widened = ctx.stats.plans
    assert_near(engine.infer(x), model, x)
    assert ctx.stats.plans == widened
    assert_near(engine.infer(x[:5] if len(x) < 64 else x), model, x[:5] if len(x) < 64 else x)
    assert ctx.stats.plans <= widened + 2  # one for each stage


def test_tiny_rows_of_weights_meet_large_features(ctx):
    x = floats(9, 64) / SOME_TINY
    model = model_of("y = MatMul(x, w)", x, {"w": W * SOME_TINY[:, None]})
    assert_near(ti.InferenceEngine(ctx, "fp16").load_model(model).infer(x), model, x)


def test_one_element_that_overflows_is_seen(ctx):
    x = floats(500, 64)
    x[333, 17] = 1e6
    model = model_of(TWO_LAYERS, x, {"w": np.eye(64, dtype=f32), "v": V})
    engine = ti.InferenceEngine(ctx, "fp16").load_model(model)
    for length in (300, 500):  # the second plan's sizes are symbolic
        assert_near(engine.infer(x[:length]), model, x[:length])


def test_zeros_and_infinities_widen_nothing(ctx):
    x = floats(9, 64)
    engine, before = ti.InferenceEngine(ctx, "fp16"), ctx.stats.plans
    engine.load_model(model_of(TWO_LAYERS, x, {"w": W, "v": V}))
    assert not engine.infer(0 * x).any()
    assert not np.isfinite(engine.infer(np.inf * x)).any()
    assert ctx.stats.plans == before + 1


def test_with_tensors_a_new_plan_is_tried_and_a_later_fault_raises_once(ctx):
    x = floats(9, 64)
    model, large = model_of(TWO_LAYERS, x, {"w": W, "v": V}), ti.Tensor.from_array(ctx, 1e5 * x)
    engine = ti.InferenceEngine(ctx, "fp16")
    assert_near(engine.load_model(model).infer(large), model, 1e5 * x)

    engine.load_model(model).infer(ti.Tensor.from_array(ctx, x))
    before = ctx.stats.readbacks
    wrong = engine.infer(large)
    assert ctx.stats.readbacks == before
    with pytest.raises(ti.PrecisionError, match=r"node '(MatMul_0|Relu_1)'.*run again"):
        wrong.download()
    assert_near(engine.infer(large), model, 1e5 * x)


@pytest.mark.parametrize("growth", [40, 1 / 40], ids=["too large", "too small in its last turns"])
def test_a_fault_in_a_loop_runs_the_model_again(ctx, growth):
    model = parse(
        """(float[9, 64] x) => (float[9, 64] y) {
            y = Loop(trips, , x) <body = body (int64 turn, bool go, float[9, 64] a)
                    => (bool again, float[9, 64] b) {
                again = Identity(go)
                h = MatMul(a, w)
                b = MatMul(h, v)
            }>
        }""",
        trips=4,
        w=W * growth,
        v=V,
    )
    assert_near(ti.InferenceEngine(ctx, "fp16").load_model(model).infer(floats(9, 64)), model, floats(9, 64))


@pytest.mark.parametrize(
    ("of_x", "of_w", "scale"), [(1, 1, np.inf), (1e-10, 100, 1e38), (1e20, 1e-15, 1e-30)]
)
def test_a_scale_is_not_folded_where_float32_cannot_hold_the_product(ctx, of_x, of_w, scale):
    x, weights = floats(2, 8) * f32(of_x), {"w": floats(8, 4) * f32(of_w), "s": f32([1, scale, 1, 1])}
    model = model_of("m = MatMul(x, w) y = Mul(m, s)", x, weights)
    y = ti.InferenceEngine(ctx).load_model(model).infer(x)
    np.testing.assert_allclose(y, reference(model, {"x": x})["y"], 1e-4)
