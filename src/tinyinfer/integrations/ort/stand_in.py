"""What differs where tinyinfer has replaced ONNX Runtime, under a program that knows nothing of it."""

from __future__ import annotations

import os
import time
import weakref
from pathlib import Path
from typing import Any

from tinyinfer.frontend import ModelSource
from tinyinfer.frontend.onnx.file import OnnxFile
from tinyinfer.frontend.onnx.saving import save
from tinyinfer.gpu import GPUContext
from tinyinfer.integrations.ort import replacing, session
from tinyinfer.integrations.ort.errors import InvalidArgument, refuse, translated
from tinyinfer.integrations.ort.options import SessionOptions
from tinyinfer.integrations.ort.providers import (
    CPU,
    CUDA,
    WEBGPU,
    ProviderOptions,
    Providers,
    has_adapter,
    options_by_provider,
)
from tinyinfer.integrations.ort.replacing import DeviceChoice, Precision
from tinyinfer.measurement.profiler import Profile, profile
from tinyinfer.storage import atomic_write

_seed: int | None = None


class InferenceSession(session.InferenceSession):
    """It runs where `replace_onnxruntime` said, whichever providers it is given.

    It reports those back, since packages check that they got what they asked for. `context` tells the truth.
    """

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        *,
        ctx: GPUContext | None = None,
        precision: Precision | None = None,
        device: DeviceChoice | None = None,
        **kwargs: object,  # ONNX Runtime ignores any keyword, and packages pass misspelt ones
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):  # it could hide an initializer
            kind = f"{type(sess_options).__module__}.{type(sess_options).__name__}"
            raise InvalidArgument(f"sess_options must be the stand-in's SessionOptions, not {kind}")
        precision = precision or replacing.settings().precision
        device = device or ("auto" if ctx else replacing.settings().device)
        self._seed = _seed
        super().__init__(path_or_bytes, sess_options, ctx=ctx, precision=precision, device=device)
        self.set_providers(
            providers or self._sess_options._providers, provider_options if providers else None
        )
        # Private in ONNX Runtime, and yet packages read them.
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None

        self._profile: Profile | None = None
        self._profile_start = time.time_ns() if self._sess_options.enable_profiling else 0
        if self._profile_start:
            self._profile = profile(self.context).__enter__()
            self._stop_profile = weakref.finalize(self, self._profile.__exit__)

    def get_providers(self) -> list[str]:
        return list(self._provider_options)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._provider_options.items()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """It changes only what is reported. As in ONNX Runtime, those that are not available are left out."""
        asked = options_by_provider(providers, provider_options) or {WEBGPU: {}}
        available = (WEBGPU, CUDA, CPU) if self.context else (CPU,)
        kept = {name: options for name, options in asked.items() if name in available}
        if CUDA in kept:
            kept[CUDA] = {"device_id": "0"} | kept[CUDA]
        self._provider_options = kept | {CPU: kept.get(CPU, {})}

    def end_profiling(self) -> str:
        """Write a trace of all that ran on the session's GPU since it began, and return its path."""
        recorded, self._profile = self._profile, None
        if recorded is None:
            return ""
        self._stop_profile()
        path = f"{self._sess_options.profile_file_prefix}_{self._profile_start}.json"
        with translated(), atomic_write(Path(path)) as file:
            file.write(recorded._trace())  # not compressed, since programs go on to `json.load` it
        return path

    def get_profiling_start_time_ns(self) -> int:
        return self._profile_start

    def set_ep_dynamic_options(self, options: dict[str, str]) -> None:
        """Has no effect."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Has no effect."""

    def get_tuning_results(self) -> list[dict[str, Any]]:
        return []

    def set_tuning_results(self, results: object, *, error_on_invalid: bool = False) -> None:
        """Has no effect."""

    def _has_read(self, file: OnnxFile) -> None:
        """A program that asks for the optimized model goes on to read it. It gets the model as it is."""
        entries = self._sess_options._entries
        if entries.get("ep.context_enable") == "1":
            refuse("saving a compiled model, which ep.context_enable asks for")
        if path := self._sess_options.optimized_model_filepath:
            if entries.get("session.save_model_format", Path(path).suffix[1:]).upper() == "ORT":
                refuse(f"saving {path} in ONNX Runtime's own format")
            save(file, Path(path), entries.get("session.optimized_model_external_initializers_file_name"))


def get_available_providers() -> list[str]:
    """With a GPU, CUDA's is among them: packages refuse to go on without it if their user asked for a GPU."""
    has_gpu = replacing.settings().device != "cpu" and has_adapter()
    return [WEBGPU, CUDA, CPU] if has_gpu else [CPU]


def get_all_providers() -> list[str]:
    return [WEBGPU, CUDA, CPU]


def get_device() -> str:
    return "GPU" if WEBGPU in get_available_providers() else "CPU"


def set_seed(seed: int) -> None:
    """For the random operators of later sessions. They draw other numbers than ONNX Runtime's do."""
    global _seed
    _seed = seed % 2**64
