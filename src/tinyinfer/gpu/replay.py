"""Queues a plan again and again on the same buffers, so that the host can stay ahead of the GPU."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from tinyinfer.gpu.buffers import DeviceBuffer
from tinyinfer.gpu.device import Device
from tinyinfer.gpu.driver import Launch
from tinyinfer.gpu.program import Extents, Program
from tinyinfer.ir.types import Array


class SharedScratch:
    """The working memory of plans that take turns, and their launches, which name that memory."""

    def __init__(self, device: Device) -> None:
        self.launches: dict[Program, list[Launch]] = {}
        self._device = device
        self._buffers: list[DeviceBuffer] = []

    def unbind_all(self) -> None:
        """Call it before a buffer that the plans read is replaced."""
        self.launches.clear()

    def take(self, sizes: Mapping[int, int]) -> dict[int, DeviceBuffer]:
        """The nth largest of each plan share the nth buffer."""
        numbers = sorted(sizes, key=sizes.__getitem__, reverse=True)
        for rank, size in enumerate(sizes[number] for number in numbers):
            if rank == len(self._buffers):
                self._buffers.append(self._device.allocate(size))
            elif self._buffers[rank].size < size:
                self.unbind_all()
                self._buffers[rank] = self._device.allocate(size)
        return dict(zip(numbers, self._buffers, strict=False))


class Replay:
    """For a plan with static sizes, no checks and no loops. Call it with the device locked."""

    def __init__(self, device: Device, program: Program, extents: Extents, scratch: SharedScratch) -> None:
        assert not (program.plan.checks or program.plan.repeats or extents.uniforms.size)
        self._device, self._program, self._extents, self._scratch = device, program, extents, scratch
        self._buffers: dict[int, DeviceBuffer] = {}  # of its inputs and outputs

    def queue(self, arrays: Mapping[str, Array], held: Mapping[str, DeviceBuffer]) -> Callable[[], Array]:
        """`held` has the inputs that stay on the device. Gives a function that waits for the first output."""
        device, plan, extents = self._device, self._program.plan, self._extents
        launches = self._scratch.launches.get(self._program) or self._bind(held)
        for name, array in arrays.items():
            device.transfers.write(self._buffers[plan.inputs[name].buffer], array)
        name, port = next(iter(plan.outputs.items()))
        output = held.get(name) or self._buffers[port.buffer]
        readback = device.transfers.readback([], [(output.handle, extents.output_bytes[0])])
        for submit in extents.submits:
            is_last = submit is extents.submits[-1]
            encoded = device.encode(launches[submit.dispatches], readback.copies if is_last else ())
            if submit.waits:
                device.sync()
            device.dispatch(encoded)

        def read() -> Array:
            (data,) = device.transfers.read(readback, is_latest=False)
            return data.view(port.dtype).reshape(extents.output_shapes[0])

        return partial(device.locked, read)

    def _bind(self, held: Mapping[str, DeviceBuffer]) -> list[Launch]:
        plan, sizes = self._program.plan, self._extents.buffer_bytes
        assert held.keys() & plan.outputs.keys() <= set(plan.overwritten), "what is held changes in place"
        buffers = {port.buffer: held[name] for name, port in plan.inputs.items() if name in held}
        for number, buffer in enumerate(plan.buffers):
            if buffer.role in ("input", "output") and number not in buffers and number not in self._buffers:
                self._buffers[number] = self._device.allocate(sizes[number])
        buffers |= self._scratch.take(
            {n: sizes[n] for n, buffer in enumerate(plan.buffers) if buffer.role == "scratch"}
        )
        launches = self._program.launches(self._extents, self._program.weights | self._buffers | buffers)
        self._scratch.launches[self._program] = launches
        return launches
