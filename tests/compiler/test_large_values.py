"""Values that exceed a binding are cut into tiles. Most tests lower the limit to a few kilobytes."""

import numpy as np
import pytest

import tinyinfer as ti
from tests.frontend.onnx.test_operators import CASES
from tests.fuzz.small_bindings import binding_at_most, compare, random_case
from tests.kernels.harness import assert_close
from tests.onnx_models import floats, parse, reference
from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.frontend import read_model
from tinyinfer.runtime import Specializer

SAME = "pads = [1, 1, 1, 1]"
NETWORKS = {
    "super-resolution": parse(
        f"""(float[n, 3, h, w] x) => (float[n, 3, a, b] y) {{
            first = Conv<{SAME}>(x, w1)
            active = Relu(first)
            last = Conv<{SAME}>(active, w2)
            detail = DepthToSpace<blocksize = 2, mode = "CRD">(last)
            base = Resize<mode = "cubic">(x, , twice)
            y = Add(detail, base)
        }}""",
        w1=floats(8, 3, 3, 3) / 5,
        w2=floats(12, 8, 3, 3) / 8,
        twice=np.float32([1, 1, 2, 2]),
    ),
    "u-net": parse(
        f"""(float[n, 3, h, w] x) => (float[n, 4, h, w] y) {{
            skip = Conv<{SAME}>(x, w1)
            small = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(skip)
            up = ConvTranspose<strides = [2, 2], {SAME}>(small, w2)
            both = Concat<axis = 1>(skip, up)
            scores = Conv<{SAME}>(both, w3)
            y = Softmax<axis = 1>(scores)
        }}""",
        w1=floats(8, 3, 3, 3) / 5,
        w2=floats(8, 4, 4, 4) / 8,
        w3=floats(4, 12, 3, 3) / 10,
    ),
    "shifted groups": parse(
        f"""(float[n, 3, h, w] x) => (float[n, 8, a, b] y) {{
            first = Conv<{SAME}>(x, w1)
            top = Slice(first, zero, three, two)
            bottom = Slice(first, three, end, two)
            rolled = Concat<axis = 2>(bottom, top)
            normal = GroupNormalization<num_groups = 2>(rolled, scale, scale)
            large = Resize(normal, , twice)
            y = Conv<{SAME}>(large, w2)
        }}""",
        opset=21,
        w1=floats(8, 3, 3, 3) / 5,
        w2=floats(8, 8, 3, 3) / 8,
        scale=floats(8),
        twice=np.float32([1, 1, 2, 2]),
        **{name: np.int64([at]) for name, at in {"zero": 0, "two": 2, "three": 3, "end": 9999}.items()},
    ),
    "decoder": parse(
        f"""(float[n, 3, h, w] x) => (float[n, 8, a, b] y, float[n, 8, 1, 1] pooled) {{
            first = Conv<{SAME}>(x, w1)
            normal = InstanceNormalization(first, scale, scale)
            pooled = GlobalMaxPool(normal)
            gated = Mul(normal, pooled)
            y = Resize(gated, , twice)
        }}""",
        w1=floats(8, 3, 3, 3) / 5,
        scale=floats(8),
        twice=np.float32([1, 1, 2, 2]),
    ),
}


def assert_runs(engine, model, feeds, tolerance=1e-4):
    results, expected = (
        engine.run(feeds),
        reference(model, {name: np.asarray(x) for name, x in feeds.items()}),
    )
    assert list(results) == list(expected)
    for name, wanted in expected.items():
        assert_close(np.asarray(results[name]), wanted, tolerance, name)


def plan_at_default_limits(model, **shapes):
    feeds = {name: np.broadcast_to(np.float32(0), shape) for name, shape in shapes.items()}
    return compile_graph(Specializer.of(read_model(model), False).lower(feeds).graph, CompileOptions()).plan


@pytest.mark.parametrize(
    ("name", "shape", "precision"),
    [
        ("super-resolution", (1, 3, 24, 10), "fp32"),
        ("u-net", (1, 3, 28, 10), "fp32"),
        ("u-net", (7, 3, 8, 8), "fp16"),
        ("decoder", (1, 3, 20, 14), "fp32"),
        ("shifted groups", (1, 3, 24, 14), "fp32"),
    ],
)
def test_image_networks(portable_ctx, name, shape, precision):
    with binding_at_most(portable_ctx, 8192):
        engine = ti.InferenceEngine(portable_ctx, precision).load_model(NETWORKS[name])
        for seed in range(2):
            assert_runs(
                engine,
                NETWORKS[name],
                {"x": floats(*shape, seed=seed)},
                1e-4 if precision == "fp32" else 1e-2,
            )


@pytest.mark.parametrize("name", NETWORKS)
def test_a_large_image_is_cut_into_bands_that_share_shaders(name):
    plan = plan_at_default_limits(NETWORKS[name], x=(1, 3, 4096, 4096))
    assert max(max(buffer.sizes) for buffer in plan.buffers) <= 128 << 20
    assert len(plan.output_parts) >= 8
    assert len({dispatch.source for dispatch in plan.dispatches}) < len(plan.dispatches) / 2


def test_the_taps_of_a_resize_share_one_upload():
    model = parse(
        '(float[n, 3, h, w] x) => (float[n, 3, a, b] y) { y = Resize<mode = "linear">(x, , twice) }',
        twice=np.float32([1, 1, 2, 2]),
    )
    plan = plan_at_default_limits(model, x=(1, 3, 4096, 4096))
    assert sum(max(b.sizes) for b in plan.buffers if b.role == "input") < 1.1 * 3 * 4096 * 4096 * 4


def test_tiles_run_depth_first_so_no_layer_is_held_whole():
    layers = " ".join(f"t{n + 1} = Conv<{SAME}>(t{n}, w)" for n in range(3))
    model = parse(
        f"(float[1, 4, h, w] x) => (float[1, 4, h, w] y) {{ t0 = Conv(x, up) {layers} y = Conv(t3, down) }}",
        up=floats(64, 4, 1, 1),
        w=floats(64, 64, 3, 3),
        down=floats(4, 64, 1, 1),
    )
    plan = plan_at_default_limits(model, x=(1, 4, 4096, 2048))
    assert sum(max(b.sizes) for b in plan.buffers if b.role == "scratch") < 64 * 4096 * 2048 * 4 / 3


@pytest.mark.parametrize(
    ("nodes", "shape"),
    [
        ("logits = MatMul(x, w) y = LogSoftmax(logits)", (2, 9, 8)),
        ("y = LogSoftmax(x)", (1, 2, 700)),
        ("y = LayerNormalization(x, one)", (1, 2, 700)),
        ("t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(x, t)", (1, 2, 700)),
        ("t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(x, t)", (1, 12, 50)),
        ("y = Transpose<perm = [2, 1, 0]>(x)", (30, 2, 31)),
        ("t = Reshape(x, merged) y = Softmax(t)", (3, 41, 10)),
        ("at = Cast<to = 7>(x) y = GatherElements<axis = 2>(x, at)", (1, 1, 600)),
    ],
    ids=["logits", "long softmax", "long norm", "long product", "gram", "transpose", "merged axes", "lookup"],
)
def test_rows(portable_ctx, nodes, shape):
    model = parse(
        f"(float[a, b, c] x) => (float[d, e, f] y) {{ {nodes} }}",
        w=floats(8, 60),
        one=floats(1),
        merged=[1, -1, 10],
    )
    with binding_at_most(portable_ctx, 2048):
        assert_runs(ti.InferenceEngine(portable_ctx).load_model(model), model, {"x": 50 * floats(*shape)})


def test_causal_queries_keep_their_positions(portable_ctx):
    model = parse(
        """(float[1, 1, 70, 8] q, float[1, 1, 30, 8] k) => (float[1, 1, 70, 8] y) {
            y = Attention<is_causal = 1>(q, k, k)
        }""",
        opset=23,
    )
    with binding_at_most(portable_ctx, 2048):
        engine = ti.InferenceEngine(portable_ctx).load_model(model)
        assert_runs(engine, model, {"q": floats(1, 1, 70, 8), "k": floats(1, 1, 30, 8)})


def test_the_tiles_of_a_small_output_are_not_rounded_to_half(portable_ctx):
    model = parse("(float[90, 30] x) => (float[90, 1] y) { y = ReduceMax(x, last) }", last=[1])
    with binding_at_most(portable_ctx, 2048):
        engine = ti.InferenceEngine(portable_ctx, "fp16").load_model(model)
        assert_runs(engine, model, {"x": floats(90, 30)}, 0)


def test_sizes_may_cross_the_limit_in_both_directions(portable_ctx):
    model = parse("(float[n, 8] x) => (float[n, 32] y) { t = MatMul(x, w) y = Softmax(t) }", w=floats(8, 32))
    with binding_at_most(portable_ctx, 2048):
        engine = ti.InferenceEngine(portable_ctx).load_model(model)
        for rows in (3, 5, 16, 17, 4, 18, 70, 17):
            assert_runs(engine, model, {"x": floats(rows, 8)})


def test_a_packed_product_is_cut_where_only_its_prepared_operand_is_too_large(portable_ctx):
    """A row of 33 takes 64 floats. The weight is past one binding too."""
    model = parse(
        """(float[n, 33] x) => (float[n, 40] y) {
            y = com.microsoft.MatMulNBits<K = 33, N = 40, bits = 4, block_size = 32>(x, codes, scales)
        }""",
        codes=np.random.default_rng(0).integers(0, 256, (40, 2, 16), np.uint8),
        scales=floats(80),
    )
    with binding_at_most(portable_ctx, 1792):
        engine = ti.InferenceEngine(portable_ctx).load_model(model)
        for rows in (2, 10):
            assert_runs(engine, model, {"x": floats(rows, 33)})


def test_a_large_value_crosses_a_graph_break(portable_ctx):
    model = parse(
        """(float[40, 32] x) => (float[40, 32] y) {
            t = Softmax(x)
            peak = ReduceMax<keepdims = 0>(t)
            is_sharp = Greater(peak, zero)
            y = If(is_sharp) <
                then_branch = sharp() => (float[40, 32] a) { a = Log(t) },
                else_branch = flat() => (float[40, 32] b) { b = Neg(t) }
            >
        }""",
        zero=np.float32(0),
    )
    with binding_at_most(portable_ctx, 2048):
        assert_runs(ti.InferenceEngine(portable_ctx).load_model(model), model, {"x": floats(40, 32)})


@pytest.mark.parametrize("width", [200, 600], ids=["the stack is large", "each row is"])
def test_a_loop_carries_and_stacks_large_values(portable_ctx, width):
    model = parse(
        """(float[n] x) => (float[n] last, float[5, n] all) {
            last, all = Loop(turns, , x) <body = turn(int64 i, bool on, float[n] t)
                    => (bool go, float[n] u, float[n] row) {
                go = Identity(on)
                u = Add(t, x)
                row = Neg(u)
            }>
        }""",
        turns=np.int64(5),
    )
    with binding_at_most(portable_ctx, 2048):
        assert_runs(ti.InferenceEngine(portable_ctx).load_model(model), model, {"x": floats(width)})


def test_a_tensor_may_lead_to_large_values_but_not_to_a_large_output(portable_ctx):
    model = parse(
        """(float[32, 8] x) => (float[32, 32] wide, float[32, 8] y) {
            wide = MatMul(x, up)
            y = MatMul(wide, down)
        }""",
        up=floats(8, 32),
        down=floats(32, 8),
    )
    with binding_at_most(portable_ctx, 2048):
        engine, x = ti.InferenceEngine(portable_ctx).load_model(model), floats(32, 8)
        feeds = {"x": ti.Tensor.from_array(portable_ctx, x)}
        assert_close(engine.run(feeds, ["y"])["y"].download(), reference(model, {"x": x})["y"], 1e-4)
        with pytest.raises(ti.LimitError, match=r"output 'wide' takes 4,096 bytes.*Tensor.*2,048"):
            engine.run(feeds)


def test_an_operator_refuses_a_result_that_no_tensor_holds(portable_ctx):
    a, b = (ti.Tensor.ones(portable_ctx, shape) for shape in ((7001, 1), (7001, 1)))
    with pytest.raises(ti.LimitError, match=r"\[7001, 7001\].*134,217,728 bytes that a Tensor"):
        ti.DenseOperator(portable_ctx).forward([a, b])


def test_a_stray_index_in_one_tile_is_reported(portable_ctx):
    model = parse("(int64[90] i) => (float[90, 8] y) { n = Neg(i) y = Gather(w, n) }", w=floats(5, 8))
    with binding_at_most(portable_ctx, 2048), pytest.raises(ti.InputError, match="out of range for 5"):
        ti.InferenceEngine(portable_ctx).load_model(model).infer([0] * 89 + [9])


def test_what_cannot_be_cut_is_refused_by_name():
    model = parse("(float[n] x) => (float[k] y, int64[k] at) { y, at = TopK(x, count) }", count=[1000])
    with pytest.raises(ti.LimitError, match=r"'x'.*400,000,000 bytes.*134,217,728"):
        plan_at_default_limits(model, x=(10**8,))


def test_random_graphs_and_operators_keep_their_meaning():
    cases = [*map(random_case, range(12)), *((case.model, case.feeds) for case in CASES[::12])]
    outcomes = [compare(*case) for case in cases]
    assert outcomes.count("cut") > 30 and outcomes.count("refused") < 4
