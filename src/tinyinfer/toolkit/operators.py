"""Operators for building a network by hand. They go through the engine's compiler, one layer at a time."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

from tinyinfer.errors import InputError, ModelError
from tinyinfer.gpu import Tensor, activity, device_of
from tinyinfer.gpu.tensor import Layout, checked_layout, checked_shape, view_of
from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import Node, apply
from tinyinfer.ir.model import TensorInfo
from tinyinfer.ir.types import FLOAT32, TensorType
from tinyinfer.kernels import Choose, first_choice
from tinyinfer.kernels.matmul import in_one_dispatch
from tinyinfer.nn import layers
from tinyinfer.runtime import GpuRunner
from tinyinfer.toolkit.custom_operator import Operator

_MAX_RUNNERS = 512


@dataclass(frozen=True, eq=False)
class _OneLayer:
    """A model whose weights are among its inputs."""

    layer: layers.Layer
    parameters: Mapping[str, Any]
    inputs: tuple[TensorInfo, ...] = ()
    optional_inputs: tuple[TensorInfo, ...] = ()
    outputs: tuple[TensorInfo, ...] = ()
    modules: Mapping[str, str] = field(default_factory=dict)
    is_random = False

    def lower(self, inputs: Mapping[str, Node]) -> dict[str, Node]:
        return {"y": self.layer(*inputs.values(), **self.parameters)}


class _BuiltIn(Operator):
    _kind: ClassVar[str]
    _in_one_dispatch: ClassVar[bool] = False  # even where two would be faster

    def compute_output_shape(
        self, input_shapes: Sequence[Sequence[int]], *, layout: Layout = "NCHW", **params: Any
    ) -> tuple[int, ...]:
        with self._blaming_inputs():
            types = [TensorType(FLOAT32, checked_shape(shape)) for shape in input_shapes]
            nodes = {str(n): apply(ops.Input(str(n), type)) for n, type in enumerate(types)}
            return tuple(
                map(int, self._model(len(nodes), checked_layout(layout), params).lower(nodes)["y"].shape)
            )

    def _run(self, inputs: Sequence[Tensor], params: Mapping[str, Any]) -> Tensor:
        if not inputs:
            self.compute_output_shape([])  # raises, saying which inputs it takes
        x = inputs[0]
        # With three channels and a 3x3 window, a converted weight has the right shape too.
        if any(other.layout == "NHWC" and len(other.shape) == 4 for other in inputs[1:]):
            raise InputError(
                f"{type(self).__name__}: the weight is NHWC, but it must be "
                "[filters, channels / groups, height, width] for x in either layout"
            )
        # Only the batch size is left to the runner, which makes it symbolic once it changes.
        key = (self._kind, repr(params), x.layout, x.shape[1:], *[(t.dtype, t.shape) for t in inputs[1:]])
        choose = in_one_dispatch if self._in_one_dispatch else first_choice
        with self._blaming_inputs():
            y = _queue(key, inputs, lambda: self._model(len(inputs), x.layout, params), choose)
        return y if x.layout == y.layout else view_of(y, y.shape, x.layout)

    def _model(self, count: int, layout: Layout, params: Mapping[str, Any]) -> _OneLayer:
        layer = layers.LAYERS[self._kind]
        tensors = layers.tensors_of(layer)
        if not sum(tensors.values()) <= count <= len(tensors):
            names = (name if is_required else f"optionally {name}" for name, is_required in tensors.items())
            raise ModelError(f"its inputs are [{', '.join(names)}], and it was given {count}")
        layers.check_parameters(layer, params)
        return _OneLayer(layer, {**params, "layout": layout} if layers.takes_layout(layer) else params)

    @contextmanager
    def _blaming_inputs(self) -> Iterator[None]:
        try:
            yield
        except ModelError as error:
            raise InputError(f"{type(self).__name__}: {error}") from error


class Conv2dOperator(_BuiltIn):
    """Inputs: x in either layout, weight [filters, channels / groups, height, width], optionally bias.

    Parameters: `stride=1`, `padding=0` and `dilation=1`, each an int or a pair; `groups=1`.
    """

    _kind = "conv2d"


class Conv2dBiasReLUOperator(_BuiltIn):
    """`Conv2dOperator` with a bias, then ReLU, in one dispatch."""

    _kind, _in_one_dispatch = "conv2d_bias_relu", True


class MaxPoolOperator(_BuiltIn):
    """Input: x in either layout. Parameters: `pool_size`, `stride=pool_size`, `padding=0`; ints or pairs."""

    _kind = "max_pool"


class DenseOperator(_BuiltIn):
    """x @ weight.T + bias. Inputs: x [batch, in], weight [out, in], optionally bias [out]."""

    _kind = "dense"


class ReLUOperator(_BuiltIn):
    """max(x, 0)."""

    _kind = "relu"


class SoftmaxOperator(_BuiltIn):
    """exp(x) / sum(exp(x)) along `axis=-1`, without overflow."""

    _kind = "softmax"


class FlattenOperator(_BuiltIn):
    """A view of x in which the axes from `start_axis=1` on are one, in the order of memory."""

    _kind = "flatten"

    def _run(self, inputs: Sequence[Tensor], params: Mapping[str, Any]) -> Tensor:
        shape = self.compute_output_shape([x.shape for x in inputs], **params)
        return view_of(inputs[0], shape)


def convert_layout(x: Tensor, layout: Layout) -> Tensor:
    if len(x.shape) != 4:
        raise InputError(f"only a Tensor with 4 axes has a layout to convert, and this is {list(x.shape)}")
    if layout == x.layout:
        return view_of(x, x.shape)
    start, order = activity.begin(), (0, 2, 3, 1) if layout == "NHWC" else (0, 3, 1, 2)
    y = _queue((order, x.shape[1:]), [x], lambda: _OneLayer(build.transpose, {"order": order}), first_choice)
    if start:
        activity.report_operation(device_of(x.context).gpu, "Tensor.convert_layout", start, [x])
    return view_of(y, y.shape, layout)


def _queue(key: Hashable, inputs: Sequence[Tensor], model: Callable[[], _OneLayer], choose: Choose) -> Tensor:
    """Runners are kept with the device, so a new operator finds the plans of those before it."""
    context, feeds = inputs[0].context, {str(number): x for number, x in enumerate(inputs)}
    with device_of(context) as device:
        runner = device.runners.pop(key, None) or GpuRunner(context, model(), default=choose)
        program, _, _, extents = runner.ready_for(feeds)
        device.runners[key] = runner
        if len(device.runners) > _MAX_RUNNERS:
            device.runners.popitem(last=False)
        y: Tensor = program.queue(extents, feeds, keep=False)[0]
        return y
