"""RNN, GRU and LSTM, against ONNX Runtime."""

import numpy as np
import pytest

import tinyinfer as ti
from tests.fuzz.small_bindings import binding_at_most
from tests.onnx_models import assert_same, floats, parse, reference

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(kind, direction="forward", options="", rest="b", hidden=6):
    """`rest` names the inputs after the weights. A first state has a batch of 3."""
    count, rows = 2 if direction == "bidirectional" else 1, GATES[kind] * hidden
    constants = {"b": floats(count, 2 * rows), "h0": floats(count, 3, hidden), "p": floats(count, 3 * hidden)}
    states = ["h", "c"] if kind == "LSTM" else ["h"]
    return parse(
        f"""(float[t, n, 5] x{", int32[n] lengths" * ("lengths" in rest)})
                => (float[t, d, n, k] y, {", ".join(f"float[d, n, k] {name}" for name in states)}) {{
            y, {", ".join(states)} = {kind}<{options} hidden_size = {hidden}, direction = "{direction}">
                (x, w, r, {rest})
        }}""",
        w=floats(count, rows, 5) / 2,
        r=floats(count, rows, hidden) / hidden**0.5,
        **{name: value for name, value in constants.items() if name in rest.split(", ")},
    )


def assert_runs(engine, model, *runs):
    engine.load_model(model)
    for feeds in runs:
        assert_same(engine.run(feeds), reference(model, feeds))


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("kind", "options", "extra"),
    [
        ("RNN", "clip = 0.5,", ""),
        ("GRU", "linear_before_reset = 0,", ""),
        ("GRU", "linear_before_reset = 1,", ""),
        ("LSTM", "input_forget = 0,", ", h0, p"),
    ],
)
def test_padded_batches(engine, kind, options, extra, direction):
    model = layer(kind, direction, options, f"b, lengths, h0{extra}")
    assert_runs(engine, model, *({"x": floats(7, 3, 5), "lengths": np.int32([7, n, 4])} for n in (1, 0)))


def test_each_direction_has_its_own_activations(engine):
    options = 'activations = ["Tanh", "LeakyRelu"], activation_alpha = [0.1, 0.1],'
    assert_runs(engine, layer("RNN", "bidirectional", options), {"x": floats(4, 2, 5)})


@pytest.mark.parametrize("steps", [1, 3])
def test_two_small_layers_each_read_their_own_constants(engine, steps):
    model = parse(
        """(float[t, 1, 2] x) => (float[t, 1, 1, 2] y) {
            first = GRU<hidden_size = 2, linear_before_reset = 1>(x, w, r, b, , h)
            between = Squeeze(first, axis)
            y = GRU<hidden_size = 2, linear_before_reset = 1>(between, w, s, c, , k)
        }""",
        axis=[1],
        **dict(zip("wrs", floats(3, 1, 6, 2), strict=True)),
        **dict(zip("bc", floats(2, 1, 12), strict=True)),
        **dict(zip("hk", floats(2, 1, 1, 2), strict=True)),
    )
    assert_runs(engine, model, {"x": floats(steps, 1, 2)})


def test_a_constant_sequence(engine):
    model = parse(
        "(float[4] x) => (float[30, 1, 1, 4] y) { all = RNN<hidden_size = 4>(c, w, w) y = Add(all, x) }",
        c=floats(30, 1, 4),
        w=floats(1, 4, 4) / 2,
    )
    assert_runs(engine, model, {"x": floats(4)})


def test_new_lengths_and_batches_need_no_new_plans(ctx):
    runs, before = [{"x": floats(t, n, 5)} for t, n in ((3, 2), (4, 3), (9, 2), (2, 5), (6, 6))], ctx.stats
    assert_runs(ti.InferenceEngine(ctx), layer("GRU", "bidirectional"), *runs)
    assert ctx.stats.plans - before.plans == 2


def test_a_step_of_both_directions_is_one_dispatch(ctx):
    engine, feeds = ti.InferenceEngine(ctx), {"x": floats(500, 1, 5)}
    assert_runs(engine, layer("LSTM", "bidirectional"), feeds, feeds, feeds)
    before, _, after = ctx.stats, engine.run(feeds), ctx.stats
    assert 500 < after.dispatches - before.dispatches < 510
    assert after.readbacks - before.readbacks == 1


def test_tensors_in_and_out(ctx):
    model, x = layer("LSTM"), floats(5, 2, 5)
    results = ti.InferenceEngine(ctx).load_model(model).run({"x": ti.Tensor.from_array(ctx, x)})
    assert_same({name: np.asarray(y) for name, y in results.items()}, reference(model, {"x": x}))


@pytest.mark.parametrize("shape", [(24, 1, 5), (1, 24, 5)], ids=["steps", "batch"])
def test_more_than_a_binding_holds(portable_ctx, shape):
    with binding_at_most(portable_ctx, 2048):
        assert_runs(ti.InferenceEngine(portable_ctx), layer("GRU", "reverse"), {"x": floats(*shape)})


@pytest.mark.parametrize("device", ["gpu", "cpu"])
def test_steps_count_as_turns_of_a_loop(ctx, device):
    engine = ti.InferenceEngine(ctx if device == "gpu" else None, device=device, max_loop_trips=6)
    assert_runs(engine, layer("GRU"), {"x": floats(6, 1, 5)})
    with pytest.raises(ti.LimitError, match=r"\(GRU\) takes more than 6 turns"):
        engine.run({"x": floats(7, 1, 5)})
