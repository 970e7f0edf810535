"""Traces that arrive, change, fail or mean harm."""

import pytest

from tests.traces.build import annotation, frame, kernel, op, recorded_text, step
from tests.viewer.browser.screen import Screen
from tests.viewer.logs import viewer, write_run

pytestmark = pytest.mark.full

HOSTILE = '=1+1,"<img id=planted src=x onerror=alert(1)>{b}'


def test_a_trace_added_or_replaced_while_running_appears(new_page, tmp_path, expect):
    with viewer(tmp_path) as url:
        screen = Screen(new_page(), url)
        screen.page.goto(f"{url}?view=operators")
        expect(screen.page.get_by_text(f"No traces in {tmp_path} yet")).to_be_visible()
        names = screen.panel("Operators").rows.locator(".link")
        for name in ("first", "replaced"):
            write_run(tmp_path, "b", op(name, 0, 1))
            expect(names).to_have_text([name])

        write_run(tmp_path, "a", op("later", 0, 1))
        screen.page.get_by_role("combobox", name="Run").click()
        added = screen.page.locator(".ant-select-dropdown").get_by_title("a", exact=True)
        added.wait_for()
        expect(names).to_have_text(["replaced"])
        added.click()
        expect(names).to_have_text(["later"])
    expect(screen.page.get_by_text("The server does not answer")).to_be_visible()


def test_a_file_that_fails_or_is_cut_short_says_so(screen, logdir, expect):
    for run, content in (("broken", b"<html>"), ("cut", recorded_text("gpt2_inference")[:200_000])):
        (logdir / run).mkdir()
        (logdir / run / "host_1.pt.trace.json").write_bytes(content)
    screen.open("broken")
    expect(screen.page.get_by_text("host_1.pt.trace.json: it is not")).to_be_visible()
    screen.open("cut")
    expect(screen.page.get_by_role("alert")).to_contain_text("the file is truncated")
    screen.open("absent")
    expect(screen.page.get_by_text("There is no trace absent")).to_be_visible()


def test_a_load_shows_its_progress(screen, expect):
    def still_loading(route):
        route.fulfill(status=202, json={"progress": 0.4})

    screen.page.route("**/api/summary*", still_loading)
    screen.open("gpt2")
    expect(screen.page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "40")
    screen.page.unroute_all(behavior="wait")
    expect(screen.panel("Summary").region).to_be_visible()


def test_a_hostile_name_stays_text(screen, logdir, expect):
    work = {"flops": 8, "bytes": 4, "shader": 0, "nodes": [HOSTILE], HOSTILE: HOSTILE}
    ranges = step(HOSTILE, 0, 100), frame(f"nn.Module: {HOSTILE}", 0, 100), annotation(HOSTILE, 0, 100)
    own = {"version": 1, "shaders": [HOSTILE]}
    write_run(
        logdir, "hostile", ranges, op(HOSTILE, 0, 100), kernel(HOSTILE, 0, 100, work, at=1), tinyinfer=own
    )
    page = screen.page

    for view, chart, across, down in [
        ("overview", "Step by step", 0.6, 0.5),
        ("operators", "Host time", 0.12, 0.5),
        ("kernels", "Kernel time", 0.12, 0.5),
        ("modules", "Flame graph", 0.5, 0.75),
    ]:
        screen.open("hostile", view)
        drawn = screen.panel(chart).region.locator("canvas")
        box = drawn.bounding_box()
        drawn.hover(position={"x": across * box["width"], "y": down * box["height"]})
        expect(page.locator(".tip strong")).to_contain_text(HOSTILE)
        expect(page.locator(".ant-table-row").get_by_text(HOSTILE, exact=True).first).to_be_visible()
        expect(page.locator("#planted")).to_have_count(0)

    screen.open("hostile", "kernels")
    assert screen.panel("Kernels").download()[1][0]["Full name"] == f"'{HOSTILE}"
    page.get_by_role("button", name="Show on the timeline").click()
    expect(screen.panel("Selected event").region.locator("pre")).to_have_text(HOSTILE)
    expect(page.locator("#planted")).to_have_count(0)


def test_a_cut_file_is_pointed_out_where_traces_are_compared(screen, logdir, expect):
    (logdir / "killed").mkdir()
    (logdir / "killed/rank0.pt.trace.json").write_bytes(recorded_text("ddp_rank0"))
    (logdir / "killed/rank1.pt.trace.json").write_bytes(recorded_text("ddp_rank1")[:2_500_000])
    screen.open("killed", "distributed")
    expect(screen.page.get_by_text("The file of rank1 is damaged: the file is truncated")).to_be_visible()
    screen.open("killed", "diff", other_run="killed", other_worker="rank1")
    expect(screen.page.get_by_role("alert")).to_contain_text("The file of the experiment is damaged")


def test_a_link_stays_with_its_file_when_an_older_one_arrives(screen, logdir, expect):
    write_run(logdir, "spans", op("newer", 0, 1), worker="w.200")
    screen.open("spans", "operators")
    screen.state("file")
    link, names = screen.page.url, screen.panel("Operators").rows.locator(".link")
    write_run(logdir, "spans", op("older", 0, 1), worker="w.100")
    assert screen.state("span", other_than="1") == "2"
    expect(names).to_have_text(["newer"])
    screen.page.goto(link)
    expect(names).to_have_text(["newer"])
    screen.open("spans", "diff", other_run="spans", other_worker="gone")
    expect(screen.page.get_by_text("There is no trace spans / gone")).to_be_visible()


def test_what_failed_while_the_server_was_away_says_so_and_comes_back(screen, expect):
    screen.page.route("**/api/annotations*", lambda route: route.abort())
    screen.open("resnet", "operators")
    expect(screen.page.get_by_text("The server does not answer")).to_be_visible()
    screen.page.unroute_all(behavior="wait")
    expect(screen.panel("Named ranges").region).to_be_visible()


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"steps": "50:"}, "都不在所选范围内"),
        ({"steps": "x"}, "参数 steps 的值无效"),
        ({"within": "absent"}, "没有与 'absent' 匹配的区间"),
        ({"rank": "9"}, "没有 Rank '9'"),
        ({"capture": "absent"}, "找不到运行或跟踪文件 'absent'"),
        ({"view": "trace", "event": 99999999}, "事件 99999999 不存在"),
        ({"view": "diff", "other_run": "gpt2", "diff__scope": "stages", "stage": 999}, "不存在位置为"),
    ],
)
def test_a_bad_parameter_is_explained_in_chinese(screen, expect, state, message):
    screen.open("resnet", lang="zh", **state)
    expect(screen.page.get_by_text(message).first).to_be_visible()


def test_a_folder_that_is_gone_is_explained_in_chinese(new_page, tmp_path, expect):
    (logdir := tmp_path / "logs").mkdir()
    with viewer(logdir) as url:
        logdir.rmdir()
        (page := new_page(locale="zh-CN")).goto(url)
        expect(page.get_by_role("alert")).to_contain_text("文件或文件夹不存在")


def test_broken_files_are_listed_and_explained_in_chinese(screen, logdir, expect):
    (logdir / "odd").mkdir()
    (logdir / "odd/trace.json").write_text("<html>")
    (logdir / "odd/cut.pt.trace.json").write_bytes(recorded_text("gpt2_inference")[:200_000])
    screen.open("odd", worker="trace", lang="zh")
    expect(screen.page.get_by_text("trace.json：不是跟踪文件")).to_be_visible()  # noqa: RUF001
    screen.open("odd", worker="cut", lang="zh")
    expect(screen.page.get_by_role("alert")).to_contain_text("文件被截断")
