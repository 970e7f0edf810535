"""Proves from a model's graph that samples joined along the first axis each get what they would alone.

Trying some inputs cannot show that: dynamic quantisation agrees until one sample is dimmer than the rest.
So each value that depends on the inputs gets the *place* of the samples in it, and each primitive must carry
that place through. The graph of the stack is also walked in step with the graph of one sample, since a model
may read the batch's size, or tell samples apart by position. What is not proved counts as mixing.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinyinfer.batch.indices import IndexSum, index_sum
from tinyinfer.ir import ops
from tinyinfer.ir.dims import Shape
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import Graph, Node, topological
from tinyinfer.ir.recurrence import Recurrent
from tinyinfer.ir.types import Array

# A batch of 1 needs fewer of these views than a larger one, so comparing the two graphs skips them.
_RESHAPING = (ops.Reshape, ops.Transpose, ops.Broadcast)


class MixingError(Exception):
    """Samples meet at a node, or may."""

    def __init__(self, node: Node, how: str = "may mix samples") -> None:
        super().__init__(f"{f'node {node.origin[0]!r}' if node.origin else 'it'} {how}")


class Place(NamedTuple):
    """Position `i` along `axis` belongs to sample `i // run % count`."""

    axis: int
    run: int


def require_independent(stack: Graph, count: int, single: Graph | None) -> None:
    """Raises `MixingError` unless each output of `stack` is `count` equal parts, one for each sample.

    `single` is the graph of one sample. A model with a fixed batch size has none.
    """
    _Proof(stack, count, None).run()  # first, since it names the node where samples meet
    if single:
        _Proof(stack, count, single).run()


class _Proof:
    def __init__(self, stack: Graph, count: int, single: Graph | None) -> None:
        self._stack, self._count, self._single = stack, count, single
        self._places: dict[Node, Place] = {}
        self._twins: dict[Node, Node] = {}  # for a node of the stack, its counterpart for one sample
        self._recipes = _recipes([*stack.nodes, *(single.nodes if single else ())])  # of the constants
        self._sums: dict[Node, IndexSum] = {}

    def run(self) -> None:
        twins = (self._single or self._stack).outputs
        for name, output in self._stack.outputs.items():
            self._pair(output, twins[name], output)
        for node in reversed(self._stack.nodes):
            if twin := self._twins.get(node):
                for operand, other in zip(self._operands(node), self._operands(twin), strict=False):
                    self._pair(operand, other, node)
        for node in self._stack.nodes:
            if node in self._twins:
                self._places[node] = self._place_of(node, self._twins[node])
        for name, output in self._stack.outputs.items():
            place = None if output in self._recipes else self._place(output)
            if not place or place.axis or output.shape[0] != place.run * self._count:
                raise MixingError(output, f"gives {name!r}, whose first axis is not the batch")
            self._require_shape(output, twins[name], place)

    def _pair(self, node: Node, twin: Node, reader: Node) -> None:
        if node in self._recipes and twin in self._recipes:
            return
        node, twin = _behind_views(node), _behind_views(twin)
        is_alike = node.op == twin.op or _are_one_input(node, twin)
        if not is_alike or node in self._recipes or twin in self._recipes:
            raise _by_batch_size(node if node.origin else reader)
        if self._twins.setdefault(node, twin) is not twin or len(node.inputs) != len(twin.inputs):
            raise _by_batch_size(reader)

    def _operands(self, node: Node) -> Sequence[Node]:
        """A gather's are its data, and the constant and the other terms that its indices are the sum of."""
        if not isinstance(node.op, ops.Gather):
            return node.inputs
        if node not in self._sums:
            self._sums[node] = index_sum(node.inputs[1], self._recipes.__contains__)
            self._recipes |= _recipes(topological([self._sums[node].offset]))
        return [node.inputs[0], self._sums[node].offset, *self._sums[node].terms]

    def _place(self, node: Node) -> Place:
        """Of a node that is no constant, and whose operands have theirs."""
        for view in topological([node], stop=self._places.__contains__):
            if view not in self._places:
                self._places[view] = self._through_view(view)
        return self._places[node]

    def _through_view(self, view: Node) -> Place:
        (operand,), (axis, run) = view.inputs, self._places[view.inputs[0]]
        if isinstance(view.op, ops.Reshape):
            return self._at_stride(view, run * _size(operand.shape[axis + 1 :]))
        if isinstance(view.op, ops.Transpose):
            return Place(view.op.order.index(axis), run)
        return Place(axis + view.rank - operand.rank, run)

    def _at_stride(self, node: Node, stride: int) -> Place:
        """Where the samples are, if they take turns every `stride` elements."""
        for axis, length in enumerate(node.shape):
            run, rest = divmod(stride, _size(node.shape[axis + 1 :]))
            if not rest and int(length) % (run * self._count) == 0:
                return Place(axis, run)
        raise MixingError(node)

    def _place_of(self, node: Node, twin: Node) -> Place:
        if isinstance(node.op, ops.Input):
            return Place(0, int(node.shape[0]) // self._count)
        operands, others = self._operands(node), self._operands(twin)
        if node in self._sums and self._sums[node].factors != self._sums[twin].factors:
            raise _by_batch_size(node)
        given = {n: self._place(x) for n, x in enumerate(operands) if x not in self._recipes}
        places, checked = set(), set(given)
        if isinstance(node.op, ops.Gather) and 0 in given and given[0].axis == node.op.axis:
            places.add(self._gathered(node, twin, given.pop(0).run))
            checked.add(1)
        elif 0 not in given and (table := self._table_for_each(node)):
            self._require_constant(node, operands[0], others[0], table)
            places.add(self._gathered(node, twin, table.run))
            checked |= {0, 1}
        elif isinstance(node.op, ops.Scatter) and 1 not in given:
            return self._scattered(node, twin, given)
        axes = [_axes_kept(node, n, x) for n, x in enumerate(operands)]
        places |= {Place(axes[n].get(axis, -1), run) for n, (axis, run) in given.items()}
        place = places.pop()
        if places or place.axis < 0:
            raise MixingError(node)
        for n in set(range(len(operands))) - checked:
            own = next((axis for axis, kept in axes[n].items() if kept == place.axis), None)
            own_place = None if own is None else Place(own, place.run)
            self._require_constant(node, operands[n], others[n], own_place)
        self._require_shape(node, twin, place)
        return place

    def _table_for_each(self, node: Node) -> Place | None:
        """The samples' place in a gather's constant data, if the offsets reach a last sample's own copy."""
        if not isinstance(node.op, ops.Gather):
            return None
        offset = self._sums[node].offset
        run, rest = divmod(int(node.inputs[0].shape[node.op.axis]), self._count)
        is_repeated = not rest and offset.size > 1 and value_of(offset).max() >= run * (self._count - 1)
        return Place(node.op.axis, run) if is_repeated else None

    def _gathered(self, node: Node, twin: Node, run: int) -> Place:
        """For a gather along the samples' own axis, as `x[arange(batch), i]` is once it is flat."""
        assert isinstance(node.op, ops.Gather)
        data, indices, (lowest, highest) = *node.inputs, self._sums[node].spread()
        if not math.isfinite(highest - lowest):
            raise MixingError(node)
        first, own = (value_of(self._sums[x].offset).astype(np.int64) + int(lowest) for x in (node, twin))
        last = first + int(highest - lowest)
        if first.min() < 0 or last.max() >= data.shape[node.op.axis] or (first // run != last // run).any():
            raise MixingError(node)
        place = self._owners(node, _filling(first, indices), _filling(own, twin.inputs[1]), run)
        return Place(node.op.axis + place.axis, place.run)

    def _scattered(self, node: Node, twin: Node, given: dict[int, Place]) -> Place:
        """For a scatter to fixed rows, as `x[..., :2] = y` is exported."""
        rows, own = value_of(node.inputs[1]), value_of(twin.inputs[1])
        data = given.get(0, Place(0, int(node.shape[0]) // self._count))
        if rows.min() < 0 or data.axis or not data.run or int(node.shape[0]) % (data.run * self._count):
            raise MixingError(node)
        for n, place in ((0, data), (2, self._owners(node, rows, own, data.run))):
            if n not in given:
                self._require_constant(node, node.inputs[n], twin.inputs[n], place)
            elif given[n] != place:
                raise MixingError(node)
        self._require_shape(node, twin, data)
        return data

    def _owners(self, node: Node, positions: Array, own: Array, run: int) -> Place:
        """The samples' place among `positions`, which point along an axis where they have runs of `run`."""
        owners = positions // run % self._count
        for axis, length in enumerate(positions.shape):
            along = np.moveaxis(owners, axis, -1)
            own_run = int(np.argmax(along.reshape(-1, length)[0] != 0))
            is_whole = own_run and length % (own_run * self._count) == 0
            if is_whole and (along == np.arange(length) // own_run % self._count).all():
                within = positions // (run * self._count) * run + positions % run
                self._require_same(node, within, own, Place(axis, own_run))
                return Place(axis, own_run)
        raise MixingError(node)

    def _require_constant(self, reader: Node, node: Node, twin: Node, place: Place | None) -> None:
        """Each sample must meet the numbers that it would meet alone. `place` is where the samples lie."""
        if place and node.shape[place.axis] != 1:
            self._require_same(reader, value_of(node), value_of(twin), place)
        elif self._recipes[node] != self._recipes[twin] and not _equal(value_of(node), value_of(twin)):
            raise _by_batch_size(reader)

    def _require_same(self, reader: Node, array: Array, own: Array, place: Place) -> None:
        shape, axis = array.shape, place.axis
        split = array.reshape(*shape[:axis], -1, self._count, place.run, *shape[axis + 1 :])
        first, *others = np.moveaxis(split, axis + 1, 0)
        if not all(_equal(first, other) for other in others):
            raise MixingError(reader, "depends on a sample's position in the batch")
        if self._single and not _equal(first.ravel(), own.ravel()):
            raise _by_batch_size(reader)

    def _require_shape(self, node: Node, twin: Node, place: Place) -> None:
        each = [dim // self._count if axis == place.axis else dim for axis, dim in enumerate(node.shape)]
        if self._single and tuple(each) != twin.shape:
            raise _by_batch_size(node)


def _axes_kept(node: Node, number: int, operand: Node) -> dict[int, int]:
    """For each axis along which `node` treats this operand's elements separately, its axis of the result."""
    last = operand.rank - 1
    aligned = {axis: axis + node.rank - operand.rank for axis in range(operand.rank)}

    def without(*axes: int) -> dict[int, int]:
        return {axis: kept for axis, kept in aligned.items() if axis not in axes}

    match node.op:
        case ops.Elementwise() | ops.Cast():
            return aligned
        case ops.Softmax() | ops.Normalize() | ops.Scan() | ops.Argsort() | ops.TopK():
            return without(last)
        case ops.Sample():
            return {0: 0}
        case ops.MatMul():
            return without(last - number)
        case ops.PackedMatMul() if number == 0:
            return without(last)
        case Recurrent() if number > 0:
            return {2: 3}
        case ops.Attention():
            return without(last, last - 1)
        case ops.Conv() | ops.Windows() if number == 0:
            return {0: 0}
        case ops.Reduce(_, axes):
            return without(*axes)
        case ops.Slice(axis) | ops.Concat(axis):
            return without(axis)
        case ops.Pad(pads):
            return without(*(axis for axis, widths in enumerate(pads) if any(widths)))
        case ops.Gather(axis) if number == 0:
            return {other: other if other < axis else kept for other, kept in without(axis).items()}
        case ops.Gather(axis):
            return {other: other + axis + node.inputs[1].rank - operand.rank for other in aligned}
    return {}


def _recipes(nodes: Sequence[Node]) -> dict[Node, str]:
    """A name for each node that no input changes. Unlike a key, packed weights have one too."""
    names: dict[Node, str] = {}
    for node in nodes:
        if node.key or (not isinstance(node.op, ops.Input) and all(x in names for x in node.inputs)):
            recipe = repr((node.op, [names[x] for x in node.inputs]))
            names[node] = node.key or hashlib.sha256(recipe.encode()).hexdigest()
    return names


def _behind_views(node: Node) -> Node:
    while isinstance(node.op, _RESHAPING):
        node = node.inputs[0]
    return node


def _are_one_input(a: Node, b: Node) -> bool:
    return isinstance(a.op, ops.Input) and isinstance(b.op, ops.Input) and a.op.name == b.op.name


def _by_batch_size(node: Node) -> MixingError:
    return MixingError(node, "works differently for a batch than for one sample")


def _filling(array: Array, node: Node) -> Array:
    return np.broadcast_to(array, [int(dim) for dim in node.shape])


def _size(shape: Shape) -> int:
    return math.prod(map(int, shape))


def _equal(a: Array, b: Array) -> bool:
    return np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
