"""The harness and its report, on contenders that misbehave on purpose."""

import os
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from benchmarks import measure, schedule
from benchmarks.cases import Case
from benchmarks.contenders import CONTENDERS, Contender, OnnxContender
from benchmarks.models import Workload
from benchmarks.report import Report
from benchmarks.results import Entry, Failure, Findings, Results, StartUp, Timing
from benchmarks.start_up import start_up
from benchmarks.workers import Worker


def network(tokens):
    return np.sqrt(tokens, dtype=np.float32)


class Unreliable(Contender):
    """Right, except that a batch of one kills its process and a batch of two raises."""

    def describe(self):
        return "no device"

    @contextmanager
    def load(self, workload):
        if workload.case.batch == 1:
            os._exit(3)
        if workload.case.batch == 2:
            raise RuntimeError("out of\nmemory")
        yield network


class Stale(Unreliable):
    @contextmanager
    def load(self, workload):
        outputs = {}
        yield lambda x: outputs.setdefault("first", network(x))


class NotANumber(Unreliable):
    @contextmanager
    def load(self, workload):
        yield lambda x: network(x) * np.nan


class Stuck(Unreliable):
    def load(self, workload):
        time.sleep(600)


class Caching(OnnxContender):
    """Adds a line to the model's file for each process, which says whether its cache was empty."""

    describe = Unreliable.describe

    @contextmanager
    def open(self, path):
        if path.name != "tiny.onnx":
            cached = Path(os.environ["TINYINFER_CACHE_DIR"], "cached")
            with path.open("a") as log:
                print(cached.exists(), file=log)
            cached.touch()
        yield network


@pytest.fixture
def workloads(tmp_path):
    workloads = [Workload(Case("minilm", batch), tmp_path) for batch in (1, 2, 3)]
    for workload in workloads:
        np.save(workload.reference_path, network(workload.input))
    return workloads


def compared(monkeypatch, kind, workloads, loading_s=120):
    monkeypatch.setitem(CONTENDERS, "odd", kind)
    monkeypatch.setattr(schedule, "COLD_WARMUP_SECONDS", 0)
    results = schedule.compare(
        {Entry("odd", "fp32"): workloads}, {}, schedule.Timeouts(loading_s, 120), print
    )
    return list({workload: outcome for _, _, workload, outcome in results}.values())


def test_a_crash_loses_only_its_own_case(workloads, monkeypatch):
    died, raised, survived = compared(monkeypatch, Unreliable, workloads)
    assert died == Failure("the process died with exit code 3")
    assert raised == Failure("RuntimeError: out of memory")
    assert survived.error == 0


def test_a_load_that_never_ends_is_given_up():
    worker = Worker(Stuck, "fp32")
    assert worker.start(time.monotonic() + 120) == "no device"
    assert worker.load(None, time.monotonic()) == Failure("no result in the time allowed")


def test_no_load_begins_once_the_time_is_up(workloads, monkeypatch):
    assert (
        compared(monkeypatch, Stuck, workloads, loading_s=0) == [Failure("no time was left to load it")] * 3
    )


@pytest.mark.parametrize("kind", [Stale, NotANumber])
def test_a_wrong_output_is_noticed(workloads, kind):
    contender, results = kind("fp32"), Results()
    with contender.load(workloads[0]) as infer:
        timing = measure.Trial(contender, workloads[0], infer).measure(0)
    results[Entry("ort", "fp32")].timings["minilm-1"] = timing
    assert not Report(results).all_correct


def test_only_a_second_process_finds_a_cache(workloads, monkeypatch):
    monkeypatch.setitem(CONTENDERS, "caching", Caching)
    found = start_up(Entry("caching", "fp32"), workloads[0], 120)
    assert len(found.load_s) == 2 and workloads[0].path.read_text().split() == ["False", "True"]


@pytest.fixture
def results():
    def findings(first, last, last_error=0.0, load_s=None):
        timings = {"minilm-1": Timing(first, 10, 0.0, 0.75), "minilm-32": Timing(last, 10, last_error)}
        return Findings("a device", timings, {"minilm-1": StartUp([1, 1], load_s)} if load_s else {})

    results = Results()
    results[Entry("tinyinfer-wgpu", "fp32")] = findings(1, 2, load_s=[3, 0.5])
    results[Entry("tinyinfer-wgpu", "fp16")] = findings(1, 0.5)
    results[Entry("ort", "fp32")] = findings(2, 16, load_s=[1, 1])
    results[Entry("torch", "fp32")] = findings(3, 1, last_error=None)
    results[Entry("torch", "fp32")].timings["lstm-1"] = Failure("no memory")
    return results


def test_speed_ups_count_only_correct_outputs(results):
    markdown = Report(results).to_markdown()
    assert "batch 1 | 1.00 | 2.00 (2.00x) | 3.00 (3.00x) |" in markdown
    assert "batch 32 | 2.00 | 16.00 (8.00x) | 1.00 (WRONG) |" in markdown
    assert "fp32 | ONNX Runtime WebGPU, fp32 | 4.00x, least 2.00x (2 of 7) |" in markdown
    assert "fp32 | PyTorch eager, fp32 | 3.00x (1 of 7) |" in markdown
    assert "wgpu, fp16 | tinyinfer on wgpu, fp32 | 2.00x, least 1.00x (2 of 7) |" in markdown
    assert "- FAILED: torch fp32 on lstm-1: no memory" in markdown


def test_the_report_has_the_host_s_share_and_the_start_up(results):
    markdown = Report(results).to_markdown()
    assert "batch 1 | 0.25 (0.75) | 0.25 (0.75) |" in markdown
    assert "over that of ONNX Runtime WebGPU | 3.00x | 0.50x | 2.00x | 0.75x |" in markdown


def test_results_are_read_as_they_were_written(results, tmp_path):
    results.write(tmp_path / "results.json")
    assert Results.read(tmp_path / "results.json") == results
