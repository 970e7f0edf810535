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
    assert cost_of_last(ctx, NESTED, *feeds)[::2] == (2, 1)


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
    assert cost_of_last(ctx, loop("a", inner), *runs(3, 4, 5))[::2] == (2, 1)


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


def halving(trips="", stacks=False, **constants):
    """It halves x until that is small, and adds up a table's entry for each turn, of which there are 80."""
    return parse(
        f"""(float[4] x) => (float[4] y, float sum{", float[t, 4] all" * stacks}) {{
            first = ReduceL1<keepdims = 0>(x)
            large = Greater(first, half)
            y, sum{", all" * stacks} = Loop({trips}, large, x, half)
                <body = g (int64 i, bool go, float[4] a, float s)
                        => (bool again, float[4] b, float t{", float[4] each" * stacks}) {{
                    b = Mul(a, half)
                    size = ReduceL1<keepdims = 0>(b)
                    again = Greater(size, half)
                    entry = Gather(table, i)
                    t = Add(s, entry)
                    {"each = Neg(a)" * stacks}
                }}>
        }}""",
        half=np.float32(0.5),
        table=floats(80),
        **constants,
    )


def taking(*turns):
    return [{"x": np.full(4, 2.0 ** (count - 3.5), np.float32)} for count in turns]


@pytest.mark.parametrize("limit", [{}, {"trips": "most", "most": 50}], ids=["endless", "counted"])
def test_a_condition_is_read_only_now_and_then(ctx, limit):
    """The turns that are queued after the 80th would index past the table."""
    plans, _, readbacks = cost_of_last(ctx, halving(**limit), *taking(0, 1, 3, 3, 3, 80))
    assert plans == 1 and readbacks < 14


def test_a_loop_with_a_condition_stacks_the_turns_that_it_took(ctx):
    _, _, readbacks = cost_of_last(ctx, halving("most", stacks=True, most=70), *taking(1, 3, 80, 40))
    assert readbacks < 12


def test_an_overflow_in_half_precision_does_not_make_a_loop_endless(ctx):
    model = parse(
        """(float[4, 64] x) => (float[4, 64] y) {
            y = Loop(, yes, x) <body = g (int64 i, bool go, float[4, 64] a) => (bool again, float[4, 64] b) {
                large = MatMul(a, up)
                b = MatMul(large, down)
                peak = ReduceMax<keepdims = 0>(b)
                is_small = Less(peak, one)
                again = Not(is_small)
            }>
        }""",
        up=np.eye(64, dtype=np.float32) * 128,
        down=np.eye(64, dtype=np.float32) / 512,
        yes=True,
        one=np.float32(1),
    )
    feeds = {"x": np.full((4, 64), 1000, np.float32)}
    assert_same(ti.InferenceEngine(ctx, "fp16").load_model(model).run(feeds), reference(model, feeds))


def test_a_loop_with_a_condition_keeps_to_the_limit_and_reports_faults(ctx):
    engine = ti.InferenceEngine(ctx, max_loop_trips=6).load_model(halving())
    engine.run(*taking(6))
    with pytest.raises(ti.LimitError, match="more than 6 turns"):
        engine.run(*taking(7))
    engine, endless = ti.InferenceEngine(ctx).load_model(halving()), {"x": np.full(4, np.inf, np.float32)}
    with pytest.raises(ti.InputError, match="Gather"):
        engine.run(endless)
    (feeds,) = taking(20)
    results = engine.run({"x": ti.Tensor.from_array(ctx, feeds["x"])})
    assert_same({name: np.asarray(y) for name, y in results.items()}, reference(halving(), feeds))
