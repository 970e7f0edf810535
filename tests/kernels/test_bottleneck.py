from dataclasses import replace

import numpy as np
import pytest

from tests.kernels.harness import check, graph_of, offered, random
from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.gpu.adapters import choose_adapter
from tinyinfer.gpu.device import Device
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import constant, elementwise

POINTWISE = [ops.Window(1)] * 2


def weight(*shape, dtype=np.float32):
    return constant(random(*shape) / np.sqrt(shape[-2] if len(shape) > 1 else 1), dtype)


def excitation(hidden, filters):
    def layers(x):
        narrow = build.conv(x, weight(1, 1, x.shape[-1], hidden), POINTWISE) + weight(hidden)
        wide = build.conv(narrow * elementwise("sigmoid", narrow), weight(1, 1, hidden, filters), POINTWISE)
        return elementwise("sigmoid", wide + weight(filters))

    return layers


def kernels(plan):
    return [dispatch.kernel for dispatch in plan.dispatches]


@pytest.mark.parametrize(
    ("rows", "channels", "hidden", "filters"), [(1, 144, 6, 144), (3, 200, 10, 61), (2, 372, 76, 600)]
)
def test_every_variant(any_ctx, rows, channels, hidden, filters):
    x, layers = random(rows, 1, 1, channels), excitation(hidden, filters)
    for slices in offered(any_ctx, layers, x):
        assert kernels(check(any_ctx, layers, x, variant=slices)) == ["bottleneck"]


@pytest.mark.parametrize(("dtype", "half"), [(np.float32, True), (np.float16, False)])
def test_products_in_half_precision(ctx, dtype, half):
    def layers(x):
        hidden = build.maximum(build.matmul(x, weight(66, 7, dtype=dtype)), 0)
        return build.matmul(hidden, weight(7, 66, dtype=dtype))

    assert kernels(check(ctx, layers, random(3, 66, dtype=dtype), half=half))[-1:] == ["bottleneck"]


def test_a_narrow_layer_with_another_reader_is_stored(ctx):
    def layers(x):
        return build.matmul(hidden := build.matmul(x, weight(32, 8)), weight(8, 32)), -hidden

    assert "bottleneck" not in kernels(check(ctx, layers, random(2, 32)))


def test_rows_that_a_reshape_mixes_are_stored(ctx):
    def layers(x):
        return build.matmul(build.reshape(build.matmul(x, weight(32, 8)), (1, 16)), weight(16, 32))

    assert kernels(check(ctx, layers, random(2, 32))) == ["matmul", "matmul"]


def test_an_infinite_weight_reaches_only_its_column(ctx):
    second = random(6, 16)
    second[5, 3] = np.inf
    check(ctx, lambda x: build.matmul(build.matmul(x, weight(18, 6)), constant(second)), random(2, 18))


def test_metal_gets_no_more_threads_than_it_runs_with_all_their_registers():
    adapter = choose_adapter(None)
    device = Device(adapter._replace(info=replace(adapter.info, backend="Metal")), portable=False)
    device.close()
    graph, _ = graph_of(excitation(48, 576), [random(1, 1, 1, 576)])
    (dispatch,) = compile_graph(graph, CompileOptions(device.target)).plan.dispatches
    assert dispatch.kernel == "bottleneck" and dispatch.threads <= 384
