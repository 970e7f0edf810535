"""Runs a session's model: from arrays and OrtValues to the engine, and back."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from tinyinfer.engine import InferenceEngine
from tinyinfer.errors import PrecisionError
from tinyinfer.frontend import ModelSource
from tinyinfer.gpu import GPUContext, device_of
from tinyinfer.gpu.arrays import buffer_of, download_all
from tinyinfer.integrations.contexts import shared_context
from tinyinfer.integrations.ort.errors import Fail, InvalidArgument, refuse, translated
from tinyinfer.integrations.ort.loading import Loaded
from tinyinfer.integrations.ort.replacing import DeviceChoice, Precision
from tinyinfer.integrations.ort.values import OrtValue, on_gpu
from tinyinfer.tensor import Tensor


class Executor:
    def __init__(
        self,
        loaded: Loaded,
        ctx: GPUContext | None,
        precision: Precision,
        device: DeviceChoice,
        seed: int | None,
    ) -> None:
        model, self._host_outputs, self.output_names = loaded.model, loaded.host_outputs, loaded.output_names
        self.input_names = [info.name for info in (*model.inputs, *model.optional_inputs)]
        # A Tensor holds them as float32.
        self._doubles = {info.name for info in model.outputs if info.dtype == np.float64}
        self._wishes = ctx, precision, device, seed
        self._open(model)

    @property
    def engine(self) -> InferenceEngine:
        self._survive_a_fork()
        return self._engine

    def in_background(self, work: Callable[[], None]) -> None:
        self._survive_a_fork()
        self._threads.submit(work)

    def destroy(self) -> None:
        self._engine.destroy()

    def run(self, names: list[str], input_feed: Mapping[str, Any], run_options: object) -> list[Any]:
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

    def values(
        self, devices: Mapping[str, str], given: Mapping[str, Any], run_options: object
    ) -> dict[str, OrtValue]:
        """The outputs that `devices` names, each on its device."""
        if self._host_outputs.keys() & devices.keys():
            refuse("sequences, maps or strings in an OrtValue; call run")
        with translated():
            engine, feeds = self.engine, self._feeds(given)
            stay = {name for name, device in devices.items() if device != "cpu"} - self._doubles
            if stay and not any(isinstance(x, Tensor) for x in feeds.values()):
                feeds |= _largest_uploaded(engine, feeds)
            results = self._run(list(devices), feeds, run_options)
            results |= self._downloaded({name: x for name, x in results.items() if name not in stay})
            for name in stay:
                if not isinstance(results[name], Tensor):
                    results[name] = on_gpu(results[name], engine.context)
        return {name: OrtValue(results[name], device) for name, device in devices.items()}

    def _open(self, model: ModelSource) -> None:
        context, precision, device, seed = self._wishes
        if context is None and (context := shared_context(device)) is None:
            device = "cpu"
        self._engine = InferenceEngine(context, precision, device, seed=seed).load_model(model)
        self._threads, self._process = ThreadPoolExecutor(thread_name_prefix="run_async"), os.getpid()

    def _survive_a_fork(self) -> None:
        """ONNX Runtime's sessions do, but neither a GPU's driver nor a pool of threads does."""
        if self._process != os.getpid():
            self._inherited = self._engine  # never released, since its memory is the parent's
            with translated():
                self._open(self._engine._current().model)  # type: ignore[arg-type]

    def _feeds(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(given, Mapping):
            raise InvalidArgument(f"pass a dict of inputs by name, not {type(given).__name__}")
        context = self.engine.context
        # To ONNX Runtime, None is an input that is left out.
        return {name: _unwrapped(value, context) for name, value in given.items() if value is not None}

    def _run(
        self, names: list[str], feeds: Mapping[str, Any], run_options: object, wait: bool = True
    ) -> dict[str, Any]:
        """With `wait`, a fault that a kernel finds is raised here, and not by a later download."""
        engine = self.engine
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
