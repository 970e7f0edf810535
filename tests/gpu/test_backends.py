from types import SimpleNamespace

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import classifier, floats, parse
from tinyinfer.gpu import c_types, device_of
from tinyinfer.gpu.arrays import buffer_of
from tinyinfer.gpu.driver import Copy
from tinyinfer.plan import Dispatch


def test_an_unknown_backend_is_refused(monkeypatch):
    monkeypatch.setenv("TINYINFER_BACKEND", "cuda")
    with pytest.raises(ti.InputError, match="must be 'wgpu' or 'dawn', not 'cuda'"):
        ti.GPUContext()


def test_the_variable_picks_the_backend(monkeypatch):
    monkeypatch.setenv("TINYINFER_BACKEND", "wgpu")
    with ti.GPUContext() as context:
        assert context.info.library == "wgpu"


@pytest.mark.parametrize(("vendor", "smallest"), [(0x10DE, 32), (0x8086, 8), (0, 4)])
def test_wgpu_takes_the_smallest_subgroup_from_the_vendor(vendor, smallest):
    from tinyinfer.gpu.native import NativeDriver

    def found(*features):
        handle = SimpleNamespace(features=features, adapter=SimpleNamespace(info={"vendor_id": vendor}))
        return NativeDriver.smallest_subgroup.fget(SimpleNamespace(handle=handle))

    assert (found("subgroup"), found()) == (smallest, 1)


def test_matrix_units_are_used_where_the_adapter_has_them(ctx):
    engine, x = ti.InferenceEngine(ctx, precision="fp16").load_model(classifier()), floats(70, 16)
    exact = ti.InferenceEngine(device="cpu").load_model(classifier()).infer(x)
    result = engine.infer(x)
    assert result.dtype == np.float32
    assert 0 < np.linalg.norm(result - exact) < 3e-3 * np.linalg.norm(exact)

    plan = engine._current().runner.plan_for({"x": x}).loaded.program.plan
    has_units = "chromium-experimental-subgroup-matrix" in ctx.info.features
    assert any("matrix unit" in dispatch.variant for dispatch in plan.dispatches) == has_units


@pytest.mark.filterwarnings("error")
def test_fp16_needs_no_optional_feature(portable_ctx):
    engine, x = ti.InferenceEngine(portable_ctx, precision="fp16").load_model(classifier()), floats(70, 16)
    exact = ti.InferenceEngine(device="cpu").load_model(classifier()).infer(x)
    assert engine.precision == "fp16"
    assert 0 < np.linalg.norm(engine.infer(x) - exact) < 3e-3 * np.linalg.norm(exact)


def test_sync_returns_only_when_the_work_is_done(ctx):
    """A mapping is granted at once only if the GPU has finished with the buffer."""
    engine = ti.InferenceEngine(ctx).load_model(
        parse("(float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }")
    )
    x = ti.Tensor.from_array(ctx, floats(512, 512))
    engine.infer(x).download()
    with device_of(ctx) as device:
        y, source = engine.infer(x), device.driver.create_buffer(4, "upload")
        device.submit(device.driver.encode([], [Copy(source, buffer_of(y).handle, 0, 4)]))
        ctx.sync()
        assert device.driver.is_settled(device.driver.map_for_writing(source))


def test_types_that_are_parsed_ahead_are_those_that_cffi_would_make():
    from wgpu.backends.wgpu_native import ffi

    c_types.parse_ahead(ffi)
    for name in c_types._TYPES:
        assert ffi.typeof(name) is ffi.typeof(f" {name}")  # a new spelling is parsed afresh


@pytest.mark.parametrize("source", ["not WGSL", "@compute @workgroup_size(1) fn other() {}"])
def test_a_kernel_that_does_not_compile_is_named(ctx, source):
    broken = Dispatch("broken", "", "", 1, source, (0,), (), 1, (), 0, 0)
    with device_of(ctx) as device, pytest.raises(ti.DeviceError, match="refused the kernel broken"):
        device.pipelines([broken])


def test_a_failure_while_kernels_compile_leaves_the_device_usable(ctx):
    empty = Dispatch("empty", "", "", 1, "@compute @workgroup_size(1) fn main() {}", (0,), (), 1, (), 0, 0)
    with device_of(ctx) as device:
        with pytest.raises(ti.LimitError), device.compiling([empty]):
            device.reserve(1 << 40)
        before = device.counts["pipelines"]
        assert len(device.pipelines([empty, empty])) == 2
        assert device.counts["pipelines"] == before + 1
