import runpy

import pytest

from tests.traces.build import flow, frame, kernel, memory, op, step
from tests.viewer.client import CONTRACT, CONTRACT_FILE, Api
from tests.viewer.logs import with_recorded_runs, write_run
from tinyinfer.viewer.routes import tables

OTHER = {"other_run": "compiled", "other_worker": "host_1", "other_span": "default"}
RANGE = {"start_ns": 0, "end_ns": 100_000}
# For each route, a question that has an answer with something in it.
EXAMPLES = {
    "runs": {},
    "summary": {"run": "own"},
    "overview": {"run": "resnet"},
    "contents": {"run": "gpt2"},
    "choices": {"run": "resnet"},
    "gaps": {"run": "gpt2"},
    "critical-path": {"run": "small", "what_if": "gemm=0.5"},
    "roofs": {"run": "gpt2"},
    "snapshot": {"run": "oom", "worker": "out_of_memory.pickle.gz"},
    "operators": {"run": "gpt2", "by": "shape"},
    "call-stacks": {"run": "resnet", "name": "aten::relu_"},
    "annotations": {"run": "resnet"},
    "kernels": {"run": "gpt2", "by": "launch"},
    "shader": {"run": "own", "shader": 0},
    "roofline": {"run": "own"},
    "memory": {"run": "small"},
    "allocations": {"run": "small", "device": "GPU0", "start_us": 1.5},
    "memory-peak": {"run": "amp"},
    "modules": {"run": "resnet"},
    "outline": {"run": "resnet"},
    "tracks": {"run": "gpt2"},
    "timeline": {"run": "small", **RANGE, "pixels": 50, "lanes": [0, 1], "flows": "launch", "search": "mm"},
    "totals": {"run": "small", **RANGE},
    "event": {"run": "own", "event": 2},
    "match": {"run": "gpt2", "table": "kernels:name", "row": 1},
    "row": {"run": "own", "table": "kernels:launch", "event": 2},
    "distributed": {"run": "ddp", "span": "1"},
    "diff": {"run": "gpt2", **OTHER},
    "diff-stage": {"run": "resnet", **OTHER, "other_run": "resnet", "path": [1]},
}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    logdir = with_recorded_runs(tmp_path_factory.mktemp("logs"))
    write_run(
        logdir,
        "small",
        [step(1, 0, 100), op("mm", 10, 20), op("mm", 11, 19), op("add", 30, 40), op("mm", 50, 60)],
        [kernel("void gemm<1>(int)", 20, 45, at=12), kernel("plus", 40, 50, at=31)],
        [
            op("back", 80, 90, tid=101),
            flow(1, 50, 80),
            memory(13, 64, 1, 64, 128),
            memory(35, -64, 1, 0, 128),
        ],
    )
    work = {"flops": 10, "bytes": 5, "shader": 0, "nodes": ["n"]}
    own = {
        "version": 1,
        "shaders": ["fn main() {}"],
        "ceilings": {"bytes_per_second": 1e6, "flops_per_second": 1e7},
    }
    write_run(logdir, "own", op("run", 0, 9), kernel("matmul", 2, 8, work, at=1), tinyinfer=own)
    write_run(logdir, "dense", [op("tick", at, at + 1) for at in range(0, 20_000, 2)], op("rare", 7001, 7002))
    write_run(logdir, "modules", [frame(f"nn.Module: M_{n}", 100 * n, 101 * n + 1) for n in range(5)])
    write_run(logdir, "empty")
    write_run(
        logdir,
        "peak",
        [op("a", 0, 9), op("b", 10, 19), memory(1, 10, 1, 110), memory(2, 5, 2, 115), memory(3, -5, 2, 110)],
        [memory(4, -30, 9, 80), memory(11, 50, 2, 130), memory(12, -10, 1, 120)],
    )
    return Api(logdir)


def test_the_contract_is_what_the_routes_declare():
    contract = runpy.run_path(str(CONTRACT_FILE.parent / "scripts/write_openapi.py"))["contract"]
    assert CONTRACT_FILE.read_text(encoding="utf-8") == contract(), "openapi.yaml is stale: run `make page`"


@pytest.mark.parametrize("route", [path.removeprefix("/api/") for path in CONTRACT["paths"]])
def test_each_route_answers_as_the_contract_says(api, route):
    assert api.get(route, **EXAMPLES[route])


@pytest.mark.parametrize("route", sorted(EXAMPLES.keys() - {"runs"}))
def test_each_route_refuses_what_is_missing_and_survives_an_empty_trace(api, route):
    assert "missing required field `run`" in api.error(400, route)
    assert "there is no trace of run '../gpt2'" in api.error(
        404, route, **EXAMPLES[route] | {"run": "../gpt2"}
    )
    api.get("summary", "empty")
    assert api.once(route, **EXAMPLES[route] | {"run": "empty"}).status_code in (200, 400, 404)


@pytest.mark.parametrize(
    ("route", "query", "cause"),
    [
        ("operators", {"by": "colour"}, "'colour' - at `$.by`"),
        ("memory", {"device": "GPU9"}, "no memory events for 'GPU9'"),
        ("memory", {"start_us": "nan"}, "$.start_us"),
        ("operators", {"steps": "two"}, "$.steps"),
        ("operators", {"steps": "5:"}, "none of the trace's 1 steps"),
        ("operators", {"within": "absent"}, "no range matches 'absent'"),
        ("critical-path", {"what_if": "mm=-1"}, "$.what_if"),
        ("event", {"event": 999}, "no event 999"),
        ("match", {}, "one of the parameters search, name and table"),
        ("match", {"table": "kernels:name", "row": 2}, "no row 2"),
        ("timeline", {**RANGE, "pixels": 10**6}, "$.pixels"),
        ("timeline", {**RANGE, "pixels": 10, "lanes": 99}, "no lane 99"),
        ("timeline", {"start_ns": 5, "end_ns": 1, "pixels": 10}, "from 5 to 1"),
        ("totals", {"start_ns": 5, "end_ns": 1}, "before its start"),
        ("diff-stage", {**OTHER, "path": [7]}, "no stage at [7]"),
    ],
)
def test_a_bad_parameter_is_named(api, route, query, cause):
    assert cause in api.error(400, route, "small", **query)


def test_the_summary_says_what_was_not_recorded(api):
    assert api.get("summary", "small")["missing"] == ["shapes", "stacks", "roofline", "modules"]


def test_a_row_leads_to_its_events_and_each_of_them_back(api):
    row = [one["name"] for one in api.get("operators", "small")].index("mm")
    matches = [api.get("match", "small", table="operators:name", row=row, index=index) for index in range(3)]
    assert [(match["count"], match["total_us"]) for match in matches] == [(2, 20)] * 3
    assert [match["place"] and match["place"]["start_ns"] for match in matches] == [10_000, 50_000, None]
    outer = matches[0]["place"]["event"]
    rows = [
        api.get("row", "small", table="operators:name", event=event)["row"] for event in (outer, outer + 1, 0)
    ]
    assert rows == [row, row, None]  # the call, the inner one that repeats it, and the step


def test_a_call_stack_knows_its_row(api):
    stack = api.get("call-stacks", "resnet", name="aten::relu_")[-1]
    match = api.get("match", "resnet", table="operators:stack", row=stack["row"])
    assert (match["place"]["name"], match["count"]) == ("aten::relu_", stack["figures"]["calls"])


def test_a_kernel_is_found_by_its_short_name_and_linked_to_its_launch(api):
    place = api.get("match", "small", name="gemm")["place"]
    links = api.get("event", "small", event=place["event"])["links"]
    assert [(link["relation"], link["place"]["name"], link["place"]["start_ns"]) for link in links] == [
        ("launch", "cudaLaunchKernel", 12_000),
        ("operator", "mm", 10_000),
    ]


def test_a_viewport_has_overlapping_kernels_arrows_and_counters(api):
    (stream,) = (one for one in api.get("tracks", "small")["tracks"] if one["track"]["on_device"])
    lanes = [stream["first_lane"], stream["first_lane"] + 1]
    drawn = api.get("timeline", "small", **RANGE, pixels=1000, lanes=lanes, flows=["launch", "backward"])
    bars = [
        (drawn["labels"][lane["label"][0]]["name"], lane["start_ns"], lane["duration_ns"])
        for lane in drawn["lanes"]
    ]
    assert bars == [("gemm", [20_000], [25_000]), ("plus", [40_000], [10_000])]
    assert [(arrow["flow"], arrow["from_ns"], arrow["to_ns"]) for arrow in drawn["arrows"]] == [
        ("launch", 12_000, 20_000),
        ("launch", 31_000, 40_000),
        ("backward", 50_000, 80_000),
    ]
    (busy,) = drawn["levels"]["percent"]
    assert sum(busy) / 100 * drawn["levels"]["bucket_ns"] == pytest.approx(30_000, abs=1)


def test_a_viewport_is_bounded_by_its_pixels_and_loses_no_highlight(api):
    drawn = api.get("timeline", "dense", start_ns=0, end_ns=20_000_000, pixels=100, lanes=0, search="RARE")
    (lane,) = drawn["lanes"]
    assert (len(lane["count"]), sum(lane["count"])) == (100, 10_001)
    assert [lane["start_ns"][bar] for bar in lane["highlighted"]] == [7_000_000]


def test_totals_count_only_the_time_inside_the_range(api):
    rows = api.get("totals", "small", start_ns=42_000, end_ns=48_000)
    assert {row["name"]: row["total_us"] for row in rows} == {
        "ProfilerStep#1": 6,
        "plus": 6,
        "void gemm<1>(int)": 3,
    }


def test_a_long_outline_keeps_its_longest_stages(api, monkeypatch):
    monkeypatch.setattr(tables, "_MAX_STAGES", 2)
    outline = api.get("outline", "modules")
    assert ([stage["name"] for stage in outline["stages"]], outline["is_complete"]) == (["M_4", "M_3"], False)


def test_a_diffs_stage_comes_with_those_above_it(api):
    trail = api.get("diff-stage", **EXAMPLES["diff-stage"] | {"path": [1, 0]})["trail"]
    assert [pair["path"] for pair in trail] == [[], [1], [1, 0]]


def test_each_kernel_is_found_by_the_name_that_the_page_shows(api):
    for row in api.get("kernels", "amp", by="short_name"):
        assert api.get("match", "amp", search=f" {row['short_name']} ")["count"] >= row["calls"]
    assert api.get("match", "small", search="INT  gemm")["count"] == 1


def test_the_curve_of_a_range_starts_with_what_is_held(api):
    def curve(start, end):
        points = api.get("memory", "small", start_us=start, end_us=end)["curve"]
        return [(point["time_us"], point["allocated_bytes"]) for point in points]

    assert (curve(20, 30), curve(5, 20), curve(13, 20)) == ([(20, 64)], [(5, 0), (13, 64)], [(13, 64)])


def test_the_peak_is_what_operators_hold_and_what_came_before(api):
    peak = api.get("memory-peak", "peak")
    assert (peak["allocated_bytes"], peak["before_trace_bytes"]) == (130, 70)
    assert [(row["operator"], row["bytes"]) for row in peak["rows"]] == [("b", 50), ("a", 10)]


def test_a_backward_operator_has_the_stack_of_its_forward_one(api):
    forward, backward = (
        {tuple(stack["figures"]["call_stack"]) for stack in api.get("call-stacks", "resnet", name=name)}
        for name in ("aten::convolution", "aten::convolution_backward")
    )
    assert backward == forward and len(forward) == 20


def test_a_snapshots_history_reaches_its_peak_with_the_stacks_of_the_peak(api):
    view = api.get("snapshot", **EXAMPLES["snapshot"])
    summary, history = view["summary"], view["history"]
    peak = history["allocated_bytes"].index(summary["peak_bytes"])
    assert max(history["allocated_bytes"]) == summary["peak_bytes"]
    assert [band[peak] for band in history["by_stack"]] == [row["bytes"] for row in summary["at_peak"][:10]]
    assert min(map(min, history["by_stack"])) >= 0
