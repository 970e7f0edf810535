"""Whole graphs: what is accepted, what is refused at load, and how."""

import numpy as np
import onnx
import pytest

import tinyinfer as ti
from tests.onnx_models import assert_same, floats, identity, parse, reference

X = {"x": floats(4)}


def load(model):
    return ti.InferenceEngine(device="cpu").load_model(model)


def on_x(nodes, **options):
    return parse(f"(float[4] x) => (float[4] y) {{ {nodes} }}", **options)


def test_nodes_may_come_in_any_order(engine):
    assert_same(engine.load_model(on_x("y = Neg(a) a = Abs(x)")).run(X), {"y": -abs(X["x"])})


def test_local_functions_are_inlined(engine):
    twice = '<domain: "custom", opset_import: ["" : 20]> Twice (a) => (b) { b = Add(a, a) }'
    model = on_x("h = custom.Twice(x) y = custom.Twice(h)", functions=twice)
    assert_same(engine.load_model(model).run(X), {"y": 4 * X["x"]})


def test_an_output_may_be_an_input_a_weight_or_another_output(engine):
    model = parse(
        """(float[4] x, float[4] unused) => (float[4] x, float[99] w, float[4] y, float[4] z) {
            y = Neg(x)
            z = Identity(y)
        }""",
        w=floats(99),
    )
    feeds = X | {"unused": floats(4, seed=1)}
    assert_same(engine.load_model(model).run(feeds), reference(model, feeds))


def test_an_input_with_a_default_is_optional(engine):
    engine.load_model(parse("(float[4] x, float[4] b) => (float[4] y) { y = Add(x, b) }", b=np.ones(4, "f4")))
    assert [info.name for info in engine.inputs] == ["x"]
    for given, added in (({}, 1), ({"b": [2] * 4}, 2), ({}, 1)):
        assert_same(engine.run(X | given), {"y": X["x"] + added})


def test_float64_is_computed_as_float32_with_a_warning(engine):
    model = parse("(double[4] x) => (double[4] y) { y = Max(x, floor) }", floor=np.finfo(float).min)
    with pytest.warns(ti.TinyInferWarning, match="computed as float32") as caught:
        engine.load_model(model)
    assert len(caught) == 1
    assert_same(engine.run({"x": X["x"].astype(float)}), {"y": X["x"].astype(float)})


@pytest.mark.parametrize(
    ("declared", "shape"),
    [("[2, n, ?]", (2, "n", None)), ("[-1, 3]", (None, 3)), ("", ()), ("[]", None)],
)
def test_declared_shapes(declared, shape):
    assert load(identity(shape=declared)).inputs == (ti.TensorInfo("x", np.dtype("f4"), shape),)


@pytest.mark.parametrize(
    ("model", "need"),
    [
        (on_x("y = Relu<leak = 1>(x)"), "Relu with the attribute leak"),
        (on_x('y = Gelu<approximate = "cubic">(x)'), "Gelu with approximate=cubic"),
        (on_x("y, more = Relu(x)"), "Relu with 2 outputs"),
        (on_x("y = Relu(x)", opset=6), r"opset 6 \(convert it to 7 or later\)"),
        (identity("string"), "element type string"),
        (parse("(seq(float[4]) x) => (seq(float[4]) y) { y = Identity(x) }"), "sequence type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_implemented_is_refused_at_load(model, need):
    with pytest.raises(ti.UnsupportedError, match=need):
        load(model)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Add(x, ghost)", "reads 'ghost', which nothing in it defines"),
        ("z = Neg(x)", "reads 'y', which nothing in it defines"),
        ("a = Add(x, y) y = Neg(a)", "has a cycle"),
        ("y = LeakyRelu<alpha: float = @outer>(x)", "cannot read the attribute 'alpha'"),
        ("y = Constant<value = [1, 2]>()", "do not fit together"),
    ],
)
def test_a_broken_graph_is_refused(nodes, cause):
    with pytest.raises(ti.ModelError, match=cause):
        load(on_x(nodes)).run(X)


def test_an_operator_whose_name_is_not_text_is_listed():
    with pytest.raises(ti.UnsupportedError, match="Reÿu"):
        load(on_x("y = Relu(x)").SerializeToString().replace(b"Relu", b"Re\xffu"))


@pytest.mark.parametrize("read", [bytes, onnx.ModelProto.FromString])
def test_names_in_a_legacy_code_page_become_text(read):
    model = parse(
        "(float[d____] x____) => (float[d____] y____) { t____ = Add(x____, w____) y____ = Neg(t____) }",
        w____=np.float32([1]),
    )
    model.graph.node[0].doc_string = "n____\nm____"
    data = model.SerializeToString().replace(b"____", "入力".encode("cp932"))
    engine = load(source := read(data))
    assert (engine.inputs[0].name, engine.inputs[0].shape) == ("x入力", ("d入力",))
    assert {name: y.tolist() for name, y in engine.run({"x入力": [2]}).items()} == {"y入力": [-3]}
    assert source == read(data)


def test_names_that_differ_only_in_their_encoding_are_refused():
    data = on_x("caf_ = Neg(x) caf__ = Relu(x) y = Add(caf_, caf__)").SerializeToString()
    data = data.replace(b"caf__", "café".encode()).replace(b"caf_", "café".encode("cp1252"))
    with pytest.raises(ti.ModelError, match="one name in two encodings"):
        load(onnx.ModelProto.FromString(data))


def test_a_scan_of_opset_8_has_a_batch_axis(engine):
    model = parse(
        """(float[2, 4] first, float[2, 3, 4] x) => (float[2, 4] last, float[2, 3, 4] y) {
            last, y = Scan("", first, x) <num_scan_inputs = 1, directions = [1],
                body = body (float[4] state, float[4] item) => (float[4] next, float[4] out) {
                    next = Add(state, item)
                    out = Mul(next, item)
                }>
        }""",
        opset=8,
    )
    feeds = {"first": floats(2, 4), "x": floats(2, 3, 4)}
    assert_same(engine.load_model(model).run(feeds), reference(model, feeds))
