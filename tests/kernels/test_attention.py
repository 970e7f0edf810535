import numpy as np
import pytest
from hypothesis import strategies as st

from tests.kernels.harness import check, examples, for_examples, off_tile, offered, random
from tinyinfer.gpu import device_of
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import apply, placeholder, sizes
from tinyinfer.ir.types import FLOAT32
from tinyinfer.kernels.attention_choice import variants
from tinyinfer.kernels.attention_tiles import RegisterTile, Tile
from tinyinfer.plan import Target


def attention(query, keys, values, *more, extras=None, **options):
    op = ops.Attention(0.3, extras or ("bias",) * len(more), **options)
    return apply(op, query, build.move_axis(keys, -1, -2), values, *more)


def operands(queries, keys, depth, width):
    return random(2, queries, depth), random(2, keys, depth, seed=1), random(2, keys, width, seed=2)


def test_every_tile(any_ctx):
    """Half precision adds the tiles for matrix units, where there are any."""
    for number, tile in enumerate(offered(any_ctx, attention, *operands(9, 9, 16, 16), half=True)):
        sizes = st.tuples(off_tile(tile.queries), off_tile(tile.keys), off_tile(16, 1), off_tile(16, 1))

        @for_examples(examples(any_ctx, 2), sizes, str(tile))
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
    check(any_ctx, lambda *x: attention(*x, extras=("bias", "visible"), fill=-100.0), *arrays, half=half)


@pytest.mark.parametrize("slope", [0.02, 0.2, 2, -2])
def test_scores_that_climb_from_block_to_block(ctx, slope):
    """On matrix units a peak is raised never, now and then, or in every block; and for some queries only."""
    bias = slope * np.arange(200, dtype=np.float32) * (np.arange(20) % 3 == 0)[:, None]
    check(ctx, attention, *operands(20, 200, 16, 16), bias[None].astype(np.float32), half=True)


def test_the_widest_head_fits_default_limits(portable_ctx):
    check(portable_ctx, attention, *operands(5, 11, ops.Attention.MAX_WIDTH, ops.Attention.MAX_WIDTH))


def each(*numbers, dtype=np.int64):
    """One number for each of the two heads."""
    return np.array(numbers, dtype).reshape(2, 1, 1)


def check_with(ctx, arrays, extras, options, **how):
    def function(*x):
        return attention(*x, extras=tuple(extras), **options)

    return check(ctx, function, *arrays, *extras.values(), **how)


def spoilt_past(lengths, query, keys, values):
    is_past = np.arange(keys.shape[-2])[:, None] >= lengths
    return query, np.where(is_past, np.nan, keys), np.where(is_past, np.inf, values)


def test_every_tile_skips_what_is_hidden(any_ctx):
    """Whole blocks are hidden on both sides, and the second head's last queries see nothing."""
    tiles = offered(any_ctx, attention, *operands(9, 9, 16, 16), half=True)
    for tile in {getattr(tile, "across", str(tile)): tile for tile in tiles}.values():
        queries, keys = tile.queries + 3, 3 * tile.keys + tile.queries + 5
        extras = {"starts": each(tile.keys + 9, keys - 11), "lengths": each(keys - 1, keys - 14)}
        arrays = spoilt_past(extras["lengths"], *operands(queries, keys, 16, 16))
        options = {"causal": True, "window": (7, None), "zero_hidden_rows": True}
        check_with(any_ctx, arrays, extras, options, variant=str(tile), half="matrix" in str(tile))


FORMS = {
    "causal": ({}, {"causal": True}),
    "window": ({}, {"window": (20, 3)}),
    "window on the left": ({"starts": each(100, 0, dtype=np.int32)}, {"window": (5, None)}),
    "window past 32 bits": ({}, {"window": (1 << 40, 1 << 40)}),
    "empty window": ({}, {"causal": True, "window": (-1, None), "zero_hidden_rows": True}),
    "queries before the first key": ({"starts": each(-40, -(1 << 40))}, {"causal": True}),
    "no length and a vast one": ({"lengths": each(0, 1 << 32)}, {"zero_hidden_rows": True}),
    "cap under a bias": ({"bias": random(2, 70, 150)}, {"softcap": 0.8, "causal": True}),
    "sinks": ({"sinks": each(2, -np.inf, dtype=np.float32)}, {"window": (3, 0)}),
    "sinks that take all": ({"sinks": each(200, 0, dtype=np.float32), "lengths": each(9, 99)}, {}),
    "sinks beside no key": ({"sinks": each(-3, 0, dtype=np.float32), "lengths": each(0, 99)}, {}),
}


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_forms(ctx, form, half):
    check_with(ctx, operands(70, 150, 16, 8), *FORMS[form], half=half)


IN_REGISTERS = "in registers, 64 queries x 16 keys"


@pytest.mark.parametrize("form", ["cap under a bias", "sinks beside no key", "queries before the first key"])
def test_forms_in_registers(ctx, form):
    check_with(ctx, operands(70, 150, 16, 8), *FORMS[form], variant=IN_REGISTERS)


def test_sums_in_registers_fade_for_some_of_a_clusters_queries(ctx):
    """With the widest head that the subgroup holds, and with a NaN that must stay in its own row."""
    width = min(12 * device_of(ctx).target.subgroup, 96)
    bias = 0.7 * np.arange(90, dtype=np.float32) * (np.arange(20) % 3 == 0)[:, None]
    query, keys, values = operands(20, 90, width, width - 3)
    query[0, 2] = np.nan
    check(ctx, attention, query, keys, values, bias[None].astype(np.float32), variant=IN_REGISTERS)


@pytest.mark.parametrize(
    ("subgroup", "queries", "kind"), [(32, 1500, RegisterTile), (32, 99, Tile), (8, 1500, Tile)]
)
def test_many_queries_stay_in_registers_if_subgroups_are_large(subgroup, queries, kind):
    anchor = attention(*(placeholder(name, FLOAT32, (8, queries, 64)) for name in "qkv"))
    assert type(variants(anchor, Target(cores=128, subgroup=subgroup), False)[0]) is kind


@pytest.mark.parametrize("half", [False, True])
def test_a_nan_is_not_taken_for_a_hidden_row(ctx, half):
    query, keys, values = operands(5, 20, 8, 8)
    query[0, 2] = np.nan
    check_with(ctx, (query, keys, values), {}, {"causal": True, "zero_hidden_rows": True}, half=half)


@pytest.mark.parametrize("half", [False, True])
def test_causal_with_open_lengths(any_ctx, half):
    def after_a_past(query, keys, values):
        start = build.reshape(sizes(keys.shape[1] - query.shape[1]), (1, 1, 1))
        return attention(query, keys, values, start, extras=("starts",), causal=True)

    plan = check(any_ctx, after_a_past, *operands(19, 77, 16, 16), open_sizes=(19, 77), half=half)
    assert len(plan.dispatches) == 1


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(("group", "queries"), [(4, 1), (3, 23)])
def test_heads_that_share_keys_share_tiles(portable_ctx, ctx, group, queries, half):
    """With as many operands as the default limits can bind."""
    extras = {
        "bias": random(1, group, queries, 90),
        "starts": each(60, 7)[:, None],
        "lengths": each(80, 30)[:, None],
        "sinks": random(2, group, 1, 1),
    }
    arrays = random(2, group, queries, 16), random(2, 1, 90, 16), random(2, 1, 90, 16, seed=1)
    arrays = spoilt_past(extras["lengths"], *arrays)
    plan = check_with(ctx if half else portable_ctx, arrays, extras, {"causal": True}, half=half)
    assert queries > 1 or plan.dispatches[0].workgroups == 2


def test_a_few_queries_whose_result_is_rounded_to_half_precision(any_ctx):
    check(any_ctx, lambda *xs: build.reduce("max", attention(*xs), [0]), *operands(2, 9, 8, 8), half=True)
