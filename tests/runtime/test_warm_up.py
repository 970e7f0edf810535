"""After `warm_up`, no size in its ranges compiles anything."""

import itertools
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import assert_same, classifier, encoder, floats, parse, reference, tokens
from tinyinfer.runtime import plan_cache, size_ranges, warm_up

DOUBLE = parse("(float[rows, columns] x) => (float[rows, columns] y) { y = Add(x, x) }")
RESHAPE = parse("(float[n, 6] x, int64[2] shape) => (float[a, b] y) { h = Neg(x) y = Reshape(h, shape) }")
# The square root of a size is no polynomial, so each size takes a plan.
PINNING = parse(
    """(float[n] x) => (float[m] y) {
        shape = Shape(x) real = Cast<to = 1>(shape) root = Sqrt(real) count = Cast<to = 7>(root)
        y = Tile(x, count)
    }"""
)


@contextmanager
def compiling_nothing(ctx):
    before = ctx.stats
    yield
    assert (ctx.stats.plans, ctx.stats.pipelines) == (before.plans, before.pipelines)


def loaded(ctx, model, **options):
    return ti.InferenceEngine(ctx).load_model(model, **options)


def test_no_size_in_the_ranges_compiles(ctx):
    engine = loaded(ctx, model := encoder())
    engine.run(tokens(2, 5))
    assert engine.warm_up(batch=(1, 4), length=(1, 20)) is engine
    with compiling_nothing(ctx):
        for size in itertools.product(range(1, 5), range(1, 21)):
            assert_same(engine.run(tokens(*size)), reference(model, tokens(*size)))
        engine.warm_up(batch=(1, 4), length=(1, 20))


def test_ranges_are_covered_across_chunks_and_from_zero(ctx, monkeypatch):
    monkeypatch.setattr(size_ranges, "_CHUNK", 5)
    engine = loaded(ctx, DOUBLE).warm_up(rows=(0, 3), columns=range(9, 0, -4))
    with compiling_nothing(ctx):
        for x in itertools.starmap(floats, itertools.product(range(4), (1, 5, 9))):
            assert np.array_equal(engine.infer(x), 2 * x)


def test_it_prepares_for_run_infer_and_tensors_or_for_the_outputs_that_are_named(ctx):
    engine, x = loaded(ctx, classifier()).warm_up(batch=(2, 8)), floats(5, 16)
    other = loaded(ctx, classifier()).warm_up(outputs=["features"], batch=5)
    with compiling_nothing(ctx):
        engine.run({"x": x}), engine.infer(x), engine.infer(ti.Tensor.from_array(ctx, x))
        other.run({"x": x}, ["features"])


def test_other_sizes_push_no_warmed_plan_out(ctx, monkeypatch):
    monkeypatch.setattr(plan_cache, "_MAX_PLANS_PER_STAGE", 2)
    engine = loaded(ctx, PINNING).warm_up(n=(2, 5))
    for size in range(6, 10):
        engine.infer(floats(size))
    with compiling_nothing(ctx):
        assert [engine.infer(floats(size)).size for size in range(2, 6)] == [2, 3, 8, 10]


def test_plans_that_are_not_in_use_give_up_their_memory_and_stay(monkeypatch):
    monkeypatch.setattr(plan_cache, "_MAX_BYTES_IN_OTHER_PLANS", 1 << 10)
    with ti.GPUContext() as ctx:
        engine, large = loaded(ctx, DOUBLE).warm_up(rows=(1, 2), columns=(2, 1 << 16)), floats(2, 1 << 16)
        with compiling_nothing(ctx):
            for columns in (2, 3):
                assert np.array_equal(engine.infer(large), 2 * large)
                assert ctx.stats.bytes_in_use > 2 * large.nbytes
                engine.infer(floats(1, columns))
                assert ctx.stats.bytes_in_use < large.nbytes


def test_an_example_gives_the_other_sizes_and_the_values_that_decide_a_shape(ctx):
    engine = loaded(ctx, RESHAPE)
    with pytest.raises(ti.InputError, match="values of input 'shape' decide a shape"):
        engine.warm_up(n=(2, 9))
    engine = loaded(ctx, RESHAPE).warm_up({"x": floats(1, 6), "shape": [-1, 3]}, n=(2, 9))
    other = loaded(ctx, DOUBLE).warm_up({"x": floats(1, 7)}, rows=(2, 3))
    with compiling_nothing(ctx):
        assert engine.run({"x": floats(4, 6), "shape": [-1, 3]})["y"].shape == (8, 3)
        other.infer(floats(2, 7))


def test_dimensions_may_be_unnamed_or_sums_of_others(ctx):
    model = parse("(float[?] a, float[n] b, float[m] c) => (float[] y) { y = Concat<axis = 0>(a, b, c) }")
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = "n + 1"
    engine = loaded(ctx, model).warm_up(n=(2, 5), **{"a[0]": (2, 3)})
    with compiling_nothing(ctx):
        assert engine.run({"a": floats(2), "b": floats(4), "c": floats(5)})["y"].size == 11


def test_state_and_random_numbers_stay_as_they_were(ctx):
    model = parse(
        """(float[n, 2] x, float[1, 2] total) => (float[n, 2] y, float[1, 2] next) {
            noise = RandomNormalLike(x) y = Add(noise, total) sum = ReduceSum(x, first) next = Add(sum, total)
        }""",
        first=[0],
    )
    warmed, plain = (ti.InferenceEngine(ctx, seed=1).load_model(model, state={"total": "next"}) for _ in "ab")
    warmed.infer(floats(3, 2)), plain.infer(floats(3, 2))
    warmed.warm_up(n=(1, 9))
    with compiling_nothing(ctx):
        found = warmed.infer(floats(5, 2))
    assert np.allclose(found, plain.infer(floats(5, 2)))
    assert np.allclose(warmed.get_state()["total"], plain.get_state()["total"])


def test_it_says_that_a_growing_state_takes_more_plans(ctx):
    model = parse(
        """(float[n, 2] x, float[old, 2] past) => (float[1, 1] y, float[all, 2] present) {
            present = Concat<axis = 0>(past, x) y = ReduceSum(present)
        }"""
    )
    engine = loaded(ctx, model, state={"past": "present"})
    with pytest.warns(ti.TinyInferWarning, match="only runs in which the state 'past' is empty"):
        engine.warm_up(n=(2, 6))
    assert engine.get_state() == {}
    with compiling_nothing(ctx):
        engine.infer(floats(4, 2))


def test_it_says_that_it_stops_at_a_graph_break(ctx):
    engine = loaded(ctx, parse("(float[n] x) => (int64[1, m] y) { y = NonZero(x) }"))
    with pytest.warns(ti.TinyInferWarning, match="only up to its first graph break"):
        engine.warm_up(n=(2, 30))
    before = ctx.stats.plans
    for size in (5, 9, 30):
        assert engine.infer(floats(size)).tolist() == [[*range(size)]]
    assert ctx.stats.plans - before == 1  # the later stage is symbolic from its first run


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"row": 2}, r"unknown dimension 'row'. The model's open ones are \['rows', 'columns'\]"),
        ({"rows": 2}, r"needs the sizes of \['columns'\]"),
        ({"rows": (8, 1), "columns": 2}, r"rows is reversed: pass \(1, 8\)"),
        ({"rows": range(3, 3), "columns": 2}, "holds no size"),
        ({"rows": (-1, 1), "columns": 2}, "must be from 0 to"),
        ({"rows": (1, 10**30), "columns": 2}, "must be from 0 to"),
        *(({"rows": bad, "columns": 2}, "rows must be a size") for bad in ("18", 2.0, (1, 2, 3), None, True)),
    ],
)
def test_bad_ranges_are_refused(engine, sizes, message):
    with pytest.raises(ti.InputError, match=message):
        engine.load_model(DOUBLE).warm_up(**sizes)


def test_a_size_that_the_model_cannot_take_is_named(ctx):
    model = parse("(float[n] x) => (float[n] y) { y = Add(x, w) }", w=floats(4))
    with pytest.raises(ti.InputError, match=r"cannot warm up for n=9: .*do not broadcast"):
        loaded(ctx, model).warm_up(n=(1, 9))


def test_ranges_past_the_limits_are_refused_after_few_plans(ctx, monkeypatch):
    before = ctx.stats.plans
    with pytest.raises(ti.LimitError, match="10,000,000,000 combinations"):
        loaded(ctx, DOUBLE).warm_up(rows=(1, 10**5), columns=(1, 10**5))
    with pytest.raises(ti.LimitError, match="takes a plan for each n"):
        loaded(ctx, PINNING).warm_up(n=(1, 500))
    assert ctx.stats.plans - before <= 4
    monkeypatch.setattr(warm_up, "_MAX_PLANS", 2)
    with pytest.raises(ti.LimitError, match="more than the 2 plans"):
        loaded(ctx, DOUBLE).warm_up(rows=(1, 2), columns=(1, 2))


@pytest.mark.parametrize("is_terminal", [False, True])
def test_progress_is_drawn_only_on_a_terminal(ctx, capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    loaded(ctx, DOUBLE).warm_up(rows=(1, 3), columns=2)
    out, err = capsys.readouterr()
    assert out == ""
    assert "Compiling plans" in err if is_terminal else err == ""
