"""Which views a trace has data for, and the profiler option that would give the others."""

from collections.abc import Callable

from tinyinfer.errors import InputError
from tinyinfer.traces.graphs import has_replays
from tinyinfer.traces.kinds import ANNOTATIONS, PYTHON_FRAMES, Kind
from tinyinfer.traces.module_calls import LIGHTNING_PREFIX
from tinyinfer.traces.trace_data import TraceData
from tinyinfer.traces.views.roofline import roofline


def missing(trace: TraceData, view: str) -> str | None:
    if view not in _NEEDS:
        raise InputError(f"there is no view {view!r}; expected one of {', '.join(_NEEDS)}")
    is_present, lack, remedy = _NEEDS[view]
    if is_present(trace):
        return None
    if trace.metadata.is_tinyinfer:
        remedy = _OWN_REMEDIES.get(lack, "Run the model on a GPU inside `with tinyinfer.profile():`")
    elif view in ("roofline", "modules") and has_replays(trace.events):
        remedy += "; for replayed graphs, profile their capture so, and give it with --capture"
    return f"The trace has no {lack}. {remedy}."


def _has_kind(*kinds: Kind) -> Callable[[TraceData], bool]:
    return lambda trace: bool(trace.events.is_kind(*kinds).any())


def _has_argument(trace: TraceData, kind: Kind, key: str) -> bool:
    events = trace.events
    return True in events.distinct(events.of_kind(kind), lambda args: bool(args.get(key)))[0]


def _has_modules(trace: TraceData) -> bool:
    is_lightning = any(name.startswith(LIGHTNING_PREFIX) for name in trace.events.names)
    has_paths = trace.metadata.is_tinyinfer and _has_argument(trace, Kind.KERNEL, "module")
    return is_lightning or has_paths or _has_kind(Kind.MODULE)(trace)


def _has_stacks(trace: TraceData) -> bool:
    return _has_kind(*PYTHON_FRAMES)(trace) or _has_argument(trace, Kind.OPERATOR, "Call stack")


_OWN_REMEDIES = {
    "modules": "They come from the model's node names, such as /encoder/layer.0/MatMul",
    "named ranges": "Mark them with tinyinfer.span",
    "call stacks": "tinyinfer's profiler does not record them",
    "communication": "tinyinfer's profiler does not record it",
}
_ON_DEVICE = (_has_kind(Kind.KERNEL), "kernels", "Profile with ProfilerActivity.CUDA among the activities")
_ANY = (lambda trace: len(trace.events) > 0, "events", "Run the model while the profiler is active")
_IN_MEMORY = (_has_kind(Kind.MEMORY), "memory events", "Profile with profile_memory=True")
_NEEDS: dict[str, tuple[Callable[[TraceData], bool], str, str]] = {
    "overview": _ANY,
    "operators": (
        _has_kind(Kind.OPERATOR, Kind.COLLECTIVE),
        "operators",
        "Profile with ProfilerActivity.CPU among the activities",
    ),
    "shapes": (
        lambda trace: _has_argument(trace, Kind.OPERATOR, "Input Dims"),
        "input shapes",
        "Profile with record_shapes=True",
    ),
    "stacks": (_has_stacks, "call stacks", "Profile with with_stack=True"),
    "kernels": _ON_DEVICE,
    "idle": _ON_DEVICE,
    "gaps": _ON_DEVICE,
    "critical-path": _ANY,
    "folded": _ANY,
    "roofline": (
        lambda trace: len(roofline(trace)) > 0,
        "work whose FLOPs are known",
        "Profile with record_shapes=True",
    ),
    "memory": _IN_MEMORY,
    "allocations": _IN_MEMORY,
    "memory-curve": _IN_MEMORY,
    "modules": (_has_modules, "modules", "Profile with with_stack=True"),
    "annotations": (
        _has_kind(*ANNOTATIONS, Kind.MARK),
        "named ranges",
        "Mark them with torch.profiler.record_function",
    ),
    "distributed": (
        lambda trace: bool(trace.is_communication.any()),
        "communication",
        "Profile each rank of a torch.distributed job",
    ),
}
