import itertools

import numpy as np
import pytest
from hypothesis import strategies as st

from tests.kernels.harness import check, for_examples, graph_of, meaning, random, run
from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.gpu import device_of
from tinyinfer.ir import build
from tinyinfer.ir.graph import elementwise
from tinyinfer.ir.ops.elementwise import FUNCTIONS
from tinyinfer.ir.types import DTYPES

BINARY = {"add", "sub", "mul", "div", "exact_div", "rem", "pow", "min", "max", "equal", "less", "less_equal"}
BINARY |= {"and", "or", "xor", "shift_left", "shift_right"}
OF_32_BITS = {"to_bits", "from_bits"}


def samples(dtype, seed):
    if dtype.kind == "f":
        return random(67, dtype=dtype, seed=seed)
    if dtype.kind == "b":
        return random(67, seed=seed) > 0
    limits = np.iinfo(dtype)
    wide = np.random.default_rng(seed).integers(limits.min, limits.max, 33, dtype)
    both = np.concatenate([wide, random(34, dtype=dtype, seed=seed)])
    return np.where(
        both == 0, 3, np.random.default_rng(seed).permutation(both) | (both != 0).astype(dtype) * (seed > 0)
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_function(ctx, dtype):
    names = [name for name, function in FUNCTIONS.items() if dtype.kind in function.kinds and name != "where"]
    names = [name for name in names if name not in OF_32_BITS or dtype.itemsize == 4]
    arrays = samples(dtype, 0), samples(dtype, 1)

    def operands(name, a, b):
        if name == "pow" and dtype.kind != "f":
            b = elementwise("rem", b, 7)
        if name.startswith("shift"):
            b = elementwise("and", b, 7)
        if name == "from_bits":
            a = elementwise("or", elementwise("and", a, 0xFFFFFF), 0x3F000000)
        if name in ("log", "log1p", "sqrt", "acosh", "pow") and dtype.kind == "f":
            a = elementwise("abs", a) + 1
        if name in ("asin", "acos", "atanh", "tan"):
            a = a * 0.25
        return (a, b, a) if name == "standardize" else (a, b) if name in BINARY else (a,)

    check(ctx, lambda a, b: tuple(elementwise(name, *operands(name, a, b)) for name in names), *arrays)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_every_cast(ctx, source):
    x = abs(30 * samples(source, 0)) if source.kind == "f" else samples(source, 0)
    check(ctx, lambda x: tuple(build.cast(x, dtype) for dtype in DTYPES), x)


@pytest.mark.parametrize(
    "name", ["tanh", "sigmoid", "erf", "erfc", "exp", "atan", "asinh", "acosh", "sign", "is_nan", "is_inf"]
)
def test_extreme_floats(any_ctx, name):
    extremes = np.float32([-np.inf, -1e30, -5000, -200, -1e-20, 0, 50, 1e30, np.inf, np.nan])
    check(any_ctx, lambda x: elementwise(name, x), extremes)


@pytest.mark.parametrize("name", ["sin", "cos", "tan"])
def test_waves_are_right_at_every_angle(any_ctx, name):
    every_exponent = np.ldexp(random(253, 20).clip(-1, 1), np.arange(-125, 128)[:, None]).ravel()
    near_zeros = np.float32(np.pi / 2 * np.arange(1, 3000) ** 2)
    x = np.float32([*every_exponent, *near_zeros, 16367173 * 2.0**72, 0, np.inf, -np.inf, np.nan])
    graph, _ = graph_of(lambda x: elementwise(name, x), [x])
    (result,) = run(any_ctx, compile_graph(graph, CompileOptions(device_of(any_ctx).target)), [x], {})
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(result, getattr(np, name)(x.astype(float)), 1e-6, 1e-37)


@pytest.mark.parametrize("name", ["sinh", "cosh"])
def test_hyperbolic_functions_reach_the_largest_float(ctx, name):
    x = np.float32([1e-20, -1e-4, 0.49, 0.51, -3, 79, -88.9, 89.4, 90, -np.inf, np.nan])
    graph, _ = graph_of(lambda x: elementwise(name, x), [x])
    (result,) = run(ctx, compile_graph(graph, CompileOptions(device_of(ctx).target)), [x], {})
    np.testing.assert_allclose(result, meaning(graph, [x])[0], 2e-5)


def test_powers_of_a_negative_base(ctx):
    bases, exponents = np.float32([[-np.inf], [-2], [-0.5]]), np.float32([-3, -0.5, 0, 0.5, 2, 4, 5])
    check(ctx, lambda *x: elementwise("pow", *x), bases, exponents)


@pytest.mark.parametrize("length", [6, 20_000])  # a kernel for a broken quad is compiled differently
@pytest.mark.parametrize("name", ["exact_div", "rem"])
def test_division_and_remainder_are_exact(ctx, name, length):
    a, b = (random(length, seed=n) * 10 ** (5 * random(length, seed=n + 2)) for n in range(2))
    a[:6], b[:6] = [0, 1, 3, 4.3, np.inf, -2], [2, 0, 3, -2.1, 2, np.inf]
    graph, _ = graph_of(lambda *x: elementwise(name, *x), [a, b])
    (result,) = run(ctx, compile_graph(graph, CompileOptions(device_of(ctx).target)), [a, b], {})
    np.testing.assert_array_equal(result, meaning(graph, [a, b])[0])


def view(draw, x):
    """One more random view, pad, concat or gather of `x`."""
    axis = draw(st.integers(0, x.rank - 1))
    length = x.shape[axis]
    match draw(st.sampled_from(["transpose", "reshape", "slice", "pad", "concat", "broadcast", "gather"])):
        case "transpose":
            return build.transpose(x, draw(st.permutations(range(x.rank))))
        case "reshape":
            first = draw(st.sampled_from([n for n in range(1, 13) if x.size % n == 0]))
            return build.reshape(x, (x.size // first, first))
        case "slice":
            start, step = draw(st.integers(0, length - 1)), draw(st.sampled_from([1, 2, -1]))
            return build.slice_axis(x, axis, start, len(range(length)[start::step]), step)
        case "pad":
            return build.pad(
                x, [(draw(st.integers(0, 4)), 1) if n == axis else (0, 0) for n in range(x.rank)], 1
            )
        case "concat":
            return build.concat([x, elementwise("add", x, x)], axis)
        case "broadcast":
            return build.broadcast(x, (2, *x.shape))
    return build.gather(x, build.iota(length) - draw(st.integers(0, length)), axis)


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "int64"])
def test_chains_of_views(any_ctx, dtype):
    @for_examples(15, st.data(), dtype)
    def _(data):
        def chain(x):
            for _ in itertools.repeat(None, 4):
                x = view(data.draw, x)
            return x

        check(any_ctx, chain, random(*data.draw(st.tuples(*[st.integers(2, 9)] * 3)), dtype=dtype))


def test_more_workgroups_than_one_row_of_a_grid(any_ctx):
    check(any_ctx, lambda x: x + 1, np.resize(random(1001, dtype=np.int8), 17_000_001))


def test_more_operands_than_bindings(any_ctx):
    check(any_ctx, lambda *x: sum(x[1:], x[0]), *(random(9, seed=n) for n in range(20)))
