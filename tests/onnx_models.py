"""Small ONNX models for tests, and ONNX Runtime's results on them."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

VOCABULARY = 50


def floats(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), np.float32)


def parse(graph, opset=20, functions="", **weights):
    """A model from a graph in ONNX's text format, less its name, with `weights` as initializers."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "custom" : 1, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} test {graph} {functions}")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()
    )
    return model


def identity(type="float", shape="[n]"):
    return parse(f"({type}{shape} x) => ({type}{shape} y) {{ y = Identity(x) }}")


def classifier():
    """One input with an open batch size, and two outputs that are not in alphabetical order."""
    return parse(
        """(float[batch, 16] x) => (float[batch, 10] scores, float[batch, 32] features) {
            hidden = Gemm(x, w1, b1)
            features = Relu(hidden)
            logits = MatMul(features, w2)
            scores = Softmax(logits)
        }""",
        w1=floats(16, 32) / 4,
        b1=floats(32),
        w2=floats(32, 10) / 4,
    )


def encoder(vocabulary=VOCABULARY):
    """One masked attention layer on token ids, with the shape arithmetic that exporters write."""
    return parse(
        """(int64[batch, length] ids, int64[batch, length] mask) => (float[batch, length, 16] states) {
            shape = Shape(ids)
            length = Gather(shape, one)
            steps = Range(zero, length, one)
            words = Gather(word_table, ids)
            places = Gather(place_table, steps)
            x = Add(words, places)
            queries = MatMul(x, wq)
            keys = Transpose<perm = [0, 2, 1]>(x)
            scores = MatMul(queries, keys)
            visible = Cast<to = 9>(mask)
            visible_keys = Unsqueeze(visible, second_axis)
            masked = Where(visible_keys, scores, lowest)
            attention = Softmax(masked)
            mixed = MatMul(attention, x)
            states = LayerNormalization(mixed, scale)
        }""",
        zero=0,
        one=1,
        second_axis=[1],
        lowest=np.float32(-1e4),
        word_table=floats(vocabulary, 16),
        place_table=floats(64, 16, seed=1),
        wq=floats(16, 16) / 16,
        scale=floats(16),
    )


def tokens(batch, length):
    """Inputs for `encoder`, with the last token as padding."""
    mask = np.ones((batch, length), np.int64)
    mask[:, max(length - 1, 1) :] = 0
    return {"ids": np.random.default_rng(length).integers(VOCABULARY, size=(batch, length)), "mask": mask}


def unsupported():
    """Needs custom.Wobble twice, and custom.Wiggle and TfIdfVectorizer once each."""
    return parse(
        """(float[4] x) => (float[4] y) {
            a = custom.Wobble(x)
            b = Relu(a)
            c = custom.Wobble(b)
            d = custom.Wiggle(c)
            y = TfIdfVectorizer(d)
        }"""
    )


def saved(model, path, **options):
    onnx.save(model, path, **options)
    return path


def reference(model, feeds):
    """The outputs by name, from ONNX Runtime's CPU provider."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return dict(zip((output.name for output in model.graph.output), session.run(None, feeds), strict=True))


def assert_same(results, expected):
    """The same names in the same order, shapes and types; equal integers; floats equal but for rounding."""
    assert list(results) == list(expected)
    for name, wanted in expected.items():
        got = np.asarray(results[name])
        if wanted.dtype.kind == "f":
            relative, absolute = (2e-3, 1e-3) if wanted.dtype == np.float16 else (1e-4, 1e-5)
            np.testing.assert_allclose(got, wanted, relative, absolute, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=name, strict=True)
