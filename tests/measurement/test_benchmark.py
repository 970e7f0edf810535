"""The clock here is one that the timed functions advance, so nothing depends on how fast the machine is."""

import asyncio
import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import classifier, floats
from tinyinfer.gpu import activity, device_of
from tinyinfer.measurement import benchmark
from tinyinfer.measurement.latency import doubts_about, latency_of, speedup_of

pytestmark = pytest.mark.filterwarnings("ignore:.*too few", "ignore:the times drift")


@pytest.fixture
def taking(monkeypatch):
    """Makes functions whose calls take these milliseconds in turn."""
    spent = []
    monkeypatch.setattr(benchmark, "time", SimpleNamespace(perf_counter=lambda: sum(spent) / 1e3))
    return lambda times: lambda times=iter(times): spent.append(next(times))  # noqa: B008


def noise(count, seed=0):
    return np.random.default_rng(seed).lognormal(0, 0.1, count)


def test_statistics():
    latency = latency_of([4.0, 1.0, 2.0, 3.0, 10.0])
    assert (latency.runs, latency.min, latency.median, latency.mean, latency.max) == (5, 1, 3, 4, 10)
    assert (latency.std_dev, latency.p95, latency.p99) == pytest.approx((12.5**0.5, 8.8, 9.76))
    assert str(latency) == "4.000 ± 3.536 ms, median 3.000, P95 8.800, P99 9.760, 5 runs"
    assert latency_of([2.0]).std_dev == 0


def test_only_the_runs_after_the_warmup_count(ctx, taking):
    result = ti.Benchmark(ctx).run_multiple(taking([9, 8, 1, 2, 3]), runs=3, warmup=2)
    assert result.samples == pytest.approx((1, 2, 3))
    assert result.gpu is None
    assert str(result).startswith("Time:   2.000 ± 1.000 ms, median 2.000, P95 2.900, P99 2.980, 3 runs\n")


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_async_functions_are_awaited_on_one_loop(ctx, taking, in_a_loop):
    work, loops = taking(itertools.repeat(7)), set()

    async def function():
        await asyncio.sleep(0)
        work()
        loops.add(asyncio.get_running_loop())

    async def notebook():
        return ti.Benchmark(ctx).run_multiple(function, 3, 1)

    result = (
        asyncio.run(notebook()) if in_a_loop else ti.Benchmark(ctx).run_multiple(lambda: function(), 3, 1)
    )
    assert result.samples == pytest.approx((7, 7, 7))
    assert len(loops) == 1 and loops.pop().is_closed()


def test_it_waits_after_every_run_and_adds_gpu_time_and_memory(ctx, monkeypatch):
    x, relu, waits = ti.Tensor.ones(ctx, (1, 1 << 16)), ti.ReLUOperator(ctx), []
    ctx.sync()
    driver, before = device_of(ctx).driver, ctx.stats.bytes_in_use
    monkeypatch.setattr(driver, "wait", lambda wait=driver.wait: waits.append(wait()))
    result = ti.Benchmark(ctx).run_multiple(lambda: relu.forward([relu.forward([x])]).shape, runs=4, warmup=1)
    assert (len(waits), result.gpu.runs) == (5, 4)
    assert result.peak_bytes == before + 2 * (4 << 16)
    assert "GPU:" in str(result)


def test_gpu_time_is_scaled_by_the_period(ctx, monkeypatch):
    driver, engine = device_of(ctx).driver, ti.InferenceEngine(ctx).load_model(classifier())
    read = driver.read

    def read_ticks(buffer, ranges, size):
        (data, *others) = read(buffer, ranges, size)
        if buffer is device_of(ctx).stopwatch._page:
            data.view(np.int64)[:] = (1 + np.arange(data.size // 8)) * 1000
        return [data, *others]

    monkeypatch.setattr(driver, "read", read_ticks)
    monkeypatch.setattr(type(driver), "timestamp_period", 40.0)
    engine.infer(floats(3, 16))  # its next run is encoded by now, without timestamps
    assert ti.Benchmark(ctx).measure(lambda: engine.infer(floats(3, 16))).gpu_ms == 0.04


def test_gpu_time_is_absent_without_timestamps(portable_ctx):
    x = ti.Tensor.ones(portable_ctx, 8)
    result = ti.Benchmark(portable_ctx).run_multiple(lambda: ti.ReLUOperator(portable_ctx).forward([x]), 2)
    assert result.gpu is None and "GPU:" not in str(result)


def test_without_a_context_it_watches_one_that_the_call_makes():
    def function():
        with ti.GPUContext() as ctx:
            return ti.ReLUOperator(ctx).forward([ti.Tensor.ones(ctx, (1, 1024))]).download()

    idle, busy = (ti.Benchmark().measure(f) for f in (list, function))
    assert busy.result.sum() == 1024
    assert busy.gpu_ms is not None and idle.gpu_ms is None
    assert busy.peak_bytes - idle.peak_bytes == 2 * 4096  # the output, and the input or the readback


def test_warnings(ctx, taking):
    with pytest.warns(ti.TinyInferWarning, match="49 runs are too few"):
        ti.Benchmark(ctx).run_multiple(taking(noise(49)), 49, 0)
    with pytest.warns(ti.TinyInferWarning, match="the times drift"):
        ti.Benchmark(ctx).run_multiple(taking(noise(60) * np.linspace(1, 2, 60)), 60, 0)
    assert doubts_about(noise(90) * np.repeat([1, 1.5, 1], 30))
    assert not any(doubts_about(noise(50, seed)) for seed in range(100))


def test_compare_takes_turns_and_gives_an_interval(ctx, taking):
    order, slow, fast = [], taking(6 * noise(60, 1)), taking(2 * noise(60, 2))
    candidates = {"slow": lambda: order.append("s") or slow(), "fast": lambda: order.append("f") or fast()}
    comparison = ti.Benchmark(ctx).compare(candidates, runs=60, warmup=0)
    assert "".join(order) == "sffs" * 30
    ratio, low, high = comparison.speedups["fast"]
    assert ratio == comparison.results["slow"].median / comparison.results["fast"].median
    assert 2.7 < low < 3 < high < 3.3
    assert f"Speed-up of fast over slow: {ratio:.2f}x (95% interval" in str(comparison)


def test_the_interval_seldom_finds_a_difference_that_is_not_there():
    speedups = [speedup_of(noise(50, seed), noise(50, seed + 100)) for seed in range(20)]
    assert sum("no clear difference" in str(speedup) for speedup in speedups) >= 18


@pytest.mark.filterwarnings("ignore::tinyinfer.TinyInferWarning")
def test_names_and_counts_may_be_any_integers(ctx):
    comparison = ti.Benchmark(ctx).compare({8: dict, 16: dict}, runs=np.int64(2))
    assert "Speed-up of 16 over 8" in str(comparison)


def test_bad_input_and_failing_functions(ctx):
    bench = ti.Benchmark(ctx)
    with pytest.raises(ti.InputError, match="at least 1"):
        bench.run_multiple(print, 0)
    with pytest.raises(ti.InputError, match="pass a function"):
        bench.measure(3)
    with pytest.raises(ti.InputError, match="two or more"):
        bench.compare({"one": print})
    with pytest.raises(ZeroDivisionError):
        bench.measure(lambda: 1 / 0)
    assert not activity.begin()
