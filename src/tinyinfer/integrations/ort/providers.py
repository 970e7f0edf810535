"""ONNX Runtime's names for where things run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from tinyinfer.gpu import forks, list_adapters
from tinyinfer.integrations.ort.errors import InvalidArgument

WEBGPU, CUDA, CPU = "WebGpuExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]]


def get_available_providers() -> list[str]:
    """What can run a model on this machine, the best first, by ONNX Runtime's names."""
    return [WEBGPU, CPU] if has_adapter() else [CPU]


def has_adapter() -> bool:
    return not forks.is_forked and bool(list_adapters())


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
