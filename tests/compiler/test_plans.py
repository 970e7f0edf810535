"""Fusion, buffers and precision, seen in the plan and checked on the GPU against the unfused graph."""

from dataclasses import replace

import numpy as np
import pytest

from tests.compiler.test_passes import SAME, spelled_out_norm, weight
from tests.kernels.harness import check, graph_of, random
from tinyinfer import LimitError
from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.gpu import device_of
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import constant, elementwise


def kernels_of(plan):
    return [dispatch.kernel for dispatch in plan.dispatches]


def bytes_of(plan, role):
    return [max(buffer.sizes) for buffer in plan.buffers if buffer.role == role]


def test_bias_activation_and_residual_join_the_convolution(ctx):
    def block(x):
        return build.maximum(build.conv(x, weight(3, 3, 8, 8), SAME) + weight(8) + x, 0)

    assert kernels_of(check(ctx, block, random(1, 6, 6, 8))) == ["conv"]


def test_a_spelled_out_gelu_joins_the_matmul(ctx):
    def dense(x):
        y = build.matmul(x, weight(12, 12))
        return y * (elementwise("erf", y / 2**0.5) + 1) * 0.5

    assert kernels_of(check(ctx, dense, random(9, 12))) == ["matmul"]


def test_views_cost_no_kernel(ctx):
    def viewed(x):
        return build.softmax(
            build.slice_axis(build.transpose(build.reshape(x, (6, 20)), (1, 0)), 0, 3, 9), -1
        )

    assert kernels_of(check(ctx, viewed, random(120))) == ["softmax"]


def test_what_a_product_reads_many_times_is_computed_once(ctx):
    plan = check(ctx, lambda x: build.matmul(elementwise("exp", x), weight(12, 12)), random(9, 12))
    assert kernels_of(plan) == ["map", "matmul"]


@pytest.mark.parametrize(("taps", "expected"), [(1, ["conv"]), (3, ["map", "conv"])])
def test_only_a_pointwise_convolution_scales_its_image_as_it_loads(ctx, taps, expected):
    def scaled(x, scale):
        return build.conv(
            build.maximum(x * scale + 1, 0), weight(taps, taps, 8, 4), [ops.Window(taps, 1, 1, 1)] * 2
        )

    assert kernels_of(check(ctx, scaled, random(2, 5, 5, 8), random(2, 1, 1, 8))) == expected


def test_a_scale_stays_in_a_kernel_that_is_there_anyway(ctx):
    def scaled(x):
        return build.conv(elementwise("tanh", x) * weight(8), weight(1, 1, 8, 4), [ops.Window(1)] * 2)

    assert len(check(ctx, scaled, random(2, 5, 5, 8)).dispatches[1].buffers) == 3


def test_a_long_chain_is_cut_into_kernels(ctx):
    def chain(x):
        for _ in range(1500):
            x = elementwise("neg", x)
        return x

    assert 1 < len(check(ctx, chain, random(100)).dispatches) < 40


def test_outputs_have_their_own_buffers(ctx):
    plan = check(ctx, lambda x: (x, (y := x + 1), y, build.reshape(y, (100,)), weight(70)), random(10, 10))
    assert len({port.buffer for port in (*plan.inputs.values(), *plan.outputs.values())}) == 6


def layers(x):
    for seed in range(8):
        x = elementwise("tanh", build.matmul(x, weight(16, 16, seed=seed) / 4))
    return x


def test_buffers_are_reused_by_lifetime(ctx):
    assert bytes_of(check(ctx, layers, random(9, 16)), "scratch") == [9 * 16 * 4] * 2


def test_a_blocks_result_takes_the_place_of_its_input(ctx):
    def block(x):
        wide = build.matmul(x, weight(4, 64))
        main = build.matmul(build.matmul(build.matmul(wide, weight(64, 32)), weight(32, 16)), weight(16, 40))
        return build.softmax(main + build.matmul(wide, weight(64, 40)), -1)

    assert len(bytes_of(check(ctx, block, random(9, 4) / 100), "scratch")) == 3


def test_a_row_too_large_to_bind_is_not_sorted():
    graph, _ = graph_of(
        lambda x: build.argsort(build.reshape(build.broadcast(x, (1 << 20, 100)), [100 << 20])), [random(100)]
    )
    with pytest.raises(LimitError, match="419,430,400 bytes"):
        compile_graph(graph, CompileOptions())


def test_half_precision_halves_weights_and_activations(ctx):
    plan = check(ctx, layers, random(9, 16), half=True)
    assert set(bytes_of(plan, "weight")) == {16 * 16 * 2}
    assert set(bytes_of(plan, "scratch")) == {9 * 16 * 2}


def test_half_precision_keeps_the_squares_of_a_norm_that_is_not_recognised(ctx):
    def norm(x):
        return spelled_out_norm(build.matmul(x, weight(8, 8)), axis=1)

    check(ctx, norm, 300 * random(2, 20, 8), half=True)


def test_half_precision_keeps_a_mask_of_the_lowest_float(ctx):
    def masked(x, keep):
        mask = (1 - keep) * float(np.finfo(np.float32).min)
        return build.softmax(x + mask, -1)

    check(ctx, masked, random(2, 5, 6), np.float32([[[1, 1, 0, 0, 0, 0]], [[0] * 6]]), half=True)


def test_half_precision_keeps_weights_that_do_not_fit(ctx):
    check(ctx, lambda x: build.matmul(x, constant(1e6 * random(80, 80))), random(9, 80), half=True)


@pytest.mark.parametrize("comparison", ["equal", "less", "less_equal"])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_half_precision_still_finds_a_maximum_among_its_values(ctx, comparison, dtype):
    def find(x):
        y = build.softmax(x, -1)
        return y, *(elementwise(comparison, z, build.reduce("max", z, [1])) for z in (x, y, x * x))

    check(ctx, find, random(20, 7, dtype=dtype), half=True)


def test_a_model_in_half_keeps_squares_in_float32(ctx):
    x = np.float16([[[-800], [800], [400]]])
    graph, _ = graph_of(lambda x: (square := x * x) / build.reduce("max", square, [1]), [x])
    assert set(bytes_of(compile_graph(graph, CompileOptions()).plan, "scratch")) == {3 * 4, 4}


def test_packed_weights_stay_packed(ctx):
    def dequantized(x):
        packed = build.resident(constant(random(40, 24, dtype="int8")))
        return build.matmul(x, build.cast(packed, x.dtype) * weight(24))

    plan = check(ctx, dequantized, random(9, 40))
    assert kernels_of(plan) == ["matmul"]
    assert max(bytes_of(plan, "weight")) == 40 * 24


@pytest.mark.parametrize("shape", [(70, 40), (2, 1400)])
@pytest.mark.parametrize("use", ["gather", "matmul", "add"])
def test_a_weight_larger_than_one_binding_is_split(ctx, monkeypatch, shape, use):
    device = device_of(ctx)
    monkeypatch.setattr(device, "target", replace(device.target, max_binding_bytes=6000))
    table = weight(*shape)
    function, x = {
        "gather": (lambda x: build.gather(table, x, 0), np.int64([-1])),
        "matmul": (lambda x: build.matmul(x, table), random(1, shape[0])),
        "add": (lambda x: build.reduce("add", table + x, [1]), random(shape[1])),
    }[use]
    assert len(bytes_of(check(ctx, function, x), "weight")) > 1


def test_a_large_constant_made_of_small_ones_is_left_to_the_gpu(ctx):
    plan = check(ctx, lambda x: weight(500, 1) * weight(500) + x, random(500))
    assert max(bytes_of(plan, "weight")) == 500 * 4
