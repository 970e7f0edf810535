"""The base of all operators, which runs a subclass's own WGSL."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from tinyinfer.errors import DeviceError, InputError, ShaderError
from tinyinfer.gpu import GPUContext, Resource, activity, device_of
from tinyinfer.tensor import Tensor, checked_shape, checked_tensor
from tinyinfer.toolkit.user_kernel import Kernel, reflect
from tinyinfer.toolkit.wgsl import Variable
from tinyinfer.toolkit.wgsl.types import Scalar, Struct, innermost


class Operator(Resource):
    """Takes Tensors and gives a new one. For your own, set `wgsl` and define `compute_output_shape`.

    The shader's last `read_write` storage variable is the output, which starts as zeros. Its other storage
    variables are the inputs, in the order of their bindings. Parameters reach it by name: as overrides,
    as uniform variables, or as members of a uniform struct.
    """

    wgsl: str = ""
    entry_point: str | None = None

    def __init__(self, ctx: GPUContext) -> None:
        self._context, self._device = ctx, device_of(ctx)
        self._is_destroyed = False

    @abstractmethod
    def compute_output_shape(self, input_shapes: Sequence[Sequence[int]], **params: Any) -> Sequence[int]:
        """The shape that `forward` gives for inputs of these shapes."""

    def shader_parameters(self, input_shapes: Sequence[Sequence[int]], **params: Any) -> Mapping[str, Any]:
        """The values for the shader's overrides and uniforms. By default, `forward`'s parameters."""
        return params

    def workgroups(
        self, output_shape: Sequence[int], workgroup_size: Sequence[int], **params: Any
    ) -> int | Sequence[int]:
        """How many to launch. By default, enough along x to give each output element a thread."""
        return -(-math.prod(output_shape) // workgroup_size[0])

    def forward(self, inputs: Sequence[Tensor] | Tensor, **params: Any) -> Tensor:
        """Queue the work, and return its result without waiting. It has the first input's layout."""
        start, name = activity.begin(), type(self).__name__
        if self._is_destroyed:
            raise DeviceError(f"the {name} was destroyed")
        given = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        tensors = [checked_tensor(x, self._context, f"input {n} of {name}") for n, x in enumerate(given)]
        result = self._run(tensors, params)
        if start:
            activity.report_operation(self._device.gpu, name, start, tensors)
        return result

    def destroy(self) -> None:
        """An operator holds no memory, and its pipelines stay in the context's cache."""
        self._is_destroyed = True

    def _run(self, inputs: Sequence[Tensor], params: Mapping[str, Any]) -> Tensor:
        name = type(self).__name__
        if not self.wgsl:
            raise ShaderError(f"{name} has no shader: set its `wgsl`")
        source, entry = reflect(self._context, self.wgsl, self.entry_point)
        storage = [variable for variable in entry.variables.values() if variable.access != "uniform"]
        output = next((variable for variable in reversed(storage) if variable.access == "storage"), None)
        if output is None or not isinstance(element := innermost(output.type), Scalar):
            raise ShaderError(f"{name}'s shader must write its output to a read_write array of numbers")
        names = [variable.name for variable in storage if variable is not output]
        if len(inputs) != len(names):
            raise InputError(f"{name}: its inputs are [{', '.join(names)}], and it was given {len(inputs)}")

        shapes = [x.shape for x in inputs]
        shape = checked_shape(self.compute_output_shape(shapes, **params))
        result = Tensor.zeros(self._context, shape, element.dtype, inputs[0].layout if inputs else "NCHW")
        if not result.size:
            return result
        values = self.shader_parameters(shapes, **params)
        uniforms = [variable for variable in entry.variables.values() if variable.access == "uniform"]
        try:
            constants = {key: value for key, value in values.items() if key in entry.overrides}
            kernel = Kernel(self._context, source, entry.name, constants)
            bindings = {variable.name: _uniform(variable, values) for variable in uniforms}
            bindings |= {output.name: result, **dict(zip(names, inputs, strict=True))}
            kernel.bind(**bindings).run(self.workgroups(shape, kernel.workgroup_size, **params))
        except InputError as error:
            raise InputError(f"{name}: {error}") from error
        return result


def _uniform(variable: Variable, values: Mapping[str, Any]) -> Any:
    if variable.name in values:
        return values[variable.name]
    if not isinstance(variable.type, Struct):
        raise InputError(f"missing parameter {variable.name!r}")
    return {member.name: values[member.name] for member in variable.type.members if member.name in values}
