"""The critical path, estimates along it, and folded stacks."""

import pytest

from tests.traces.build import annotation, columns, frame, kernel, op, recorded, runtime, step
from tinyinfer import traces
from tinyinfer.errors import InputError


def path_of(trace):
    return {row.name: row.total_us for row in trace.critical_path().rows}


def estimate(trace, **what_if):
    return trace.critical_path(what_if).estimated_us


@pytest.fixture
def two_streams(make):
    return make(
        [step(1, 0, 1000), op("mm", 0, 8), op("sum", 612, 1000), runtime("cudaDeviceSynchronize", 30, 612)],
        [kernel("long", 10, 610, at=2), kernel("short", 20, 320, at=12, stream=9)],
    )


def test_the_path_runs_through_host_device_and_wait(two_streams):
    assert columns(two_streams.critical_path().rows, "name", "kind", "total_us") == [
        ("long", "kernel", 600),
        ("sum", "operator", 388),
        ("(from launch to start)", "launch", 7),
        ("mm", "operator", 2),
        ("cudaDeviceSynchronize", "wait", 2),
        ("cudaLaunchKernel", "runtime", 1),
    ]


def test_speeding_a_kernel_helps_until_another_ends(two_streams):
    assert estimate(two_streams, short=0) == 1000
    assert estimate(two_streams, long=0.75) == 850
    assert estimate(two_streams, long=0.25) == 710
    assert estimate(two_streams, short=3) == 1310
    assert estimate(two_streams, sum=0.5, long=0.75) == 656


def test_an_operator_scales_its_kernels_and_its_host_time(two_streams):
    assert estimate(two_streams, mm=0.75) == pytest.approx(850 - 0.75)
    assert two_streams.critical_path({"su?": 0.5, "s*m": 0.5}).estimated_us == 1000 - 291


def test_a_faster_launch_starts_its_kernel_sooner_and_leaves_it_as_long(two_streams):
    assert estimate(two_streams, cudaLaunchKernel=0) == 999


def test_a_stream_that_waited_for_another_is_followed(make):
    work = [kernel("a", 5, 400, at=0), kernel("b", 402, 700, at=2, stream=9), kernel("c", 701, 900, at=4)]
    trace = make(step(1, 0, 10), work)
    assert [path_of(trace)[name] for name in "abc"] == [395, 298, 199]
    assert estimate(trace, b=0.5) == 900 - 149


def test_a_faster_device_ends_up_waiting_for_the_host(make):
    trace = make(
        [
            [step(n, 100 * n, 100 * n + 100), kernel("k", 1 + 300 * n, 301 + 300 * n, at=100 * n)]
            for n in range(4)
        ]
    )
    assert (trace.critical_path().total_us, estimate(trace, k=0.5), estimate(trace, k=0)) == (1201, 601, 400)


def test_a_copy_that_blocks_leads_to_the_kernels_before_it(make):
    copy, call = kernel("Memcpy DtoH", 902, 905, at=10, cat="gpu_memcpy")
    trace = make(
        step(1, 0, 1000), kernel("k", 2, 900, at=0), copy, call | {"name": "cudaMemcpyAsync", "dur": 900}
    )
    assert (path_of(trace)["k"], estimate(trace, k=0.5)) == (898, 551)


def test_the_autograd_thread_stands_in_for_the_one_that_waits(make):
    trace = make(
        step(1, 0, 100),
        annotation("backward", 0, 100),
        op("B", 10, 90, tid=101),
        kernel("k", 30, 31, at=20, tid=101),
    )
    assert path_of(trace) == {"B": 79, "backward": 20, "cudaLaunchKernel": 1}


@pytest.mark.parametrize("name", ["cuda_graph", "ddp_rank0", "gpt2_inference", "resnet18_stacks"])
def test_on_recorded_traces_it_adds_up_and_no_change_changes_nothing(name):
    trace = traces.load(recorded(name))
    path = trace.critical_path({"*": 1})
    total = sum(row.total_us for row in trace.step_times())
    assert [sum(row.total_us for row in path.rows), path.total_us, path.estimated_us] == pytest.approx(
        [total] * 3
    )


@pytest.mark.parametrize(
    ("what_if", "cause"), [({"none": 1}, "no kernel, operator or range"), ({"long": -1}, "from 0 up")]
)
def test_a_change_that_means_nothing_is_refused(what_if, cause, two_streams):
    with pytest.raises(InputError, match=cause):
        two_streams.critical_path(what_if)


def test_folded_stacks(make):
    def one_step(number, at):
        calls = [step(number, at, at + 100), frame("a.py(1): f", at, at + 50), op("mm", at + 10, at + 30)]
        return [calls, kernel(f"void gemm<{number}>(int)", at + 20, at + 90, at=at + 11)]

    trace = make(one_step(1, 0), one_step(2, 100))
    assert columns(trace.folded(), "stack", "self_us") == [
        (("ProfilerStep#*", "a.py(1): f", "mm", "gemm"), 140)
    ]
    own = {row.stack[-1]: row.self_us for row in trace.folded("host")}
    assert own == {"ProfilerStep#*": 100, "a.py(1): f": 60, "mm": 38, "cudaLaunchKernel": 2}


def test_ranges_that_straddle_share_their_time(make):
    trace = make(step(1, 0, 100), op("a", 0, 60), op("inside a", 10, 55), op("b", 50, 100))
    assert path_of(trace) == {"b": 50, "inside a": 40, "a": 10}
