"""What operators cost on the GPU: how many plans, which kernels, and how much memory."""

import numpy as np
import pytest

import tinyinfer as ti
from tests.frontend.onnx.image_cases import resize
from tests.frontend.onnx.operator_cases import Case, f, fixed, of, w
from tests.frontend.onnx.quantized_cases import MIDDLE, n_bits, u8
from tests.frontend.onnx.transformer_cases import KEYS, PAST, QUERY, STATES, TABLES, VALUES, grouped, ms
from tests.onnx_models import assert_same, parse, reference
from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.frontend import read_model
from tinyinfer.runtime import Specializer

GROWING = {
    "linear resize": lambda n: resize(f(1, 2, n), [1, 1, 2.5], mode="linear"),
    "nearest resize": lambda n: resize(f(1, 2, n), [1, 1, 0.75], placed="asymmetric", nearest_mode="floor"),
    "transposed convolution": lambda n: Case(
        "ConvTranspose", f(1, 4, n), w(4, 2, 8), strides=[4], pads=[2, 2]
    ),
    "spectrogram": lambda n: Case("STFT", f(1, n, 1), 2, w(4)),
    "grid sample": lambda n: Case("GridSample", f(1, 2, n, 3), f(1, n, 2, 2), padding_mode="reflection"),
    "einsum": lambda n: Case("Einsum", f(n, 2, 4), f(n, 2, 4, seed=1), equation="ihd,jhd->hij"),
    "integer product": lambda n: Case("MatMulInteger", u8(n, 300), fixed(u8(300, 4)), MIDDLE),
    "rotary embedding": lambda n: ms("RotaryEmbedding", f(1, n, 16), of("i8", 2), *TABLES),
    "attention with a cache": lambda n: Case(
        "Attention",
        QUERY,
        QUERY[:, :2],
        QUERY[:, 2:],
        None,
        f(2, 2, n, 8),
        f(2, 2, n, 8, seed=1),
        is_causal=1,
        outputs=3,
        opset=23,
    ),
}


def plan_of(case):
    graph = Specializer.of(read_model(case.model), symbolic=False).lower(case.feeds).graph
    return compile_graph(graph, CompileOptions()).plan


@pytest.mark.parametrize("name", GROWING)
def test_further_lengths_share_one_plan(name, ctx):
    engine, before = ti.InferenceEngine(ctx).load_model(GROWING[name](6).model), ctx.stats.plans
    for case in map(GROWING[name], (6, 7, 10, 13)):
        assert_same(engine.run(case.feeds), reference(case.model, case.feeds))
    assert ctx.stats.plans - before == 2


def test_decoding_with_grouped_queries_shares_one_plan(ctx):
    """The lengths come from the mask, as ONNX Runtime's model builder writes it."""
    model = parse(
        """(float[1, 1, 64] x, float[1, 1, past, 16] keys, int64[1, total] mask)
            => (float[1, 1, 32] y, float[1, 1, total, 16] next_keys, float[1, 1, total, 16] next_values) {
            count = ReduceSum(mask, second)
            last = Sub(count, second)
            last32 = Cast<to = 6>(last)
            shape = Shape(mask)
            total = Gather(shape, one)
            total32 = Cast<to = 6>(total)
            y, next_keys, next_values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
                x, , , keys, keys, last32, total32)
        }""",
        second=[1],
        one=1,
    )
    model.opset_import.add(domain="com.microsoft", version=1)
    engine, before = ti.InferenceEngine(ctx).load_model(model), ctx.stats
    for past in range(3, 8):
        feeds = {"x": f(1, 1, 64), "keys": f(1, 1, past, 16), "mask": np.ones((1, past + 1), np.int64)}
        assert_same(engine.run(feeds), reference(model, feeds))
    assert (ctx.stats.plans - before.plans, ctx.stats.readbacks - before.readbacks) == (2, 5)


@pytest.mark.parametrize(
    "case",
    [
        Case("Attention", QUERY, KEYS, VALUES, f(3, 9) > 0, *PAST, is_causal=1, opset=23),
        ms("MultiHeadAttention", *STATES, None, of("i4", 2, 3), num_heads=2),
    ],
    ids=lambda case: case.operator,
)
def test_attention_takes_the_fused_kernel(case):
    kernels = [dispatch.kernel for dispatch in plan_of(case).dispatches]
    assert [name for name in kernels if "attention" in name or "matmul" in name] == ["attention"]


LONG, LONG_STATES = f(1, 2, 4096, 16), f(1, 4096, 32)


@pytest.mark.parametrize(
    "case",
    [
        Case("Attention", LONG, LONG[:, :1], LONG[:, 1:], is_causal=1, softcap=5.0, opset=23),
        Case("Attention", LONG, LONG, LONG, None, None, None, of("i8", 99), left_window_size=9, opset=25),
        ms("MultiHeadAttention", *[LONG_STATES] * 3, None, of("i4", 99), num_heads=2, unidirectional=1),
        grouped(4096, 0, [4000], 4096, local_window_size=9, smooth_softmax=1),
    ],
    ids=lambda case: case.operator,
)
def test_attention_stores_no_mask_and_no_scores(case):
    assert max(max(buffer.sizes) for buffer in plan_of(case).buffers) < 4096 * 4096


def test_a_transposed_convolution_multiplies_no_zeros_for_its_stride():
    plan = plan_of(Case("ConvTranspose", f(1, 16, 500), w(16, 8, 16), strides=[8], pads=[4, 4]))
    assert sum(dispatch.flops for dispatch in plan.dispatches) < 1.05 * (2 * 500 * 16 * 8 * 16)


@pytest.mark.parametrize(
    ("case", "packed_bytes"),
    [
        (n_bits(1, 1024, 256), 1024 * 256 // 2),
        (Case("MatMulInteger", u8(1, 1024), fixed(u8(1024, 256)), MIDDLE, MIDDLE), 1024 * 256),
    ],
    ids=["4 bits", "8 bits"],
)
def test_quantized_weights_stay_packed(case, packed_bytes):
    with ti.GPUContext() as context, ti.InferenceEngine(context) as engine:
        assert_same(engine.load_model(case.model).run(case.feeds), reference(case.model, case.feeds))
        assert context.stats.peak_bytes < 2 * packed_bytes
