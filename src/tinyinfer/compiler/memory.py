"""Gives each stored value a buffer. Values that are never alive together share one.

Whole buffers are shared, because WebGPU will not bind one buffer for both reading and writing in a
dispatch, even in separate ranges.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tinyinfer.errors import LimitError
from tinyinfer.ir import build, ops
from tinyinfer.ir.dims import Dim, exprs_of, hint, is_one
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import DType
from tinyinfer.kernels import Group, Kernel
from tinyinfer.kernels.kernel import TURN
from tinyinfer.plan import TURN_BYTES, Buffer, Role, Target

_BINDING_ALIGNMENT = 256  # bytes; no device asks for more


class Life(NamedTuple):
    """From the dispatch that writes a value to the last that reads it."""

    first: int
    last: int


@dataclass
class _Slot:
    role: Role
    name: str
    sizes: list[Dim]
    lives: list[Life] = field(default_factory=list)  # in order

    def is_free_for(self, life: Life) -> bool:
        at = bisect.bisect(self.lives, life)
        neighbours = self.lives[max(at - 1, 0) : at + 1]
        return all(other.last < life.first or life.last < other.first for other in neighbours)


class Alias(NamedTuple):
    """Where a value lies inside another."""

    holder: Node
    offset: int


def _aliases_in_joins(groups: Iterable[Group]) -> dict[Node, Alias]:
    """The parts of the joins that need no kernel, since each part is one run of bytes that can be bound."""
    aliases: dict[Node, Alias] = {}
    for group in groups:
        if isinstance(op := (join := group.root).op, ops.Join):
            dtype = group.stored[join]
            offsets = [0, *itertools.accumulate(hint(byte_size(x, dtype)) for x in join.inputs[:-1])]
            if (
                all(map(is_one, join.shape[: op.axis]))
                and all(group.stored[x] == dtype and x.inputs and x not in aliases for x in join.inputs)
                and not any(offset % _BINDING_ALIGNMENT for offset in offsets)
            ):
                aliases |= {x: Alias(join, offset) for x, offset in zip(join.inputs, offsets, strict=True)}
    return aliases


def _aliases_of_updates(groups: Iterable[Group]) -> dict[Node, Alias]:
    """Each lies in the input that it writes into."""
    aliases: dict[Node, Alias] = {}
    for group in groups:
        if isinstance(group.root.op, ops.Update):
            data = group.root.inputs[0]
            aliases[group.root] = aliases.get(data) or Alias(data, 0)
    return aliases


class Memory:
    """A `Join`'s part, an `Update` and a value with a `Place` are *aliases*: they lie in another's buffer."""

    def __init__(self, target: Target, groups: Sequence[Group]) -> None:
        self.weights: dict[str, Node] = {}
        self._target = target
        parts = _aliases_in_joins(groups)
        self.filled = {alias.holder for alias in parts.values()}  # by their parts, so they need no kernel
        self._aliases = parts | _aliases_of_updates(group for group in groups if group.root.size != 0)
        # The whole holder is bound, since a kernel's own addresses include a value's place in it.
        for node, place in groups[0].stored.places.items() if groups else ():
            self._aliases[node] = parts.get(place.holder) or Alias(place.holder, 0)
        self._slots: list[_Slot] = []
        self._placed: dict[Node | str, int] = {}

    def dedicate(self, node: Node, role: Role, name: str) -> int:
        """A buffer that holds nothing but `node`. An input that is updated in place is an output too."""
        if (node := self.holder_of(node)) not in self._placed:
            self._placed[node] = self._add(_Slot(role, name, [self._checked_size(node, node.dtype, name)]))
        return self._placed[node]

    def add_turn_table(self, trips: Sequence[Dim]) -> None:
        self._placed[TURN] = self._add(_Slot("turns", "", [count * TURN_BYTES for count in trips]))

    def share(self, launches: Sequence[tuple[Group, Kernel]]) -> None:
        """Place the results that have no buffer yet. The largest go first, so that no buffer is made large
        for a value that another large one had room for."""
        last_read = {self.holder_of(x): step for step, (_, k) in enumerate(launches) for x in k.inputs}
        written: dict[Node, tuple[Dim, Node, Life]] = {}
        for step, (group, kernel) in enumerate(launches):
            if (x := self.holder_of(kernel.output)) not in self._placed and x not in written:
                size = self._checked_size(x, group.stored.get(x, x.dtype))
                written[x] = size, x, Life(step, last_read.get(x, step))
        shared: list[int] = []
        for size, node, life in sorted(written.values(), key=lambda value: -hint(value[0])):
            number = next((n for n in reversed(shared) if self._slots[n].is_free_for(life)), None)
            if number is None:
                shared.append(number := self._add(_Slot("scratch", "", [])))
            self._slots[number].sizes.append(size)
            bisect.insort(self._slots[number].lives, life)
            self._placed[node] = number

    def holder_of(self, node: Node) -> Node:
        return self._aliases[node].holder if node in self._aliases else node

    def locate(self, node: Node, dtype: DType) -> tuple[int, int]:
        """Its buffer, and its offset there. What has not been placed is a weight."""
        holder, offset = self._aliases.get(node) or Alias(node, 0)
        if holder not in self._placed:
            self._placed[holder] = self._weight(holder, dtype)
        return self._placed[holder], offset

    def buffers(self) -> tuple[Buffer, ...]:
        return tuple(
            Buffer(slot.role, slot.name, tuple(dict.fromkeys(exprs_of(slot.sizes)))) for slot in self._slots
        )

    def _weight(self, node: Node, dtype: DType) -> int:
        recipe = build.cast(node, dtype)
        assert recipe.key
        if recipe.key not in self._placed:
            self.weights[recipe.key] = recipe
            size = self._checked_size(node, dtype)
            self._placed[recipe.key] = self._add(_Slot("weight", recipe.key, [size]))
        return self._placed[recipe.key]

    def _add(self, slot: _Slot) -> int:
        self._slots.append(slot)
        return len(self._slots) - 1

    def _checked_size(self, node: Node, dtype: DType, name: str = "") -> Dim:
        if (size := byte_size(node, dtype)) > self._target.max_binding_bytes:
            raise too_large(node, dtype, self._target.max_binding_bytes, name)
        return size


def too_large(node: Node, dtype: DType, limit: int, name: str = "") -> LimitError:
    names = [name or node.op.name] if isinstance(node.op, ops.Input) else [name] if name else node.origin
    return LimitError(
        f"{f'{names[-1]!r}' if names else 'a weight'}, {node.type}, takes {hint(byte_size(node, dtype)):,} "
        f"bytes, and this device binds at most {limit:,} at once"
    )


def byte_size(node: Node, dtype: DType) -> Dim:
    return node.size * dtype.itemsize
