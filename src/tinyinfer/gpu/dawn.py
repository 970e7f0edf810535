"""The driver for Dawn, Chrome's WebGPU, which the `wgpudawn` package ships. Only it offers matrix units."""

from __future__ import annotations

import contextlib
import os
import platform
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakSet

import wgpudawn
from wgpudawn.backends.dawn import _api, _helpers, extras, ffi, lib

from tinyinfer.errors import DeviceError
from tinyinfer.gpu.copying import Bytes
from tinyinfer.gpu.driver import Driver, Handle
from tinyinfer.gpu.matrix_units import best_matrix_unit
from tinyinfer.gpu.requests import Request, Requests
from tinyinfer.plan import MatrixUnit

_MATRIX_FEATURE = "chromium-experimental-subgroup-matrix"
_ADAPTER_TOGGLES = ("allow_unsafe_apis", "vulkan_enable_f16_on_nvidia", "use_vulkan_memory_model")
_PINNING_FEATURE = "host-mapped-pointer"
# Only Linux pins any array's pages, and only x86 promises that its caches see what a device writes.
_MAY_PIN = sys.platform == "linux" and platform.machine() == "x86_64"
_MAX_WAIT_NS = 50_000_000  # Python sees Ctrl-C only between waits

_consumed: WeakSet[Handle] = WeakSet()


class DawnDriver(Driver):
    ffi, lib, checked, error = ffi, lib, _api.libf, wgpudawn.GPUError
    requests = Requests(ffi, lib.WGPUCallbackMode_WaitAnyOnly)  # so never in another thread
    # Python may release an object in any thread, which Dawn survives only with its own lock.
    required_features = ("implicit-device-synchronization",)
    useful_features = ("timestamp-query", "shader-f16", "subgroups", _MATRIX_FEATURE)
    translates_at_submit = True

    def __init__(
        self, adapter: Handle, features: Sequence[str], limits: Mapping[str, int], spin: bool
    ) -> None:
        if adapter in _consumed:  # Dawn opens one device on an adapter object, so list them anew for another
            adapter = next(fresh for fresh in self.adapters() if dict(fresh.info) == dict(adapter.info))
        _consumed.add(adapter)
        pins = _MAY_PIN and _PINNING_FEATURE in adapter.features
        super().__init__(adapter, [*features, _PINNING_FEATURE] if pins else features, limits, spin)
        self.pinned_page = extras.get_host_memory_alignment(self.handle) if pins else 0
        self._instance = _helpers.get_wgpu_instance()

    @classmethod
    def adapters(cls) -> list[Handle]:
        # The binding keeps all devices' errors in one list, so a lost one's would be raised here.
        _api.error_handler.pending.clear()
        with _quiet():
            with contextlib.suppress(RuntimeError):  # the program has used Dawn, and chosen for itself
                extras.set_instance_extras(backends=["Primary"], enable_toggles=_ADAPTER_TOGGLES)
            return list(wgpudawn.gpu.enumerate_adapters_sync())

    def _request_device(self, adapter: Handle, features: Sequence[str], limits: Mapping[str, int]) -> Handle:
        return extras.request_device_sync(
            adapter,
            required_features=list(features),
            required_limits=dict(limits),
            disable_toggles=["timestamp_quantization"],
        )

    @property
    def smallest_subgroup(self) -> int:
        if "subgroups" not in self.handle.features:
            return 1
        info = ffi.new("WGPUAdapterInfo *")  # the Python API leaves this figure out
        lib.wgpuAdapterGetInfo(self.handle.adapter._internal, info)
        smallest = int(info.subgroupMinSize)
        lib.wgpuAdapterInfoFreeMembers(info[0])
        return smallest

    @property
    def matrix_unit(self) -> MatrixUnit | None:
        if not {_MATRIX_FEATURE, "shader-f16", "subgroups"} <= self.handle.features:
            return None
        return best_matrix_unit(extras.get_adapter_properties(self.handle.adapter)["subgroup_matrix_configs"])

    def pin(self, memory: Bytes) -> Handle | None:
        try:
            return extras.create_buffer_from_host_memory(self.handle, memory, usage="COPY_SRC|COPY_DST")
        except self.error:
            self.pinned_page = 0
            return None

    def release_pinned(self) -> None:
        """Dawn frees a buffer in the submit after the next one is done, and tells with its next events."""
        self.submit(self.encode([]))
        self.wait()
        self.submit(self.encode([]))
        lib.wgpuInstanceProcessEvents(self._instance)

    def _engine_module(self, source: str) -> Handle:
        return self.handle.create_shader_module(code=source)

    def _request_map(self, buffer: Any, mode: int, size: int) -> Request:
        request = Request()
        callback = self.requests.callback("BufferMap", request)
        request.future = _to_wait_for(lib.wgpuBufferMapAsync(buffer, mode, 0, size, callback))
        return request

    def _poll(self, request: Request, patience: float) -> None:
        status = lib.wgpuInstanceWaitAny(self._instance, 1, request.future, _MAX_WAIT_NS if patience else 0)
        if status == lib.WGPUWaitStatus_Error:
            raise DeviceError("cannot wait for the GPU; it may have been lost or reset")

    def wait(self) -> None:
        request = Request()
        callback = self.requests.callback("QueueWorkDone", request)
        request.future = _to_wait_for(lib.wgpuQueueOnSubmittedWorkDone(self._queue, callback))
        self._await(request)

    @property
    def timestamp_period(self) -> float:
        return 1.0  # Dawn converts ticks itself


def _to_wait_for(future: Any) -> Any:
    return ffi.new("WGPUFutureWaitInfo *", (future, False))


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Dawn prints a warning for each driver it passes over and each limit it rounds; nothing stops it."""
    if sys.stderr is None:
        yield
        return
    sys.stderr.flush()
    kept, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)
        os.close(nowhere)
