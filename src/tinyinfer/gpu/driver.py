"""One WebGPU device, at the level of handles.

Objects are made through the binding's Python API. What every run repeats (encoding, writing, submitting,
mapping) calls the C API beneath it, which is three times as fast.
"""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from tinyinfer.errors import DeviceError
from tinyinfer.gpu import fxc
from tinyinfer.gpu.copying import Bytes, Copier
from tinyinfer.gpu.forks import never_release
from tinyinfer.gpu.requests import Request, Requests
from tinyinfer.gpu.tasks import Helpers, Task, cancel
from tinyinfer.plan import MatrixUnit

Handle: TypeAlias = Any  # an object of the binding
Commands: TypeAlias = list[Any]  # command buffers, good for one submit. They are released when collected
Usage: TypeAlias = Literal["storage", "uniform", "upload", "readback", "timestamps"]
_Started = dict[tuple[str, Handle], Task[Handle]]  # pipelines, by source and layout

UNIFORM_BLOCK = 256  # bytes; the alignment that every device accepts for a binding's offset
MAX_TIMED_PASSES = 2048  # a query set holds 4,096 timestamps
PASS_TIMES_BYTES = 16

# wgpu reuses an encoder's command pool, which never shrinks and takes longer to reset for each pass that it
# once held. After 570 passes in one encoder, every later run took 130 microseconds more.
_MAX_PASSES_IN_AN_ENCODER = 8
# Waking from a blocking wait takes about as long as a small model runs, so short waits spin.
_SPIN_SECONDS = 0.02
_USAGES = {
    "storage": "STORAGE|UNIFORM|COPY_SRC|COPY_DST",  # a Kernel may bind any Tensor as a uniform
    "uniform": "UNIFORM|COPY_DST",
    "upload": "MAP_WRITE|COPY_SRC",
    "readback": "MAP_READ|COPY_DST",
    "timestamps": "QUERY_RESOLVE|COPY_SRC",
}


class OutOfMemoryError(DeviceError):
    """The GPU had no room for a buffer."""


class Work(NamedTuple):
    """What a launch does, as a profile tells it."""

    kernel: str
    source: str
    block: tuple[int, ...]
    bytes: int
    flops: int | None = None
    variant: str = ""
    nodes: tuple[str, ...] = ()  # the main ones first
    main_nodes: tuple[str, ...] = ()


class Launch(NamedTuple):
    pipeline: Handle
    bind_groups: tuple[Handle, ...]
    x: int
    y: int
    z: int
    describe: Callable[[], Work]
    offsets: tuple[int, ...] = ()  # of the first group's dynamic bindings


class Copy(NamedTuple):
    source: Handle  # or None, for zeros
    destination: Handle
    offset: int  # in the destination
    size: int
    source_offset: int = 0

    @staticmethod
    def clearing(buffer: Handle) -> Copy:
        return Copy(None, buffer, 0, buffer.size)


def in_words(size: int) -> int:
    """Rounded up to 4 bytes, since WebGPU copies and binds only whole words."""
    return size + -size % 4


class Binding(NamedTuple):
    buffer: Handle
    offset: int
    size: int


class PipelineRecipe(NamedTuple):
    name: str
    source: str
    layout: Handle


class Driver(ABC):
    """Not thread-safe. It never destroys an object, since submitting work that names a destroyed one aborts
    the process; an object is freed when the last reference to it goes."""

    ffi: ClassVar[Any]
    lib: ClassVar[Any]  # the C API
    checked: ClassVar[Any]  # the same, but raising the errors that the device reports
    error: ClassVar[type[Exception]]
    requests: ClassVar[Requests]
    required_features: ClassVar[tuple[str, ...]] = ()  # these change nothing that a shader can see
    useful_features: ClassVar[tuple[str, ...]]
    translates_at_submit: ClassVar[bool] = False  # so that a submit takes longer the more it holds
    pinned_page = 0  # the bytes in a page of pinned memory, or 0 if it cannot `pin`
    is_trusted_to_pin = False  # a driver that does it wrongly may lose the device, so the self-test decides

    def __init__(
        self, adapter: Handle, features: Sequence[str], limits: Mapping[str, int], spin: bool
    ) -> None:
        try:
            self.handle = self._request_device(adapter, [*self.required_features, *features], limits)
        except (RuntimeError, self.error) as error:
            raise DeviceError(f"cannot open the GPU: {error}") from error
        self._device, self._queue = self.handle._internal, self.handle.queue._internal
        self.uses_fxc = fxc.is_in_use(adapter.info["backend_type"], set(adapter.features))
        self.copier, self._started = Copier(), _Started()
        self.is_idle = True  # nothing was written or submitted since the host last caught up
        self._spin_seconds = _SPIN_SECONDS if spin else 0
        self._layouts: dict[tuple[int, bool, int, int], tuple[Handle, Handle]] = {}
        self._probe = self.create_buffer(4, "uniform")
        self._reading: Handle | None = None  # a readback buffer that is mapped, or may yet be

    @classmethod
    @abstractmethod
    def adapters(cls) -> list[Handle]: ...

    @abstractmethod
    def _request_device(
        self, adapter: Handle, features: Sequence[str], limits: Mapping[str, int]
    ) -> Handle: ...

    @abstractmethod
    def _engine_module(self, source: str) -> Handle: ...

    @abstractmethod
    def _request_map(self, buffer: Any, mode: int, size: int) -> Request: ...

    @abstractmethod
    def _poll(self, request: Request, patience: float) -> None:
        """Give `request` a chance to settle. It may be noticed `patience` seconds late."""

    @abstractmethod
    def wait(self) -> None:
        """Return once the work submitted so far is done."""

    @property
    @abstractmethod
    def timestamp_period(self) -> float:
        """Nanoseconds in one tick."""

    def in_dialect(self, source: str) -> str:
        """Standard WGSL, as this implementation's compiler takes it. Its lines keep their numbers."""
        return source

    @property
    def matrix_unit(self) -> MatrixUnit | None:
        return None

    @property
    @abstractmethod
    def smallest_subgroup(self) -> int:
        """1 if the device was opened without subgroups."""

    def create_buffer(self, size: int, usage: Usage) -> Handle:
        with self._reporting(f"cannot allocate {size:,} bytes of GPU memory", OutOfMemoryError):
            return self.handle.create_buffer(size=size, usage=_USAGES[usage])

    @property
    def pins(self) -> bool:
        return self.is_trusted_to_pin and self.pinned_page > 0

    def pin(self, memory: Bytes) -> Handle | None:
        """A buffer to copy from or to, whose contents are these whole pages of the host's own memory.
        None if the system refuses, and `pinned_page` is then 0."""
        raise NotImplementedError

    def release_pinned(self) -> None:
        """Call it after buffers from `pin` were dropped, to let go of their memory."""
        raise NotImplementedError

    def layout(self, inputs: int, has_status: bool, uniforms: int, dynamic: int) -> tuple[Handle, Handle]:
        """The bind group layout and pipeline layout for a kernel of the engine. Unless it is 0, binding
        `dynamic` gets its offset with each launch."""
        if (key := (inputs, has_status, uniforms, dynamic)) not in self._layouts:
            kinds = ["storage", *["read-only-storage"] * inputs]
            kinds += ["storage"] * has_status + ["uniform"] * uniforms
            entries = [
                {
                    "binding": n,
                    "visibility": "COMPUTE",
                    "buffer": {"type": kind, "has_dynamic_offset": 0 < n == dynamic},
                }
                for n, kind in enumerate(kinds)
            ]
            with self._reporting("cannot describe a kernel's buffers"):
                group = self.handle.create_bind_group_layout(entries=entries)
                self._layouts[key] = group, self.handle.create_pipeline_layout(bind_group_layouts=[group])
        return self._layouts[key]

    @contextmanager
    def compiling_ahead(self) -> Iterator[Callable[[PipelineRecipe], None]]:
        """Gives a function that starts on a kernel. `compiling` takes over those that it is asked for."""
        helpers, started = Helpers(os.cpu_count() or 1, "tinyinfer-compile"), _Started()

        def start(recipe: PipelineRecipe) -> None:
            if (key := (recipe.source, recipe.layout)) not in started:
                started[key] = Task(partial(self._create_pipeline, recipe))
                helpers.offer([started[key]])

        self._started = started
        try:
            yield start
        finally:
            while started:
                started.popitem()[1].cancel()

    @contextmanager
    def compiling(self, recipes: Sequence[PipelineRecipe]) -> Iterator[Iterator[Handle]]:
        """Kernels of the engine compile on other threads during the block. The iterator waits for each.

        Dawn's own asynchronous call takes several times as long over a model's kernels.
        """
        started = [self._started.pop((recipe.source, recipe.layout), None) for recipe in recipes]
        tasks = [x or Task(partial(self._create_pipeline, y)) for x, y in zip(started, recipes, strict=True)]
        threads = min(started.count(None), os.cpu_count() or 1)
        try:
            Helpers(threads, "tinyinfer-compile").offer(tasks, threads)
            yield map(Task.result, tasks)
        finally:
            cancel(tasks)

    def create_bind_group(self, layout: Handle, bindings: Sequence[Binding]) -> Handle:
        with self._reporting("cannot bind a kernel's buffers"):
            entries = [{"binding": n, "resource": binding._asdict()} for n, binding in enumerate(bindings)]
            return self.handle.create_bind_group(layout=layout, entries=entries)

    def encode(
        self, launches: Sequence[Launch], copies: Sequence[Copy] = (), before: Sequence[Copy] = ()
    ) -> Commands:
        """`copies` follow the launches."""
        encoder = self._begin(before)
        if launches:
            self._encode_pass(encoder, launches, self.ffi.NULL)
        return [self._finish(encoder, copies)]

    def encode_timed(
        self,
        passes: Sequence[Sequence[Launch]],
        copies: Sequence[Copy],
        before: Sequence[Copy],
        queries: Handle,
        times: Copy,
    ) -> Commands:
        """Like `encode`, and `times` carries the ticks at which each pass began and ended."""
        encoder, commands = self._begin(before), []
        writes = self.ffi.new("WGPUPassTimestampWrites *", {"querySet": queries._internal})
        descriptor = self.ffi.new("WGPUComputePassDescriptor *", {"timestampWrites": writes})
        for first in range(0, len(passes), MAX_TIMED_PASSES):
            some = passes[first : first + MAX_TIMED_PASSES]
            for number, launches in enumerate(some):
                if number % _MAX_PASSES_IN_AN_ENCODER == 0 and first + number:
                    commands.append(self._finish(encoder, ()))
                    encoder = self._begin(())
                writes.beginningOfPassWriteIndex, writes.endOfPassWriteIndex = 2 * number, 2 * number + 1
                self._encode_pass(encoder, launches, descriptor)
            self.lib.wgpuCommandEncoderResolveQuerySet(
                encoder, queries._internal, 0, 2 * len(some), times.source._internal, 0
            )
            offset, size = times.offset + first * PASS_TIMES_BYTES, len(some) * PASS_TIMES_BYTES
            self._encode_copy(encoder, times.source, times.destination, offset, size)
        return [*commands, self._finish(encoder, copies)]

    def submit(self, commands: Commands) -> None:
        self.end_interrupted_read()
        self.is_idle = False
        try:
            self.checked.wgpuQueueSubmit(self._queue, len(commands), commands)
        except self.error as error:
            raise DeviceError(f"the GPU refused the work: {error}") from error

    def discard(self, commands: Commands) -> None:  # noqa: B027
        """Let go of commands that were never submitted."""

    def write(self, buffer: Handle, data: Bytes, offset: int = 0) -> None:
        """Takes effect before the next submit. `data` is copied at once."""
        self.is_idle = False
        if data.size % 4:
            data = np.concatenate([data, np.zeros(-data.size % 4, np.uint8)])
        try:
            self.checked.wgpuQueueWriteBuffer(
                self._queue, buffer._internal, offset, self.ffi.from_buffer(data), data.size
            )
        except self.error as error:
            raise DeviceError(f"cannot upload {data.size:,} bytes: {error}") from error

    def read(self, buffer: Handle, ranges: Sequence[tuple[int, int]], size: int) -> list[Bytes]:
        """Copies of some (offset, length) ranges within the first `size` bytes of a readback buffer."""
        raw, lib = buffer._internal, self.lib
        self.end_interrupted_read()
        self._reading = buffer
        self.await_mapping(self._request_map(raw, lib.WGPUMapMode_Read, size), "cannot read the result back")
        mapped = self._bytes_at(lib.wgpuBufferGetConstMappedRange(raw, 0, size), size)
        data = [self.copier.copy_of(mapped[offset : offset + length]) for offset, length in ranges]
        lib.wgpuBufferUnmap(raw)
        self._reading = None
        return data

    def end_interrupted_read(self) -> None:
        """A mapping must come before it is undone. wgpu would else answer the buffer's next request as soon
        as the interrupted run is done, with that run's results."""
        if not self._reading:
            return
        self.copier.stop()
        self.wait()
        with suppress(self.error):  # it was not mapped
            self.checked.wgpuBufferUnmap(self._reading._internal)
        self._reading = None

    def map_for_writing(self, buffer: Handle) -> Request:
        return self._request_map(buffer._internal, self.lib.WGPUMapMode_Write, buffer.size)

    def map_for_reading(self, buffer: Handle) -> Request:
        return self._request_map(buffer._internal, self.lib.WGPUMapMode_Read, buffer.size)

    def readable(self, buffer: Handle) -> Bytes:
        """A mapped buffer's memory, valid until `unmap`."""
        size = buffer.size
        return self._bytes_at(self.lib.wgpuBufferGetConstMappedRange(buffer._internal, 0, size), size)

    def is_settled(self, request: Request) -> bool:
        """Does not wait."""
        if request.status is None:
            self._poll(request, patience=0)
            self.requests.raise_if_interrupted()
        return request.status is not None

    def await_mapping(self, request: Request, failure: str) -> None:
        if self._await(request) != self.lib.WGPUMapAsyncStatus_Success:
            raise DeviceError(f"{failure}; the GPU may have been lost or reset")

    def writable(self, buffer: Handle, size: int) -> Bytes:
        """The start of a mapped buffer, valid until `unmap`."""
        return self._bytes_at(self.lib.wgpuBufferGetMappedRange(buffer._internal, 0, size), size)

    def unmap(self, buffer: Handle) -> None:
        self.lib.wgpuBufferUnmap(buffer._internal)

    def _create_pipeline(self, recipe: PipelineRecipe) -> Handle:
        source = fxc.rewrite(recipe.source) if self.uses_fxc else recipe.source
        with self._reporting(f"the GPU's compiler refused the kernel {recipe.name}"):
            stage = {"module": self._engine_module(self.in_dialect(source)), "entry_point": "main"}
            return self.handle.create_compute_pipeline(label=recipe.name, layout=recipe.layout, compute=stage)

    def _bytes_at(self, pointer: Any, size: int) -> Bytes:
        return np.frombuffer(self.ffi.buffer(pointer, size), np.uint8)

    def _await(self, request: Request) -> int:
        start = time.perf_counter()
        while request.status is None:
            waited = time.perf_counter() - start
            self._poll(request, patience=min(waited / 200, 0.01) if waited > self._spin_seconds else 0)
            if waited > _SPIN_SECONDS:  # a lost device answers no request
                self._require_alive()
        self.requests.raise_if_interrupted()
        return request.status

    def _require_alive(self) -> None:
        """An empty write costs little, and fails once the library knows of a loss."""
        try:
            self.checked.wgpuQueueWriteBuffer(self._queue, self._probe._internal, 0, self._device, 0)
        except self.error as error:
            never_release(self.handle)  # wgpu would abort the process
            raise DeviceError("the GPU was lost or reset; open a new GPUContext") from error

    def _begin(self, copies: Sequence[Copy]) -> Any:
        encoder = self.lib.wgpuDeviceCreateCommandEncoder(self._device, self.ffi.NULL)
        for copy in copies:
            self._encode_copy(encoder, *copy)
        return encoder

    def _encode_pass(self, encoder: Any, launches: Sequence[Launch], descriptor: Any) -> None:
        lib, null, current = self.lib, self.ffi.NULL, None
        compute_pass = lib.wgpuCommandEncoderBeginComputePass(encoder, descriptor)
        bind, dispatch = lib.wgpuComputePassEncoderSetBindGroup, lib.wgpuComputePassEncoderDispatchWorkgroups
        for pipeline, bind_groups, x, y, z, _, offsets in launches:
            if pipeline is not current:
                lib.wgpuComputePassEncoderSetPipeline(compute_pass, pipeline._internal)
                current = pipeline
            bind(compute_pass, 0, bind_groups[0]._internal, len(offsets), offsets or null)
            if len(bind_groups) > 1:  # only in users' own kernels
                for number, group in enumerate(bind_groups[1:], 1):
                    bind(compute_pass, number, group._internal, 0, null)
            dispatch(compute_pass, x, y, z)
        lib.wgpuComputePassEncoderEnd(compute_pass)
        lib.wgpuComputePassEncoderRelease(compute_pass)

    def _encode_copy(
        self,
        encoder: Any,
        source: Handle,
        destination: Handle,
        offset: int,
        size: int,
        source_offset: int = 0,
    ) -> None:
        if source is None:
            self.lib.wgpuCommandEncoderClearBuffer(encoder, destination._internal, offset, size)
        else:
            self.lib.wgpuCommandEncoderCopyBufferToBuffer(
                encoder, source._internal, source_offset, destination._internal, offset, size
            )

    def _finish(self, encoder: Any, copies: Sequence[Copy]) -> Any:
        lib = self.lib
        for copy in copies:
            self._encode_copy(encoder, *copy)
        try:
            commands = self.checked.wgpuCommandEncoderFinish(encoder, self.ffi.NULL)
            return self.ffi.gc(commands, lib.wgpuCommandBufferRelease)
        except self.error as error:
            raise DeviceError(f"the GPU refused the work: {error}") from error
        finally:
            lib.wgpuCommandEncoderRelease(encoder)

    @contextmanager
    def _reporting(self, what: str, kind: type[DeviceError] = DeviceError) -> Iterator[None]:
        try:
            yield
        except self.error as error:
            raise kind(f"{what}: {error}") from error
