"""A network written as a list of layers. `docs/layer-lists.md` describes the format."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from tinyinfer.errors import InputError, ModelError, UnsupportedError
from tinyinfer.frontend.layers.weight_files import read_weights
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import MAX_EAGER_FOLD, Node, apply, placeholder, set_origin
from tinyinfer.ir.model import Model, TensorInfo
from tinyinfer.ir.stages import Lowered
from tinyinfer.ir.types import FLOAT32, as_array, convert
from tinyinfer.nn import layers

VERSION = 1


class _Input(msgspec.Struct, forbid_unknown_fields=True):
    name: str = "input"
    shape: tuple[Annotated[int, msgspec.Meta(ge=1, lt=1 << 31)] | str | None, ...] | None = None
    layout: Literal["NCHW", "NHWC"] = "NCHW"


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    layers: Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1)]
    input: _Input = msgspec.field(default_factory=_Input)
    output: str = "output"
    weights: Any = None
    description: str = ""


@dataclass(frozen=True)
class _Step:
    name: str
    layer: layers.Layer
    weights: dict[str, ops.Constant]
    parameters: dict[str, Any]


class LayerList(Model):
    """`find_file` locates the weights file that the document names."""

    opset = None

    def __init__(self, data: Mapping[str, Any], find_file: Callable[[str], Path] | None) -> None:
        document = _parsed(data)
        named = _named_weights(document.weights, find_file)
        self._steps = [_step(entry, number, named) for number, entry in enumerate(document.layers)]
        if repeated := [name for name, n in Counter(step.name for step in self._steps).items() if n > 1]:
            raise ModelError(f"two layers are called {repeated[0]!r}")
        self._input, self._output = document.input, document.output
        self.inputs = (TensorInfo(self._input.name, FLOAT32, self._input.shape),)
        self.outputs = (TensorInfo(self._output, FLOAT32, self._output_shape()),)
        self.modules = {step.name: step.name for step in self._steps}
        self.operator_counts = Counter(step.layer.__name__ for step in self._steps)
        self.unsupported: Counter[str] = Counter()
        self.constants = {weight.key: weight for step in self._steps for weight in step.weights.values()}
        layout = [(step.name, step.layer.__name__, step.weights, step.parameters) for step in self._steps]
        self.structure = ascii((self._input, self._output, layout))
        self.weight_bytes = sum(w.array.nbytes for step in self._steps for w in step.weights.values())

    def require_support(self) -> None:
        """A list that could be read needs nothing more."""

    def giving(self, names: Sequence[str]) -> LayerList:
        """It has only one output."""
        return self

    def lower(self, inputs: Mapping[str, Node]) -> Lowered:
        x = inputs[self._input.name]
        x.origin = ()
        for step in self._steps:
            try:
                x = self._apply(step, x)
            except ModelError as error:
                raise ModelError(f"layer {step.name!r} ({step.layer.__name__}): {error}") from error
            set_origin(x, (step.name,))
        return Lowered({self._output: x})

    def _apply(self, step: _Step, x: Node) -> Node:
        arguments = {name: apply(weight) for name, weight in step.weights.items()} | step.parameters
        if not layers.takes_layout(step.layer):
            return step.layer(x, **arguments)
        if self._input.layout == "NHWC" or x.rank != 4:
            return step.layer(x, layout=self._input.layout, **arguments)
        # Channels last is the faster order, and the compiler cancels the transposes between neighbours.
        return build.move_axis(step.layer(build.move_axis(x, 1, -1), layout="NHWC", **arguments), -1, 1)

    def _output_shape(self) -> tuple[int | str | None, ...] | None:
        """Known, and so checked at once, if no size of the input but the first is open."""
        if not self._input.shape:
            return None
        first, *others = self._input.shape
        sizes = [dim for dim in others if isinstance(dim, int)]
        if sizes != others:
            return None

        def shape_for(batch: int) -> list[int]:
            x = placeholder(self._input.name, FLOAT32, (batch, *sizes))
            return list(map(int, self.lower({self._input.name: x}).outputs[self._output].shape))

        if isinstance(first, int):
            return tuple(shape_for(first))
        pairs = zip(shape_for(1), shape_for(2), strict=True)
        return tuple(one if one == two else first if one == 1 else None for one, two in pairs)


def _parsed(data: Mapping[str, Any]) -> _Document:
    if isinstance(version := data.get("version"), int) and version != VERSION:
        raise UnsupportedError(f"the layer list has version {version}, and this tinyinfer reads {VERSION}")
    try:
        return msgspec.convert(data, _Document)
    except msgspec.ValidationError as error:
        raise ModelError(f"the layer list is not valid: {error}") from error


def _named_weights(weights: object, find_file: Callable[[str], Path] | None) -> Mapping[str, object]:
    if weights is None or isinstance(weights, Mapping):
        return weights or {}
    if not isinstance(weights, str | os.PathLike):
        raise ModelError(f"'weights' must be a file's name or arrays by name, not {type(weights).__name__}")
    if find_file is None:
        raise ModelError(f"the weights are in a separate file, {weights!r}: load the list by its path or URL")
    return read_weights(find_file(os.fspath(weights)))


def _step(entry: Mapping[str, Any], number: int, named: Mapping[str, object]) -> _Step:
    parameters = dict(entry)
    kind = parameters.pop("type", None)
    if not isinstance(kind, str) or kind not in layers.LAYERS:
        raise ModelError(f"layer {number} has the type {kind!r}; the types are {', '.join(layers.LAYERS)}")
    layer, name = layers.LAYERS[kind], parameters.pop("name", None)
    name = f"{kind}_{number}" if name is None else str(name)
    try:
        weights = {}
        for role, is_required in list(layers.tensors_of(layer).items())[1:]:
            if (value := parameters.pop(role, None)) is not None:
                weights[role] = _weight(value, role, f"{role} of layer {number}", named)
            elif is_required:
                raise ModelError(f"it has no {role!r}")
        layers.check_parameters(layer, parameters)
    except (ModelError, InputError) as error:
        raise ModelError(f"layer {name!r} ({kind}): {error}") from error
    return _Step(name, layer, weights, parameters)


def _weight(value: object, role: str, key: str, named: Mapping[str, object]) -> ops.Constant:
    if isinstance(value, str):
        if value not in named:
            raise ModelError(
                f"there are no weights called {value!r}, only: {', '.join(map(str, named)) or 'none'}"
            )
        value = named[value]
    array = as_array(value, role)
    if array.dtype.kind not in "iuf" or not array.size:
        raise ModelError(f"{role} must be numbers in nested lists of equal lengths, or the name of an array")
    array = convert(array if array.dtype.kind == "f" else array.astype(float), FLOAT32, role)
    if np.isnan(array).any():
        raise ModelError(f"{role} holds NaN")
    array = array.copy()  # the caller may change theirs before the first run uploads it
    return ops.Constant.of(array) if array.size <= MAX_EAGER_FOLD else ops.Constant(key, array)
