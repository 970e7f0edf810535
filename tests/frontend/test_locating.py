"""Which file a folder or a repository stands for, and what is said of one that stands for none."""

import io
import pickle
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import constants

import tinyinfer as ti
from tests.hub_server import served_hub
from tests.onnx_models import assert_same, classifier, floats, reference, saved
from tinyinfer.frontend.files import open_model
from tinyinfer.storage import fetch

REPOSITORY = "hf://org/repo"
TO_THE_MODULE = (
    r"load_model\(module, example_inputs=\.\.\.\) or torch\.compile\(module, backend=\"tinyinfer\"\)"
)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with served_hub(tmp_path, monkeypatch) as hub:
        yield hub


@pytest.fixture(params=["folder", "repository"])
def source(request, hub):
    """The files of `hub.folder`, in either way."""
    return str(hub.folder) if request.param == "folder" else REPOSITORY


def write(folder, *names):
    """Each file holds its own name."""
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(name)


def chosen(source):
    return bytes(open_model(source).data).decode()


@pytest.mark.parametrize(
    "names",
    [
        ["net.ONNX", "._net.ONNX", "net.ONNX.json", "model.safetensors"],
        ["voices/amy.onnx"],
        ["model.onnx", "a.onnx", "onnx/model.onnx"],
        ["onnx/model.onnx", "onnx/model_fp16.onnx", "a.onnx"],
    ],
    ids=lambda names: names[0],
)
def test_the_only_or_the_usual_file_is_taken(hub, source, names):
    write(hub.folder, *names)
    assert chosen(source) == names[0]
    assert set(hub.downloads) <= {names[0]}


@pytest.mark.parametrize("end", ["/unet", "/unet/"])
def test_the_parts_of_a_pipeline_are_listed_and_each_can_be_named(hub, source, end):
    write(hub.folder, "unet/model.onnx", "vae/model.onnx")
    with pytest.raises(ti.ModelError, match=r"name one: unet/model\.onnx, vae/model\.onnx$"):
        open_model(source)
    assert chosen(source + end) == "unet/model.onnx"


@pytest.mark.parametrize("revision", ["", "@refs/pr/7", "@v1"])
def test_a_repository_gives_the_weights_beside_its_model(hub, revision):
    (hub.folder / "onnx").mkdir()
    apart = {"save_as_external_data": True, "location": "model.onnx_data", "size_threshold": 0}
    saved(classifier(), hub.folder / "onnx" / "model.onnx", **apart)
    engine, feeds = ti.InferenceEngine(device="cpu").load_model(REPOSITORY + revision), {"x": floats(2, 16)}
    assert_same(engine.run(feeds), reference(classifier(), feeds))


def test_a_wrong_name_is_answered_with_the_likeliest_first(hub, source):
    write(hub.folder, *(f"voice{number}.onnx" for number in range(13)), "onnx/model.onnx")
    with pytest.raises(ti.TinyInferError, match=r" has onnx/model\.onnx, voice.* and 2 more$"):
        open_model(f"{source}/model.onnx")


def test_a_file_of_any_name_is_still_a_file(hub, source):
    write(hub.folder, "net", "net.bin", "model.onnx")
    assert [chosen(f"{source}/{name}") for name in ("net", "net.bin")] == ["net", "net.bin"]


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("README.md", "has no ONNX file( in it or one level down)?$"),
        ("model.safetensors", f"as safetensors.*LanguageModel.*{TO_THE_MODULE}"),
        ("m-Q8_0.gguf", "as GGUF.*LanguageModel"),
        ("pytorch_model.bin", f"PyTorch's weights.*{TO_THE_MODULE}"),
    ],
    ids=range(4),
)
def test_a_folder_of_weights_says_what_runs_them(hub, source, name, advice):
    write(hub.folder, name)
    with pytest.raises(ti.ModelError, match=advice):
        open_model(source)
    with pytest.raises(ti.StorageError, match=advice):
        open_model(f"{REPOSITORY}/onnx/model.onnx")
    assert not hub.downloads


@pytest.mark.parametrize(
    ("path", "is_hinted"),
    [
        ("org/repo", True),
        ("org/Qwen2.5-0.5B@v1", True),
        ("org/repo/onnx/model.onnx", True),
        ("huggingface.co/org/repo", True),
        ("models/net.onnx", False),
        ("here/net", False),
        ("net", False),
        ("a\0/" + "b" * 5000, False),
    ],
    ids=range(8),
)
def test_a_bare_repository_suggests_the_scheme(tmp_path, monkeypatch, path, is_hinted):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "here/net.onnx")
    with pytest.raises(ti.ModelError, match="no such file or folder") as error:
        open_model(path)
    assert str(error.value).endswith(f"write hf://{path.removeprefix('huggingface.co/')}") == is_hinted


def test_an_empty_path_is_not_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, "net.onnx")
    with pytest.raises(ti.ModelError, match="path is empty"):
        open_model("")


def test_a_second_time_takes_one_request_and_works_offline(hub, monkeypatch):
    write(hub.folder, "onnx/net.onnx")
    assert chosen(REPOSITORY) == "onnx/net.onnx"
    hub.requests.clear()
    assert chosen(REPOSITORY) == "onnx/net.onnx"
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert chosen(REPOSITORY) == chosen(f"{REPOSITORY}/onnx") == "onnx/net.onnx"
    assert hub.requests == ["/api/models/org/repo"]


@pytest.mark.parametrize("was_listed", [True, False])
def test_offline_the_only_cached_file_is_not_taken_for_the_only_one(hub, monkeypatch, was_listed):
    write(hub.folder, "encoder.onnx", "encoder_int8.onnx")
    fetch(f"{REPOSITORY}/encoder_int8.onnx")
    if was_listed:
        with pytest.raises(ti.ModelError, match="name one"):
            open_model(REPOSITORY)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ti.TinyInferError, match=r"name (one|the file).* encoder_int8\.onnx$"):
        open_model(REPOSITORY)
    with pytest.raises(ti.StorageError, match=r"not in the cache.*the cache has encoder_int8\.onnx$"):
        open_model(f"{REPOSITORY}/encoder.onnx")


def test_offline_the_usual_file_is_taken_whoever_downloaded_it(hub, monkeypatch):
    write(hub.folder, "onnx/model.onnx")
    fetch(f"{REPOSITORY}/onnx/model.onnx")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert chosen(REPOSITORY) == "onnx/model.onnx"


def torch_archive():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("a long name of a checkpoint/data.pkl", pickle.dumps({}))
    return data.getvalue()


WEIGHTS = {
    "m.safetensors": (safetensors.numpy.save({"w": np.ones(3)}), "a safetensors file.*LanguageModel"),
    "m.gguf": (b"GGUF\3" + bytes(40), "a GGUF file.*LanguageModel"),
    "m.pt": (torch_archive(), f"torch.save.*state dict.*{TO_THE_MODULE}"),
    "pytorch_model.bin": (pickle.dumps({}, protocol=2), f"a pickle.*state dict.*{TO_THE_MODULE}"),
}


@pytest.mark.parametrize("name", WEIGHTS)
def test_weights_are_named_for_what_they_are_before_a_download(hub, name):
    data, advice = WEIGHTS[name]
    for file in (name, "model.onnx"):
        (hub.folder / file).write_bytes(data)

    def assert_refused(*sources):
        for source in sources:
            with pytest.raises(ti.ModelError, match=advice):
                open_model(source)

    assert_refused(data, hub.folder / name, f"{hub.url}/{name}", f"{REPOSITORY}/{name}")
    assert not hub.downloads
    assert_refused(hub.folder, f"{hub.url}/model.onnx", REPOSITORY)
