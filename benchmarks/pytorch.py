"""`torch.compile(model, backend="tinyinfer")` beside eager PyTorch on the CPU, on models from transformers.

Each model has a process of its own, and empty caches. Prints Markdown, and exits 1 if an output is wrong or
PyTorch ran a part. Needs the `benchmarks` extra. `TINYINFER_BACKEND` chooses between wgpu and Dawn.
"""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

import tinyinfer as ti
from benchmarks.architectures import ARCHITECTURES, build

MAX_ERROR = {"fp32": 1e-4, "fp16": 5e-2}


class Turns(NamedTuple):
    """A few processes compile at a time. Then, when all have, one is timed at a time."""

    built: Any
    compiling: Any
    compiled: Any
    timing: Any


class Row(NamedTuple):
    first_s: float
    eager_ms: float
    compiled_ms: float
    error: float
    warnings: list[str]


def median_ms(call: Callable[[], object], seconds: float = 0.5) -> float:
    """Of the later half of the calls: an idle GPU's clock takes a while to rise."""
    times, end = [], time.perf_counter() + 2 * seconds
    while (start := time.perf_counter()) < end or len(times) < 6:
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[len(times) // 2 :])


def measure(kind: str, precision: str, turns: Turns) -> Row:
    warnings.simplefilter("ignore")
    try:
        (model, inputs), ctx = build(kind), ti.GPUContext()
    finally:
        turns.built.wait()
    compiled = torch.compile(model, backend="tinyinfer", options={"precision": precision, "ctx": ctx})
    try:
        with turns.compiling, torch.no_grad(), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ti.TinyInferWarning)
            start = time.perf_counter()
            compiled(**inputs)
            first_s = time.perf_counter() - start
    finally:
        turns.compiled.wait()
    with turns.timing, torch.no_grad():
        compiled_ms = median_ms(lambda: compiled(**inputs))
        got = tree_leaves(compiled(**inputs))
        eager_ms, want = median_ms(lambda: model(**inputs)), tree_leaves(model(**inputs))
        error = max(float((x - y).norm() / y.norm()) for x, y in zip(got, want, strict=True))
    return Row(first_s, eager_ms, compiled_ms, error, [str(x.message) for x in caught])


def in_empty_folder(*args: Any) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(TINYINFER_CACHE_DIR=folder, __GL_SHADER_DISK_CACHE_PATH=folder)
        return measure(*args)


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.pytorch", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(ARCHITECTURES), default=list(ARCHITECTURES))
    parser.add_argument("--precision", choices=list(MAX_ERROR), default="fp32")
    parser.add_argument("--jobs", type=int, default=4, help="how many compile at a time (default: 4)")
    arguments, spawn = parser.parse_args(), multiprocessing.get_context("spawn")
    count, failed = len(arguments.models), False

    print(f"PyTorch {torch.__version__} on {torch.get_num_threads()} threads\n")
    print("| Model | First call, s | Eager, ms | tinyinfer, ms | Speed-up | Error |")
    print("|---|--:|--:|--:|--:|--:|")
    with spawn.Manager() as manager, ProcessPoolExecutor(count, spawn) as pool:
        turns = Turns(
            manager.Barrier(count), manager.Semaphore(arguments.jobs), manager.Barrier(count), manager.Lock()
        )
        jobs = {
            kind: pool.submit(in_empty_folder, kind, arguments.precision, turns) for kind in arguments.models
        }
        for kind, job in jobs.items():
            if error := job.exception():
                print(f"{kind}: {error!r}", file=sys.stderr)
                failed = True
                continue
            row = job.result()
            print(
                f"| {ARCHITECTURES[kind].title} | {row.first_s:.1f} | {row.eager_ms:.1f} "
                f"| {row.compiled_ms:.2f} | {row.eager_ms / row.compiled_ms:.0f}x "
                f"| {row.error:.0e} |"
            )
            print(*row.warnings, sep="\n", end="\n" * bool(row.warnings), file=sys.stderr)
            failed |= bool(row.warnings) or not row.error <= MAX_ERROR[arguments.precision]
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
