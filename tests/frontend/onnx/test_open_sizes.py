"""Forms in which exporters use a size. It must stay symbolic, or each new length costs a plan."""

import numpy as np
import pytest

import tinyinfer as ti
from tests.frontend.onnx.operator_cases import Case, w
from tests.onnx_models import assert_same, floats, parse, reference
from tinyinfer.ir import build
from tinyinfer.ir.dims import SizeScope, expr_of
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.expr import evaluate
from tinyinfer.ir.graph import constant, elementwise, sizes
from tinyinfer.ir.known_values import known
from tinyinfer.ir.types import FLOAT32, INT64

NUMBERS = {"zero": 0, "second": [1], "four": [4], "none": np.float32(0), "three": np.float32(3)}
LENGTH = "shape = Shape(x) n = Gather(shape, zero) real = Cast<to = 1>(n)"
MODELS = {
    "an empty slice": "rest = Slice(x, four, four, second) y = Concat<axis = 1>(x, rest)",
    "a range of floats": f"{LENGTH} y = Range(none, real, three)",
    "a range by a size": f"{LENGTH} all = Size(x) steps = Range(zero, all, n) y = Cast<to = 1>(steps)",
    "a quotient rounded up": f"""{LENGTH}
        quotient = Div(real, three)
        frames = Ceil(quotient)
        count = Cast<to = 7>(frames)
        wanted = Reshape(count, second)
        y = ConstantOfShape(wanted)""",
}


def model_of(nodes):
    return parse(f"(float[n, 4] x) => (float[] y) {{ {nodes} }}", **NUMBERS)


@pytest.mark.parametrize("name", MODELS)
def test_further_lengths_share_one_plan(name, ctx):
    model = model_of(MODELS[name])
    engine, before = ti.InferenceEngine(ctx).load_model(model), ctx.stats.plans
    for feeds in ({"x": floats(rows, 4)} for rows in (6, 7, 9, 13)):
        assert_same(engine.run(feeds), reference(model, feeds))
    assert ctx.stats.plans - before == 2


@pytest.mark.parametrize("use", ["Relu(rest)", "ReduceSum(rest, second)", "Gather(x, places)"])
def test_an_empty_tensor_that_is_read_has_its_other_sizes(use, ctx):
    model = model_of(f"rest = Slice(x, four, four, second) places = Cast<to = 7>(rest) y = {use}")
    engine = ti.InferenceEngine(ctx).load_model(model)
    for feeds in ({"x": floats(rows, 4)} for rows in (2, 3, 5)):
        assert_same(engine.run(feeds), reference(model, feeds))


@pytest.mark.parametrize(
    ("formula", "stays_symbolic"),
    [
        (lambda n: elementwise("ceil", (n - 7) / 320 + 1), True),
        (lambda n: elementwise("floor", (40 - n) / 3), True),
        (lambda n: (40 - n) / 7, True),
        (lambda n: build.concat([build.reshape(x, [1]) for x in (n * 1.5, n / 4)], 0), True),
        (lambda n: n * 0.7, True),
        (lambda n: elementwise("floor", 0.6 * n), True),
        (lambda n: elementwise("ceil", n * 0.7 + 2), True),
        (lambda n: elementwise("floor", n / 1.1), True),
        (lambda n: n * constant([1, 0.6, 1 / 3], FLOAT32), True),
        (lambda n: n * 2**0.5, False),
        (lambda n: n / 49 * 49, False),
    ],
)
def test_arithmetic_in_floats_gives_what_float32_does(formula, stays_symbolic):
    def result(size):
        return build.cast(formula(build.cast(sizes(size), FLOAT32)), INT64)

    scope = SizeScope()
    dims = known(result(scope.size("n", 100))).ravel().tolist()
    tried = (*range(0, 700, 3), 100, 2**24 + 1, 2**25 + 3)
    served = [n for n in tried if all(guard.holds({"n": n}) for guard in scope.guards)]
    assert (len(served) > 100) == stays_symbolic
    for n in served:
        assert [evaluate(expr_of(dim), {"n": n}) for dim in dims] == value_of(result(n)).ravel().tolist()


@pytest.mark.parametrize("rounding", ["floor", "ceil"])
@pytest.mark.parametrize("function", ["mul", "div"])
def test_a_size_that_a_rounded_fraction_scales_is_what_float32_makes_it(function, rounding):
    """Float32 makes 25 * 0.6 a hair more than 15, and 100 * 0.53 a hair less than 53."""
    lengths = np.arange(2, 20_000)
    for factor in np.arange(1, 130, dtype=np.float32) / 100:
        scope = SizeScope()
        scaled = elementwise(function, build.cast(sizes(scope.size("n", 101)), FLOAT32), factor)
        dim = known(build.cast(elementwise(rounding, scaled), INT64)).item()
        served = lengths[np.all([guard.holds_where({"n": lengths}) for guard in scope.guards], axis=0)]
        exact = (np.multiply if function == "mul" else np.divide)(served.astype(np.float32), factor)
        assert (evaluate(expr_of(dim), {"n": served}) == getattr(np, rounding)(exact)).all()
        assert len(served) > len(lengths) / 2 or len(served) == 1 == len({*served, 101})


def test_a_recurrent_step_reads_nothing_back_at_any_length(ctx):
    def case(steps):
        return Case("RNN", floats(steps, steps // 2, 3), w(1, 2, 3), w(1, 2, 2), hidden_size=2)

    engine = ti.InferenceEngine(ctx).load_model(case(4).model)
    for each in map(case, (4, 6, 9)):
        before = ctx.stats.readbacks
        assert_same(engine.run(each.feeds), reference(each.model, each.feeds))
        assert ctx.stats.readbacks - before == 1
