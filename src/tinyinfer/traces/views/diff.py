"""What changed between two traces."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import numpy as np

from tinyinfer.errors import InputError
from tinyinfer.traces.events import NONE, Ints
from tinyinfer.traces.kinds import Kind
from tinyinfer.traces.table import Table
from tinyinfer.traces.trace_data import TraceData
from tinyinfer.traces.views.breakdown import Parts, breakdown, mean_step
from tinyinfer.traces.views.kernels import kernels
from tinyinfer.traces.views.nodes import node_times, paired
from tinyinfer.traces.views.operators import operator_calls, operators
from tinyinfer.traces.views.outline import Node, Stage


class Change(msgspec.Struct, frozen=True):
    base: float
    other: float
    delta: float
    percent: float | None
    """Of the base. None if that is 0."""

    @classmethod
    def of(cls, base: float, other: float) -> "Change":
        return cls(base, other, other - base, 100 * (other - base) / base if base else None)


class PartChange(msgspec.Struct, frozen=True):
    name: str
    mean_us: Change


class OperatorChange(msgspec.Struct, frozen=True):
    name: str
    calls: Change
    host_self_us: Change
    host_total_us: Change
    device_self_us: Change
    device_total_us: Change


class KernelChange(msgspec.Struct, frozen=True):
    name: str
    short_name: str
    calls: Change
    total_us: Change
    mean_us: Change


class NodeChange(msgspec.Struct, frozen=True):
    nodes: tuple[str, ...]
    """Of the ONNX model. There are several where either side has fused them."""
    total_us: Change


class StagePair(msgspec.Struct, frozen=True):
    """A side is None where its trace has nothing to match. The stages come without their children."""

    path: tuple[int, ...]
    base: Stage | None
    other: Stage | None
    has_children: bool


class StageDiff(msgspec.Struct, frozen=True):
    above: list[StagePair]
    """From the whole traces down to the parent of `pair`."""
    pair: StagePair
    children: list[StagePair]
    operators: list[OperatorChange]


_Pair = tuple[Node | None, Node | None]


@dataclass(frozen=True)
class Diff:
    """With `per_step`, operators and kernels count inside steps only, divided by the number of steps.

    Unless both traces have steps, all figures are those of the whole traces.
    """

    base: TraceData
    other: TraceData
    per_step: bool
    _outlines: Callable[[], tuple[Node, Node]] = field(repr=False)
    """Only `stages` needs them, and they are slow to build."""

    @property
    def has_steps(self) -> bool:
        return all(len(trace.steps.markers) for trace in (self.base, self.other))

    def steps(self) -> Table[PartChange]:
        """The mean step, or else the whole trace: its total, as `step` or `trace`, then its parts."""
        sides = []
        for trace in (self.base, self.other):
            mean, count = mean_step(breakdown(trace)), 1 if self.has_steps else len(trace.steps.names)
            sides.append([count * time for time in (mean.total_us, *msgspec.structs.astuple(mean.parts_us))])
        names = ("step" if self.has_steps else "trace", *Parts.__struct_fields__)
        return Table(PartChange, list(map(PartChange, names, map(Change.of, *sides))))

    def operators(self) -> Table[OperatorChange]:
        base, other = (self._counted(trace, operator_calls(trace)) for trace in (self.base, self.other))
        return self._operator_changes(base, other, self._divisors())

    def kernels(self, by: Literal["name", "short_name"] = "name") -> Table[KernelChange]:
        base, other = (
            kernels(trace, self._counted(trace, trace.chosen(Kind.KERNEL)), by)
            for trace in (self.base, self.other)
        )
        short_names = {row.name: row.short_name for row in (*base, *other)}
        means = _changes(base, other, ["mean_us"], (1, 1))
        rows = [
            KernelChange(name, short_names[name], calls, total, means[name][0])
            for name, (calls, total) in _changes(base, other, ["calls", "total_us"], self._divisors()).items()
        ]
        return Table(KernelChange, rows).sorted_by(lambda row: (-abs(row.total_us.delta), row.name))

    def nodes(self) -> Table[NodeChange]:
        """Of traces of one model, by tinyinfer or by ONNX Runtime. Empty unless both name its nodes."""
        sides = []
        for trace, divisor in zip((self.base, self.other), self._divisors(), strict=True):
            runners = trace.chosen(Kind.KERNEL if trace.metadata.is_tinyinfer else Kind.OPERATOR)
            times = node_times(trace, self._counted(trace, runners))
            sides.append({nodes: time / divisor for nodes, time in times.items()})
        rows = [NodeChange(nodes, Change.of(*times)) for nodes, times in paired(sides).items() if all(sides)]
        return Table(NodeChange, rows).sorted_by(lambda row: (-abs(row.total_us.delta), row.nodes))

    def stages(self, path: Sequence[int] = ()) -> StageDiff:
        """One level of the paired outlines; `path` is that of a `StagePair`. These figures are totals."""
        pair: _Pair = self._outlines()
        above = []
        for depth, index in enumerate(path):
            above.append(self._described(tuple(path[:depth]), pair))
            children = self._children(pair)
            if not 0 <= index < len(children):
                raise InputError(f"the diff has no stage at {list(path)}")
            pair = children[index]
        base, other = (
            operator_calls(trace, node.members if node else np.empty(0, np.int64))
            for trace, node in zip((self.base, self.other), pair, strict=True)
        )
        return StageDiff(
            above,
            self._described(tuple(path), pair),
            [self._described((*path, index), child) for index, child in enumerate(self._children(pair))],
            self._operator_changes(base, other, (1, 1)).rows,
        )

    @property
    def _is_per_step(self) -> bool:
        return self.per_step and self.has_steps

    def _counted(self, trace: TraceData, chosen: Ints) -> Ints:
        return chosen[trace.steps.holding(trace.events, chosen) != NONE] if self._is_per_step else chosen

    def _divisors(self) -> tuple[int, int]:
        base, other = (max(1, len(trace.steps.names)) for trace in (self.base, self.other))
        return (base, other) if self._is_per_step else (1, 1)

    def _operator_changes(self, base: Ints, other: Ints, divisors: tuple[int, int]) -> Table[OperatorChange]:
        figures = OperatorChange.__struct_fields__[1:]
        changes = _changes(operators(self.base, base), operators(self.other, other), figures, divisors)
        return Table(OperatorChange, [OperatorChange(name, *row) for name, row in changes.items()]).sorted_by(
            lambda row: (-abs(row.device_self_us.delta), -abs(row.host_self_us.delta), row.name)
        )

    def _described(self, path: tuple[int, ...], pair: _Pair) -> StagePair:
        base, other = pair
        return StagePair(
            path,
            base.described(self.base, depth=0) if base else None,
            other.described(self.other, depth=0) if other else None,
            has_children=bool(_matches(pair)),
        )

    def _children(self, pair: _Pair) -> list[_Pair]:
        """Matched stages, and before, between and after them what is left on either side."""
        (base, other), matches = pair, _matches(pair)
        if not (base and other and matches):
            return []
        stretches = zip(
            _stretches(self.base, base, [match[0] for match in matches]),
            _stretches(self.other, other, [match[1] for match in matches]),
            strict=True,
        )
        children: list[_Pair] = []
        for stretch, match in zip(stretches, [*matches, (None, None)], strict=True):
            children += [child for child in (stretch, match) if any(child)]
        return children


def _changes(
    base: Table[Any], other: Table[Any], figures: Sequence[str], divisors: tuple[int, int]
) -> dict[str, list[Change]]:
    """Rows pair by name. A row that one side lacks counts as zeros there."""
    left, right = (
        defaultdict(
            lambda: [0.0] * len(figures),
            {row.name: [getattr(row, figure) / divisor for figure in figures] for row in table},
        )
        for table, divisor in zip((base, other), divisors, strict=True)
    )
    return {name: list(map(Change.of, left[name], right[name])) for name in [*(left | right)]}


def _matches(pair: _Pair) -> list[tuple[Node, Node]]:
    """Each stage of the base with the next one of the other side that has its kind and name."""
    base, other = pair
    if not (base and other):
        return []
    places: defaultdict[tuple[str, str], deque[int]] = defaultdict(deque)
    for place, node in enumerate(other.children):
        places[node.kind, node.name].append(place)
    matches, reached = [], -1
    for node in base.children:
        candidates = places[node.kind, node.name]
        while candidates and candidates[0] <= reached:
            candidates.popleft()
        if candidates:
            reached = candidates[0]
            matches.append((node, other.children[reached]))
    return matches


def _stretches(trace: TraceData, parent: Node, matched: list[Node]) -> Iterator[Node | None]:
    """One more than there are matched stages. With those, they hold each member of the parent."""
    events, taken = trace.events, {id(node) for node in matched}
    is_taken = np.isin(parent.members, np.concatenate([node.members for node in matched]))
    rest = events.in_time_order(parent.members[~is_taken])
    pieces = np.split(rest, np.searchsorted(events.start[rest], [node.start for node in matched]))
    unmatched: list[list[Node]] = [[]]
    for node in parent.children:
        if id(node) in taken:
            unmatched.append([])
        else:
            unmatched[-1].append(node)
    starts = [parent.start, *(node.end for node in matched)]
    ends = [*(node.start for node in matched), parent.end]
    for members, nodes, start, end in zip(pieces, unmatched, starts, ends, strict=True):
        names = list(dict.fromkeys(node.name for node in nodes))
        name = ", ".join(names[:3]) + (", ..." if names[3:] else "") or "(operators)"
        yield (
            Node(name, "stretch", start, max(start, end), members, children=nodes)
            if len(members) or nodes
            else None
        )
