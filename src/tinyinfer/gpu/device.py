"""What the users of one GPU share: its lock, memory, pipelines, bind groups and counters."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

from cachetools import LRUCache

from tinyinfer.errors import DeviceError, LimitError
from tinyinfer.gpu import activity, forks
from tinyinfer.gpu.adapters import Adapter
from tinyinfer.gpu.bind_groups import BindGroups
from tinyinfer.gpu.buffers import Allocator, DeviceBuffer
from tinyinfer.gpu.copying import Bytes
from tinyinfer.gpu.driver import UNIFORM_BLOCK, Binding, Commands, Copy, Handle, Launch, PipelineRecipe
from tinyinfer.gpu.status import StatusLog
from tinyinfer.gpu.timestamps import Stopwatch, Timing, is_timed, read_times
from tinyinfer.gpu.transfers import Transfers
from tinyinfer.ir.types import Array
from tinyinfer.plan import TURN_BYTES, Dispatch, Layout, OnShader, Target

_PORTABLE_LIMITS = {
    "max-buffer-size": 256 << 20,
    "max-storage-buffer-binding-size": Target.max_binding_bytes,
    "max-storage-buffers-per-shader-stage": Target.max_storage_bindings,
    "max-compute-workgroup-storage-size": Target.max_workgroup_bytes,
    "max-compute-invocations-per-workgroup": Target.max_workgroup_threads,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-size-y": 256,
    "max-compute-workgroup-size-z": 64,
    "max-compute-workgroups-per-dimension": 65535,
    "max-uniform-buffer-binding-size": 65536,
    "max-bind-groups": 4,
    "min-storage-buffer-offset-alignment": 256,
    "min-uniform-buffer-offset-alignment": 256,
}
# Guesses, for a GPU whose cores the self-test has not counted. Too high a guess costs less than too low.
_CORES = {"discrete": 128, "integrated": 16, "unknown": 32, "software": 8}
# Metal lowers its limit for a kernel that needs many registers, and wgpu then skips the dispatch silently.
_MAX_THREADS, _MAX_METAL_THREADS = 1024, 512
_MAX_PIPELINES = 2048

T = TypeVar("T")

_devices: WeakSet[Device] = WeakSet()
_devices_lock = threading.Lock()


@dataclass(frozen=True)
class Stats:
    """How many of each were made or done so far, and the GPU memory held now and at most."""

    plans: int = 0
    pipelines: int = 0
    bind_groups: int = 0
    buffers: int = 0
    dispatches: int = 0
    submits: int = 0
    readbacks: int = 0
    bytes_in_use: int = 0
    peak_bytes: int = 0


class Encoded(NamedTuple):
    """Launches and copies, ready for one `Device.dispatch`."""

    commands: Commands
    launches: Sequence[Launch]
    detail: activity.Detail | None
    timing: Timing | None


class Device:
    """Use it only inside `with device:`, which takes its lock and checks that it is still open."""

    def __init__(self, adapter: Adapter, portable: bool) -> None:
        forks.claim()
        features = [name for name in adapter.driver.useful_features if name in adapter.info.features]
        features, limits = ([], _PORTABLE_LIMITS) if portable else (features, {})
        # A software driver needs the core that spinning would take.
        self.driver = adapter.driver(adapter.handle, features, limits, spin=adapter.info.type != "software")
        granted = dict(self.driver.handle.limits)
        self.info = replace(adapter.info, features=frozenset(features), limits=granted)
        # Kernels index bytes and elements in 32 bits, some of them signed.
        binding_bytes = min(granted["max-storage-buffer-binding-size"], granted["max-buffer-size"], 1 << 31)
        max_threads = _MAX_METAL_THREADS if self.info.backend == "Metal" else _MAX_THREADS
        self.target = Target(
            max_binding_bytes=binding_bytes & ~255,
            max_storage_bindings=min(granted["max-storage-buffers-per-shader-stage"], 16),
            max_workgroup_bytes=granted["max-compute-workgroup-storage-size"],
            max_workgroup_threads=min(granted["max-compute-invocations-per-workgroup"], max_threads),
            cores=_CORES[self.info.type],
            subgroup=self.driver.smallest_subgroup,
            matrix_unit=self.driver.matrix_unit,
            unrolls=not self.driver.uses_fxc,
        )
        self.counts: Counter[str] = Counter()
        self.gpu = activity.Gpu(adapter, portable)
        self.abandoned: deque[dict[int, Encoded]] = deque()  # commands whose program was collected
        self.is_open = True
        self._lock = threading.RLock()
        self._is_held: Callable[[], bool] = self._lock._is_owned  # type: ignore[attr-defined]
        self._pipelines: LRUCache[Hashable, Any] = LRUCache(_MAX_PIPELINES)
        self._bind_groups = BindGroups()
        self._allocator = Allocator(self.driver, self.gpu, self._bind_groups.forget)
        self.transfers = Transfers(self.driver, self.gpu, self._allocator, self.counts)
        self.log = StatusLog(self.driver)
        self.allocate = self._allocator.allocate
        forks.never_release_in_a_child(self, self.driver.handle)  # that may linger in a cycle
        with _devices_lock:
            _devices.add(self)

    def __enter__(self) -> Device:
        forks.claim()
        taken: list[bool] = []
        try:
            taken.extend(map(self._lock.acquire, [True]))  # one call of C, so Ctrl-C cannot part the two
            if not self.is_open:
                raise DeviceError("the GPUContext was destroyed")
            self.collect()
            return self
        except BaseException:
            if taken:  # an outer block may hold it too
                self._lock.release()
            raise

    @property
    def __exit__(self) -> Callable[..., None]:
        """The lock's own, which is in C. Ctrl-C could strike a method of ours before it had done anything."""
        return self._lock.__exit__

    def locked(self, work: Callable[[], T]) -> T:
        """Like `with`, but it also frees the lock if a debugger raises just as the block begins or ends."""
        was_held = self._is_held()
        try:
            with self:
                return work()
        except BaseException:
            while not was_held and self._is_held():
                self._lock.release()
            raise

    @cached_property
    def stopwatch(self) -> Stopwatch | None:
        return Stopwatch(self.driver, self._lock) if "timestamp-query" in self.info.features else None

    def stats(self) -> Stats:
        forks.claim()
        with self._lock:
            memory = self._allocator
            self.collect()
            return Stats(
                **self.counts,
                buffers=memory.created + len(self.transfers.staging) + len(self.transfers.downloads),
                bytes_in_use=memory.bytes_in_use,
                peak_bytes=memory.peak_bytes,
            )

    def close(self) -> None:
        if forks.is_forked:  # it is the parent's
            return
        with self._lock:
            if self.is_open:
                with contextlib.suppress(DeviceError):  # a lost device has nothing to wait for
                    self.collect()
                    self.driver.wait()
                with contextlib.suppress(DeviceError):
                    self.transfers.downloads.close()
                self.is_open = False
                self._pipelines.clear()
                self._bind_groups.clear()
                self.transfers.staging.close()
                self._allocator.empty_pool()

    @contextlib.contextmanager
    def compiling(self, dispatches: Sequence[Dispatch]) -> Iterator[dict[str, Handle]]:
        """Their pipelines by source. Those not in the cache compile in parallel while the block runs."""
        found = {d.source: self._pipelines[d.source] for d in dispatches if d.source in self._pipelines}
        missing = {
            d.source: PipelineRecipe(d.kernel, d.source, self._layout(d)[1])
            for d in dispatches
            if d.source not in found
        }
        if not missing:
            yield found
            return
        start = activity.begin()
        with self.driver.compiling(list(missing.values())) as compiled:
            yield found
            found.update(zip(missing, compiled, strict=True))
        self._keep_pipelines(found.items())
        self.counts["pipelines"] += len(missing)
        if start:
            activity.report_call(
                self.gpu, "compile", start, kernels=[recipe.name for recipe in missing.values()]
            )

    @contextlib.contextmanager
    def compiling_ahead(self) -> Iterator[OnShader]:
        """Gives a function that starts on a shader, for a plan that is to be loaded within the block."""
        with self.driver.compiling_ahead() as start:

            def on_shader(name: str, source: str, layout: Layout) -> None:
                if source not in self._pipelines:
                    start(PipelineRecipe(name, source, self.driver.layout(*layout)[1]))

            yield on_shader

    def pipelines(self, dispatches: Sequence[Dispatch]) -> list[Handle]:
        """One for each dispatch."""
        with self.compiling(dispatches) as found:
            pass
        return [found[dispatch.source] for dispatch in dispatches]

    def compiled(self, key: Hashable, name: str, compile: Callable[[], Any]) -> Any:
        """What `compile` makes of a user's WGSL. It is kept among the pipelines."""
        if key not in self._pipelines:
            start = activity.begin()
            self._keep_pipelines([(key, compile())])
            if start:
                activity.report_call(self.gpu, "compile", start, kernels=[name])
        return self._pipelines[key]

    def bind_group(
        self,
        dispatch: Dispatch,
        buffers: Sequence[DeviceBuffer],
        status_bytes: int,
        uniform_offset: int | None,
    ) -> Handle:
        """`buffers` end with the status, the uniforms and the gate, if the dispatch has those."""

        def create() -> Handle:
            own = zip(buffers, dispatch.offsets or [0] * len(dispatch.buffers), strict=False)
            bindings = [Binding(buffer.handle, offset, buffer.size - offset) for buffer, offset in own]
            if turn := dispatch.turn_binding:
                bindings[turn] = bindings[turn]._replace(size=TURN_BYTES)
            if status_bytes:
                bindings.append(Binding(buffers[len(bindings)].handle, 0, status_bytes))
            if uniform_offset is not None:
                bindings.append(Binding(buffers[len(bindings)].handle, uniform_offset, UNIFORM_BLOCK))
            if dispatch.gate is not None:
                bindings.append(Binding(buffers[-1].handle, 0, buffers[-1].size))
            return self.driver.create_bind_group(self._layout(dispatch)[0], bindings)

        return self.bound(buffers, (dispatch.offsets, status_bytes, uniform_offset, dispatch.gate), create)

    def bound(
        self, buffers: Sequence[DeviceBuffer], manner: Hashable, create: Callable[[], Handle]
    ) -> Handle:
        """The bind group that `create` makes. It is kept as long as all its buffers are."""
        key = (tuple([buffer.serial for buffer in buffers]), manner)
        if (group := self._bind_groups.get(key)) is None:
            self._bind_groups.add(key, group := create())
            self.counts["bind_groups"] += 1
        return group

    def kept_launches(
        self, serials: tuple[int, ...], owner: Hashable, create: Callable[[], list[Launch]]
    ) -> list[Launch]:
        """Those that `create` makes. Like a bind group, they are kept as long as all their buffers are."""
        if (launches := self._bind_groups.get((serials, owner))) is None:
            self._bind_groups.add((serials, owner), launches := create())
        return list(launches)

    def encode(
        self, launches: Sequence[Launch], copies: Sequence[Copy] = (), before: Sequence[Copy] = ()
    ) -> Encoded:
        """With timestamps, if something listens."""
        detail = activity.detail_wanted(self.gpu)
        if not (detail and launches and self.stopwatch):
            return Encoded(self.driver.encode(launches, copies, before), launches, detail, None)
        passes = [[launch] for launch in launches] if detail == "dispatch" else [launches]
        commands, timing = self.stopwatch.encode(passes, copies, before)
        return Encoded(commands, launches, detail, timing)

    def is_stale(self, encoded: Encoded) -> bool:
        """Whether a listener came or went since it was encoded. It then runs unobserved."""
        return encoded.detail != activity.detail_wanted(self.gpu)

    def dispatch(self, encoded: Encoded) -> None:
        start = encoded.detail and not self.is_stale(encoded) and activity.begin()
        self.submit(encoded.commands, len(encoded.launches))
        if start:
            activity.report(self.gpu, activity.Submission(start, encoded.launches, encoded.timing))

    def discard(self, encoded: Encoded) -> None:
        """The driver may run them, so call it only between runs, when their buffers hold nothing of use."""
        with contextlib.suppress(DeviceError):
            self.driver.discard(encoded.commands)

    def submit(self, commands: Commands, dispatches: int = 0) -> None:
        """Unobserved: it is for copies, and for the trials of tuning."""
        self.driver.submit(commands)
        self.counts["submits"] += 1
        self.counts["dispatches"] += dispatches

    def time_passes(self, passes: Sequence[Sequence[Launch]]) -> list[float] | None:
        """Runs them, and gives the seconds that each took, or None if the GPU cannot tell."""
        if self.stopwatch is None:
            return None
        commands, timing = self.stopwatch.encode(passes)
        self.submit(commands, sum(map(len, passes)))
        (times,) = read_times([timing])
        return [(end - start) * 1e-9 for start, end in times.tolist()] if is_timed(times).all() else None

    def reserve(self, size: int, pooled: bool = False) -> DeviceBuffer:
        """A buffer that a kernel can bind whole."""
        if size > (limit := self.target.max_binding_bytes):
            raise LimitError(f"{size:,} bytes are more than the {limit:,} that this device binds at once")
        return self.allocate(size, pooled=pooled)

    def store(self, array: Array, pooled: bool = False) -> DeviceBuffer:
        """A new buffer that holds `array`. One that is not `pooled` is taken to stay, like a weight."""
        buffer = self.reserve(array.nbytes, pooled)
        self.transfers.write(buffer, array, often=pooled)
        return buffer

    def store_all(self, arrays: Iterable[Array]) -> list[DeviceBuffer]:
        """Buffers that are to stay, as a model's weights do."""
        buffers: list[DeviceBuffer] = []

        def uploads() -> Iterator[tuple[DeviceBuffer, Array]]:
            for array in arrays:
                buffers.append(self.reserve(array.nbytes))
                yield buffers[-1], array

        self.transfers.write_once(uploads())
        return buffers

    def download(self, parts: Sequence[tuple[DeviceBuffer, int]]) -> list[Bytes]:
        """The first so many bytes of each buffer, in one readback, which brings the log along."""
        readback = self.transfers.readback([(buffer.handle, size) for buffer, size in parts], [self.log.part])
        if readback.copies or not readback.large:
            self.submit(self.driver.encode([], readback.copies))
        *data, log = self.transfers.read(readback)
        self.log.read(log)
        return data

    def make_room_in_log(self, size: int = 0) -> None:
        if not self.log.has_room(size):
            self.download([])

    def raise_faults(self, buffers: Iterable[DeviceBuffer] = (), of_all_threads: bool = False) -> None:
        """Waits for the runs that may have one. See `StatusLog.raise_faults`."""
        if self.log.used:
            self.download([])
        self.log.raise_faults((buffer.made_by for buffer in buffers), of_all_threads)

    def sync(self) -> None:
        if self.driver.is_idle:  # so that a sync after a readback adds nothing to a benchmark
            return
        start = activity.begin()
        self.submit(self.driver.encode([]))  # writes wait for a submit
        self.driver.wait()
        self.driver.is_idle = True
        if start:
            activity.report_call(self.gpu, "synchronize", start)

    def give_back_memory(self) -> None:
        """What is dropped is released at the device's next use, and there may be none. It takes the lock."""
        with contextlib.suppress(DeviceError):  # a closed or lost device holds nothing
            self.locked(self.sync)
            self.locked(self.transfers.downloads.close)

    def collect(self) -> None:
        """Release what has been dropped."""
        while self.abandoned:
            for encoded in self.abandoned.popleft().values():
                self.discard(encoded)
        self._allocator.collect()

    def _keep_pipelines(self, items: Iterable[tuple[Hashable, Any]]) -> None:
        # Ctrl-C inside an update leaves an LRUCache's fields out of step, so an empty one stands in for it.
        cache, self._pipelines = self._pipelines, LRUCache(_MAX_PIPELINES)
        cache.update(items)
        self._pipelines = cache

    def _layout(self, dispatch: Dispatch) -> tuple[Handle, Handle]:
        return self.driver.layout(*dispatch.layout)


def open_devices(gpu: activity.Gpu | None = None) -> list[Device]:
    """All of them, or only that of `gpu`."""
    if forks.is_forked:  # they are the parent's
        return []
    with _devices_lock:
        return [device for device in _devices if device.is_open and gpu in (None, device.gpu)]
