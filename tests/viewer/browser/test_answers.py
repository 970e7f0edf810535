"""What to fix: findings, parts of a trace, the critical path, stragglers and snapshots."""

import re
import shutil

import pytest

from tests.traces.build import DATA, annotation, kernel, merged_rank, op, recorded, step
from tests.viewer.logs import write_run
from tinyinfer import traces

pytestmark = pytest.mark.full


@pytest.fixture(scope="module", autouse=True)
def runs(logdir):
    """Each step waits for its kernel `long`, and not for `short` on another stream."""
    for_step = [
        [
            (step(n, at, at + 20), annotation("prefill" if n == 7 else "decode", at + 1, at + 15)),
            (op(f"op{n}", at + 2, at + 14), kernel("long", at + 10, at + 90, at=at + 3)),
            kernel("short", at + 12, at + 30, at=at + 5, stream=8),
        ]
        for n, at in ((7, 0), (8, 100), (9, 200))
    ]
    write_run(logdir, "three", for_step)
    for rank, second in (("r0", 110), ("r1", 170)):
        calls = annotation("gloo:all_reduce", 10, 20), annotation("gloo:all_reduce", second, 180)
        write_run(logdir, "late", step(1, 0, 100), step(2, 100, 200), calls, worker=rank)


def test_the_chosen_part_holds_in_every_view_and_in_the_url(screen, expect):
    screen.open("three", "operators")
    page, names = screen.page, screen.panel("Operators").rows.locator(".link")
    page.get_by_role("button", name="All steps").click()
    screen.pick(page.get_by_role("combobox", name="Only within the range"), "decode")
    expect(names).to_have_text(["op8", "op9"])
    screen.pick(page.get_by_role("combobox", name="Last step"), "8")
    expect(names).to_have_text(["op8"])
    assert (screen.state("steps"), screen.state("within")) == ("0:2", "decode")

    page.get_by_role("tab", name="Kernel").click()
    assert screen.panel("Kernels").cells("long")["Calls"] == "1"
    screen.panel("Kernels").locate("long")
    expect(screen.panel("Selected event").figure("Start")).to_have_text("110.0 µs")
    page.get_by_role("tab", name="Overview").click()
    expect(screen.panel("Summary").figure("Steps")).to_have_text("1")
    page.get_by_role("button", name="All steps").click()
    expect(screen.panel("Summary").figure("Steps")).to_have_text("3")


def test_the_chosen_part_holds_in_a_dragged_range_and_in_stages(screen, expect):
    screen.open("three", "trace", steps="1:2", range="0..300000")
    totals = screen.panel("Totals of the chosen part over 300.0 µs")
    assert totals.cells("long")["Calls"] == "1"
    screen.open("three", "diff", steps="0:1", other_run="three", diff__scope="stages")
    expect(screen.panel("Stages").rows.locator(".link")).to_have_text(["prefill"])


def test_one_step_can_be_compared_with_another(screen, expect):
    screen.open("three", "diff", steps="0:1", other_run="three")
    page, table = screen.page, screen.panel("Operators")
    expect(table.rows.locator("td:first-child")).to_have_text(["op7"])
    page.get_by_role("button", name="Same steps").click()
    screen.pick(page.get_by_role("combobox", name="First step"), "9")
    expect(table.rows.locator("td:first-child")).to_have_text(["op7", "op9"])
    page.get_by_role("button", name="Swap").click()
    assert (screen.state("steps", other_than="0:1"), screen.state("other_steps")) == ("2:3", "0:1")
    table.locate("op7")
    expect(screen.panel("Selected event").figure("Start")).to_have_text("2.0 µs")
    expect(page.locator(".part")).to_have_text("Step 7")


def test_merged_ranks_are_workers_and_can_be_seen_alone(screen, logdir, expect):
    write_run(logdir, "merged", merged_rank(0, 300), merged_rank(1, 800), worker="all")
    screen.open("merged", "distributed")
    assert screen.panel("Stragglers").cells("all [TP01] 100")["Waiting caused (µs)"] == "500.0"
    screen.panel("Collectives").locate("all [TP01] 100")
    expect(screen.panel("Selected event").figure("Start")).to_have_text("810.0 µs")

    screen.page.get_by_role("tab", name="Kernel").click()
    gemm = screen.panel("Kernels").row("gemm")
    expect(gemm).to_contain_text("800.0")
    screen.pick(screen.page.get_by_role("combobox", name="Rank"), "[TP00] 100")
    expect(gemm).to_contain_text("300.0")


def test_a_graphs_capture_can_be_chosen_from_another_run(screen, logdir, expect):
    for name in ("replay", "capture"):
        (logdir / name).mkdir()
        shutil.copy(recorded(f"graph_{name}"), logdir / name)
    screen.open("replay", "roofline")
    expect(screen.page.get_by_text("choose it as Graph capture")).to_be_visible()
    picker = screen.page.get_by_role("combobox", name="Graph capture")
    screen.pick(picker, "compiled")
    expect(screen.page.get_by_role("alert")).to_contain_text("compiled has no capture of these graphs")
    screen.pick(picker, "capture")
    screen.panel("Work").locate("aten::addmm")
    expect(screen.panel("Selected event").region.get_by_role("heading")).to_have_text("aten::addmm")


def test_the_roofline_takes_ceilings(screen, logdir, expect):
    write_run(logdir, "own", kernel("k", 2, 12, {"flops": 2e7, "bytes": 1e6}, at=1), tinyinfer={"version": 1})
    screen.open("own", "roofline")
    for name, rate in (("Peak arithmetic rate", "4"), ("Peak bandwidth", "500")):
        screen.page.get_by_role("spinbutton", name=name).fill(rate)
        screen.page.keyboard.press("Enter")
    expect(screen.panel("Work").rows).to_have_text([re.compile("Arithmetic50.0%")])
    assert float(screen.state("peak_bandwidth")) == 500e9


def test_findings_come_first_and_lead_to_their_evidence(screen, expect):
    screen.open("resnet")
    expect(screen.page.get_by_role("region").first).to_have_attribute("aria-label", "Recommendations")
    expect(screen.panel("The longest gaps").rows.first).to_contain_text("The host is fetching a batch")
    finding = screen.panel("Recommendations").region.get_by_role("listitem").filter(has_text="DataLoader")
    finding.get_by_role("button", name="Show the evidence").click()
    expect(screen.panel("Selected event").region.get_by_role("heading")).to_contain_text(
        "enumerate(DataLoader)"
    )


def test_the_evidence_is_the_call_that_held_the_gpu_up(screen, logdir, expect):
    calls = op("prepare", 1, 2), op("prepare", 100, 9000)
    write_run(
        logdir, "stall", step(1, 0, 9100), calls, kernel("a", 5, 90, at=3), kernel("b", 9010, 9090, at=9001)
    )
    screen.open("stall")
    screen.panel("Recommendations").button("Show the evidence").click()
    expect(screen.panel("Selected event").figure("Duration")).to_have_text("8,900.0 µs")
    expect(screen.page.get_by_role("status")).to_contain_text("2 / 2")


def test_the_critical_path_takes_a_factor_and_is_marked(screen, expect):
    screen.open("three", "critical-path")
    rows, summary = screen.panel("Along the path"), screen.panel("Critical path")
    assert rows.cells("long")["Time on the path (µs)"] == "240.0"
    expect(summary.figure("The steps take")).to_have_text("270.0 µs")
    rows.row("long").get_by_role("spinbutton").fill("0.5")
    screen.page.keyboard.press("Enter")
    expect(summary.figure("Estimate with the factors")).to_have_text("150.0 µs")

    summary.button("Mark it on the timeline").click()
    expect(screen.page.get_by_role("checkbox", name="Critical path")).to_be_checked()
    for name, count in (("long", 3), ("short", 0)):
        screen.page.get_by_role("textbox", name="Search events").fill(name)
        expect(screen.page.get_by_role("status")).to_contain_text(f"{count} found")


def test_the_heat_map_shows_who_is_late_and_when(screen, expect):
    screen.open("late", "distributed")
    assert screen.panel("Stragglers").cells("r1")["Waiting caused (µs)"] == "60.0"
    chart = screen.panel("Who makes the others wait").region.locator("canvas")
    for y, tip in ((15, "r0 · Step 2Waiting caused0.0 µs"), (45, "r1 · Step 2Waiting caused60.0 µs")):
        chart.hover(position={"x": 1000, "y": y})
        expect(screen.page.locator(".tip")).to_have_text(tip)


def test_a_snapshot_opens_as_a_memory_view(screen, expect):
    snapshot = traces.load_snapshot(DATA / "out_of_memory.pickle.gz")
    screen.open("oom", lang="zh")
    sizes = [int(row["大小 (B)"]) for row in screen.panel("峰值时刻的内存构成").download("下载 CSV")[1]]
    assert sum(sizes) == snapshot.peak_bytes
    expect(screen.panel("失败的分配").rows).to_have_count(len(snapshot.out_of_memory))
    expect(screen.panel("内存随时间的变化").region.locator("canvas")).to_be_visible()
