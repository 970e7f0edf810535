"""Large results, whose memory is used again. Under Dawn on Linux the GPU writes straight into it."""

import gc
import os
import textwrap
import weakref

import numpy as np
import pytest

import tinyinfer as ti
from tests.gpu.test_transfers import noise
from tests.onnx_models import parse
from tests.processes import python
from tinyinfer.gpu import device_of, downloads
from tinyinfer.gpu.readback import MIN_LARGE_BYTES
from tinyinfer.runtime.verdicts import vet

LENGTH = MIN_LARGE_BYTES // 4
FILLING = f"""(float[1] x) => (float[1] before, float[{LENGTH}] y, float[1] after, float[{LENGTH}] z) {{
    before = Neg(x)
    y = Expand(x, length)
    after = Add(x, x)
    z = Neg(y)
}}"""


def filling(ctx):
    return ti.InferenceEngine(ctx).load_model(parse(FILLING, length=[LENGTH]))


def memory_of(array):
    while (base := array.obj if isinstance(array, memoryview) else array.base) is not None:
        array = base
    return weakref.ref(array)


def test_large_and_small_outputs_keep_their_order_in_one_readback(ctx):
    engine = filling(ctx)
    for value in range(8):
        before = ctx.stats.readbacks
        outputs = engine.run({"x": [value]})
        assert [set(np.unique(x)) for x in outputs.values()] == [{-value}, {value}, {2 * value}, {-value}]
        assert ctx.stats.readbacks - before == 1


@pytest.mark.parametrize("size", [MIN_LARGE_BYTES, (3 << 19) + 1001])
def test_a_download_of_more_pieces_than_are_kept_arrives_whole(monkeypatch, size):
    monkeypatch.setattr(downloads, "PIECE", 1 << 18)
    monkeypatch.setattr(downloads, "_MAX_PIECES", 3)
    with ti.GPUContext() as ctx:
        vet(device_of(ctx))  # so that the later ones are pinned, where the driver can
        for seed in range(6):
            np.testing.assert_array_equal(ti.Tensor.from_array(ctx, x := noise(size, seed)).download(), x)
        assert len(device_of(ctx).transfers.downloads) <= 3


def test_dropped_outputs_are_used_again(ctx):
    engine = filling(ctx)
    first = memory_of(engine.run({"x": [0]}, ["y"])["y"])
    for value in range(5):
        assert memory_of(engine.run({"x": [value]}, ["y"])["y"])() is first()


@pytest.mark.parametrize(
    "view", [lambda y: y[5:9], lambda y: memoryview(y[::2]), lambda y: y.base[:16].view("f")]
)
def test_any_view_keeps_an_output_the_callers(view):
    with ti.GPUContext() as ctx, filling(ctx) as engine:
        for _ in range(5):
            engine.run({"x": [0]})
        kept = view(engine.run({"x": [1]})["y"])
        kept[0] = 7
        for _ in range(5):
            engine.run({"x": [2]})
    del ctx, engine
    gc.collect()
    kept[1] = 8
    assert list(kept[:4]) == [7, 8, 1, 1]


def test_outputs_that_are_kept_cost_the_engine_nothing():
    engine = filling(ctx := ti.GPUContext())  # with no pinned blocks from other tests
    for _ in range(5):
        engine.run({"x": [0]})
    before = ctx.stats
    kept = [engine.run({"x": [value]})["y"] for value in range(2 * downloads._MAX_BLOCKS)]
    assert [(y.min(), y.max()) for y in kept] == [(value, value) for value in range(len(kept))]
    assert (ctx.stats.buffers, ctx.stats.bytes_in_use) == (before.buffers, before.bytes_in_use)

    memories = list(map(memory_of, kept))
    kept.clear()
    assert sum(memory() is not None for memory in memories) <= downloads._MAX_BLOCKS
    engine.destroy()
    assert not any(memory() is not None for memory in memories)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_and_its_parent_have_their_own_copies_of_an_output():
    script = """
        import os, sys
        import numpy as np
        import tinyinfer as ti

        engine = ti.InferenceEngine(ti.GPUContext()).load_model({"version": 1, "layers": [{"type": "relu"}]})
        def run(value):
            return engine.infer(np.full(1 << 18, value, "f"))
        for _ in range(8):
            y = run(1)
        waiting, go = os.pipe()
        if not os.fork():
            y[0] = 5
            os.read(waiting, 1)
            sys.exit(print(y.min(), y.max()))
        y[:] = 3
        del y
        seen = [np.unique(run(value)).tolist() for value in range(5)]
        os.write(go, b".")
        print(os.wait()[1], seen)
    """
    said = python("-c", textwrap.dedent(script)).stdout
    assert said == "1.0 5.0\n0 [[0.0], [1.0], [2.0], [3.0], [4.0]]\n"


def test_nothing_is_pinned_before_the_self_test(monkeypatch):
    with ti.GPUContext() as ctx:
        if not (driver := device_of(ctx).driver).pinned_page:
            pytest.skip("needs a driver that pins")
        pinned, pin = [], driver.pin
        monkeypatch.setattr(driver, "pin", lambda memory: pinned.append(memory.size) or pin(memory))
        tensor = ti.Tensor.ones(ctx, LENGTH)
        assert [tensor.download().mean() for _ in range(4)] == [1] * 4 and not pinned
        vet(device_of(ctx))
        assert tensor.download().mean() == 1 and pinned == [MIN_LARGE_BYTES]


def test_runs_are_right_where_the_system_refuses_to_pin(monkeypatch):
    with ti.GPUContext() as ctx:
        if not (driver := device_of(ctx).driver).pinned_page:
            pytest.skip("needs a driver that pins")

        def refuse(*arguments, **options):
            raise driver.error("out of memory")

        monkeypatch.setattr("tinyinfer.gpu.dawn.extras.create_buffer_from_host_memory", refuse)
        engine = filling(ctx)
        assert [engine.run({"x": [value]})["y"].mean() for value in range(6)] == list(range(6))
        assert not driver.pinned_page
