"""The public handle on a GPU."""

from __future__ import annotations

import warnings
from functools import cache

from tinyinfer.errors import InputError, NoAdapterError, TinyInferWarning
from tinyinfer.gpu.activity import Gpu
from tinyinfer.gpu.adapters import AdapterInfo, choose_adapter
from tinyinfer.gpu.device import Device, Stats
from tinyinfer.gpu.resource import Resource


class GPUContext(Resource):
    """A GPU, with the pipelines and memory that its engines and tensors share. Threads may share it.

    Args:
        adapter: An index into the list that `tinyinfer devices` prints, or part of a name there.
            The default is the variable `TINYINFER_ADAPTER` if it is set, and else the best adapter.
        portable: Keep to WebGPU's default limits, and use no optional feature.

    Raises:
        NoAdapterError: The machine has no WebGPU adapter.
    """

    def __init__(self, adapter: int | str | None = None, *, portable: bool = False) -> None:
        self._device = Device(choose_adapter(adapter), portable)

    @property
    def info(self) -> AdapterInfo:
        """The adapter's name, backend and type, and the features and limits in force."""
        return self._device.info

    @property
    def stats(self) -> Stats:
        """A snapshot of the counters."""
        return self._device.stats()

    def sync(self) -> None:
        """Wait for all submitted work, and raise a fault that it met, unless a download already has."""
        with self._device as device:
            device.raise_faults(of_all_threads=True)
            device.sync()

    def destroy(self) -> None:
        """Close the context. Its engines and tensors raise `DeviceError` from then on."""
        self._device.close()

    def __deepcopy__(self, memo: object) -> GPUContext:
        """A GPU has no copies. Lightning asks for one of the options that `torch.compile` gets."""
        return self

    def __repr__(self) -> str:
        return f"<GPUContext on {self.info}>"


def open_context(given: GPUContext | None, device: str) -> GPUContext | None:
    """What an engine's `ctx` and `device` ask for. None means NumPy."""
    if device not in ("auto", "gpu", "cpu"):
        raise InputError(f"device must be 'auto', 'gpu' or 'cpu', not {device!r}")
    if given is not None:
        device_of(given)
        if device == "cpu":
            raise InputError("pass a GPUContext or device='cpu', not both")
        return given
    if device == "cpu":
        return None
    try:
        context = GPUContext()
    except NoAdapterError as error:
        if device == "gpu":
            raise
        _warn_once(f"running on NumPy, because {error}")
        return None
    if device == "auto" and context.info.type == "software":
        _warn_once(f'{context.info.name} is a software adapter; device="cpu" is faster on this machine')
    return context


def another_context(gpu: Gpu) -> GPUContext:
    """On the same adapter, with the same limits."""
    context = object.__new__(GPUContext)
    context._device = Device(gpu.adapter, gpu.portable)
    return context


def device_of(context: GPUContext) -> Device:
    if not isinstance(context, GPUContext):
        raise InputError(f"expected a GPUContext, not {type(context).__name__}")
    return context._device


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, TinyInferWarning, stacklevel=4)
