"""How load and plan time grow with a model's size, and how memory behaves over many runs of changing shapes.

Prints Markdown. It needs no fast GPU. Host memory is read from /proc, so it runs on Linux only.
"""

import time
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import tinyinfer as ti
from tinyinfer.compiler import CompileOptions, compile_graph
from tinyinfer.frontend import read_model
from tinyinfer.runtime import Specializer

WIDTH = 32
NODES_IN_A_LAYER = 5


def residual_layers(count: int) -> onnx.ModelProto:
    layer = """
        a{0} = MatMul(x{0}, w{0}) b{0} = Add(a{0}, bias) c{0} = Relu(b{0})
        d{0} = Add(c{0}, x{0}) x{1} = Softmax(d{0})"""
    nodes, tensor = " ".join(layer.format(n, n + 1) for n in range(count)), f"float[b, n, {WIDTH}]"
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 18]> g ({tensor} x0) => ({tensor} x{count}) {{ {nodes} }}'
    )
    random = np.random.default_rng(0)
    for name, shape in [("bias", WIDTH), *((f"w{n}", (WIDTH, WIDTH)) for n in range(count))]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.random(shape, np.float32), name))
    return model


def load_and_plan() -> None:
    print("| Nodes | Load (s) | Plan (s) |\n|--:|--:|--:|")
    for nodes in (10, 1_000, 10_000):  # the first warms the caches
        data, start = residual_layers(nodes // NODES_IN_A_LAYER).SerializeToString(), time.process_time()
        model = read_model(data)
        loaded = time.process_time()
        graph = Specializer.of(model, symbolic=True).lower({"x0": np.zeros((1, 8, WIDTH), np.float32)}).graph
        compile_graph(graph, CompileOptions())
        if nodes > 10:
            print(f"| {nodes:,} | {loaded - start:.2f} | {time.process_time() - loaded:.2f} |")


def memory_over_runs() -> None:
    print("\n| Runs | Plans | GPU (MB) | Host (MB) |\n|--:|--:|--:|--:|")
    context, random = ti.GPUContext(), np.random.default_rng(0)
    engine = ti.InferenceEngine(context).load_model(residual_layers(2))
    for run, shape in enumerate(random.integers(1, [9, 300], (10_000, 2)), 1):
        engine.infer(np.ones((*shape, WIDTH), np.float32))
        if run in (1_000, 2_500, 5_000, 10_000):
            pages, stats = int(Path("/proc/self/statm").read_text().split()[1]), context.stats
            print(f"| {run:,} | {stats.plans} | {stats.bytes_in_use / 1e6:.1f} | {pages * 4096 / 1e6:.0f} |")


if __name__ == "__main__":
    load_and_plan()
    memory_over_runs()
