import numpy as np
import pytest
from hypothesis import strategies as st

from tests.kernels.harness import check, for_examples, graph_of, meaning, random
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import apply


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64"])
@pytest.mark.parametrize(("shape", "axis"), [((3, 70), 1), ((700, 5), 0), ((70_001,), 0)], ids=str)
def test_scan(any_ctx, dtype, shape, axis):
    x = random(*shape, dtype=dtype)
    check(any_ctx, lambda x: build.scan("add", x, axis), x, open_sizes=(700,))


def test_a_scan_in_blocks_is_one_scan():
    x = random(2, 70_001, dtype="int32")
    (result,) = meaning(graph_of(lambda x: build.scan("add", x, 1), [x])[0], [x])
    np.testing.assert_array_equal(result, x.cumsum(1))


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "int8", "uint64"])
def test_argsort_is_stable(ctx, dtype, descending):
    @for_examples(2, st.integers(70, 130), dtype)
    def _(length):
        x = random(3, length, dtype=dtype).round()
        if dtype == "float32":
            x[:, ::9] = np.nan
        check(ctx, lambda x: build.argsort(x, descending), x)


def test_argsort_of_an_open_length(any_ctx):
    check(any_ctx, build.argsort, random(2, 23), open_sizes=(23,))


def test_search(any_ctx):
    arrays = np.sort(random(300, dtype="int32")), random(7, 20, dtype="int32")
    check(any_ctx, lambda *x: apply(ops.Search(), *x), *arrays)


@pytest.mark.parametrize("function", [None, "add", "mul", "max"])
@pytest.mark.parametrize("dtype", ["float32", "int8", "int64"])
def test_scatter_with_repeated_and_stray_rows(ctx, function, dtype):
    rows = np.int64([4, 0, 4, 29, 30, -1, 2**32 + 3, 4, 7])
    arrays = random(30, 3, dtype=dtype), rows, random(9, 3, dtype=dtype)
    check(ctx, lambda *x: build.scatter(*x, function), *arrays)


@pytest.mark.parametrize("function", ["add", "mul"])
def test_scatter_combines_bools(ctx, function):
    arrays = random(4, 9) > 0, np.int64([1, 0, 1]), random(3, 9, seed=1) > 0
    check(ctx, lambda *x: build.scatter(*x, function), *arrays)


@pytest.mark.parametrize("most", [0, 5, 1000])
def test_suppress(any_ctx, most):
    low = 3 * random(3, 301, 2)
    boxes = np.concatenate([low, low + 1 + abs(random(3, 301, 2, seed=1))], -1)
    arrays = boxes, random(3, 301) < 1, np.int32([most]), np.float32([0.3])
    check(any_ctx, lambda *x: apply(ops.Suppress(), *x), *arrays)
