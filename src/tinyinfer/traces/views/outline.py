"""The program as a tree of stages: loader, named ranges, modules, their backward passes, optimizer."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import msgspec
import numpy as np

from tinyinfer.traces.events import NONE, Ints
from tinyinfer.traces.kinds import Kind
from tinyinfer.traces.module_calls import find_module_calls, module_name
from tinyinfer.traces.trace_data import TraceData

StageKind: TypeAlias = Literal["trace", "loader", "optimizer", "annotation", "module", "backward", "stretch"]

_STAGE_KINDS: dict[int, StageKind] = {Kind.LOADER: "loader", Kind.OPTIMIZER: "optimizer"}
_MAX_DEPTH = 100


class Stage(msgspec.Struct):
    name: str
    kind: StageKind
    start_us: float
    host_us: float
    device_us: float
    event: int | None
    """For a backward pass, the module's forward call."""
    children: list["Stage"]


@dataclass
class Node:
    """A stage, with the operators and runtime calls that it is made of."""

    name: str
    kind: StageKind
    start: int
    end: int
    members: Ints
    event: int | None = None
    children: list["Node"] = field(default_factory=list)

    def described(self, trace: TraceData, depth: int | None = None) -> Stage:
        deeper = None if depth is None else depth - 1
        children = [child.described(trace, deeper) for child in self.children if depth != 0]
        times = (self.start, self.end - self.start, int(trace.launched[self.members].sum()))
        start_us, host_us, device_us = (time / 1000 for time in times)
        return Stage(self.name, self.kind, start_us, host_us, device_us, self.event, children)


def outline(trace: TraceData) -> Node:
    """The stages of the main thread, with steps left out and backward passes put in by their time."""
    events, found = trace.events, find_module_calls(trace)
    calls = events.of_kind(Kind.OPERATOR, Kind.COLLECTIVE, Kind.RUNTIME)
    members = trace.among_selected(calls)
    by_time = events.in_time_order(members)
    starts = events.start[by_time]
    ranges = np.union1d(events.of_kind(Kind.ANNOTATION, Kind.LOADER, Kind.OPTIMIZER), found.calls)
    ranges = ranges[events.track[ranges] == _main_track(trace, ranges)]
    own_thread = calls[events.track[calls] == events.track[ranges[0]]] if len(ranges) else calls
    own_starts = events.start[own_thread]

    in_backward = members[found.backward[members] != NONE]
    in_backward = in_backward[np.argsort(found.backward[in_backward], kind="stable")]
    backward_of = found.backward[in_backward]

    nodes = []
    for event, is_module in zip(ranges.tolist(), np.isin(ranges, found.calls).tolist(), strict=True):
        start, end = int(events.start[event]), int(events.end[event])
        is_chosen = trace.selected is None or trace.selected[event]
        if not is_module:
            # A range around backward() owns what the autograd threads do meanwhile.
            held = by_time[slice(*np.searchsorted(starts, (start, end)))]
            kind = _STAGE_KINDS.get(int(events.kind[event]), "annotation")
            if is_chosen:
                nodes.append(Node(events.name_of(event), kind, start, end, held, event))
            continue
        name, held = (
            module_name(events.name_of(event)),
            own_thread[slice(*np.searchsorted(own_starts, (start, end)))],
        )
        if is_chosen:  # its backward pass may be chosen without it
            nodes.append(Node(name, "module", start, end, trace.among_selected(held), event))
        # The calls inside this one lie between it and its last member.
        bounds = np.array((event, held[-1] if len(held) else event), backward_of.dtype)
        if len(twin := in_backward[slice(*np.searchsorted(backward_of, bounds))]):
            extent = int(events.start[twin].min()), int(events.end[twin].max())
            nodes.append(Node(f"{name}.backward", "backward", *extent, twin, event))

    host = np.append(members, trace.among_selected(ranges))
    extent = (int(events.start[host].min()), int(events.end[host].max())) if len(host) else (0, 0)
    return _nested(Node("trace", "trace", *extent, by_time), nodes, found.tree.parent)


def _main_track(trace: TraceData, ranges: Ints) -> int:
    """The thread with the steps, or else the one with the most stages."""
    markers = trace.steps.markers
    return int(np.bincount(trace.events.track[markers if len(markers) else ranges], minlength=1).argmax())


def _nested(root: Node, nodes: list[Node], outer_call: Ints) -> Node:
    """Backward passes nest as their modules do, since their times can interleave; the rest, by time."""
    twins = {node.event: node for node in nodes if node.kind == "backward"}
    twin_depth: dict[int | None, int] = {}
    stack = [root]
    for node in sorted(nodes, key=lambda node: (node.start, -node.end)):
        outer = twins.get(int(outer_call[node.event])) if node.kind == "backward" else None
        if outer and (depth := twin_depth.get(outer.event, 0) + 1) < _MAX_DEPTH:
            twin_depth[node.event] = depth
            outer.children.append(node)
            continue
        while len(stack) > 1 and (stack[-1].end < node.end or stack[-1].end <= node.start):
            stack.pop()
        stack[-1].children.append(node)
        if node.kind != "backward" and len(stack) < _MAX_DEPTH:
            stack.append(node)
    return root
