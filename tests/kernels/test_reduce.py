import numpy as np
import pytest
from hypothesis import strategies as st

from tests.kernels.harness import check, for_examples, offered, random
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import apply

windows = st.builds(
    ops.Window, st.integers(2, 3), st.integers(1, 2), st.integers(1, 2), st.integers(0, 1), st.integers(0, 1)
)


@pytest.mark.parametrize("axes", [(0,), (1,), (2,), (0, 2), (0, 1, 2)], ids=str)
def test_every_cluster(any_ctx, axes):
    @for_examples(3, st.tuples(*[st.integers(3, 41)] * 3), str(axes))
    def _(shape):
        def total(x):
            return build.reduce("add", x, axes)

        x = 1 + random(*shape)
        for cluster in offered(any_ctx, total, x):
            check(any_ctx, total, x, variant=cluster)


@pytest.mark.parametrize("function", ["add", "mul", "min", "max"])
@pytest.mark.parametrize("dtype", ["float16", "int8", "uint16", "int32", "int64", "uint64"])
def test_element_types(ctx, function, dtype):
    x = random(6, 9, dtype=dtype)
    check(ctx, lambda x: (build.reduce(function, x, [0]), build.reduce(function, x, [1])), x)


@pytest.mark.parametrize("axis", [0, 1])
def test_bools_are_reduced_as_integers(ctx, axis):
    x = np.random.default_rng(0).random((40, 44), np.float32)
    plan = check(
        ctx, lambda x: (build.reduce("max", x < 0.02, [axis]), build.reduce("min", x > 0.02, [axis])), x
    )
    reductions = [each.source for each in plan.dispatches if each.kernel.startswith("reduce")]
    assert reductions and all("fn combine(a: u32" in source for source in reductions)


@pytest.mark.parametrize("function", ["add", "max"])
def test_pools(any_ctx, function):
    @for_examples(4, st.tuples(windows, windows, st.integers(1, 9)), function)
    def _(drawn):
        *both, channels = drawn
        check(any_ctx, lambda x: build.pool(function, x, both), random(2, 9, 7, channels))


def test_a_reduction_longer_than_a_driver_loops(any_ctx):
    check(any_ctx, lambda x: build.reduce("add", x, [1]), 1 + random(2, 300_001))


def test_nan_is_not_dropped(any_ctx):
    check(any_ctx, lambda x: build.reduce("max", x, [1]), np.float32([[1, np.nan, 3], [4, 5, 6]]))


def statistics(axes):
    return lambda x: apply(ops.Statistics(axes, 1e-5), x)


SPLIT = {"along": ((2, 20_003), (1,)), "across": ((2, 2051, 6), (1,)), "groups": ((1, 2051, 3, 2), (1, 3))}


@pytest.mark.parametrize("case", SPLIT)
def test_every_split(any_ctx, case):
    shape, axes = SPLIT[case]
    x = random(*shape) + np.linspace(0, 3, np.prod(shape), dtype=np.float32).reshape(shape)
    for function in (statistics(axes), lambda x: build.reduce("add", x, axes)):
        clusters = offered(any_ctx, function, x)
        split = next(cluster for cluster in clusters if cluster.splits > 1)
        for cluster in (split, next(cluster for cluster in clusters if cluster.splits == 1)):
            assert len(check(any_ctx, function, x, variant=cluster).dispatches) == min(cluster.splits, 2)


def test_splits_of_a_symbolic_length_may_be_empty(ctx):
    plan = check(ctx, statistics((1,)), 5 + random(1, 33_000, 4), open_sizes=[33_000])
    assert len(plan.dispatches) == 2


def test_statistics_of_a_large_mean_or_a_stray_first_element(ctx):
    x = random(2, 40_000, 4)
    x[0] += 3000
    x[1, 0] = 3000
    check(ctx, lambda x: build.slice_axis(statistics((1,))(x), 0, 1, 1), x)


def test_integers_are_exact_in_splits(ctx):
    assert (
        len(check(ctx, lambda x: build.reduce("add", x, [0]), random(70_000, dtype="int64")).dispatches) == 2
    )
