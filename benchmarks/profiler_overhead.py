"""Measure how true the profiler's kernel times are, and what its hook costs when nothing listens.

Without a model, it exports ResNet-50 at batch 32, which needs the `benchmarks` extra.
"""

import argparse
import statistics
import time
import timeit
from collections.abc import Callable
from contextlib import nullcontext
from unittest import mock

import numpy as np

import tinyinfer as ti
from benchmarks.cases import CASES
from benchmarks.models import prepare
from tinyinfer.gpu import activity
from tinyinfer.measurement.profiler.session import totals_of
from tinyinfer.measurement.timing import inputs_to_time

ROUNDS = 5


def median_ms(work: Callable[[], object], runs: int) -> float:
    """Not by Benchmark, which is itself a listener."""
    return 1e3 * statistics.median(timeit.repeat(work, timer=time.perf_counter, number=1, repeat=runs))


def report_kernel_times(ctx: ti.GPUContext, run: Callable[[], object], runs: int) -> None:
    """Without the profiler, a whole run lies between one pair of timestamps."""
    bench, rounds = ti.Benchmark(ctx), []
    for _ in range(ROUNDS):
        plain_ms = median_ms(run, runs)
        whole_ms = statistics.mean(bench.measure(run).gpu_ms for _ in range(runs))
        with ti.profile(ctx) as prof:
            profiled_ms = median_ms(run, runs)
        totals = totals_of(prof)
        rounds.append((whole_ms, sum(row.total_us for row in totals) / runs / 1e3, plain_ms, profiled_ms))
    whole_ms, summed_ms, plain_ms, profiled_ms = np.median(rounds, axis=0)
    print(f"Dispatches in a run:          {sum(row.calls for row in totals) // runs}")
    print(f"GPU time, not profiled:       {whole_ms:.3f} ms")
    print(f"Sum of profiled kernel times: {summed_ms:.3f} ms ({summed_ms / whole_ms - 1:+.1%})")
    print(f"A call, not profiled:         {plain_ms:.3f} ms")
    print(f"A call, profiled:             {profiled_ms:.3f} ms ({profiled_ms / plain_ms - 1:+.1%})")


def report_fixed_cost(ctx: ti.GPUContext) -> None:
    engine = ti.InferenceEngine(ctx).load_model({"version": 1, "layers": [{"type": "relu"}]})
    x, bench = np.ones(1024, np.float32), ti.Benchmark(ctx)
    engine.infer(x)
    hook_ms = 0.0
    for name, arguments in (("begin", ()), ("detail_wanted", (None,))):
        with mock.patch.object(activity, name, wraps=getattr(activity, name)) as spy:
            engine.infer(x)
        names = {"function": getattr(activity, name), "arguments": arguments}
        hook_ms += spy.call_count * min(timeit.repeat("function(*arguments)", globals=names, number=1000))
    for title, context in (("off", nullcontext()), ("on", ti.profile(ctx))):
        with context:
            microseconds = 1e3 * median_ms(lambda: engine.infer(x), 2000)
        print(f"One operator, profiler {title + ':':<6} {microseconds:.1f} us")
    measured = statistics.median(bench.run_multiple(lambda: engine.infer(x), 2000).samples)
    print(f"One operator, by Benchmark:   {1e3 * measured:.1f} us")
    print(f"The hook's calls, when off:   {1e3 * hook_ms:.2f} us")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.profiler_overhead", description=__doc__)
    parser.add_argument("model", nargs="?", help="an ONNX file; its open dimensions are taken to be 1")
    parser.add_argument("--precision", choices=["fp32", "fp16"], default="fp32")
    parser.add_argument("--runs", type=int, default=20, help=f"in each of {ROUNDS} rounds (default: 20)")
    arguments = parser.parse_args()

    model = arguments.model or prepare(CASES["resnet50-32"]).path
    feeds, _ = inputs_to_time(model, (), {})
    ctx = ti.GPUContext()
    engine = ti.InferenceEngine(ctx, arguments.precision).load_model(model)
    engine.run(feeds)
    print(f"{ctx.info}, {ctx.info.library}, {engine.precision}; {model}")
    report_kernel_times(ctx, lambda: engine.run(feeds), arguments.runs)
    report_fixed_cost(ctx)


if __name__ == "__main__":
    main()
