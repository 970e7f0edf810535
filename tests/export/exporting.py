"""Models for the export's tests, and a short way to export one."""

from importlib import resources

import numpy as np

from tests.onnx_models import VOCABULARY, floats, parse
from tinyinfer.compiler import CompileOptions
from tinyinfer.export import freeze, write_folder
from tinyinfer.frontend import read_model

DIGITS = str(resources.files("tinyinfer") / "demo" / "digits.onnx")
AWKWARD_NAMES = ['</script><img src=x onerror="window.broken=1">', "*/ `${x}` \\ '\n\u2028é", "__proto__"]


def export(model, folder, shapes=None, name="model.onnx", given=None, **options):
    """Returns the manifest."""
    return write_folder(
        freeze(read_model(model), given or {}, shapes or {}, CompileOptions(**options)), name, folder
    )


def awkwardly_named():
    """Its input, its two outputs and its nodes have names that mean something in HTML or JavaScript."""
    model = parse(
        "(float[2, 8] x) => (float[2, 8] y, float[2, 8] z) { y = Mul(x, w) z = Relu(y) }", w=floats(8)
    )
    names = dict(zip("xyz", AWKWARD_NAMES, strict=True))
    for value in (*model.graph.input, *model.graph.output):
        value.name = names[value.name]
    for node, name in zip(model.graph.node, AWKWARD_NAMES, strict=False):
        node.name = name
        for values in (node.input, node.output):
            values[:] = [names.get(value, value) for value in values]
    return model


def reshaped_by_an_input():
    """The input `shape` decides a shape, and a kernel reads it too."""
    model = parse(
        """(float[6] x, int64[2] shape, int64[2] n) => (float[a, b] y, int64[2] total) {
            y = Reshape(x, shape)
            total = Add(shape, n)
        }"""
    )
    model.graph.node[0].name = "fold"
    return model


def partly_indices():
    """Only the columns 3 and 1 of `x` index the table."""
    return parse(
        """(int32[2, 4] x) => (float[2, 2, 3] y) {
            ids = Slice(x, start, end, axis, step)
            y = Gather(table, ids)
        }""",
        table=floats(5, 3),
        **{name: np.array([value]) for name, value in {"start": 3, "end": 0, "axis": 1, "step": -2}.items()},
    )


def lookup():
    """A few kernels and two weights. A software adapter takes seconds to compile a matmul, so it has none."""
    return parse(
        """(int64[1, n] ids, float[1, n, 1] x) => (float[1, n, 16] shares, float[1, 1, 16] peak) {
            rows = Gather(table, ids)
            scaled = Mul(rows, x)
            shifted = Add(scaled, bias)
            shares = Softmax(shifted)
            peak = ReduceMax(shares, second_axis)
        }""",
        table=floats(VOCABULARY, 16),
        bias=floats(16),
        second_axis=[1],
    )
