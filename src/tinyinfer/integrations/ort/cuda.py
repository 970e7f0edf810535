"""Copies to and from CUDA's memory, for programs that bind the addresses of torch's or CuPy's tensors.

WebGPU cannot see that memory, so the bytes pass through the host.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from functools import cache

import numpy as np

from tinyinfer.integrations.ort.errors import MisuseError
from tinyinfer.ir.types import Array, DType

_DEVICE_ORDINAL = 9  # CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL


def read(address: int, shape: tuple[int, ...], dtype: DType) -> Array:
    array = np.empty(shape, dtype)
    if array.size:
        with _owner_of(address):
            _call("cuMemcpyDtoH_v2", c_void_p(array.ctypes.data), c_uint64(address), c_size_t(array.nbytes))
    return array


def write(address: int, array: Array) -> None:
    array = np.ascontiguousarray(array)
    if array.size:
        with _owner_of(address):
            _call("cuMemcpyHtoD_v2", c_uint64(address), c_void_p(array.ctypes.data), c_size_t(array.nbytes))
            _call("cuCtxSynchronize")  # the copy may return before it has arrived


@contextmanager
def _owner_of(address: int) -> Iterator[None]:
    """Enters the primary context of the address's device, which is the one that CUDA's runtime uses."""
    ordinal, device, context = c_int(), c_int(), c_void_p()
    _call("cuPointerGetAttribute", byref(ordinal), _DEVICE_ORDINAL, c_uint64(address))
    _call("cuDeviceGet", byref(device), ordinal)
    _call("cuDevicePrimaryCtxRetain", byref(context), device)
    _call("cuCtxPushCurrent_v2", context)
    try:
        _call("cuCtxSynchronize")  # any stream may still be using the memory
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(context))
        _call("cuDevicePrimaryCtxRelease_v2", device)


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_driver(), name)(*arguments):
        raise MisuseError(f"cannot reach the bound address in CUDA's memory: {name} gave error {status}")


@cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise MisuseError("the bound address is not an OrtValue's, and this machine has no CUDA") from error
