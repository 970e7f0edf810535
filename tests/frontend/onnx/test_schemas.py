"""All that an operator's schema offers is implemented or refused by name."""

import copy

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import tinyinfer as ti
from tests.frontend.onnx.operator_cases import Case, X, f, fixed, of, w
from tests.frontend.onnx.quantized_cases import MIDDLE, n_bits, u8
from tests.frontend.onnx.test_operators import CASES, operator_of
from tests.frontend.onnx.transformer_cases import STATES, TABLES, WIDE_TABLES, embedded, grouped, ms
from tests.onnx_models import assert_same, reference

RUNTIME_SCHEMAS = {
    f"{schema.domain}.{schema.name}".lstrip("."): schema for schema in get_all_operator_schema()
}


def run(case, engine=None):
    return (engine or ti.InferenceEngine(device="cpu")).load_model(case.model).run(case.feeds)


def defaults_of(model):
    node = model.graph.node[0]
    if node.domain == "com.microsoft" or not onnx.defs.has(node.op_type, node.domain):
        attributes = RUNTIME_SCHEMAS[f"{node.domain}.{node.op_type}".lstrip(".")].attributes
    else:
        opset = max(entry.version for entry in model.opset_import if entry.domain == node.domain)
        attributes = onnx.defs.get_schema(node.op_type, opset, node.domain).attributes
    given = {attribute.name for attribute in node.attribute}
    defaults = (onnx.AttributeProto.FromString(a._default_value) for a in attributes.values())
    return [default for default in defaults if default.type and default.name not in given]


NEWEST_RANGE = Case("Range", 1.0, 4.0, 0.5, opset=onnx.defs.onnx_opset_version())
ONE_EACH = {case.operator: case for case in [*CASES[::-1], NEWEST_RANGE] if defaults_of(case.model)}


@pytest.mark.parametrize("case", ONE_EACH.values(), ids=operator_of)
def test_defaults_that_are_spelled_out_change_nothing(case):
    spelled = copy.deepcopy(case)
    spelled.model.graph.node[0].attribute.extend(defaults_of(case.model))
    assert_same(run(spelled), run(case))


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (Case("Relu", X, slope=0), "the attribute slope"),
        (Case("Range", 1.0, 4.0, 0.5, stash_type=10), "the attribute stash_type"),
        (grouped(1, 6, [6], 7, k_quant_type="PER_TENSOR"), "k_quant_type=PER_TENSOR"),
        (grouped(1, 6, [6], 7, sliding_window_cache=1), "sliding_window_cache=1"),
        (grouped(1, 6, [6], 7, *[None] * 5, w(1)), "the input k_scale"),
        (grouped(1, 6, [6], 7, *[None] * 9, of("i4", 1)), "the input query_seqlens"),
        (ms("MultiHeadAttention", *STATES, *[None] * 5, of("i4", 1), num_heads=2), "past_sequence_length"),
        (ms("Attention", STATES[0], w(16, 24), num_heads=2, do_rotary=1), "do_rotary=1"),
        (n_bits(1, 64, 8, None, of("i4", *[0] * 64)), "the input g_idx"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_implemented_is_refused_at_loading(case, cause):
    with pytest.raises(ti.UnsupportedError, match=f"{case.operator} with .*{cause}"):
        ti.InferenceEngine(device="cpu").load_model(case.model)


def test_a_quantized_result_needs_its_zero_point():
    with pytest.raises(ti.ModelError, match="both y_scale and y_zero_point"):
        run(ms("QGemm", fixed(u8(3, 9)), 0.02, MIDDLE, fixed(u8(9, 2)), 0.01, MIDDLE, None, 0.07))


@pytest.mark.parametrize(
    "case",
    [
        ms("RotaryEmbedding", STATES[0], of("i8", 18), *TABLES),
        ms("RotaryEmbedding", STATES[0], of("i8", [0, 1, 2], [-1, 0, 1]), *TABLES),
        embedded(of("i4", [1, 10])),
        embedded(of("i4", [1, 2, 3, 4, 5, 6])),
        grouped(1, 6, [6], 7, *WIDE_TABLES, of("i8", [20]), do_rotary=1),
        grouped(1, 6, [7], 7),
        grouped(3, 6, [1], 6),
        grouped(3, 0, [3], 3),
        Case("TensorScatter", X, f(3, 2, 7), of("i8", 0, 3, 4), opset=24),
    ],
    ids=operator_of,
)
def test_a_position_that_does_not_exist_is_an_error(case, engine):
    with pytest.raises(ti.InputError):
        run(case, engine)


# ONNX Runtime has these forms only on a GPU, so each is compared with its equal that runs on a CPU.


@pytest.mark.parametrize("packed", [2, 3])
def test_packed_heads_are_read_as_separate_ones(packed, engine):
    together = np.stack([x.reshape(2, 3, 2, 8) for x in STATES[-packed:]], 3)
    case, apart = (ms("MultiHeadAttention", *x, num_heads=2) for x in ([*STATES[:-packed], together], STATES))
    assert_same(run(case, engine), reference(apart.model, apart.feeds))


def test_queries_and_keys_are_normalized_before_they_are_rotated(engine):
    weights, rotary = (f(16), f(16, seed=1)), {"do_rotary": 1}
    epsilons = {"qk_norm_epsilon": 0.5, "k_norm_epsilon": 2.0}
    case = grouped(1, 6, [6, 3], 7, *WIDE_TABLES, *[None] * 5, *weights, **rotary, **epsilons)
    plain = grouped(1, 6, [6, 3], 7, *WIDE_TABLES, **rotary)
    for name, weight, epsilon in zip(("x0", "x1"), weights, epsilons.values(), strict=True):
        heads = plain.feeds[name].reshape(2, 1, -1, 16)
        normalized = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + epsilon) * weight
        plain.feeds[name] = normalized.reshape(2, 1, -1)
    assert_same(run(case, engine), reference(plain.model, plain.feeds))


def test_a_half_precision_sequence_of_only_padding_stays_finite(engine):
    states, mask = (x.astype(np.float16) for x in STATES), of("i4", [0, 0, 0], [0, 1, 1])
    case = ms("MultiHeadAttention", *states, None, mask, num_heads=2, mask_filter_value=-3e38)
    assert np.isfinite(run(case, engine)["y0"]).all()
