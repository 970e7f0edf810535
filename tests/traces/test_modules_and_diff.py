import pytest

import tinyinfer as ti
from tests.traces.build import annotation, by_name, columns, flow, frame, kernel, op, recorded, step
from tinyinfer import traces

EVALUATE = "autograd::engine::evaluate_function: "


def training(flow_category="fwdbwd"):
    return [
        frame("nn.Module: Net_0", 0, 50),
        frame("model.py(9): forward", 1, 49),
        *[frame("nn.Module: Linear_0", 2, 22), op("aten::linear", 3, 20), op("aten::addmm", 4, 19)],
        *kernel("gemm", 10, 18, at=5),
        *[op("aten::relu", 30, 35), *kernel("relu", 33, 35, at=31)],
        *[op(EVALUATE + "AddmmBackward0", 60, 70, tid=101), op("AddmmBackward0", 61, 69, tid=101)],
        *kernel("gemm", 65, 76, at=62, tid=101),
        op(EVALUATE + "torch::autograd::AccumulateGrad", 71, 74, tid=101),
        *flow(1, 4, 61, flow_category),
        annotation("Optimizer.step#SGD.step", 80, 90),
    ]


@pytest.mark.parametrize("flow_category", ["fwdbwd", "forward_backward"])
def test_modules_with_their_backward_passes(flow_category, make):
    rows = make(training(flow_category)).modules()
    assert columns(rows, *rows.columns[1:]) == [
        (("Net_0",), 1, 1, 25, 50, 2, 10, 13, 11),
        (("Net_0", "Linear_0"), 1, 1, 3, 20, 8, 8, 13, 11),
    ]


@pytest.mark.parametrize(("at", "device_us"), [(72, 11), (64, 511)], ids=["of gradients", "its own"])
def test_a_modules_backward_pass_holds_only_its_own_communication(at, device_us, make):
    trace = make(
        training(),
        annotation("nccl:all_reduce", at, at + 2, tid=101),
        kernel("ncclDevKernel_AllReduce", 100, 600, at=at + 0.5, stream=8, tid=101),
    )
    assert [row.backward_device_us for row in trace.modules()] == [device_us] * 2
    assert by_name(trace.outline().children)["Net_0.backward"].device_us == device_us
    assert sum(pair.base.device_us for pair in trace.diff(trace).stages().children) == 521


def test_the_outline_has_a_backward_twin_for_each_module(make):
    def described(stage):
        return (stage.name, stage.host_us, stage.device_us, *map(described, stage.children))

    assert list(map(described, make(training()).outline().children)) == [
        ("Net_0", 50, 10, ("Linear_0", 20, 8)),
        ("Net_0.backward", 14, 11, ("Linear_0.backward", 14, 11)),
        ("Optimizer.step#SGD.step", 10, 0),
    ]


@pytest.mark.parametrize(
    ("part", "stages"),
    [
        ({"steps": slice(0, 1)}, [("Net_0", 10)]),
        ({"steps": slice(1, 2)}, [("back", 11), ("Optimizer.step#SGD.step", 2)]),
        ({"within": "aten::relu"}, []),
    ],
)
def test_stages_are_those_of_the_chosen_part(part, stages, make):
    whole = make(
        training(), step(1, 0, 55), step(2, 55, 95), annotation("back", 58, 78), kernel("sgd", 86, 88, at=85)
    )
    whole.outline()
    trace = whole.select(**part)
    assert columns(trace.outline().children, "name", "device_us") == stages
    changes = trace.diff(whole).stages().operators
    assert {row.name for row in changes if row.calls.base} == {row.name for row in trace.operators()}


def test_a_backward_pass_is_a_stage_without_its_forward_pass(make):
    (back,) = make(training(), annotation("back", 58, 78)).select(within="back").outline().children
    assert columns(back.children, "name", "device_us") == [("Net_0.backward", 11)]


def test_a_shared_module_has_a_row_under_each_parent(make):
    calls = [("A_0", 0, 9), ("ReLU_0", 1, 2), ("ReLU_0", 3, 4), ("B_0", 10, 19), ("ReLU_0", 11, 12)]
    rows = make([frame(f"nn.Module: {name}", start, end) for name, start, end in calls]).modules()
    assert columns(rows, "path", "occurrences") == [
        (("A_0",), 1),
        (("A_0", "ReLU_0"), 2),
        (("B_0",), 1),
        (("B_0", "ReLU_0"), 1),
    ]


def test_lightning_modules_follow_their_dotted_names(make):
    rows = make(
        annotation("[pl][module]Net: net", 0, 20),
        [annotation("[pl][module]Linear: net.layers.0", 1, 9), op("f", 2, 8), *kernel("k", 4, 7, at=3)],
        frame("nn.Module: Ignored_0", 0, 30),
    ).modules()
    assert columns(rows, "path", "host_self_us", "device_total_us") == [
        (("Net: net",), 12, 3),
        (("Net: net", "Linear: net.layers.0"), 2, 3),
    ]


def test_a_real_models_modules_account_for_its_convolutions():
    trace = traces.load(recorded("resnet18_stacks"))
    convolutions, operators = (
        trace.modules().where(lambda row: "Conv2d" in row.name),
        by_name(trace.operators()),
    )
    assert len(convolutions) == 20
    assert sum(row.device_total_us for row in convolutions) == pytest.approx(
        operators["aten::conv2d"].device_total_us
    )
    backward = operators[EVALUATE + "ConvolutionBackward0"].device_total_us
    assert sum(row.backward_device_us for row in convolutions) == pytest.approx(backward)


def steps_of(count, *names, time=2):
    events = [op("warmup", 0, 5)]
    for number in range(1, count + 1):
        events.append(step(number, 100 * number, 100 * number + 50 * time))
        for at, name in zip(range(100 * number, 10**6, 10), names, strict=False):
            events += [op(name, at, at + 5), *kernel(f"k_{name}", at + 1, at + 1 + time, at=at)]
    return events


def test_rows_pair_by_name_and_count_per_step(make):
    diff = make(steps_of(2, "gone", "kept")).diff(make(steps_of(5, "kept", "kept", "new", time=1)))
    changes = {
        row.name: (row.calls.base, row.calls.other, row.device_self_us.percent) for row in diff.operators()
    }
    assert changes == {"gone": (1, 0, -100), "kept": (1, 2, 0), "new": (0, 1, None)}
    kept = by_name(diff.kernels())["k_kept"]
    assert (kept.total_us.delta, kept.mean_us.delta, diff.kernels()[0].name) == (0, -1, "k_gone")
    assert diff.steps()[0] == traces.PartChange("step", traces.Change(100, 50, -50, -50))


def test_totals_cover_the_whole_trace(make):
    rows = by_name(make(steps_of(2, "f")).diff(make(steps_of(5, "f")), per_step=False).operators())
    assert (rows["f"].calls.delta, rows["warmup"].calls.base) == (3, 1)


def test_stages_pair_up_and_can_be_descended(make):
    extra = [annotation("logging", 52, 58), op("aten::item", 53, 54)]
    diff = make(training()).diff(make(training(), extra))
    top = diff.stages()
    assert [(pair.base and pair.base.name, pair.other.name) for pair in top.children] == [
        ("Net_0", "Net_0"),
        (None, "logging"),
        ("Net_0.backward", "Net_0.backward"),
        ("Optimizer.step#SGD.step", "Optimizer.step#SGD.step"),
    ]
    assert [(row.name, row.calls.delta) for row in diff.stages((1,)).operators] == [("aten::item", 1)]
    inside = diff.stages(top.children[0].path).children
    assert [(pair.path, pair.base.name, pair.base.device_us) for pair in inside] == [
        ((0, 0), "Linear_0", 8),
        ((0, 1), "(operators)", 2),
    ]
    with pytest.raises(ti.InputError, match="no stage at"):
        diff.stages((0, 9))


def test_the_stages_of_a_real_trace_add_up_to_their_parent():
    trace = traces.load(recorded("resnet18_stacks"))
    diff, pending, levels = trace.diff(trace), [()], 0
    while pending:
        level, levels = diff.stages(pending.pop()), levels + 1
        assert sum(pair.base.device_us for pair in level.children) == pytest.approx(level.pair.base.device_us)
        pending += [pair.path for pair in level.children if pair.has_children]
    assert levels > 50
