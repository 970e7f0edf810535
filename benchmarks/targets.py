"""Measure the device's ceilings, a call's fixed cost, memory, and each case's floor.

Prints Markdown. Needs the `benchmarks` extra, unless `benchmarks.peers` has already exported the models.
"""

import argparse
import time
import timeit
from pathlib import Path
from statistics import median

import numpy as np
import onnx.parser

import tinyinfer as ti
from benchmarks.cases import TUNED, Precision
from benchmarks.measure import COLD_WARMUP_SECONDS
from benchmarks.models import DEFAULT_FOLDER, INPUT, Workload, prepare_all
from tinyinfer.plan import Plan

SIDE = 4096


def engine_for(
    ctx: ti.GPUContext, nodes: str, precision: Precision = "fp32", **weights: np.ndarray
) -> ti.InferenceEngine:
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 18]> g (float[m, n] x) => (float[m, n] y) {{ {nodes} }}'
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in weights.items()
    )
    return ti.InferenceEngine(ctx, precision, tune=False).load_model(model)


def gpu_seconds(engine: ti.InferenceEngine, x: np.ndarray | ti.Tensor) -> float:
    engine.infer(x)
    warm_at = time.perf_counter() + COLD_WARMUP_SECONDS
    while time.perf_counter() < warm_at:
        engine.infer(x)
        engine.context.sync()
    return ti.Benchmark(engine.context).run_multiple(lambda: engine.infer(x), runs=50).gpu.median / 1e3


def ceilings(ctx: ti.GPUContext, precision: Precision) -> tuple[float, float, float]:
    """FLOPs a second, bytes a second, and the seconds of a dispatch that does nearly nothing."""
    square, small = (
        np.random.default_rng(0).standard_normal((2, SIDE, SIDE), np.float32),
        np.ones((1, 16), np.float32),
    )
    x, tall = ti.Tensor.from_array(ctx, square[0]), ti.Tensor.from_array(ctx, square.reshape(-1, SIDE))
    flops = 2 * SIDE**3 / gpu_seconds(engine_for(ctx, "y = MatMul(x, w)", precision, w=square[1] / 64), x)
    bandwidth = 2 * square.nbytes / gpu_seconds(engine_for(ctx, "y = Relu(x)"), tall)
    chain = " ".join(
        ["t0 = Softmax(x)", *(f"t{n + 1} = Softmax(t{n})" for n in range(98)), "y = Softmax(t98)"]
    )
    dispatch = gpu_seconds(engine_for(ctx, chain), small) / 100
    one_operator = engine_for(ctx, "y = Relu(x)")
    call = median(timeit.repeat(lambda: one_operator.infer(small), number=1, repeat=2000))
    print(f"- MatMul {SIDE}³, with its input's conversion if there is one: {flops / 1e12:.1f} TFLOP/s")
    print(f"- Relu: {bandwidth / 1e9:,.0f} GB/s; a tiny dispatch: {dispatch * 1e6:.1f} µs")
    print(f"- A call of a one-operator model: {call * 1e6:.0f} µs")
    return flops, bandwidth, dispatch


def largest_live_set(plan: Plan) -> int:
    """Bytes, counting the input for as long as it is read. Each write begins a new value in its buffer."""
    sizes = {n: max(buffer.sizes) for n, buffer in enumerate(plan.buffers) if buffer.role != "scratch"}
    written = []
    for dispatch in plan.dispatches:
        sizes[dispatch.buffers[0]] = dispatch.bytes - sum(sizes[n] for n in dispatch.buffers[1:])
        written.append(dict(sizes))
    live, largest = set(), 0
    for dispatch, sizes in zip(reversed(plan.dispatches), reversed(written), strict=True):
        live |= {n for n in dispatch.buffers if plan.buffers[n].role != "weight"}
        largest = max(largest, sum(sizes[n] for n in live))
        live.remove(dispatch.buffers[0])
    return largest


def floors(
    workloads: list[Workload], precision: Precision, flops: float, bandwidth: float, dispatch: float
) -> None:
    print("\n| Case | Dispatches | GPU ms | Floor ms | Ratio | Weights MB | Other MB | Largest live set MB |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for workload in workloads:
        with ti.GPUContext() as ctx:
            engine = ti.InferenceEngine(ctx, precision, tune=False).load_model(workload.path)
            engine.infer(workload.input)
            # An array's batch may be cut for its upload. The times and the live set are of the whole batch.
            peak, x = ctx.stats.peak_bytes, ti.Tensor.from_array(ctx, workload.input)
            seconds = gpu_seconds(engine, x)
            plan = engine._current().runner.plan_for({INPUT: x}).loaded.program.plan
        floor = sum(max(d.flops / flops, d.bytes / bandwidth, dispatch) for d in plan.dispatches)
        weights = sum(max(buffer.sizes) for buffer in plan.buffers if buffer.role == "weight")
        memory = " | ".join(f"{size / 1e6:.1f}" for size in (weights, peak - weights, largest_live_set(plan)))
        times = f"{seconds * 1e3:.2f} | {floor * 1e3:.2f} | {seconds / floor:.1f}"
        print(f"| {workload.case.title} | {len(plan.dispatches)} | {times} | {memory} |")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.targets", description=__doc__)
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    parser.add_argument(
        "--models", type=Path, default=DEFAULT_FOLDER, metavar="DIR", help="where exported models are kept"
    )
    arguments = parser.parse_args()
    workloads = prepare_all(TUNED, arguments.models, "fp32")
    with ti.GPUContext() as ctx:
        print(f"{ctx.info}, {ctx.info.library}, {arguments.precision}\n")
        limits = ceilings(ctx, arguments.precision)
    floors(workloads, arguments.precision, *limits)


if __name__ == "__main__":
    main()
