import json
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.compiler.test_linking import halving, loop
from tests.export.exporting import reshaped_by_an_input
from tests.onnx_models import classifier, encoder, parse, saved, unsupported
from tests.processes import WITHOUT_ADAPTER, python

NON_ZERO = parse("(float[4] x) => (int64[1, n] y) { [find] y = NonZero(x) }")
BRANCH = parse(
    """(float[4] x) => (float[4] y) {
        total = ReduceSum<keepdims = 0>(x)
        positive = Greater(total, zero)
        [choose] y = If(positive) <
            then_branch = yes () => (float[4] a) { a = Relu(x) },
            else_branch = no () => (float[4] b) { b = Neg(x) }>
    }""",
    zero=np.float32(0),
)
GROWING = parse(
    """(float[2] x) => (float[n] y) {
        [grow] y = Loop(trips, , x) <body = g (int64 i, bool go, float[a] h) => (bool again, float[b] next) {
            again = Identity(go)
            next = Concat<axis = 0>(h, x)
        }>
    }""",
    trips=3,
)


def test_it_reports_what_it_wrote(cli, tmp_path):
    model = saved(encoder(), tmp_path / "encoder.onnx")
    result = cli(
        "export", model, "-o", "a/site", "--shape", "ids=2x5", "--precision", "fp16", "--format", "json"
    )
    assert result.status == 0 and f"--directory {Path('a/site')}\n" in result.err
    assert result.json["outputs"] == [{"name": "states", "dtype": "float32", "shape": [2, 5, 16]}]
    assert result.json["weight_bytes"] == sum(file.stat().st_size for file in tmp_path.glob("a/site/*.bin"))
    manifest = json.loads((tmp_path / "a" / "site" / "model.json").read_text())
    assert (manifest["name"], manifest["precision"]) == ("encoder.onnx", "fp16")


def test_it_says_which_dimensions_it_guessed(cli):
    result = cli("export", saved(classifier(), "model.onnx"), "-o", "site")
    assert "[1, 16]" in result.out and "taken to be 1" in result.err


@pytest.mark.skipif(sys.platform != "linux", reason="hides the adapters from Vulkan's loader")
def test_it_needs_no_gpu(tmp_path):
    model = saved(classifier(), tmp_path / "model.onnx")
    arguments = ["export", str(model), "-o", str(tmp_path / "site"), "--shape", "1x16", "--precision", "fp16"]
    result = python("-m", "tinyinfer", *arguments, **WITHOUT_ADAPTER)
    assert result.returncode == 0 and "Warning" not in result.stderr
    assert (tmp_path / "site" / "model.js").exists()


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (NON_ZERO, "node 'find' (NonZero) depends on the data"),
        (BRANCH, "the branch taken at node 'choose' (If) depends on the data"),
        (GROWING, "node 'grow' (Loop) is a loop"),
        (loop("a", "a1 = Cos(a)"), "'trips' is the count of node 'Loop_0' (Loop), so it must be given"),
        (halving(), "(Loop) ends on a condition"),
        (reshaped_by_an_input(), "node 'fold' (Reshape): the values of input 'shape' decide a shape"),
        (unsupported(), "custom.Wobble"),
    ],
    ids=["shape", "branch", "loop", "count", "condition", "input", "operator"],
)
def test_a_model_that_is_not_one_plan_is_refused(cli, tmp_path, model, cause):
    result = cli("export", saved(model, "model.onnx"), "-o", "site")
    assert result.status == 1 and cause in result.err
    assert not (tmp_path / "site").exists()


def test_an_input_that_decides_a_shape_can_be_given(cli):
    np.save("shape.npy", np.array([3, 2]))
    model = saved(reshaped_by_an_input(), "model.onnx")
    result = cli("export", model, "-o", "site", "-i", "shape=shape.npy", "--format", "json")
    assert "holds them as a constant" in result.err
    assert [tensor["name"] for tensor in result.json["inputs"]] == ["x", "n"]
    assert result.json["outputs"][0]["shape"] == [3, 2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-o", "."], "not an earlier export"),
        (["-o", "model.onnx"], "it is a file"),
        (["-o", "model.onnx/site"], "cannot write"),
        (["-o", "site", "--shape", "y=1x16"], "unknown input 'y'"),
        (["-o", "site", "--keep-fp32", "nowhere"], "no node of that name"),
    ],
)
def test_bad_options_write_nothing(cli, tmp_path, options, cause):
    result = cli("export", saved(classifier(), "model.onnx"), *options)
    assert result.status == 1 and cause in result.err
    assert [file.name for file in tmp_path.iterdir()] == ["model.onnx"]
