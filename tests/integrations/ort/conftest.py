import pytest

from tinyinfer.integrations.ort import api, devices, replacing


@pytest.fixture
def on_numpy(monkeypatch):
    """The stand-in's names, as `replace_onnxruntime(device="cpu")` gives them, with nothing replaced."""
    monkeypatch.setattr(replacing, "_chosen", replacing.Settings(device="cpu"))
    return api


@pytest.fixture
def on_gpu(monkeypatch, ctx):
    monkeypatch.setattr(devices, "_shared", ctx)
    return api


@pytest.fixture(params=["on_numpy", "on_gpu"])
def ort(request):
    return request.getfixturevalue(request.param)
