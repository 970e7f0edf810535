import json
import pickle
import queue
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import tinyinfer as ti
from tests.onnx_models import assert_same, classifier, encoder, floats, identity, parse, saved, unsupported
from tinyinfer.integrations.ort import errors, stand_in

WEBGPU, CUDA, CPU = "WebGpuExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"
X = {"x": floats(3, 16)}


def described(args):
    return [(arg.name, arg.type, arg.shape) for arg in args]


def test_packages_get_the_providers_that_they_ask_for(on_gpu, ctx):
    assert (on_gpu.get_device(), on_gpu.get_available_providers()) == ("GPU", [WEBGPU, CUDA, CPU])
    session = on_gpu.InferenceSession(identity(), sess_option="misspelt, as ONNX Runtime allows")
    assert session.get_providers() == [WEBGPU, CPU]
    session.set_providers([CPU])
    assert (session.get_providers(), session.context) == ([CPU], ctx)
    session.set_providers(["TensorrtExecutionProvider", (CUDA, {"gpu_mem_limit": 5})])
    assert session.get_provider_options() == {CUDA: {"device_id": "0", "gpu_mem_limit": "5"}, CPU: {}}
    for mistake in (([CPU], [{}, {}]), ([3],)):
        with pytest.raises(ValueError, match="provider"):
            session.set_providers(*mistake)


def test_on_numpy_there_is_one_provider(on_numpy):
    assert (on_numpy.get_device(), on_numpy.get_available_providers()) == ("CPU", [CPU])
    session = on_numpy.InferenceSession(identity(), None, [CUDA])
    assert (session.get_providers(), session.context) == ([CPU], None)


@pytest.mark.filterwarnings("ignore::tinyinfer.TinyInferWarning")
def test_sessions_share_a_context_until_it_is_destroyed():
    first, second = (ti.InferenceSession(identity()).context for _ in range(2))
    assert first is second is not None
    first.destroy()
    assert ti.InferenceSession(identity()).run(None, {"x": [1]})[0] == [1]


def without_output_shapes(model):
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


@pytest.mark.parametrize(
    "model",
    [
        without_output_shapes(classifier()),
        encoder(),
        parse("(float[2, 3] x) => (float[a, ?] y) { y = Transpose(x) }"),
        parse("(float[n, 3] x) => (float[?, ?] y, float[m, 3] z) { y = Relu(x) z = Neg(x) }"),
        parse("(float[2, 3] x) => (float[2, 4] y) { y = Relu(x) }"),
        parse("(float[n] x) => (int64[] y) { y = NonZero(x) }"),
        parse("(float[n, 99] x) => (float[] y) { y = MatMul(x, w) }", w=floats(99, 200)),
        parse("(float[n, 6] x) => (float[] y) { y = Reshape(x, shape) }", shape=[0, 2, 3]),
        parse("(float[n, 2] x, float[2] w) => (float[] y) { y = Add(x, w) }", w=floats(2)),
    ],
)
@pytest.mark.parametrize("sizes", [{}, {"n": 5, "batch": 2}])
def test_inputs_and_outputs_are_described_alike(model, sizes, on_numpy):
    def describe(ort):
        options = ort.SessionOptions()
        options.log_severity_level = 4
        for pair in sizes.items():
            options.add_free_dimension_override_by_name(*pair)
        session = ort.InferenceSession(model.SerializeToString(), options)
        sides = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
        return list(map(described, sides))

    assert describe(on_numpy) == describe(onnxruntime)


def test_an_initializer_is_overridden_by_a_feed_or_by_the_options(ort):
    data = parse(
        "(float[2] x, float[2] b) => (float[2] y) { y = Add(x, b) }", b=floats(2)
    ).SerializeToString()
    x, other = floats(2, seed=1), floats(2, seed=2)
    options = ort.SessionOptions()
    options.add_initializer("b", ort.OrtValue.ortvalue_from_numpy(other))
    plain, changed = ort.InferenceSession(data), ort.InferenceSession(data, options)
    np.testing.assert_allclose(plain.run(None, {"x": x})[0], x + floats(2))
    np.testing.assert_allclose(plain.run(None, {"x": x, "b": other})[0], x + other)
    np.testing.assert_allclose(changed.run(None, {"x": x})[0], x + other)


@pytest.mark.parametrize(
    "body",
    [
        "b = Constant<value = float[2] {1, 2}>() y = Add(x, b)",
        """y = If(c) <then_branch = t () => (float[2] p) <float[2] b = {1, 2}> { p = Add(x, b) },
                      else_branch = e () => (float[2] q) { q = Neg(x) }>""",
    ],
    ids=["a node", "in a branch"],
)
def test_an_override_finds_a_constant_wherever_it_is(body, on_numpy):
    data = parse(f"(float[2] x, bool c) => (float[2] y) {{ {body} }}").SerializeToString()

    def run(ort):
        options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(floats(2))
        options.add_initializer("b", value)
        options.add_initializer("of another model", value)
        return (
            ort.InferenceSession(data, options).run(None, {"x": floats(2), "c": np.array(True)})[0].tolist()
        )

    assert run(on_numpy) == run(onnxruntime)


@pytest.mark.parametrize("way", ["values", "files", "folder"])
def test_the_options_bring_the_weights_of_a_model_given_as_bytes(way, on_numpy, tmp_path):
    path = saved(classifier(), tmp_path / "m.onnx", save_as_external_data=True, location="weights")

    def run(ort):
        options, data = ort.SessionOptions(), np.fromfile(tmp_path / "weights", np.uint8)
        values = [ort.OrtValue.ortvalue_from_numpy(floats(*shape, seed=3)) for shape in ((16, 32), (32, 10))]
        if way == "values":
            options.add_external_initializers(["w1", "w2"], values)
        elif way == "files":
            options.add_external_initializers_from_files_in_memory(["weights"], [data], [len(data)])
        else:
            key = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(key, str(tmp_path))
        return dict(enumerate(ort.InferenceSession(path.read_bytes(), options).run(None, X)))

    assert_same(run(on_numpy), run(onnxruntime))


@pytest.mark.parametrize("labels", ["classlabels_ints = [7, 5, 6]", 'classlabels_strings = ["a", "é", "c"]'])
def test_a_classifier_gives_its_labels_and_maps(labels, on_numpy):
    kind = "int64" if "ints" in labels else "string"
    model = parse(
        f"""(float[n, 2] x) => ({kind}[n] label, seq(map({kind}, float[])) odds, seq(float[]) both) {{
            best, scores = ai.onnx.ml.LinearClassifier<
                coefficients = [1.0, 0.0, 0.0, 1.0, -1.0, -1.0], intercepts = [0.0, 0.0, 0.0], {labels}>(x)
            label = Identity(best)
            odds = ai.onnx.ml.ZipMap<{labels.replace("_ints", "_int64s")}>(scores)
            both = SequenceConstruct(scores, x)
        }}"""
    )
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 1))

    def run(ort):
        session = ort.InferenceSession(model.SerializeToString())
        label, odds, both = session.run(None, {"x": np.float32([[1, 2], [-3, 0]])})
        return described(session.get_outputs()), label.dtype, list(label), odds, [x.tolist() for x in both]

    assert run(on_numpy) == run(onnxruntime)


def test_an_error_has_the_class_of_both_libraries(on_numpy, tmp_path):
    session, stopped = on_numpy.InferenceSession(classifier()), on_numpy.RunOptions()
    stopped.terminate = True
    misfit = on_numpy.SessionOptions()
    misfit.add_initializer("b1", on_numpy.OrtValue.ortvalue_from_numpy(floats(3)))
    stray = on_numpy.SessionOptions()
    stray.add_external_initializers(["w9"], [on_numpy.OrtValue.ortvalue_from_numpy(floats(3))])
    reshape = parse("(float[n, 16] x) => (float[5] y) { y = Reshape(x, shape) }", shape=[5])
    load, dangling = on_numpy.InferenceSession, parse("(float x) => (float y) { y = Neg(z) }")
    for call, theirs, ours, cause in [
        (lambda: load(tmp_path / "absent.onnx"), errors.NoSuchFile, ti.ModelError, "absent.onnx"),
        (lambda: load(b"no model"), errors.InvalidProtobuf, ti.ModelError, "not an ONNX model"),
        (lambda: load(dangling), errors.InvalidGraph, ti.ModelError, "'z'"),
        (lambda: load(unsupported()), errors.NotImplemented, ti.UnsupportedError, "Wobble"),
        (lambda: load(identity("string")), errors.NotImplemented, ti.UnsupportedError, "string"),
        (lambda: load(classifier(), misfit), errors.InvalidArgument, ti.InputError, "'b1' is float32"),
        (lambda: load(classifier(), onnxruntime.SessionOptions()), ValueError, ti.InputError, "stand-in's"),
        (lambda: session.run(None, {"x": floats(3)}), errors.InvalidArgument, ti.InputError, "shape"),
        (lambda: load(classifier(), stray), errors.InvalidArgument, ti.InputError, "no stored tensor 'w9'"),
        (lambda: load(reshape).run(None, X), errors.Fail, ti.InputError, "these shapes"),
        (lambda: session.run(None, {}), ValueError, ti.InputError, "missing input"),
        (lambda: session.run(None, X, stopped), errors.Fail, ti.TinyInferError, "terminate"),
        (lambda: stopped.get_run_config_entry("key"), RuntimeError, ti.InputError, "no entry"),
        (lambda: stopped.add_active_adapter(None), errors.NotImplemented, ti.UnsupportedError, "LoRA"),
        (lambda: misfit.register_custom_ops_library("a.so"), errors.NotImplemented, ti.ModelError, "a.so"),
    ]:
        with pytest.raises(theirs, match=cause) as caught:
            call()
        copy = pickle.loads(pickle.dumps(caught.value))
        assert isinstance(copy, ours)
        assert (type(copy), str(copy)) == (caught.type, str(caught.value))


def test_options_reach_a_worker(on_numpy):
    options = on_numpy.SessionOptions()
    options.add_session_config_entry("key", "value")
    options.add_initializer("w2", on_numpy.OrtValue.ortvalue_from_numpy(np.zeros((32, 10), np.float32)))
    session = on_numpy.InferenceSession(classifier(), pickle.loads(pickle.dumps(options)))
    assert session.get_session_options().get_session_config_entry("key") == "value"
    np.testing.assert_allclose(session.run(["scores"], X)[0], 0.1)


def test_run_async_calls_back_with_the_outputs_or_the_error(on_numpy):
    session, calls = on_numpy.InferenceSession(identity()), queue.Queue()
    session.run_async(["y"], {"x": [2]}, lambda *given: calls.put(given), "mine")
    assert calls.get(timeout=30) == ([[2]], "mine", "")
    session.run_async(None, {"x": [[2]]}, lambda *given: calls.put(given), None)
    outputs, _, error = calls.get(timeout=30)
    assert outputs == [] and "has shape [1, 1]" in error


@pytest.mark.parametrize("weights", ["", "weights.bin"])
def test_the_optimized_model_is_one_that_onnx_runtime_runs(weights, on_numpy, tmp_path):
    model = parse("(float[n, 16] x) => (float[n, 2000] y) { y = MatMul(x, w) }", w=floats(16, 2000))
    options = on_numpy.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "out.onnx")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", weights)
    ours = on_numpy.InferenceSession(model.SerializeToString(), options).run(None, X)
    assert {path.name for path in tmp_path.iterdir()} == {"out.onnx", weights} - {""}
    assert_same({0: ours[0]}, {0: onnxruntime.InferenceSession(tmp_path / "out.onnx").run(None, X)[0]})
    options.optimized_model_filepath = str(tmp_path / "out.ort")
    with pytest.raises(errors.NotImplemented, match="own format"):
        on_numpy.InferenceSession(model, options)


def test_end_profiling_writes_a_trace(on_numpy, tmp_path):
    options = on_numpy.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "my run")
    session = on_numpy.InferenceSession(classifier(), options)
    session.run(None, X)
    path = session.end_profiling()
    assert path.startswith(str(tmp_path / "my run")) and session.end_profiling() == ""
    assert "InferenceEngine.run" in str(json.loads(Path(path).read_bytes())["traceEvents"])


def test_a_feed_of_none_is_left_out(on_numpy):
    session = on_numpy.InferenceSession(identity())
    assert session.run(None, {"x": [1], "token_type_ids": None})[0] == [1]
    with pytest.raises(errors.InvalidArgument, match="missing input 'x'"):
        session.run(None, {"x": None})


def test_a_seed_repeats_random_numbers(on_numpy, monkeypatch):
    monkeypatch.setattr(stand_in, "_seed", None)
    model = parse("() => (float[9] y) { y = RandomUniform<shape = [9]>() }")

    def draw(seed):
        on_numpy.set_seed(seed)
        return on_numpy.InferenceSession(model).run(None, {})[0].tolist()

    assert draw(1) == draw(1) != draw(2)
