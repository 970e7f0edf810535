"""Times the three costs of a model apart: loading it, its first run, and a warm run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyinfer.engine import InferenceEngine
from tinyinfer.frontend import ModelSource, read_model
from tinyinfer.gpu import device_of
from tinyinfer.inputs.files import read_inputs
from tinyinfer.inputs.samples import Shapes, sample_inputs
from tinyinfer.ir.types import Array
from tinyinfer.measurement.benchmark import Benchmark, Function, interleaved
from tinyinfer.measurement.latency import BenchmarkResult, Latency, Speedup

_HISTOGRAM_BINS = 10


@dataclass(frozen=True)
class Timings:
    load_ms: float
    first_run_ms: float  # compiles the plan and uploads the weights
    warm: BenchmarkResult  # from arrays on the host to arrays on the host
    batch: int
    peak_bytes: int | None  # of GPU memory, the first run included; None on NumPy
    rival: tuple[Latency, Speedup] | None  # its times, and the engine's speed-up over it

    def as_data(self) -> dict[str, Any]:
        warm, statistics = self.warm, ("median", "mean", "std_dev", "min", "max", "p95", "p99")
        return {
            "load_ms": self.load_ms,
            "first_run_ms": self.first_run_ms,
            "runs": warm.runs,
            **{f"{name}_ms": getattr(warm, name) for name in statistics},
            "gpu_median_ms": warm.gpu.median if warm.gpu else None,
            "batch": self.batch,
            "runs_per_second": 1e3 / warm.mean,
            "items_per_second": 1e3 * self.batch / warm.mean,
            "gpu_peak_bytes": self.peak_bytes,
            "histogram": histogram(warm),
            "samples_ms": list(warm.samples),
        }


def inputs_to_time(
    source: ModelSource, files: Iterable[str], shapes: Shapes
) -> tuple[dict[str, Array], tuple[str, ...]]:
    """The inputs in `files` and made-up ones for the rest; and the names of those whose shape is a guess.

    It reads the model, so a later load finds it downloaded.
    """
    model = read_model(source)
    model.require_support()
    sample = sample_inputs(model, read_inputs(files, model.inputs), shapes)
    return sample.with_values(), sample.guessed


def time_model(
    engine: InferenceEngine,
    source: ModelSource,
    feeds: Mapping[str, Array],
    runs: int,
    warmup: int,
    after_each: Callable[[], None] = lambda: None,
    rival: Function | None = None,
) -> Timings:
    context, benchmark = engine.context, Benchmark(engine.context)
    load = benchmark.measure(lambda: engine.load_model(source))
    first = benchmark.measure(lambda: engine.run(feeds))
    candidates = {**({"rival": rival} if rival else {}), "engine": lambda: engine.run(feeds)}
    found = interleaved(device_of(context) if context else None, candidates, runs, warmup, after_each)
    warm = found.results["engine"]
    leading = [array.shape[0] for array in feeds.values() if array.ndim]
    return Timings(
        load.time_ms,
        first.time_ms,
        warm,
        batch=leading[0] if leading else 1,
        peak_bytes=max(first.peak_bytes, warm.peak_bytes) if context else None,
        rival=(found.results["rival"], found.speedups["engine"]) if rival else None,
    )


def histogram(latency: Latency) -> list[dict[str, float]]:
    """Far outliers share a last, wider bin, so that they do not squeeze the other runs into one."""
    low, high = np.percentile(latency.samples, (25, 75))
    top = min(latency.max, high + 3 * (high - low))
    bins = min(_HISTOGRAM_BINS, latency.runs)
    edges = np.unique([*np.linspace(latency.min, top, bins + 1), latency.max]).tolist()
    edges *= 1 if len(edges) > 1 else 2
    counts = np.histogram(latency.samples, edges)[0].tolist()
    return [{"from_ms": a, "to_ms": b, "runs": n} for a, b, n in zip(edges, edges[1:], counts, strict=False)]
