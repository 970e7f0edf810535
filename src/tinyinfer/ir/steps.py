"""A model as a list of steps over named values. Names are unique throughout, in nested blocks too."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import FLOAT32, Array

RANDOM_KEY = "#random key"  # the input of a model that draws random numbers: four uint32, new for each run


class NeedsValueError(Exception):
    """A shape or a branch depends on data that a kernel must compute first. The graph breaks there."""


class Continuation(NamedTuple):
    """What an operator returns if its result's shape depends on `values`, which it has computed itself.

    `finish` is called on them, perhaps in another graph, so it must not hold on to nodes or sizes.
    """

    values: Sequence[Node]
    finish: Callable[..., Node | Sequence[Node]]


Results: TypeAlias = Node | Sequence[Node] | Continuation
Item: TypeAlias = "Step | Branch | Loop"
Block: TypeAlias = tuple[Item, ...]


@dataclass(frozen=True, eq=False)
class Step:
    name: str
    kind: str
    reads: tuple[str, ...]  # "" for an optional input that is left out
    writes: tuple[str, ...]
    lower: Callable[..., Results]
    attributes: Mapping[str, Any] = field(default_factory=dict)  # `lower` has them already


@dataclass(frozen=True, eq=False)
class Branch:
    name: str
    condition: str
    then: Block
    otherwise: Block
    writes: tuple[str, ...]  # each block's last step does
    kind = "If"

    @cached_property
    def reads(self) -> tuple[str, ...]:
        return (self.condition, *free_names(self.then), *free_names(self.otherwise))


class Carried(NamedTuple):
    first: str
    inside: str
    next: str
    last: str


class Stacked(NamedTuple):
    """A value of each turn. `stack` may have rows to spare, and pad each to whole words. `shape` holds the
    number of turns, and then the value's own shape."""

    each: str
    stack: str
    shape: str
    empty: Array = np.zeros(0, FLOAT32)  # the stack of no turns


@dataclass(frozen=True, eq=False)
class LoopHeader:
    """All of a loop but its body. It is plain data."""

    name: str
    kind: str
    trips: str  # the most turns; "" for no limit
    is_conditional: bool  # whether the first carried value says to go on
    turn: str
    carried: tuple[Carried, ...]
    stacked: tuple[Stacked, ...]


@dataclass(frozen=True, eq=False)
class Loop(LoopHeader):
    body: Block

    @property
    def header(self) -> LoopHeader:
        return LoopHeader(*(getattr(self, each.name) for each in fields(LoopHeader)))

    @property
    def operands(self) -> tuple[str, ...]:
        return (*filter(None, [self.trips]), *(value.first for value in self.carried))

    @property
    def body_results(self) -> tuple[str, ...]:
        return (*(value.next for value in self.carried), *(value.each for value in self.stacked))

    @cached_property
    def reads(self) -> tuple[str, ...]:
        own = {self.turn, *(value.inside for value in self.carried)}
        captured = (name for name in free_names(self.body, self.body_results) if name not in own)
        return (*self.operands, *captured)

    @property
    def writes(self) -> tuple[str, ...]:
        stacks = (name for value in self.stacked for name in (value.stack, value.shape))
        return (*(value.last for value in self.carried), *stacks)


def needed_for(results: Iterable[str], block: Block) -> Block:
    """The items of `block` that `results` depend on."""
    wanted, kept = set(results), []
    for item in reversed(block):
        if not wanted.isdisjoint(filter(None, item.writes)):
            wanted.update(item.reads)
            kept.append(item)
    return tuple(reversed(kept))


def free_names(block: Iterable[Item], results: Iterable[str] = ()) -> list[str]:
    """What must be given for `block` to make `results`."""
    written = {""}
    free: dict[str, None] = {}
    for item in block:
        free.update({name: None for name in item.reads if name not in written})
        written.update(item.writes)
    return list(free | {name: None for name in results if not name or name not in written})
