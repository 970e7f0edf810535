"""Finding traces, loading them on demand, and the memory budget."""

import gc
import os
import pickle
import shutil
import sys
import threading
import weakref
from pathlib import Path

import fsspec
import pytest

from tests.traces.build import as_json, op, recorded
from tests.viewer.client import Api
from tests.viewer.logs import write_run
from tinyinfer import traces
from tinyinfer.viewer import catalog, trace_cache
from tinyinfer.viewer.trace_cache import TraceCache


@pytest.fixture(autouse=True)
def scan_each_time(monkeypatch):
    monkeypatch.setattr(catalog, "_SECONDS_BETWEEN_SCANS", 0)
    monkeypatch.setattr(catalog, "_REST_PER_SCAN_SECOND", 0)


@pytest.fixture
def loads(monkeypatch):
    """The run of each load so far."""
    runs, load = [], traces.load

    def counted(file, **options):
        runs.append(Path(file.location).parent.name)
        return load(file, **options)

    monkeypatch.setattr(traces, "load", counted)
    return runs


def listed(api):
    api.context.catalog.current(timeout=None)
    return [(one["run"], one["worker"], one["span"]) for one in api.get("runs")["traces"]]


def operator_names(api, run, **query):
    return [row["name"] for row in api.get("operators", run, **query)]


def test_new_and_changed_traces_appear_and_load_only_when_opened(tmp_path, loads):
    api = Api(tmp_path)
    assert listed(api) == []
    write_run(tmp_path, "a/b", op("first", 0, 1))
    write_run(tmp_path, "c", op("first", 0, 1), worker="node_7.123")
    assert (listed(api), loads) == ([("a/b", "host_1", "default"), ("c", "node_7", "1")], [])
    assert operator_names(api, "a/b") == operator_names(api, "a/b") == ["first"]

    write_run(tmp_path, "a/b", op("the second", 0, 1))
    listed(api)
    assert (operator_names(api, "a/b"), loads) == (["the second"], ["b", "b"])


def test_a_remote_folder_is_served_like_a_local_one(monkeypatch):
    store = fsspec.filesystem("memory")
    monkeypatch.setattr(fsspec, "url_to_fs", lambda url, **options: (store, url.removeprefix("s3:/")))
    store.pipe("/viewer-bucket/run/host_1.pt.trace.json", as_json(op("far", 0, 1)))
    try:
        assert operator_names(Api("s3://viewer-bucket"), "run") == ["far"]
    finally:
        store.rm("/viewer-bucket", recursive=True)


def test_a_folder_that_cannot_be_read_says_why(tmp_path):
    api = Api(tmp_path / "absent")
    assert listed(api) == [] and "No such file" in api.get("runs")["errors"][0]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_unicode_can_be_opened(tmp_path):
    write_run(tmp_path, os.fsdecode(b"caf\xe9"), op("f", 0, 1))
    api = Api(tmp_path)
    assert operator_names(api, listed(api)[0][0]) == ["f"]


def test_a_load_reports_its_progress_and_happens_once(tmp_path, monkeypatch, loads):
    halfway, may_finish, load = threading.Event(), threading.Event(), traces.load

    def held_up(file, progress, **options):
        progress(0.5)
        halfway.set()
        may_finish.wait()
        return load(file, **options)

    monkeypatch.setattr(traces, "load", held_up)
    write_run(tmp_path, "a", op("f", 0, 1))
    api = Api(tmp_path, TraceCache(1 << 30, timeout=0.01))
    assert api.once("summary", "a").status_code == 202
    halfway.wait()
    assert api.once("operators", "a").json == {"progress": 0.45}
    may_finish.set()
    assert (operator_names(api, "a"), loads) == (["f"], ["a"])


def test_a_load_that_nobody_waits_for_gives_way(tmp_path, monkeypatch):
    load, is_over = traces.load, threading.Event()

    def endless_unless_wanted(file, progress, **options):
        while Path(file.location).parent.name != "wanted" and not is_over.wait(0.01):
            progress(0.1)
        return load(file, **options)

    monkeypatch.setattr(traces, "load", endless_unless_wanted)
    monkeypatch.setattr(trace_cache, "_SECONDS_AWAITED", 0.2)
    for run in ("a", "b", "wanted"):
        write_run(tmp_path, run, op(run, 0, 1))
    api = Api(tmp_path, TraceCache(1 << 30, timeout=0.01))
    try:
        assert [api.once("summary", run).status_code for run in "ab"] == [202, 202]
        assert operator_names(api, "wanted") == ["wanted"]
    finally:
        is_over.set()


def test_a_budget_of_nothing_keeps_only_the_trace_in_use(tmp_path, loads):
    api = Api(tmp_path, TraceCache(0))
    for run in "ab":
        write_run(tmp_path, run, op("f", 0, 1))
    for run in "aaba":
        api.get("tracks", run)
    assert loads == ["a", "b", "a"]


def test_a_failure_names_its_cause_and_spares_the_other_workers(tmp_path):
    write_run(tmp_path, "a", op("f", 0, 1), worker="good")
    (tmp_path / "a/host_1.pt.trace.json").write_text("<html>")
    api = Api(tmp_path)
    cause = api.error(422, "overview", "a")
    assert "host_1.pt.trace.json" in cause and "JSON" in cause
    found = api.get("distributed", "a")
    assert ([worker["name"] for worker in found["workers"]], found["errors"]) == (["good"], [cause])


def test_the_least_recently_used_trace_goes_when_the_budget_is_spent(tmp_path, loads):
    for run in "abc":
        write_run(tmp_path, run, [op("f", at, at + 1) for at in range(5000)])
    one = Api(tmp_path)
    one.get("tracks", "a")
    (loaded,) = one.context.cache.get(list(one.context.catalog.workers("a", "default").values()))
    loads.clear()

    api = Api(tmp_path, TraceCache(int(2.5 * loaded.size)))
    for run in "abacab":
        api.get("tracks", run)
    assert loads == ["a", "b", "c", "b"]


def test_a_diffs_traces_stay_together_over_the_budget_and_workers_come_in_turn(tmp_path, loads, monkeypatch):
    monkeypatch.setenv("TINYINFER_VIEWER_BYTES", "1")
    for rank in range(5):
        write_run(tmp_path, "a", op("f", 0, 1), worker=f"rank{rank}")
    api, alive, counts, load = Api(tmp_path), weakref.WeakSet(), [], traces.load

    def watched(file, **options):
        gc.collect()
        counts.append(len(alive))
        alive.add(trace := load(file, **options))
        return trace

    monkeypatch.setattr(traces, "load", watched)
    for _ in range(2):
        assert (len(api.get("distributed", "a")["workers"]), len(loads)) == (5, 5)
    assert max(counts) <= 2
    for _ in range(2):
        api.get("diff", "a", worker="rank0", other_run="a", other_worker="rank1", other_span="default")
    assert len(loads) == 7


def test_of_pickles_only_snapshots_are_listed_and_none_runs_code(tmp_path):
    contents = {"results.pkl": {"loss": 1}, "a.pickle": {"segments": []}, "b.pickle": {"segments": Path()}}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(pickle.dumps(content))
    api = Api(tmp_path)
    assert listed(api) == []
    assert [one["worker"] for one in api.get("runs")["snapshots"]] == ["a.pickle", "b.pickle"]
    assert api.get("snapshot", tmp_path.name, worker="a.pickle")["summary"]["peak_bytes"] == 0
    assert "holds only plain data" in api.error(422, "snapshot", tmp_path.name, worker="b.pickle")
    assert listed(alone := Api(tmp_path / "a.pickle")) == [] and len(alone.get("runs")["snapshots"]) == 1


def test_replayed_graphs_get_their_operators_from_a_capture_in_the_run(tmp_path):
    for place, name in {"alone/host_1": "replay", "both/host_1": "replay", "both/capture": "capture"}.items():
        (tmp_path / place).parent.mkdir(exist_ok=True)
        shutil.copy(recorded(f"graph_{name}"), tmp_path / f"{place}.pt.trace.json.gz")
    api = Api(tmp_path)
    alone, both = (api.get("summary", run)["percent_without_operator"] for run in ("alone", "both"))
    assert alone > 90 and both < 1

    assert [api.get("contents", run)["needs_capture"] for run in ("alone", "both")] == [True, False]
    for capture in ("both", "both/capture.pt.trace.json.gz"):
        assert api.get("summary", "alone", capture=capture)["percent_without_operator"] == both
    assert "no run or trace" in api.error(404, "summary", "alone", capture=str(tmp_path / "both"))
