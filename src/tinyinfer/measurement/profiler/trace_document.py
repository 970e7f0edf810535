"""Writes a recording as PyTorch's profiler would, so that one reader serves both and Perfetto opens it."""

from __future__ import annotations

import os
import socket
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from tinyinfer import __version__
from tinyinfer.gpu import activity
from tinyinfer.measurement.profiler.recording import KernelRun, Record, Recording, Submitted

Json: TypeAlias = dict[str, Any]

VERSION = 1
_QUEUE = 1  # the tid of a GPU's one queue
_FIRST_LANE = 1 << 30  # the tids of extra lanes lie above those of real threads
_GPU_DEVICE_TYPE = 1  # PyTorch's number for a GPU's memory
_TORCH_TYPES = {
    "bool": "bool",
    "float16": "c10::Half",
    "float32": "float",
    "int8": "signed char",
    "int16": "short int",
    "int32": "int",
    "int64": "long int",
    "uint8": "unsigned char",
    "uint32": "unsigned int",
}


def trace_document(
    recording: Recording, end: int, kernels: Sequence[KernelRun], ceilings: Json | None
) -> Json:
    writer = _Writer(recording, end)
    shaders = {source: n for n, source in enumerate(dict.fromkeys(run.work.source for run in kernels))}
    host = writer.host_events()
    device = [event for n, run in enumerate(kernels, 1) for event in writer.kernel(run, n, shaders)]
    infos, keys = [gpu.adapter.info for gpu in writer.gpus], ("name", "backend", "driver", "library")
    properties = [{"id": n} | {key: getattr(info, key) for key in keys} for n, info in enumerate(infos)]
    return {
        "schemaVersion": 1,
        "deviceProperties": properties,
        "host_name": socket.gethostname(),
        "displayTimeUnit": "ms",
        "baseTimeNanoseconds": recording.start_since_epoch,
        "tinyinfer": {
            "version": VERSION,
            "recorder": __version__,
            "shaders": list(shaders),
            "ceilings": ceilings,
        },
        "traceEvents": [*writer.track_names(), *host, *device],
    }


def uses_matrix_units(run: KernelRun) -> bool:
    return "subgroupMatrixMultiply" in run.work.source


class _Writer:
    def __init__(self, recording: Recording, end: int) -> None:
        self._recording, self._end, self._pid = recording, end, os.getpid()
        self._ids = {record: number for number, record in enumerate(list(recording.records), 1)}
        self.gpus = {gpu: n for n, gpu in enumerate(dict.fromkeys(r.gpu for r in self._ids if r.gpu))}
        self._thread_names = dict(recording.thread_names)
        self._tids: dict[Record, int] = {}

    def host_events(self) -> list[Json]:
        ranges: list[tuple[int, int, int, Json, Record | None]] = list(self._steps())
        instants = []
        for record in self._ids:
            event = record.event
            if isinstance(event, activity.MemoryChange):
                instants.append(self._memory(record, event))
            elif not isinstance(event, activity.Annotation):
                ranges.append((event.start, record.end, record.thread, self._call(record), record))
            elif event.end is None:
                instants.append(self._instant(record.thread, event.start, "user_annotation", event.name, {}))
            elif event.end > self._recording.start:
                described = {"cat": "user_annotation", "name": event.name, "args": {}}
                ranges.append((event.start, event.end, record.thread, described, record))
        return [*self._nested(ranges), *instants, *self._steady_memory()]

    def kernel(self, run: KernelRun, flow: int, shaders: dict[str, int]) -> list[Json]:
        """The kernel, and the two ends of the arrow from its submission."""
        record, work = run.submission, run.work
        assert record.gpu and isinstance(record.event, Submitted)
        args = {
            **self._links(record),
            "device": self.gpus[record.gpu],
            "stream": _QUEUE,
            "grid": run.grid,
            "block": work.block,
            "nodes": work.nodes,
            "module": run.module,
            **({} if work.flops is None else {"flops": work.flops}),
            "bytes": work.bytes,
            "variant": work.variant,
            "matrix units": uses_matrix_units(run),
            "shader": shaders[work.source],
        }
        on_gpu = {"pid": self.gpus[record.gpu], "tid": _QUEUE, "ts": self._us(run.start)}
        on_host = {"pid": self._pid, "tid": self._tids[record], "ts": self._us(record.event.start)}
        arrow, duration = {"cat": "ac2g", "name": "ac2g", "id": flow}, (run.end - run.start) / 1000
        return [
            {"ph": "X", "cat": "kernel", "name": work.kernel, **on_gpu, "dur": duration, "args": args},
            {"ph": "s", **arrow, **on_host},
            {"ph": "f", **arrow, **on_gpu, "bp": "e"},
        ]

    def track_names(self) -> Iterator[Json]:
        def named(kind: str, pid: int, tid: int, name: str) -> Json:
            place = {"pid": pid, "tid": tid, "ts": 0}
            return {"ph": "M", "name": f"{kind}_name", **place, "args": {"name": name}}

        yield named("process", self._pid, 0, "python")
        yield from (named("thread", self._pid, tid, name) for tid, name in self._thread_names.items())
        for gpu, index in self.gpus.items():
            yield named("process", index, 0, f"GPU {index}: {gpu.adapter.info.name}")
            yield named("thread", index, _QUEUE, "queue")

    def _steps(self) -> Iterator[tuple[int, int, int, Json, None]]:
        ends = list(self._recording.step_ends)
        worked = (record.end for record in self._ids if isinstance(record.event, activity.Operation))
        if ends and max(worked, default=0) > ends[-1]:
            ends.append(self._end)
        for number, (start, end) in enumerate(zip([self._recording.start, *ends], ends, strict=False)):
            described = {"cat": "user_annotation", "name": f"ProfilerStep#{number}", "args": {}}
            yield start, end, self._recording.thread, described, None

    def _nested(self, ranges: list[tuple[int, int, int, Json, Record | None]]) -> Iterator[Json]:
        """A track's ranges must nest. One that cuts across another, as a coroutine's may, gets a lane."""
        open_ends: dict[tuple[int, int], list[int]] = defaultdict(list)
        lanes: dict[tuple[int, int], int] = {}
        origin = self._recording.start
        for begun, end, thread, described, record in sorted(ranges, key=lambda r: (max(r[0], origin), -r[1])):
            start, lane = max(begun, origin), 0
            while not _enter(open_ends[thread, lane], start, end):
                lane += 1
            tid = lanes.setdefault((thread, lane), _FIRST_LANE + len(lanes)) if lane else thread
            self._thread_names.setdefault(tid, f"{self._thread_names.get(thread, 'thread')}, lane {lane}")
            if record:
                self._tids[record] = tid
            place = {"pid": self._pid, "tid": tid, "ts": self._us(start), "dur": (end - start) / 1000}
            yield {"ph": "X", **described, **place}

    def _call(self, record: Record) -> Json:
        match record.event:
            case activity.Operation(name, _, inputs, _):
                args = {
                    "External id": self._ids[record],
                    "Input Dims": [shape for shape, _ in inputs],
                    "Input type": [_TORCH_TYPES.get(str(dtype), str(dtype)) for _, dtype in inputs],
                }
                return {"cat": "cpu_op", "name": name, "args": args}
            case activity.Call(name, _, details):
                return {"cat": "webgpu_runtime", "name": name, "args": {**self._links(record), **details}}
        assert isinstance(record.event, Submitted)
        args = {**self._links(record), "dispatches": len(record.event.launches)}
        return {"cat": "webgpu_runtime", "name": "submit", "args": args}

    def _links(self, record: Record) -> Json:
        owner = {"External id": self._ids[record.owner]} if record.owner in self._ids else {}
        return {**owner, "correlation": self._ids[record]}

    def _memory(self, record: Record, change: activity.MemoryChange) -> Json:
        assert record.gpu
        args = {
            "Addr": change.serial + 1,
            "Bytes": change.bytes,
            "Total Allocated": change.in_use,
            "Total Reserved": change.reserved,
        }
        return self._memory_event(record.gpu, record.thread, record.end, args)

    def _steady_memory(self) -> Iterator[Json]:
        """Warm runs allocate nothing, so state what their GPU held from start to end."""
        recording = self._recording
        changed = {record.gpu for record in self._ids if isinstance(record.event, activity.MemoryChange)}
        for gpu, held in recording.bytes_at_start.items():
            if gpu in self.gpus and gpu not in changed:
                args = {"Bytes": 0, "Total Allocated": held}
                for time in (recording.start, self._end):
                    yield self._memory_event(gpu, recording.thread, time, args)

    def _memory_event(self, gpu: activity.Gpu, thread: int, time: int, args: Json) -> Json:
        device = {"Device Type": _GPU_DEVICE_TYPE, "Device Id": self.gpus[gpu]}
        return self._instant(thread, time, "cpu_instant_event", "[memory]", device | args)

    def _instant(self, thread: int, time: int, category: str, name: str, args: Json) -> Json:
        place = {"pid": self._pid, "tid": thread, "ts": self._us(time)}
        return {"ph": "i", "s": "t", "cat": category, "name": name, **place, "args": args}

    def _us(self, time: int) -> float:
        return max(time - self._recording.start, 0) / 1000


def _enter(open_ends: list[int], start: int, end: int) -> bool:
    """Put a range on a lane, unless it would outlast the range that it starts in."""
    while open_ends and open_ends[-1] <= start:
        open_ends.pop()
    if open_ends and open_ends[-1] < end:
        return False
    open_ends.append(end)
    return True
