"""A driver whose timestamps are all zero, as Metal's can be, counts as one that has none."""

import gzip
import json

import pytest

import tinyinfer as ti
from tests.drivers import zero_timestamps
from tests.runtime.test_tuning import SOFTMAX, X
from tinyinfer.engine import tune_again
from tinyinfer.errors import DeviceError
from tinyinfer.gpu import device_of
from tinyinfer.gpu.device import Device
from tinyinfer.measurement.profiler import ceilings


@pytest.fixture
def engine(ctx, monkeypatch, tmp_path):
    monkeypatch.setenv("TINYINFER_CACHE_DIR", str(tmp_path / "cache"))
    zero_timestamps(monkeypatch)
    return ti.InferenceEngine(ctx).load_model(SOFTMAX)


def test_a_benchmark_has_no_gpu_time(engine):
    benchmark = ti.Benchmark(engine.context)
    assert benchmark.measure(lambda: engine.infer(X)).gpu_ms is None
    with pytest.warns(ti.TinyInferWarning, match="too few"):
        assert benchmark.run_multiple(lambda: engine.infer(X), runs=2).gpu is None


def test_tuning_goes_by_the_hosts_clock(engine):
    (finding,) = tune_again(engine, {"x": X})
    assert finding.default_us > 0.001  # a time of zero would come out as this nanosecond


def test_a_profile_warns_and_has_no_kernels(engine, tmp_path):
    with ti.profile(engine.context) as prof:
        engine.infer(X)
    with pytest.warns(ti.TinyInferWarning, match="no timestamps for 1 dispatches"):
        table, path = prof.table(), prof.export(tmp_path)
    assert table.endswith("No kernel was timed")
    document = json.loads(gzip.decompress(path.read_bytes()))
    categories = {event.get("cat") for event in document["traceEvents"]}
    assert "cpu_op" in categories and "kernel" not in categories
    assert document["tinyinfer"]["ceilings"] is None


def test_the_probe_of_ceilings_stops_at_its_smallest_size(engine, monkeypatch):
    probes, time_passes = [], Device.time_passes
    monkeypatch.setattr(ceilings, "_measured", {})
    monkeypatch.setattr(Device, "time_passes", lambda *given: probes.append(given) or time_passes(*given))
    with pytest.raises(DeviceError, match="no timestamps"):
        ceilings.ceilings_of(device_of(engine.context).gpu, half=False)
    assert len(probes) == 1
