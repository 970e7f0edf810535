"""ONNX Runtime's calling convention, over an engine."""

from __future__ import annotations

import copy
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy.typing as npt

from tinyinfer.frontend import ModelSource
from tinyinfer.frontend.onnx.file import OnnxFile
from tinyinfer.frontend.onnx.interface import NodeArg
from tinyinfer.frontend.onnx.model import Metadata, OnnxModel
from tinyinfer.gpu import GPUContext, Resource
from tinyinfer.integrations.ort import loading
from tinyinfer.integrations.ort.binding import IOBinding
from tinyinfer.integrations.ort.errors import InvalidArgument, translated
from tinyinfer.integrations.ort.execution import Executor
from tinyinfer.integrations.ort.options import SessionOptions
from tinyinfer.integrations.ort.providers import CPU, WEBGPU, ProviderOptions, Providers
from tinyinfer.integrations.ort.values import OrtValue, zeros

# The keywords that ONNX Runtime reads. Any other is refused, so that a misspelt `precision` is not lost.
_FOREIGN_KEYWORDS = frozenset({"disabled_optimizers", "enable_fallback", "read_config_from_model"})


class InferenceSession(Resource):
    """Stands in for `onnxruntime.InferenceSession`. Threads may share it.

    `providers` and `provider_options` have no effect: they name parts of ONNX Runtime.
    `ctx`, `precision` and `device` are those of `InferenceEngine`. Sessions with no `ctx` share one.
    """

    _seed: int | None = None

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: object = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        *,
        ctx: GPUContext | None = None,
        precision: Literal["fp32", "fp16"] = "fp32",
        device: Literal["auto", "gpu", "cpu"] = "auto",
        **foreign: object,
    ) -> None:
        if unknown := sorted(foreign.keys() - _FOREIGN_KEYWORDS):
            raise InvalidArgument(f"InferenceSession has no argument {unknown[0]!r}")
        self._sess_options = sess_options if isinstance(sess_options, SessionOptions) else SessionOptions()
        with translated():
            found = loading.read(path_or_bytes, self._sess_options)
            loaded = loading.prepared(found, self._sess_options)
            self._executor = Executor(loaded, ctx, precision, device, self._seed)
            if isinstance(found, OnnxFile):
                self._has_read(found)
        self._interface = loaded.interface
        self._metadata = loaded.model.metadata if isinstance(loaded.model, OnnxModel) else Metadata()

    @property
    def context(self) -> GPUContext | None:
        """The GPU, or None on NumPy. ONNX Runtime has no such attribute."""
        return self._executor.engine.context

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Any]:
        """The outputs in `output_names`, in that order; or all of them, if it is None or empty."""
        return self._executor.run(self._wanted(output_names), input_feed, run_options)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: object = None,
    ) -> None:
        """Another thread calls `callback(outputs, user_data, "")`, or `callback([], user_data, message)`."""
        names, feeds = self._wanted(output_names), copy.copy(input_feed)

        def run() -> None:
            try:
                results, failure = self.run(names, feeds, run_options), ""
            except Exception as error:
                results, failure = [], str(error) or repr(error)
            try:
                callback(results, user_data, failure)
            except Exception:  # the pool would keep it to itself
                traceback.print_exc()

        self._executor.in_background(run)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: object = None,
    ) -> list[OrtValue]:
        """The outputs are on the host."""
        names = self._wanted(output_names)
        results = self._executor.values(dict.fromkeys(names, "cpu"), input_dict_ort_values, run_options)
        return [results[name] for name in names]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        iobinding._run(self._executor, run_options)

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: npt.DTypeLike | int,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        """Zeros, on this session's context."""
        with translated():
            return zeros(self.context, shape, element_type, device_type)

    def get_inputs(self) -> list[NodeArg]:
        return copy.deepcopy(self._interface.inputs)

    def get_outputs(self) -> list[NodeArg]:
        """With the sizes that the file leaves out, where they follow from the inputs'."""
        return copy.deepcopy(self._interface.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default in the model."""
        return copy.deepcopy(self._interface.defaults)

    def get_modelmeta(self) -> Metadata:
        """Exporters keep such things as class names in its `custom_metadata_map`."""
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """What runs the model, by ONNX Runtime's name for it."""
        return [WEBGPU if self.context else CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self.get_providers()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Has no effect."""

    def disable_fallback(self) -> None:
        """Has no effect: a run that fails is never tried on another device."""

    def enable_fallback(self) -> None:
        """Has no effect either."""

    def destroy(self) -> None:
        """Free the model's memory."""
        self._executor.destroy()

    def _has_read(self, file: OnnxFile) -> None:
        """For a subclass, since the session does not keep the file."""

    def _wanted(self, names: Sequence[str] | None) -> list[str]:
        if isinstance(names, str):
            raise InvalidArgument(f"output_names must be a list, such as [{names!r}], or None")
        wanted = [] if names is None else list(names)
        if unknown := [name for name in wanted if name not in self._executor.output_names]:
            known = ", ".join(map(repr, self._executor.output_names))
            raise InvalidArgument(f"unknown output {unknown[0]!r}. The model gives {known}")
        return wanted or self._executor.output_names
