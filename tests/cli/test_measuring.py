"""bench's comparisons and profile, as a user calls them."""

import csv
import io
import json
import re
import sys
from pathlib import Path

import pytest
from onnx import numpy_helper

import tinyinfer as ti
from tests.onnx_models import classifier, floats, parse, saved
from tinyinfer.measurement.latency import latency_of
from tinyinfer.measurement.timing import histogram

BENCH = ("bench", "classifier.onnx", "--shape", "4x16", "--runs", 9)
CPU, JSON, CSV = ("--device", "cpu"), ("--format", "json"), ("--format", "csv")


@pytest.fixture(autouse=True)
def model(tmp_path):
    saved(classifier(), tmp_path / "classifier.onnx")


@pytest.fixture
def baseline(cli):
    """Writes a real report with some fields changed, and gives the options that name it."""
    report = cli(*BENCH, *CPU, *JSON).json

    def write(encoding="utf-8", **changes):
        Path("base.json").write_text(json.dumps(report | changes, indent=2), encoding, newline="\r\n")
        return (*BENCH, *CPU, "--baseline", "base.json")

    return write


def test_throughput_memory_gpu_time_and_a_histogram(cli):
    result = cli(*BENCH, *JSON)
    report = result.json
    assert report["items_per_second"] == pytest.approx(4 * 1000 / report["mean_ms"])
    assert report["gpu_peak_bytes"] > 4 * (16 * 32 + 32 * 10) and report["gpu_median_ms"] is not None
    assert sum(row["runs"] for row in report["histogram"]) == 9
    assert "Warning: 9 runs are too few" in result.err
    assert re.search(r"GPU median .*From ms .* #+\n.*Throughput: .*GPU memory: ", cli(*BENCH).out, re.S)
    on_numpy = cli(*BENCH, *CPU, *JSON).json
    assert on_numpy["gpu_peak_bytes"] is on_numpy["gpu_median_ms"] is None


@pytest.mark.parametrize(
    ("samples", "counts"), [([2.0], [1]), ([2.0] * 3, [3]), ([*range(20), 900], [5, 4, 5, 4, 2, *[0] * 5, 1])]
)
def test_an_outlier_gets_a_bin_of_its_own(samples, counts):
    assert [row["runs"] for row in histogram(latency_of(samples))] == counts


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_slower_baseline_passes_as_any_shell_saves_it(cli, baseline, encoding):
    result = cli(*baseline(encoding, median_ms=1e9, device="another"), *JSON)
    assert result.status == 0 and "the baseline's device was another" in result.err
    assert result.json["change_percent"] == pytest.approx(100 * (result.json["median_ms"] / 1e9 - 1))


def test_a_regression_exits_with_1_after_the_report(cli, baseline):
    result = cli(*baseline(median_ms=1e-9), "--max-regression", "7.5%")
    assert result.status == 1 and "Baseline:" in result.out
    assert re.search(r"Error: the median is [\d.]+% above the baseline's, and 7.5% is allowed", result.err)
    assert cli(*baseline(median_ms=1e-9), "--max-regression", "9" * 20).status == 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "has version 2"),
        ({"median_ms": 0}, "median_ms"),
        ({"median_ms": float("nan")}, "median_ms"),
        ({"inputs": [{"name": "x", "dtype": "float32", "shape": [8, 16]}]}, "timed on x float32[8, 16]"),
    ],
)
def test_a_baseline_that_does_not_fit(cli, baseline, changes, message):
    result = cli(*baseline(**changes))
    assert (result.status, result.out) == (1, "") and message in result.err


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "cannot read"), ("", "is empty"), ("a,b", "--format json"), ("[]", "not a")],
)
def test_a_file_that_is_no_baseline(cli, content, message):
    if content is not None:
        Path("base.json").write_text(content)
    result = cli(*BENCH, "--baseline", "base.json")
    assert result.status == 1 and message in result.err and "base.json" in result.err


@pytest.mark.parametrize("limit", ["0.05", "-5%", "five", "nan"])
def test_a_limit_that_is_no_percentage(cli, limit):
    assert cli(*BENCH, "--baseline", "base.json", f"--max-regression={limit}").status == 2


def test_a_limit_needs_a_baseline(cli):
    result = cli(*BENCH, "--max-regression", "5%")
    assert result.status == 2 and "--baseline" in result.err


def test_against_onnxruntime(cli, monkeypatch):
    (row,) = csv.DictReader(io.StringIO(cli(*BENCH, "--against", "onnxruntime", *CSV).out))
    assert row["against"].startswith("ONNX Runtime") and float(row["output_difference"]) < 1e-6
    assert float(row["speedup"]) == pytest.approx(float(row["against_median_ms"]) / float(row["median_ms"]))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    result = cli(*BENCH, "--against", "onnxruntime")
    assert result.status == 1 and "pip install onnxruntime" in result.err


def test_against_onnxruntime_on_a_url_with_weights_in_another_file(cli, serve):
    branching = parse(
        """(float[4] x) => (float[4] y) {
            shifted = Add(x, outer)
            yes = Constant <value = bool {1}> ()
            y = If(yes) <
                then_branch = a () => (float[4] t) { t = Mul(shifted, inner) },
                else_branch = b () => (float[4] e) { e = Neg(shifted) }>
        }""",
        outer=floats(4),
    )
    branching.graph.node[2].attribute[0].g.initializer.append(numpy_helper.from_array(floats(4), "inner"))
    Path("site").mkdir()
    saved(branching, Path("site", "m.onnx"), save_as_external_data=True, size_threshold=0)
    for source in (serve("site") + "/m.onnx", "site/m.onnx"):
        report = cli("bench", source, "--runs", 3, "--against", "onnxruntime", *CPU, *JSON).json
        assert report["output_difference"] < 1e-6


@pytest.mark.parametrize("command", [("inspect",), ("bench", "--runs", 1), ("profile", "--logdir", "logs")])
def test_commands_take_a_layer_list(cli, command):
    layers = [{"type": "dense", "name": "=head", "weight": [[1, 2]]}]
    Path("net.json").write_text(json.dumps({"version": 1, "input": {"shape": [3, 2]}, "layers": layers}))
    result = cli(command[0], "net.json", *command[1:], *CSV)
    assert result.status == 0 and result.out and ",=head" not in result.out


def test_profile_writes_a_trace_and_prints_the_slowest_kernels(cli):
    arguments = ("profile", "classifier.onnx", "--shape", "4x16", "--logdir", "logs/a", "--steps", 2)
    report = cli(*arguments, *JSON).json
    trace, totals = ti.traces.load(report["trace"]), [row["total_us"] for row in report["kernels"]]
    assert Path(report["trace"]).parent == Path("logs/a") and len(trace.step_times()) == 2
    assert {row["calls"] for row in report["kernels"]} == {2} and totals == sorted(totals, reverse=True)
    assert sum(totals) == pytest.approx(sum(row.total_us for row in trace.kernels()))
    result = cli(*arguments, "--top", 1)
    assert re.fullmatch(r"Kernel .*\n.* 2 .*%.*\n\nDevice: .*\nA step: \d+ dispatches.*\n", result.out)
    assert "Wrote logs" in result.err
