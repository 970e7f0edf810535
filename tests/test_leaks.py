"""After 1,000 cycles of making, using and dropping an object, memory and objects are where they began."""

import gc
import weakref
from collections import Counter

import numpy as np
import pytest

import tinyinfer as ti
from tinyinfer.gpu import device_of

CYCLES = 1000
IMAGE, FILTERS = np.ones((2, 4, 2, 2), np.float32), np.ones((4, 4, 1, 1), np.float32)
SCALE = """
@group(0) @binding(0) var<storage> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(1) @binding(0) var<uniform> factor: f32;
@compute @workgroup_size(32) fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] = x[id.x] * factor; }
"""


class Scale(ti.Operator):
    wgsl = SCALE

    def compute_output_shape(self, input_shapes, factor):
        return input_shapes[0]


def tensor(ctx, kept):
    return ti.Tensor.from_array(ctx, IMAGE).convert_layout("NHWC").flatten().download()


def operators(ctx, kept):
    x = ti.Conv2dOperator(ctx).forward([kept, ti.Tensor.from_array(ctx, FILTERS)])
    return ti.SoftmaxOperator(ctx).forward([ti.FlattenOperator(ctx).forward([x])]).download()


def custom_operator(ctx, kept):
    return Scale(ctx).forward([kept], factor=2).download()


def kernel(ctx, kept):
    bound = ti.Kernel(ctx, SCALE).bind(x=kept, y=IMAGE, factor=1)
    bound.run(1, factor=2)
    return bound["y"].download()


def distance_table(ctx, kept):
    return ti.DistanceTable(ctx, IMAGE[0, 0]).distances([0, 0])


def engine(ctx, kept):
    layers = [{"type": "relu"}]
    return ti.InferenceEngine(ctx, tune=False).load_model({"version": 1, "layers": layers}).infer(IMAGE)


def benchmark(ctx, kept):
    return ti.Benchmark(ctx).measure(lambda: ti.ReLUOperator(ctx).forward([kept])).result.download()


def profile(ctx, kept):
    with ti.profile(ctx) as prof:
        y = ti.ReLUOperator(ctx).forward([kept])
    prof.table()
    return y.download()


def census(ctx):
    gc.collect()
    in_use = ctx.stats.bytes_in_use
    # Each object of the binding owns a native one.
    types = (type(thing) for thing in gc.get_objects())
    objects = Counter(t.__name__ for t in types if str(t.__module__).startswith(("tinyinfer", "wgpu")))
    return in_use, objects, len(device_of(ctx)._bind_groups)


@pytest.mark.parametrize(
    "cycle", [tensor, operators, custom_operator, kernel, distance_table, engine, benchmark, profile]
)
def test_cycles_leave_nothing_behind(cycle):
    with ti.GPUContext() as ctx:
        kept = ti.Tensor.from_array(ctx, IMAGE)
        at_the_start = ctx.stats.bytes_in_use
        for _ in range(60):  # fills the caches of pipelines, plans, spare buffers and their bind groups
            first = cycle(ctx, kept)
        before = census(ctx)
        for _ in range(CYCLES):
            last = cycle(ctx, kept)
        assert census(ctx) == before
        assert before[0] == at_the_start
        np.testing.assert_array_equal(last, first)


def test_an_operator_keeps_no_scratch_or_uniforms(ctx):
    before = ctx.stats.bytes_in_use
    for batch in (8, 9):  # deep enough to be split, and the second size is symbolic
        ti.DenseOperator(ctx).forward([ti.Tensor.ones(ctx, (batch, 4096)), ti.Tensor.ones(ctx, (8, 4096))])
    assert ctx.stats.bytes_in_use == before


def test_a_context_that_is_dropped_is_freed():
    ctx = ti.GPUContext()
    operators(ctx, ti.Tensor.from_array(ctx, IMAGE))
    device = weakref.ref(device_of(ctx))
    del ctx
    gc.collect()
    assert device() is None


def test_destroying_an_engine_releases_its_buffers_at_once(ctx):
    before = ctx.stats.bytes_in_use
    with ti.InferenceEngine(ctx).load_model({"version": 1, "layers": [{"type": "relu"}]}) as engine:
        engine.infer(IMAGE)
    assert device_of(ctx)._allocator.bytes_in_use <= before  # `stats` would itself release what was dropped
