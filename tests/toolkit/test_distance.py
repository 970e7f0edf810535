from dataclasses import replace

import numpy as np
import pytest

import tinyinfer as ti
from tinyinfer.gpu import device_of


def values(shape, dtype, low, high, seed=0):
    random = np.random.default_rng([seed, *shape])
    if dtype == "float32":
        return random.uniform(low, high, shape).astype(dtype)
    return random.integers(low, high, shape, endpoint=True).astype(dtype)


def exact(rows, samples):
    """In Python's own integers, or in float64."""
    wide = float if rows.dtype.kind == "f" else object
    gaps = rows.astype(wide) - samples.astype(wide)[..., np.newaxis, :]
    return (gaps * gaps).sum(axis=-1).astype(float if wide is float else np.uint64)


def assert_nearest(table, rows, samples, k):
    expected = exact(rows, samples)
    order = np.argsort(expected, axis=-1, kind="stable")[..., :k]
    indices, distances = table.nearest(samples, k)
    np.testing.assert_array_equal(indices, order, strict=True)
    np.testing.assert_array_equal(distances, np.take_along_axis(expected, order, -1))


@pytest.mark.parametrize(
    ("dtype", "low", "high", "length"),
    [
        ("uint8", 0, 255, 37),
        ("uint16", 0, 65535, 21),
        ("uint32", 0, 1000, 720),
        ("uint32", 0, 65535, 720),
        ("uint32", 2**32 - 2**27, 2**32 - 1, 720),
        ("uint32", 0, 2**32 - 1, 1),
        ("int32", -30000, 30000, 7),
        ("int32", -(2**31), 2**31 - 1, 1),
    ],
)
def test_integer_distances_are_exact(portable_ctx, dtype, low, high, length):
    rows, samples = values((70, length), dtype, low, high), values((3, length), dtype, low, high)
    rows[0], samples[0] = low, high
    table = ti.DistanceTable(portable_ctx, rows)
    assert (table.shape, table.dtype) == (rows.shape, rows.dtype)
    np.testing.assert_array_equal(table.distances(samples), exact(rows, samples), strict=True)


def test_float_distances_do_not_cancel_far_from_the_origin(any_ctx):
    rows, sample = values((300, 385), "float32", 1000, 1001), values((385,), "float32", 1000, 1001)
    distances = ti.DistanceTable(any_ctx, rows).distances(sample)
    assert (distances.dtype, distances.shape) == (np.float32, (300,))
    np.testing.assert_allclose(distances, exact(rows, sample), rtol=1e-6)


def test_a_row_longer_than_a_software_driver_loops(ctx):
    rows = np.full((2, 1_200_000), 255, np.uint8)
    assert ti.DistanceTable(ctx, rows).distances(rows[0] * 0).tolist() == [255**2 * 1_200_000] * 2


@pytest.mark.parametrize("k", [1, 5, 1500, 5200])
def test_nearest_breaks_ties_by_the_lower_index(portable_ctx, k):
    rows = values((5200, 3), "uint8", 0, 5)
    assert_nearest(ti.DistanceTable(portable_ctx, rows), rows, rows[[7, 4000]], k)


@pytest.mark.parametrize(("dtype", "high"), [("uint32", 2**30), ("float32", 1)])
def test_nearest_orders_by_the_whole_distance(ctx, dtype, high):
    rows = values((1100, 2), dtype, 0, high)
    rows = np.round(rows * 256) if dtype == "float32" else rows  # so that float32 is exact
    assert_nearest(ti.DistanceTable(ctx, rows), rows, rows[3], 5)


def test_a_table_and_a_batch_larger_than_a_binding_are_split():
    rows, samples = values((2500, 16), "uint16", 0, 9), values((21, 16), "uint16", 0, 9)
    with ti.GPUContext() as ctx:
        device = device_of(ctx)
        device.target = replace(device.target, max_binding_bytes=1100 * 32)
        table = ti.DistanceTable(ctx, rows)
        np.testing.assert_array_equal(table.distances(samples), exact(rows, samples))
        assert_nearest(table, rows, samples, 5)
        with pytest.raises(ti.LimitError, match="k=2,500"):
            table.nearest(samples, 2500)


def test_a_warm_search_builds_nothing_and_reads_back_once(ctx):
    rows = values((70, 720), "uint32", 0, 65535)
    table = ti.DistanceTable(ctx, rows)
    table.nearest(rows[0])
    before = ctx.stats
    assert [table.nearest(rows[n])[0][0] for n in (5, 9)] == [5, 9]
    changed = {name for name, count in vars(ctx.stats).items() if count != getattr(before, name)}
    assert changed == {"dispatches", "submits", "readbacks"}
    assert ctx.stats.readbacks == before.readbacks + 2


def test_only_values_that_could_overflow_are_refused(ctx):
    top = 2**32 - 1
    table = ti.DistanceTable(ctx, np.array([[0, 0], [1, 1]], np.uint32))
    assert table.distances([[top, 92681], [92681, top]])[:, 0].tolist() == [top**2 + 92681**2] * 2
    with pytest.raises(ti.InputError, match=r"sample 1 .* overflow 64 bits"):
        table.distances([[0, 0], [top, 92682]])


def test_lists_tensors_and_empty_batches(ctx):
    table = ti.DistanceTable(ctx, [[1, -2], [3, 4]])
    assert table.distances([1, 0]).tolist() == [4, 20]
    assert table.distances(ti.Tensor.from_array(ctx, np.int32([1, 0]))).tolist() == [4, 20]
    assert table.distances(np.empty((0, 2), int)).shape == (0, 2)
    assert [part.shape for part in table.nearest(np.empty((0, 2), int), 2)] == [(0, 2), (0, 2)]


@pytest.mark.parametrize(
    ("rows", "sample", "k", "message"),
    [
        ([1, 2], [1], 1, r"\[rows, length\]"),
        (np.empty((0, 2)), [1], 1, "not empty"),
        ([["a"]], [1], 1, "integers or floats"),
        ([[2**40]], [1], 1, "does not fit in uint32"),
        ([[1.0], [np.nan]], [1], 1, "NaN or an infinity in the table"),
        ([[1.0]], [np.inf], 1, "NaN or an infinity in the samples"),
        ([[3e20], [1e20]], [0.0], 1, "overflows float32"),
        ([[1, 2]], [1], 1, r"must be \[2\] or \[n, 2\], not \[1\]"),
        ([[1]], [0.5], 1, "must be int32, not float64"),
        (np.uint8([[1]]), [256], 1, "256, which does not fit in uint8"),
        ([[1]], [1], 2, "k must be"),
        ([[1]], [1], 0, "k must be"),
    ],
)
def test_bad_input(ctx, rows, sample, k, message):
    with pytest.raises(ti.InputError, match=message):
        ti.DistanceTable(ctx, rows).nearest(sample, k)


def test_use_after_destroy(ctx):
    with ti.DistanceTable(ctx, [[1]]) as table:
        pass
    with pytest.raises(ti.DeviceError, match="DistanceTable was destroyed"):
        table.distances([1])
