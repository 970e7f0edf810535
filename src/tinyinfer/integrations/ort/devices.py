"""The GPU that sessions and values share, and ONNX Runtime's names for where things run."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from tinyinfer.errors import TinyInferWarning
from tinyinfer.gpu import GPUContext, device_of, forks, list_adapters
from tinyinfer.gpu.context import open_context
from tinyinfer.integrations.ort.errors import InvalidArgument

WEBGPU, CUDA, CPU = "WebGpuExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]]

_shared: GPUContext | None = None
_lock = threading.Lock()


def get_available_providers() -> list[str]:
    """What can run a model on this machine, the best first, by ONNX Runtime's names."""
    return [WEBGPU, CPU] if not forks.is_forked and list_adapters() else [CPU]


def shared_context(device: str) -> GPUContext | None:
    """None means NumPy. A package may make many sessions, and a context costs time and memory."""
    global _shared
    if device == "auto" and forks.is_forked:
        advice = 'start workers with multiprocessing.get_context("spawn") to keep it'
        message = f"running on NumPy, because this process was forked after the GPU was opened; {advice}"
        warnings.warn(message, TinyInferWarning, stacklevel=1)
        return None
    if device not in ("auto", "gpu") or forks.is_forked:
        return open_context(None, device)
    with _lock:
        if _shared is None or not device_of(_shared).is_open:
            _shared = open_context(None, device)
        return _shared


def options_by_provider(
    providers: Providers | None, provider_options: ProviderOptions | None
) -> dict[str, dict[str, str]]:
    """A provider's options come with its name in a pair, or at its place in `provider_options`."""
    if isinstance(providers, str):
        providers = [providers]
    entries: list[Any] = list(providers or ())
    if entries and provider_options is not None:
        if len(entries) != len(provider_options):
            raise InvalidArgument(f"there are {len(provider_options)} options for {len(entries)} providers")
        entries = list(zip(entries, provider_options, strict=True))
    found: dict[str, dict[str, str]] = {}
    for entry in entries:
        match (entry, {}) if isinstance(entry, str) else entry:
            case (str(name), Mapping() as options):
                found.setdefault(name, {str(key): str(value) for key, value in options.items()})
            case _:
                raise InvalidArgument(f"a provider is a name, or a name and a dict of options, not {entry!r}")
    return found


def _renew_lock() -> None:
    """The thread that held it is not in the child."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
