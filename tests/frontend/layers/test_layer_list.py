import json

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import tinyinfer as ti
from tests import numpy_layers
from tests.numpy_layers import assert_close
from tests.onnx_models import floats

# Values that bfloat16 holds exactly, so that every file has the same ones.
WEIGHTS = {
    name: np.round(floats(*shape) * 8) / 32
    for name, shape in {"c.w": (8, 4, 3, 3), "c.b": (8,), "d.w": (5, 72)}.items()
}
BIAS = [1, 0, -1, 0.5, 0]
X = floats(3, 4, 6, 6)


def network(weights=WEIGHTS, **changes):
    return {
        "version": 1,
        "input": {"name": "image", "shape": ["batch", 4, 6, 6]},
        "output": "scores",
        "weights": weights,
        "layers": [
            {"type": "conv2d", "name": "stem.conv", "weight": "c.w", "bias": "c.b", "padding": [1, 1]},
            {"type": "relu"},
            {"type": "max_pool", "pool_size": 2},
            {"type": "flatten"},
            {"type": "dense", "name": "tête", "weight": "d.w", "bias": BIAS},
            {"type": "softmax"},
        ],
    } | changes


def expected(x=X, order=(0, 1, 2, 3)):
    pooled = numpy_layers.max_pool(
        numpy_layers.conv2d(x, WEIGHTS["c.w"], WEIGHTS["c.b"], padding=1).clip(0), 2
    )
    return numpy_layers.softmax(pooled.transpose(order).reshape(len(x), -1) @ WEIGHTS["d.w"].T + BIAS)


def on_numpy(source):
    return ti.InferenceEngine(device="cpu").load_model(source)


def test_a_dict_with_an_open_batch(engine):
    engine.load_model(network())
    assert engine.inputs == (ti.TensorInfo("image", np.dtype("float32"), ("batch", 4, 6, 6)),)
    assert engine.outputs == (ti.TensorInfo("scores", np.dtype("float32"), ("batch", 5)),)
    for x in (X, X[:2]):
        assert_close(engine.infer(x), expected(x))


def test_channels_last(engine):
    engine.load_model(network(input={"layout": "NHWC"}))
    assert_close(engine.infer(X.transpose(0, 2, 3, 1)), expected(order=(0, 2, 3, 1)))


def test_separate_layers_fuse_as_the_fused_layer_does(ctx):
    conv, _, *rest = network()["layers"]
    dispatches = []
    for source in (
        network(),
        network(layers=[conv | {"type": "conv2d_bias_relu"}, *rest]),
        network(layers=[conv]),
    ):
        before = ctx.stats.dispatches
        ti.InferenceEngine(ctx).load_model(source).infer(X)
        dispatches.append(ctx.stats.dispatches - before)
    assert dispatches[0] == dispatches[1]
    with ti.profile(ctx) as prof:
        ti.InferenceEngine(ctx).load_model(network()).infer(X)
    assert any({"stem.conv", "relu_1"} <= set(run.work.nodes) for run in prof._recording.kernel_runs())


def test_a_null_name_is_no_name():
    layers = [layer | {"name": None} for layer in network()["layers"]]
    assert_close(on_numpy(network(layers=layers)).infer(X), expected())
    with pytest.raises(ti.ModelError, match="layer 'dense_0'"):
        on_numpy(network(layers=[{"type": "dense", "name": None}]))


def test_later_changes_to_the_callers_arrays_do_not_reach_the_model():
    weights = {name: array.copy() for name, array in WEIGHTS.items()}
    engine = on_numpy(network(weights))
    weights["d.w"][:] = 0
    assert_close(engine.infer(X), expected())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_json_with_inline_weights_as_editors_save_it(tmp_path, encoding):
    text = json.dumps(
        network({name: a.tolist() for name, a in WEIGHTS.items()}), indent="\t", ensure_ascii=False
    )
    data = f"\r\n{text}\r\n".encode(encoding)
    (tmp_path / "net.json.txt").write_bytes(data)
    for source in (tmp_path / "net.json.txt", data):
        assert_close(on_numpy(source).infer(X), expected())


def test_whole_numbers_may_have_a_point():
    text = b'{"version": 1.0, "layers": [{"type": "max_pool", "pool_size": 2.0}]}'
    assert_close(on_numpy(text).infer(X), numpy_layers.max_pool(X, 2))


@pytest.mark.parametrize("kind", ["npz", "float32", "float16", "float64", "bfloat16"])
def test_weights_in_a_file_beside_it(tmp_path, kind):
    (tmp_path / "data").mkdir()
    with (tmp_path / "data" / "weights").open("wb") as file:
        if kind == "npz":
            np.savez_compressed(file, **WEIGHTS)
        else:
            dtype = ml_dtypes.bfloat16 if kind == "bfloat16" else kind
            arrays = {name: array.astype(dtype) for name, array in WEIGHTS.items()}
            file.write(safetensors.numpy.save(arrays | {"steps": np.array([7])}))
    (tmp_path / "net.json").write_text(json.dumps(network("data\\weights")))
    assert_close(on_numpy(tmp_path / "net.json").infer(X), expected())


@pytest.mark.parametrize(
    ("location", "content", "message"),
    [
        ("other.npz", b"", "cannot read the weights file"),
        ("../w", b"", "outside the model's folder"),
        ("w", b"", "neither an .npz nor"),
        ("w", b"PK\x03\x04", "cut short"),
        ("w", safetensors.numpy.save(WEIGHTS)[:-4], "cut short"),
        ("w", b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_weights_files(tmp_path, location, content, message):
    (tmp_path / "w").write_bytes(content)
    (tmp_path / "net.json").write_text(json.dumps(network(location)))
    with pytest.raises(ti.ModelError, match=message):
        on_numpy(tmp_path / "net.json")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"layers": [{"type": "relu"}]}, "missing required field `version`"),
        (network(version=2, future=1), "version 2, and this tinyinfer reads 1"),
        (network(layer=[]), "unknown field `layer`"),
        (network(layers=[]), r"length >= 1 - at `\$.layers`"),
        (network(input={"layout": "CHW"}), "'CHW'"),
        (network(input={"shape": [1, 3, 6, 6]}), r"layer 'stem.conv' \(conv2d\): .* input of 3 channels"),
        (network(weights=3), "'weights' must be"),
        (network(weights={}), "no weights called 'c.w'"),
        (network(layers=[{"type": "gelu"}]), "layer 0 has the type 'gelu'; the types are conv2d"),
        (network(layers=[{"type": "dense"}]), r"layer 'dense_0' \(dense\): it has no 'weight'"),
        (network(layers=[{"type": "dense", "weight": [[1], [1, 2]]}]), "weight is not an array"),
        (network(layers=[{"type": "dense", "weight": [["1"]]}]), "weight must be numbers"),
        (network(layers=[{"type": "dense", "weight": [[1e60]]}]), "does not fit in float32"),
        (network(layers=[{"type": "dense", "weight": [[np.nan]]}]), "weight holds NaN"),
        (network(layers=[{"type": "relu", "slope": 0.1}]), "unknown parameter 'slope'"),
        (network(layers=[{"type": "relu", "name": "a"}] * 2), "two layers are called 'a'"),
        (json.dumps(network("w.npz")).encode(), "load the list by its path"),
        (b'{"layers": [],}', "not valid JSON: .* line 1"),
        (b'{"layers": [], "layers": []}', "'layers' appears twice"),
        (b'{"hidden_size": 384}', "is JSON, but not a layer list"),
        (b'{"layers": "\0"}', "is not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_lists_are_refused_when_they_are_loaded(source, message):
    with pytest.raises(ti.ModelError, match=message):
        on_numpy(source)
