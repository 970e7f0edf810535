"""The kernels for Apple's matrix units, which run here on an emulation of those units."""

from dataclasses import replace

import numpy as np
import pytest

import tinyinfer as ti
from tests.kernels.emulated_units import APPLE_UNIT, emulated
from tests.kernels.harness import check, graph_of, random
from tests.kernels.test_attention import attention, operands
from tests.kernels.test_matmul import dense, dense_operands
from tests.kernels.test_packed import check_rounded, gated
from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.gpu import device_of
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import constant
from tinyinfer.kernels.tiling_choice import catalog
from tinyinfer.plan import MatrixUnit, Target

APPLE_GPU = Target(max_workgroup_bytes=32768, cores=16, subgroup=32, matrix_unit=APPLE_UNIT)


@pytest.fixture(scope="module")
def apple():
    with ti.GPUContext() as context:
        device = device_of(context)
        device.target = replace(
            APPLE_GPU, subgroup=1, max_workgroup_bytes=30 << 10
        )  # the rest is for shuffles
        in_dialect = device.driver.in_dialect
        device.driver.in_dialect = lambda source: in_dialect(emulated(source))
        yield context


def smallest_on_units(variants):
    return min((each for each in variants if hasattr(each, "unit")), key=lambda each: each.workgroup_bytes)


def sources_on_units(function, *arrays, half=False):
    plan = compile_graph(graph_of(function, arrays)[0], CompileOptions(APPLE_GPU, half)).plan
    return [each.source for each in plan.dispatches if "subgroup_matrix_left<f32, 8, 8>" in each.source]


def test_a_product_keeps_float32s_accuracy_and_range(apple):
    x, *others = dense_operands(21, 19, 37)
    check(apple, dense, x * 1e20, *others, variant=smallest_on_units)


def test_a_convolution_of_halves(apple):
    weight, window = constant(random(3, 3, 4, 12)), ops.Window(3, 2, 1, 1, 1)

    def conv(x):
        return build.conv(x, weight, [window, window])

    check(apple, conv, random(1, 9, 7, 4), variant=smallest_on_units, half=True)


@pytest.mark.full
@pytest.mark.parametrize("tiling", [t for t in catalog(APPLE_GPU, False) if hasattr(t, "unit")], ids=str)
def test_every_tiling(apple, tiling):
    sizes = tiling.rows + 3, tiling.columns + 4, 2 * tiling.depth + 4
    check(apple, dense, *dense_operands(*sizes), variant=tiling)


@pytest.mark.full
@pytest.mark.parametrize("variant", ["8 queries x 16 keys, 32 threads", "16 queries x 32 keys, 128 threads"])
def test_attention_keeps_float32s_accuracy(apple, variant):
    climbing = np.arange(70, dtype=np.float32).reshape(1, 1, 70) / 2  # so that sums are scaled on the way
    check(apple, attention, *operands(19, 70, 12, 20), climbing, variant=f"matrix units, {variant}")


@pytest.mark.full
def test_attention_on_halves_where_several_threads_share_a_query(apple, monkeypatch):
    """As on NVIDIA's units. The software driver's have one thread for each row."""
    device = device_of(apple)
    monkeypatch.setattr(device, "target", replace(device.target, matrix_unit=MatrixUnit(8, 32)))
    variant = "matrix units, 8 queries x 32 keys, 32 threads"
    check(apple, attention, *operands(9, 70, 8, 8), random(2, 9, 70), variant=variant, half=True)


def test_packed_weights(apple):
    if apple.info.library != "dawn":
        pytest.skip("only Dawn compiles the decoders that go with matrix units")
    plan = check_rounded(apple, gated, random(37, 160))
    assert "matrix unit" in plan.dispatches[-1].variant


@pytest.mark.parametrize("half", [False, True])
def test_large_products_take_the_units_in_both_precisions(ctx, half):
    (source,) = sources_on_units(dense, *dense_operands(512, 768, 768), half=half)
    if "chromium-experimental-subgroup-matrix" in ctx.info.features:  # Dawn then checks the real calls' types
        device_of(ctx).driver.handle.create_shader_module(code=source)
