"""Which files a job runs together."""

import numpy as np
import pytest

from tests.batch.jobs import JOB, assert_results, job_of
from tests.onnx_models import (
    classifier,
    encoder,
    floats,
    identity,
    parse,
    reference,
    tokens,
)


class TestStacking:
    def check(self, cli, model, files, status=0):
        job_of(model, files)
        result = cli(*JOB)
        assert result.status == status, result.err
        return result

    def test_inputs_of_several_shapes_and_one_that_the_model_rejects(self, cli):
        files = {f"{i}.npz": tokens(1 + i % 2, 4 + i % 3) for i in range(12)}
        bad = {"bad.npz": tokens(1, 4) | {"ids": np.full((1, 4), 999)}}
        assert "Failed: bad.npz" in self.check(cli, encoder(), files | bad, status=1).err
        assert_results("out", {name: reference(encoder(), feeds) for name, feeds in files.items()})

    @pytest.mark.parametrize("body", ["y = Softmax<axis = 0>(x)", "y = ReduceSum(x)"])
    def test_a_model_that_mixes_its_rows_gets_one_file_at_a_time(self, body, cli):
        model = parse(f"(float[n, 2] x) => (float[m, k] y) {{ {body} }}")
        files = {f"{i}.npz": {"x": floats(3, 2, seed=i)} for i in range(4)}
        assert "one at a time" in self.check(cli, model, files).err
        assert_results("out", {name: reference(model, feeds) for name, feeds in files.items()})

    def test_mixing_that_only_late_files_would_show(self, cli):
        body = "q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)"
        model = parse(f"(float[n, 3] x) => (float[n, 3] y) {{ {body} }}")
        files = {
            f"{i:02}.npz": {"x": np.float32([[0, 1, i / 50]]) / (99 if i > 32 else 1)} for i in range(40)
        }
        self.check(cli, model, files)
        assert_results("out", {name: reference(model, feeds) for name, feeds in files.items()})

    def test_a_fixed_batch_that_mixes_is_not_padded(self, cli):
        model = parse("(float[4, 2] x) => (float[4, 2] y) { y = Softmax<axis = 0>(x) }")
        files = {"short.npz": {"x": floats(1, 2)}, "whole.npz": {"x": floats(4, 2)}}
        assert "Failed: short.npz" in self.check(cli, model, files, status=1).err
        assert_results("out", {"whole.npz": reference(model, files["whole.npz"])})

    @pytest.mark.parametrize(
        ("limit", "sizes"), [("worker._MAX_BATCH_BYTES", [2, 2, 1]), ("stacking._MAX_VALUE_BYTES", [1] * 5)]
    )
    def test_large_inputs_and_large_results_make_smaller_batches(
        self, limit, sizes, cli, batch_sizes, monkeypatch
    ):
        monkeypatch.setattr(f"tinyinfer.batch.{limit}", 128)  # an input has 64 bytes, and an output 128
        files = {f"{i}.npz": {"x": floats(1, 16, seed=i)} for i in range(5)}
        self.check(cli, classifier(), files)
        assert batch_sizes == sizes
        assert_results("out", {name: reference(classifier(), feeds) for name, feeds in files.items()})

    @pytest.mark.parametrize("rows", [1, 4])
    def test_a_fixed_batch_size_is_filled(self, rows, cli, batch_sizes):
        files = {f"{i}.npz": {"x": floats(2, seed=i)} for i in range(5)}
        self.check(cli, identity(shape=f"[{rows}, 2]"), files)
        assert set(batch_sizes) == {rows}
        assert_results("out", {name: {"y": feeds["x"][None]} for name, feeds in files.items()})
