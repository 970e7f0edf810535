"""`OrtValue`: an array on the host, or a `Tensor` on the GPU."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np
import numpy.typing as npt

from tinyinfer.frontend.onnx.file import element_type as dtype_of_code
from tinyinfer.frontend.onnx.file import type_code, type_name
from tinyinfer.gpu import GPUContext, device_of
from tinyinfer.gpu.arrays import buffer_of
from tinyinfer.gpu.driver import Copy, in_words
from tinyinfer.integrations.contexts import shared_context
from tinyinfer.integrations.ort import replacing
from tinyinfer.integrations.ort.environment import OrtMemoryInfo
from tinyinfer.integrations.ort.errors import MisuseError, translated
from tinyinfer.ir.types import DTYPES, Array, DType, as_array
from tinyinfer.tensor import Tensor, checked_shape

_DEVICES = ("cpu", "webgpu", "cuda", "gpu", "dml")  # all but the first are our GPU

# WebGPU has no addresses. No memory lies this high, so code that reads through one fails, and harms nothing.
FIRST_HANDLE = 1 << 62
_handles = itertools.count(FIRST_HANDLE, 1 << 40)
values_by_handle: WeakValueDictionary[int, OrtValue] = WeakValueDictionary()


@dataclass(frozen=True)
class OrtDevice:
    _name: str
    _id: int

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        return OrtDevice(checked_device(ort_device_name), device_id)

    def device_id(self) -> int:
        return self._id

    def device_type(self) -> int:
        return int(self._name != "cpu")


class OrtValue:
    """`OrtValue(tensor)` wraps a `Tensor`, and `OrtValue(array)` an array. Neither copies."""

    def __init__(self, data: Array | Tensor, device: str | None = None) -> None:
        self._data = data if isinstance(data, Tensor) else np.asarray(data, order="C")
        self._device = device or ("webgpu" if isinstance(data, Tensor) else "cpu")
        self._handle = 0

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """On "cpu" it shares the array's memory, if that is contiguous."""
        array = as_array(numpy_obj, "the value")
        if array.dtype.kind in "OSU":
            raise MisuseError(f"an OrtValue holds numbers, not {array.dtype}")
        if checked_device(device_type) == "cpu":
            return cls(array)
        with translated():
            return cls(on_gpu(array, shared_context(replacing.settings().device)), device_type)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """The same bytes, read as another type of that size."""
        if (dtype := as_element_type(onnx_element_type)).itemsize != data.itemsize:
            raise MisuseError(f"an array of {data.dtype} cannot be read as {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: npt.DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> OrtValue:
        """It starts as zeros."""
        if memory_info:
            device_type = "cpu" if memory_info.name in ("Cpu", "CudaPinned") else "webgpu"
        with translated():
            is_host = checked_device(device_type) == "cpu"
            context = None if is_host else shared_context(replacing.settings().device)
            return zeros(context, shape, element_type, device_type)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """Of memory on the host, which it shares."""
        return cls(np.from_dlpack(data))

    def numpy(self) -> Array:
        """A view of a value on the host, and a copy of one on the GPU."""
        with translated():
            return np.array(self._data) if self._is_held_for_the_gpu() else np.asarray(self._data)

    def tensor(self) -> Tensor:
        """The `Tensor` that holds a value on the GPU. ONNX Runtime has no such method."""
        if not isinstance(self._data, Tensor):
            raise MisuseError("the OrtValue is in the host's memory, so it has no Tensor")
        return self._data

    def update_inplace(self, data: Array | OrtValue) -> None:
        """Replace the contents with as many elements of the same type."""
        source, target = data._data if isinstance(data, OrtValue) else np.asarray(data), self._data
        if (source.dtype, source.size) != (target.dtype, target.size):
            given, held = (f"{x.dtype}{list(x.shape)}" for x in (source, target))
            raise MisuseError(f"cannot copy {given} into an OrtValue of {held}")
        with translated():
            if not isinstance(target, Tensor):
                target[...] = np.asarray(source).reshape(target.shape)
            elif isinstance(source, Tensor) and source.context is target.context:
                _copy_on_gpu(source, target)
            else:
                target.upload(np.asarray(source).reshape(target.shape))

    def data_ptr(self) -> int:
        """On the GPU it is a handle, which only `IOBinding` can use."""
        if self._device == "cpu":
            return np.asarray(self._data).ctypes.data
        if not self._handle:
            self._handle = next(_handles)
            values_by_handle[self._handle] = self
        return self._handle

    def device_name(self) -> str:
        return self._device

    def shape(self) -> list[int]:
        return list(self._data.shape)

    def data_type(self) -> str:
        return type_name(self._data.dtype)

    def element_type(self) -> int:
        return type_code(self._data.dtype)

    def tensor_size_in_bytes(self) -> int:
        return self._data.nbytes

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._data if isinstance(self._data, Tensor) else self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._on_host().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._on_host().__dlpack_device__()

    def _on_host(self) -> Array:
        if self._device != "cpu":
            raise BufferError("the OrtValue is in WebGPU's memory, which DLPack cannot share: call numpy()")
        return self.numpy()

    def _is_held_for_the_gpu(self) -> bool:
        return self._device != "cpu" and not isinstance(self._data, Tensor)


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    if len(src) != len(dst):
        raise MisuseError(f"cannot copy {len(src)} values into {len(dst)}")
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)


def on_gpu(array: Array, context: GPUContext | None) -> Array | Tensor:
    """A copy. It stays on the host if there is no GPU, or if a Tensor would round it, as it does float64."""
    return Tensor.from_array(context, array) if context and array.dtype in DTYPES else array.copy()


def zeros(
    context: GPUContext | None, shape: Sequence[int], element_type: npt.DTypeLike | int, device: str
) -> OrtValue:
    sizes, dtype = checked_shape(shape), as_element_type(element_type)
    if checked_device(device) != "cpu" and context and dtype in DTYPES:
        return OrtValue(Tensor.zeros(context, sizes, dtype), device)
    return OrtValue(np.zeros(sizes, dtype), device)


def as_element_type(given: npt.DTypeLike | int) -> DType:
    """From NumPy's name for it, or ONNX's number."""
    with translated():
        return dtype_of_code(given) if isinstance(given, int) else np.dtype(given)


def checked_device(name: str) -> str:
    if name not in _DEVICES:
        raise MisuseError(f"the device type must be one of {', '.join(_DEVICES)}, not {name!r}")
    return name


def _copy_on_gpu(source: Tensor, target: Tensor) -> None:
    with device_of(target.context) as device:
        old, new = buffer_of(source), buffer_of(target)
        if old is not new and source.size:
            device.submit(
                device.driver.encode([], [Copy(old.handle, new.handle, 0, in_words(source.nbytes))])
            )
            new.made_by = old.made_by
