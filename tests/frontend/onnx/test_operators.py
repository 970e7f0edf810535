"""Every operator gives ONNX Runtime's result, on the GPU and on NumPy."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import tinyinfer as ti
from tests.frontend.onnx import image_cases, operator_cases, quantized_cases, scikit_cases, transformer_cases
from tests.frontend.onnx.operator_cases import BIG_HALVES, IMAGE, Case, X, of, w
from tests.onnx_models import assert_same, floats, reference
from tinyinfer.frontend.onnx.deferred_sequences import SEQUENCE_OPERATORS
from tinyinfer.frontend.onnx.ops import OPERATORS

FAMILIES = (operator_cases, image_cases, quantized_cases, scikit_cases, transformer_cases)
CASES = [case for family in FAMILIES for case in family.CASES]

# Forms that ONNX Runtime does not run, or not yet.
NEWER_CASES = [
    *image_cases.NEWER_CASES,
    *transformer_cases.NEWER_CASES,
    Case("Gemm", floats(7), w(5, 7), w(5), transB=1, opset=29),
    Case("Gemm", X, w(5, 2), transA=1, opset=29),
    Case("Pad", of("i4", 1, 2, 3), [-4, 2]),
    Case("ScatterElements", X[0], of("i8", [1, 1], [0, 3]), floats(2, 2), axis=1, reduction="mean", opset=29),
    Case("ScatterND", of("i1", -100, 5), of("i8", [0], [0]), of("i1", -100, -5), reduction="mean", opset=29),
    Case("SpaceToDepth", floats(2, 3, 4, 6), blocksize=2, mode="CRD", opset=28),
]


def operator_of(case):
    return case.operator


@pytest.mark.parametrize("case", CASES, ids=operator_of)
def test_it_matches_onnx_runtime(case, engine):
    assert_same(engine.load_model(case.model).run(case.feeds), reference(case.model, case.feeds))


@pytest.mark.parametrize("case", NEWER_CASES, ids=operator_of)
def test_it_matches_the_reference_of_onnx(case, engine):
    (expected,) = ReferenceEvaluator(case.model).run(None, case.feeds)
    assert_same(engine.load_model(case.model).run(case.feeds), {"y0": expected})


def test_every_operator_has_a_case():
    repeatable = {name for name, operator in OPERATORS.items() if not operator.is_random}  # see test_random
    elsewhere = {*SEQUENCE_OPERATORS, "com.microsoft.DynamicQuantizeLSTM"}  # test_sequences, test_quantized
    assert repeatable - elsewhere <= {case.operator for case in (*CASES, *NEWER_CASES)}


def test_a_half_precision_norm_does_not_overflow(engine):
    case = Case("LpNormalization", BIG_HALVES)
    assert_same(engine.load_model(case.model).run(case.feeds), {"y0": np.full_like(BIG_HALVES, 0.5)})


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (Case("Add", w(3), w(4)), r"shapes \[3\] and \[4\] do not broadcast"),
        (Case("Add", w(3), [1, 2, 3]), "one element type"),
        (Case("Add", w(3)), "missing a required argument"),
        (Case("Add", None, w(3)), "'a' is missing"),
        (Case("Softmax", w(3), axis=2), "axis 2 is out of range"),
        (Case("Gather", w(3), [3]), "index 3 is out of range"),
        (Case("Gemm", w(3, 4), w(4)), "must be a matrix"),
        (Case("MatMul", w(3, 4), w(3, 4)), "cannot multiply"),
        (Case("Reshape", w(3, 4), [5, -1]), "cannot reshape"),
        (Case("ReduceSum", w(3, 4), [1, -1]), "repeat"),
        (Case("Einsum", w(3, 4), equation="ij,jk"), "not an equation for 1 operand"),
        (Case("Einsum", w(3, 4), equation="ijk"), "'ijk' does not fit"),
        (Case("Resize", w(3, 4)), "either scales or sizes"),
        (Case("Resize", w(3, 4), None, [1, -2.0]), "must be positive"),
        (Case("GridSample", w(1, 1, 3, 4), w(1, 2, 2, 3)), "the grid .* does not fit"),
        (Case("QuantizeLinear", w(3, 4), w(3)), "does not fit axis 1"),
        (Case("DFT", w(1, 4, 1), 4099), "prime factor 4099"),
        (Case("ConvTranspose", w(1, 1, 3), w(1, 1, 2), strides=[0]), "must be positive"),
        (Case("Split", w(5), [2, 2], outputs=2), "cannot split"),
        (Case("Conv", w(*IMAGE.shape), w(2, 3, 1, 1)), "do not fit an input of 4 channels"),
        (Case("MaxPool", w(*IMAGE.shape), kernel_shape=[2]), "do not fit together"),
        (Case("GRU", w(2, 1, 3), w(1, 6, 3), w(1, 6, 2), activations=["Tanh"]), "needs 2 activations"),
    ],
    ids=lambda value: getattr(value, "operator", ""),
)
def test_a_malformed_node_is_named_with_the_cause(case, cause):
    with pytest.raises(ti.ModelError, match=rf"node '{case.operator}_0' \({case.operator}\): .*{cause}"):
        ti.InferenceEngine(device="cpu").load_model(case.model).run({})
