"""Views cost no kernels: they cancel, or become index arithmetic in a kernel that is there anyway."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.compiler.test_passes import SAME, kinds, rewritten, sink_views, weight
from tests.kernels.harness import check, graph_of, random
from tinyinfer.compiler.patterns import find_composites
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import constant, elementwise
from tinyinfer.nn.coordinates import repeat


def kernels(plan):
    return [dispatch.kernel for dispatch in plan.dispatches]


def conv(x, filters=8, seed=0):
    """Channels first, as in ONNX."""
    y = build.conv(build.move_axis(x, 1, -1), weight(3, 3, x.shape[1], filters, seed=seed), SAME)
    return build.move_axis(y, -1, 1)


def rolled(x, axis, start):
    rest = x.shape[axis] - start
    return build.concat([build.slice_axis(x, axis, start, rest), build.slice_axis(x, axis, 0, start)], axis)


@given(st.permutations(range(4)), st.lists(st.sampled_from([1, 2, 3, 4, 6]), max_size=4), st.booleans())
@settings(max_examples=60)
def test_a_reshape_of_a_transpose_keeps_its_meaning(order, leading, has_one):
    def viewed(x):
        shape = leading if x.size % np.prod(leading, dtype=int) == 0 else []
        return build.reshape(build.transpose(-x, order), (*shape, x.size // int(np.prod(shape)))) + 1

    rewritten(sink_views, viewed, random(2, 1 if has_one else 3, 4, 6))


def test_patches_become_tokens_without_a_transpose():
    def tokens(x):
        patches = build.transpose(build.flatten_from(conv(x), 2), (0, 2, 1))
        return build.concat([weight(1, 1, 8), patches], 1) + weight(21, 8)

    assert kinds(rewritten(sink_views, tokens, random(1, 4, 4, 5)))["Transpose"] == 1


def test_a_resize_keeps_channels_last():
    def resized(x):
        return conv(build.gather(repeat(conv(x), 2, 5), constant([0, 0, 1, 3]), 3), seed=1)

    assert kinds(rewritten(sink_views, resized, random(1, 4, 2, 4)))["Transpose"] == 2


def test_a_norm_spelled_out_over_channels_is_one_kernel(ctx):
    def normed(x):
        deviation = (x := conv(x)) - build.mean(x, [1])
        return conv(deviation / elementwise("sqrt", build.mean(deviation * deviation, [1]) + 1e-6), seed=1)

    assert kernels(check(ctx, normed, random(1, 4, 6, 6))).count("layer_norm") == 1


def test_shifted_windows_cost_no_kernel(ctx):
    def block(x):
        x = build.normalize(x, 3, 1e-5)
        shifted = rolled(rolled(x, 1, 1), 2, 3)
        windows = build.transpose(build.reshape(shifted, (2, 2, 3, 2, 4, 8)), (0, 1, 3, 2, 4, 5))
        y = build.matmul(build.reshape(windows, (8, 12, 8)), weight(8, 8))
        y = build.reshape(build.transpose(build.reshape(y, (2, 2, 2, 3, 4, 8)), (0, 1, 3, 2, 4, 5)), x.shape)
        return build.normalize(x + rolled(rolled(y, 1, 5), 2, 5), 3, 1e-5)

    assert kernels(check(ctx, block, random(2, 6, 8, 8))) == ["layer_norm", "matmul", "layer_norm"]


def test_only_a_whole_axis_is_a_roll():
    def two_slices(x):
        return build.concat([build.slice_axis(x, 0, 2, 3), build.slice_axis(x, 0, 0, 2)], 0)

    assert kinds(rewritten(find_composites, two_slices, random(5, 3))) == {"Roll": 1}
    assert "Roll" not in kinds(rewritten(find_composites, two_slices, random(6, 3)))


@pytest.mark.parametrize(("indices", "is_dropped"), [([0, 1, 2], True), ([0, 2, 1], False), ([0, 1], False)])
def test_a_gather_of_every_entry_in_order_is_a_reshape(indices, is_dropped):
    nodes = rewritten(find_composites, lambda x: build.gather(x, constant([indices]), 1), random(2, 3))
    assert ("Gather" not in kinds(nodes)) == is_dropped


@pytest.mark.parametrize(
    ("factors", "windows", "taps"),
    [
        ((2, 2), SAME, [2, 2]),
        ((3, 2), [ops.Window(7, 1, 1, 2, 2), ops.Window(3)], [3, 2]),
        ((4, 1), [ops.Window(5, 1, 1, 0, 5), ops.Window(3, 1, 1, 2, 0)], [2, 3]),
        ((4,), [ops.Window(9, 1, 1, 3, 3)], [3]),
        ((4, 4), SAME, [3, 3]),  # its phases would need zero weights, which spread an infinite pixel as NaN
        ((2, 2), [ops.Window(3, 2, 1, 1, 1)] * 2, [3, 3]),
        ((2, 2), [ops.Window(1)] * 2, [1, 1]),
    ],
)
def test_a_convolution_moves_ahead_of_an_upsampling(factors, windows, taps):
    def upsampled(x):
        for axis, factor in enumerate(factors, 1):
            x = repeat(x, axis, factor)
        return build.maximum(build.conv(x, weight(*(w.size for w in windows), 3, 4), windows) + weight(4), 0)

    nodes = rewritten(sink_views, upsampled, random(2, *(6, 5)[: len(factors)], 3))
    (made,) = (node.op for node in nodes if isinstance(node.op, ops.Conv))
    assert [window.size for window in made.windows] == taps


@pytest.mark.parametrize("open_sizes", [(), (9, 7)], ids=["static", "symbolic"])
def test_work_after_an_upsampled_convolution_joins_it(ctx, open_sizes):
    def decoder(x):
        large = repeat(repeat(x, 1, 2), 2, 2)
        y = build.conv(large, weight(3, 3, 4, 4), SAME) + weight(4)
        return build.conv(y * elementwise("sigmoid", y) + large, weight(3, 3, 4, 4, seed=1), SAME)

    assert kernels(check(ctx, decoder, random(1, 9, 7, 4), open_sizes=open_sizes)) == ["conv", "conv"]


def test_an_upsampled_convolution_that_winograd_serves_stays_whole():
    def decoder(x):
        return build.conv(repeat(repeat(x, 1, 2), 2, 2), weight(3, 3, 256, 256), SAME)

    graph, _ = graph_of(decoder, [random(1, 64, 64, 256)])
    (conv,) = (node for node in sink_views(graph).nodes if isinstance(node.op, ops.Conv))
    assert list(conv.op.windows) == SAME
