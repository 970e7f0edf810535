"""Pairs the ONNX nodes of two traces, whose runtimes may have fused them differently."""

from collections.abc import Sequence

from tinyinfer.traces.events import Args, Ints, as_text
from tinyinfer.traces.forest import sum_into
from tinyinfer.traces.trace_data import TraceData

Nodes = tuple[str, ...]


def node_times(trace: TraceData, chosen: Ints) -> dict[Nodes, float]:
    """In microseconds, of those events that say which nodes they compute."""
    sets, index = trace.events.distinct(chosen, _nodes)
    times = sum_into(len(sets), index, trace.events.duration(chosen)).tolist()
    return {nodes: time / 1000 for nodes, time in zip(sets, times, strict=True) if nodes}


def paired(sides: Sequence[dict[Nodes, float]]) -> dict[Nodes, list[float]]:
    """Each side's time for the smallest groups of nodes that no side's kernel divides."""
    group: dict[str, Nodes] = {}
    for nodes in (nodes for side in sides for nodes in side):
        joined = tuple(dict.fromkeys(member for node in nodes for member in group.get(node, (node,))))
        group.update(dict.fromkeys(joined, joined))
    times = {nodes: [0.0] * len(sides) for nodes in group.values()}
    for place, side in enumerate(sides):
        for nodes, time in side.items():
            times[group[nodes[0]]][place] += time
    return times


def _nodes(args: Args) -> Nodes:
    nodes = args.get("nodes")
    return tuple(map(as_text, nodes)) if isinstance(nodes, list) else ()
