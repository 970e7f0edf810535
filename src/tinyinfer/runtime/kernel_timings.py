"""Prints the GPU's time for each kernel of a run, for `TINYINFER_DEBUG`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeVar

from tinyinfer import debug
from tinyinfer.gpu import activity
from tinyinfer.gpu.timestamps import read_times

T = TypeVar("T")


class _Submissions(list[activity.Submission]):
    detail: activity.Detail = "dispatch"
    gpu: activity.Gpu | None

    def hear(self, gpu: activity.Gpu | None, event: activity.Event, time: int) -> None:
        if isinstance(event, activity.Submission):
            self.append(event)


def with_timings(gpu: activity.Gpu, run: Callable[[], T]) -> T:
    submissions = _Submissions()
    submissions.gpu = gpu
    try:
        activity.listen(submissions)
        with debug.timed("the run"):
            result = run()
    finally:
        activity.stop_listening(submissions)
    debug.show(debug.Level.TIMINGS, "its kernels", lambda: _lines(submissions))
    return result


def _lines(submissions: _Submissions) -> Iterator[str]:
    """None on a GPU that has no timestamps."""
    for _, launches, timing in submissions:
        for launch, (start, end) in zip(launches, read_times([timing])[0] if timing else (), strict=False):
            work, nanoseconds = launch.describe(), max(int(end - start), 1)
            rates = f"{work.bytes / nanoseconds:8.1f} GB/s {(work.flops or 0) / nanoseconds:9.1f} GFLOP/s"
            yield f"{nanoseconds / 1e3:9.1f} us {rates}  {work.kernel}  {', '.join(work.main_nodes)}"
