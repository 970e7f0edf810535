"""Snapshots of PyTorch's allocator. Only their answers are kept, and not the files."""

from functools import lru_cache

import msgspec

from tinyinfer.traces import FileInfo, Snapshot
from tinyinfer.traces.call_stacks import telling_frames
from tinyinfer.traces.snapshot import SnapshotHistory, devices_of, history_of, open_snapshot, summarise
from tinyinfer.viewer.catalog import TraceName
from tinyinfer.viewer.context import Context, Index

_BANDS = 10
_POINTS = 1000


class SnapshotQuery(msgspec.Struct, frozen=True):
    run: str
    worker: str
    span: str
    device: Index | None = None


class SnapshotView(msgspec.Struct):
    """`places` has the telling frames of each stack at the peak, and `failure_places` of each failure."""

    devices: list[int]
    summary: Snapshot
    history: SnapshotHistory
    places: list[list[str]]
    failure_places: list[list[str]]


def snapshot(context: Context, query: SnapshotQuery) -> SnapshotView:
    """Allocations over time and at the peak, by stack. By default, of the device with the highest peak."""
    return _view(context.catalog.snapshot(TraceName(query.run, query.worker, query.span)), query.device)


@lru_cache(maxsize=8)
def _view(source: FileInfo, device: int | None) -> SnapshotView:
    file = open_snapshot(source)
    summary = summarise(file, device)
    return SnapshotView(
        devices_of(file),
        summary,
        history_of(file, summary, _BANDS, _POINTS),
        [telling_frames(row.frames) for row in summary.at_peak],
        [telling_frames(failure.frames) for failure in summary.out_of_memory],
    )
