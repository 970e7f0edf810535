import os

import pytest

import tinyinfer as ti
from tests.traces.build import as_json, every_view, op, recorded_text
from tinyinfer import traces
from tinyinfer.traces import cache as column_cache


@pytest.fixture(autouse=True)
def cache_small_traces(monkeypatch):
    monkeypatch.setattr(column_cache, "MIN_CACHED_BYTES", 0)


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "trace.json"
    path.write_bytes(recorded_text("compiled"))
    return path


def was_parsed(path, **options):
    fractions = []
    traces.load(path, progress=fractions.append, warn=False, **options)
    return fractions != [1]


def test_a_cached_trace_has_the_same_views_and_warnings(path):
    path.write_bytes(path.read_bytes()[:-3000])
    first, second = traces.load(path, warn=False), traces.load(path, warn=False)
    assert not was_parsed(path) and was_parsed(path, cache=False)
    assert every_view(second) == every_view(first) and second.metadata == first.metadata
    assert "truncated" in second.warnings[0]


def test_a_changed_file_is_read_again(path):
    for seconds, name in enumerate("ab"):
        path.write_bytes(as_json(op(name, 0, 1)))
        os.utime(path, (seconds, seconds))
        assert traces.load(path).events.names == [name]


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-100], lambda data: data[:9000] + b"\xaa" * 8 + data[9008:]],
)
def test_a_damaged_entry_is_replaced(damage, path, cache):
    traces.load(path)
    (entry,) = cache.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert was_parsed(path) and not was_parsed(path)


def test_another_format_version_is_a_miss(path, monkeypatch):
    traces.load(path)
    monkeypatch.setattr(column_cache, "FORMAT_VERSION", column_cache.FORMAT_VERSION + 1)
    assert was_parsed(path)


def test_the_size_limit_holds_for_cached_traces(path):
    traces.load(path)
    with pytest.raises(ti.TraceError, match="over the limit"):
        traces.load(path, max_bytes=1000)


def test_the_least_recently_used_entries_go(tmp_path, cache, monkeypatch):
    a, b, c = paths = [tmp_path / name for name in "abc"]
    for path in paths:
        path.write_bytes(recorded_text("compiled"))
    assert was_parsed(a) and was_parsed(b)
    for entry in cache.iterdir():
        os.utime(entry, (0, 0))
    monkeypatch.setenv("TINYINFER_TRACE_CACHE_BYTES", str(entry.stat().st_size * 5 // 2))
    assert [was_parsed(path) for path in (a, c, a, c, b)] == [False, True, False, False, True]
    assert len(list(cache.iterdir())) == 2


def test_a_budget_of_zero_writes_nothing(path, cache, monkeypatch):
    monkeypatch.setenv("TINYINFER_TRACE_CACHE_BYTES", "0")
    assert was_parsed(path) and not cache.exists()


def test_a_cache_that_cannot_be_written_only_warns(path, monkeypatch):
    monkeypatch.setenv("TINYINFER_CACHE_DIR", str(path))
    with pytest.warns(ti.TinyInferWarning, match="parsed again next time"):
        assert traces.load(path).kernels()
