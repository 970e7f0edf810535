"""Einsum, as a chain of matrix products."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from typing import NamedTuple

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.dims import Dim, element_count
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import broadcast_shapes
from tinyinfer.nn.coordinates import total

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


class _Labelled(NamedTuple):
    x: Node
    labels: list[str]  # one for each axis; those of an ellipsis are numbers, counted from its end

    def lengths(self, labels: Sequence[str]) -> tuple[Dim, ...]:
        return tuple(self.x.shape[self.labels.index(label)] for label in labels)

    def ordered(self, labels: Sequence[str]) -> Node:
        return build.transpose(self.x, map(self.labels.index, labels))


@operator("Einsum")
def einsum(first: Node, *others: Node, equation: str) -> Node:
    operands = (first, *others)
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(operands) or not all(map(_TERM.fullmatch, (*terms, right))):
        raise ModelError(f"{equation!r} is not an equation for {len(operands)} operand(s)")
    unnamed = [x.rank - len(term.replace("...", "")) for x, term in zip(operands, terms, strict=True)]
    pending = [
        _Labelled(x, _labels(term, axes)) for x, term, axes in zip(operands, terms, unnamed, strict=True)
    ]
    for (x, labels), term in zip(pending, terms, strict=True):
        if len(labels) != x.rank:
            raise ModelError(f"the term {term!r} does not fit {x.type}")
    if not arrow:
        counts = Counter(left)
        right = "..." + "".join(sorted(label for label in counts if counts[label] == 1 and label.isalpha()))
    wanted = _labels(right, max(unnamed))

    def needed() -> set[str]:
        return {*wanted, *(label for operand in pending for label in operand.labels)}

    result = _diagonals(pending.pop(0))
    result = _summed(result, needed())
    while pending:
        other = _diagonals(pending.pop(0))
        result = _product(result, _summed(other, needed() | set(result.labels)), needed())
    return result.ordered(wanted)


def _labels(term: str, unnamed: int) -> list[str]:
    before, dots, after = term.partition("...")
    return [*before, *map(str, range(unnamed if dots else 0, 0, -1)), *after]


def _diagonals(operand: _Labelled) -> _Labelled:
    """With each label once."""
    x, labels = operand
    while repeated := [label for label in labels if labels.count(label) > 1]:
        pair = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        rest = [axis for axis in range(x.rank) if axis not in pair]
        x, length = build.transpose(x, (*rest, *pair)), int(x.shape[pair[0]])
        x = build.slice_axis(build.flatten_from(x, len(rest)), len(rest), 0, length, length + 1)
        labels = [*(labels[axis] for axis in rest), repeated[0]]
    return _Labelled(x, labels)


def _summed(operand: _Labelled, needed: Container[str]) -> _Labelled:
    x, labels = operand
    for axis in reversed(range(x.rank)):
        x = x if labels[axis] in needed else total(x, axis)
    return _Labelled(x, [label for label in labels if label in needed])


def _product(a: _Labelled, b: _Labelled, needed: Container[str]) -> _Labelled:
    batch = [label for label in a.labels if label in b.labels and label in needed]
    inner = [label for label in a.labels if label in b.labels and label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    depth = broadcast_shapes(a.lengths(inner), b.lengths(inner))

    def matrices(operand: _Labelled, outer: list[str]) -> Node:
        stacks, lengths = operand.lengths(batch), operand.lengths(outer)
        x = build.broadcast(operand.ordered([*batch, *outer, *inner]), (*stacks, *lengths, *depth))
        return build.reshape(x, (*stacks, element_count(lengths), element_count(depth)))

    left, right = matrices(a, rows), build.move_axis(matrices(b, columns), -1, -2)
    y = build.matmul(left, right) if inner else left * right
    y = build.reshape(y, (*y.shape[:-2], *a.lengths(rows), *b.lengths(columns)))
    return _Labelled(y, [*batch, *rows, *columns])
