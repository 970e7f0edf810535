"""Shapes and branches that depend on data, and loops."""

from functools import partial

import numpy as np
import onnxruntime
import pytest

import tinyinfer as ti
from tests.onnx_models import floats, parse


def assert_runs_like_onnxruntime(engine, model, *runs):
    engine.load_model(model)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for feeds in runs:
        feeds = {name: np.asarray(value) for name, value in feeds.items()}
        for actual, expected in zip(engine.run(feeds).values(), session.run(None, feeds), strict=True):
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(actual, expected, 1e-4, 1e-5)


def growth(ctx, counter, work):
    before = getattr(ctx.stats, counter)
    work()
    return getattr(ctx.stats, counter) - before


POSITIVES = parse(
    """(float[n, 8] x) => (float[m, 5] y, int64[2] shape) {
        shape = Shape(x)
        sums = ReduceSum<keepdims = 0>(x, one)
        keep = Greater(sums, zero)
        found = NonZero(keep)
        rows = Squeeze(found, first)
        kept = Gather(x, rows)
        y = MatMul(kept, w)
    }""",
    one=[1],
    first=[0],
    zero=np.float32(0),
    w=floats(8, 5),
)


def test_a_count_becomes_a_size(engine):
    inputs = [floats(n, 8) for n in (30, 41, 2, 30)] + [-abs(floats(30, 8)), floats(0, 8)]
    assert_runs_like_onnxruntime(engine, POSITIVES, *({"x": x} for x in inputs))


def test_new_counts_need_no_new_plans_and_only_the_count_is_read_back(ctx):
    engine = ti.InferenceEngine(ctx).load_model(POSITIVES)
    inputs = [ti.Tensor.from_array(ctx, floats(n, 8)) for n in range(20, 60)]
    assert growth(ctx, "plans", lambda: [engine.infer(x) for x in inputs]) <= 5
    assert growth(ctx, "readbacks", lambda: engine.infer(inputs[3])) == 1


MASKED_UPDATES = parse(
    """(float[n] x) => (float[n] y) {
        above = Greater(x, zero)
        found = NonZero(above)
        high = Transpose(found)
        highs = GatherND(x, high)
        roots = Sqrt(highs)
        h = ScatterND(x, high, roots)
        below = Not(above)
        others = NonZero(below)
        low = Transpose(others)
        lows = GatherND(x, low)
        negated = Neg(lows)
        g = ScatterND(h, low, negated)
        large = Greater(g, one)
        last = NonZero(large)
        top = Transpose(last)
        tops = GatherND(x, top)
        y = ScatterND(g, top, tops)
    }""",
    zero=np.float32(0),
    one=np.float32(1),
)


def test_masks_that_are_known_together_share_one_graph_break(ctx):
    engine = ti.InferenceEngine(ctx).load_model(MASKED_UPDATES)
    assert growth(ctx, "plans", partial(engine.infer, floats(20))) == 3
    assert growth(ctx, "plans", partial(engine.infer, floats(23))) == 3
    assert growth(ctx, "plans", partial(engine.infer, floats(30))) == 0
    assert_runs_like_onnxruntime(engine, MASKED_UPDATES, {"x": floats(20)}, {"x": abs(floats(9))})


def test_a_length_that_a_kernel_computes(engine):
    model = parse(
        """(float[n] durations) => (float[m] y) {
            total = ReduceSum<keepdims = 0>(durations)
            length = Cast<to = 7>(total)
            steps = Range(zero, length, one)
            y = Cast<to = 1>(steps)
        }""",
        zero=0,
        one=1,
    )
    assert_runs_like_onnxruntime(
        engine, model, *({"durations": np.ones(n, np.float32)} for n in (3, 9, 70, 1))
    )


def test_an_input_that_gives_a_shape_shares_one_plan_among_its_values(ctx):
    engine = ti.InferenceEngine(ctx).load_model(
        parse("(float[1] x, int64[2] s) => (float[a, b] y) { y = Expand(x, s) }")
    )

    def run_all():
        for n in range(2, 30):
            np.testing.assert_array_equal(engine.run({"x": [float(n)], "s": [3, n]})["y"], np.full((3, n), n))

    assert growth(ctx, "plans", run_all) == 2


def test_nested_branches_on_computed_conditions(engine):
    model = parse(
        """(float[n] x) => (float[m] y) {
            total = ReduceSum<keepdims = 0>(x)
            positive = Greater(total, zero)
            picked = If(positive) <
                then_branch = a () => (float[m] t) {
                    peak = ReduceMax<keepdims = 0>(x)
                    large = Greater(peak, two)
                    t = If(large) <
                        then_branch = b () => (float[m] u) { u = Concat<axis = 0>(x, x) },
                        else_branch = c () => (float[m] u) <float three = {3}> { u = Mul(x, three) }>
                },
                else_branch = d () => (float[m] t) { t = Neg(x) }>
            y = Add(picked, total)
        }""",
        zero=np.float32(0),
        two=np.float32(2),
    )
    rows = ([1, 1], [3, 1], [-1, 0], [1, 1, 1], [5, 0, 0])
    assert_runs_like_onnxruntime(engine, model, *({"x": np.float32(row)} for row in rows))


def counted_loop():
    return parse(
        """(float[3, 9] x, int64 trips) => (float[3, 9] y, float[t, 3, 9] all, bool[t, 3, 9] signs) {
            scale = ReduceMean<keepdims = 0>(x)
            y, all, signs = Loop(trips, , x) <body = body (int64 i, bool go, float[3, 9] h)
                    => (bool again, float[3, 9] next, float[3, 9] each, bool[3, 9] sign) {
                again = Identity(go)
                product = MatMul(h, w)
                turn = Cast<to = 1>(i)
                shift = Mul(turn, scale)
                shifted = Add(product, shift)
                next = Tanh(shifted)
                each = Identity(next)
                sign = Less(next, h)
            }>
        }""",
        w=floats(9, 9) / 3,
    )


def test_a_counted_loop(engine):
    assert_runs_like_onnxruntime(
        engine, counted_loop(), *({"x": floats(3, 9), "trips": n} for n in (5, 1, 12, 0))
    )


def test_a_counted_loop_is_one_plan_and_reads_nothing_back(ctx):
    engine = ti.InferenceEngine(ctx).load_model(counted_loop())
    feeds = {"x": ti.Tensor.from_array(ctx, floats(3, 9)), "trips": 40}
    assert growth(ctx, "plans", lambda: engine.run(feeds)) == 1
    assert growth(ctx, "readbacks", lambda: engine.run(feeds)) == 0


def test_the_outputs_of_a_loop_come_back_in_one_readback(ctx):
    engine = ti.InferenceEngine(ctx).load_model(counted_loop())
    assert growth(ctx, "readbacks", lambda: engine.run({"x": floats(3, 9), "trips": 5})) == 1


def test_a_constant_that_another_size_turns_into_a_tensor_is_not_read_back(ctx):
    model = parse(
        """(float[n] x) => (float[n] y) {
            shape = Shape(x)
            square = Pow(shape, two)
            y = Loop(trips, , x) <body = body (int64 i, bool go, float[n] h) => (bool again, float[n] next) {
                again = Identity(go)
                step = Cast<to = 1>(square)
                next = Add(h, step)
            }>
        }""",
        two=2,
        trips=9,
    )
    engine, runs = ti.InferenceEngine(ctx), [{"x": floats(n)} for n in (3, 5, 3)]
    assert_runs_like_onnxruntime(engine, model, *runs)
    assert [growth(ctx, "readbacks", partial(engine.run, feeds)) for feeds in runs] == [1, 1, 1]


DOUBLING = parse(
    """(float[n] x, float limit) => (float[m] y, float[t] totals) {
        y, totals = Loop(, yes, x) <body = body (int64 i, bool go, float[a] h)
                => (bool again, float[b] next, float total) {
            total = ReduceSum<keepdims = 0>(h)
            again = Less(total, limit)
            next = Concat<axis = 0>(h, x)
        }>
    }""",
    yes=True,
)


def test_a_loop_that_grows_its_state_until_a_condition_fails(engine):
    assert_runs_like_onnxruntime(
        engine, DOUBLING, *({"x": np.float32([1, 2]), "limit": np.float32(n)} for n in (30, 1))
    )


@pytest.mark.parametrize("device", ["gpu", "cpu"])
def test_loops_have_a_limit(ctx, device):
    engine = ti.InferenceEngine(ctx if device == "gpu" else None, device=device, max_loop_trips=6)
    with pytest.raises(ti.LimitError, match=r"more than 6 turns.*max_loop_trips"):
        engine.load_model(DOUBLING).run({"x": [0], "limit": 1})
    with pytest.raises(ti.LimitError, match="more than 6 turns"):
        engine.load_model(counted_loop()).run({"x": floats(3, 9), "trips": 2**62})
    assert len(engine.run({"x": floats(3, 9), "trips": 6})["all"]) == 6


def test_a_scan_along_other_axes_and_backward(engine):
    model = parse(
        """(float[4] h0, float[4, n] x) => (float[4] h, float[4, n] y) {
            h, y = Scan(h0, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                    scan_output_axes = [1], scan_output_directions = [1],
                body = body (float[4] state, float[4] item) => (float[4] next, float[4] out) {
                    next = Add(state, item)
                    out = Mul(next, item)
                }>
        }"""
    )
    assert_runs_like_onnxruntime(engine, model, *({"h0": floats(4), "x": floats(4, n)} for n in (6, 3)))
