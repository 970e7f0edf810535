"""Exported models in Chromium, against the Python engine."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tinyinfer as ti
from tests.compiler.test_linking import NESTED, halving
from tests.export.exporting import DIGITS, awkwardly_named, lookup, reshaped_by_an_input
from tests.frontend.onnx.test_recurrent import layer
from tests.onnx_models import VOCABULARY, assert_same, floats, parse, reference
from tests.real_models.test_real_models import images, sentences, source_of
from tests.runtime.test_state import scattering
from tinyinfer.plan import Target

pytestmark = pytest.mark.full

TOLERANCE = 1e-4


def digits():
    files = [Path(DIGITS).with_name(f"digit_{digit}.png") for digit in range(10)]
    return {"image": np.stack([np.asarray(Image.open(file), np.float32)[None] / 255 for file in files])}


def shapes_of(feeds):
    return {name: feed.shape for name, feed in feeds.items()}


def from_the_engine(ctx, model, feeds):
    with ti.InferenceEngine(ctx).load_model(model) as engine:
        return engine.run(feeds)


@pytest.mark.parametrize(
    ("name", "feeds"),
    [("digits", digits()), ("minilm", sentences(12, 7)), ("mobilenet_v2_legacy", images(1))],
)
def test_real_models_match_the_engine(name, feeds, exported, ctx):
    model = DIGITS if name == "digits" else source_of(name)
    outputs, expected = (
        exported(model, shapes_of(feeds)).loaded().run(feeds),
        from_the_engine(ctx, model, feeds),
    )
    assert list(outputs) == list(expected)
    for output, wanted in expected.items():
        np.testing.assert_allclose(outputs[output], wanted, rtol=0, atol=TOLERANCE, strict=True)


def test_an_input_that_is_updated_in_place_is_uploaded_for_each_run(exported):
    model = scattering(4, 6, reads="past")
    runs = [{"x": floats(1, 1, 6), "at": np.array([at]), "past": floats(1, 4, 6)} for at in (1, 3)]
    module = exported(model, shapes_of(runs[0])).loaded()
    for feeds in runs:
        assert_same(module.run(feeds), reference(model, feeds))


def test_activations_beyond_a_binding_run_in_tiles(exported):
    model = parse(
        """(float[1, 4, 40, 8] x) => (float[1, 1, 40, 8] y) {
            t = Conv(x, u)
            y = Conv<pads = [1, 1, 1, 1]>(t, w)
        }""",
        u=floats(16, 4, 1, 1),
        w=floats(1, 16, 3, 3) / 12,
    )
    feeds = {"x": floats(1, 4, 40, 8)}
    module = exported(model, shapes_of(feeds), target=Target(max_binding_bytes=8192)).loaded()
    assert_same(module.run(feeds), reference(model, feeds))


def test_causal_attention_with_lengths_and_a_selection_in_two_passes(exported):
    model = parse(
        """(float[2, 4, 40, 8] q, float[2, 2, 70, 8] k, int64[2] lengths, float[2, 1500] x)
                => (float[2, 4, 40, 8] y, float[2, 5] best, int64[2, 5] at) {
            y = Attention<is_causal = 1, softcap = 3.0>(q, k, k, , , , lengths)
            best, at = TopK(x, count)
        }""",
        opset=24,
        count=[5],
    )
    feeds = {"q": floats(2, 4, 40, 8), "k": floats(2, 2, 70, 8), "lengths": np.int64([45, 70])}
    feeds["x"] = floats(2, 1500)
    assert_same(exported(model).loaded().run(feeds), reference(model, feeds))


def test_a_recurrent_layer(exported):
    model = layer("LSTM", "bidirectional", rest="b, lengths")
    feeds = {"x": floats(7, 3, 5), "lengths": np.int32([7, 1, 4])}
    assert_same(exported(model, shapes_of(feeds)).loaded().run(feeds), reference(model, feeds))


@pytest.mark.parametrize("half", [False, True])
def test_a_loop_in_a_scan(exported, half):
    feeds = {"x": floats(4, 2, 8), "h": floats(2, 8)}
    outputs = exported(NESTED, shapes_of(feeds), half=half).loaded().run(feeds)
    for name, expected in reference(NESTED, feeds).items():
        np.testing.assert_allclose(outputs[name], expected, atol=5e-3 if half else TOLERANCE)


def test_a_loop_that_ends_on_a_condition(exported):
    module = exported(model := halving(trips="nine", nine=9)).loaded()
    for scale in (20, 1e6, 0.01):
        assert_same(module.run(feeds := {"x": floats(4) * scale}), reference(model, feeds))


def test_fp16_needs_no_feature(exported, ctx):
    feeds = digits()
    module = exported(DIGITS, shapes_of(feeds), half=True).loaded()
    assert module.evaluate("return model.device.features.has('shader-f16')") is False
    (halved,), (exact,) = module.run(feeds).values(), from_the_engine(ctx, DIGITS, feeds).values()
    assert halved.argmax(axis=1).tolist() == list(range(10))
    assert 0 < np.abs(halved - exact).max() < 2e-3  # half precision rounds to 1 part in 2,048


def test_every_element_type_crosses_at_an_odd_length(exported):
    types = [
        "bool",
        "float16",
        "float",
        *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    ]
    inputs, outputs = (", ".join(f"{type}[3] {side}_{type}" for type in types) for side in "xy")
    nodes = " ".join(f"y_{type} = Gather(x_{type}, order)" for type in types)
    model = parse(f"({inputs}) => ({outputs}) {{ {nodes} }}", order=[2, 0, 1])
    feeds = {
        "x_bool": np.array([True, False, False]),
        "x_float16": floats(3).astype("f2"),
        "x_float": floats(3),
    }
    feeds |= {f"x_{type}": np.array([np.iinfo(type).min, 1, np.iinfo(type).max], type) for type in types[3:]}
    assert_same(
        exported(model).loaded().run(feeds), {f"y{name[1:]}": x[[2, 0, 1]] for name, x in feeds.items()}
    )


def test_outputs_that_are_constant_empty_or_inputs_and_an_input_that_nothing_reads(exported):
    model = parse(
        """(float[3] x, float[2] unread, float[0] none, float one)
            => (float[3] same, float[3] again, int64[1] size, float[0] empty, float scalar) {
            same = Identity(x) again = Identity(x) size = Shape(unread) empty = Relu(none) scalar = Neg(one)
        }"""
    )
    feeds = {"x": floats(3), "unread": floats(2), "none": floats(0), "one": floats()}
    assert_same(exported(model).loaded().run(feeds), reference(model, feeds))


def test_weights_that_span_pieces_and_a_run_of_several_submits(exported, monkeypatch):
    monkeypatch.setattr("tinyinfer.export.pieces.PIECE_BYTES", 500)
    monkeypatch.setattr("tinyinfer.gpu.submits._FLOPS_OF_A_CORE_IN_A_SUBMIT", 1)
    feeds = {"ids": np.arange(VOCABULARY)[None], "x": floats(1, VOCABULARY, 1)}
    module = exported(lookup(), shapes_of(feeds))
    assert len(module.manifest["weights"]) > 4 and len(module.manifest["submits"]) > 1
    assert_same(module.loaded().run(feeds), reference(lookup(), feeds))


def test_an_input_that_decides_a_shape_becomes_a_constant(exported):
    fixed, feeds = {"shape": np.array([3, 2])}, {"x": floats(6), "n": np.array([10, 20])}
    module = exported(reshaped_by_an_input(), given=fixed).loaded()
    assert_same(module.run(feeds), reference(reshaped_by_an_input(), feeds | fixed))


def test_random_numbers_are_new_in_each_run(exported):
    module = exported(parse("() => (float[1000] y) { y = RandomUniform<shape = [1000]>() }")).loaded()
    first, second = (module.run({})["y"] for _ in range(2))
    assert (first != second).mean() > 0.9 and 0.4 < first.mean() < 0.6


def test_awkward_names_are_only_keys(exported):
    model = awkwardly_named()
    feeds = {model.graph.input[0].name: floats(2, 8)}
    assert_same(exported(model).loaded().run(feeds), reference(model, feeds))
