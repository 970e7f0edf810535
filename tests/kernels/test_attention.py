import numpy as np
import pytest
from hypothesis import strategies as st

from tests.kernels.harness import check, examples, for_examples, off_tile, offered, random
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import apply
from tinyinfer.kernels.attention import WIDEST_HEAD


def attention(query, keys, values, *bias, **options):
    return apply(ops.Attention(0.3, **options), query, build.transpose(keys, (0, 2, 1)), values, *bias)


def operands(queries, keys, depth, width):
    return random(2, queries, depth), random(2, keys, depth, seed=1), random(2, keys, width, seed=2)


def test_every_tile(any_ctx):
    """Half precision adds the tiles for matrix units, where there are any."""
    for number, tile in enumerate(offered(any_ctx, attention, *operands(9, 9, 16, 16), half=True)):
        sizes = st.tuples(off_tile(tile.queries), off_tile(tile.keys), off_tile(16, 1), off_tile(16, 1))

        @for_examples(examples(any_ctx, 2, "matrix" in str(tile)), sizes, str(tile))
        def _(drawn, tile=tile, masked=number % 2):
            mask = [np.where(random(2, 1, drawn[1]) > 1, np.float32(-3e38), np.float32(0))] if masked else []
            check(any_ctx, attention, *operands(*drawn), *mask, variant=str(tile), half="matrix" in str(tile))


@pytest.mark.parametrize("half", [False, True])
def test_open_lengths(any_ctx, half):
    check(any_ctx, attention, *operands(19, 77, 16, 16), random(2, 19, 77), open_sizes=(19, 77), half=half)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("zero_nan_rows", [False, True])
def test_keys_masked_with_infinity(any_ctx, half, zero_nan_rows):
    mask = np.zeros((1, 3, 150), np.float32)
    mask[0, 0, :140] = mask[0, 1] = -np.inf  # whole blocks of one row, and all of another
    arrays = *operands(3, 150, 8, 8), mask
    check(any_ctx, lambda *x: attention(*x, zero_nan_rows=zero_nan_rows), *arrays, half=half)


@pytest.mark.parametrize("half", [False, True])
def test_hidden_scores_are_replaced_and_not_lowered(any_ctx, half):
    query, keys, values = operands(5, 70, 16, 16)
    visible = random(1, 5, 70) > 0
    visible[0, 0] = visible[0, :, 3] = False
    keys[:, 3] = np.nan
    arrays = query, keys, values, random(2, 1, 70), visible
    check(any_ctx, lambda *x: attention(*x, fill=-100.0), *arrays, half=half)


@pytest.mark.parametrize("slope", [0.02, 0.2, 2, -2])
def test_scores_that_climb_from_block_to_block(ctx, slope):
    """On matrix units a peak is raised never, now and then, or in every block; and for some queries only."""
    bias = slope * np.arange(200, dtype=np.float32) * (np.arange(20) % 3 == 0)[:, None]
    check(ctx, attention, *operands(20, 200, 16, 16), bias[None].astype(np.float32), half=True)


def test_the_widest_head_fits_default_limits(portable_ctx):
    check(portable_ctx, attention, *operands(5, 11, WIDEST_HEAD, WIDEST_HEAD))
