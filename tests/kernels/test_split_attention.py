"""The variants for few queries: the vector tile, and any tile split over the keys."""

from dataclasses import replace

import numpy as np
import pytest

from tests.kernels.harness import check, offered, random
from tests.kernels.test_attention import FORMS, attention, check_with, each, operands, spoilt_past
from tinyinfer.gpu import device_of
from tinyinfer.ir.graph import placeholder
from tinyinfer.ir.types import FLOAT16
from tinyinfer.kernels import attention as attention_kernels
from tinyinfer.kernels.attention_choice import variants
from tinyinfer.kernels.attention_tiles import MatrixTile, RegisterTile, Tile, VectorTile
from tinyinfer.plan import Target


@pytest.fixture
def force(monkeypatch):
    """Offers only the first tile of a kind, with some changes. Few cores would not call for many splits."""

    def only(kind, **changes):
        def forced(*site):
            return [replace(next(tile for tile in variants(*site) if isinstance(tile, kind)), **changes)]

        monkeypatch.setattr(attention_kernels, "variants", forced)

    return only


def test_every_vector_tile(any_ctx):
    extras = {"starts": each(1290, 2), "lengths": each(1294, 6)}
    arrays = spoilt_past(extras["lengths"], *operands(5, 1299, 64, 64))
    tiles = [tile for tile in offered(any_ctx, attention, *arrays) if isinstance(tile, VectorTile)]
    assert {tile.splits > 1 for tile in tiles} == {False, True}
    for tile in tiles:
        check_with(any_ctx, arrays, extras, {"causal": True}, variant=str(tile))


@pytest.mark.parametrize(
    ("depth", "width", "dtype"),
    [
        (96, 96, "float16"),
        (256, 256, "float16"),
        (128, 32, "float32"),
        (20, 44, "float16"),
        (3, 7, "float32"),
    ],
)
def test_widths_and_types(any_ctx, force, depth, width, dtype):
    force(VectorTile, splits=2)
    check(any_ctx, attention, *(x.astype(dtype) for x in operands(2, 70, depth, width)))


@pytest.mark.parametrize("form", FORMS)
def test_forms(ctx, force, form):
    """Some splits have several blocks of keys, some none, and the merge has two threads for each quad."""
    force(VectorTile, threads=64, splits=8 if len(form) % 2 else 2)
    extras, options = FORMS[form]
    extras = {name: x[:, :3] for name, x in extras.items()}
    check_with(ctx, operands(3, 150, 16, 8), extras, options)


@pytest.mark.parametrize("kind", [Tile, RegisterTile, MatrixTile, VectorTile])
@pytest.mark.parametrize("splits", [2, 64])
def test_each_kind_of_tile_splits(ctx, force, kind, splits):
    if kind is MatrixTile and not device_of(ctx).target.matrix_unit:
        pytest.skip("no matrix units")
    if kind is RegisterTile and device_of(ctx).target.subgroup == 1:
        pytest.skip("no subgroups")
    force(kind, splits=splits)
    extras = {"starts": each(500, -3), "lengths": each(506, 99), "sinks": each(1, -np.inf, dtype=np.float32)}
    arrays = spoilt_past(extras["lengths"], *operands(7, 520, 16, 20))
    options = {"causal": True, "window": (401, None), "zero_hidden_rows": True}
    plan = check_with(ctx, arrays, extras, options, half=kind is MatrixTile)
    assert [dispatch.kernel for dispatch in plan.dispatches] == ["attention", "attention_merge"]


@pytest.mark.parametrize("zero_nan_rows", [False, True])
def test_a_nan_in_one_split_reaches_the_result(ctx, force, zero_nan_rows):
    force(VectorTile, splits=4)
    query, keys, values = operands(1, 300, 8, 8)
    keys[0, 200] = np.nan
    check(ctx, lambda *x: attention(*x, zero_nan_rows=zero_nan_rows), query, keys, values)


@pytest.mark.parametrize("half", [False, True])
def test_a_cache_of_any_length_is_split_and_the_merge_takes_the_epilogue(any_ctx, half):
    def step(query, keys, values, visible, residual):
        return attention(query, keys, values, visible, extras=("visible",)) * 2 + residual

    arrays = *operands(1, 777, 16, 16), random(2, 1, 777) > -1, random(2, 1, 16)
    plan = check(any_ctx, step, *arrays, open_sizes=(777,), half=half)
    assert [dispatch.kernel for dispatch in plan.dispatches] == ["attention", "attention_merge"]


@pytest.mark.parametrize(("across", "splits"), [(1, 1), (2, 2)])
def test_a_result_that_passes_through_the_panel_in_pieces(ctx, force, across, splits):
    if not device_of(ctx).target.matrix_unit:
        pytest.skip("no matrix units")
    force(MatrixTile, bands=2, across=across, own_keys=16, own_width=64 // across, splits=splits)
    climbing = np.arange(90, dtype=np.float32).reshape(1, 1, 90) / 2  # so that sums are scaled on the way
    check(ctx, attention, *operands(20, 90, 16, 64), climbing, half=True)


@pytest.mark.parametrize(("heads", "keys", "threads"), [(8, 1024, 512), (128, 1 << 17, 256)])
def test_wide_tiles_save_the_merge(heads, keys, threads):
    shapes = (heads, 4, 64), (heads, keys, 64), (heads, keys, 64)
    anchor = attention(*(placeholder(str(n), FLOAT16, shape) for n, shape in enumerate(shapes)))
    best, *_ = variants(anchor, Target(1 << 31, 16, 48 << 10, 1024, cores=128, subgroup=32), False)
    assert (best.threads, best.splits) == (threads, 1)


@pytest.mark.parametrize(("threads", "queries"), [(512, 1), (256, 2)])
def test_wide_tiles(ctx, force, threads, queries):
    if device_of(ctx).target.max_workgroup_threads < threads:
        pytest.skip("too many threads")
    force(VectorTile, threads=threads, queries=queries, splits=1)
    check(ctx, attention, *(x.astype(FLOAT16) for x in operands(4, 150, 128, 128)))


def test_a_short_cache_takes_one_dispatch(any_ctx):
    assert len(check(any_ctx, attention, *operands(1, 100, 16, 16)).dispatches) == 1
