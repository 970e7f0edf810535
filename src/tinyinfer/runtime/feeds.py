"""Checks what a caller passes against what a model declares."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.gpu import Device, DeviceArray
from tinyinfer.ir.model import Model, TensorInfo, computed_as
from tinyinfer.ir.types import DTYPES, FLOAT64, Array, as_array, as_dtype

Feed: TypeAlias = Array | DeviceArray


def checked_feeds(model: Model, given: Mapping[str, object], device: Device | None) -> dict[str, Feed]:
    """`given` in the model's order and element types."""
    if not isinstance(given, Mapping):
        raise InputError(
            f"pass a dict of inputs by name, not {type(given).__name__}. {_expected(model.inputs)}"
        )
    infos = model.inputs
    if len(given) != len(infos):
        infos += tuple(info for info in model.optional_inputs if info.name in given)
    if len(given) != len(infos) or not all(info.name in given for info in infos):
        known = {info.name for info in (*model.inputs, *model.optional_inputs)}
        faults = [f"unknown input {name!r}" for name in given if name not in known]
        faults += [f"missing input {info.name!r}" for info in model.inputs if info.name not in given]
        raise InputError(f"{', '.join(faults)}. {_expected(model.inputs)}")
    feeds = {info.name: _checked(info, given[info.name], device) for info in infos}
    if model.check_sizes:
        model.check_sizes({name: feed.shape for name, feed in feeds.items()})
    return feeds


def checked_outputs(model: Model, names: Iterable[str]) -> list[str]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise InputError(f"outputs must be a list of names, not {names!r}")
    known, names = [info.name for info in model.outputs], list(names)
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"unknown output {unknown[0]!r}. The model gives {', '.join(map(repr, known))}")
    if not names:
        raise InputError("outputs is empty: name at least one, or leave it out for all")
    return names


def checked_state(model: Model, given: Mapping[str, object]) -> dict[str, Array]:
    """Copies of `given`, in the model's element types."""
    infos = {state.input: TensorInfo(state.input, state.dtype, state.shape) for state in model.state}
    if not isinstance(given, Mapping):
        raise InputError(f"pass a dict of arrays by name, not {type(given).__name__}")
    if unknown := [name for name in given if name not in infos]:
        raise InputError(f"unknown state {unknown[0]!r}. The model has {list(infos) or 'none'}")
    arrays = {name: x.download() if isinstance(x, DeviceArray) else x for name, x in given.items()}
    return {name: np.array(_checked(infos[name], x, None)) for name, x in arrays.items()}


def _checked(info: TensorInfo, value: object, device: Device | None) -> Feed:
    if type(value) is np.ndarray and value.dtype is info.dtype is not FLOAT64:
        feed: Feed = value
    elif isinstance(value, DeviceArray):
        feed = _checked_tensor(info, value, device)
    else:
        feed = _checked_array(info, value, f"input {info.name!r}")
    if feed.shape != info.shape and info.shape is not None:
        misfits = (isinstance(dim, int) and dim != n for dim, n in zip(info.shape, feed.shape, strict=False))
        if len(feed.shape) != len(info.shape) or any(misfits):
            raise InputError(
                f"input {info.name!r} has shape {list(feed.shape)}, and the model expects {info}"
            )
    return feed


def _checked_tensor(info: TensorInfo, tensor: DeviceArray, device: Device | None) -> DeviceArray:
    if tensor._device is not device:
        place = "another GPUContext" if device else "a GPU, and this engine runs on NumPy"
        raise InputError(f"input {info.name!r} is a Tensor on {place}")
    if info.dtype is not None and tensor.dtype != computed_as(info.dtype):
        raise InputError(f"input {info.name!r} must be {info.dtype}, not a Tensor of {tensor.dtype}")
    return tensor


def _checked_array(info: TensorInfo, value: object, what: str) -> Array:
    array = as_array(value, what)
    dtype = computed_as(array.dtype.newbyteorder("=") if info.dtype is None else info.dtype)
    if array.dtype is dtype and info.dtype is not None:
        return array
    if dtype not in DTYPES:
        raise InputError(f"{what} cannot be {dtype}")
    return as_dtype(array if hasattr(value, "dtype") else value, dtype, what)


def _expected(inputs: Sequence[TensorInfo]) -> str:
    return f"The model takes {', '.join(f'{info.name!r} {info}' for info in inputs) or 'no input'}"
