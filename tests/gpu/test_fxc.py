"""The kernels that FXC is given are right on any driver. `make test-windows` runs them through FXC."""

from dataclasses import replace

import numpy as np
import pytest

import tinyinfer as ti
from tests.kernels.harness import check, random
from tests.kernels.test_attention import attention, operands
from tests.kernels.test_matmul import dense, dense_operands
from tests.kernels.test_reduce import statistics
from tinyinfer.gpu import device_of, fxc
from tinyinfer.ir import build
from tinyinfer.kernels.tilings import Tiling


@pytest.fixture(scope="module")
def as_for_fxc():
    with ti.GPUContext(portable=True) as context:
        device = device_of(context)
        device.target, device.driver.uses_fxc = replace(device.target, unrolls=False), True
        yield context


@pytest.mark.parametrize("tiling", [Tiling(64, 64, 16, 8, 8), Tiling(64, 32, 32, 8, 4, 2)], ids=str)
def test_a_product_in_loops(as_for_fxc, tiling):
    plan = check(as_for_fxc, dense, *dense_operands(70, 66, 50), variant=tiling)
    (source,) = (dispatch.source for dispatch in plan.dispatches if dispatch.site)
    assert source.count("fma(") == tiling.own_rows * tiling.own_columns
    # The rewrite goes by the templates' spelling.
    for hidden in ("let opaque_zero = id.z;", "% 8u * (opaque_zero + 1u)", "step = 1u + opaque_zero;"):
        assert hidden in fxc.rewrite(source)


def test_remainders_that_fxc_folds_wrongly(ctx):
    source = """var<private> opaque_zero: u32;
        @group(0) @binding(0) var<storage, read_write> out: array<vec2u>;
        @compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) {
            opaque_zero = id.z;
            out[id.x] = vec2u((6u * id.x + 3u) % 4u * 8u, (12u * id.x + 4u) % 16u / 2u / 4u);
        }"""
    bound = ti.Kernel(ctx, fxc.rewrite(source)).bind(out=np.zeros((4, 2), np.uint32))
    bound.run(4)
    assert bound["out"].download().tolist() == [[24, 0], [8, 0], [24, 1], [8, 1]]


@pytest.mark.parametrize("length", [100, 5001])
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_in_loops(as_for_fxc, length, axis):
    x = 1 + np.moveaxis(random(length, 6), 0, axis).copy()
    for dispatch in check(as_for_fxc, lambda x: build.reduce("add", x, [axis]), x).dispatches:
        assert dispatch.source.count("= load(") == 1
    for dispatch in check(as_for_fxc, statistics((axis,)), x).dispatches:
        assert dispatch.source.count("= load(") == 2  # and the pivot


def test_split_attention(as_for_fxc):
    assert len(check(as_for_fxc, attention, *operands(3, 700, 20, 44)).dispatches) == 2


def test_attention_in_loops(as_for_fxc):
    (dispatch,) = check(as_for_fxc, attention, *operands(37, 70, 20, 44)).dispatches
    assert dispatch.source.count(" load_key(") == dispatch.source.count(" load_value(") == 2  # one call each


@pytest.mark.parametrize(
    ("backend", "features", "expected"),
    [("D3D12", {"timestamp-query"}, True), ("D3D12", {"subgroup"}, False), ("Vulkan", set(), False)],
)
def test_the_compiler_is_told_by_the_features(backend, features, expected):
    assert fxc.is_in_use(backend, features) == expected
