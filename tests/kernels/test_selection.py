import numpy as np
import pytest

from tests.drivers import fast_math, miscompile
from tests.kernels.harness import check, graph_of, meaning, random, run
from tinyinfer import GPUContext
from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.gpu import device_of
from tinyinfer.ir import build
from tinyinfer.ir.types import INT64

SPECIAL = np.uint32(
    [0x7FC00000, 0x80000000, 0x7F800000, 0, 0xFFC00001, 0xFF800000, 1, 0x80000001, 0x80000000]
)


def kernels_of(plan):
    return [dispatch.kernel for dispatch in plan.dispatches]


def test_ties_go_to_the_lower_position_and_nan_is_the_largest():
    x = np.float32([2, np.nan, 2, -0.0, np.inf, 0])
    for largest, expected in ((True, [1, 4, 0, 2, 3]), (False, [3, 5, 0, 2, 4])):
        graph, _ = graph_of(lambda x, largest=largest: build.top_k(x, 5, largest), [x])
        assert meaning(graph, [x])[0].tolist() == expected


@pytest.mark.parametrize(
    ("shape", "count", "passes"),
    [
        ((3, 1), 1, 1),
        ((1000, 8), 2, 1),
        ((7, 11, 5), 5, 1),
        ((5, 300), 3, 1),
        ((2, 1024), 512, 1),
        ((3, 1025), 1, 2),
        ((2, 2051), 300, 2),
        ((4100,), 512, 4),
        ((1, 151_936), 40, 3),
    ],
    ids=str,
)
def test_shapes(any_ctx, shape, count, passes):
    x = (8 * random(*shape)).round()  # with many ties
    assert kernels_of(check(any_ctx, lambda x: build.top_k(x, count), x)) == ["top_k"] * passes


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("dtype", ["bool", "float16", "int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_types(ctx, dtype, largest):
    x = np.random.default_rng(0).integers(0, 256, (3, 1030 * np.dtype(dtype).itemsize), np.uint8)
    x[1], x[2] = x[1] & 0x81, 255 * largest ^ 255  # the last row's keys may equal those of padding
    check(ctx, lambda x: build.top_k(x, 70, largest), x > 127 if dtype == "bool" else x.view(dtype))


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("is_fast", [False, True])
def test_nans_infinities_zeros_and_subnormals(monkeypatch, largest, is_fast):
    with GPUContext() as ctx:
        if is_fast:
            miscompile(monkeypatch, ctx, fast_math)
        check(ctx, lambda x: build.top_k(x, 18, largest), np.tile(SPECIAL.view(np.float32), 2))


@pytest.mark.parametrize(
    ("first", "others"),
    [((3, 20, 5), [(64, 9, 2), (2, 32, 8)]), ((3, 3000, 20), [(2, 1025, 9), (5, 4096, 32)])],
    ids=["short", "long"],
)
def test_one_plan_serves_other_rows_lengths_and_counts(any_ctx, first, others):
    def arrays(rows, length, count):
        return random(rows, length), random(count)

    graph, names = graph_of(lambda x, like: build.top_k(x, like.size), arrays(*first), first)
    compiled = compile_graph(graph, CompileOptions(device_of(any_ctx).target))
    for sizes in (first, *others):
        x, like = arrays(*sizes)
        values = dict(zip(names, sizes, strict=True))
        assert not [guard for guard in graph.inputs["x0"].shape[0].scope.guards if not guard.holds(values)]
        (positions,) = run(any_ctx, compiled, (x, like), values)
        np.testing.assert_array_equal(positions, np.argsort(-x, kind="stable")[:, : like.size])


def test_views_and_an_epilogue_are_fused(ctx):
    def function(x, offsets):
        return build.cast(build.top_k(build.transpose(x, (1, 0)), 3), INT64) + offsets

    assert len(check(ctx, function, random(1100, 5), random(5, 3, dtype="int64")).dispatches) == 2


@pytest.mark.parametrize("order", [build.argsort, lambda x: build.top_k(x, 4)], ids=["sort", "selection"])
def test_an_epilogue_that_takes_the_last_binding(portable_ctx, order):
    terms = [random(2, 1, dtype="int32", seed=seed) for seed in range(6)]
    plan = check(portable_ctx, lambda x, *terms: sum(terms, order(x)), random(2, 1030), *terms)
    assert max(len(dispatch.buffers) for dispatch in plan.dispatches) <= 8


def test_a_larger_count_is_sorted(ctx):
    plan = check(ctx, lambda x: build.top_k(x, build.MAX_SELECTED + 1), random(600))
    assert "top_k" not in kernels_of(plan)
