"""Operators on sequences of tensors. A sequence exists only while the step that reads it is lowered; see
`frontend.onnx.deferred_sequences`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.operands import dims
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, ceil_div, show_shape
from tinyinfer.ir.graph import Node, constant, sizes
from tinyinfer.ir.steps import Continuation
from tinyinfer.ir.types import FLOAT32, INT64
from tinyinfer.nn.coordinates import pick


@dataclass(frozen=True)
class Pieces:
    """A tensor that is cut along an axis. How many pieces there are may be symbolic."""

    whole: Node
    axis: int
    split: Node | None = None  # the length of every piece, or of each; 1 by default
    keeps_axis: bool = False

    @cached_property
    def _lengths(self) -> list[Dim]:
        lengths: list[Dim] = [1] if self.split is None else dims(self.split)
        if self._is_listed:
            fits = sum(lengths) == self._total and min(lengths, default=0) >= 0
        else:
            fits = lengths[0] >= 1
        if not fits:
            raise ModelError(f"cannot split axis {self.axis} of {self.whole.type} by {show_shape(lengths)}")
        return lengths

    @property
    def _is_listed(self) -> bool:
        return self.split is not None and self.split.rank > 0

    @property
    def _total(self) -> Dim:
        return self.whole.shape[self.axis]

    @property
    def count(self) -> Dim:
        if self.split is not None and self._is_listed:
            return self.split.size
        return ceil_div(self._total, self._lengths[0])

    def at(self, position: Dim) -> Node:
        if not self.keeps_axis:
            return pick(self.whole, self.axis, position)
        if self._is_listed:
            start, length = sum(self._lengths[:position]), self._lengths[position]
        else:
            start = position * self._lengths[0]
            length = min(self._lengths[0], self._total - start)
        return build.slice_axis(self.whole, self.axis, start, length)

    def at_computed(self, position: Node) -> Node | Continuation:
        """One plan serves all positions, such as the turns of a loop."""
        if not self.keeps_axis:
            return build.gather(self.whole, position, self.axis)
        if self.split is not None and self._is_listed:
            lengths = build.cast(self.split, INT64)
            starts = build.scan("add", lengths, 0) - lengths
        elif self._total % (most := self._lengths[0]) == 0:
            before, after = self.whole.shape[: self.axis], self.whole.shape[self.axis + 1 :]
            rows = build.reshape(self.whole, (*before, self.count, most, *after))
            return build.gather(rows, position, self.axis)
        else:
            starts = build.iota(self.count) * most
            lengths = build.minimum(sizes(self._total) - starts, most)
        span = [build.gather(values, position, 0) for values in (starts, lengths)]
        return Continuation([self.whole, *span], partial(_sliced, self.axis))


def _sliced(axis: int, whole: Node, start: Node, length: Node) -> Node:
    return build.slice_axis(whole, axis, dims(start)[0], dims(length)[0])


class Elements(Sequence[Node]):
    """Tensors, one by one or as the pieces of another. Listing them pins their number."""

    type = "sequence"

    def __init__(self, runs: Iterable[Node | Pieces] = ()) -> None:
        self.runs = tuple(runs)

    @property
    def length(self) -> Dim:
        return sum(map(_count, self.runs))

    def __len__(self) -> int:
        return int(self.length)

    def __iter__(self) -> Iterator[Node]:
        for run in self.runs:
            yield from [run] if isinstance(run, Node) else map(run.at, range(run.count))

    def __getitem__(self, position: Any) -> Any:
        position = self.counted_from_start(position)
        for run in self.runs:
            if position < _count(run):
                return run if isinstance(run, Node) else run.at(position)
            position -= _count(run)
        raise ModelError(f"the sequence has only {len(self)} tensors")

    def counted_from_start(self, position: Dim) -> Dim:
        if not -self.length <= position <= self.length:
            raise ModelError(f"position {int(position)} is out of range for {len(self)} tensors")
        return position + self.length if position < 0 else position


def _count(run: Node | Pieces) -> Dim:
    return 1 if isinstance(run, Node) else run.count


@operator("SequenceEmpty")
def empty(*, dtype: int = 0) -> Elements:
    return Elements()


@operator("SequenceConstruct")
def construct(first: Node, *others: Node) -> Elements:
    return Elements([first, *others])


@operator("SplitToSequence")
def split_to_sequence(x: Node, split: Node | None = None, *, axis: int = 0, keepdims: int = 1) -> Elements:
    # ONNX says that a split overrides `keepdims`. PyTorch writes `unbind` as a scalar 1 without them.
    drops_axis = not keepdims and (split is None or (split.rank == 0 and dims(split) == [1]))
    return Elements([Pieces(x, build.normal_axis(axis, x.rank), split, not drops_axis)])


@operator("SequenceInsert")
def insert(sequence: Elements, x: Node, position: Node | None = None) -> Elements:
    if position is None:
        return Elements([*sequence.runs, x])
    tensors = list(sequence)
    tensors.insert(sequence.counted_from_start(dims(position)[0]), x)
    return Elements(tensors)


@operator("SequenceErase")
def erase(sequence: Elements, position: Node | None = None) -> Elements:
    tensors = list(sequence)
    del tensors[-1 if position is None else sequence.counted_from_start(dims(position)[0])]
    return Elements(tensors)


@operator("SequenceLength")
def length(sequence: Elements) -> Node:
    return sizes(sequence.length)


@operator("SequenceAt")
def at(sequence: Elements, position: Node) -> Node | Continuation:
    match sequence.runs:
        case (Pieces() as pieces,) if not isinstance(position.op, ops.Constant):
            return pieces.at_computed(build.reshape(position, ()))
    element: Node = sequence[dims(position)[0]]
    return element


@operator("ConcatFromSequence")
def concat_from_sequence(sequence: Elements, *, axis: int, new_axis: int = 0) -> Node:
    if sequence.length == 0:
        raise ModelError("the sequence is empty")
    return joined(sequence, axis, bool(new_axis))


def joined(sequence: Elements, axis: int, new_axis: bool) -> Node:
    """An empty vector stands for no tensors, whose rank and type nobody knows."""
    parts = []
    for run in sequence.runs:
        if isinstance(run, Pieces) and run.count == 0:
            continue
        if isinstance(run, Pieces) and new_axis and not run.keeps_axis:
            parts.append(build.move_axis(run.whole, run.axis, axis))
        elif new_axis:
            parts += [build.move_axis(build.with_rank(x, x.rank + 1), 0, axis) for x in Elements([run])]
        else:
            parts += Elements([run])
    parts = [part for part in parts if part.shape != (0,)] or parts[:1]
    return build.concat(parts, build.normal_axis(axis, parts[0].rank)) if parts else no_tensors()


def no_tensors() -> Node:
    return build.broadcast(constant(0, FLOAT32), [0])
