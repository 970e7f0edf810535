"""A compiled model as plain data: buffers, WGSL sources and dispatches.

Wherever a size is an `Integer`, it may be an expression over the sizes of the inputs.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

from tinyinfer.ir.expr import Integer
from tinyinfer.ir.types import Array, DType

# Workgroups are numbered along rows of this length, since no axis of a grid may exceed 65,535.
GRID_ROW = 32768
MAX_EXIT_TURNS = 1024  # in the turn table of a loop with an exit
MAX_TRIPS = 100_000  # of a loop, unless the engine is told otherwise
TURN_BYTES = 256  # of each turn in the turn table; every device can start a binding at a multiple of this

Role: TypeAlias = Literal["input", "output", "weight", "scratch", "turns"]
CheckKind: TypeAlias = Literal["index", "half", "angle"]

# Below this, values near half precision's subnormals, which start at 2⁻¹⁴, lose digits.
MIN_HALF_PEAK = 2.0**-10
MAX_HALF = 65504.0
# Half precision leaves an angle wrong by about a thousandth of itself.
MAX_ROUNDED_ANGLE = 32.0
_PEAKS: dict[CheckKind, tuple[float, float]] = {
    "index": (0, 0),
    "half": (MIN_HALF_PEAK, MAX_HALF),
    "angle": (0, MAX_ROUNDED_ANGLE),
}


@dataclass(frozen=True, order=True)
class MatrixUnit:
    """Hardware on which a subgroup multiplies small matrices, and sums in float32."""

    side: int  # of a matrix, which is square
    threads: int  # in the subgroup
    bits: int = 16  # of a factor. Apple's units sum in float32 only if their factors are float32.

    @property
    def lanes(self) -> int:
        """The factors in 16 bytes."""
        return 128 // self.bits


@dataclass(frozen=True)
class Target:
    """What the compiler needs to know of a device. The defaults are WebGPU's default limits."""

    max_binding_bytes: int = 128 << 20
    max_storage_bindings: int = 8
    max_workgroup_bytes: int = 16384
    max_workgroup_threads: int = 256
    cores: int = 32  # how many workgroups can make progress at once
    subgroup: int = 1  # how many neighbouring threads, at the least, can exchange values without a barrier
    matrix_unit: MatrixUnit | None = None
    unrolls: bool = True  # false where the shader compiler takes seconds over an unrolled kernel
    # What a byte of memory traffic and a dispatch cost beside a core's arithmetic, where an H100's is 1.
    memory_cost: int = 1
    dispatch_cost: int = 1

    def unit_for(self, half: bool) -> MatrixUnit | None:
        """The matrix unit that may multiply; `half` says whether factors may be rounded to half precision."""
        return self.matrix_unit if self.matrix_unit and (half or self.matrix_unit.bits == 32) else None

    @property
    def multiplies_halves(self) -> bool:
        return self.matrix_unit is not None and self.matrix_unit.bits == 16


@dataclass(frozen=True)
class Buffer:
    role: Role
    name: str  # an input's or output's name, or the key of a weight's data
    sizes: tuple[Integer, ...]  # the bytes of each value that it holds in turn


@dataclass(frozen=True)
class Check:
    """A word of the plan's *status*, which is 0 when a run begins. A kernel raises it to a float32: to 1
    for an index that is out of range, to the peak of what it rounds to half precision, or to an angle."""

    kind: CheckKind
    nodes: tuple[str, ...]
    entries: Integer = 0  # that an index may name
    fault: str = ""  # in place of the usual words for an index out of range

    @property
    def peaks(self) -> tuple[float, float]:
        """The word reports a fault if it is neither 0 nor from one of these to the other."""
        return _PEAKS[self.kind]


class Layout(NamedTuple):
    """What a shader binds, after its result."""

    inputs: int
    has_status: bool
    uniforms: int
    turn_binding: int


OnShader: TypeAlias = Callable[[str, str, Layout], None]  # is given a kernel's name, source and layout


@dataclass(frozen=True)
class Dispatch:
    """One kernel launch. Binding 0 is written and the rest of `buffers` are read. The status follows if it
    has `checks`, and `uniforms` come last."""

    kernel: str
    variant: str
    site: str  # names the problem that the variant was chosen for; empty if there was no choice
    threads: int  # in a workgroup
    source: str
    buffers: tuple[int, ...]
    uniforms: tuple[Integer, ...]
    workgroups: Integer
    nodes: tuple[str, ...]
    flops: Integer
    bytes: Integer
    main_nodes: tuple[str, ...] = ()  # those of `nodes` that the others were fused into
    offsets: tuple[int, ...] = ()  # the byte from which each of `buffers` is bound, unless all are 0
    checks: tuple[Check, ...] = ()
    turn_binding: int = 0  # if not 0, that one of `buffers` is the turn table, bound at the present turn
    gate: int | None = None  # a buffer, bound last as a uniform. If it begins with 0, the kernel does nothing

    @property
    def layout(self) -> Layout:
        uniforms = bool(self.uniforms) + (self.gate is not None)
        return Layout(len(self.buffers) - 1, bool(self.checks), uniforms, self.turn_binding)


class Exit(NamedTuple):
    """How a loop ends early. Its first dispatch copies the condition into the *gate* of the others."""

    node: str
    condition: int  # the buffer whose first byte says to go on
    table: int | None  # its own turn table, if a kernel reads the turn


class Repeat(NamedTuple):
    """A loop: the dispatches from `start` up to `stop` run `trips` times, or until its `exit`."""

    start: int
    stop: int
    trips: Integer
    exit: Exit | None = None  # such a loop lies in no other


@dataclass(frozen=True)
class Port:
    """An input or output of a plan."""

    buffer: int
    dtype: DType
    shape: tuple[Integer, ...]


class Part(NamedTuple):
    """A port that is one box of an input or output of the model."""

    whole: str
    shape: tuple[int, ...]  # of the whole
    stored_shape: tuple[int, ...]  # the same elements, along the axes that were cut
    bounds: tuple[tuple[int, int], ...]  # where it starts and stops along each of those

    def of(self, whole: Array) -> Array:
        return whole.reshape(self.stored_shape)[tuple(itertools.starmap(slice, self.bounds))]

    def __str__(self) -> str:
        return f"{self.whole}[{', '.join(f'{start}:{stop}' for start, stop in self.bounds)}]"


@dataclass(frozen=True)
class Plan:
    inputs: dict[str, Port]  # only those that some dispatch binds
    outputs: dict[str, Port]
    buffers: tuple[Buffer, ...]
    dispatches: tuple[Dispatch, ...]
    input_parts: dict[str, Part] = field(default_factory=dict)  # by the name of its port
    output_parts: dict[str, Part] = field(default_factory=dict)
    repeats: tuple[Repeat, ...] = ()  # in the order they begin; one may lie inside an earlier one

    @cached_property
    def counts(self) -> list[Integer]:
        """How often each dispatch runs. A loop with an exit counts as one turn."""
        counts: list[Integer] = [1] * len(self.dispatches)
        for start, stop, trips, exit in self.repeats:
            counts[start:stop] = [count * (1 if exit else trips) for count in counts[start:stop]]
        return counts

    @cached_property
    def overwritten(self) -> frozenset[str]:
        """The inputs that it writes into. An output may be the same buffer."""
        written = {dispatch.buffers[0] for dispatch in self.dispatches}
        return frozenset(name for name, port in self.inputs.items() if port.buffer in written)

    @cached_property
    def flops(self) -> Integer:
        return sum(x.flops * count for x, count in zip(self.dispatches, self.counts, strict=True))

    @cached_property
    def bytes(self) -> Integer:
        return sum(x.bytes * count for x, count in zip(self.dispatches, self.counts, strict=True))

    @cached_property
    def varying(self) -> list[int]:
        """The dispatches whose work depends on symbolic sizes."""
        amounts = ((x.workgroups, x.flops, x.bytes) for x in self.dispatches)
        return [n for n, own in enumerate(amounts) if not all(isinstance(x, int) for x in own)]

    @cached_property
    def uploads(self) -> dict[str, int]:
        """For each part of an input, in the order they are needed, the first dispatch that reads it."""
        waiting = {port.buffer: name for name, port in self.inputs.items() if name in self.input_parts}
        return {
            waiting.pop(buffer): number
            for number, dispatch in enumerate(self.dispatches)
            for buffer in dispatch.buffers
            if buffer in waiting
        }

    @cached_property
    def status_ends(self) -> list[int]:
        """For each dispatch, how many words of the status it binds. The last of them are its own, the first
        check's at the very end. So a kernel finds them by `arrayLength`, and layers still share a shader."""
        quads = (-(-len(dispatch.checks) // 4) for dispatch in self.dispatches)  # a driver may round to these
        return [4 * end for end in itertools.accumulate(quads)]

    @cached_property
    def checks(self) -> dict[int, Check]:
        """By their words in the status, in the order they run."""
        return {
            end - 1 - number: check
            for dispatch, end in zip(self.dispatches, self.status_ends, strict=True)
            for number, check in enumerate(dispatch.checks)
        }


def grid(workgroups: int) -> tuple[int, int]:
    return min(workgroups, GRID_ROW), -(-workgroups // GRID_ROW)
