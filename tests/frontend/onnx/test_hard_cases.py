"""The kinds of model on which GPU runtimes go wrong without a word: extreme values, sizes past a limit of
WebGPU or off every tile, empty tensors, exact ties, and shapes that change between runs."""

import numpy as np
import pytest

import tinyinfer as ti
from tests.frontend.onnx.operator_cases import Case, f, fixed, ints, of, w
from tests.onnx_models import assert_same, parse, reference

LOWEST = np.finfo(np.float32).min
MAX_WORKGROUPS = 65_535  # along one axis of a dispatch
FAR = of("f4", -3e38, -500, -89, -43.5, -9, -1e-20, 0, 1e-20, 9, 43.5, 89, 500, 3e38)

CASES = {
    **{
        f"{name} far from zero": Case(name, FAR)
        for name in ("Tanh", "Sigmoid", "Erf", "Softplus", "Elu", "Mish")
    },
    "tanh gelu whose cube overflows": Case(
        "Gelu", of("f4", -1e14, -70, -11, 11, 70, 1e14), approximate="tanh"
    ),
    "powers of negative bases and zero": Case(
        "Pow", of("f4", [-3], [-0.5], [0], [1]), of("f4", -3, -2, 0, 0.5, 4, 7)
    ),
    "softmax with masks": Case(
        "Softmax", of("f4", [9e4, -np.inf, 89_998], [LOWEST] * 3, [LOWEST, 0, -np.inf])
    ),
    "log-sum-exp of large values": Case("ReduceLogSumExp", of("f4", [800, 801], [-900, -901]), [1]),
    "infinities of each sign": Case("IsInf", of("f4", -np.inf, np.nan, 3e38, np.inf), detect_negative=0),
    "NaN with its sign set": Case("IsNaN", of("u4", 0xFFC00000, 0x7F800001, 0xFF800000).view("f4")),
    "int64 that differ only in the high word": Case(
        "Equal", of("i8", 5, 5 + 2**32, -1), of("i8", 5, 5, 2**32 - 1)
    ),
    "int64 that carry between words": Case(
        "Add", of("i8", 2**32 - 1, -(2**32), 2**62), of("i8", 1, -1, 2**61)
    ),
    "the largest of some int64": Case("ArgMax", of("i8", 2**32 - 1, 2**32, -(2**40))),
    "a slice from the largest int64 to the smallest": Case("Slice", f(7), [2**63 - 1], [-(2**63)], [0], [-2]),
    "a product with no depth": Case("MatMul", f(3, 0), f(0, 2)),
    "a sum of nothing": Case("ReduceSum", f(2, 0, 3), [1]),
    "a convolution of no images": Case("Conv", f(0, 2, 4, 4), w(3, 2, 3, 3)),
    "a transposed convolution of no images": Case("ConvTranspose", f(0, 2, 4), w(2, 2, 3), strides=[2]),
    "a gather of nothing": Case("Gather", f(4, 2), ints(0, 3)),
    "a resize of no images": Case("Resize", f(0, 1, 2, 2), None, [1, 1, 1.5, 2], mode="linear"),
    "a norm over 80,000 values": Case("InstanceNormalization", f(1, 2, 200, 400) + 3, w(2), w(2)),
    "more rows than workgroups": Case("LogSoftmax", f(MAX_WORKGROUPS + 9, 2)),
    "more products than workgroups": Case("MatMul", f(MAX_WORKGROUPS + 2, 1, 2), f(MAX_WORKGROUPS + 2, 2, 1)),
    "more bytes than workgroups": Case("Not", np.arange(MAX_WORKGROUPS * 1030) % 3 == 0),
    "more operands than bindings": Case("Max", *(f(5, seed=seed) for seed in range(33))),
    "more parts than bindings": Case(
        "Concat", *(ints(length, dtype="i1") for length in range(1, 36)), axis=0
    ),
    "a last window in the padding": Case(
        "MaxPool", f(1, 1, 7) - 20, kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1
    ),
    "a last window half outside": Case(
        "AveragePool", f(1, 2, 6, 7), kernel_shape=[3, 2], strides=[2, 3], ceil_mode=1
    ),
    "odd padding that goes first": Case(
        "Conv", f(1, 1, 6, 8), w(2, 1, 2, 5), auto_pad="SAME_LOWER", strides=[3, 2]
    ),
    "a stride longer than the kernel": Case(
        "ConvTranspose", f(2, 6, 4), w(6, 1, 2), group=3, strides=[5], pads=[1, 0]
    ),
    "pixels that start exactly on a border": Case(
        "Resize",
        f(1, 1, 50),
        None,
        [1, 1, 41.0],
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    **{
        f"pixels exactly between two, {tie}": Case(
            "Resize", f(1, 1, 12, 2), None, None, [1, 1, 3, 5], nearest_mode=tie
        )
        for tie in ("round_prefer_floor", "round_prefer_ceil")
    },
    "ties in quantization": Case(
        "QuantizeLinear", (np.arange(250, dtype="f4") + 0.5) * np.float32(0.037), 0.037
    ),
    "a gather of rank 6": Case(
        "GatherND", f(2, 1, 3, 4, 2, 3), ints(2, 1, 5, 2, low=-3, high=3), batch_dims=2
    ),
    "an einsum of rank 6": Case("Einsum", f(2, 1, 3, 9, 2, 5), f(2, 9, 3, 4), equation="abcdef,adcg->gbfcea"),
    "a vector times a stack": Case("MatMul", f(5), f(2, 3, 5, 1)),
    "a product just past its tiles": Case("MatMul", f(129, 65) / 8, f(65, 257)),
    "an opset 9 pad": Case("Pad", f(2, 3), pads=[0, 2, 1, -1], value=4.0, opset=9),
    "an opset 12 log-softmax": Case("LogSoftmax", f(2, 3, 2), axis=0, opset=12),
    "an input that is not contiguous": Case("Abs", f(5, 6, 4)[::-1, 1::2].transpose(2, 0, 1)),
    "five bytes": Case("Add", ints(5, dtype="i1"), fixed(np.array(125, "i1"))),
}


SLOW = ("more products than workgroups", "more bytes than workgroups")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.full] * (name in SLOW)) for name in CASES]
)
def test_it_matches_onnx_runtime(name, portable_ctx):
    case = CASES[name]
    results = ti.InferenceEngine(portable_ctx).load_model(case.model).run(case.feeds)
    assert_same(results, reference(case.model, case.feeds))


HALF_CASES = {
    "the squares of a spelled-out norm": (
        "s = Mul(x, x) m = ReduceMean(s, last) r = Sqrt(m) y = Div(x, r)",
        f(3, 40) * 900,
    ),
    "a sum of many values": ("r = Relu(x) s = ReduceSum(r, last) y = Div(r, s)", f(2, 70_000) + 5),
    "partial sums that cancel": ("y = MatMul(x, thirties)", np.repeat(of("f4", [25, -25, 1]), 200, axis=1)),
    "a mask of the lowest float": ("n = Neg(x) m = Mul(n, lowest) y = Softmax(m)", -np.eye(3, dtype="f4")),
}


@pytest.mark.parametrize("name", HALF_CASES)
def test_half_precision_survives(name, ctx):
    body, x = HALF_CASES[name]
    weights = {"last": [-1], "thirties": np.full((600, 2), 30, "f4"), "lowest": LOWEST}
    model = parse(f"(float[a, b] x) => (float[c, d] y) {{ {body} }}", **weights)
    y = ti.InferenceEngine(ctx, "fp16").load_model(model).infer(x)
    np.testing.assert_allclose(y, reference(model, {"x": x})["y"], 2e-3, 1e-7)


CHANGING = {
    "a shape given as an input": (
        "(float[2] x, int64[1] times) => (float[n] y) { y = Tile(x, times) }",
        [{"x": f(2), "times": of("i8", times)} for times in (3, 1, 0, 3)],
    ),
    "a batch that passes through none": (
        "(float[n, 3] x) => (float[n, n] y) { t = Transpose(x) r = MatMul(x, t) y = MatMul(r, r) }",
        [{"x": f(batch, 3)} for batch in (2, 0, 5, 1, 4)],
    ),
    "a shape that the data decides": (
        "(float[n] x) => (float[m] y) { r = Relu(x) p = Cast<to = 9>(r) y = Compress(x, p) }",
        [{"x": x} for x in (f(9), -abs(f(9)), f(70), abs(f(9)))],
    ),
}


@pytest.mark.parametrize("name", CHANGING)
def test_each_run_gets_its_own_shapes(name, engine):
    graph, runs = CHANGING[name]
    engine.load_model(model := parse(graph))
    for feeds in runs:
        assert_same(engine.run(feeds), reference(model, feeds))


@pytest.mark.parametrize(
    "case",
    [
        Case(
            "RoiAlign",
            f(1, 1, 500, 500),
            of("f4", [400.3, 410, 420.2, 428]),
            of("i8", 0),
            sampling_ratio=2,
            opset=16,
        ),
        Case("DynamicQuantizeLinear", abs(f(300)), outputs=3),
    ],
    ids=lambda case: case.operator,
)
def test_half_precision_rounds_no_coordinate_or_scale(case, ctx):
    results = ti.InferenceEngine(ctx, "fp16").load_model(case.model).run(case.feeds)
    np.testing.assert_allclose(results["y0"], reference(case.model, case.feeds)["y0"], 0, 1e-3)
