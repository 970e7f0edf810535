"""A batch that is cut for its upload gives what it gives whole, and no kernel reads what has not arrived."""

from contextlib import nullcontext

import numpy as np
import pytest

import tinyinfer as ti
from tests.fuzz.graphs import random_model
from tests.kernels.harness import assert_close
from tests.onnx_models import assert_same, floats, parse, reference
from tinyinfer.compiler import CompileOptions, compile_graph, overlap, restructuring_passes
from tinyinfer.compiler.fusion import fuse
from tinyinfer.compiler.tiles import Tiled
from tinyinfer.frontend import read_model
from tinyinfer.ir.evaluate import evaluate
from tinyinfer.plan import Target
from tinyinfer.runtime import Specializer

RESIDUAL = parse(
    """(float[n, 3, h, w] x) => (float[n, 8, 1, 1] y, float[1, 8, h, w] batch_mean) {
        stem = Conv<pads = [1, 1, 1, 1]>(x, w1)
        active = Relu(stem)
        branch = Conv<pads = [1, 1, 1, 1]>(active, w2)
        joined = Add(branch, active)
        y = GlobalAveragePool(joined)
        batch_mean = ReduceMean(joined, first)
    }""",
    w1=floats(8, 3, 3, 3) / 5,
    w2=floats(8, 8, 3, 3) / 8,
    first=[0],
)


@pytest.fixture
def head_of(monkeypatch):
    """Has the smallest batches cut, with a head of so many kernels, or of all that can be."""

    def force(length):
        def times(separable, *_):
            return (
                0 if count == min(length, len(separable)) > 0 else 1 for count in range(len(separable) + 1)
            )

        monkeypatch.setattr(overlap, "_MIN_PART_BYTES", 4)
        monkeypatch.setattr(overlap, "_times_by_head", times)

    return force


def lowered(model, feeds):
    return Specializer.of(read_model(model), symbolic=True).lower(feeds).graph


def meaning_of(tiled, arrays):
    arrays = arrays | {name: part.of(arrays[part.whole]) for name, part in tiled.input_parts.items()}
    return evaluate(
        [*tiled.graph.outputs.values()], {x: arrays[name] for name, x in tiled.graph.inputs.items()}
    )


def plan_of(engine, feeds):
    return engine._current().runner.plan_for(feeds).loaded.program.plan


def test_random_graphs_keep_their_meaning(head_of):
    cut = 0
    for seed in range(150):
        head_of(1 + seed % 4)
        model, feeds = random_model(seed)
        graph = lowered(model, arrays := feeds(3 + seed % 5))
        for rewrite in restructuring_passes(CompileOptions()):
            graph = rewrite(graph)
        batch = overlap.large_batch(graph)
        if batch and (split := overlap.split_head(fuse(graph, CompileOptions()), batch, Target())):
            cut += 1
            for got, wanted in zip(
                meaning_of(split, arrays), meaning_of(Tiled(graph, {}, {}), arrays), strict=True
            ):
                assert_close(got, wanted, 1e-4, f"seed {seed}")
    assert cut > 50


@pytest.mark.parametrize(("samples", "length"), [(8, 2), (5, 3), (2, 9)])
def test_every_run_reads_its_own_input(ctx, head_of, samples, length):
    head_of(length)
    engine = ti.InferenceEngine(ctx).load_model(RESIDUAL)
    for seed in range(4):  # the last two were encoded ahead
        feeds = {"x": floats(samples, 3, 5, 7, seed=seed)}
        assert_same(engine.run(feeds), reference(RESIDUAL, feeds))
    assert len(plan_of(engine, feeds).uploads) == min(samples, 4)


def test_parts_are_written_in_their_place(ctx, head_of):
    """The head ends inside the residual block, so one joined value is also read by the head itself."""
    head_of(3)
    model = parse(
        """(float[8, 4, 16] x) => (float[8, 4, 16] y) {
            a = MatMul(x, w)
            b = LogSoftmax(a)
            c = MatMul(b, w)
            d = MatMul(c, w)
            y = Add(d, a)
        }""",
        w=floats(16, 16) / 4,
    )
    engine = ti.InferenceEngine(ctx).load_model(model)
    for seed in range(2):
        assert_same(engine.run(feeds := {"x": floats(8, 4, 16, seed=seed)}), reference(model, feeds))
    assert [d.kernel for d in plan_of(engine, feeds).dispatches] == [
        *["matmul", "log_softmax", "matmul"] * 4,
        "matmul",
    ]


@pytest.mark.parametrize(
    "parts",
    ["weight, b, c, d", "side, side, c, d", "a, b, side, d"],
    ids=["a weight", "one value twice", "another output"],
)
def test_samples_that_are_replaced_by_other_values(ctx, head_of, parts):
    head_of(9)
    model = parse(
        f"""(float[4, 64, 512] x, float[1, 64, 512] z) => (float[4, 64, 512] y, float[1, 64, 512] side) {{
            x0, x1, x2, x3 = Split<num_outputs = 4>(x)
            a = Neg(x0)
            b = Neg(x1)
            c = Neg(x2)
            d = Neg(x3)
            side = Softmax(z)
            weight = Neg(w)
            y = Concat<axis = 0>({parts})
        }}""",
        w=floats(1, 64, 512, seed=1),
    )
    feeds = {"x": floats(4, 64, 512), "z": floats(1, 64, 512)}
    assert_same(ti.InferenceEngine(ctx).load_model(model).run(feeds), reference(model, feeds))


def test_commands_that_a_profiler_makes_stale_do_not_run_inside_the_next_run(ctx, head_of):
    head_of(1)
    products = " ".join(f"t{n + 1} = MatMul(t{n}, w)" for n in range(5))
    model = parse(f"(float[8, 32] t0) => (float[8, 32] t5) {{ {products} }}", w=floats(32, 32) / 6)
    engine, feeds = ti.InferenceEngine(ctx).load_model(model), {"t0": floats(8, 32)}
    for watching in (nullcontext(), ti.profile(), nullcontext()):
        with watching:
            for _ in range(3):
                assert_same(engine.run(feeds), reference(model, feeds))


def test_the_parts_of_an_output_are_not_rounded_to_half(ctx, head_of):
    head_of(1)
    model = parse(
        "(float[8, 32] x) => (float[8, 32] y) { t = MatMul(x, w) y = Mul(t, x) }",
        w=floats(32, 32) * 100,
    )
    engine, feeds = ti.InferenceEngine(ctx, precision="fp16").load_model(model), {"x": 30 * floats(8, 32)}
    assert_close(engine.run(feeds)["y"], expected := reference(model, feeds)["y"], 3e-3)
    assert plan_of(engine, feeds).input_parts and abs(expected).max() > 1e5


def test_other_inputs_are_cut_with_the_batch(ctx, head_of):
    head_of(9)
    model = parse(
        """(float[4, 6, 8] x, float[4, 1, 6] mask) => (float[4, 6, 8] y) {
            keys = Transpose<perm = [0, 2, 1]>(x)
            scores = MatMul(x, keys)
            masked = Add(scores, mask)
            weights = Softmax(masked)
            y = MatMul(weights, x)
        }"""
    )
    engine, arrays = (
        ti.InferenceEngine(ctx).load_model(model),
        {"x": floats(4, 6, 8), "mask": floats(4, 1, 6)},
    )
    for feeds in (arrays, arrays | {"mask": ti.Tensor.from_array(ctx, arrays["mask"])}):
        assert_same(engine.run(feeds), reference(model, arrays))
        assert [d.kernel for d in plan_of(engine, feeds).dispatches].count("attention") == 4


def test_parts_may_end_inside_a_word(ctx, head_of):
    head_of(2)
    model = parse(
        "(uint8[3, 7] x) => (float[3, 5] y) { f = Cast<to = 1>(x) y = MatMul(f, w) }", w=floats(7, 5) / 256
    )
    engine = ti.InferenceEngine(ctx).load_model(model)
    for seed in range(2):
        feeds = {"x": np.random.default_rng(seed).integers(256, size=(3, 7), dtype=np.uint8)}
        assert_same(engine.run(feeds), reference(model, feeds))
    assert list(plan_of(engine, feeds).uploads) == ["x[0:1, 0:7]", "x[1:2, 0:7]", "x[2:3, 0:7]"]


@pytest.mark.parametrize("tensor_first", [False, True])
def test_a_batch_that_is_on_the_gpu_runs_whole(ctx, head_of, tensor_first):
    head_of(2)
    engine, x = ti.InferenceEngine(ctx).load_model(RESIDUAL), floats(8, 3, 5, 7)
    for feed in [x, ti.Tensor.from_array(ctx, x)][:: -1 if tensor_first else 1]:
        assert_same(engine.run({"x": feed}), reference(RESIDUAL, {"x": x}))
        assert bool(plan_of(engine, {"x": feed}).input_parts) == (feed is x)


def test_samples_that_meet_at_once_are_not_cut(head_of):
    head_of(9)
    model = parse("(float[8, 8] x) => (float[8, 8] y) { t = MatMul(x, x) y = Softmax(t) }")
    assert not compile_graph(
        lowered(model, {"x": floats(8, 8)}), CompileOptions(on_host={"x"})
    ).plan.input_parts


def deep(layers):
    convolutions = " ".join(f"t{n + 1} = Conv<pads = [1, 1, 1, 1]>(t{n}, w)" for n in range(layers))
    return parse(
        f"(float[n, 32, 64, 64] t0) => (float[n, 32, 64, 64] t{layers}) {{ {convolutions} }}",
        w=floats(32, 32, 3, 3),
    )


def test_the_head_is_only_as_long_as_the_upload_needs():
    def plan(layers, samples):
        graph = lowered(deep(layers), {"t0": np.zeros((samples, 32, 64, 64), np.float32)})
        return compile_graph(graph, CompileOptions(Target(cores=128), on_host={"t0"})).plan

    short, long = plan(30, 32), plan(60, 32)
    assert short.uploads == long.uploads and 1 < list(short.uploads.values())[1] < 30
    assert sum(max(b.sizes) for b in short.buffers if b.role == "scratch") <= 2.5 * (16 << 20)
    assert not plan(20, 2).input_parts, "the upload is too short to be worth it"
    assert not plan(1000, 32).input_parts, "the upload is too small a share to be worth it"
