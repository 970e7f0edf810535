"""A plan is replayed for other sizes and values only where it is right for them."""

import gc
import weakref

import numpy as np
import pytest

import tinyinfer as ti
from tests.frontend.onnx.operator_cases import Case, w
from tests.onnx_models import VOCABULARY, assert_same, encoder, floats, parse, reference, tokens

X = floats(2, 3, 8)
CHANGING_LENGTH = [
    Case("Slice", X, [-9], [12], [2]),
    Case("Slice", X, [-2], [-(2**63)], [2], [-3]),
    Case("Pad", X, [0, 0, 2, 0, 0, 3], mode="reflect"),
    Case("Split", X, axis=2, num_outputs=2, outputs=2),
    Case("Concat", X, w(2, 3, 2), axis=2),
    Case("Reshape", X, [-1, 6]),
    Case("Add", X, w(3, 1)),
    Case("ArgMax", X, axis=2),
    Case("ReduceMean", X, [2]),
    Case("Conv", X, w(4, 3, 3), strides=[2], auto_pad="SAME_UPPER"),
    Case("AveragePool", X, kernel_shape=[3], strides=[2], pads=[1, 1], ceil_mode=1),
]
RESHAPE = "(float[12] x, int64[2] shape) => (float[a, b] y) { h = Neg(x) y = Reshape(h, shape) }"


@pytest.mark.parametrize("case", CHANGING_LENGTH, ids=lambda case: case.operator)
def test_an_operator_stays_right_as_a_size_changes(case, engine):
    engine.load_model(case.model)
    for length in (8, 10, 11, 4, 13, 70, 8):
        feeds = {"x0": floats(2, 3, length)}
        assert_same(engine.run(feeds), reference(case.model, feeds))


def test_sizes_that_changed_alike_may_part_or_broadcast(engine):
    engine.load_model(parse("(float[?, ?] a, float[?] b) => (float[?, ?] y) { y = Mul(a, b) }"))
    for rows, columns, length in ((2, 2, 2), (3, 3, 3), (4, 5, 5), (4, 5, 1), (4, 1, 6), (0, 5, 5)):
        a, b = floats(rows, columns), floats(length)
        assert_same(engine.run({"a": a, "b": b}), {"y": a * b})
    with pytest.raises(ti.InputError, match=r"\('a' \[4, 5\], 'b' \[6\]\).*do not broadcast"):
        engine.run({"a": floats(4, 5), "b": floats(6)})


def test_an_input_that_decides_a_shape_is_guarded_by_value(engine):
    engine.load_model(parse(RESHAPE))
    shape = np.zeros(2, np.int64)  # changed in place, so a plan must keep its own copy
    for shape[:] in ((3, 4), (6, 2), (3, 4)):
        assert_same(engine.run({"x": floats(12), "shape": shape}), {"y": -floats(12).reshape(shape)})


def test_a_shape_may_depend_on_real_data(engine):
    model = parse("(int64[99] x) => (float[?] y) { n = ReduceSum(x) y = ConstantOfShape(n) }")
    engine.load_model(model)
    assert [engine.infer(np.full(99, n)).shape for n in (1, 2, 1)] == [(99,), (198,), (99,)]


def test_no_input_is_kept_after_the_run(engine):
    alive = weakref.ref(x := floats(12).copy())
    gc.disable()
    try:
        engine.load_model(parse(RESHAPE)).run({"x": x, "shape": [3, 4]})
        del x
        assert alive() is None
    finally:
        gc.enable()


def test_a_named_dimension_that_disagrees_is_the_cause(engine):
    with pytest.raises(ti.InputError, match="the dimension 'length' is 5 in 'ids' but 6 in 'mask'"):
        engine.load_model(encoder()).run({"ids": tokens(1, 5)["ids"], "mask": tokens(1, 6)["mask"]})


@pytest.mark.parametrize("index", [VOCABULARY, -VOCABULARY - 1])
def test_a_token_outside_the_vocabulary_is_refused_on_a_warm_run(index, engine):
    feeds = tokens(1, 5)
    engine.load_model(encoder()).run(feeds)
    feeds["ids"][0, 2] = index
    with pytest.raises(
        ti.InputError, match=f"'ids' holds the index {index}, and there are only {VOCABULARY}"
    ):
        engine.run(feeds)


def test_ids_are_checked_through_a_cast_to_int32(engine):
    graph = "(int64[n] x) => (float[n] y) { narrow = Cast<to = 6>(x) y = Gather(table, narrow) }"
    with pytest.raises(ti.InputError, match="holds the index 9"):
        engine.load_model(parse(graph, table=floats(9))).infer([0, 9])


def test_running_out_of_memory_is_a_limit_error(engine):
    with pytest.raises(ti.LimitError):
        engine.load_model(Case("ConstantOfShape", [2**29, 2**29]).model).run({})


def test_a_fed_size_beside_a_symbolic_one_breaks_no_graph(ctx):
    model = parse(
        """(float[rows, 12] x, int64[1] parts) => (float[rows, a, b] y) {
            rows = Shape<end = 1>(x)
            shape = Concat<axis = 0>(rows, parts, rest)
            y = Reshape(x, shape)
        }""",
        rest=[-1],
    )
    engine = ti.InferenceEngine(ctx).load_model(model)
    for rows in (2, 3, 4):
        before, x = ctx.stats.readbacks, floats(rows, 12)
        assert_same(engine.run({"x": x, "parts": [3]}), {"y": x.reshape(rows, 3, 4)})
        assert ctx.stats.readbacks - before == 1


def test_sizes_that_are_fed_as_int32_become_symbolic(ctx):
    model = parse(
        """(float[40] x, int32[1] start, int32 count) => (float[a] y, int32[b] z) {
            length = Reshape(count, flat)
            end = Add(start, length)
            y = Slice(x, start, end)
            first = Squeeze(start)
            last = Squeeze(end)
            step = Cast<to = 6>(one)
            z = Range(first, last, step)
        }""",
        flat=[1],
        one=1,
    )
    engine, before = ti.InferenceEngine(ctx).load_model(model), ctx.stats.plans
    for n in range(8):
        feeds = {"x": floats(40), "start": np.int32([2 + n]), "count": np.array(11 + 2 * n, np.int32)}
        assert_same(engine.run(feeds), reference(model, feeds))
    assert ctx.stats.plans - before == 2
