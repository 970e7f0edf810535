"""Large uploads and readbacks, which several threads copy."""

import threading
from contextlib import closing

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import floats, parse
from tinyinfer.gpu import copying, device_of, staging
from tinyinfer.gpu.tasks import Task


def noise(size, seed=0):
    return np.random.default_rng(seed).integers(256, size=size, dtype=np.uint8)


def test_a_large_upload_arrives_whole_through_kept_staging_buffers(ctx):
    with device_of(ctx) as device:
        buffer = device.reserve(size := 2 * staging.PIECE + 1001)
        for seed in range(3):
            data, before = noise(size, seed), len(device.transfers.staging)
            device.transfers.write(buffer, data)
            np.testing.assert_array_equal(device.download([(buffer, size)])[0], data)
        assert len(device.transfers.staging) == before >= 3


def test_uploads_that_outrun_the_staging_buffers_wait_for_them(monkeypatch):
    monkeypatch.setattr(staging, "PIECE", 1 << 20)
    monkeypatch.setattr(staging, "_MAX_PIECES", 2)
    arrays = [noise((5 << 20) + 3, seed) for seed in range(3)]
    with ti.GPUContext() as ctx:
        tensors = [ti.Tensor.from_array(ctx, array) for array in arrays]
        for tensor, array in zip(tensors, arrays, strict=True):
            np.testing.assert_array_equal(tensor.download(), array)
        assert len(device_of(ctx).transfers.staging) == 2


def test_an_upload_that_is_given_up_leaves_the_next_whole(ctx):
    size = 3 << 20
    with device_of(ctx) as device:
        sent, buffer = (device.store(np.zeros(size, np.uint8)) for _ in range(2))
        with closing(device.transfers.write_each([(sent, first := noise(size)), (buffer, first)])) as uploads:
            next(uploads)
        arrived, given_up = device.download([(sent, size), (buffer, size)])
        np.testing.assert_array_equal(arrived, first)
        assert not given_up.any()

        device.transfers.write(buffer, second := noise(size, 1))
        np.testing.assert_array_equal(device.download([(buffer, size)])[0], second)


@pytest.mark.parametrize("call", ["unmap", "map_for_writing"])
def test_ctrl_c_at_the_worst_moment_leaves_the_next_upload_whole(ctx, monkeypatch, call):
    driver, data = device_of(ctx).driver, noise(3 << 20)

    def interrupted(buffer, request_mapping=driver.map_for_writing):
        if call == "map_for_writing":
            request_mapping(buffer)
        raise KeyboardInterrupt

    ti.Tensor.from_array(ctx, data)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(driver, call, interrupted)
        ti.Tensor.from_array(ctx, data)
    for _ in range(staging._MAX_PIECES):
        np.testing.assert_array_equal(ti.Tensor.from_array(ctx, data).download(), data)


def test_engines_that_take_turns_each_get_their_own_inputs(ctx):
    """Under Dawn on Linux they share the memory that inputs are fetched from, and `c` does not fit in it."""
    model = parse(
        """(uint8[3] a, float[512, 600] b, float[512, 600] c) => (uint8[3] x, float[512] y) {
            x = BitwiseNot(a)
            d = Sub(b, c)
            y = ReduceMax<keepdims = 0>(d, one)
        }""",
        one=[1],
    )
    engines = [ti.InferenceEngine(ctx).load_model(model) for _ in range(2)]
    for seed in range(8):
        a, b, c = noise(6, seed)[::2], floats(600, 512, seed=seed).T, floats(512, 600, seed=9 + seed)
        x, y = engines[seed % 2].run({"a": a, "b": b, "c": c}).values()
        np.testing.assert_array_equal(x, ~a)
        np.testing.assert_array_equal(y, (b - c).max(1))


@pytest.fixture
def stalled_copier():
    """Its helpers do nothing until the event is set."""
    copier, go = copying.Copier(), threading.Event()
    for _ in range(copying._HELPERS):
        copier._helpers.offer([Task(go.wait)])
    yield copier, go
    go.set()


def test_a_copy_needs_no_helper(stalled_copier):
    copier, _ = stalled_copier
    np.testing.assert_array_equal(copier.copy_of(source := noise(9 << 20)), source)


def test_a_late_helper_writes_nothing(stalled_copier):
    (copier, go), destination = stalled_copier, np.zeros(9 << 20, np.uint8)
    copier.start([(destination, noise(9 << 20))])
    copier.stop()
    go.set()
    all_idle = threading.Barrier(copying._HELPERS + 1)
    for _ in range(copying._HELPERS):
        copier._helpers.offer([Task(all_idle.wait)])
    all_idle.wait()
    assert not destination.any()
