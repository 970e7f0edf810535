from dataclasses import replace

import pytest
from hypothesis import strategies as st

from tests.kernels.harness import check, for_examples, offered, random
from tests.kernels.test_reduce import windows
from tinyinfer.gpu import device_of
from tinyinfer.ir import build, ops


@pytest.mark.parametrize("rank", [1, 2])
@pytest.mark.parametrize("filters_per_channel", [1, 3])
def test_every_block(any_ctx, rank, filters_per_channel):
    axes = st.lists(st.tuples(windows, st.integers(5, 14)), min_size=rank, max_size=rank)

    @for_examples(2, st.tuples(axes, st.integers(2, 13)), f"{rank} {filters_per_channel}")
    def _(drawn):
        (slides, space), channels = zip(*drawn[0], strict=True), drawn[1]

        def conv(x, weight):
            return build.maximum(build.conv(x, weight, slides, channels), 0)

        arrays = (
            random(2, *space, channels),
            random(*(w.size for w in slides), 1, channels * filters_per_channel),
        )
        for block in offered(any_ctx, conv, *arrays):
            assert check(any_ctx, conv, *arrays, variant=block).dispatches[0].kernel == "depthwise_conv"


def depthwise(channels, *slides):
    return lambda x, weight: build.conv(x, weight, slides, channels)


def named(name):
    def pick(blocks):
        if name == "2x4" and all(block.rows == 1 for block in blocks):
            pytest.skip("blocks of two rows are unrolled, which this shader compiler is spared")
        return next(block for block in blocks if str(block).startswith(name))

    return pick


@pytest.mark.parametrize(
    ("window", "block"),
    [
        (ops.Window(7, 1, 1, 3, 3), "1x2 in a tile"),
        (ops.Window(5, 2, 2, 4, 1), "1x4"),
        (ops.Window(5, 1, 2, 4, 4), "2x4"),
    ],
    ids=["7", "5 strided", "5 dilated"],
)
def test_a_tall_window(ctx, window, block):
    arrays = random(2, 11, 19, 64), random(window.size, window.size, 1, 64)
    check(ctx, depthwise(64, window, window), *arrays, variant=named(block))


@pytest.mark.parametrize("block", ["1x8", "1x2 in a tile"])
def test_a_long_window_in_half_precision(ctx, block):
    arrays = random(2, 141, 36), random(17, 1, 36)
    check(ctx, depthwise(36, ops.Window(17, before=16)), *arrays, variant=named(block), half=True)


def test_a_tile_without_unrolling(ctx, monkeypatch):
    monkeypatch.setattr(device := device_of(ctx), "target", replace(device.target, unrolls=False))
    window = ops.Window(5, 1, 1, 2, 2)
    plan = check(ctx, depthwise(10, window, window), random(2, 11, 19, 10), random(5, 5, 1, 10))
    assert "in a tile" in plan.dispatches[0].variant


@pytest.mark.parametrize("block", ["1x1", "2x4", "1x1 in a tile"])
def test_open_sizes(any_ctx, block):
    window, arrays = ops.Window(3, 2, 1, 1, 1), (random(2, 21, 9, 8), random(3, 3, 1, 8))
    check(any_ctx, depthwise(8, window, window), *arrays, open_sizes=(2, 21, 9), variant=named(block))
