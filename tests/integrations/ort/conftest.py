import pytest

from tinyinfer.integrations import contexts
from tinyinfer.integrations.ort import api, replacing


@pytest.fixture
def on_numpy(monkeypatch):
    """The stand-in's names, as `replace_onnxruntime(device="cpu")` gives them, with nothing replaced."""
    monkeypatch.setattr(replacing, "_chosen", replacing.Settings(device="cpu"))
    return api


@pytest.fixture
def on_gpu(monkeypatch, ctx):
    monkeypatch.setattr(contexts, "_shared", ctx)
    return api


@pytest.fixture(params=["on_numpy", "on_gpu"])
def ort(request):
    return request.getfixturevalue(request.param)
