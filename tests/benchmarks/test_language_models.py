"""The benchmark of language models, at a tiny shape."""

import sys

import gguf
import numpy as np
import pytest

from benchmarks.language.processes import ContestantError, records
from benchmarks.language.random_gguf import write_gguf
from benchmarks.language.shapes import SHAPES
from benchmarks.language_models import TITLES, main


def test_random_weights_differ_and_have_a_usual_spread(tmp_path):
    write_gguf(tmp_path / "tiny.gguf", SHAPES["tiny"])
    matrices = [x for x in gguf.GGUFReader(tmp_path / "tiny.gguf").tensors if len(x.shape) == 2]
    assert len({x.data.tobytes()[:64] for x in matrices}) == len(matrices) == 15
    for matrix in matrices:
        assert 0.015 < np.std(gguf.quants.dequantize(matrix.data, matrix.tensor_type)) < 0.025


@pytest.mark.parametrize(
    ("ending", "message"), [("exit('no GPU')", "exit status 1\nno GPU"), ("time.sleep(60)", "no end in 2 s")]
)
def test_a_process_that_fails_keeps_its_earlier_figures(ending, message):
    printed = records([sys.executable, "-uc", f"import time; print('{{}}'); {ending}"], 2)
    assert next(printed) == {}
    with pytest.raises(ContestantError, match=message):
        next(printed)


@pytest.mark.full
def test_every_case_gives_a_figure(capsys):
    sizes = "--tokens 2 --depth 32 --prompt 16 --sequences 2 --runs 1 --warm-up-ms 0"
    assert main(f"--models tiny onnx-tiny --contestants wgpu --precisions fp16 {sizes}".split()) == 0
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    assert [row[0] for row in rows] == ["| tiny"] * len(TITLES) + ["| onnx-tiny"] * 3
    assert all(float(row[3].split()[0].replace(",", "")) > 0 for row in rows)
