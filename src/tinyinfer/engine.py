"""The engine: load a model, then run it."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, Literal, NamedTuple, Self, overload

import numpy.typing as npt

from tinyinfer.compiler import CompileOptions
from tinyinfer.errors import InputError, TinyInferError, TinyInferWarning
from tinyinfer.frontend import ModelSource, read_model
from tinyinfer.frontend.onnx.model import OnnxModel
from tinyinfer.gpu import DeviceArray, GPUContext, Resource, activity, device_of
from tinyinfer.gpu.context import open_context
from tinyinfer.ir.model import Model, TensorInfo, declared_state
from tinyinfer.ir.types import FLOAT64, Array
from tinyinfer.plan import MAX_TRIPS
from tinyinfer.runtime import Feed, NumpyRunner, Runner, checked_feeds
from tinyinfer.runtime.feeds import checked_outputs, checked_state
from tinyinfer.runtime.size_ranges import SizeRanges
from tinyinfer.runtime.tuning import Finding
from tinyinfer.runtime.verdicts import vet
from tinyinfer.tensor import Tensor, as_tensor


class _Loaded(NamedTuple):
    model: Model
    runner: Runner | NumpyRunner
    outputs: dict[str, TensorInfo]  # by name, since a model may list one twice


class InferenceEngine(Resource):
    """Runs one model. Threads may share it.

    Args:
        ctx: The GPU to use. By default the engine opens the best one.
        precision: With "fp16", weights and activations are stored in half precision and multiplied on
            matrix units where there are any. Sums and statistics stay float32, as do inputs and outputs.
        device: "gpu" insists on a WebGPU adapter, "cpu" runs on NumPy, and "auto" takes an adapter if
            there is one, and else warns and runs on NumPy.
        tune: True times the kernels' variants on this GPU before a plan's first run, unless that was done
            before, and keeps the winners in the cache folder. None uses winners that are there already.
            False keeps to the defaults.
        seed: Makes random operators give the same numbers, run for run, in every engine with this seed.
        max_loop_trips: A loop in the model that takes more turns raises `LimitError`.
        keep_fp32: The names of nodes whose results and weights stay float32 under "fp16".
            `tinyinfer check --precision fp16 --suggest` finds those that a model needs.
    """

    def __init__(
        self,
        ctx: GPUContext | None = None,
        precision: Literal["fp32", "fp16"] = "fp32",
        device: Literal["auto", "gpu", "cpu"] = "auto",
        *,
        tune: bool | None = None,
        seed: int | None = None,
        max_loop_trips: int = MAX_TRIPS,
        keep_fp32: Iterable[str] = (),
    ) -> None:
        if precision not in ("fp32", "fp16"):
            raise InputError(f"precision must be 'fp32' or 'fp16', not {precision!r}")
        for name, count in {"seed": seed or 0, "max_loop_trips": max_loop_trips}.items():
            if not isinstance(count, Integral) or count < 0:
                raise InputError(f"{name} must be an integer that is not negative, not {count!r}")
        if isinstance(keep_fp32, str) or not isinstance(keep_fp32, Iterable):
            raise InputError(f"keep_fp32 must be a list of node names, not {keep_fp32!r}")
        self._context = open_context(ctx, device)
        self._device = device_of(self._context) if self._context else None
        self._half = precision == "fp16" and _offers_half(self._context)
        self._tune, self._seed, self._max_trips = tune, seed, max_loop_trips
        self._keep_fp32 = frozenset(keep_fp32)
        self._loaded: _Loaded | None = None
        self._is_destroyed = False

    @property
    def context(self) -> GPUContext | None:
        """The GPU, or None on NumPy."""
        return self._context

    @property
    def precision(self) -> Literal["fp32", "fp16"]:
        """The precision in force, which is fp32 on NumPy and where halves fail the self-test."""
        return "fp16" if self._half else "fp32"

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return self._current().model.inputs

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        return self._current().model.outputs

    def load_model(
        self,
        source: ModelSource,
        *,
        example_inputs: object = None,
        dynamic_shapes: object = None,
        state: Mapping[str, str] | None = None,
    ) -> Self:
        """Load a model in place of any other. Kernels are compiled by the first run.

        Args:
            source: An ONNX model or a layer list: a path, an http(s) or hf:// URL, the file's bytes, an
                `onnx.ModelProto`, or a dict. Or PyTorch's `Module`, `ExportedProgram` or `ONNXProgram`.
            example_inputs: For a module, a tuple or a dict of the arguments of one call.
            dynamic_shapes: The sizes of those that may change, as `torch.onnx.export` takes them.
            state: For each input that an output feeds in the next run, such as a key-value cache, the name of
                that output. The engine then keeps the value, and `run` neither takes nor gives it.

        Raises:
            UnsupportedError: The model needs operators that tinyinfer lacks. It lists them all.
        """
        self._require_alive()
        model = read_model(source, example_inputs, dynamic_shapes)
        model.require_support()
        require_nodes(model, self._keep_fp32)
        if state is not None and (states := declared_state(model, state)):
            if not isinstance(model, OnnxModel):
                raise InputError("a layer list cannot have state")
            model = model.keeping(states)
        options = CompileOptions(half=self._half, keep_fp32=self._keep_fp32)
        runner = (
            Runner(self._device, model, options, self._tune, self._max_trips, self._seed)
            if self._device
            else NumpyRunner(model, self._max_trips, self._seed)
        )
        self._loaded = _Loaded(model, runner, {info.name: info for info in model.outputs})
        return self

    def warm_up(
        self,
        example: Mapping[str, npt.ArrayLike | Tensor] | None = None,
        /,
        *,
        outputs: Iterable[str] | None = None,
        **sizes: int | tuple[int, int] | range,
    ) -> Self:
        """Compile and keep all that runs with these sizes need. It runs nothing, so no state changes.

        It warns if a run may still compile: after a graph break, or as a state grows.

        Args:
            example: Inputs as for `run`. They give the sizes that are left out, and any deciding values.
            outputs: As for `run`. By default it prepares for all outputs, and for `infer`.
            sizes: By the name of each open dimension: a size, a `range`, or the least and the greatest size.
        """
        model, runner, infos = self._current()
        feeds = {} if example is None else checked_feeds(model, example, self._device)
        choices: list[tuple[str, ...] | None] = [None]
        if outputs is not None:
            choices = [tuple(filter(checked_outputs(model, outputs).__contains__, infos))]
        elif len(model.inputs) == 1 and len(infos) > 1:
            choices.append((model.outputs[0].name,))
        ranges = SizeRanges(model, sizes, feeds, runner.state.shapes())
        if isinstance(runner, Runner):
            _warn_of_later_plans(model, has_graph_break=runner.warm_up(ranges, choices))
        return self

    def run(
        self, inputs: Mapping[str, npt.ArrayLike | Tensor], outputs: Iterable[str] | None = None
    ) -> dict[str, Any]:
        """The outputs by name. They are the caller's: no later run changes them.

        They are arrays, unless an input is a Tensor. Then they are Tensors, and the call does not wait.

        Args:
            outputs: The names of those to compute, in the order to return them. By default all, in the
                model's order.
        """
        start, (model, runner, infos) = activity.begin(), self._current()
        feeds, wanted = checked_feeds(model, inputs, self._device), None
        if outputs is not None:
            wanted = checked_outputs(model, outputs)
            # In the model's order, so that the order in which they are asked for takes no plan of its own.
            infos = {name: info for name, info in infos.items() if name in wanted}
        results = runner.run(feeds, None if wanted is None else tuple(infos))
        if start:
            gpu = self._device.gpu if self._device else None
            activity.report_operation(gpu, "InferenceEngine.run", start, feeds.values(), model.modules)
        found = {info.name: self._returned(info, x) for info, x in zip(infos.values(), results, strict=True)}
        return found if wanted is None else {name: found[name] for name in wanted}

    async def run_async(
        self, inputs: Mapping[str, npt.ArrayLike | Tensor], outputs: Iterable[str] | None = None
    ) -> dict[str, Any]:
        """`run` in another thread, so that the event loop goes on. Change no input until it returns."""
        import asyncio  # slow to import, and whoever awaits has it already

        return await asyncio.to_thread(self.run, inputs, outputs)

    @overload
    def infer(self, x: Tensor) -> Tensor: ...
    @overload
    def infer(self, x: npt.ArrayLike) -> Array: ...
    def infer(self, x: npt.ArrayLike | Tensor) -> Any:
        """The first output of a model that has one input. The others are not computed."""
        model = self._current().model
        inputs, outputs = model.inputs, model.outputs
        if len(inputs) != 1:
            names = [info.name for info in inputs]
            raise InputError(
                f"infer is for a model with one input, and this one has {names}: pass a dict to run"
            )
        if not outputs:
            raise InputError("all outputs of this model are state: call run")
        first = outputs[0].name
        return self.run({inputs[0].name: x}, [first] if len(outputs) > 1 else None)[first]

    @overload
    async def infer_async(self, x: Tensor) -> Tensor: ...
    @overload
    async def infer_async(self, x: npt.ArrayLike) -> Array: ...
    async def infer_async(self, x: npt.ArrayLike | Tensor) -> Any:
        """`infer` in another thread, so that the event loop goes on. Leave `x` unchanged until it returns."""
        import asyncio  # slow to import, and whoever awaits has it already

        return await asyncio.to_thread(lambda: self.infer(x))

    def get_state(self) -> dict[str, Array]:
        """Copies of the model's state, by the inputs' names. Before the first run, only what was set."""
        runner = self._current().runner
        with runner.state_lock:
            return runner.state.values()

    def reset_state(self, values: Mapping[str, npt.ArrayLike] | None = None) -> None:
        """Set the model's state to `values`, by the inputs' names, and the rest of it to zeros or no rows."""
        model, runner, _ = self._current()
        checked = checked_state(model, {} if values is None else values)
        with runner.state_lock:
            runner.state.reset(checked)

    def destroy(self) -> None:
        """Free the model's memory. Tensors that it returned stay valid."""
        self._loaded, self._is_destroyed = None, True
        if self._device:
            self._device.give_back_memory()

    def _returned(self, info: TensorInfo, result: Feed) -> Array | Tensor:
        if isinstance(result, DeviceArray):
            assert self._context
            return as_tensor(self._context, result)
        return result.astype(FLOAT64) if info.dtype is FLOAT64 else result

    def _current(self) -> _Loaded:
        if (loaded := self._loaded) is None:
            self._require_alive()
            raise TinyInferError("no model is loaded: call load_model first")
        return loaded

    def _require_alive(self) -> None:
        if self._is_destroyed:
            raise TinyInferError("the InferenceEngine was destroyed")


def require_nodes(model: Model, names: Iterable[str]) -> None:
    if unknown := [name for name in names if name not in model.modules]:
        raise InputError(f"cannot keep {unknown[0]!r} in fp32: the model has no node of that name")


def tune_again(engine: InferenceEngine, inputs: Mapping[str, npt.ArrayLike]) -> list[Finding]:
    loaded = engine._current()
    assert isinstance(loaded.runner, Runner)
    return loaded.runner.tune_again(checked_feeds(loaded.model, inputs, engine._device))


def _warn_of_later_plans(model: Model, has_graph_break: bool) -> None:
    if has_graph_break:
        message = "the model only up to its first graph break. Run typical inputs to compile the rest"
    elif growing := [state.input for state in model.state if state.axis is not None]:
        message = (
            f"only runs in which the state {growing[0]!r} is empty. "
            "Run a typical sequence to compile the others, and then call reset_state"
        )
    else:
        return
    warnings.warn(f"warm_up has compiled {message}", TinyInferWarning, stacklevel=3)


def _offers_half(context: GPUContext | None) -> bool:
    """Any sound GPU does: halves are packed and unpacked in core WGSL, and the arithmetic is in float32."""
    if context and vet(device_of(context)).allows_half:
        return True
    lack = f"{context.info.name} fails the self-test of halves" if context else "fp16 needs a GPU"
    warnings.warn(f"running in fp32, because {lack}", TinyInferWarning, stacklevel=3)
    return False
