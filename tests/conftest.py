"""Fixtures for all tests. Without a WebGPU adapter the GPU tests fail: they never skip or use NumPy."""

import os

import hypothesis
import pytest

# Before the libraries that read them are imported.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1", AWS_EC2_METADATA_DISABLED="true")
# Tests count plans and alter the compiler, so only those of saved executables may find any.
os.environ["TINYINFER_MODEL_CACHE_BYTES"] = "0"

import tinyinfer as ti

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def ctx():
    with ti.GPUContext() as context:
        yield context


@pytest.fixture(scope="session")
def portable_ctx():
    with ti.GPUContext(portable=True) as context:
        yield context


@pytest.fixture(scope="session", params=["ctx", "portable_ctx"])
def any_ctx(request):
    """Runs a test with the adapter's own limits, and again with WebGPU's defaults."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["gpu", "cpu"])
def engine(request):
    """An engine with no model. Runs a test on the GPU, and again on NumPy."""
    context = request.getfixturevalue("ctx") if request.param == "gpu" else None
    with ti.InferenceEngine(context, device=request.param) as engine:
        yield engine
