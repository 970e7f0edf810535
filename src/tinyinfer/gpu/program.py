"""A plan made real on a device, and replayed."""

from __future__ import annotations

import math
import time
import weakref
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tinyinfer.gpu.arrays import DeviceArray, buffer_of
from tinyinfer.gpu.buffers import DeviceBuffer
from tinyinfer.gpu.conditional_loops import Watched
from tinyinfer.gpu.device import Device, Encoded
from tinyinfer.gpu.driver import UNIFORM_BLOCK, Copy, Launch, Work
from tinyinfer.gpu.parts import whole_outputs
from tinyinfer.gpu.pinned_inputs import Places
from tinyinfer.gpu.readback import Readback
from tinyinfer.gpu.status import Call, Status
from tinyinfer.gpu.submits import Submit, in_steps, submits_of
from tinyinfer.gpu.turns import RunOrder, run_order, turn_table
from tinyinfer.ir.expr import evaluate
from tinyinfer.ir.types import Array
from tinyinfer.plan import MAX_TRIPS, Buffer, Dispatch, Plan, grid

_MAX_SECONDS_TO_ENCODE_AHEAD = 0.05  # seconds; beside a longer one, encoding takes no time
_MIN_KEPT_LAUNCHES = 16  # fewer are made anew in about the time that it takes to find them
_NO_PLACES = Places({}, [])


@dataclass(frozen=True, eq=False)
class Extents:
    """A plan's expressions, worked out for one set of input sizes."""

    sizes: Mapping[str, int]
    buffer_bytes: list[int]
    grids: list[tuple[int, int]]
    uniforms: Array
    output_shapes: list[tuple[int, ...]]
    output_bytes: list[int]
    submits: list[Submit]
    fits_one_readback: bool
    order: RunOrder | None  # if it has loops


class _Prepared(NamedTuple):
    """What stays the same from one run to the next, for arrays in and out at one set of extents."""

    pinned: Places
    launches: list[Launch]
    readback: Readback
    copies: list[Copy]  # after the launches


class Program:
    """Call its methods with the device locked. Nodes that prove to need float32 are added to `too_narrow`."""

    def __init__(
        self,
        device: Device,
        plan: Plan,
        weights: Mapping[str, DeviceBuffer],
        too_narrow: set[str] | None = None,
        max_trips: int = MAX_TRIPS,
    ) -> None:
        self.plan = plan
        self._device, self._max_trips = device, max_trips
        self._pipelines = self._device.pipelines(plan.dispatches)
        self.weights = {
            n: weights[buffer.name] for n, buffer in enumerate(plan.buffers) if buffer.role == "weight"
        }
        self._buffers = dict(self.weights)
        self._scratch = [n for n, buffer in enumerate(plan.buffers) if buffer.role in ("scratch", "turns")]
        blocks = dict.fromkeys(dispatch.uniforms for dispatch in plan.dispatches if dispatch.uniforms)
        self._uniform_offsets = {block: number * UNIFORM_BLOCK for number, block in enumerate(blocks)}
        self._uniforms: DeviceBuffer | None = None
        self._readback: DeviceBuffer | None = None
        self._status = Status(plan, set() if too_narrow is None else too_narrow) if plan.checks else None
        self._status_buffer = self._device.allocate(self._status.size) if self._status else None
        self._status_is_clear = False
        self._extents: Extents | None = None  # those that the uniforms and scratch buffers are ready for
        self._prepared: _Prepared | None = None  # for those extents
        self._ahead: dict[int, Encoded] = {}  # the next run's commands by submit, if they were guessed
        self._last_serials: tuple[int, ...] = ()  # of the buffers that the last queued run was bound to
        self._identity = object()  # names it in the device's cache, which must not keep it alive
        # What is the same for all sizes is worked out once: a decoder has new sizes for each token.
        self._buffer_bytes = [max(n if isinstance(n, int) else 0 for n in x.sizes) for x in plan.buffers]
        self._varying_buffers = [n for n, buffer in enumerate(plan.buffers) if not _is_fixed(buffer)]
        self._grids = [grid(x.workgroups if isinstance(x.workgroups, int) else 1) for x in plan.dispatches]
        self._runs_alike, self._runs_before_guessing, self._last_seconds = 0, 2, math.inf
        weakref.finalize(self, self._device.abandoned.append, self._ahead).atexit = False

    @property
    def own_bytes(self) -> int:
        """The memory that it holds, apart from weights."""
        own = [buffer for n, buffer in self._buffers.items() if self.plan.buffers[n].role != "weight"]
        return sum(buffer.size for buffer in (*own, self._readback) if buffer)

    def free_buffers(self) -> None:
        """Gives up `own_bytes`. The next run allocates them again."""
        self._discard_ahead()
        self._extents = self._prepared = self._readback = None
        self._buffers = dict(self.weights)

    def extents(self, sizes: Mapping[str, int]) -> Extents:
        value, plan = cache(lambda expr: evaluate(expr, sizes)), self.plan
        uniforms = np.zeros((len(self._uniform_offsets), UNIFORM_BLOCK // 4), np.uint32)
        for row, block in zip(uniforms, self._uniform_offsets, strict=True):
            row[: len(block)] = [value(size) % 2**32 for size in block]
        shapes = [tuple(map(value, port.shape)) for port in plan.outputs.values()]
        ports = zip(shapes, plan.outputs.values(), strict=True)
        output_bytes = [math.prod(shape) * port.dtype.itemsize for shape, port in ports]
        buffer_bytes, grids = self._buffer_bytes.copy(), self._grids.copy()
        for number in self._varying_buffers:
            buffer_bytes[number] = max(map(value, plan.buffers[number].sizes))
        for number in plan.varying:
            grids[number] = grid(value(plan.dispatches[number].workgroups))
        order = run_order(plan, value) if plan.repeats else None
        submits = submits_of(
            plan, order, self._device.target, value, self._device.driver.translates_at_submit
        )
        fits = not plan.output_parts and sum(output_bytes) <= self._device.target.max_binding_bytes
        return Extents(sizes, buffer_bytes, grids, uniforms, shapes, output_bytes, submits, fits, order)

    def run(self, extents: Extents, arrays: Mapping[str, Array]) -> list[Array]:
        """Arrays in, arrays out."""
        device, plan = self._device, self.plan
        if not extents.fits_one_readback:
            outputs = dict(zip(plan.outputs, self.queue(extents, arrays), strict=True))
            return [np.asarray(output) for output in whole_outputs(outputs, plan.output_parts).values()]
        self.resize(extents)
        if self._prepared is None:
            self._prepared = self._prepare(extents, arrays)
        if self._ahead and device.is_stale(next(iter(self._ahead.values()))):
            self._discard_ahead()
        (pinned, launches, readback, copies), start = self._prepared, time.perf_counter()
        self._submit(extents, arrays, launches, copies, self._ahead, pinned)
        # A command buffer is good for one submit, so the next run's are encoded while the GPU is busy.
        self._runs_alike += 1
        if (
            self._runs_alike >= self._runs_before_guessing
            and self._last_seconds < _MAX_SECONDS_TO_ENCODE_AHEAD
        ):
            for number in (n for n, submit in enumerate(extents.submits) if not submit.loop):
                self._ahead[number] = self._encode(extents, number, launches, copies, pinned)
        device.transfers.staging.recycle()
        data = device.transfers.read(readback)
        self._last_seconds = time.perf_counter() - start
        if self._status and (fault := self._status.fault(extents.sizes, data.pop())):
            raise fault.error()
        self._status_is_clear = True
        results = zip(data, plan.outputs.values(), extents.output_shapes, strict=True)
        return [np.ndarray(shape, port.dtype, data) for data, port, shape in results]

    def queue(
        self,
        extents: Extents,
        feeds: Mapping[str, Array | DeviceArray],
        keep: bool = True,
        call: Call | None = None,
        writable: Container[str] = (),
    ) -> list[DeviceArray]:
        """Leaves the outputs on the device, without waiting. Unless `keep`, its memory is only borrowed.
        Of the inputs that the plan overwrites, those that are not `writable` are copied first."""
        device, outputs = self._device, []
        self.resize(extents, pooled=not keep)
        status, size = self._status, self._status.size if self._status else 0
        device.make_room_in_log(size)
        borrowed = self._to_overwrite(feeds, writable)
        arrays = {name: x for name, x in feeds.items() if not isinstance(x, DeviceArray)}
        for name, port in self.plan.inputs.items():
            if port.buffer in borrowed:
                arrays.pop(name, None)
            elif isinstance(feed := feeds.get(name), DeviceArray):
                borrowed[port.buffer] = buffer_of(feed)
            else:
                self._reserve(port.buffer, extents)
        earlier = [buffer.made_by for buffer in borrowed.values()]
        for port, shape in zip(self.plan.outputs.values(), extents.output_shapes, strict=True):
            if port.buffer not in borrowed:
                borrowed[port.buffer] = device.allocate(self._capacity(port.buffer, extents), pooled=True)
            outputs.append(DeviceArray(device, borrowed[port.buffer], shape, port.dtype))
        held = self._status_buffer
        copies = [device.log.copy_in(held.handle, size), Copy.clearing(held.handle)] if held else []
        buffers = self._buffers | borrowed
        launches = self._launches_again(extents, buffers) if keep else self.launches(extents, buffers)
        if self.plan.overwritten and not extents.order:  # as by a decoder, whose next run waits for this
            extents = replace(extents, submits=in_steps(extents.submits))
        self._submit(extents, arrays, launches, copies, {})
        self._status_is_clear = True
        run = device.log.add(earlier, size, partial(status.fault, extents.sizes) if status else None, call)
        for output in outputs:
            buffer_of(output).made_by = run
        if not keep:
            self._extents = self._uniforms = None
            for number in self._scratch:
                del self._buffers[number]
        return outputs

    def launches(
        self,
        extents: Extents,
        buffers: Mapping[int, DeviceBuffer] | None = None,
        gate: DeviceBuffer | None = None,
    ) -> list[Launch]:
        """The dispatches, bound to `buffers`; by default to its own, as the last `run` left them.
        A `gate` stands in for those of its loops."""
        buffers = buffers or {n: self._reserve(n, extents) for n in range(len(self.plan.buffers))}
        launches = []
        for dispatch, pipeline, (x, y), status_end in zip(
            self.plan.dispatches, self._pipelines, extents.grids, self.plan.status_ends, strict=True
        ):
            bound, status_bytes = [buffers[number] for number in dispatch.buffers], 0
            if dispatch.checks and self._status_buffer:
                bound.append(self._status_buffer)
                status_bytes = 4 * status_end
            if dispatch.uniforms and self._uniforms:
                bound.append(self._uniforms)
            if dispatch.gate is not None:
                bound.append(gate or buffers[dispatch.gate])
            uniform_offset = self._uniform_offsets.get(dispatch.uniforms)
            group = self._device.bind_group(dispatch, bound, status_bytes, uniform_offset)
            describe, offsets = partial(_work_of, dispatch, extents.sizes), (0,) * bool(dispatch.turn_binding)
            launches.append(Launch(pipeline, (group,), x, y, 1, describe, offsets))
        return launches

    def resize(self, extents: Extents, pooled: bool = False) -> None:
        """Make the uniforms and scratch buffers ready for `extents`."""
        if extents is not self._extents:
            if self._ahead:  # a wrong guess costs a run, so guess less often
                self._runs_before_guessing *= 2
                self._discard_ahead()
            self._extents = self._prepared = None
            self._runs_alike = 0
            for number in self._scratch:
                self._reserve(number, extents, pooled)
            if size := extents.uniforms.nbytes:
                self._uniforms = self._uniforms or self._device.allocate(size, "uniform", pooled)
                self._device.transfers.write(self._uniforms, extents.uniforms)
            self._extents = extents

    def _launches_again(self, extents: Extents, buffers: Mapping[int, DeviceBuffer]) -> list[Launch]:
        """Like `launches`, but those of buffers that come twice in a row, as a state's do, are kept."""
        if len(self.plan.dispatches) < _MIN_KEPT_LAUNCHES:
            return self.launches(extents, buffers)
        own = [buffer for buffer in (self._uniforms, self._status_buffer) if buffer]
        serials = tuple([buffers[n].serial for n in sorted(buffers)] + [buffer.serial for buffer in own])
        if serials != self._last_serials:
            self._last_serials = serials
            return self.launches(extents, buffers)
        launches = self._device.kept_launches(
            serials, self._identity, partial(self.launches, extents, buffers)
        )
        for number in self.plan.varying:
            describe = partial(_work_of, self.plan.dispatches[number], extents.sizes)
            launches[number] = Launch(
                *launches[number][:2], *extents.grids[number], 1, describe, launches[number].offsets
            )
        return launches

    def _to_overwrite(
        self, feeds: Mapping[str, Array | DeviceArray], writable: Container[str]
    ) -> dict[int, DeviceBuffer]:
        """By number, the buffers of the inputs that the plan writes into."""
        device, buffers, copies = self._device, {}, []
        for name in self.plan.overwritten:
            if not isinstance(feed := feeds[name], DeviceArray):
                buffer = device.store(feed, pooled=True)
            elif name in writable:
                buffer = buffer_of(feed).next_version()
            else:
                buffer = device.allocate(feed.nbytes, pooled=True)
                buffer.made_by = buffer_of(feed).made_by
                copies.append(Copy(buffer_of(feed).handle, buffer.handle, 0, buffer.size))
            buffers[self.plan.inputs[name].buffer] = buffer
        if copies:
            device.submit(device.driver.encode([], copies))
        return buffers

    def _submit(
        self,
        extents: Extents,
        arrays: Mapping[str, Array],
        launches: Sequence[Launch],
        copies: Sequence[Copy],
        ahead: dict[int, Encoded],
        pinned: Places = _NO_PLACES,
    ) -> None:
        """Uploads `arrays` and submits the run, taking from `ahead` what is encoded already."""
        device, plan = self._device, self.plan
        if (status := self._status_buffer) and not self._status_is_clear:
            device.driver.write(status.handle, np.zeros(status.size, np.uint8))
        self._status_is_clear = False
        for name, port in plan.inputs.items():
            if name in pinned.arrays:
                device.transfers.write_pinned(pinned.arrays[name], arrays[name])
            elif name in arrays:
                device.transfers.write(self._buffers[port.buffer], arrays[name])
        # A part goes just before the first dispatch that reads it, so the GPU works while others upload.
        parts = device.transfers.write_each(self._parts_of(arrays)) if plan.input_parts else None
        for number, submit in enumerate(extents.submits):
            if submit.waits:
                device.sync()
            if parts:
                for _ in range(submit.uploads):
                    next(parts)
            if submit.loop:
                submit.loop.run(device, launches, self._buffers, self._watched(extents), self._max_trips)
                continue
            encoded = ahead.pop(number, None) or self._encode(extents, number, launches, copies, pinned)
            device.dispatch(encoded)

    def _watched(self, extents: Extents) -> Watched | None:
        if not (self._status and self._status_buffer):
            return None
        return (self._status_buffer.handle, self._status.size), partial(self._status.fault, extents.sizes)

    def _parts_of(self, arrays: Mapping[str, Array]) -> Iterator[tuple[DeviceBuffer, Array]]:
        for name in self.plan.uploads:
            part = self.plan.input_parts[name]
            yield self._buffers[self.plan.inputs[name].buffer], part.of(arrays[part.whole])

    def _encode(
        self,
        extents: Extents,
        number: int,
        launches: Sequence[Launch],
        copies: Sequence[Copy],
        pinned: Places,
    ) -> Encoded:
        is_last = number == len(extents.submits) - 1
        span = extents.submits[number].dispatches
        own = extents.order.launches(launches, span) if extents.order else launches[span]
        return self._device.encode(own, copies if is_last else (), () if number else pinned.copies)

    def _discard_ahead(self) -> None:
        self._status_is_clear = False  # they may run
        while self._ahead:
            self._device.discard(self._ahead.popitem()[1])

    def _prepare(self, extents: Extents, arrays: Mapping[str, Array]) -> _Prepared:
        plan, pinned = self.plan, _NO_PLACES
        inputs = {name: self._reserve(port.buffer, extents).handle for name, port in plan.inputs.items()}
        if memory := self._device.transfers.pinned_inputs:
            pinned = memory.places({name: (inputs[name], x) for name, x in arrays.items() if name in inputs})
        outputs = [self._reserve(port.buffer, extents).handle for port in plan.outputs.values()]
        status = (
            [(self._status_buffer.handle, self._status.size)] if self._status and self._status_buffer else []
        )
        readback = Readback(
            list(zip(outputs, extents.output_bytes, strict=True)), status, self._reserve_readback
        )
        clearing = [Copy.clearing(status[0][0])] if self._status and self._status.holds_peaks else []
        return _Prepared(pinned, self.launches(extents), readback, readback.copies + clearing)

    def _reserve_readback(self, size: int) -> DeviceBuffer:
        """Not from the pool, since commands that were encoded ahead may write into it after it is dropped."""
        if self._readback is None or self._readback.size < size:
            self._readback = self._device.allocate(size, "readback")
        return self._readback

    def _reserve(self, number: int, extents: Extents, pooled: bool = False) -> DeviceBuffer:
        if number not in self._buffers or self._buffers[number].size < extents.buffer_bytes[number]:
            self._buffers.pop(number, None)  # first, so that the two are never held at once
            buffer = self._device.allocate(self._capacity(number, extents), pooled=pooled)
            if self.plan.buffers[number].role == "turns":
                self._device.transfers.write(buffer, turn_table(buffer.size), often=False)
            self._buffers[number] = buffer
        return self._buffers[number]

    def _capacity(self, number: int, extents: Extents) -> int:
        """A size that may change is rounded up, by half at most, so that it seldom needs a new buffer."""
        size = extents.buffer_bytes[number]
        if _is_fixed(self.plan.buffers[number]):
            return size
        step = 1 << max(size.bit_length() - 2, 0)
        return max(size, min(size + -size % step, self._device.target.max_binding_bytes))


def _is_fixed(buffer: Buffer) -> bool:
    return all(isinstance(size, int) for size in buffer.sizes)


def _work_of(dispatch: Dispatch, sizes: Mapping[str, int]) -> Work:
    return Work(
        dispatch.kernel,
        dispatch.source,
        (dispatch.threads, 1, 1),
        evaluate(dispatch.bytes, sizes),
        evaluate(dispatch.flops, sizes),
        dispatch.variant,
        tuple(dict.fromkeys(dispatch.main_nodes + dispatch.nodes)),
        dispatch.main_nodes,
    )
