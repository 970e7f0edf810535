import numpy as np
import pytest
from hypothesis import strategies as st

from tests.kernels.harness import check, examples, for_examples, graph_of, off_tile, random
from tests.kernels.test_reduce import windows
from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.gpu import device_of
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import constant
from tinyinfer.kernels.tiling_choice import catalog
from tinyinfer.kernels.tilings import MatrixTiling
from tinyinfer.plan import MatrixUnit, Target


def dense(x, weight, bias, residual):
    return build.maximum(build.matmul(x, weight) + bias, 0) + residual


def dense_operands(rows, columns, depth):
    return random(rows, depth), random(depth, columns, seed=1), random(columns), random(rows, columns, seed=2)


PARTS = 4  # so that parallel runs share the work


def each_tiling(ctx, part):
    tilings = catalog(device_of(ctx).target, half=True)[part::PARTS]
    return [(tiling, isinstance(tiling, MatrixTiling)) for tiling in tilings]


@pytest.mark.parametrize("part", range(PARTS))
def test_every_tiling_of_a_matmul(any_ctx, part):
    for tiling, half in each_tiling(any_ctx, part):
        shapes = st.tuples(*map(off_tile, (tiling.rows, tiling.columns, tiling.depth)))

        @for_examples(examples(any_ctx, 2, half), shapes, str(tiling))
        def _(sizes, tiling=tiling, half=half):
            plan = check(any_ctx, dense, *dense_operands(*sizes), variant=tiling, half=half)
            assert [d.variant for d in plan.dispatches if d.site] == [str(tiling)]


@pytest.mark.parametrize("part", range(PARTS))
def test_every_tiling_of_a_convolution(any_ctx, part):
    channels = off_tile(24, 1).map(lambda count: max(count, 2))  # one would be a depthwise convolution
    for tiling, half in each_tiling(any_ctx, part):
        # Hypothesis starts with the simplest example, which is a padded convolution of whole octets here.
        shapes = st.tuples(
            st.just(ops.Window(3, 2, 1, 1, 1)) | windows, windows, channels, off_tile(tiling.columns)
        )

        @for_examples(examples(any_ctx, 2, half), shapes, str(tiling))
        def _(drawn, tiling=tiling, half=half):
            down, across, channels, filters = drawn
            weight = constant(random(down.size, across.size, channels, filters))
            image = random(2, 13, 11, channels)
            check(any_ctx, lambda x: build.conv(x, weight, [down, across]), image, variant=tiling, half=half)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("rows", [1, 3, 21])
def test_a_sum_split_over_workgroups(any_ctx, rows, half):
    def split(variants):
        return next(variant for variant in variants if variant.splits > 1)

    plan = check(any_ctx, dense, *dense_operands(rows, 10, 4099), variant=split, half=half)
    assert [d.kernel for d in plan.dispatches if d.site] == ["matmul", "matmul_sum"]


def winograd(variants):
    return next(variant for variant in variants if "Winograd" in str(variant))


def test_winograd_keeps_a_nan_or_an_infinity_within_its_windows(any_ctx):
    image, slides = random(2, 13, 10, 6), [ops.Window(3, 1, 1, 1, 1), ops.Window(3, 1, 1, 0, 2)]
    image[0, 3, 4, 5], image[0, 12, 0, 0], image[1, 7, 7, 2] = np.nan, np.inf, -np.inf

    def layer(x, weight, bias):
        return build.conv(x, weight, slides) + bias

    check(any_ctx, layer, image, random(3, 3, 6, 7), random(7), variant=winograd)


def test_winograd_gives_way_to_an_epilogue_that_takes_every_binding(portable_ctx):
    def layer(x, weight, *addends):
        return sum(addends, build.conv(x, weight, [ops.Window(3)] * 2))

    addends = [random(8, seed=seed) for seed in range(5)]
    plan = check(portable_ctx, layer, random(1, 9, 9, 4), random(3, 3, 4, 8), *addends, variant=winograd)
    assert [dispatch.kernel for dispatch in plan.dispatches] == ["conv"]


@pytest.mark.parametrize("half", [False, True])
def test_winograd(any_ctx, half):
    if half and device_of(any_ctx).target.multiplies_halves:
        pytest.skip("matrix units are faster")
    pads, lengths = st.tuples(*[st.integers(0, 2)] * 4), st.tuples(*[st.integers(5, 14)] * 4)

    @for_examples(examples(any_ctx, 1 if half else 3), st.tuples(pads, lengths))
    def _(drawn):
        (top, bottom, left, right), (height, width, channels, filters) = drawn
        slides = [ops.Window(3, 1, 1, top, bottom), ops.Window(3, 1, 1, left, right)]
        arrays = random(2, height, width, channels), random(3, 3, channels, filters), random(filters)
        for open_sizes in [(), (2,)]:
            check(
                any_ctx,
                lambda x, w, b: build.conv(x, w, slides) + b,
                *arrays,
                variant=winograd,
                half=half,
                open_sizes=open_sizes,
            )


@pytest.mark.parametrize(
    ("number", "image", "taps", "filters", "pads", "groups", "open_sizes"),
    [
        (0, (2, 19, 11, 24), (3, 3), 40, (1, 1, 1, 1), 1, ()),
        (1, (1, 9, 17, 12), (2, 2), 12, (1, 0, 0, 1), 1, ()),
        (2, (2, 7, 9, 10), (1, 3), 6, (0, 0, 2, 0), 2, ()),
        (3, (3, 13, 6, 16), (3, 1), 3, (0, 4, 0, 0), 1, (3, 13, 6)),
        (4, (1, 5, 10, 48), (3, 2), 48, (0, 0, 0, 0), 3, (10,)),
    ],
)
def test_convolution_from_a_patch(any_ctx, number, image, taps, filters, pads, groups, open_sizes):
    if not device_of(any_ctx).target.multiplies_halves:
        pytest.skip("no matrix units for halves")
    slides = [ops.Window(taps[0], 1, 1, *pads[:2]), ops.Window(taps[1], 1, 1, *pads[2:])]
    weight = constant(random(*taps, image[-1] // groups, filters))

    def patch(variants):
        return sorted(str(variant) for variant in variants if "patch" in str(variant))[number]

    def layer(x, bias):
        return build.maximum(build.conv(x, weight, slides, groups) + bias, 0)

    check(any_ctx, layer, random(*image), random(filters), variant=patch, half=True, open_sizes=open_sizes)


def test_a_large_image_with_few_channels_is_convolved_from_patches():
    target = Target(max_workgroup_bytes=49152, cores=128, subgroup=32, matrix_unit=MatrixUnit(16, 32))

    def variant(side, channels, stride=1):
        slides = [ops.Window(3, stride, 1, 1, 1)] * 2
        arrays = np.empty((1, side, side, channels), "f"), np.empty((3, 3, channels, channels), "f")
        graph, _ = graph_of(lambda x, weight: build.conv(x, weight, slides), arrays)
        plan = compile_graph(graph, CompileOptions(target, half=True)).plan
        return next(dispatch.variant for dispatch in plan.dispatches if dispatch.kernel == "conv")

    assert "patch" in variant(320, 48)
    assert "patch" not in variant(320, 48, stride=2)
    assert "patch" not in variant(6, 480)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(
    ("a", "b"),
    [((2, 3, 9, 7), (7, 5)), ((9, 7), (2, 7, 5)), ((2, 1, 9, 8), (3, 8, 16)), ((2, 1, 7), (2, 7, 5))],
    ids=str,
)
def test_stacks_of_matrices(ctx, a, b, half):
    check(ctx, build.matmul, random(*a), random(*b), half=half)


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize(("space", "groups"), [((17,), 1), ((6, 7), 3), ((4, 5, 6), 2)], ids=str)
def test_grouped_convolutions_of_any_rank(ctx, space, groups, half):
    slides = [ops.Window(2, 1, 2, 1, 0)] * len(space)
    arrays = random(2, *space, 5 * groups), random(*[2] * len(space), 5, 6 * groups)
    check(ctx, lambda x, weight: build.conv(x, weight, slides, groups), *arrays, half=half)


@pytest.mark.parametrize("half", [False, True])
def test_open_sizes(any_ctx, half):
    check(any_ctx, dense, *dense_operands(37, 21, 150), open_sizes=(37, 21, 150), half=half)


@pytest.mark.parametrize("half", [False, True])
def test_transposed_operands(ctx, half):
    def product(a, b):
        return build.matmul(build.transpose(a, (1, 0)), build.transpose(b, (1, 0)))

    check(ctx, product, random(24, 40), random(16, 24), half=half)


def test_operands_stored_in_half(ctx):
    check(ctx, build.matmul, random(19, 40, dtype="float16"), random(40, 24, dtype="float16"))
