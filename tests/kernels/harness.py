"""Runs IR graphs on the GPU, and compares them with their NumPy meaning.

To test a kernel, write a function from input nodes to a result, and pass it to `check` with some arrays.
"""

import hypothesis
import numpy as np
from hypothesis import strategies as st

from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.gpu import Program, device_of
from tinyinfer.gpu.turns import turn_table
from tinyinfer.ir import ops
from tinyinfer.ir.dims import SizeScope
from tinyinfer.ir.evaluate import evaluate, value_of
from tinyinfer.ir.graph import Graph, apply
from tinyinfer.ir.types import TensorType

POISON = 0xFF  # NaN as a float of either width
TOLERANCES = {False: 2e-5, True: 3e-3}  # of the largest expected magnitude, by `half`


def random(*shape, dtype=np.float32, seed=0):
    values = np.random.default_rng([seed, *shape]).standard_normal(shape)
    return np.asarray(values if np.dtype(dtype).kind == "f" else values * 40).astype(dtype)


def graph_of(function, arrays, open_sizes=()):
    """The graph, and the values of its symbolic sizes: each axis whose length is in `open_sizes` is one."""
    scope = SizeScope()
    symbols = {size: scope.size(f"s{size}", size, at_least=2) for size in open_sizes if size > 1}
    inputs = {
        f"x{n}": apply(ops.Input(f"x{n}", TensorType(a.dtype, tuple(symbols.get(d, d) for d in a.shape))))
        for n, a in enumerate(arrays)
    }
    results = function(*inputs.values())
    outputs = dict(enumerate(results if isinstance(results, tuple) else [results]))
    return Graph(inputs, {f"y{n}": node for n, node in outputs.items()}), {f"s{n}": n for n in symbols}


def meaning(graph, arrays):
    return evaluate(list(graph.outputs.values()), dict(zip(graph.inputs.values(), arrays, strict=True)))


def run(ctx, executable, arrays, sizes):
    """Every buffer starts as poison, and has some to spare, which must survive in the outputs'."""
    plan = executable.plan
    with device_of(ctx) as device:
        weights = {key: device.store(value_of(recipe)) for key, recipe in executable.weights.items()}
        program = Program(device, plan, weights)
        extents = program.extents(sizes)
        program.resize(extents)
        buffers = {
            n: weights.get(buffer.name) or device.store(np.full(size + 64 - size % 4, POISON, np.uint8))
            for n, (buffer, size) in enumerate(zip(plan.buffers, extents.buffer_bytes, strict=True))
        }
        for name, port in plan.inputs.items():
            device.transfers.write(buffers[port.buffer], arrays[int(name[1:])])
        for n in (n for n, buffer in enumerate(plan.buffers) if buffer.role == "turns"):
            device.transfers.write(buffers[n], turn_table(buffers[n].size))
        launches = program.launches(extents, buffers)
        launches = extents.order.launches(launches, slice(None)) if extents.order else launches
        device.submit(device.driver.encode(launches))
        results = []
        for port, shape, size in zip(
            plan.outputs.values(), extents.output_shapes, extents.output_bytes, strict=False
        ):
            (data,) = device.download([(buffers[port.buffer], size + 32)])
            assert (data[size:] == POISON).all(), "a kernel wrote past the end of its result"
            results.append(data[:size].view(port.dtype).reshape(shape))
    return results


def assert_close(actual, expected, tolerance, note=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), note
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, note)
        return
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=1e-30))
    tolerance = max(tolerance, 2 * float(np.finfo(expected.dtype).eps))
    np.testing.assert_allclose(
        actual.astype(float), expected.astype(float), 0, tolerance * scale, err_msg=note
    )


def check(ctx, function, *arrays, variant=None, half=False, open_sizes=()):
    """Returns the plan. `variant` is one that the site offers, its name, or a function that picks one."""
    graph, sizes = graph_of(function, arrays, open_sizes)
    picked = []

    def choose(site, variants):
        picked.append(str(variant(variants) if callable(variant) else variant or variants[0]))
        return list(map(str, variants)).index(picked[-1])

    executable = compile_graph(graph, CompileOptions(device_of(ctx).target, half, choose=choose))
    for actual, expected in zip(run(ctx, executable, arrays, sizes), meaning(graph, arrays), strict=True):
        assert_close(actual, expected, TOLERANCES[half], f"with {', '.join(picked)}")
    return executable.plan


def offered(ctx, function, *arrays, half=False):
    """The variants of the graph's first site."""
    lists = []
    compile_graph(
        graph_of(function, arrays)[0],
        CompileOptions(device_of(ctx).target, half, choose=lambda _, v: lists.append(v) or 0),
    )
    return lists[0]


def examples(ctx, count, half=False):
    """Dawn is slow to test. What wgpu has tried on many shapes, it need only compile and run on one."""
    return 1 if ctx.info.library == "dawn" and not half else count


def for_examples(count, strategy, name=""):
    """Calls the decorated function on `count` seeded examples. Each costs a compile, so none is shrunk."""

    def call(function):
        limits = hypothesis.settings(max_examples=count, phases=[hypothesis.Phase.generate])
        hypothesis.seed(name)(limits(hypothesis.given(strategy)(lambda drawn: function(drawn))))()

    return call


def off_tile(tile, max_tiles=2):
    """Lengths that end inside a tile: in whole octets, whole quads or neither, which load differently."""
    ends = st.sampled_from([8, 4, 1]).flatmap(
        lambda unit: st.integers(1, max(tile // unit - 1, 1)).map(unit.__mul__)
    )
    return st.builds(
        lambda whole, end: (max_tiles - 1 - whole) * tile + end, st.integers(0, max_tiles - 1), ends
    )
