import re

import pytest

import tinyinfer as ti
from tests.onnx_models import classifier, floats

# What each level adds, from 2 on.
ADDED = {
    2: [r"sink_views: [\d.]+ ms", r"[\d.]+ us +[\d.]+ GB/s +[\d.]+ GFLOP/s  matmul\w*  Gemm_0"],
    3: [r"b0: input 'x', 128 bytes", r"b\d+ = softmax\w*\(b\d+\)  # "],
    4: [
        r"the graph after fold_constants",
        r"%\d+: float32\[2, 10\] = Softmax\(%\d+, log=False\)  # Softmax_3",
    ],
    5: [r"@compute"],
}


@pytest.mark.parametrize("setting", ["", "0", "true", "1", "2", "3", "4", "5"])
def test_each_level_adds_to_those_below(ctx, setting, monkeypatch, capsys):
    monkeypatch.setenv("TINYINFER_DEBUG", setting)
    ti.InferenceEngine(ctx).load_model(classifier()).run({"x": floats(2, 16)})
    printed, level = capsys.readouterr(), int(setting) if setting.isdigit() else 1
    assert not printed.out and bool(printed.err) == (level > 1)
    for needed, patterns in ADDED.items():
        for pattern in patterns:
            assert bool(re.search(pattern, printed.err)) == (level >= needed), pattern
