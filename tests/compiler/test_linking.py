"""Loops that run inside one plan."""

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import assert_same, floats, parse, reference

NESTED = parse(
    """(float[t, 2, 8] x, float[2, 8] h) => (float[2, 8] last, float[t, 2, 8] y) {
        last, all = Scan(h, x) <num_scan_inputs = 1,
            body = outer (float[2, 8] state, float[2, 8] item) => (float[2, 8] next, float[2, 8] out) {
                start = Add(state, item)
                next = Loop(three, yes, start) <body = inner (int64 i, bool go, float[2, 8] a)
                        => (bool again, float[2, 8] b) {
                    again = Identity(go)
                    shares = Softmax(a)
                    weighted = Mul(shares, item)
                    b = Softmax(weighted)
                }>
                out = Sub(next, state)
            }>
        y = Neg(all)
    }""",
    three=3,
    yes=True,
)


def cost_of_last(ctx, model, *runs):
    """The plans that all runs take, and the submits and readbacks of the last. Their results are checked."""
    engine, plans = ti.InferenceEngine(ctx).load_model(model), ctx.stats.plans
    for feeds in runs:
        feeds, before = {name: np.asarray(value) for name, value in feeds.items()}, ctx.stats
        assert_same(engine.run(feeds), reference(model, feeds))
    after = ctx.stats
    return after.plans - plans, after.submits - before.submits, after.readbacks - before.readbacks


def loop(carried, body, outputs="float[4] y", before="", after="", trips="trips", **constants):
    """Each of `carried` starts as x, and has a next value of its own name with a 1."""
    inside, nexts = (", ".join(f"float[4] {name}{end}" for name in carried) for end in ("", "1"))
    return parse(
        f"""(float[4] x, int64 trips) => ({outputs}) {{
            {before}
            {", ".join("yz"[: len(carried)])} = Loop({trips}, , {", ".join("x" * len(carried))})
                <body = g (int64 i, bool go, {inside}) => (bool again, {nexts}) {{
                    again = Identity(go)
                    {body}
                }}>
            {after}
        }}""",
        **constants,
    )


def runs(*trips):
    return [{"x": floats(4), "trips": count} for count in trips]


def test_a_loop_in_a_scan_of_any_length(ctx):
    feeds = ({"x": floats(length, 2, 8), "h": floats(2, 8)} for length in (2, 3, 5, 4))
    assert cost_of_last(ctx, NESTED, *feeds) == (2, 1, 1)


@pytest.mark.parametrize(
    "body",
    [
        "a1 = Add(a, b) b1 = Identity(a)",
        "a1 = Identity(b) b1 = Identity(a)",
        "s = Softmax(a) a1 = Softmax(s) b1 = Add(a1, a)",
        "a1 = Add(a, b) b1 = Identity(a1)",
        "t = Cast<to = 1>(i) a1 = Add(b, t) b1 = Identity(b)",
    ],
    ids=["Fibonacci", "swapped", "read after it is made", "one value twice", "unchanged"],
)
def test_each_turn_reads_the_values_of_the_one_before(ctx, body):
    assert cost_of_last(ctx, loop("ab", body, "float[4] y, float[4] z"), *runs(5, 5)) == (1, 1, 1)


def test_an_inner_loop_reads_the_turn_of_the_outer(ctx):
    inner = """a1 = Loop(trips, , a) <body = h (int64 j, bool on, float[4] c) => (bool more, float[4] d) {
        more = Identity(on) both = Mul(i, j) t = Cast<to = 1>(both) d = Add(c, t)
    }>"""
    assert cost_of_last(ctx, loop("a", inner), *runs(3, 4, 5)) == (2, 1, 1)


def test_a_recurrent_layer_in_a_loop(ctx):
    body = "s = Reshape(a, steps) o = RNN<hidden_size = 1>(s, w, w) a1 = Reshape(o, flat)"
    model = loop("a", body, steps=[4, 1, 1], flat=[4], w=floats(1, 1, 1))
    assert cost_of_last(ctx, model, *runs(3, 3)) == (1, 1, 1)


def test_a_count_that_a_kernel_computes_is_read_back_once(ctx):
    before = "size = Abs(x) total = ReduceSum<keepdims = 0>(size) count = Cast<to = 7>(total)"
    model, feeds = loop("a", "a1 = Cos(a)", before=before, trips="count"), {"x": floats(4) * 20, "trips": 0}
    plans, submits, readbacks = cost_of_last(ctx, model, feeds, feeds)
    assert (plans, readbacks) == (2, 2) and submits < 6


@pytest.mark.parametrize("after", ["n = NonZero(y)", "r = Relu(y) n = NonZero(r)"])
def test_a_shape_may_depend_on_its_result(ctx, after):
    model = loop("a", "a1 = Sin(a)", "float[4] y, int64[1, k] n, float[4] w", after=f"{after} w = Add(x, y)")
    assert cost_of_last(ctx, model, *runs(30, 30))[1] < 8


def test_a_long_loop_takes_several_submits(ctx):
    plans, submits, readbacks = cost_of_last(ctx, loop("a", "a1 = Neg(a)"), *runs(3001))
    assert (plans, readbacks) == (1, 1) and 1 < submits < 40
