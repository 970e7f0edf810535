"""`tinyinfer check` finds a wrong node, and the nodes that need fp32."""

import sys

import numpy as np
import onnx
import pytest

import tinyinfer as ti
from tests.onnx_models import classifier, encoder, floats, parse, saved
from tinyinfer.kernels import scalars

# Its hidden layer lies near 200, where halves are an eighth apart, and the next one takes differences.
CANCELLING = parse(
    """(float[4, 64] x) => (float[4, 64] y) {
        a = MatMul(x, w)
        b = Tanh(a)
        product = MatMul(b, w)
        large = Add(product, offset)
        small = MatMul(large, differences)
        y = Tanh(small)
    }""",
    w=floats(64, 64) / 64,
    offset=np.float32(200),
    differences=np.float32(np.eye(64) - np.roll(np.eye(64), 1, 0)),
)


def chain(length, odd_one, operator):
    nodes = " ".join(f"x{n + 1} = {operator if n == odd_one else 'Neg'}(x{n})" for n in range(length))
    return parse(f"(float[8] x0) => (float[8] x{length}) {{ {nodes} }}")


def test_a_right_model_passes(cli, tmp_path):
    result = cli("check", saved(encoder(), tmp_path / "m.onnx"), "--shape", "ids=2x5")
    assert result.status == 0
    assert "The outputs match ONNX Runtime" in result.out


def test_it_reads_external_weights(cli, tmp_path):
    path = saved(classifier(), tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    report = cli("check", path, "--format", "json").json
    assert report["reference"].startswith("ONNX Runtime")
    assert [(x["name"], x["error"] < 1e-5) for x in report["outputs"]] == [
        ("scores", True),
        ("features", True),
    ]


@pytest.mark.parametrize("reference", ["auto", "numpy"])
def test_it_names_the_node_of_a_faulty_kernel(cli, vetted, tmp_path, monkeypatch, reference):
    monkeypatch.setitem(scalars._OPERATORS, "sqrt", "sqrt({0}) * 1.25")
    path = saved(chain(21, 12, "Sqrt"), tmp_path / "m.onnx")
    result = cli("check", path, "--reference", reference)
    assert result.status == 1
    assert "is 'Sqrt_12' (Sqrt): 'x13' has an error of 0.25." in result.out


def test_it_names_the_node_that_makes_nan_in_the_reference_too(cli, tmp_path):
    result = cli("check", saved(chain(9, 3, "Log"), tmp_path / "m.onnx"))
    assert result.status == 1
    assert "The node 'Log_3' (Log) makes 8 NaN and 0 infinite elements in 'x4'" in result.out


def test_it_says_when_the_nan_came_with_the_input(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([np.nan, *range(7)]))
    result = cli("check", saved(chain(2, 0, "Neg"), tmp_path / "m.onnx"), "-i", tmp_path / "x.npy")
    assert "Its input 'x0' has 1 NaN and 0 infinite elements already." in result.out


def test_a_layer_list_is_not_called_damaged(cli, tmp_path):
    (tmp_path / "net.json").write_text('{"version": 1, "layers": [{"type": "relu"}]}')
    assert "only ONNX models, not layer lists" in cli("check", tmp_path / "net.json").err


def test_it_suggests_nodes_that_the_engine_then_keeps_in_fp32(cli, tmp_path, ctx):
    path = saved(CANCELLING, tmp_path / "m.onnx")
    result = cli("check", path, "--precision", "fp16", "--suggest", "--format", "json")
    assert result.status == 1
    assert result.json["culprit"]["node"] == "MatMul_4"
    kept = result.json["keep_fp32"]
    assert kept == ["MatMul_2"]

    assert cli("check", path, "--precision", "fp16", "--keep-fp32", *kept).status == 0
    x = abs(floats(4, 64))
    exact = ti.InferenceEngine(device="cpu").load_model(path).infer(x)
    halved = ti.InferenceEngine(ctx, "fp16", keep_fp32=kept).load_model(path).infer(x)
    assert 0 < np.linalg.norm(halved - exact) < 0.02 * np.linalg.norm(exact)


def test_without_onnx_runtime_the_reference_is_numpy(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result = cli("check", saved(classifier(), tmp_path / "m.onnx"))
    assert (result.status, "match NumPy" in result.out, "not installed" in result.err) == (0, True, True)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (parse("(float[4] x) => (float[4] y) { y = RandomNormalLike(x) }"), "other random numbers"),
        (
            parse("(float[4] x) => (float[4] y) { y = Relu(x) }", opset=onnx.defs.onnx_opset_version() + 9),
            "cannot run",
        ),
    ],
)
def test_a_model_that_onnx_runtime_cannot_judge_is_compared_with_numpy(cli, tmp_path, model, cause):
    result = cli("check", saved(model, tmp_path / "m.onnx"))
    assert (result.status, "match NumPy" in result.out, cause in result.err) == (0, True, True)


def test_misuse_is_explained(cli, tmp_path):
    path = saved(classifier(), tmp_path / "m.onnx")
    assert cli("check", path, "--suggest").status == 2
    for command in ("check", "run"):
        assert "no node of that name" in cli(command, path, "--keep-fp32", "nothing").err
    with pytest.raises(ti.InputError, match="a list of node names"):
        ti.InferenceEngine(device="cpu", keep_fp32="Gemm_0")
