"""Times functions that use a GPU. All times are in milliseconds."""

from __future__ import annotations

import inspect
import time
import warnings
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

from tinyinfer.errors import InputError, TinyInferWarning
from tinyinfer.gpu import Device, GPUContext, activity, device_of
from tinyinfer.gpu.device import open_devices
from tinyinfer.gpu.timestamps import Timing, is_timed, read_times
from tinyinfer.ir.types import Array
from tinyinfer.measurement.latency import BenchmarkResult, Comparison, doubts_about, latency_of, speedup_of
from tinyinfer.runtime.verdicts import vet

Function: TypeAlias = Callable[[], object]


@dataclass(frozen=True)
class Measurement:
    time_ms: float  # from the call until the GPU is done
    gpu_ms: float | None  # of the kernels alone; None if there were none, or the device cannot time them
    peak_bytes: int  # of GPU memory
    result: Any  # what the function returned


class Benchmark:
    """Times functions, waiting for the GPU after each call. They take no arguments, and may be async.

    Args:
        ctx: The GPU to wait for and to watch. None is every open context, even one that a call makes.
    """

    def __init__(self, ctx: GPUContext | None = None) -> None:
        self._device = None if ctx is None else device_of(ctx)

    def measure(self, fn: Function) -> Measurement:
        """One call, with no warm-up."""
        with _watching(self._device) as watch:
            run, result = watch.time(fn)
        return Measurement(run.time_ms, _gpu_ms([run])[0], run.peak_bytes, result)

    def run_multiple(self, fn: Function, runs: int = 100, warmup: int = 5) -> BenchmarkResult:
        """Statistics of `runs` calls, after `warmup` untimed ones. Warns of too few runs, and of drift."""
        return interleaved(self._device, {"": fn}, runs, warmup).results[""]

    def compare(self, candidates: Mapping[str, Function], runs: int = 100, warmup: int = 5) -> Comparison:
        """Each candidate's speed-up over the first. They take turns, so that drift affects all alike."""
        if not isinstance(candidates, Mapping) or len(candidates) < 2:
            raise InputError("compare takes a dict of two or more functions by name, the baseline first")
        return interleaved(self._device, candidates, runs, warmup)


def interleaved(
    device: Device | None,
    candidates: Mapping[str, Function],
    runs: int,
    warmup: int,
    after_each: Callable[[], None] = lambda: None,
) -> Comparison:
    if not all(isinstance(count, Integral) for count in (runs, warmup)) or runs < 1 or warmup < 0:
        raise InputError(f"runs must be at least 1 and warmup at least 0, not {runs!r} and {warmup!r}")
    names, timed = list(candidates), {name: list[_Run]() for name in candidates}
    with _watching(device) as watch:
        for round in range(warmup + runs):
            first = round % len(names)  # so that none always comes after the same other
            for name in names[first:] + names[:first]:
                timed[name].append(watch.time(candidates[name])[0])
            after_each()
    results = {name: _summary(each[warmup:]) for name, each in timed.items()}
    doubts = (doubt for result in results.values() for doubt in doubts_about(result.samples))
    for doubt in dict.fromkeys(doubts):
        warnings.warn(doubt, TinyInferWarning, stacklevel=3)
    baseline = results[names[0]].samples
    return Comparison(results, {name: speedup_of(baseline, results[name].samples) for name in names[1:]})


@dataclass
class _Run:
    timings: list[Timing | None]
    peak_bytes: int
    time_ms: float = 0


class _Watch:
    """Listens to the GPU on behalf of the run that is under way."""

    detail: activity.Detail = "submission"

    def __init__(self, device: Device | None, cleanup: ExitStack) -> None:
        self.gpu = device.gpu if device else None
        self._device, self._cleanup = device, cleanup
        self._run = _Run([], 0)
        self._in_use: dict[activity.Gpu | None, int] = {}

    def hear(self, gpu: activity.Gpu | None, event: activity.Event, time: int) -> None:
        if isinstance(event, activity.Submission) and any(n.x and n.y and n.z for n in event.launches):
            self._run.timings.append(event.timing)
        elif isinstance(event, activity.MemoryChange):
            self._in_use[gpu] = event.in_use
            self._run.peak_bytes = max(self._run.peak_bytes, sum(self._in_use.values()))

    def time(self, fn: Function) -> tuple[_Run, Any]:
        if not callable(fn):
            raise InputError(f"pass a function to time, such as `lambda: ...`, not {type(fn).__name__}")
        self._sync()  # so that no earlier work is charged to this run
        self._in_use = {device.gpu: device.stats().bytes_in_use for device in self._devices()}
        run = self._run = _Run([], sum(self._in_use.values()))
        start = time.perf_counter()
        result = fn()
        if inspect.isawaitable(result):
            calling = time.perf_counter() - start
            result, awaiting = self._await(self._finish(result))
            seconds = calling + awaiting  # without the time that the event loop takes to start
        else:
            self._sync()
            seconds = time.perf_counter() - start
        run.time_ms, self._run = seconds * 1e3, _Run([], 0)
        return run, result

    async def _finish(self, pending: Awaitable[Any]) -> tuple[Any, float]:
        start = time.perf_counter()
        result = await pending
        self._sync()
        return result, time.perf_counter() - start

    @cached_property
    def _await(self) -> Callable[[Any], Any]:
        """One event loop for all runs. It has a thread of its own, since a notebook's thread has a loop."""
        import asyncio

        thread, runner = self._cleanup.enter_context(ThreadPoolExecutor(1)), asyncio.Runner()
        self._cleanup.callback(thread.submit, runner.close)
        return lambda coroutine: thread.submit(runner.run, coroutine).result()

    def _devices(self) -> list[Device]:
        return [self._device] if self._device else open_devices()

    def _sync(self) -> None:
        for device in self._devices():
            with device:
                device.sync()


def prepare_measuring(gpu: activity.Gpu | None) -> None:
    """Do now what a first use would, so that the first thing to be timed does not pay for it."""
    for device in open_devices(gpu):
        with device:
            _ = device.stopwatch
        vet(device)


@contextmanager
def _watching(device: Device | None) -> Iterator[_Watch]:
    with ExitStack() as cleanup:
        watch = _Watch(device, cleanup)
        prepare_measuring(watch.gpu)
        activity.listen(watch)
        cleanup.callback(activity.stop_listening, watch)
        yield watch


def _gpu_ms(runs: list[_Run]) -> list[float | None]:
    timings = [timing for run in runs for timing in run.timings]
    if not timings or None in timings:
        return [None] * len(runs)
    times = iter(read_times(list(filter(None, timings))))
    return [_total_ms([next(times) for _ in run.timings]) for run in runs]


def _total_ms(times: list[Array]) -> float | None:
    if not all(is_timed(passes).all() for passes in times):
        return None
    return sum(int((passes[:, 1] - passes[:, 0]).sum()) for passes in times) / 1e6


def _summary(runs: list[_Run]) -> BenchmarkResult:
    on_gpu = [milliseconds for milliseconds in _gpu_ms(runs) if milliseconds is not None]
    return BenchmarkResult(
        **vars(latency_of([run.time_ms for run in runs])),
        gpu=latency_of(on_gpu) if on_gpu else None,
        peak_bytes=max(run.peak_bytes for run in runs),
    )
