"""What the commands make of a folder or a repository."""

import json

import numpy as np
import pytest

from tests.hub_server import served_hub
from tests.language.tiny_models import write_folder
from tests.onnx_models import classifier, floats, saved
from tinyinfer.cli.model_kinds import is_language_model


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An encoder as the Hub has many: with a config, safetensors and an ONNX file."""
    with served_hub(tmp_path, monkeypatch) as hub:
        write_folder(hub.folder, model_type="bert")
        (hub.folder / "onnx").mkdir()
        saved(classifier(), hub.folder / "onnx" / "model.onnx")
        yield hub


@pytest.mark.parametrize("model", ["repo", "hf://org/repo"])
def test_a_folder_is_a_language_model_if_it_can_run_as_one_or_has_no_onnx(hub, cli, model):
    assert not is_language_model(model, {}, {})
    write_folder(hub.folder)
    hub.commit = "2" * 40
    assert is_language_model(model, {}, {})
    write_folder(hub.folder, model_type="bert")
    (hub.folder / "onnx" / "model.onnx").unlink()
    hub.commit = "3" * 40
    assert "the architecture 'bert' is not supported" in cli("inspect", model).err
    (hub.folder / "model.safetensors").rename(hub.folder / "pytorch_model.bin")
    hub.commit = "4" * 40
    assert "load_model(module" in cli("inspect", model).err
    assert set(hub.downloads) <= {"config.json"}


@pytest.mark.parametrize(
    "arguments",
    [
        "run -i x.npy --device cpu",
        "inspect",
        "bench --device cpu --runs 2",
        "check",
        "batch x.npy -o results --device cpu",
        "export -o site",
    ],
    ids=lambda arguments: arguments.split()[0],
)
def test_each_command_takes_a_repository(hub, cli, arguments):
    np.save("x.npy", floats(1, 16))
    command, *options = arguments.split()
    result = cli(command, "hf://org/repo", *options, "--format", "json")
    assert result.status == 0, result.err
    assert json.loads(result.out)
    assert "onnx/model.onnx" in hub.downloads and "model.safetensors" not in hub.downloads
