"""The exported `index.html`."""

import numpy as np
import pytest

import tinyinfer as ti
from tests.export.exporting import AWKWARD_NAMES, awkwardly_named, export, lookup
from tests.onnx_models import identity
from tinyinfer.measurement.latency import latency_of

pytestmark = pytest.mark.full

WITHOUT_TIMESTAMPS = "GPUSupportedFeatures.prototype.has = () => false"


@pytest.fixture
def visit(page, site, tmp_path):
    """Exports a model and opens its page. Returns the manifest."""

    def open_page(model, runs, shapes=None, **options):
        manifest = export(model, tmp_path / "out", shapes, **options)
        page.goto(f"{site}/out/?runs={runs}")
        return manifest

    return open_page


def wait_for_status(page, text):
    page.get_by_role("status").filter(has_text=text).wait_for()


def table(page, name):
    titles, *rows = page.locator(f"#{name} tr").evaluate_all(
        "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    )
    return [dict(zip(titles, row, strict=True)) for row in rows]


def run_counts(page):
    return table(page, "latency")[-1]


def downloaded_trace(page, folder):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download trace").click()
    download.value.save_as(folder / "logs" / download.value.suggested_filename)
    return ti.traces.load(folder / "logs", cache=False)


def test_the_statistics_are_those_of_the_measures_that_devtools_shows(page, visit):
    visit(lookup(), runs=20)
    wait_for_status(page, "Finished 20 runs")
    measures = page.evaluate(
        "performance.getEntriesByName('inference').map((m) => [m.detail.phase, m.duration])"
    )
    for mark in ("inference:start", "inference:end"):
        assert page.evaluate("(name) => performance.getEntriesByName(name, 'mark').length", mark) == len(
            measures
        )

    latency = latency_of([duration for phase, duration in measures if phase == "timed"])
    shown = {row["Figure"]: row["Whole run"].removesuffix(" ms") for row in table(page, "latency")}
    for title, text in shown.items():
        expected = getattr(latency, "std_dev" if title == "Deviation" else title.lower())
        assert float(text.replace(",", "")) == pytest.approx(expected, abs=0.00501)  # it has two decimals
    assert {"Mean", "Median", "Deviation", "P95", "P99"} <= shown.keys()
    assert int(run_counts(page)["Kernels"]) == sum(phase == "profile" for phase, _ in measures)
    assert [row["Name"] for row in table(page, "tensors")] == ["ids", "x", "shares", "peak"]


def test_the_trace_has_each_kernel_under_its_run(page, visit, tmp_path):
    manifest = visit(lookup(), 1, {"ids": (1, 8)})
    wait_for_status(page, "Finished")
    trace, steps = downloaded_trace(page, tmp_path), int(run_counts(page)["Kernels"])
    (operator,), kernels = trace.operators(), trace.kernels("launch")

    assert not trace.warnings and trace.metadata.shaders == manifest["shaders"]
    assert (operator.name, operator.calls, len(trace.overview().steps)) == ("model.run", steps, steps)
    assert sum(row.calls for row in kernels) == steps * len(manifest["dispatches"])
    assert {row.name for row in kernels} == {dispatch["kernel"] for dispatch in manifest["dispatches"]}
    np.testing.assert_allclose(operator.device_total_us, sum(row.total_us for row in kernels))


def test_without_timestamp_queries_it_says_so_and_traces_the_host(page, visit, tmp_path):
    page.add_init_script(WITHOUT_TIMESTAMPS)
    visit(lookup(), runs=2)
    wait_for_status(page, "Finished")
    assert "no timestamp queries" in page.inner_text("#notes") and "Kernels" not in run_counts(page)
    trace = downloaded_trace(page, tmp_path)
    assert [row.name for row in trace.operators()] == ["model.run"] and not trace.kernels()


def test_a_benchmark_can_be_stopped_and_run_again(page, visit):
    visit(lookup(), runs=100_000)
    wait_for_status(page, "Timing run")
    page.get_by_role("button", name="Stop").click()
    wait_for_status(page, "Stopped after")
    page.get_by_role("spinbutton", name="Runs").fill("3")
    page.get_by_role("button", name="Benchmark").click()
    wait_for_status(page, "Finished 3 runs")
    assert run_counts(page)["Whole run"] == "3"


def test_names_stay_text(page, visit):
    visit(awkwardly_named(), runs=1, name=AWKWARD_NAMES[0])
    wait_for_status(page, "Finished")
    assert page.inner_text("h1") == AWKWARD_NAMES[0]
    assert [row["Name"] for row in table(page, "tensors")] == AWKWARD_NAMES
    assert any(row["Nodes"].startswith(AWKWARD_NAMES[0]) for row in table(page, "kernels"))
    assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    ("lack", "message"),
    [
        ("delete Navigator.prototype.gpu", "This browser has no WebGPU"),
        ("Object.defineProperty(window, 'isSecureContext', { value: false })", "HTTPS or from localhost"),
        ("GPU.prototype.requestAdapter = async () => null", "no usable GPU"),
        ("delete window.Float16Array", "needs Float16Array"),
        (
            "Object.defineProperty(GPUSupportedLimits.prototype, 'maxStorageBufferBindingSize', {value: 1})",
            "needs a maxStorageBufferBindingSize of 32",
        ),
    ],
)
def test_a_browser_that_lacks_something_is_told_what(page, visit, lack, message):
    page.add_init_script(lack)
    visit(identity("float16"), runs=1)
    page.get_by_role("alert").wait_for()
    assert message in page.get_by_role("alert").inner_text() and page.locator("#results").is_hidden()


def test_opened_as_a_file_it_says_to_serve_it(page, tmp_path):
    export(lookup(), tmp_path / "out")
    page.goto((tmp_path / "out" / "index.html").as_uri())
    assert "serve the folder over HTTP" in page.get_by_role("status").inner_text()
