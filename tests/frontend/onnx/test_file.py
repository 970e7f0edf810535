"""Reading a model's file and its external weights."""

import gzip
import os
import pickle
from itertools import pairwise

import onnx
import pytest

import tinyinfer as ti
from tests.onnx_models import assert_same, classifier, floats, reference, saved

FEEDS = {"x": floats(2, 16)}


def load(source):
    return ti.InferenceEngine(device="cpu").load_model(source)


@pytest.fixture
def split_model(tmp_path):
    """The path of a model whose weights are in weights.bin beside it."""
    (tmp_path / "model").mkdir()
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    return saved(classifier(), tmp_path / "model" / "model.onnx", **options)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><html></html>", "a web page"),
        (b'{"hidden_size": 384}', "JSON"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (pickle.dumps({"weight": 1}), "a pickle"),
        (gzip.compress(b"model", mtime=0), "gzip"),
        (b"\x14\0\0\0ORTM" + bytes(40), "ONNX Runtime's own format"),
        (b"\x20\0\0\0TFL3" + bytes(40), "TensorFlow Lite"),
        (classifier().SerializeToString()[:999], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_recognised(content, cause, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(ti.ModelError, match=rf"model\.onnx .*{cause}"):
        load(tmp_path / "model.onnx")


@pytest.mark.parametrize("name", ["absent.onnx", "."])
def test_a_path_that_cannot_be_read_is_named(name, tmp_path):
    with pytest.raises(ti.ModelError, match=r"cannot read the model|has no ONNX file") as error:
        load(tmp_path / name)
    assert str(tmp_path / name) in str(error.value)


def test_missing_weights_are_named(split_model):
    split_model.with_name("weights.bin").unlink()
    with pytest.raises(ti.ModelError, match=r"weights\.bin is missing"):
        load(split_model)


def test_weights_that_are_cut_short_are_refused(split_model):
    weights = split_model.with_name("weights.bin")
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(ti.ModelError, match="too short to hold 'w2'"):
        load(split_model)


def test_bytes_cannot_lead_to_external_weights(split_model):
    with pytest.raises(ti.ModelError, match="load the model by its path or URL"):
        load(split_model.read_bytes())


@pytest.mark.parametrize("location", ["../weights.bin", "..\\weights.bin", "{folder}/weights.bin"])
def test_weights_must_lie_in_the_folder_of_the_model(location, split_model, tmp_path):
    split_model.with_name("weights.bin").rename(tmp_path / "weights.bin")
    proto = onnx.load(split_model, load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location.format(folder=tmp_path)
    split_model.write_bytes(proto.SerializeToString())
    with pytest.raises(ti.ModelError, match="outside the model's folder"):
        load(split_model)


def test_weights_may_link_only_to_where_the_model_does(split_model, tmp_path):
    (tmp_path / "blobs").mkdir()
    weights = split_model.with_name("weights.bin")
    weights.symlink_to(weights.rename(tmp_path / "blobs" / "1"))
    with pytest.raises(ti.ModelError, match="a link out of the model's folder"):
        load(split_model)

    split_model.symlink_to(split_model.rename(tmp_path / "blobs" / "2"))  # as in Hugging Face's cache
    assert_same(load(split_model).run(FEEDS), reference(classifier(), FEEDS))


def into_the_hubs_cache(model, cache, shared):
    """Moves the model to a snapshot. The files named in `shared` go to the store of all repositories."""
    repository = cache / "models--org--name"
    snapshot = repository / "snapshots" / "commit" / "onnx"
    for number, file in enumerate(sorted(model.parent.iterdir())):
        links = [snapshot / file.name, repository / "blobs" / str(number)]
        links += [cache / "blobs" / f"0{number}" / str(number)] * (file.name in shared)
        for link in links:
            link.parent.mkdir(parents=True, exist_ok=True)
        file.rename(links[-1])
        for link, target in pairwise(links):
            link.symlink_to(os.path.relpath(target, link.parent))
    return snapshot / model.name


@pytest.mark.parametrize("shared", [[], ["model.onnx"], ["weights.bin"], ["model.onnx", "weights.bin"]])
def test_weights_may_lie_in_the_hubs_stores_of_blobs(split_model, tmp_path, shared):
    model = into_the_hubs_cache(split_model, tmp_path / "hub", shared)
    (tmp_path / "shortcut.onnx").symlink_to(model)
    for path in (model, tmp_path / "shortcut.onnx"):
        assert_same(load(path).run(FEEDS), reference(classifier(), FEEDS))


@pytest.mark.parametrize("moved", ["blobs", "blobs/01/1", "models--org--name/blobs/1"])
def test_a_link_out_of_the_hubs_cache_is_refused(split_model, tmp_path, moved):
    model = into_the_hubs_cache(split_model, tmp_path / "hub", ["weights.bin"])
    link = tmp_path / "hub" / moved
    link.resolve().rename(tmp_path / "private")
    link.unlink(missing_ok=True)
    link.symlink_to(tmp_path / "private")
    with pytest.raises(ti.ModelError, match="a link out of the model's folder"):
        load(model)
