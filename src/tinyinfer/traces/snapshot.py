"""What a snapshot of PyTorch's allocator says: the peak, what made it up, and why allocations failed."""

import os
import re
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import msgspec

from tinyinfer.errors import InputError, TraceError
from tinyinfer.storage import FileInfo
from tinyinfer.traces.discovery import printable_location
from tinyinfer.traces.snapshot_file import Entry, Segment, SnapshotFile, read_snapshot

_BLOCK_ALIGNMENT_BYTES = 512  # of a block's size
_SMALL_SEGMENT_BYTES = 2 << 20
_MIN_SPLIT_BYTES = 1 << 20  # in a larger segment, a block keeps a remainder of up to this size
_NATIVE = re.compile(r"^(\?\?)?$|\.(c|cc|cpp|cu|h|S)$")
_NO_HISTORY = (
    "The snapshot has no history, so the peak is the moment at which it was taken. "
    "Call torch.cuda.memory._record_memory_history() first."
)


class StackRow(msgspec.Struct, frozen=True):
    frames: tuple[str, ...]
    """Innermost first. Empty for blocks that were allocated before recording began."""
    bytes: int
    count: int


class FailedAllocation(msgspec.Struct, frozen=True):
    time_us: float | None
    """Since the history's first entry."""
    requested_bytes: int
    allocated_bytes: int
    reserved_bytes: int | None
    largest_free_block_bytes: int | None
    """Within what the allocator had reserved."""
    device_free_bytes: int | None
    frames: tuple[str, ...]


class Snapshot(msgspec.Struct, frozen=True):
    """Of one device. Allocated bytes are as requested, before the allocator rounds them."""

    device: int
    peak_bytes: int
    reserved_at_peak_bytes: int | None
    peak_reserved_bytes: int | None
    at_peak: list[StackRow]
    out_of_memory: list[FailedAllocation]
    notes: list[str]


class SnapshotHistory(msgspec.Struct, frozen=True):
    """Columns: what was allocated after so many `entries` of the history."""

    entries: list[int]
    allocated_bytes: list[int]
    by_stack: list[list[int]]
    """A column for each of the first stacks of `Snapshot.at_peak`."""


def load_snapshot(source: str | os.PathLike[str] | FileInfo, device: int | None = None) -> Snapshot:
    """Read a file of `torch.cuda.memory._dump_snapshot`. By default, of the device with the highest peak."""
    return summarise(open_snapshot(source), device)


def open_snapshot(source: str | os.PathLike[str] | FileInfo) -> SnapshotFile:
    try:
        return read_snapshot(source)
    except TraceError as error:
        shown = printable_location(source.location if isinstance(source, FileInfo) else source)
        raise TraceError(f"cannot open {shown}: {error}") from None


def devices_of(file: SnapshotFile) -> list[int]:
    used = {index for index, history in enumerate(file.device_traces) if history}
    return sorted(used | {segment.device for segment in file.segments}) or [0]


def summarise(file: SnapshotFile, device: int | None) -> Snapshot:
    devices = devices_of(file)
    if device is not None and device not in devices:
        raise InputError(f"the snapshot has no GPU{device}, only {', '.join(f'GPU{one}' for one in devices)}")
    summaries = [_summary(file, one) for one in devices if device in (None, one)]
    return max(summaries, key=lambda summary: summary.peak_bytes)


def history_of(file: SnapshotFile, summary: Snapshot, stacks: int, points: int) -> SnapshotHistory:
    """Thinned to about `points` by keeping each stretch's highest, so the peak is among them."""
    history, segments = _of_device(file, summary.device)
    allocator = _before(history, [] if summary.peak_reserved_bytes is None else segments)
    band_of = {row.frames: band for band, row in enumerate(summary.at_peak[:stacks])}
    held, known = [0] * (len(band_of) + 1), dict[int, int]()

    def count(address: int, sign: int) -> None:
        size, frames = allocator.blocks.get(address, (0, None))
        if id(frames) not in known:  # entries share their lists of frames
            known[id(frames)] = band_of.get(_frames(frames), -1)
        held[known[id(frames)]] += sign * size

    for address in allocator.blocks:
        count(address, 1)
    kept, stride = {-1: (0, allocator.allocated, held[:-1])}, len(history) // points + 1
    for index, entry in enumerate(history):
        count(entry.addr, -1)
        allocator.apply(entry)
        count(entry.addr, 1)
        if index // stride not in kept or allocator.allocated > kept[index // stride][1]:
            kept[index // stride] = (index + 1, allocator.allocated, held[:-1])
    entries, allocated, bands = map(list, zip(*kept.values(), strict=True))
    return SnapshotHistory(entries, allocated, [list(band) for band in zip(*bands, strict=True)])


@dataclass
class _Allocator:
    """Its state at one time."""

    blocks: dict[int, tuple[int, Any]] = field(default_factory=dict)
    """The size and the frames of each address that is in use."""
    segments: dict[int, int] = field(default_factory=dict)
    mapped: Counter[int] = field(default_factory=Counter)
    """Of expandable segments: 1 at each address where mapped memory starts, and -1 where it ends."""
    allocated: int = 0
    reserved: int = 0

    def apply(self, entry: Entry, sign: int = 1) -> None:
        """With a sign of -1, undoes it."""
        match entry.action:
            case "alloc" | "free_completed" | "free":
                self.allocated -= self.blocks.pop(entry.addr, (0, None))[0]
                if (entry.action == "alloc") == (sign > 0):
                    self.blocks[entry.addr] = entry.size, entry.frames
                    self.allocated += entry.size
            case "segment_alloc" | "segment_free":
                self.reserved -= self.segments.pop(entry.addr, 0)
                if (entry.action == "segment_alloc") == (sign > 0):
                    self.segments[entry.addr] = entry.size
                    self.reserved += entry.size
            case "segment_map" | "segment_unmap":
                sign *= 1 if entry.action == "segment_map" else -1
                self.mapped[entry.addr] += sign
                self.mapped[entry.addr + entry.size] -= sign
                self.reserved += sign * entry.size

    def largest_free_block(self) -> int:
        edges = sorted(address for address, change in self.mapped.items() if change)
        stretches = [(start, end, False) for start, end in pairwise(edges) if self.mapped[start] > 0]
        stretches += [
            (start, start + size, size > _SMALL_SEGMENT_BYTES) for start, size in self.segments.items()
        ]
        addresses, largest = sorted(self.blocks), 0
        for start, end, keeps_remainders in stretches:
            used = addresses[bisect_left(addresses, start) : bisect_left(addresses, end)]
            ends = [
                address + -(-self.blocks[address][0] // _BLOCK_ALIGNMENT_BYTES) * _BLOCK_ALIGNMENT_BYTES
                for address in used
            ]
            free = max(after - before for before, after in zip([start, *ends], [*used, end], strict=True))
            if free > _MIN_SPLIT_BYTES or not keeps_remainders:
                largest = max(largest, free)
        return largest


def _of_device(file: SnapshotFile, device: int) -> tuple[list[Entry], list[Segment]]:
    history = file.device_traces[device] if 0 <= device < len(file.device_traces) else []
    return history, [segment for segment in file.segments if segment.device == device]


def _summary(file: SnapshotFile, device: int) -> Snapshot:
    history, segments = _of_device(file, device)
    notes = [] if history else [_NO_HISTORY]
    peak, peak_reserved, entries = _peaks(_before(history, segments), history)
    # Where the history has allocations that no segment could hold, the two are not of one allocator.
    if not (has_segments := peak <= peak_reserved):
        notes.append("The segments do not fit the history, so these figures are the history's alone.")
        segments = []
        peak, _, entries = _peaks(_before(history, segments), history)

    allocator, failures = _before(history, segments), []
    at_peak, reserved_at_peak = list(allocator.blocks.values()), allocator.reserved
    for count, entry in enumerate(history, start=1):
        allocator.apply(entry)
        if count == entries:
            at_peak, reserved_at_peak = list(allocator.blocks.values()), allocator.reserved
        if entry.action == "oom":
            failures.append(
                FailedAllocation(
                    None if entry.time_us is None else entry.time_us - (history[0].time_us or 0),
                    entry.size,
                    allocator.allocated,
                    allocator.reserved if has_segments else None,
                    allocator.largest_free_block() if has_segments else None,
                    entry.device_free,
                    _frames(entry.frames),
                )
            )
    if not has_segments:
        return Snapshot(device, peak, None, None, _by_stack(at_peak), failures, notes)
    return Snapshot(device, peak, reserved_at_peak, peak_reserved, _by_stack(at_peak), failures, notes)


def _before(history: list[Entry], segments: list[Segment]) -> _Allocator:
    """The state before the history, which may start late or have lost its oldest entries."""
    allocator = _Allocator()
    for segment in segments:
        action = "segment_map" if segment.is_expandable else "segment_alloc"
        allocator.apply(Entry(action, segment.address, segment.total_size))
        address = segment.address
        for block in segment.blocks:
            address = address if block.address is None else block.address
            if block.state != "inactive":
                allocator.apply(
                    Entry("alloc", address, block.requested_size or block.size, frames=block.frames)
                )
            address += block.size
    for entry in reversed(history):
        allocator.apply(entry, -1)
    return allocator


def _peaks(allocator: _Allocator, history: list[Entry]) -> tuple[int, int, int]:
    """The most allocated, the most reserved, and after how many entries the first was reached."""
    peak, reserved, entries = allocator.allocated, allocator.reserved, 0
    for count, entry in enumerate(history, start=1):
        allocator.apply(entry)
        reserved = max(reserved, allocator.reserved)
        if allocator.allocated > peak:
            peak, entries = allocator.allocated, count
    return peak, reserved, entries


def _by_stack(blocks: list[tuple[int, Any]]) -> list[StackRow]:
    sizes, counts = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
    for size, frames in blocks:
        sizes[stack := _frames(frames)] += size
        counts[stack] += 1
    return [StackRow(stack, size, counts[stack]) for stack, size in sizes.most_common()]


def _frames(frames: object) -> tuple[str, ...]:
    """Written as a trace writes them. Those of C++ are left out, unless there are no others."""
    every = [frame for frame in frames if isinstance(frame, dict)] if isinstance(frames, list | tuple) else []
    of_python = [frame for frame in every if not _NATIVE.search(str(frame.get("filename")))]
    return tuple(f"{one.get('filename')}({one.get('line')}): {one.get('name')}" for one in of_python or every)
