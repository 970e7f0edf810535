"""The figures of one trace. A table comes whole, and the page sorts, filters and exports it."""

from heapq import heappop, heappush
from itertools import count
from typing import Annotated, Literal

import msgspec
from werkzeug.exceptions import NotFound

from tinyinfer import traces
from tinyinfer.errors import InputError
from tinyinfer.traces import Trace
from tinyinfer.traces.call_stacks import telling_frames
from tinyinfer.traces.cards import stated_ceilings
from tinyinfer.traces.views import memory as memory_views
from tinyinfer.traces.views.kernels import KernelGrouping
from tinyinfer.traces.views.outline import StageKind
from tinyinfer.viewer.context import Context, Index, TraceQuery

_CURVE_POINTS = 4096
_MAX_STAGES = 5000
# The bytes of an element, and whether tensor cores multiply it.
_PRODUCTS = {"FP32": (4, False), "TF32": (4, True), "FP16 / BF16": (2, True), "FP8 / INT8": (1, True)}

Microseconds = Annotated[float, msgspec.Meta(ge=0, le=1e16)]
Rate = Annotated[float, msgspec.Meta(ge=1, le=1e30)]


class OperatorsQuery(TraceQuery, frozen=True):
    by: Literal["name", "shape"] = "name"


class PathQuery(TraceQuery, frozen=True):
    """Each `what_if` is such as `aten::mm=0.5`."""

    what_if: tuple[Annotated[str, msgspec.Meta(pattern=r"=[0-9]+(\.[0-9]+)?$")], ...] = ()


class CallStacksQuery(TraceQuery, frozen=True):
    name: str
    shape: str | None = None


class KernelsQuery(TraceQuery, frozen=True):
    by: KernelGrouping = "name"


class ShaderQuery(TraceQuery, frozen=True):
    shader: Index


class RooflineQuery(TraceQuery, frozen=True):
    """Ceilings in FLOP/s and byte/s, in place of those of the trace or its card."""

    peak_flops: Rate | None = None
    peak_bandwidth: Rate | None = None


class MemoryQuery(TraceQuery, frozen=True):
    device: str | None = None
    start_us: Microseconds | None = None
    end_us: Microseconds | None = None


class AllocationsQuery(MemoryQuery, frozen=True):
    largest: Index | None = None


class DeviceQuery(TraceQuery, frozen=True):
    device: str | None = None


class CallStack(msgspec.Struct):
    """`row` is its index in the table `operators:stack` or, given a shape, `operators:shape+stack`.

    `telling_frames` are the few that set it apart from other stacks, shortened.
    """

    row: int
    figures: traces.OperatorRow
    telling_frames: list[str]


class Shader(msgspec.Struct):
    wgsl: str


class Roofs(msgspec.Struct):
    """The share of kernel time that the roofline covers, and the maker's ceilings by element type."""

    percent_covered: float
    stated: dict[str, traces.Ceilings]


class Memory(msgspec.Struct):
    curve: list[traces.MemoryPoint]
    operators: list[traces.MemoryRow]


class OutlineStage(msgspec.Struct):
    name: str
    kind: StageKind
    depth: int
    start_us: float
    host_us: float
    device_us: float


class Outline(msgspec.Struct):
    stages: list[OutlineStage]
    is_complete: bool


def overview(context: Context, query: TraceQuery) -> traces.Overview:
    """Steps, devices, idle time and advice."""
    return context.open(query).result(Trace.overview)


def gaps(context: Context, query: TraceQuery) -> list[traces.GapRow]:
    """The longest stretches in which a device ran no kernel."""
    return context.open(query).result(Trace.gaps).rows


def critical_path(context: Context, query: PathQuery) -> traces.CriticalPath:
    """What the steps wait for, and what they would take if some of that were scaled."""
    return context.open(query).result(_critical_path, query.what_if)


def _critical_path(trace: Trace, what_if: tuple[str, ...]) -> traces.CriticalPath:
    changes = (change.rpartition("=") for change in what_if)
    return trace.critical_path({glob: float(factor) for glob, _, factor in changes})


def operators(context: Context, query: OperatorsQuery) -> list[traces.OperatorRow]:
    """Time by operator."""
    return context.open(query).table(f"operators:{query.by}").rows


def call_stacks(context: Context, query: CallStacksQuery) -> list[CallStack]:
    """The time of one operator, with one input shape or any, by where it was called from."""
    table = context.open(query).table("operators:stack" if query.shape is None else "operators:shape+stack")
    wanted = (query.name, query.shape)
    return [
        CallStack(index, row, telling_frames(row.call_stack or ()))
        for index, row in enumerate(table)
        if (row.name, row.input_shape) == wanted
    ]


def annotations(context: Context, query: TraceQuery) -> list[traces.AnnotationRow]:
    """Time by named range."""
    return context.open(query).table("annotations").rows


def kernels(context: Context, query: KernelsQuery) -> list[traces.KernelRow]:
    """Time by kernel."""
    return context.open(query).table(f"kernels:{query.by}").rows


def shader(context: Context, query: ShaderQuery) -> Shader:
    """The source that the `shader` of a launch in a tinyinfer trace refers to."""
    shaders = context.open(query).trace.metadata.shaders
    if query.shader >= len(shaders):
        raise NotFound(f"there is no shader {query.shader}; the trace has {len(shaders)}")
    return Shader(shaders[query.shader])


def roofline(context: Context, query: RooflineQuery) -> list[traces.RooflineRow]:
    """Arithmetic against memory traffic, for the work whose FLOPs are known."""
    if query.peak_flops is None and query.peak_bandwidth is None:
        return context.open(query).table("roofline").rows
    if query.peak_flops is None or query.peak_bandwidth is None:
        raise InputError("peak_flops and peak_bandwidth go together")
    ceilings = traces.Ceilings(query.peak_bandwidth, query.peak_flops)
    return context.open(query).result(Trace.roofline, ceilings).rows


def roofs(context: Context, query: TraceQuery) -> Roofs:
    """What the roofline covers, and the ceilings of a PyTorch trace's card."""
    return context.open(query).result(_roofs)


def _roofs(trace: Trace) -> Roofs:
    cards = [trace.metadata.device(index) for index in trace.work_by_device]
    stated: dict[traces.Ceilings, str] = {}
    if len({card.name for card in cards}) == 1 and not trace.metadata.is_tinyinfer:
        for name, product in _PRODUCTS.items():
            if ceilings := stated_ceilings(cards[0], *product):
                stated.setdefault(ceilings, name)
    return Roofs(trace.percent_in_roofline(), {name: ceilings for ceilings, name in stated.items()})


def memory(context: Context, query: MemoryQuery) -> Memory:
    """The memory curve, and allocations by operator, of a device in a range of time."""
    loaded, selection = context.open(query), (query.device, query.start_us, query.end_us)
    curve = loaded.result(Trace.memory_curve, *selection, _CURVE_POINTS)
    return Memory(curve.rows, loaded.result(Trace.memory, *selection).rows)


def allocations(context: Context, query: AllocationsQuery) -> list[traces.AllocationRow]:
    """The blocks of a device's memory that were alive in a range of time, or the `largest` of them."""
    selection = memory_views.MemoryRange(query.device, query.start_us, query.end_us)
    return memory_views.allocations(context.open(query).trace, selection, query.largest).rows


def memory_peak(context: Context, query: DeviceQuery) -> memory_views.MemoryPeak:
    """What is alive at a device's peak, by operator."""
    return context.open(query).result(memory_views.memory_peak, query.device)


def modules(context: Context, query: TraceQuery) -> list[traces.ModuleRow]:
    """Time by module, in the tree's order."""
    return context.open(query).table("modules").rows


def outline(context: Context, query: TraceQuery) -> Outline:
    """The main thread's stages over time. Of very many, the longest."""
    return context.open(query).result(_longest_stages)


def _longest_stages(trace: Trace) -> Outline:
    stages: list[OutlineStage] = []
    arrival = count()  # breaks ties, since nodes have no order
    pending = [(0, next(arrival), -1, trace.outline_tree)]
    while pending and len(stages) < _MAX_STAGES:
        *_, depth, node = heappop(pending)
        if depth >= 0:
            one = node.described(trace, depth=0)
            stages.append(OutlineStage(one.name, one.kind, depth, one.start_us, one.host_us, one.device_us))
        for child in node.children:
            heappush(pending, (child.start - child.end, next(arrival), depth + 1, child))
    return Outline(stages, is_complete=not pending)
