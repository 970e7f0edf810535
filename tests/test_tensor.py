import asyncio
import copy

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import floats
from tinyinfer.ir.types import DTYPES


def assert_holds(tensor, expected):
    assert (tensor.shape, tensor.dtype, tensor.size) == (expected.shape, expected.dtype, expected.size)
    np.testing.assert_array_equal(tensor.download(), expected, strict=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_type_is_stored_filled_and_converted_exactly(ctx, dtype):
    noise = np.random.default_rng(0).integers(256, size=(1, 3, 5, 3 * dtype.itemsize), dtype=np.uint8)
    array = {"b": noise > 127, "f": floats(1, 3, 5, 3).astype(dtype)}.get(dtype.kind, noise.view(dtype))
    with ti.Tensor.from_array(ctx, array) as tensor:
        assert_holds(tensor, array)
        assert_holds(tensor.convert_layout("NHWC"), array.transpose(0, 2, 3, 1))
    # These take the buffer that the one before gave back to the pool.
    assert_holds(ti.Tensor.zeros(ctx, array.shape, dtype), np.zeros_like(array))
    assert_holds(ti.Tensor.ones(ctx, array.shape, dtype), np.ones_like(array))


def test_makers(ctx):
    assert_holds(ti.Tensor.filled(ctx, (2, 3), 7), np.full((2, 3), 7, np.float32))
    assert_holds(ti.Tensor.filled(ctx, 3, 2**40, "int64"), np.full(3, 2**40))
    assert_holds(ti.Tensor.zeros(ctx, ()), np.zeros((), np.float32))
    assert_holds(ti.Tensor.ones(ctx, (0, 3), float), np.ones((0, 3), np.float32))
    assert_holds(ti.Tensor.from_array(ctx, np.arange(6, dtype=">i2")[::2]), np.int16([0, 2, 4]))


def test_layouts_convert_both_ways(ctx):
    array = floats(2, 3, 4, 5)
    last = ti.Tensor.from_array(ctx, array).convert_layout("NHWC")
    first = last.convert_layout("NCHW")
    assert (last.layout, last.shape, first.layout) == ("NHWC", (2, 4, 5, 3), "NCHW")
    assert_holds(first, array)
    assert_holds(last.convert_layout("NHWC"), array.transpose(0, 2, 3, 1))


def test_views_share_memory_and_outlive_each_other(ctx):
    tensor = ti.Tensor.zeros(ctx, (2, 6))
    before = ctx.stats
    view, flat = tensor.reshape((3, -1)), tensor.flatten()
    tensor.upload(floats(2, 6))
    tensor.destroy()
    assert (ctx.stats.buffers, ctx.stats.bytes_in_use) == (before.buffers, before.bytes_in_use)
    assert_holds(view, floats(2, 6).reshape(3, 4))
    view.upload(list(range(12)))
    assert_holds(flat, np.arange(12, dtype=np.float32))


def test_queued_work_sees_the_contents_from_before_an_upload(ctx):
    x = ti.Tensor.ones(ctx, 8)
    y = ti.ReLUOperator(ctx).forward([x])
    x.upload(np.full(8, 5.0))
    assert_holds(y, np.ones(8, np.float32))


def test_download_async(ctx):
    async def download_all():
        return await asyncio.gather(*(ti.Tensor.filled(ctx, 3, n).download_async() for n in range(4)))

    assert [array.tolist() for array in asyncio.run(download_all())] == [[n] * 3 for n in range(4)]


def test_infer_async_on_arrays_and_tensors_at_once(ctx):
    engine = ti.InferenceEngine(ctx).load_model({"version": 1, "layers": [{"type": "relu"}]})
    inputs = [floats(2, 5, seed=seed) for seed in range(4)]

    async def infer_all():
        feeds = [*inputs[:3], ti.Tensor.from_array(ctx, inputs[3])]
        return await asyncio.gather(*map(engine.infer_async, feeds))

    results = asyncio.run(infer_all())
    assert isinstance(results[3], ti.Tensor)
    np.testing.assert_array_equal(list(map(np.asarray, results)), np.maximum(inputs, 0))


def test_run_async_takes_what_run_does(ctx):
    engine = ti.InferenceEngine(ctx).load_model({"version": 1, "layers": [{"type": "relu"}]})
    (given,), (result,), x = engine.inputs, engine.outputs, floats(2, 5)
    found = asyncio.run(engine.run_async({given.name: x}, outputs=[result.name]))
    np.testing.assert_array_equal(found[result.name], np.maximum(x, 0))
    with pytest.raises(ti.InputError, match="unknown output 'z'"):
        asyncio.run(engine.run_async({given.name: x}, ["z"]))


def test_a_context_is_its_own_deep_copy(ctx):
    assert copy.deepcopy({"ctx": ctx})["ctx"] is ctx


def test_dlpack_gives_a_copy(ctx):
    tensor = ti.Tensor.from_array(ctx, x := floats(2, 5))
    np.testing.assert_array_equal(np.from_dlpack(tensor), x)
    with pytest.raises(BufferError, match="without a copy"):
        tensor.__dlpack__(copy=False)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda t: t.upload(np.zeros(5)), r"\[5\] \(5 elements\), and the Tensor has \[2, 3\] \(6\)"),
        (lambda t: t.upload(np.zeros((3, 2))), r"shape \[3, 2\]"),
        (lambda t: t.upload(np.zeros(6, int)), "must be float32, not int64"),
        (lambda t: t.reshape((4, -1)), r"cannot reshape \[2, 3\] \(6 elements\) to \[4, -1\]"),
        (lambda t: t.reshape((-1, -1, 6)), "cannot reshape"),
        (lambda t: t.reshape((2.0, 3)), "sequence of integers"),
        (lambda t: t.convert_layout("NHWC"), "4 axes"),
        (lambda t: t.convert_layout("CHW"), "'NCHW' or 'NHWC'"),
        (lambda t: t.zeros(t.context, (-1, 2)), "negative"),
        (lambda t: t.zeros(t.context, 2, complex), "cannot hold complex128"),
        (lambda t: t.zeros(t.context, 2, "float33"), "not an element type"),
        (lambda t: t.filled(t.context, 2, 300, "uint8"), "300, which does not fit"),
        (lambda t: t.filled(t.context, 2, [1, 2]), "one number"),
        (lambda t: t.zeros(None, 2), "expected a GPUContext"),
    ],
)
def test_bad_input(ctx, misuse, message):
    with pytest.raises(ti.InputError, match=message):
        misuse(ti.Tensor.zeros(ctx, (2, 3)))


def test_a_tensor_beyond_the_binding_limit_is_refused(ctx):
    with pytest.raises(ti.LimitError, match="binds at once"):
        ti.Tensor.ones(ctx, (1 << 20, 1 << 20))


@pytest.mark.parametrize("ended", ["Tensor", "GPUContext"])
@pytest.mark.parametrize(
    "use",
    [
        lambda t: t.download(),
        lambda t: asyncio.run(t.download_async()),
        lambda t: t.upload([1]),
        lambda t: t.flatten().download(),
        lambda t: t.convert_layout("NHWC"),
        lambda t: ti.ReLUOperator(t.context).forward([t]),
    ],
)
def test_use_after_destroy(ended, use):
    with ti.GPUContext() as ctx:
        tensor = ti.Tensor.zeros(ctx, (1, 1, 1, 1))
        (tensor if ended == "Tensor" else ctx).destroy()
        with pytest.raises(ti.DeviceError, match="was destroyed"):
            use(tensor)
