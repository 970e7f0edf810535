"""Kernels write their results where a concat or a transpose would have moved them."""

import pytest

from tests.compiler.test_layout import kernels
from tests.compiler.test_passes import SAME, weight
from tests.kernels.harness import check, random
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import elementwise
from tinyinfer.nn.coordinates import repeat

IMAGE = random(2, 5, 6, 4)


def conv(x, filters, seed=0):
    return build.conv(x, weight(3, 3, x.shape[-1], filters, seed=seed) / (3 * x.shape[-1] ** 0.5), SAME)


def interleaved(x):
    """Twice the size, less a border, as a transposed convolution gives it."""
    batch, height, width, channels = x.shape
    y = build.transpose(build.reshape(x, (batch, height, width, 2, 2, channels // 4)), (0, 1, 3, 2, 4, 5))
    y = build.reshape(y, (batch, 2 * height, 2 * width, channels // 4))
    return build.slice_axis(build.slice_axis(y, 1, 1, 2 * height - 2), 2, 1, 2 * width - 2)


@pytest.mark.parametrize("half", [False, True])
def test_branches_write_into_their_concat(any_ctx, half):
    def inception(x):
        pooled = build.pool("max", x, SAME)
        return conv(build.concat([conv(x, 8), pooled, build.maximum(conv(x, 4), 0)], 3), 4)

    plan = check(any_ctx, lambda x: inception(conv(x, 4, seed=1)), IMAGE, half=half)
    assert "map" not in kernels(plan)[1:]


@pytest.mark.parametrize("open_sizes", [(), (5, 6)], ids=["static", "symbolic"])
def test_a_skip_meets_an_interleaved_result_without_a_copy(ctx, open_sizes):
    def unet(x):
        skip = conv(interleaved(conv(x, 16)), 4)
        return conv(build.concat([skip, interleaved(conv(x, 32))], 3), 4) + skip

    assert kernels(check(ctx, unet, IMAGE, open_sizes=open_sizes)) == ["conv"] * 4


def test_an_interleaved_result_with_several_readers_is_stored_in_their_order(ctx):
    def pooled(x):
        y = interleaved(conv(x, 16))
        return build.mean(y, [1, 2]), build.reduce("max", y, [1, 2])

    _, mean, _ = check(ctx, pooled, IMAGE).dispatches
    assert mean.bytes == 4 * (2 * 8 * 10 * 4 + 2 * 4)


def test_growing_concats_are_slices_of_one_buffer(ctx):
    def dense_block(x):
        features = [conv(x, 4)]
        for layer in range(6):
            features.append(conv(conv(build.concat(features, 3), 8, seed=layer), 4, seed=layer))
        return build.concat(features, 3)

    assert "map" not in kernels(check(ctx, dense_block, IMAGE))


def test_both_halves_of_a_split_stay_where_they_are(ctx):
    def block(x):
        both = conv(x, 8)
        first, second = (build.slice_axis(both, 3, start, 4) for start in (0, 4))
        return conv(build.concat([first, second, conv(conv(second, 4), 4, seed=1)], 3), 4)

    assert kernels(check(ctx, block, IMAGE)) == ["conv"] * 4


def test_only_the_part_that_no_kernel_makes_is_copied(ctx):
    def neck(x):
        return conv(build.concat([repeat(conv(x, 4), 3, 2), conv(x, 8)], 3), 4)

    (copy,) = (dispatch for dispatch in check(ctx, neck, IMAGE).dispatches if dispatch.kernel == "map")
    assert copy.bytes == 3 * IMAGE.nbytes


@pytest.mark.parametrize(
    "parts",
    [
        lambda x, y: [y, y],
        lambda x, y: [y, x],
        lambda x, y: [conv(x, 3), y],
        lambda x, y: [y, build.cast(build.argsort(x), y.dtype)],
    ],
    ids=["twice", "an input", "no whole quads", "sorted"],
)
def test_what_cannot_be_written_in_place_is_copied(ctx, parts):
    assert "map" in kernels(check(ctx, lambda x: build.concat(parts(x, conv(x, 4, seed=1)), 3), IMAGE))


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(
    "parts",
    [
        lambda y: [y, y + conv(conv(y, 4), 8)],
        lambda y: [y, (z := conv(y, 8)), conv(build.concat([y, z], 3), 4)],
        lambda y: [y, (z := build.pool("max", y, SAME)), build.pool("max", z, SAME)],
        lambda y: [y, build.conv(y, weight(3, 3, 4, 4) / 6, SAME, groups=2)],
    ],
    ids=["residual", "smaller concat", "pools", "stored by element"],
)
def test_a_part_reads_its_neighbours_through_its_result(ctx, parts, half):
    plan = check(ctx, lambda x: conv(build.concat(parts(conv(x, 8)), 3), 4), IMAGE, half=half)
    assert "map" not in kernels(plan)[1:]
    assert not any(dispatch.buffers[0] in dispatch.buffers[1:] for dispatch in plan.dispatches)


def test_a_part_of_two_concats_lies_in_one(ctx):
    def both(x):
        shared = conv(x, 4)
        return build.concat([shared, conv(x, 8)], 3), build.concat([conv(x, 12), shared], 3), -shared

    assert kernels(check(ctx, both, IMAGE)).count("map") == 2


def test_a_part_that_half_precision_cannot_hold_widens_the_whole(ctx):
    def joined(x):
        return conv(build.concat([conv(x, 4), elementwise("exp", conv(x, 4, seed=1) + 12)], 3), 4)

    check(ctx, joined, IMAGE / 8, half=True)


@pytest.mark.parametrize("filters", [3, 48], ids=["few channels", "pixel shuffle"])
def test_an_output_is_written_channels_first(ctx, filters):
    def channels_first(x):
        y = conv(x, filters)
        if filters == 3:
            return build.move_axis(y, -1, 1)
        return build.transpose(build.reshape(y, (2, 5, 6, 3, 4, 4)), (0, 3, 1, 4, 2, 5))

    assert kernels(check(ctx, channels_first, IMAGE)) == ["conv"]


def test_a_split_product_writes_in_place_too(ctx):
    def joined(x):
        return build.concat([build.conv(x, weight(1, 1, 512, n), [ops.Window(1)] * 2) for n in (4, 8)], 3)

    plan = check(ctx, joined, random(1, 3, 3, 512), variant=lambda all: next(v for v in all if v.splits > 1))
    assert kernels(plan) == ["conv", "conv_sum"] * 2
