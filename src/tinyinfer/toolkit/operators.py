"""Operators for building a network by hand. They go through the engine's compiler, one layer at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from tinyinfer.errors import InputError, ModelError
from tinyinfer.ir.graph import placeholder
from tinyinfer.ir.types import FLOAT32
from tinyinfer.kernels import first_choice
from tinyinfer.kernels.matmul import in_one_dispatch
from tinyinfer.nn import layers
from tinyinfer.runtime.single_layers import SingleLayer, queue_layer
from tinyinfer.tensor import Layout, Tensor, as_tensor, checked_layout, checked_shape, view_of
from tinyinfer.toolkit.custom_operator import Operator


class _BuiltIn(Operator):
    _kind: ClassVar[str]
    _in_one_dispatch: ClassVar[bool] = False  # even where two would be faster

    def compute_output_shape(
        self, input_shapes: Sequence[Sequence[int]], *, layout: Layout = "NCHW", **params: Any
    ) -> tuple[int, ...]:
        with self._blaming_inputs():
            shapes = enumerate(map(checked_shape, input_shapes))
            nodes = {str(n): placeholder(str(n), FLOAT32, shape) for n, shape in shapes}
            model = self._model(len(nodes), checked_layout(layout), params)
            return tuple(map(int, model.lower(nodes).outputs["y"].shape))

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
        # Only the batch size is left to the runtime, which makes it symbolic once it changes.
        key = (self._kind, repr(params), x.layout, x.shape[1:], *[(t.dtype, t.shape) for t in inputs[1:]])
        choose = in_one_dispatch if self._in_one_dispatch else first_choice
        with self._blaming_inputs():
            y = queue_layer(
                x.context, key, inputs, lambda: self._model(len(inputs), x.layout, params), choose
            )
        return as_tensor(x.context, y, x.layout)

    def _model(self, count: int, layout: Layout, params: Mapping[str, Any]) -> SingleLayer:
        layer = layers.LAYERS[self._kind]
        tensors = layers.tensors_of(layer)
        if not sum(tensors.values()) <= count <= len(tensors):
            names = (name if is_required else f"optionally {name}" for name, is_required in tensors.items())
            raise ModelError(f"its inputs are [{', '.join(names)}], and it was given {count}")
        layers.check_parameters(layer, params)
        return SingleLayer(layer, {**params, "layout": layout} if layers.takes_layout(layer) else params)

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
