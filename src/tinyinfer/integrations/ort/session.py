"""ONNX Runtime's calling convention, over an engine."""

from __future__ import annotations

import copy
import os
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from tinyinfer.engine import InferenceEngine
from tinyinfer.errors import PrecisionError
from tinyinfer.frontend import ModelSource
from tinyinfer.frontend.onnx.file import OnnxFile
from tinyinfer.frontend.onnx.interface import NodeArg
from tinyinfer.frontend.onnx.model import Metadata, OnnxModel
from tinyinfer.gpu import GPUContext, Resource, device_of
from tinyinfer.gpu.arrays import buffer_of, download_all
from tinyinfer.integrations.contexts import shared_context
from tinyinfer.integrations.ort import loading
from tinyinfer.integrations.ort.binding import IOBinding
from tinyinfer.integrations.ort.errors import Fail, InvalidArgument, refuse, translated
from tinyinfer.integrations.ort.options import SessionOptions
from tinyinfer.integrations.ort.providers import CPU, WEBGPU, ProviderOptions, Providers
from tinyinfer.integrations.ort.values import OrtValue, on_gpu, zeros
from tinyinfer.tensor import Tensor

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
        self._wishes = ctx, precision, device
        with translated():
            found = loading.read(path_or_bytes, self._sess_options)
            loaded = loading.prepared(found, self._sess_options)
            self._open(loaded.model)
            if isinstance(found, OnnxFile):
                self._has_read(found)
        _, self._interface, self._output_names, self._host_outputs = loaded
        self._input_names = [info.name for info in (*loaded.model.inputs, *loaded.model.optional_inputs)]
        # A Tensor holds them as float32.
        self._doubles = {info.name for info in loaded.model.outputs if info.dtype == np.float64}
        self._metadata = loaded.model.metadata if isinstance(loaded.model, OnnxModel) else Metadata()

    @property
    def context(self) -> GPUContext | None:
        """The GPU, or None on NumPy. ONNX Runtime has no such attribute."""
        return self._current().context

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[Any]:
        """The outputs in `output_names`, in that order; or all of them, if it is None or empty."""
        names = self._wanted(output_names)
        finished = {name: output for name, output in self._host_outputs.items() if name in names}
        parts = [part for name in names for part in (finished[name].parts if name in finished else [name])]
        with translated():
            if type(input_feed) is dict and {*map(type, input_feed.values())} == {np.ndarray}:  # saves time
                results = self._run(parts, input_feed, run_options, wait=False)
            else:
                feeds = self._feeds(input_feed)
                # Only a caller who passes a Tensor itself gets Tensors, and is not kept waiting.
                wait = not any(isinstance(x, Tensor) for x in input_feed.values())
                results = self._run(parts, feeds, run_options, wait)
                results = self._downloaded(results) if wait else results
            for name, output in finished.items():
                results[name] = output.finish([np.asarray(results[part]) for part in output.parts])
        return [results[name] for name in names]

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

        self._current()
        self._threads.submit(run)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: object = None,
    ) -> list[OrtValue]:
        """The outputs are on the host."""
        names = self._wanted(output_names)
        results = self._values(dict.fromkeys(names, "cpu"), input_dict_ort_values, run_options)
        return [results[name] for name in names]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: object = None) -> None:
        iobinding._run(self._values, run_options)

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
        self._engine.destroy()

    def _has_read(self, file: OnnxFile) -> None:
        """For a subclass, since the session does not keep the file."""

    def _open(self, model: ModelSource) -> None:
        context, precision, device = self._wishes
        if context is None and (context := shared_context(device)) is None:
            device = "cpu"
        self._engine = InferenceEngine(context, precision, device, seed=self._seed).load_model(model)
        self._threads, self._process = ThreadPoolExecutor(thread_name_prefix="run_async"), os.getpid()

    def _current(self) -> InferenceEngine:
        """ONNX Runtime's sessions survive a fork, which neither a GPU's driver nor a pool of threads does."""
        if self._process != os.getpid():
            self._inherited = self._engine  # never released, since its memory is the parent's
            self._open(self._engine._current().model)  # type: ignore[arg-type]
        return self._engine

    def _wanted(self, names: Sequence[str] | None) -> list[str]:
        if isinstance(names, str):
            raise InvalidArgument(f"output_names must be a list, such as [{names!r}], or None")
        wanted = [] if names is None else list(names)
        if unknown := [name for name in wanted if name not in self._output_names]:
            known = ", ".join(map(repr, self._output_names))
            raise InvalidArgument(f"unknown output {unknown[0]!r}. The model gives {known}")
        return wanted or self._output_names

    def _feeds(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise InvalidArgument(f"pass a dict of inputs by name, not {type(given).__name__}")
        context = self.context
        return {name: _unwrapped(value, context) for name, value in given.items()}

    def _run(
        self, names: list[str], feeds: Mapping[str, Any], run_options: object, wait: bool = True
    ) -> dict[str, Any]:
        """With `wait`, a fault that a kernel finds is raised here, and not by a later download."""
        engine = self._current()
        is_all = len(set(names)) == len(engine.outputs)  # then it shares the plans of `None`
        while True:
            _require_going(run_options)
            results = engine.run(feeds, None if is_all else names)
            try:
                if wait:
                    _raise_faults(results)
            except PrecisionError:
                _raise_faults(feeds)  # if it was an input's, no further run would mend it
                continue  # the engine now keeps more in float32
            _require_going(run_options)
            return results

    def _values(
        self, devices: Mapping[str, str], given: Mapping[str, Any], run_options: object
    ) -> dict[str, OrtValue]:
        """The outputs that `devices` names, each on its device."""
        if self._host_outputs.keys() & devices.keys():
            refuse("sequences, maps or strings in an OrtValue; call run")
        with translated():
            engine, feeds = self._current(), self._feeds(given)
            stay = {name for name, device in devices.items() if device != "cpu"} - self._doubles
            if stay and not any(isinstance(x, Tensor) for x in feeds.values()):
                feeds |= _largest_uploaded(engine, feeds)
            results = self._run(list(devices), feeds, run_options)
            results |= self._downloaded({name: x for name, x in results.items() if name not in stay})
            for name in stay:
                if not isinstance(results[name], Tensor):
                    results[name] = on_gpu(results[name], engine.context)
        return {name: OrtValue(results[name], device) for name, device in devices.items()}

    def _downloaded(self, results: dict[str, Any]) -> dict[str, Any]:
        tensors = {name: x for name, x in results.items() if isinstance(x, Tensor)}
        for name, array in zip(tensors, download_all(list(tensors.values())), strict=True):
            results[name] = array.astype(np.float64) if name in self._doubles else array
        return results


def _unwrapped(value: Any, context: GPUContext | None) -> Any:
    if isinstance(value, OrtValue):
        is_elsewhere = isinstance(value._data, Tensor) and value._data.context is not context
        return value.numpy() if is_elsewhere else value._data
    # torch lets NumPy view a tensor only once it is out of the autograd graph.
    return value.detach() if getattr(value, "requires_grad", False) else value


def _largest_uploaded(engine: InferenceEngine, feeds: Mapping[str, Any]) -> dict[str, Any]:
    """One Tensor among its inputs makes the engine leave its outputs on the GPU."""
    arrays = {
        x.name: feeds[x.name] for x in engine.inputs if getattr(feeds.get(x.name), "dtype", 0) is x.dtype
    }
    largest = sorted(arrays, key=lambda name: arrays[name].nbytes)[-1:]
    return {name: on_gpu(arrays[name], engine.context) for name in largest}


def _raise_faults(values: Mapping[str, Any]) -> None:
    if tensors := [x for x in values.values() if isinstance(x, Tensor)]:
        with device_of(tensors[0].context) as device:
            device.raise_faults(map(buffer_of, tensors))


def _require_going(run_options: object) -> None:
    if getattr(run_options, "terminate", False):
        raise Fail("the run was stopped, because its RunOptions have terminate set")
