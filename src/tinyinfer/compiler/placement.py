"""Has kernels write their results where a copy would have moved them, so that the copy needs no kernel.

The parts of a concat are written into their places in the whole, and a value that is read only through a
transpose is written in that order. A concat of some neighbouring parts of a larger one, as a DenseNet has for
each layer, is then a slice of that one's buffer.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from tinyinfer.compiler.memory import byte_size
from tinyinfer.ir import ops
from tinyinfer.ir.dims import expr_of, exprs_of, hint
from tinyinfer.ir.expr import Integer, index_variable, split
from tinyinfer.ir.graph import Graph, Node, topological
from tinyinfer.ir.types import FLOAT32
from tinyinfer.kernels import ANCHORS
from tinyinfer.kernels.storage import Place
from tinyinfer.plan import Target

# Their templates store through `save` alone.
_PLACEABLE = (ops.MatMul, ops.Conv, ops.Reduce, ops.Normalize, ops.Softmax)
_MAX_SCATTERED_CHANNELS = 7  # more that are each stored far from the last would cost more than a copy


class Placement(NamedTuple):
    places: dict[Node, Place]
    filled: set[Node]  # by the kernels of their parts, so they have none of their own


def place_values(
    graph: Graph, work: Sequence[Node], roots: Set[Node], own: Set[Node], target: Target
) -> Placement:
    """`roots` are stored. Those in `own` need a buffer of their own."""
    placer = _Placer(graph, set(work), roots, own)
    for node in reversed(work):  # a concat comes before the smaller ones that share its parts
        is_concat = type(node.op) is ops.Concat
        if node.dtype.kind != "f" or node in placer.places or not (is_concat or placer.is_copied(node)):
            continue
        if node in placer.passed or (node in own and node.dtype != FLOAT32):
            continue
        parts = placer.parts_of(node)
        if any(value in placer.places for value, _ in parts):
            placer.find_in_holder(node, parts)
        elif hint(byte_size(node, node.dtype)) <= target.max_binding_bytes:
            placer.fill(node, parts)
    return Placement(placer.places, placer.filled)


class _Placer:
    def __init__(self, graph: Graph, work: Set[Node], roots: Set[Node], own: Set[Node]) -> None:
        self.places: dict[Node, Place] = {}
        self.filled: set[Node] = set()
        self.passed: set[Node] = set()  # the views between a value and its place
        self._users, self._work, self._roots, self._own = graph.users, work, roots, own

    def is_copied(self, node: Node) -> bool:
        """Whether it is a view that a kernel would copy, or whose elements are each read many times."""
        users = self._users[node]
        is_wanted = node in self._roots or len(users) > 1 or any(isinstance(x.op, ops.Conv) for x in users)
        return is_wanted and _is_reversible(node)

    def parts_of(self, whole: Node) -> list[tuple[Node, Place]]:
        """The values that `whole` is made of, with their places in it."""
        if not isinstance(whole.op, ops.Concat):
            value, views = self._under_views(whole)
            return [(value, Place(whole, views))]
        found, start, axis = [], expr_of(0), whole.op.axis
        for part in _flattened(whole):
            value, views = (part, ()) if part in self._roots else self._under_views(part)
            found.append((value, Place(whole, views, axis, start)))
            start += expr_of(part.shape[axis])
        return found

    def fill(self, whole: Node, parts: Sequence[tuple[Node, Place]]) -> None:
        values = {value for value, _ in parts}
        # One new kernel, for a part, may take the place of the one that would have copied them all.
        if len(values) < len(parts) or len(values - self._roots) > (whole in self._roots) or whole in values:
            return
        if all(isinstance(x.op, ops.Reshape) for x in (whole, *parts[0][1].views)):
            return
        if all(self._can_write(value, place) for value, place in parts):
            self.places.update(parts)
            self.filled.add(whole)
            self.passed.update(view for _, place in parts for view in place.views)

    def find_in_holder(self, whole: Node, parts: Sequence[tuple[Node, Place]]) -> None:
        """Place `whole` if its parts already lie in one holder as they do in it."""
        first = self.places.get(parts[0][0])
        if first and whole not in self._own and isinstance(whole.op, ops.Concat):
            moved = ((x, at._replace(holder=first.holder, start=at.start + first.start)) for x, at in parts)
            if all(self.places.get(value) == place for value, place in moved):
                self.places[whole] = first._replace(views=())
                self.filled.add(whole)

    def _under_views(self, part: Node) -> tuple[Node, tuple[Node, ...]]:
        """The stored value that `part` shows, and the views from there on. Else `part` itself."""
        node, views = part, []
        while _is_reversible(node) and (node is part or node not in self._roots):
            views.append(node)
            node = node.inputs[0]
        is_reshaped = all(isinstance(view.op, ops.Reshape) for view in views)
        has_one_reader = all(len(self._users[view.inputs[0]]) == 1 for view in views)
        is_found = node in self._roots and node not in self._own and (is_reshaped or has_one_reader)
        return (node, tuple(reversed(views))) if is_found else (part, ())

    def _can_write(self, value: Node, place: Place) -> bool:
        if value not in self._work or value in self._own or value in self.filled:
            return False

        def is_read(node: Node) -> bool:
            return node is not value and (node in self._roots or node not in self._work)

        computed = (node.op for node in topological([value], stop=is_read) if not is_read(node))
        if any(isinstance(op, ANCHORS) and not isinstance(op, _PLACEABLE) for op in computed):
            return False
        channels = value.shape[-1] if value.rank else 1
        is_few = isinstance(channels, int) and channels <= _MAX_SCATTERED_CHANNELS and channels % 4 != 0
        return _keeps_quads(value, place) or (is_few and place.holder in self._own)


def _flattened(concat: Node) -> Iterator[Node]:
    for part in concat.inputs:
        yield from _flattened(part) if part.op == concat.op else [part]


def _is_reversible(node: Node) -> bool:
    """Whether it is a view that shows each element of its operand at most once, and in an easy place."""
    return isinstance(node.op, ops.Reshape | ops.Transpose) or (
        isinstance(node.op, ops.Slice) and node.op.step == 1
    )


def _keeps_quads(value: Node, place: Place) -> bool:
    """Whether four elements that are stored at once still can be."""
    *outer, last = exprs_of(value.shape) or (1,)
    quads, rest = split(last, 4)
    if rest != 0:
        return False
    index = [index_variable(f"i{axis}", extent) for axis, extent in enumerate(outer)]
    first, *others = (place.address([*index, 4 * index_variable("quad", quads) + n]) for n in range(4))
    offsets: list[Integer] = [other - first for other in others]
    return split(first, 4)[1] == 0 and offsets == [1, 2, 3]
