"""An index that is out of range is refused by the node's name, wherever it comes from."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import assert_same, floats, parse, reference
from tinyinfer.gpu import status

TABLE = floats(5, 3)
# Each reads the indices `j`, of which 5 is out of range.
NODES = {
    "Gather": "y = Gather(x, j)",
    "GatherElements": "y = GatherElements(x, j)",
    "GatherND": "y = GatherND(x, j)",
    "ScatterElements": "y = ScatterElements(x, j, pair)",
    "ScatterND": 'y = ScatterND<reduction = "add">(x, j, one)',
}


def computing(node):
    nodes = f"j = Neg(i) {NODES[node]}"
    return parse(
        f"(float[5, 3] x, int64[1, 2] i) => (float[] y) {{ {nodes} }}", pair=floats(1, 2), one=floats(1)
    )


def lookup(ctx):
    return ti.InferenceEngine(ctx).load_model(
        parse("(int64[n] i) => (float[n, 3] y) { y = Gather(table, i) }", table=TABLE)
    )


def tensor(ctx, *indices):
    return ti.Tensor.from_array(ctx, np.int64(indices))


@pytest.mark.parametrize("node", NODES)
def test_a_computed_index_is_refused_and_the_engine_goes_on(engine, node):
    engine.load_model(model := computing(node))
    for stray in (5, -6, 2**32, -(2**63) + 1):
        with pytest.raises(ti.InputError, match=f"node '{node}_1'.* out of range for 5 entries"):
            engine.run({"x": TABLE, "i": [[-stray, 0]]})
        feeds = {"x": TABLE, "i": np.int64([[5, -2]])}
        assert_same(engine.run(feeds), reference(model, feeds))


@pytest.mark.parametrize("node", NODES)
def test_an_index_that_is_an_input_is_refused_with_its_value(engine, node):
    model = computing(node)
    model.graph.node[0].op_type = "Identity"
    with pytest.raises(ti.InputError, match=f"'{node}_1': input 'i' holds the index 5, and there are only 5"):
        engine.load_model(model).run({"x": TABLE, "i": [[5, 0]]})


@pytest.mark.parametrize(
    ("node", "good", "bad"),
    [
        ("y = MaxUnpool<kernel_shape = [2]>(row, j)", [[[0, 2]]], [[[0, 3]]]),
        ("y = ReverseSequence(table, j)", [5, 0, 2], [6, 0, 2]),
        ("y = ReverseSequence(table, j)", [5, 0, 2], [-1, 0, 2]),
        ("y = RoiAlign(images, box, j)", [1], [2]),
        ("y = RoiAlign(images, box, j)", [1], [-1]),
        ("y = TensorScatter(cache, update, j)", [3], [4]),
        ("y = TensorScatter(cache, update, j)", [0], [-1]),
        ("n = Cast<to = 6>(j) y = RNN<hidden_size = 1>(cache, w, r, , n)", [1] * 5, [2] * 5),
    ],
)
def test_other_operators_refuse_a_position_past_their_data(engine, node, good, bad):
    weights = {"row": floats(1, 1, 2), "table": TABLE, "images": floats(2, 1, 4, 4), "box": abs(floats(1, 4))}
    weights |= {
        "cache": floats(1, 5, 3),
        "update": floats(1, 2, 3),
        "w": floats(1, 1, 3),
        "r": floats(1, 1, 1),
    }
    graph = f"(int64{list(np.shape(good))} i) => (float[] y) {{ j = Neg(i) {node} }}"
    engine.load_model(parse(graph, opset=24, **weights)).infer(-np.int64(good))
    with pytest.raises(ti.InputError, match=r"node '\w+_\d'.* out of range"):
        engine.infer(-np.int64(bad))


def test_a_constant_index_is_checked_against_each_size(engine):
    indices = np.arange(100) % 4
    engine.load_model(parse("(float[n] x) => (float[100] y) { j = Abs(i) y = Gather(x, j) }", i=indices))
    for length in (3, 9, 4, 2):
        if length < 4:
            with pytest.raises(ti.InputError, match="'Gather_1'"):
                engine.infer(floats(length))
        else:
            np.testing.assert_array_equal(engine.infer(floats(length)), floats(length)[indices])


def test_layers_that_share_a_shader_are_told_apart(any_ctx):
    layers = " ".join(f"t{n + 1} = Gather(table{n}, t{n})" for n in range(9))
    tables = {f"table{n}": np.int32([0, 1, 2, 3 if n != 6 else 4]) for n in range(9)}
    model = parse(f"(int32[8] t0) => (int32[8] t9) {{ {layers} }}", **tables)
    with pytest.raises(ti.InputError, match="'Gather_7'"):
        ti.InferenceEngine(any_ctx).load_model(model).infer([3] * 8)


def test_an_index_in_a_loop_is_refused(engine):
    model = parse(
        """(int64 trips) => (float[n, 3] y) {
            y = Loop(trips, "") <body = body (int64 turn, bool go) => (bool again, float[3] row) {
                again = Identity(go)
                twice = Add(turn, turn)
                row = Gather(table, twice)
            }>
        }""",
        table=TABLE,
    )
    with pytest.raises(ti.InputError, match="Gather"):
        engine.load_model(model).infer(4)
    np.testing.assert_array_equal(engine.infer(3), TABLE[::2])


def test_checking_takes_no_dispatch_and_no_readback(ctx):
    engine, indices = lookup(ctx), tensor(ctx, 1, 2)
    for feed in ([1, 2], indices):
        before = ctx.stats
        np.asarray(engine.infer(feed))
        assert (ctx.stats.dispatches - before.dispatches, ctx.stats.readbacks - before.readbacks) == (1, 1)


def test_a_tensor_that_is_wrong_never_downloads_and_others_do(ctx):
    engine = lookup(ctx)
    before, wrong, after = (engine.infer(tensor(ctx, index)) for index in (1, 7, 2))
    derived = ti.ReLUOperator(ctx).forward([wrong])
    for download in (wrong.download, wrong.download, derived.download, wrong.flatten().download):
        with pytest.raises(ti.InputError, match="'Gather_0'"):
            download()
    ctx.sync()
    np.testing.assert_array_equal([before.download()[0], after.download()[0]], TABLE[1:3])
    wrong.upload(TABLE[:1])
    np.testing.assert_array_equal(wrong.download(), TABLE[:1])


def test_the_next_wait_raises_once(ctx):
    engine, other = lookup(ctx), tensor(ctx, 4)
    for wait in (ctx.sync, other.download):
        engine.infer(tensor(ctx, 7))
        np.testing.assert_array_equal(engine.infer([1]), TABLE[1:2])
        with pytest.raises(ti.InputError, match="'Gather_0'"):
            wait()
        wait()


def test_a_fault_reaches_its_owner_and_no_other_thread(ctx):
    wrong = lookup(ctx).infer(tensor(ctx, 7))
    with ThreadPoolExecutor(1) as other:
        assert other.submit(tensor(ctx, 4).download).result() == [4]
    with pytest.raises(ti.InputError):
        asyncio.run(wrong.download_async())
    ctx.sync()


def test_a_thread_that_has_ended_leaves_its_fault_to_no_other(ctx):
    engine = lookup(ctx)
    for work in (lambda: engine.infer(tensor(ctx, 7)), tensor(ctx, 4).download):
        with ThreadPoolExecutor(1) as fresh:
            fresh.submit(work).result()
    with pytest.raises(ti.InputError):
        ctx.sync()


def test_a_users_kernel_passes_a_fault_on(ctx):
    engine, y = lookup(ctx), ti.Tensor.zeros(ctx, 3)
    copy = ti.Kernel(
        ctx,
        """@group(0) @binding(0) var<storage> x: array<f32>;
        @group(0) @binding(1) var<storage, read_write> y: array<f32>;
        @compute @workgroup_size(3) fn main(@builtin(local_invocation_index) i: u32) { y[i] = x[i]; }""",
    ).bind(x=engine.infer(tensor(ctx, 7)), y=y)
    copy.run(1)
    for _ in range(2):
        with pytest.raises(ti.InputError, match="'Gather_0'"):
            asyncio.run(y.download_async())
    copy.run(1, x=engine.infer(tensor(ctx, 1)))
    np.testing.assert_array_equal(y.download(), TABLE[1])


def test_a_call_that_fails_in_a_later_stage_leaves_no_fault_behind(ctx):
    model = parse(
        """(int64[1] i, int64 trips) => (float[1, 3] y) {
            j = Neg(i)
            row = Gather(table, j)
            y = Loop(trips, , row) <body = body (int64 turn, bool go, float[1, 3] a)
                    => (bool again, float[1, 3] b) {
                again = Identity(go)
                b = Neg(a)
            }>
        }""",
        table=TABLE,
    )
    engine = ti.InferenceEngine(ctx, max_loop_trips=5).load_model(model)
    with pytest.raises(ti.LimitError):
        engine.run({"i": [-7], "trips": 9})
    np.testing.assert_array_equal(engine.run({"i": [-1], "trips": 2})["y"], TABLE[1:2])
    ctx.sync()


def test_a_fault_outlasts_a_full_log(ctx, monkeypatch):
    monkeypatch.setattr(status, "_MAX_LOGGED_RUNS", 3)
    engine = lookup(ctx)
    wrong, *_, last = (engine.infer(tensor(ctx, index)) for index in (7, *[1] * 9))
    with pytest.raises(ti.InputError):
        wrong.download()
    np.testing.assert_array_equal(last.download(), TABLE[1:2])
