"""`IOBinding`: where a session's inputs come from and its outputs go, so that they can stay on the GPU."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from tinyinfer.integrations.ort import cuda
from tinyinfer.integrations.ort.errors import MisuseError
from tinyinfer.integrations.ort.execution import Executor
from tinyinfer.integrations.ort.values import (
    FIRST_HANDLE,
    OrtValue,
    as_element_type,
    checked_device,
    values_by_handle,
)
from tinyinfer.ir.types import Array, DType
from tinyinfer.tensor import Tensor, checked_shape


class _Session(Protocol):
    _executor: Executor


@dataclass(frozen=True)
class _InCuda:
    address: int
    shape: tuple[int, ...]
    dtype: DType


class IOBinding:
    """Bound memory is read and written by each run, not when it is bound."""

    def __init__(self, session: _Session) -> None:
        self._executor = session._executor
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue | _InCuda | str] = {}  # the place, or the device for a new value
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: npt.ArrayLike) -> None:
        self._inputs[_known(name, self._executor.input_names, "input")] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue | Tensor) -> None:
        self._inputs[_known(name, self._executor.input_names, "input")] = _as_value(ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: npt.DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """`buffer_ptr` is an address on the host or in CUDA's memory, or an OrtValue's `data_ptr()`."""
        place = _place_at(buffer_ptr, device_type, element_type, shape)
        self._inputs[_known(name, self._executor.input_names, "input")] = place

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue | Tensor) -> None:
        self._bind_output(name, _as_value(ortvalue))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: npt.DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """With no `buffer_ptr`, each run makes a new value on that device."""
        if buffer_ptr is None:
            self._bind_output(name, checked_device(device_type))
        elif element_type is None or shape is None:
            raise MisuseError("a buffer_ptr needs an element_type and a shape")
        else:
            self._bind_output(name, _place_at(buffer_ptr, device_type, element_type, shape))

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        if waiting := [name for name in self._outputs if name not in self._results]:
            raise MisuseError(f"output {waiting[0]!r} has no value yet: call run_with_iobinding")
        return [self._results[name] for name in self._outputs]

    def get_outputs_as_ortvaluevector(self) -> list[OrtValue]:
        return self.get_outputs()

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [np.array(value) for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Has no effect: the GPU does its work in order, and whatever reads a value waits for it."""

    def synchronize_outputs(self) -> None:
        """Has no effect either."""

    def _bind_output(self, name: str, place: OrtValue | _InCuda | str) -> None:
        self._outputs[_known(name, self._executor.output_names, "output")] = place
        self._results.pop(name, None)
        if isinstance(place, OrtValue):
            self._results[name] = place

    def _run(self, executor: Executor, run_options: object) -> None:
        if not self._outputs:
            raise MisuseError("no output is bound: call bind_output")
        feeds = {
            name: cuda.read(x.address, x.shape, x.dtype) if isinstance(x, _InCuda) else x
            for name, x in self._inputs.items()
        }
        devices = {name: _device_for(place) for name, place in self._outputs.items()}
        results = executor.values(devices, feeds, run_options)
        for name, place in self._outputs.items():  # all of them, before any is written
            if not isinstance(place, str):
                _require_fit(name, results[name], place)
        for name, place in self._outputs.items():
            if isinstance(place, OrtValue):
                place.update_inplace(results[name])
                results[name] = place
            elif isinstance(place, _InCuda):
                cuda.write(place.address, results[name].numpy())
        self._results = results


def _known(name: str, names: Collection[str], side: str) -> str:
    if name not in names:
        raise MisuseError(f"unknown {side} {name!r}. The model has {', '.join(map(repr, names))}")
    return name


def _as_value(given: OrtValue | Tensor) -> OrtValue:
    if not isinstance(given, OrtValue | Tensor):
        raise MisuseError(f"expected an OrtValue or a Tensor, not {type(given).__name__}")
    return given if isinstance(given, OrtValue) else OrtValue(given)


def _place_at(
    address: int, device: str, element_type: npt.DTypeLike | int, shape: Sequence[int]
) -> OrtValue | _InCuda:
    sizes, dtype = checked_shape(shape), as_element_type(element_type)
    if (value := values_by_handle.get(address)) is not None:
        if (value._data.dtype, value._data.size) != (dtype, math.prod(sizes)):
            held = f"{value._data.dtype}{value.shape()}"
            raise MisuseError(f"an OrtValue of {held} cannot be bound as {dtype}{list(sizes)}")
        return OrtValue(value._data.reshape(sizes), value.device_name())
    if 0 in sizes:  # the address of nothing is often null
        return OrtValue(np.empty(sizes, dtype))
    if not 0 < address < FIRST_HANDLE or checked_device(device) not in ("cpu", "cuda"):
        raise MisuseError(f"{address:#x} is not the data_ptr() of an OrtValue that still exists")
    if device == "cuda":
        return _InCuda(address, sizes, dtype)
    memory = (ctypes.c_char * (math.prod(sizes) * dtype.itemsize)).from_address(address)
    return OrtValue(np.frombuffer(memoryview(memory), dtype).reshape(sizes))


def _device_for(place: OrtValue | _InCuda | str) -> str:
    if isinstance(place, _InCuda):
        return "cpu"
    return place if isinstance(place, str) else place.device_name()


def _require_fit(name: str, result: OrtValue, place: OrtValue | _InCuda) -> None:
    made, bound = result._data, place if isinstance(place, _InCuda) else place._data
    if (made.dtype, made.shape) != (bound.dtype, bound.shape):
        has, room = (f"{x.dtype}{list(x.shape)}" for x in (made, bound))
        raise MisuseError(f"output {name!r} is {has}, and is bound to {room}")
