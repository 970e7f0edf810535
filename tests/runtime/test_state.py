"""Values that the engine keeps from run to run. Each is checked against feeding the outputs back by hand."""

import copy

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import assert_same, floats, parse, reference
from tests.runtime.test_interrupts import interrupted

CACHE = {"past": "present"}
SUMS = parse(
    """(float[n, 4] x, float[n, 4] past) => (float[n, 4] y, float[n, 4] present) {
            present = Add(x, past)
            y = Neg(present)
        }"""
)
APPENDING = parse(
    """(float[n, 2, new, 8] x, float[n, 2, old, 8] past)
        => (float[n, 2, 1, 8] y, float[n, 2, total, 8] present) {
        present = Concat<axis = 2>(past, x)
        y = ReduceMean(present, axes)
    }""",
    axes=[2],
)
ATTENDING = parse(
    """(float[n, 2, new, 8] x, float[n, 2, old, 8] keys, float[n, 2, old, 8] values)
        => (float[n, 2, new, 8] y, float[n, 2, total, 8] all_keys, float[n, 2, total, 8] all_values) {
        negated = Neg(x)
        y, all_keys, all_values = Attention<is_causal = 1>(x, x, negated, "", keys, values)
    }""",
    opset=23,
)
SLIDING = parse(
    """(float[n, 2, new, 8] x, float[n, 2, old, 8] past)
        => (float[n, 2, 1, 8] y, float[n, 2, kept, 8] present) {
        joined = Concat<axis = 2>(past, x)
        present = Slice(joined, start, end, axes)
        y = ReduceMean(joined, axes)
    }""",
    axes=[2],
    start=[-4],
    end=[2**40],
)


def scattering(room, width, reads="present", mode="linear"):
    return parse(
        f"""(float[1, 1, {width}] x, int64[1] at, float[1, {room}, {width}] past)
            => (float[1, 1, {width}] y, float[1, {room}, {width}] present) {{
            present = TensorScatter<mode = "{mode}">(past, x, at)
            y = ReduceSum({reads}, axes)
        }}""",
        opset=24,
        axes=[1],
    )


def steps(*lengths):
    return [{"x": floats(2, 2, length, 8, seed=step)} for step, length in enumerate(lengths)]


def assert_as_by_hand(engine, model, state, runs, first):
    engine.load_model(model, state=state)
    by_hand, values = ti.InferenceEngine(device="cpu").load_model(model), dict.fromkeys(state, first)
    for feeds in runs:
        expected = by_hand.run(feeds | values)
        values = {name: expected.pop(output) for name, output in state.items()}
        assert_same(engine.run(feeds), expected)
    assert_same(engine.get_state(), values)


def kernels_of(ctx, run):
    """The bytes that each kernel of a run moves, by its name."""
    with ti.profile(ctx) as profile:
        run()
    return [(run.work.kernel, run.work.bytes) for run in profile._recording.kernel_runs()]


def test_a_value_of_one_shape(engine):
    assert_as_by_hand(
        engine, SUMS, CACHE, [{"x": floats(3, 4, seed=n)} for n in range(3)], np.zeros((3, 4), "f")
    )
    assert [info.name for info in (*engine.inputs, *engine.outputs)] == ["x", "y"]


@pytest.mark.parametrize(
    ("model", "state"),
    [(APPENDING, CACHE), (ATTENDING, {"keys": "all_keys", "values": "all_values"}), (SLIDING, CACHE)],
    ids=["concat", "attention", "sliding window"],
)
def test_a_cache_that_grows(engine, model, state):
    runs = steps(3, 1, 1, 1, 2, 252, 1, 1, 200, 1)  # it fills its first store exactly, and a second
    assert_as_by_hand(engine, model, state, runs, np.zeros((2, 2, 0, 8), "f"))


@pytest.mark.parametrize("reads", ["present", "past"])
@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_a_cache_with_room(engine, reads, mode):
    places = [0, 1, 3, 1] + [4, 9, -1] * (mode == "circular")
    runs = [{"x": floats(1, 1, 6, seed=n), "at": np.array([at])} for n, at in enumerate(places)]
    assert_as_by_hand(engine, scattering(4, 6, reads, mode), CACHE, runs, np.zeros((1, 4, 6), "f"))


def test_a_batch_that_the_exporter_renamed_in_the_output_does_not_grow(engine):
    for model, runs, first in [
        (SUMS, [{"x": floats(1, 4)}] * 2, np.zeros((1, 4), "f")),
        (APPENDING, steps(2, 1), np.zeros((2, 2, 0, 8), "f")),
    ]:
        renamed = copy.deepcopy(model)
        renamed.graph.output[1].type.tensor_type.shape.dim[0].dim_param = "present_dim_0"
        assert_as_by_hand(engine, renamed, CACHE, runs, first)


def test_large_rows_get_little_room_to_spare():
    model = parse(
        """(float[1, width] x, float[old, width] past) => (float[1, width] y, float[total, width] present) {
            present = Concat<axis = 0>(past, x)
            y = Neg(x)
        }"""
    )
    with ti.GPUContext() as ctx:
        engine, x = ti.InferenceEngine(ctx).load_model(model, state=CACHE), floats(1, 1 << 18)
        for _ in range(2):
            engine.infer(x)
        assert ctx.stats.peak_bytes < 32 * x.nbytes
        np.testing.assert_array_equal(engine.get_state()["past"], np.tile(x, (2, 1)))


def test_appending_a_token_writes_only_the_token():
    with ti.GPUContext() as ctx:
        engine = ti.InferenceEngine(ctx).load_model(scattering(4096, 1024, reads="x"), state=CACHE)
        feeds = {"x": floats(1, 1, 1024), "at": [7]}
        engine.run(feeds)
        assert max(size for _, size in kernels_of(ctx, lambda: engine.run(feeds))) < (16 << 20) / 256
        assert ctx.stats.peak_bytes < 17 << 20


def test_a_concat_appends_in_place_and_needs_few_plans(ctx):
    engine = ti.InferenceEngine(ctx).load_model(ATTENDING, state={"keys": "all_keys", "values": "all_values"})
    for feeds in steps(70, 1, 1):
        engine.run(feeds)
    before = ctx.stats.plans
    kernels = kernels_of(ctx, lambda: engine.run(feeds))
    assert sorted(name for name, _ in kernels) == ["attention", "attention_merge", "update", "update"]
    for _ in range(50):
        engine.run(feeds)
    assert ctx.stats.plans == before


def test_a_shared_buffer_of_group_query_attention(ctx):
    model = parse(
        """(float[1, 1, 16] x, int32[1] last, int32 total, float[1, 2, 6, 8] k, float[1, 2, 6, 8] v)
            => (float[1, 1, 16] y, float[1, 2, 6, 8] k2, float[1, 2, 6, 8] v2) {
            y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>
                (x, x, x, k, v, last, total)
        }"""
    )
    runs = [
        {"x": floats(1, 1, 16, seed=n), "last": np.int32([n]), "total": np.int32(n + 1)} for n in range(5)
    ]
    engine = ti.InferenceEngine(ctx)
    assert_as_by_hand(engine, model, {"k": "k2", "v": "v2"}, runs, np.zeros((1, 2, 6, 8), "f"))
    assert [name for name, _ in kernels_of(ctx, lambda: engine.run(runs[-1]))].count("update") == 2


GROUPED = parse(
    """(float[2, new, 16] x, int32[2] last, int32 total, float[2, 2, old, 8] k, float[2, 2, old, 8] v)
        => (float[2, new, 16] y, float[2, 2, all, 8] k2, float[2, 2, all, 8] v2) {
        negated = Neg(x)
        y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>
            (x, x, negated, k, v, last, total)
    }"""
)


def grouped_steps(*lengths, shorter_by=0):
    return [
        {"x": floats(2, new, 16, seed=total), "last": np.int32([total - 1, total - 1 - shorter_by])}
        | {"total": np.int32(total)}
        for new, total in zip(lengths, np.cumsum(lengths).tolist(), strict=True)
    ]


def test_a_growing_cache_of_group_query_attention(engine):
    runs = grouped_steps(3, 1, 1, 1, 2, 252, 1, 1, 200, 1)  # it fills its first store exactly, and a second
    assert_as_by_hand(engine, GROUPED, {"k": "k2", "v": "v2"}, runs, np.zeros((2, 2, 0, 8), "f"))


def test_group_query_attention_appends_in_place_and_needs_few_plans(ctx):
    engine = ti.InferenceEngine(ctx).load_model(GROUPED, state={"k": "k2", "v": "v2"})
    by_hand = ti.InferenceEngine(device="cpu").load_model(GROUPED)
    k = v = np.zeros((2, 2, 0, 8), "f")
    *runs, last = grouped_steps(200, *[1] * 30, shorter_by=2)
    for number, feeds in enumerate(runs):
        y, k, v = by_hand.run(feeds | {"k": k, "v": v}).values()
        assert_same(engine.run(feeds), {"y": y})
        if number == 2:
            before = ctx.stats.plans
    kernels = kernels_of(ctx, lambda: engine.run(last))
    assert ctx.stats.plans == before
    assert [name for name, size in kernels if size >= k.nbytes] == ["attention"]


def test_a_long_plan_follows_its_sizes_and_its_buffers(ctx):
    """Its launches are kept while its buffers stay, which they do not when the stores grow or are reset."""
    layers = "\n".join(f"h{n + 1} = Softmax(h{n})" for n in range(16))
    model = parse(
        f"""(float[n, 2, new, 8] x, float[n, 2, old, 8] past)
            => (float[n, 2, total, 8] y, float[n, 2, total, 8] present) {{
            present = Concat<axis = 2>(past, x)
            h0 = Neg(present)
            {layers}
            y = Add(h16, present)
        }}"""
    )
    engine, runs = ti.InferenceEngine(ctx), steps(70, 2, 3, 2, 4, 30, 2, 3, 300, 2, 2, 3)
    assert_as_by_hand(engine, model, CACHE, runs, np.zeros((2, 2, 0, 8), "f"))
    # The outputs stay on the device, and are dropped, so that the same buffers come again.
    engine.reset_state()
    for feeds in steps(70, *[2] * 12):
        result = engine.run({"x": ti.Tensor.from_array(ctx, feeds["x"])})["y"].download()
        np.testing.assert_allclose(result - engine.get_state()["past"], 1 / 8, atol=1e-5)


def test_a_decoders_run_is_submitted_in_steps(ctx):
    layers = "\n".join(f"h{n + 1} = Softmax(h{n})" for n in range(100))
    model = parse(
        f"""(float[1, 1, 6] x, int64[1] at, float[1, 4, 6] past)
            => (float[1, 4, 6] y, float[1, 4, 6] present) {{
            present = TensorScatter(past, x, at)
            h0 = Neg(present)
            {layers}
            y = Add(h100, present)
        }}""",
        opset=24,
    )
    engine, runs = ti.InferenceEngine(ctx), [{"x": floats(1, 1, 6, seed=n), "at": [n]} for n in range(4)]
    assert_as_by_hand(engine, model, CACHE, runs, np.zeros((1, 4, 6), "f"))
    before = ctx.stats.submits
    engine.run(runs[0])
    assert ctx.stats.submits - before == 3 + 1  # the last is the readback


def test_a_callers_tensor_is_never_written_into(ctx):
    model, feeds = scattering(4, 6), {"x": floats(1, 1, 6), "at": np.array([2]), "past": floats(1, 4, 6)}
    past = ti.Tensor.from_array(ctx, feeds["past"])
    engine = ti.InferenceEngine(ctx).load_model(model)
    first = engine.run(feeds | {"past": past})
    engine.run(feeds | {"past": first["present"], "at": [0]})
    assert_same(first, reference(model, feeds))
    np.testing.assert_array_equal(past, feeds["past"])


@pytest.mark.parametrize("written", ["a", "cache", "b"])
def test_a_loop_updates_what_it_carries_and_nothing_else(ctx, written):
    model = parse(
        f"""(float[1, 5, 70] x, float[1, 1, 70] row)
            => (float[1, 5, 70] y, float[1, 5, 70] z, float[1, 5, 70] w) {{
            cache = Neg(x)
            y, z = Loop(turns, "", cache, cache)
                <body = step (int64 i, bool c, float[1, 5, 70] a, float[1, 5, 70] b)
                => (bool d, float[1, 5, 70] next, float[1, 5, 70] other) {{
                d = Identity(c)
                at = Reshape(i, one)
                next = TensorScatter({written}, row, at)
                other = Identity({"next" if written == "b" else "a"})
            }}>
            w = Abs(cache)
        }}""",
        opset=24,
        turns=4,
        one=[1],
    )
    feeds = {"x": floats(1, 5, 70), "row": floats(1, 1, 70)}
    assert_same(ti.InferenceEngine(ctx).load_model(model).run(feeds), reference(model, feeds))


def test_tensors_in_give_tensors_out(ctx):
    engine, x = ti.InferenceEngine(ctx).load_model(SUMS, state=CACHE), floats(3, 4)
    results = [engine.infer(ti.Tensor.from_array(ctx, x)) for _ in range(3)]
    np.testing.assert_allclose([y.download() for y in results], [-x, -2 * x, -3 * x], 1e-6)


def test_setting_and_resetting(engine):
    engine.load_model(APPENDING, state=CACHE)
    first, (feeds,) = floats(2, 2, 5, 8), steps(1)
    assert engine.get_state() == {}
    engine.reset_state({"past": (given := first.copy())})
    given[:] = 0
    for _ in range(2):
        engine.run(feeds)
    engine.get_state()["past"][:] = 0
    np.testing.assert_array_equal(engine.get_state()["past"], np.concatenate([first, *[feeds["x"]] * 2], 2))
    engine.reset_state()
    np.testing.assert_array_equal(engine.infer(feeds["x"]), feeds["x"])


def test_another_batch_size_is_told_to_reset(engine):
    engine.load_model(APPENDING, state=CACHE).infer(floats(2, 2, 1, 8))
    with pytest.raises(ti.InputError, match=r"\('x' \[3, 2, 1, 8\]\) with its present state.*reset_state"):
        engine.infer(floats(3, 2, 1, 8))


def test_the_state_is_its_own_copy_of_an_input(engine):
    model = parse(
        """(float[4] x, float[4] past) => (float[4] y, float[4] present) {
            y = Neg(past)
            present = Identity(x)
        }"""
    )
    engine.load_model(model, state=CACHE).infer(x := np.ones(4, "f"))
    x[:] = 7
    np.testing.assert_array_equal(engine.infer(x), -np.ones(4))


def test_a_failed_run_leaves_a_growing_cache_as_it_was(engine):
    model = parse(
        """(int64[1] id, float[old, 4] past) => (float[1, 4] y, float[total, 4] present) {
            next = Add(id, one)
            row = Gather(table, next)
            present = Concat<axis = 0>(past, row)
            y = ReduceSum(present, axes)
        }""",
        table=(table := floats(30, 4)),
        one=1,
        axes=[0],
    )
    engine.load_model(model, state=CACHE)
    for token in (0, 1, 2):
        engine.infer([token])
    with pytest.raises(ti.InputError):
        engine.infer([99])
    np.testing.assert_allclose(engine.infer([3])[0], table[1:5].sum(0), 1e-5)


def test_a_state_from_a_failed_run_on_tensors_says_that_it_needs_a_reset(ctx):
    model = parse(
        """(int64[1] id, float[old, 4] past) => (float[1, 4] y, float[total, 4] present) {
            y = Gather(table, id)
            present = Concat<axis = 0>(past, y)
        }""",
        table=(table := floats(30, 4)),
    )
    engine = ti.InferenceEngine(ctx).load_model(model, state=CACHE)
    with pytest.raises(ti.InputError, match="out of range"):
        engine.infer(ti.Tensor.from_array(ctx, np.array([99]))).download()
    for call in (lambda: engine.infer([1]), engine.get_state):
        with pytest.raises(ti.TinyInferError, match=r"out of range.*call reset_state"):
            call()
    engine.reset_state()
    np.testing.assert_array_equal(engine.infer([1]), table[1:2])


@pytest.mark.parametrize("lengths", [("room", "room"), ("old", "total")], ids=["fixed", "declared to grow"])
def test_a_failed_run_that_wrote_into_a_cache_needs_a_reset(ctx, lengths):
    model = scattering(4, 6)
    for port, name in zip((model.graph.input[2], model.graph.output[1]), lengths, strict=True):
        port.type.tensor_type.shape.dim[1].dim_param = name
    engine, x = ti.InferenceEngine(ctx).load_model(model, state=CACHE), floats(1, 1, 6)
    engine.reset_state(empty := {"past": np.zeros((1, 4, 6), "f")})
    engine.run({"x": x, "at": [0]})
    with pytest.raises(ti.InputError):
        engine.run({"x": x, "at": [4]})
    with pytest.raises(ti.TinyInferError, match="call reset_state"):
        engine.run({"x": x, "at": [1]})
    engine.reset_state(empty)
    np.testing.assert_array_equal(engine.run({"x": x, "at": [1]})["y"], x)


@pytest.mark.parametrize("reads", ["present", "past"])
def test_a_run_that_is_repeated_in_float32_counts_once(ctx, reads):
    model = parse(
        f"""(float[1, 1, 8] x, int64[1] at, float[1, 4, 8] past)
            => (float[1, 4, 8] y, float[1, 4, 8] present) {{
            present = TensorScatter(past, x, at)
            hidden = MatMul({reads}, w)
            y = MatMul(hidden, w)
        }}""",
        opset=24,
        w=np.eye(8, dtype="f"),
    )
    engine, cache = ti.InferenceEngine(ctx, "fp16").load_model(model, state=CACHE), np.zeros((1, 4, 8), "f")
    for at, value in [(0, 1), (1, 2**20), (1, 2), (2, 3)]:
        past, cache[0, at] = cache.copy(), value
        y = engine.run({"x": np.full((1, 1, 8), value, "f"), "at": [at]})["y"]
        np.testing.assert_array_equal(y, cache if reads == "present" else past)


def test_after_an_interrupt_a_token_is_appended_whole_or_not_at_all(ctx):
    engine, (feeds,) = ti.InferenceEngine(ctx).load_model(APPENDING, state=CACHE), steps(1)
    for _ in range(4):
        engine.run(feeds)
    for moment in range(0, bytecodes := interrupted(lambda: engine.run(feeds), -1), bytecodes // 40):
        interrupted(lambda: engine.run(feeds), moment)
        np.testing.assert_allclose(engine.infer(feeds["x"]), feeds["x"], 1e-5)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"old": "present"}, "unknown input 'old'"),
        ({"past": "new"}, "unknown output 'new'"),
        ({"at": "present"}, "cannot feed input 'at'"),
        (["past"], "must be a dict"),
    ],
)
def test_bad_pairs(state, message):
    with pytest.raises(ti.InputError, match=message):
        ti.InferenceEngine(device="cpu").load_model(scattering(4, 6), state=state)


def test_bad_values(engine):
    model = parse(
        """(float[4] x, float[n] past) => (float[4] y, float[n] present) {
            y = Neg(x)
            present = Neg(past)
        }"""
    )
    engine.load_model(model, state=CACHE)
    for call, message in [
        (lambda: engine.infer(floats(4)), "shape of state 'past'"),
        (lambda: engine.reset_state({"x": floats(4)}), "unknown state 'x'"),
        (lambda: engine.reset_state({"past": floats(2, 2)}), "expects float32"),
        (lambda: engine.run({"x": floats(4), "past": floats(2)}), "unknown input 'past'"),
    ]:
        with pytest.raises(ti.InputError, match=message):
            call()
