"""Quantized forms that one line in `quantized_cases` cannot state."""

import numpy as np
import onnx
import pytest
from ml_dtypes import int4
from onnx import TensorProto, helper, numpy_helper

import tinyinfer as ti
from tests.frontend.onnx.operator_cases import Case, f, fixed, ints, of, w
from tests.frontend.onnx.quantized_cases import i8, scales
from tests.frontend.onnx.transformer_cases import ms
from tests.onnx_models import assert_same, parse, reference

TABLE, ZEROS = (fixed(ints(*shape, low=0, high=16)) for shape in ((5, 33), (5, 3)))


def in_four_bits(case, type):
    """`case`, with its int64 weights as that type."""
    for tensor in case.model.graph.initializer:
        if tensor.data_type == TensorProto.INT64:
            values = np.frombuffer(tensor.raw_data, np.int64) - (8 if type == TensorProto.INT4 else 0)
            tensor.CopyFrom(helper.make_tensor(tensor.name, type, tensor.dims, values))
    return case


@pytest.mark.parametrize("type", [TensorProto.INT4, TensorProto.UINT4])
def test_weights_of_four_bits(type, engine):
    for case in (
        Case("DequantizeLinear", TABLE, scales(5, 3), ZEROS, block_size=16),
        ms("GatherBlockQuantized", TABLE, of("i8", 4, 1), scales(5, 3), ZEROS, block_size=16),
        ms("GatherBlockQuantized", TABLE, of("i8", 4, 1), scales(5, 3), block_size=16),
    ):
        model = in_four_bits(case, type).model
        assert_same(engine.load_model(model).run(case.feeds), reference(model, case.feeds))


@pytest.mark.parametrize("is_external", [False, True])
def test_large_weights_of_four_bits_in_a_file(is_external, engine, tmp_path):
    values = ints(401, 401, low=-8, high=8)  # an odd count, so the last byte is half full
    model = Case("DequantizeLinear", fixed(values), fixed(np.float32(0.5))).model
    weight = model.graph.initializer[0]
    weight.CopyFrom(numpy_helper.from_array(values.astype(int4), weight.name))
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=is_external)
    (output,) = engine.load_model(tmp_path / "model.onnx").run({}).values()
    np.testing.assert_array_equal(output, values * 0.5)


def test_quantizing_to_four_bits_is_refused():
    case = in_four_bits(Case("QuantizeLinear", f(3), 0.1, 9), TensorProto.INT4)
    with pytest.raises(ti.UnsupportedError, match="QuantizeLinear with 4-bit integers"):
        ti.InferenceEngine(device="cpu").load_model(case.model)


@pytest.mark.parametrize("shape", [(2,), (2, 12)], ids=["by direction", "by column"])
def test_a_quantized_lstm_is_the_float_one_with_its_weights(shape, engine):
    steps = (i8(2, 5, 12) // 2, i8(2, 3, 12) // 2)  # ONNX Runtime's sums saturate on x86 past 7 bits
    x, scale, zero = f(4, 2, 5), scales(*shape), np.zeros(shape, "i1")
    shared = {"direction": "bidirectional", "hidden_size": 3, "outputs": 3}
    parameters = [scale, fixed(zero)] * 2
    case = ms("DynamicQuantizeLSTM", x, *map(fixed, steps), w(2, 24), *[None] * 4, *parameters, **shared)
    weights = (fixed((y * scale.array.reshape(2, 1, -1)).transpose(0, 2, 1)) for y in steps)
    plain = Case("LSTM", x, *weights, w(2, 24), **shared)
    results = engine.load_model(case.model).run(case.feeds)
    assert_same(results, reference(plain.model, plain.feeds))
    rounded = reference(case.model, case.feeds)["y0"]  # ONNX Runtime also rounds the states to 8 bits
    assert np.linalg.norm(results["y0"] - rounded) < 0.05 * np.linalg.norm(rounded)


@pytest.mark.parametrize(("code_type", "scale_type"), [(np.int8, np.float32), (np.uint8, np.int32)])
def test_blocks_of_other_types_are_refused_and_not_read_as_bytes(code_type, scale_type):
    model = parse(
        """(float[1, 32] x) => (float[1, 2] y) {
            y = com.microsoft.MatMulNBits<K = 32, N = 2, bits = 4, block_size = 32>(x, codes, scales)
        }""",
        codes=np.ones((2, 1, 16), code_type),
        scales=np.ones(2, scale_type),
    )
    with pytest.raises(ti.ModelError, match="must be uint8 and its scales floats"):
        ti.InferenceEngine(device="cpu").load_model(model).infer(np.ones((1, 32), np.float32))
