import ctypes

import numpy as np
import onnxruntime
import pytest

import tinyinfer as ti
from tests.onnx_models import floats, identity, parse, reference
from tinyinfer.integrations.ort import cuda, errors

MODEL = parse("(float[n, 2] x) => (float[n, 2] y, float[n, 2] same) { y = Add(x, x) same = Identity(x) }")
X = floats(3, 2)


def described(value):
    return value.shape(), value.data_type(), value.element_type(), value.tensor_size_in_bytes()


def test_values_and_bindings_on_the_host_behave_as_onnx_runtime_s(ort):
    def use(ort):
        session, x, y = ort.InferenceSession(MODEL.SerializeToString()), X.copy(), np.zeros_like(X)
        value, binding = ort.OrtValue.ortvalue_from_numpy(x), session.io_binding()
        seen = [described(value), value.device_name(), value.data_ptr() == x.ctypes.data]
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("same")
        binding.bind_output("y", "cpu", 0, 1, y.shape, y.ctypes.data)
        for _ in range(2):
            session.run_with_iobinding(binding)
            seen += [y.tolist(), [each.tolist() for each in binding.copy_outputs_to_cpu()]]
            value.update_inplace(y + 1)
        (result,) = session.run_with_ort_values(["y"], {"x": value})
        return [
            *seen,
            described(result),
            np.from_dlpack(result).tolist(),
            session.run(["y"], {"x": value})[0].tolist(),
        ]

    assert use(ort) == use(onnxruntime)


def test_bound_values_stay_on_the_gpu(on_gpu, ctx):
    session = on_gpu.InferenceSession(MODEL)
    binding, before = session.io_binding(), ctx.stats
    binding.bind_cpu_input("x", X)
    binding.bind_output("y", "cuda")
    for _ in range(3):
        session.run_with_iobinding(binding)
        (y,) = binding.get_outputs()
        binding.bind_input("x", y.device_name(), 0, np.float32, y.shape(), y.data_ptr())
    assert (y.device_name(), y.tensor().context) == ("cuda", ctx)
    assert ctx.stats.readbacks == before.readbacks
    np.testing.assert_array_equal(y.numpy(), X * 8)
    assert type(session.run(["y"], {"x": y})[0]) is np.ndarray


def test_a_run_writes_into_the_bound_values(ort):
    session = ort.InferenceSession(MODEL)
    x = ort.OrtValue.ortvalue_from_numpy(X, "webgpu")
    old = ort.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32, "webgpu")
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", x)
    binding.bind_ortvalue_output("same", old)
    session.run_with_iobinding(binding)
    session.run_with_iobinding(binding)
    assert binding.get_outputs() == [x, old]
    assert (x.numpy().tolist(), old.numpy().tolist()) == ((X * 4).tolist(), (X * 2).tolist())
    binding.bind_cpu_input("x", X[:1])
    with pytest.raises(RuntimeError, match=r"'y' is float32\[1, 2\], and is bound to float32\[3, 2\]"):
        session.run_with_iobinding(binding)


def test_tensors_can_be_bound(ctx):
    session, y = ti.InferenceSession(MODEL, ctx=ctx), ti.Tensor.zeros(ctx, (3, 2))
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", ti.Tensor.from_array(ctx, X))
    binding.bind_ortvalue_output("y", y)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(y.download(), X * 2)
    assert isinstance(session.run(["y"], {"x": y})[0], ti.Tensor)


@pytest.mark.filterwarnings("ignore:the model uses float64")
def test_float64_keeps_its_type_and_a_value_its_digits(on_gpu):
    assert on_gpu.OrtValue.ortvalue_from_numpy(np.array([0.1]), "cuda").numpy().tolist() == [0.1]
    model = parse("(float[2] x) => (double[2] y) { y = Cast<to = 11>(x) }")
    session, x = on_gpu.InferenceSession(model), on_gpu.OrtValue.ortvalue_from_numpy(X[0], "cuda")
    assert session.run_with_ort_values(None, {"x": x})[0].data_type() == "tensor(double)"
    assert session.run(None, {"x": x})[0].dtype == np.float64


def test_a_bound_run_raises_its_fault_itself(on_gpu):
    model = parse("(int64[2] at) => (float[2] y) { y = Gather(table, at) }", table=floats(4))
    session = on_gpu.InferenceSession(model)
    binding = session.io_binding()
    binding.bind_cpu_input("at", np.array([1, 9]))
    binding.bind_output("y", "webgpu")
    with pytest.raises(errors.InvalidArgument, match="range"):
        session.run_with_iobinding(binding)


@pytest.mark.filterwarnings("ignore::tinyinfer.TinyInferWarning")
def test_a_bound_run_that_overflows_half_precision_is_repeated(on_gpu, ctx):
    model = parse(
        "(float[9, 64] x) => (float[9, 64] y) { h = MatMul(x, w) r = Relu(h) y = MatMul(r, w) }",
        w=floats(64, 64),
    )
    small, large = (ti.Tensor.from_array(ctx, scale * floats(9, 64)) for scale in (1, 1e5))
    session, other = (on_gpu.InferenceSession(model, precision="fp16") for _ in range(2))
    for each in (session, other):
        each.run(None, {"x": small})  # a plan's first run is always checked
    (y,) = session.run_with_ort_values(None, {"x": on_gpu.OrtValue(large)})
    wanted = reference(model, {"x": large.download()})["y"]
    assert np.linalg.norm(y.numpy() - wanted) < 0.01 * np.linalg.norm(wanted)
    (spoilt,) = other.run(None, {"x": large})
    with pytest.raises(ti.PrecisionError):
        session.run_with_ort_values(None, {"x": on_gpu.OrtValue(spoilt)})


def test_addresses_in_cuda_s_memory_are_copied_through_the_host(on_numpy, monkeypatch):
    class Driver:
        """Its device's memory is the host's."""

        def __getattr__(self, name):
            if name.startswith("cuMemcpy"):
                return lambda *arguments: ctypes.memmove(*(x.value for x in arguments)) and 0
            return lambda *arguments: 0

    monkeypatch.setattr(cuda, "_driver", Driver)
    session, y = on_numpy.InferenceSession(MODEL), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, X.shape, X.ctypes.data)
    binding.bind_output("y", "cuda", 0, np.float32, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(y, X * 2)


def test_mistakes_in_a_binding_are_named(on_numpy):
    session = on_numpy.InferenceSession(identity())
    binding, value = session.io_binding(), on_numpy.OrtValue.ortvalue_from_numpy(X, "cuda")
    gone = on_numpy.OrtValue.ortvalue_from_numpy(X, "cuda").data_ptr()
    for call, cause in [
        (lambda: binding.bind_cpu_input("z", X), "unknown input 'z'"),
        (lambda: binding.bind_output("y", "tpu"), "device type"),
        (lambda: binding.bind_output("y", buffer_ptr=8), "needs an element_type"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [2], 0), "0x0 is not"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [6], gone), "still exists"),
        (lambda: binding.bind_input("x", "cuda", 0, np.float32, [7], value.data_ptr()), "cannot be bound"),
        (lambda: value.update_inplace(X.astype(float)), "cannot copy float64"),
        (lambda: session.run_with_iobinding(binding), "no output is bound"),
    ]:
        with pytest.raises(RuntimeError, match=cause):
            call()
