"""The driver for wgpu-native, which the `wgpu` package ships."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import wgpu
from wgpu.backends.wgpu_native import _api, _helpers, extras, ffi, lib

from tinyinfer.gpu import dxc
from tinyinfer.gpu.c_types import parse_ahead
from tinyinfer.gpu.driver import Commands, Driver, Handle
from tinyinfer.gpu.requests import Request, Requests

parse_ahead(ffi)

_MIN_RESET_SECONDS = 0.01
# wgpu-native reports 0 for a subgroup's size, and no test kernel can find the smallest, since a compiler may
# choose anew for each kernel. These are the smallest in any GPU of NVIDIA, AMD and Intel, by their PCI IDs.
_MIN_SUBGROUP_BY_VENDOR = {0x10DE: 32, 0x1002: 32, 0x8086: 8}
_MIN_SUBGROUP = 4  # that WebGPU allows


class NativeDriver(Driver):
    ffi, lib, checked, error = ffi, lib, _api.libf, wgpu.GPUError
    requests = Requests(ffi, lib.WGPUCallbackMode_AllowProcessEvents)
    useful_features = ("timestamp-query", "shader-f16", "subgroup")
    _last_submit = 0.0

    @classmethod
    def adapters(cls) -> list[Handle]:
        with contextlib.suppress(RuntimeError):  # the program has already used wgpu, and chosen for itself
            if (library := dxc.find_library()) and (adapters := _adapters_with_dxc(library)):
                return adapters
            extras.set_instance_extras(backends=["Primary"])
        return list(wgpu.gpu.enumerate_adapters_sync())

    def _request_device(self, adapter: Handle, features: Sequence[str], limits: Mapping[str, int]) -> Handle:
        return adapter.request_device_sync(required_features=list(features), required_limits=dict(limits))

    @property
    def smallest_subgroup(self) -> int:
        if "subgroup" not in self.handle.features:
            return 1
        return _MIN_SUBGROUP_BY_VENDOR.get(self.handle.adapter.info["vendor_id"], _MIN_SUBGROUP)

    def in_dialect(self, source: str) -> str:
        # This compiler has subgroups whenever the device does, and refuses the directive that asks for them.
        return source.replace("enable subgroups;", "")

    def _engine_module(self, source: str) -> Handle:
        """The engine's kernels confine their own indices, so they need no bounds checks."""
        code = ffi.new("char[]", source.encode())
        wgsl = ffi.new("WGPUShaderSourceWGSL *")
        wgsl.chain.sType = lib.WGPUSType_ShaderSourceWGSL
        wgsl.code.data, wgsl.code.length = code, len(code) - 1
        descriptor = ffi.new("WGPUShaderModuleDescriptor *", {"nextInChain": ffi.addressof(wgsl.chain)})
        module = self.checked.wgpuDeviceCreateShaderModuleTrusted(self._device, descriptor, 0)
        return _api.GPUShaderModule("", module, self.handle)

    def _request_map(self, buffer: Any, mode: int, size: int) -> Request:
        request = Request()
        lib.wgpuBufferMapAsync(buffer, mode, 0, size, self.requests.callback("BufferMap", request))
        return request

    def _poll(self, request: Request, patience: float) -> None:
        # Its blocking wait has no time limit, and Python would not see Ctrl-C until that returned.
        if patience:
            time.sleep(patience)
        self._process_events()

    def _process_events(self) -> None:
        """Polling the device aborts the process if it turns out to be lost. Polling the instance does not."""
        lib.wgpuInstanceProcessEvents(_helpers.get_wgpu_instance())

    def submit(self, commands: Commands) -> None:
        # A submit aborts the process too, so a loss must be found first.
        if (now := time.perf_counter()) > self._last_submit + _MIN_RESET_SECONDS:
            self._process_events()
        self._last_submit = now
        self._require_alive()
        super().submit(commands)
        self.requests.raise_if_interrupted()  # it calls back too

    def discard(self, commands: Commands) -> None:
        """Releasing them frees neither them nor the buffers they name. Only running them does."""
        self.submit(commands)

    def wait(self) -> None:
        self._require_alive()
        request = Request()
        lib.wgpuQueueOnSubmittedWorkDone(self._queue, self.requests.callback("QueueWorkDone", request))
        self._await(request)

    @property
    def timestamp_period(self) -> float:
        return float(lib.wgpuQueueGetTimestampPeriod(self._queue))


def _adapters_with_dxc(library: Path) -> list[Handle]:
    """None, and wgpu as it was before, if that leaves Direct3D 12 no GPU: DXC needs shader model 6."""
    extras.set_instance_extras(backends=["Primary"], dx12_compiler="dxc", dxc_path=str(library))
    adapters = list(wgpu.gpu.enumerate_adapters_sync())
    if any(a.info["backend_type"] == "D3D12" and a.info["adapter_type"] != "CPU" for a in adapters):
        return adapters
    lib.wgpuInstanceRelease(_helpers._the_instance)
    _helpers._the_instance = None
    return []
