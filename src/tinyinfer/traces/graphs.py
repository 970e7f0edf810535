"""Gives the kernels of a replayed CUDA or HIP graph the operators that were captured into it.

A capture records launches but runs no kernel, and a replay runs kernels but records no operator. Nothing
names the graph in both, so they are matched by their sequence of kernels, copies and memsets.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tinyinfer.traces.events import NONE, Args, Events, Ints, as_text
from tinyinfer.traces.forest import follow, look_up, nest
from tinyinfer.traces.kinds import DEVICE_WORK, GRAPH_LAUNCH, HOST_RANGES, PYTHON_FRAMES, Kind
from tinyinfer.traces.table import Groups

_NODES = {
    Kind.KERNEL: r"Launch(Cooperative)?Kernel",
    Kind.MEMCPY: r"^(cu|hip)\w*Memcpy",
    Kind.MEMSET: r"^(cu|hip)\w*Memset",
}
_MAX_CONTRADICTED_SHARE = (
    0.25  # of the nodes known from an eager run: in a capture, a library may choose otherwise
)

_Operator = tuple[str, str]
"""Its name and its input shapes."""
_Kernel = tuple[str, str]
"""Its name and its grid."""


@dataclass(frozen=True, eq=False)
class Graph:
    """As it was captured."""

    events: Events
    kinds: tuple[int, ...]
    """Of each node."""
    operators: list[_Operator]
    stated: list[str]
    """Each node's kernel, where its launch names it, as on ROCm."""
    ranges: Ints
    """The operators, ranges and frames that hold a node and began during the capture."""
    parent: Ints
    holder: Ints
    """Of each range and of each node, an index into `ranges`."""


@dataclass(frozen=True)
class Match:
    graph: Graph
    has_shapes: bool
    """False if it may as well be another graph, which differs only in its shapes."""
    launches: Ints
    work: Ints
    """A row for each launch, and a column for each node."""


def match_replays(events: Events, captures: Sequence[Events]) -> tuple[list[Match], list[str]]:
    """The replays that could be matched, and notes on the others."""
    graphs: defaultdict[tuple[int, ...], list[Graph]] = defaultdict(list)
    eager: defaultdict[_Operator, set[_Kernel]] = defaultdict(set)
    for source in captures:
        for graph in _captured(source):
            graphs[graph.kinds].append(graph)
    if not graphs:
        return [], []
    for source in captures:
        for operator, kernel in _eager_kernels(source):
            eager[operator].add(kernel)

    matches, failures = [], Counter[str]()
    for launches, work in _replays(events):
        found = _choose(events, work[0], graphs.get(tuple(events.kind[work[0]].tolist()), []), eager)
        if isinstance(found, str):
            failures[f"{len(work[0]):,} nodes has no operators, as {found}"] += len(launches)
            continue
        has_shapes = all(graph.operators == found[0].operators for graph in found)
        matches.append(Match(found[0], has_shapes, launches, work))
        if not has_shapes:
            failures[f"{len(work[0]):,} nodes has no shapes, as captures of several sizes fit"] += len(
                launches
            )
    return matches, [f"A graph of {why}. Replays: {count:,}." for why, count in failures.items()]


def has_replays(events: Events) -> bool:
    return any(GRAPH_LAUNCH in name for name in events.names)


def _choose(
    events: Events, work: Ints, candidates: list[Graph], eager: dict[_Operator, set[_Kernel]]
) -> list[Graph] | str:
    """The captures that fit, which all have the same operators; or why there is none."""
    if not candidates:
        return "no capture has its sequence of kernels and copies"
    if len(np.unique(events.track[work])) > 1:
        return "it ran on several streams, in no known order"
    kernels = _kernels(events, work)
    doubts = {graph: doubt for graph in candidates if (doubt := _doubt(graph, kernels, eager)) is not None}
    if not doubts:
        return "the captures of its length launch other kernels"
    # A capture of which nothing is known is as likely as one that is confirmed.
    best = [graph for graph, doubt in doubts.items() if doubt == min(doubts.values())]
    if len({tuple(name for name, _ in graph.operators) for graph in best}) > 1:
        return "captures of different operators fit"
    return best


def _doubt(graph: Graph, kernels: list[_Kernel], eager: dict[_Operator, set[_Kernel]]) -> int | None:
    """How many nodes ran otherwise than their operator did eagerly. None if it cannot be this graph."""
    everything = zip(graph.operators, kernels, graph.stated, graph.kinds, strict=True)
    nodes = [node for node in everything if node[3] == Kind.KERNEL]
    if any(stated and stated != name for _, (name, _), stated, _ in nodes):
        return None
    known = [(kernel, eager[operator]) for operator, kernel, _, _ in nodes if operator in eager]
    renamed = sum(all(kernel[0] != name for name, _ in seen) for kernel, seen in known)
    return (
        None
        if renamed > _MAX_CONTRADICTED_SHARE * len(known)
        else sum(kernel not in seen for kernel, seen in known)
    )


def _replays(events: Events) -> Iterator[tuple[Ints, Ints]]:
    """For each distinct graph, its launches and their work."""
    work = events.in_time_order(events.of_kind(*DEVICE_WORK))
    work = work[np.isin(events.parent[work], events.named(events.of_kind(Kind.RUNTIME), GRAPH_LAUNCH))]
    work = work[np.argsort(events.parent[work], kind="stable")]
    launches, firsts = np.unique(events.parent[work], return_index=True)
    grid = events.distinct(work, _grid)[1]
    kernel = Groups(work, events.name[work], grid, events.track[work]).index
    alike: defaultdict[bytes, list[tuple[int, Ints]]] = defaultdict(list)
    for launch, own, kernels in zip(
        launches, np.split(work, firsts)[1:], np.split(kernel, firsts)[1:], strict=True
    ):
        alike[kernels.tobytes()].append((launch, own))
    for replays in alike.values():
        yield np.array([launch for launch, _ in replays]), np.array([own for _, own in replays])


def _captured(events: Events) -> Iterator[Graph]:
    runtime = events.of_kind(Kind.RUNTIME)
    begins, ends = (events.named(runtime, f"Stream{word}Capture") for word in ("Begin", "End"))
    if not len(begins):
        return
    kind = np.full(len(events), NONE, np.int8)
    for node_kind, pattern in _NODES.items():
        kind[events.named(runtime, pattern)] = node_kind
    ran = events.parent[events.of_kind(*DEVICE_WORK)]  # on a stream that was not being captured
    kind[ran[ran != NONE]] = NONE
    nodes: Ints = np.flatnonzero(kind != NONE)
    # A call of the runtime may hold one of the driver for the same node.
    nodes = events.in_time_order(nodes[follow(kind, events.parent[nodes]) == NONE])
    node_start, node_process = events.start[nodes], events.process_of(nodes)
    parent = nest(events, np.union1d(events.of_kind(*HOST_RANGES, *PYTHON_FRAMES), nodes))

    for begin, end in zip(begins, np.append(ends, NONE)[np.searchsorted(ends, begins)], strict=True):
        if end == NONE or events.track[end] != events.track[begin]:
            continue
        inside = slice(*np.searchsorted(node_start, events.start[[begin, end]]))
        own = nodes[inside][node_process[inside] == events.process_of(np.array([begin]))]
        ranges: Ints = np.empty(0, np.int64)
        level: Ints = own
        while len(level):
            level = np.unique(parent[level])
            level = level[(level != NONE) & (events.start[level] >= events.start[begin])]
            ranges = np.union1d(ranges, level)
        stated, index = events.distinct(own, lambda args: as_text(args.get("kernel")))
        yield Graph(
            events,
            tuple(kind[own].tolist()),
            _operators(events, own),
            [stated[i] for i in index],
            ranges,
            *(look_up(ranges, np.arange(len(ranges)), parent[held]) for held in (ranges, own)),
        )


def _eager_kernels(events: Events) -> set[tuple[_Operator, _Kernel]]:
    """A warm-up before the capture shows which kernels an operator launches for its shapes."""
    kernels = events.of_kind(Kind.KERNEL)
    kernels = kernels[(events.owner[kernels] != NONE) & (events.kind[events.owner[kernels]] == Kind.OPERATOR)]
    kernels = kernels[
        ~np.isin(events.parent[kernels], events.named(events.of_kind(Kind.RUNTIME), GRAPH_LAUNCH))
    ]
    return set(zip(_operators(events, kernels), _kernels(events, kernels), strict=True))


def _operators(events: Events, chosen: Ints) -> list[_Operator]:
    owners = events.owner[chosen]
    shapes, index = events.distinct(owners, lambda args: as_text(args.get("Input Dims")))
    return [
        (events.name_of(owner), shapes[i])
        if owner != NONE and events.kind[owner] == Kind.OPERATOR
        else ("", "")
        for owner, i in zip(owners.tolist(), index.tolist(), strict=True)
    ]


def _kernels(events: Events, work: Ints) -> list[_Kernel]:
    grids, index = events.distinct(work, _grid)
    return [(events.name_of(one), grids[i]) for one, i in zip(work.tolist(), index.tolist(), strict=True)]


def _grid(args: Args) -> str:
    return as_text(args.get("grid"))
