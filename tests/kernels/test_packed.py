from dataclasses import replace

import gguf
import numpy as np
import pytest

from tests.kernels.harness import assert_close, check, graph_of, meaning, offered, random, run
from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.gpu import device_of
from tinyinfer.ir import build
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.formats import GGUF_FORMATS
from tinyinfer.ir.graph import constant, elementwise
from tinyinfer.nn import packed
from tinyinfer.nn.norms import rms_norm
from tinyinfer.plan import Target


def blocks(name, outputs, columns, seed=0):
    """Random bytes, but for the scales, which must be finite."""
    kind, generator = gguf.GGMLQuantizationType[name], np.random.default_rng(seed)
    if not GGUF_FORMATS[name].is_integer:
        return gguf.quants.quantize(random(outputs, columns, seed=seed) / 8, kind).view(np.uint8)
    block, size = gguf.GGML_QUANT_SIZES[kind]
    data = generator.integers(0, 256, (outputs, columns // block, size), np.uint8)
    places = {"Q2_K": [80, 82], "Q3_K": [108], "Q6_K": [208]}.get(name, [0])
    for at in places + [2] * (name in ("Q4_1", "Q5_1", "Q4_K", "Q5_K")):
        scales = generator.uniform(-2e-3, 2e-3, (*data.shape[:2], 1)).astype(np.float16)
        data[..., at : at + 2] = scales.view(np.uint8)
    return data.reshape(outputs, -1)


def weight(name, outputs, columns, seed=0):
    return packed.from_blocks(GGUF_FORMATS[name], columns, constant(blocks(name, outputs, columns, seed)))


def depth_for(name):
    """An odd number of blocks, so that planes start inside a quad and inside a word."""
    return 768 if GGUF_FORMATS[name].block == 256 else 96


def check_rounded(ctx, function, *arrays, variant=0, open_sizes=()):
    graph, sizes = graph_of(function, arrays, open_sizes)
    options = CompileOptions(
        device_of(ctx).target, rounds_factors=True, choose=lambda _, found: variant % len(found)
    )
    executable = compile_graph(graph, options)
    tolerance = 3e-3 if any("matrix unit" in d.variant for d in executable.plan.dispatches) else 1e-4
    for actual, expected in zip(run(ctx, executable, arrays, sizes), meaning(graph, arrays), strict=True):
        assert_close(actual, expected, tolerance, str([d.variant for d in executable.plan.dispatches]))
    return executable.plan


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_a_format_means_what_gguf_says(any_ctx, name):
    columns = depth_for(name)
    table, indices = weight(name, 9, columns), np.arange(9, dtype=np.int32)[::-1].copy()
    expected = gguf.quants.dequantize(blocks(name, 9, columns), gguf.GGMLQuantizationType[name])
    np.testing.assert_array_equal(table.format.decode(value_of(table.words), columns), expected)
    assert value_of(table.words).nbytes < blocks(name, 9, columns).nbytes + 9 * 16
    check(any_ctx, lambda at: packed.embedding(table, at), indices)


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_a_product_with_each_format(ctx, name):
    columns = depth_for(name)
    matrix = weight(name, 21, columns)
    check_rounded(ctx, lambda x: packed.linear(x, matrix), random(1, columns))
    if device_of(ctx).target.matrix_unit:
        plan = check_rounded(ctx, lambda x: packed.linear(x, matrix), random(19, columns))
        assert "packed_matmul" in [dispatch.kernel for dispatch in plan.dispatches]


def projections(x, residual):
    """Three weights in two formats, behind a norm and before a residual."""
    weights = weight("Q4_K", 40, 2304), weight("Q4_K", 8, 2304, 1), weight("Q6_K", 7, 2304, 2)
    return packed.linear(rms_norm(x, constant(random(2304)), 1e-5), *weights) + residual


def gated(x, gate="silu"):
    weights = weight("Q5_0", 37, 160), weight("Q8_0", 37, 160, 1)
    return packed.linear(rms_norm(x, constant(random(160)), 1e-5), *weights, gate=gate)


@pytest.mark.parametrize("rows", [1, 3, 37])
def test_every_variant(any_ctx, rows):
    cases = [(projections, random(rows, 2304) * 50, random(rows, 55)), (gated, random(rows, 160))]
    for number, (function, *arrays) in enumerate(cases):
        for variant in range(number, len(offered(any_ctx, function, *arrays, half=True)), len(cases)):
            check_rounded(any_ctx, function, *arrays, variant=variant)


@pytest.mark.parametrize("rows", [1, 5, 20])
def test_nothing_is_rounded_unless_asked(any_ctx, rows):
    check(any_ctx, projections, random(rows, 2304), random(rows, 55))
    check(any_ctx, lambda x: gated(x, "gelu_tanh"), random(rows, 160))


@pytest.mark.parametrize("columns", [32, 64, 8192])
@pytest.mark.parametrize("subgroup", [1, 4, 128])
def test_some_variant_fits_the_least_workgroup_memory(columns, subgroup):
    matrix, options = (
        weight("Q4_0", 8, columns),
        CompileOptions(Target(subgroup=subgroup), rounds_factors=True),
    )
    graph, _ = graph_of(lambda x: packed.linear(x, matrix), [random(16, columns)])
    assert compile_graph(graph, options).plan.dispatches[-1].kernel == "packed_matvec"


def test_one_row_takes_one_dispatch(ctx):
    assert len(check_rounded(ctx, projections, random(1, 2304), random(1, 55)).dispatches) == 1


def test_a_weight_may_be_made_of_one_repeated_value(ctx):
    codes = build.broadcast(constant(0x3A, np.uint8), (130, 128))
    matrix = packed.from_planes(
        GGUF_FORMATS["Q4_0"], 256, [codes, constant(random(130, 8, dtype=np.float16))]
    )
    check(ctx, lambda x: packed.linear(x, matrix), random(1, 256))


def test_floats_need_not_fill_a_block(any_ctx):
    weights = weight("BF16", 12, 50), weight("F32", 5, 50)
    check(any_ctx, lambda x: packed.linear(x, *weights), random(2, 7, 50), open_sizes=(7,))


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize("size", [1e-12, 1e12])
def test_rounding_keeps_any_size(ctx, rows, size):
    matrix = weight("Q4_0", 16, 64)
    check_rounded(ctx, lambda x: packed.linear(x, matrix), random(rows, 64) * np.float32(size))


@pytest.mark.parametrize("rows", [2, 20])
def test_a_nan_reaches_its_own_row_alone(ctx, rows):
    matrix, x = weight("Q4_0", 16, 64), random(rows, 64)
    x[1, 40] = np.nan
    check_rounded(ctx, lambda x: packed.linear(x, matrix), x)


def test_a_tied_weight_past_one_binding_is_held_once(ctx):
    table, arrays = weight("Q8_0", 700, 64), [np.array([699, 0, 256, 255], np.int32)]
    graph, _ = graph_of(
        lambda at: packed.linear(build.maximum(packed.embedding(table, at), 0), table), arrays
    )
    executable = compile_graph(graph, CompileOptions(replace(device_of(ctx).target, max_binding_bytes=24576)))
    assert [int(part.shape[0]) for part in executable.weights.values()] == [256, 256, 188]
    assert_close(run(ctx, executable, arrays, {})[0], meaning(graph, arrays)[0], 2e-5)


@pytest.mark.parametrize("is_gate_read_again", [False, True])
def test_a_spelled_out_swiglu_and_its_norm_join_the_products(ctx, is_gate_read_again):
    def feed_forward(x):
        normed = rms_norm(x, constant(random(96)), 1e-5)
        gate, up = (packed.linear(normed, weight("Q4_0", 24, 96, seed)) for seed in range(2))
        hidden = gate * elementwise("sigmoid", gate) * up
        return (hidden, gate) if is_gate_read_again else hidden

    kernels = [dispatch.kernel for dispatch in check(ctx, feed_forward, random(1, 96)).dispatches]
    assert kernels == ["packed_matvec"] * (1 + is_gate_read_again)
