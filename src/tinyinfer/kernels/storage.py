"""Which values are in memory, and where those lie that are written into their place in a larger one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from tinyinfer.ir import ops
from tinyinfer.ir.dims import exprs_of
from tinyinfer.ir.expr import Integer, ravel, unravel
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import DType

# Gives an index that is within an extent, for one that a slice may have moved out of it.
Confine = Callable[[Integer, Integer], Integer]


class Place(NamedTuple):
    """`views` of a value, one after another, make the part of `holder` from `start` on along `axis`."""

    holder: Node
    views: tuple[Node, ...] = ()
    axis: int = 0
    start: Integer = 0

    def address(self, index: Sequence[Integer], confine: Confine = lambda at, _: at) -> Integer:
        """Where the value's element at `index` lies in `holder`."""
        index = list(index)
        for view in self.views:
            match view.op:
                case ops.Reshape(shape):
                    index = list(unravel(ravel(index, exprs_of(view.inputs[0].shape)), exprs_of(shape)))
                case ops.Transpose(order):
                    index = [index[axis] for axis in order]
                case ops.Slice(axis, start, length):
                    first, extent = exprs_of((start, length))
                    index[axis] = confine(index[axis] - first, extent)
        index[self.axis] += self.start
        return ravel(index, exprs_of(self.holder.shape))

    def outline(self) -> Hashable:
        """Equal for places whose addresses are."""
        return exprs_of(self.holder.shape), repr([view.op for view in self.views]), self.axis, self.start


class Stored(dict[Node, DType]):
    """The nodes in memory, with the element type they have there."""

    def __init__(self, dtypes: Mapping[Node, DType], places: Mapping[Node, Place]) -> None:
        super().__init__(dtypes)
        self.places = places

    def are_neighbours(self, a: Node, b: Node) -> bool:
        """Whether they lie in one buffer."""
        return a in self.places and b in self.places and self.places[a].holder is self.places[b].holder
