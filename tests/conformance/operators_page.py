"""Writes docs/operators.md from the table of operators and the suite's results on the GPU.

`python -m tests.conformance.operators_page`
"""

import re
import textwrap
from collections import Counter, defaultdict
from pathlib import Path

import onnx
from onnx import defs

from tests.conformance.suite import cases, known_failures
from tinyinfer.frontend.onnx.control import CONTROL
from tinyinfer.frontend.onnx.deferred_sequences import SEQUENCE_OPERATORS
from tinyinfer.frontend.onnx.ops import OPERATORS

PATH = Path(__file__).parents[2] / "docs" / "operators.md"
_TEMPLATE = Path(__file__).with_suffix(".md")

_INLINED_WITHOUT_CASES = {"SequenceMap"}  # the frontend's own tests cover these
_NOTES = {
    "Bernoulli": "Its cases expect NumPy's random numbers",
    "BitCast": "Not to or from float16",
    "ConvInteger": "Exact; the weights stay 8-bit on the GPU",
    "DequantizeLinear": "Weights are dequantized once, when a plan is built",
    "Det": "Up to 64 rows",
    "DFT": "Lengths up to 2²⁴ with no prime factor past 2,048. See [Fourier transforms](#fourier-transforms)",
    "Dropout": "Not in training mode",
    "MatMulInteger": "Exact; the weights stay 8-bit on the GPU",
    "Not": "Its cases are in opset 1",
    "Resize": "A scale counts as the simple fraction that it rounds from, so 10 times 0.7 is 7",
    "Scan": "Without opset 8's `sequence_lens`",
    "STFT": "As DFT",
    **dict.fromkeys(SEQUENCE_OPERATORS, "See [sequences](#sequences)"),
    "com.microsoft.Attention": "Without rotary embedding, a cache of fixed length or a mask of rank 4",
    "com.microsoft.DynamicQuantizeLSTM": "The weights are dequantized, and the states are not quantized",
    "com.microsoft.GatherBlockQuantized": "Integers only; int4 and uint4 take a byte each on the GPU",
    "com.microsoft.GroupQueryAttention": "Without quantized or windowed caches, query lengths or `output_qk`",
    "com.microsoft.MatMulNBits": "2, 4 and 8 bits; the weights stay packed on the GPU. Without `g_idx`",
    "com.microsoft.MultiHeadAttention": "Without a cache of fixed length, beam search or the output `qk`",
    "com.microsoft.QAttention": "Without rotary embedding or a cache of fixed length",
    "com.microsoft.RotaryEmbedding": "Without `is_packed_batching`, or a `scale` other than 1",
    "SimplifiedLayerNormalization": "Without the output `inv_std_var`",
}


def text():
    failures, by_operator = known_failures("CUDA"), defaultdict(Counter)
    for name in cases():
        by_operator[_subject(name)][failures.get(name, "passes")] += 1
    totals = sum(by_operator.values(), Counter())
    standard = {schema.name: schema for schema in defs.get_all_schemas() if not schema.domain}
    rows, missing = [], []
    for name, schema in sorted(standard.items()):
        counts, is_lowered = by_operator[name], name in OPERATORS or name in CONTROL
        is_defined = schema.has_function or schema.has_context_dependent_function
        if is_lowered or (is_defined and (counts or name in _INLINED_WITHOUT_CASES)):
            score = f"{counts['passes']} of {counts.total()}" if counts else "none in the suite"
            rows.append(f"| {name} | {score} | {_NOTES.get(name, '') if is_lowered else 'Inlined'} |")
        else:
            missing.append(name)
    scikit = sorted(name for name in OPERATORS if name.startswith("ai.onnx.ml."))
    others = sorted(OPERATORS.keys() - {*standard, *scikit}, key=_short)
    return _TEMPLATE.read_text().format(
        opset=defs.onnx_opset_version(),
        version=onnx.__version__.rpartition(".")[0],
        total=totals.total(),
        **{verdict: totals[verdict] for verdict in ("passes", "refused", "wrong")},
        rows="\n".join(rows),
        missing=textwrap.fill(", ".join(missing), 105),
        other_rows="\n".join(f"| {_short(name)} | {_NOTES.get(name, '')} |" for name in others),
        scikit=", ".join(map(_short, scikit)),
    )


def _short(name):
    return name.rpartition(".")[2]


def _subject(name):
    """The operator that a case is about. One that is spelled out counts for the operator that it spells."""
    whole = cases().get(re.sub(r"_expanded(_ver\d+)?$", "", name), cases()[name])
    return whole.model.graph.node[-1].op_type


if __name__ == "__main__":
    PATH.write_text(text(), encoding="utf-8")
