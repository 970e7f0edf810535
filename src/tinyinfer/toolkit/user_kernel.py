"""Users' own WGSL: the pipeline is built once, and then fed many inputs."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tinyinfer.errors import DeviceError, InputError, LimitError, ShaderError
from tinyinfer.gpu import DeviceBuffer, GPUContext, Resource, activity, device_of, user_shaders
from tinyinfer.gpu.adapters import AdapterInfo
from tinyinfer.gpu.arrays import buffer_of
from tinyinfer.gpu.driver import Launch, Work
from tinyinfer.ir.types import Array
from tinyinfer.tensor import Tensor, checked_tensor
from tinyinfer.toolkit import wgsl as reflection

_OVERRIDE_RANGES = {"u32": (0, 2**32 - 1), "i32": (-(2**31), 2**31 - 1), "bool": (0, 1)}


class Kernel(Resource):
    """A compute shader, compiled. Out-of-range accesses in it stay within its own buffers, and its
    workgroup memory starts as zeros.

    Args:
        ctx: The GPU.
        wgsl: The shader's source.
        entry_point: Needed only if the shader has several.
        constants: Values for its `override` declarations, by name.

    Raises:
        ShaderError: The WGSL is not valid. The message shows the line, and those around it.
    """

    def __init__(
        self,
        ctx: GPUContext,
        wgsl: str,
        entry_point: str | None = None,
        constants: Mapping[str, float] | None = None,
    ) -> None:
        self._context, self._device = ctx, device_of(ctx)
        self._source, self._entry = reflect(ctx, wgsl, entry_point)
        values = _checked_constants(self._entry, constants or {})
        self._workgroup_size = self._entry.workgroup_size(values)
        self._check_limits(values)
        _refuse_adjacent_bools(self._entry, ctx.info)
        overrides = self._entry.overrides
        keyed = {overrides[name].key: value for name, value in values.items() if overrides[name].is_used}
        slots = tuple(user_shaders.Slot(v.group, v.binding, v.access) for v in self._entry.variables.values())
        code = reflection.with_workgroup_zeroed(self._entry)
        with self._device as device:
            pipeline = user_shaders.compile_pipeline(
                device, self._source, code, self._entry.name, keyed, slots
            )
        self._pipeline: user_shaders.Pipeline | None = pipeline

    @property
    def workgroup_size(self) -> tuple[int, ...]:
        """Along x, y and z, with the constants applied."""
        return self._workgroup_size

    def bind(self, /, **bindings: Any) -> BoundKernel:
        """Give each of the shader's variables, by name, a Tensor or a value to upload once.

        A value is a number, an array, or for a struct a dict. Unused variables may be left out.
        """
        if self._pipeline is None:
            raise DeviceError("the Kernel was destroyed")
        return BoundKernel(self, self._pipeline, bindings)

    def destroy(self) -> None:
        """What it has bound already stays valid."""
        self._pipeline = None

    def __repr__(self) -> str:
        return f"<Kernel {self._entry.name}({', '.join(self._entry.variables)})>"

    def _check_limits(self, constants: Mapping[str, float]) -> None:
        """Some drivers corrupt data when these are exceeded, and others word it obscurely."""
        variables, size = self._entry.variables.values(), self._workgroup_size
        needs = {
            "max-compute-workgroup-storage-size": self._entry.workgroup_bytes(constants),
            "max-compute-invocations-per-workgroup": math.prod(size),
            **{f"max-compute-workgroup-size-{axis}": n for axis, n in zip("xyz", size, strict=True)},
            "max-storage-buffers-per-shader-stage": sum(v.access != "uniform" for v in variables),
            "max-bind-groups": max((v.group + 1 for v in variables), default=0),
        }
        for limit, needed in needs.items():
            if needed > (allowed := self._device.info.limits[limit]):
                raise LimitError(
                    f"{self._entry.name} needs {needed:,} of {limit}; the device has {allowed:,}"
                )


class BoundKernel(Resource):
    """A Kernel with its buffers. Get one from `Kernel.bind`."""

    def __init__(self, kernel: Kernel, pipeline: user_shaders.Pipeline, values: Mapping[str, Any]) -> None:
        self._kernel, self._pipeline, self._entry = kernel, pipeline, kernel._entry
        self._context, self._device = kernel._context, kernel._device
        self._tensors: dict[str, Tensor] | None = {}
        self._check_names(values, required=self._entry.variables)
        self._rebind({name: self._as_tensor(name, values[name]) for name in self._entry.variables})

    def __getitem__(self, name: str) -> Tensor:
        """The Tensor bound to a variable. For a struct that was given as a dict, it holds the bytes."""
        if name not in (tensors := self._bound()):
            raise InputError(
                f"{name!r} is not bound; {self._entry.name} uses {', '.join(tensors) or 'nothing'}"
            )
        return tensors[name]

    def run(self, workgroups: int | Sequence[int], /, **inputs: Any) -> None:
        """Write the named inputs, and queue the kernel on that many workgroups along up to three axes.

        A value is written into the memory that is bound, whose size it must have. A Tensor is bound in
        that memory's place, for this run and later ones.
        """
        start, grid = activity.begin(), self._checked_grid(workgroups)
        self._check_names(inputs)
        with self._device as device:
            tensors, used = self._bound(), [name for name in inputs if name not in self._entry.unused]
            fresh = {n: self._as_tensor(n, inputs[n]) for n in used if isinstance(inputs[n], Tensor)}
            writes = {name: self._packed(name, inputs[name]) for name in used if name not in fresh}
            if fresh:
                self._rebind(tensors := tensors | fresh)
            buffers = {name: buffer_of(x, f"the Tensor bound to {name!r}") for name, x in tensors.items()}
            for name, data in writes.items():
                device.transfers.write(buffers[name], data)
                buffers[name].made_by = None
            self._pass_on_faults(buffers)
            x, y, z = grid
            device.dispatch(device.encode([Launch(self._pipeline.handle, self._groups, x, y, z, self._work)]))
        if start:
            activity.report_operation(device.gpu, f"Kernel.run {self._entry.name}", start, tensors.values())

    def destroy(self) -> None:
        """Free the memory that it made. Tensors that it was given stay valid."""
        self._tensors, self._groups = None, ()

    def _bound(self) -> dict[str, Tensor]:
        if self._tensors is None:
            raise DeviceError("the BoundKernel was destroyed")
        return self._tensors

    def _pass_on_faults(self, buffers: Mapping[str, DeviceBuffer]) -> None:
        """What it writes is wrong if what it reads is. It is taken to overwrite what is known to be wrong."""
        if not any(buffer.made_by for buffer in buffers.values()):
            return
        written = [
            buffer for name, buffer in buffers.items() if self._entry.variables[name].access == "storage"
        ]
        for buffer in written:
            if buffer.made_by and buffer.made_by.fault and buffer.made_by.fault.was_raised:
                buffer.made_by = None
        self._device.make_room_in_log()
        made_by = self._device.log.add(buffer.made_by for buffer in buffers.values())
        for buffer in written:
            buffer.made_by = made_by

    def _rebind(self, tensors: dict[str, Tensor]) -> None:
        buffers = {name: (buffer_of(x), x.nbytes) for name, x in tensors.items()}
        for name, (buffer, _) in buffers.items():
            twins = [other for other in buffers if other != name and buffers[other][0] is buffer]
            if twins and self._entry.variables[name].access == "storage":
                raise InputError(f"{name!r} is read_write, so it cannot share its memory with {twins[0]!r}")
        with self._device as device:
            self._groups = user_shaders.bind_groups(device, self._pipeline, list(buffers.values()))
        kernel, total = self._kernel, sum(size for _, size in buffers.values())
        self._work = partial(Work, self._entry.name, kernel._source, kernel.workgroup_size, total)
        self._tensors = tensors

    def _as_tensor(self, name: str, value: object) -> Tensor:
        variable = self._entry.variables[name]
        if isinstance(value, Tensor):
            tensor = checked_tensor(value, self._context, repr(name))
            reflection.check_contents(variable.type, tensor.dtype, tensor.shape, repr(name))
        else:
            try:
                tensor = Tensor.from_array(self._context, reflection.pack(variable.type, value, repr(name)))
            except LimitError as error:
                raise LimitError(f"{name!r}: {error}") from error
        limit = self._device.info.limits["max-uniform-buffer-binding-size"]
        if variable.access == "uniform" and variable.type.size > limit:
            raise LimitError(f"{name!r} takes {variable.type.size:,} bytes; a uniform has at most {limit:,}")
        return tensor

    def _packed(self, name: str, value: object) -> Array:
        data, tensor = reflection.pack(self._entry.variables[name].type, value, repr(name)), self[name]
        if data.nbytes != (size := tensor.nbytes):
            raise InputError(
                f"{name!r} is bound to {size:,} bytes, and the new value has {data.nbytes:,}; "
                "for another size, pass a Tensor or bind again"
            )
        return data

    def _check_names(self, given: Mapping[str, Any], required: Iterable[str] = ()) -> None:
        entry = self._entry
        faults = [
            f"unknown binding {n!r}" for n in given if n not in entry.variables and n not in entry.unused
        ]
        faults += [f"missing binding {name!r}" for name in required if name not in given]
        if faults:
            uses = ", ".join(f"{name}: {variable.type.name}" for name, variable in entry.variables.items())
            raise InputError(f"{', '.join(faults)}. {entry.name} uses {uses or 'none'}")

    def _checked_grid(self, workgroups: Any) -> list[int]:
        counts = list(workgroups) if isinstance(workgroups, list | tuple) else [workgroups]
        if not 1 <= len(counts) <= 3 or not all(isinstance(n, int | np.integer) and n >= 0 for n in counts):
            raise InputError(f"workgroups must be one to three integers, none negative; not {workgroups!r}")
        limit = self._device.info.limits["max-compute-workgroups-per-dimension"]
        if max(counts) > limit:
            raise LimitError(
                f"{max(counts):,} workgroups along {'xyz'[counts.index(max(counts))]} are more than the "
                f"{limit:,} that this device allows on one axis; use a second axis, or larger workgroups"
            )
        return [*map(int, counts), 1, 1][:3]


def reflect(context: GPUContext, wgsl: str, entry_point: str | None) -> tuple[str, reflection.EntryPoint]:
    """The source without a byte-order mark, and its entry point. The GPU's compiler checks it first."""
    if not isinstance(wgsl, str):
        raise InputError(f"wgsl must be the shader's source as a str, not {type(wgsl).__name__}")
    if "\0" in wgsl:  # a compiler would stop reading there
        raise ShaderError("the WGSL holds a NUL character; was its file saved as UTF-16?")
    source = wgsl.removeprefix("\ufeff")
    with device_of(context) as device:
        user_shaders.compile_module(device, source, source)
    return source, reflection.entry_point(source, entry_point)


def _refuse_adjacent_bools(entry: reflection.EntryPoint, info: AdapterInfo) -> None:
    """NVIDIA's Vulkan driver gets them wrong under wgpu, and right under Dawn."""
    is_affected = (info.library, info.backend) == ("wgpu", "Vulkan") and "NVIDIA" in info.driver + info.name
    for name in reflection.with_adjacent_bools(entry) if is_affected else ():
        raise ShaderError(
            f"the workgroup variable {name!r} holds several bools, which this driver mixes up under wgpu: "
            "declare them as u32, or install the dawn extra"
        )


def _checked_constants(entry: reflection.EntryPoint, given: Mapping[str, Any]) -> dict[str, float]:
    if not isinstance(given, Mapping):
        raise InputError(f"constants must be a dict of numbers by name, not {given!r:.40}")
    overrides, values = entry.overrides, {}
    faults = [f"unknown constant {name!r}" for name in given if name not in overrides]
    faults += [
        f"missing constant {n!r}"
        for n, o in overrides.items()
        if o.is_required and o.is_used and n not in given
    ]
    if faults:
        raise InputError(f"{', '.join(faults)}. The shader's overrides are: {', '.join(overrides) or 'none'}")
    for name, value in given.items():
        number, type = value.item() if isinstance(value, np.generic) else value, overrides[name].type
        if not isinstance(number, int | float) or not abs(number) <= float(np.finfo(np.float32).max):
            raise InputError(f"the constant {name!r} must be a finite number, not {value!r}")
        if type in _OVERRIDE_RANGES:
            lowest, highest = _OVERRIDE_RANGES[type]
            if number % 1 or not lowest <= number <= highest:
                raise InputError(f"the constant {name!r} is {type}, which cannot hold {value!r}")
            number = int(number)
        values[name] = number
    return values
