"""Shortens wgpu's start-up.

For each C type that it first meets, cffi parses all of WebGPU's typedefs again, and a first run meets forty.
Here they are parsed in one go, into cffi's private cache. Opening a device and running a one-layer model then
takes 0.25 s of the calling thread's CPU time in place of 0.88 s (cffi 2.1, wgpu 0.33, lavapipe).
A type that is not listed still works; it is only parsed the slow way.
"""

from __future__ import annotations

from typing import Any

_STRUCTS = """
    AdapterInfo BindGroupDescriptor BindGroupEntry BindGroupLayoutDescriptor BindGroupLayoutEntry
    BufferBindingLayout BufferDescriptor ChainedStruct ComputePassDescriptor ComputePipelineDescriptor
    ComputeState DeviceDescriptor DeviceExtras DeviceLostCallbackInfo InstanceDescriptor InstanceExtras Limits
    NativeLimits PassTimestampWrites PipelineLayoutDescriptor QuerySetDescriptor QueueDescriptor
    RequestDeviceCallbackInfo ShaderModuleDescriptor ShaderSourceWGSL UncapturedErrorCallbackInfo
"""
_ARRAYS = "Adapter BindGroupEntry BindGroupLayout BindGroupLayoutEntry FeatureName"
_TYPES = [
    *(f"WGPU{name} *" for name in _STRUCTS.split()),
    *(f"WGPU{name}[]" for name in _ARRAYS.split()),
    *("WGPUBufferMapCallback", "WGPUQueueWorkDoneCallback", "WGPUChainedStruct * "),
    *("char[]", "char []", "size_t", "void *"),
]


def parse_ahead(ffi: Any) -> None:
    if (parsed := getattr(ffi, "_parsed_types", None)) is None:  # cffi does not promise this cache
        return
    # As a function's parameters; and pointers to them, since an array would decay.
    pointers = (name.replace("[]", "(*)[]") if "[]" in name else f"{name} *" for name in _TYPES)
    for name, pointer in zip(_TYPES, ffi.typeof(f"void(*)({', '.join(pointers)})").args, strict=True):
        parsed.setdefault(name, (pointer.item, False))
