import asyncio
import gzip
import json
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinyinfer as ti
from tests.onnx_models import classifier, floats
from tinyinfer.gpu import device_of
from tinyinfer.gpu.driver import MAX_TIMED_PASSES
from tinyinfer.measurement.profiler import annotations
from tinyinfer.measurement.profiler.recording import on_host_clock

NAMES = ["/body/body.0/fc/Gemm", "/body/body.0/act/Relu", "/head/MatMul", "/Softmax"]
DOUBLE = """@group(0) @binding(0) var<storage, read_write> x: array<f32>;
@compute @workgroup_size(2, 3) fn twice(@builtin(workgroup_id) id: vec3u) { x[id.x] = 2.0; }"""


def named_classifier():
    model = classifier()
    for node, name in zip(model.graph.node, NAMES, strict=True):
        node.name = name
    return model


def read(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def of(document, category, phase="X"):
    return [e for e in document["traceEvents"] if e.get("cat") == category and e["ph"] == phase]


def extent(event):
    return (start := round(event["ts"] * 1000)), start + round(event["dur"] * 1000)


def assert_well_formed(document):
    """What Perfetto and Chrome need: known phases, ranges that nest, and flows with two ends."""
    tracks, flows = defaultdict(list), defaultdict(dict)
    for event in document["traceEvents"]:
        assert event["ph"] in "XiMsf" and event["ts"] >= 0 and event["name"]
        assert isinstance(event["pid"], int) and isinstance(event["tid"], int)
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"]].append(extent(event))
        elif event["ph"] in "sf":
            assert flows[event["id"]].setdefault(event["ph"], event) is event
    for ranges in tracks.values():
        ends = []
        for start, end in sorted(ranges, key=lambda pair: (pair[0], -pair[1])):
            ends = [other for other in ends if other > start]
            assert start <= end <= min(ends, default=end)
            ends.append(end)
    launches = {(e["pid"], e["tid"], e["ts"]): e for e in of(document, "webgpu_runtime")}
    assert len(flows) == len(of(document, "kernel"))
    for kernel, flow in zip(of(document, "kernel"), flows.values(), strict=True):
        source, target = ((flow[end]["pid"], flow[end]["tid"], flow[end]["ts"]) for end in "sf")
        assert target == (kernel["pid"], kernel["tid"], kernel["ts"]) and source[2] <= target[2]
        assert launches[source]["args"]["correlation"] == kernel["args"]["correlation"]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """A cold run and two warm ones, exported after their context has gone."""
    with ti.GPUContext() as ctx, ti.profile(ctx) as prof:
        engine = ti.InferenceEngine(ctx).load_model(named_classifier())
        for _ in range(3):
            with ti.span("preprocess"):
                x = floats(3, 16)
            ti.mark("ready")
            engine.infer(x)
            ti.measure("inference", "ready")
            prof.step()
        stats = ctx.stats
    return prof, prof.export(tmp_path_factory.mktemp("logs") / "run"), stats


def test_the_file_is_a_well_formed_trace(recorded):
    _, path, stats = recorded
    assert re.fullmatch(r".+_\d+\.\d+\.pt\.trace\.json\.gz", path.name)
    assert_well_formed(document := read(path))
    assert len(of(document, "kernel")) == stats.dispatches
    assert document["tinyinfer"]["version"] == 1
    assert document["tinyinfer"]["ceilings"].keys() == {"bytes_per_second", "flops_per_second"}


def test_a_kernel_tells_where_it_came_from_and_what_it_does(recorded):
    document = read(recorded[1])
    args = of(document, "kernel")[0]["args"]
    assert (args["nodes"], args["module"]) == (NAMES[:2], "body.0.fc")
    assert (args["flops"], args["bytes"]) == (2 * 3 * 16 * 32, 4 * (3 * 16 + 16 * 32 + 32 + 3 * 32))
    assert args["variant"] and args["matrix units"] is False and len(args["grid"]) == 3
    assert f"@workgroup_size({args['block'][0]})" in document["tinyinfer"]["shaders"][args["shader"]]


def test_only_the_cold_run_compiles_and_each_run_uploads_and_reads_back(recorded):
    document = read(recorded[1])
    calls = defaultdict(list)
    for event in of(document, "webgpu_runtime"):
        calls[event["args"].get("External id")].append((event["name"], event["args"].get("bytes")))
    cold, *warm = (calls[run["args"]["External id"]] for run in of(document, "cpu_op"))
    assert ("compile", None) in cold
    assert warm == [[("upload", 4 * 3 * 16), ("submit", None), ("readback", 4 * 3 * 10)]] * 2


def test_the_reader_finds_every_part(recorded):
    _, path, stats = recorded
    trace = ti.traces.load(path)
    assert [step.name for step in trace.step_times()] == ["0", "1", "2"]
    (run,) = trace.operators(by="shape")
    assert (run.name, run.calls) == ("InferenceEngine.run", 3) and "[3, 16]" in str(run)
    assert run.device_total_us == pytest.approx(sum(kernel.total_us for kernel in trace.kernels()))
    assert {("body", "0", "fc"), ("head",)} <= {module.path for module in trace.modules()}
    assert {"preprocess", "ready", "inference"} <= {row.name for row in trace.annotations()}
    assert all(row.percent_of_ceiling is not None for row in trace.roofline()) and len(trace.roofline())
    memory = [event["args"] for event in of(read(path), "cpu_instant_event", "i")]
    assert sum(event["Bytes"] for event in memory) == memory[-1]["Total Allocated"] == stats.bytes_in_use
    assert [device.name for device in trace.memory_devices()] == ["GPU0"]


def test_the_table(recorded):
    prof, _, stats = recorded
    assert re.search(r"^matmul +body\.0\.fc +3 ", prof.table(), re.MULTILINE)
    assert re.search(rf"\n{stats.dispatches} dispatches, .* more rows$", prof.table(limit=1))


def test_operators_tables_and_kernels_in_several_threads(ctx, portable_ctx, tmp_path):
    x, table = ti.Tensor.ones(ctx, (1, 2, 3, 4)), ti.DistanceTable(ctx, [[1, 2]])
    bound = ti.Kernel(ctx, DOUBLE).bind(x=np.zeros(4))
    jobs = [
        lambda: ti.ReLUOperator(ctx).forward([x]),
        lambda: table.distances([0, 0]),
        lambda: bound.run((4, 1, 2)),
        lambda: ti.Tensor.ones(portable_ctx, (1, 2, 3, 4)).convert_layout("NHWC"),  # not this profile's
    ]
    with ti.profile(ctx) as prof, ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda job: job(), jobs))
    bound.run(1)
    assert_well_formed(document := read(prof.export(tmp_path, worker="rank-0")))
    operators = {event["args"]["External id"]: event for event in of(document, "cpu_op")}
    kernels = {operators[event["args"]["External id"]]["name"]: event for event in of(document, "kernel")}
    assert kernels.keys() == {"ReLUOperator", "DistanceTable.distances", "Kernel.run twice"}
    assert len(operators) == len(of(document, "kernel")) == 3
    assert [[1, 2, 3, 4]] in [event["args"]["Input Dims"] for event in operators.values()]
    own = kernels["Kernel.run twice"]["args"]
    assert (own["grid"], own["block"], own["bytes"]) == ([4, 1, 2], [2, 3, 1], 16)
    assert document["tinyinfer"]["shaders"][own["shader"]] == DOUBLE


def test_more_dispatches_than_a_query_set_or_a_page_holds(ctx, tmp_path):
    count, launches = 2 * MAX_TIMED_PASSES + 50, []
    bound = ti.Kernel(ctx, DOUBLE).bind(x=np.zeros(4))
    with device_of(ctx) as device, pytest.MonkeyPatch.context() as patch:
        patch.setattr(device, "dispatch", lambda encoded: launches.extend(encoded.launches))
        bound.run(1)
    with ti.profile(ctx) as prof, device:
        bound.run(1)
        device.dispatch(device.encode(launches * count))
        bound.run(1)
        assert len(device.time_passes([launches] * 3)) == 3
    assert_well_formed(document := read(prof.export(tmp_path)))
    assert len({kernel["ts"] for kernel in of(document, "kernel")}) == count + 2


def test_a_benchmark_inside_a_profile_and_nothing_timed_after_both(ctx, monkeypatch):
    engine, x = ti.InferenceEngine(ctx).load_model(classifier()), floats(3, 16)
    with ti.profile() as prof:
        measured = ti.Benchmark(ctx).measure(lambda: engine.infer(x))
    assert measured.gpu_ms is not None and "matmul" in prof.table()
    monkeypatch.setattr(device_of(ctx).driver, "encode_timed", None)
    np.testing.assert_array_equal(engine.infer(x), measured.result)


def test_spans_that_cut_across_steps_and_each_other_still_nest(tmp_path):
    async def request(name):
        with ti.span(name):
            await asyncio.sleep(0)

    async def serve():
        await asyncio.gather(request("a"), request('b"\ud800'))

    ti.mark("long ago")
    with ti.profile() as prof:
        asyncio.run(serve())
        with ti.span("across"):
            prof.step()
        ti.span("decorated")(prof.step)()
        ti.measure("since", "long ago")
        ti.InferenceEngine(device="cpu").load_model(classifier()).infer(floats(1, 16))
    assert_well_formed(document := read(prof.export(tmp_path)))
    names = {event["name"] for event in of(document, "user_annotation")}
    assert names == {"a", 'b"?', "across", "decorated", "since", *(f"ProfilerStep#{n}" for n in range(3))}
    assert [row.name for row in ti.traces.load(tmp_path).operators()] == ["InferenceEngine.run"]


def test_marks_work_outside_a_profile(monkeypatch):
    monkeypatch.setattr(annotations, "now", iter([1_000_000, 3_500_000, 9_000_000]).__next__)
    ti.mark("start")
    ti.mark("end")
    assert (ti.measure("both", "start", "end"), ti.measure("until now", "start")) == (2.5, 8)
    with pytest.raises(ti.InputError, match="'start' was made before 'end'"):
        ti.measure("backwards", "end", "start")
    with pytest.raises(ti.InputError, match="no mark 'never'"):
        ti.measure("unknown", "never")


def test_gpu_times_are_moved_onto_the_hosts_clock():
    idle, queued, empty = np.array([[500, 600], [590, 700]]), np.array([[700, 750]]), np.array([[0, 0]])
    times = on_host_clock([10_000, 10_050, 10_300], [idle, queued, empty])
    assert times.tolist() == [[10_000, 10_100], [10_100, 10_200], [10_200, 10_250], [10_300, 10_300]]
    # A second later, by a GPU clock that has run 20 microseconds slow.
    late = on_host_clock([10_000, 10**9 + 10_000], [idle, idle + 10**9 - 20_000])
    assert late[[0, 2], 0].tolist() == [10_000, 10**9 + 10_000]


def test_without_timestamps_it_warns_and_records_the_host(portable_ctx, tmp_path):
    with pytest.warns(ti.TinyInferWarning, match="no timestamp queries"), ti.profile(portable_ctx) as prof:
        ti.ReLUOperator(portable_ctx).forward([ti.Tensor.ones(portable_ctx, 4)])
    assert_well_formed(document := read(prof.export(tmp_path)))
    assert (len(of(document, "cpu_op")), of(document, "kernel")) == (1, [])


def test_misuse(tmp_path):
    prof = ti.profile()
    with pytest.raises(ti.TinyInferError, match="not started"):
        prof.table()
    with prof:
        pass
    for misuse, message in [
        (prof.step, "has ended"),
        (prof.__enter__, "records once"),
        (lambda: prof.export(tmp_path, "../up"), "worker's name"),
        (lambda: prof.export("s3://bucket/logs"), "local folder"),
        (lambda: prof.export(prof.export(tmp_path)), "cannot write"),
    ]:
        with pytest.raises(ti.TinyInferError, match=message):
            misuse()


def test_a_trace_of_warm_runs_says_how_much_memory_they_hold(tmp_path):
    with ti.GPUContext() as ctx:
        engine = ti.InferenceEngine(ctx).load_model(classifier())
        for _ in range(3):
            engine.infer(floats(3, 16))
        with ti.profile(ctx) as prof:
            engine.infer(floats(3, 16))
        held = ctx.stats.bytes_in_use
    trace = ti.traces.load(prof.export(tmp_path))
    assert held > 0 and [point.allocated_bytes for point in trace.memory_curve()] == [held, held]
    assert len(trace.allocations()) == 0
