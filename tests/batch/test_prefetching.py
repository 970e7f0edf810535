"""Reading ahead, within a budget of bytes."""

import threading

import pytest

from tinyinfer.batch.prefetching import prefetched


@pytest.mark.parametrize("sizes", [[30] * 40, [1] * 40 + [30] * 40, [500] * 9, [30, 0] * 20])
def test_what_waits_stays_near_the_budget_and_all_comes_in_order(sizes):
    made, taken, threads = [], 0, 3

    def work(number):
        made.append(sizes[number])
        return number, sizes[number]

    results = prefetched(work, range(len(sizes)), threads, 64, 100)
    for expected, (number, size) in enumerate(results):
        threading.Event().wait(0.001)  # a slow reader, whom the threads would outrun
        taken += size
        assert number == expected and sum(made) - taken <= 100 + threads * max(sizes)
    assert taken == sum(sizes)


def test_a_reader_that_stops_leaves_no_thread_and_no_more_work():
    started = []
    results = prefetched(lambda n: (started.append(n), 500), range(50), 4, 64, 100)
    next(results)
    results.close()
    assert len(started) <= 2 and not any(
        "tinyinfer-decode" in thread.name for thread in threading.enumerate()
    )
