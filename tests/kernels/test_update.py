import numpy as np
import pytest

from tests.kernels.harness import check, random
from tinyinfer.ir import build
from tinyinfer.ir.graph import sizes

CACHE, ROWS, AT = random(2, 3, 9, 5), random(2, 3, 2, 5), np.array([1, 7])


def update(data, rows, at):
    return build.update(data, rows, at, 2)


def kernels(plan):
    return [dispatch.kernel for dispatch in plan.dispatches]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8, np.int16])
def test_only_the_rows_are_written(any_ctx, dtype):
    plan = check(
        any_ctx, update, random(2, 2, 9, 5, dtype=dtype), rows := random(2, 2, 2, 5, dtype=dtype), AT
    )
    (dispatch,) = plan.dispatches
    assert plan.outputs["y0"].buffer == plan.inputs["x0"].buffer
    assert dispatch.bytes == 2 * rows.nbytes + AT.nbytes


@pytest.mark.parametrize("at", [[-1, 8], [-2, 9], [2**32 + 1, -(2**40)], [3], 4])
@pytest.mark.parametrize("in_place", [True, False])
def test_rows_outside_are_dropped(ctx, at, in_place):
    plan = check(ctx, lambda x, *others: update(x if in_place else -x, *others), CACHE, ROWS, np.array(at))
    assert ("update" in kernels(plan)) == in_place


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("in_place", [True, False])
def test_every_axis_with_open_sizes(ctx, axis, in_place):
    shape = [2 if other == axis else size for other, size in enumerate((5, 6, 7))]
    function = lambda x, rows: build.update(x if in_place else -x, rows, sizes(3), axis)  # noqa: E731
    check(ctx, function, random(5, 6, 7), random(*shape), open_sizes=(2, 5, 7))


@pytest.mark.parametrize(
    ("function", "in_place"),
    [
        (lambda x, rows, at: (update(x, rows, at), x * 2), 1),
        (lambda x, rows, at: update(x, rows, at) + x * 2, 1),
        (lambda x, rows, at: update(x, rows + build.slice_axis(x, 2, 7, 2), at), 1),
        (lambda x, rows, at: (update(x, rows, at), build.reduce("add", build.move_axis(x, 0, 3), [1])), 1),
        (lambda x, rows, at: update(update(x, rows, at), -rows, at - 1), 2),
        (lambda x, rows, at: (update(x, rows, at), update(x, -rows, at)), 1),
        (lambda x, rows, at: (first := update(x, rows, at), update(first, -rows, at - 1)), 1),
        (lambda x, rows, at: update(x, rows, at) + x, 0),
        (lambda x, rows, at: (update(x, rows, at), build.move_axis(x, 0, 3)), 0),
        (lambda x, rows, at: update(x, build.slice_axis(x, 2, 0, 2), at), 0),
    ],
)
def test_whatever_reads_the_old_contents_sees_them(ctx, function, in_place):
    assert kernels(check(ctx, function, CACHE, ROWS, AT)).count("update") == in_place


def test_two_caches_that_read_each_other(ctx):
    def swap(a, b, at):
        return update(a, -build.slice_axis(b, 2, 1, 2), at), update(b, -build.slice_axis(a, 2, 7, 2), at)

    assert kernels(check(ctx, swap, CACHE, -CACHE * 3, AT)).count("update") == 2
