"""Compiles and binds WGSL that users wrote. Unlike the engine's own, it always keeps its bounds checks.

Call these functions with the device locked.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tinyinfer.errors import DeviceError, ShaderError
from tinyinfer.gpu.buffers import DeviceBuffer
from tinyinfer.gpu.device import Device
from tinyinfer.gpu.driver import Handle, in_words

_CAUSE = re.compile(r"\berror: (.+)")
_NOTE = re.compile(r"^\s*= (.+)", re.MULTILINE)  # wgpu's cause can be "main is invalid"; these say why
_LINES_AROUND = 2


class Slot(NamedTuple):
    group: int
    binding: int
    access: str


class Pipeline(NamedTuple):
    handle: Handle
    slots: tuple[Slot, ...]
    layouts: list[Handle]  # of each group up to the last that is used


def compile_module(device: Device, source: str, code: str) -> Handle:
    """`code` is the user's `source`, with any additions that move no line. Errors quote `source`."""

    def compile() -> Handle:
        try:
            return device.driver.handle.create_shader_module(code=device.driver.in_dialect(code))
        except device.driver.error as error:
            raise _explained(str(error), source) from None

    return device.compiled(("module", code), "WGSL", compile)


def compile_pipeline(
    device: Device,
    source: str,
    code: str,
    entry_point: str,
    constants: Mapping[str, float],
    slots: tuple[Slot, ...],
) -> Pipeline:
    def compile() -> Pipeline:
        gpu, layouts = device.driver.handle, []
        try:
            for group in range(max((slot.group for slot in slots), default=0) + 1):
                entries = [
                    {"binding": slot.binding, "visibility": "COMPUTE", "buffer": {"type": slot.access}}
                    for slot in slots
                    if slot.group == group
                ]
                layouts.append(gpu.create_bind_group_layout(entries=entries))
            handle = gpu.create_compute_pipeline(
                layout=gpu.create_pipeline_layout(bind_group_layouts=layouts),
                compute={"module": module, "entry_point": entry_point, "constants": dict(constants)},
            )
        except device.driver.error as error:
            raise _explained(str(error), source) from None
        device.counts["pipelines"] += 1
        return Pipeline(handle, slots, layouts)

    module = compile_module(device, source, code)
    key = (source, entry_point, *sorted(constants.items()))
    pipeline: Pipeline = device.compiled(key, entry_point, compile)
    return pipeline


def bind_groups(
    device: Device, pipeline: Pipeline, buffers: Sequence[tuple[DeviceBuffer, int]]
) -> tuple[Handle, ...]:
    """For each slot, a buffer and how many of its bytes the shader sees."""

    def group(number: int, layout: Handle) -> Handle:
        pairs = zip(pipeline.slots, buffers, strict=True)
        own = [(slot, buffer, in_words(size)) for slot, (buffer, size) in pairs if slot.group == number]

        def create() -> Handle:
            entries = [
                {"binding": slot.binding, "resource": {"buffer": buffer.handle, "offset": 0, "size": size}}
                for slot, buffer, size in own
            ]
            try:
                return device.driver.handle.create_bind_group(layout=layout, entries=entries)
            except device.driver.error as error:
                raise DeviceError(f"cannot bind the kernel's buffers: {error}") from error

        manner = tuple((slot, size) for slot, _, size in own)
        return device.bound([buffer for _, buffer, _ in own], manner, create)

    return tuple(map(group, range(len(pipeline.layouts)), pipeline.layouts))


def _explained(report: str, source: str) -> ShaderError:
    """The two compilers' reports, in one form."""
    place, cause = _place_of(report, source), _CAUSE.search(report)
    if not (place and cause):
        return ShaderError(f"the GPU refused the shader: {report.strip()}")
    (line, column), lines, excerpt = place, source.split("\n"), []
    for number in range(max(line - _LINES_AROUND, 1), min(line + _LINES_AROUND, len(lines)) + 1):
        text = lines[number - 1].rstrip()
        excerpt.append(f"{number:>5} | {text}")
        if number == line:
            excerpt.append("      | " + re.sub(r"\S", " ", text[: column - 1]) + "^")
    message = [f"WGSL error at line {line}: {cause[1].strip()}", *excerpt, *_NOTE.findall(report)]
    return ShaderError("\n".join(message), line)


def _place_of(report: str, source: str) -> tuple[int, int] | None:
    """A line and a column."""
    # Where wgpu marks a whole function and an expression in it, the place that it states is the function's.
    if marked := re.search(r"^ *(\d+) │ │ .*\n *│ │ ( *)\^", report, re.MULTILINE):
        return int(marked[1]), len(marked[2]) + 1
    if stated := re.search(r":(\d+):(\d+)", report):
        return int(stated[1]), int(stated[2])
    # For some faults it names only the function.
    named = re.search(r"(?:Entry point |Function \[\d+\] ')(\w+)", report)
    if named and (function := re.search(rf"\bfn\s+{named[1]}\b", source)):
        before = source[: function.start()].split("\n")
        return len(before), len(before[-1]) + 1
    return None
