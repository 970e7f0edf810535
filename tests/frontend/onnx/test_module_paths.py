import onnx
import pytest

from tinyinfer.frontend.onnx.module_paths import module_path


@pytest.mark.parametrize(
    ("name", "scopes", "path"),
    [
        ("/encoder/layer.0/attention/MatMul", None, "encoder.layer.0.attention"),
        ("/layer1/layer1.0/conv1/Conv", None, "layer1.0.conv1"),
        ("/features/features.1/conv/conv.0/conv.0.0/Conv", None, "features.1.conv.0.0"),
        ("/Add_3", None, ""),
        ("Conv_0", None, ""),
        ("node_conv2d", "['', 'layer1', 'layer1.0', 'layer1.0.conv1', 'conv2d']", "layer1.0.conv1"),
        ("node_add", "['', 'add']", ""),
        ("/head/Gemm", "damaged", "head"),
    ],
)
def test_paths_from_names_and_from_metadata(name, scopes, path):
    node = onnx.NodeProto(name=name)
    if scopes:
        node.metadata_props.add(key="pkg.torch.onnx.name_scopes", value=scopes)
    assert module_path(node) == path


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_paths_in_what_torch_exports(tmp_path, dynamo):
    import torch

    network = torch.nn.Sequential()
    network.add_module(
        "blocks", torch.nn.Sequential(torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU()))
    )
    torch.onnx.export(network.eval(), (torch.ones(1, 2),), tmp_path / "m.onnx", dynamo=dynamo, verbose=False)
    assert list(map(module_path, onnx.load(tmp_path / "m.onnx").graph.node)) == ["blocks.0.0", "blocks.0.1"]
