"""Large weights, which are read from a file without protobuf."""

import os
import threading
import tracemalloc

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError

import tinyinfer as ti
from tests.onnx_models import floats, parse
from tinyinfer.frontend.files import ModelFile
from tinyinfer.frontend.onnx.file import parse_onnx

WEIGHT = floats(130, 130)


def adder(weight=WEIGHT):
    return parse("(float[1] x) => (float[m, n] y) { y = Add(x, w) }", w=weight)


def weight_of(source):
    return ti.InferenceEngine(device="cpu").load_model(source).infer(np.zeros(1, np.float32))


def parsed(data):
    return parse_onnx(ModelFile(memoryview(data), "the model"))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.float64, np.int64, np.int8, np.bool_])
def test_large_and_small_weights_keep_their_values(dtype):
    weights = {"a": floats(300, 300), "b": floats(3), "c": floats(70_001)}
    weights = {name: (9 * weight).astype(dtype) for name, weight in weights.items()}
    file = parsed(parse("(float x) => (float y) { y = Identity(x) }", **weights).SerializeToString())
    assert file.proto.ByteSize() < 1000
    for tensor, weight in zip(file.proto.graph.initializer, weights.values(), strict=True):
        np.testing.assert_array_equal(file.read_tensor(tensor), weight, strict=True)


def test_the_rest_of_the_model_is_as_protobuf_reads_it():
    model = adder()
    model.graph.doc_string, model.graph.initializer[0].doc_string = "long " * 20_000, "after the data"
    model.graph.initializer[0].data_location = onnx.TensorProto.DEFAULT  # as `onnx.load` leaves it
    file = parsed(model.SerializeToString())
    np.testing.assert_array_equal(file.read_tensor(file.proto.graph.initializer[0]), WEIGHT)
    file.proto.graph.initializer[0].ClearField("external_data")
    model.graph.initializer[0].ClearField("raw_data")
    assert file.proto == model


def test_a_weight_may_be_stored_as_numbers():
    model = adder()
    model.graph.initializer[0].ClearField("raw_data")
    model.graph.initializer[0].float_data.extend(WEIGHT.ravel())
    np.testing.assert_array_equal(weight_of(model.SerializeToString()), WEIGHT)


def test_a_weight_that_does_not_fill_its_shape_is_named():
    model = adder()
    model.graph.initializer[0].raw_data = WEIGHT.tobytes()[:-2]
    with pytest.raises(ti.ModelError, match="cannot read the tensor 'w'"):
        weight_of(model.SerializeToString())


def test_changing_an_output_does_not_change_the_weight_that_it_is():
    data = parse("(float[1] x) => (float[m, n] y) { y = Identity(w) }", w=WEIGHT).SerializeToString()
    engine, x = ti.InferenceEngine(device="cpu").load_model(data), np.zeros(1, np.float32)
    engine.infer(x)[:] = 0
    np.testing.assert_array_equal(engine.infer(x), WEIGHT)


def test_a_damaged_file_is_refused_if_protobuf_refuses_it():
    whole = adder().SerializeToString()
    start = whole.index(WEIGHT.tobytes())
    places = [*range(start), start + 99, *range(start + WEIGHT.nbytes, len(whole))]
    damaged = [whole[:at] for at in places]
    damaged += [whole[:at] + byte + whole[at + 1 :] for at in places for byte in (b"\x00", b"\x7f", b"\xff")]
    refused = 0
    for data in damaged:
        try:
            onnx.ModelProto.FromString(data)
        except DecodeError:
            refused += 1
            with pytest.raises(ti.ModelError, match="is not an ONNX model"):
                parsed(data)
    assert refused > len(places)


def test_loading_reads_no_weight_into_memory(tmp_path):
    weight = floats(2000, 2000)
    onnx.save(adder(weight), path := tmp_path / "model.onnx")
    engine = ti.InferenceEngine(device="cpu")
    tracemalloc.start()
    try:
        engine.load_model(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < weight.nbytes / 8


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_model_may_come_through_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[adder().SerializeToString()], daemon=True).start()
    np.testing.assert_array_equal(weight_of(pipe), WEIGHT)
