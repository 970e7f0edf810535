"""What a graph, and whatever is compiled from it, assumes of its inputs. It is plain data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tinyinfer.errors import too_many_turns
from tinyinfer.ir.dims import Guard
from tinyinfer.ir.expr import Expr, Integer, evaluate
from tinyinfer.ir.index_limits import IndexLimit
from tinyinfer.ir.types import Array, DType

MAX_SYMBOLIC_SIZE = 2**31 - 1


class Trips(NamedTuple):
    """The turns of a loop that is inside a graph."""

    node: str
    kind: str
    turns: Integer


@dataclass(frozen=True, eq=False)
class Guards:
    """An `Expr` in `types` or `values` is one symbolic size."""

    types: dict[str, tuple[DType, tuple[Integer, ...]]] = field(default_factory=dict)
    values: dict[str, Array] = field(default_factory=dict)  # of the inputs that decide a shape or a branch
    constants: tuple[str, ...] = ()  # those of `values` that an earlier stage knew without a kernel
    relations: tuple[Guard, ...] = ()
    example: dict[str, int] = field(default_factory=dict)  # the symbolic sizes when the graph was lowered
    on_host: dict[str, bool] = field(default_factory=dict)  # for inputs whose place the plan was made for
    index_limits: tuple[IndexLimit, ...] = ()
    trips: tuple[Trips, ...] = ()

    def sizes_for(self, feeds: Mapping[str, Any]) -> dict[str, int] | None:
        """The values of the symbolic sizes, or None if `feeds`, on the host or a device, fail a guard."""
        if feeds.keys() != self.types.keys():
            return None
        # A value that is now computed gets a plan of its own, rather than a readback in every run.
        if not all(isinstance(feeds[name], np.ndarray) for name in self.constants):
            return None
        if any(isinstance(feeds[name], np.ndarray) != was for name, was in self.on_host.items()):
            return None
        pairs: list[tuple[Integer, int]] = []
        for (dtype, shape), names in self._by_type.items():  # a decoder's many caches have one type
            for given_dtype, given_shape in {(feeds[name].dtype, feeds[name].shape) for name in names}:
                if given_dtype != dtype or len(given_shape) != len(shape):
                    return None
                pairs += zip(shape, given_shape, strict=True)
        for name, value in self.values.items():
            given = np.asarray(feeds[name])
            if given.shape != value.shape or (value.dtype != object and given.tobytes() != value.tobytes()):
                return None
            pairs += zip(value.flat, given.ravel().tolist(), strict=True) if value.dtype == object else []
        found: dict[str, int] = {}
        for dim, size in set(pairs):
            if isinstance(dim, Expr):
                dim = found.setdefault(str(dim), min(size, MAX_SYMBOLIC_SIZE))
            if dim != size:
                return None
        return found if all(relation.holds(found) for relation in self.relations) else None

    @cached_property
    def _by_type(self) -> dict[tuple[DType, tuple[Integer, ...]], list[str]]:
        names = defaultdict(list)
        for name, type in self.types.items():
            names[type].append(name)
        return names

    def check_indices(self, feeds: Mapping[str, Any], sizes: Mapping[str, int]) -> None:
        for limit in self.index_limits:
            limit.check(feeds, sizes)

    def check_trips(self, limit: int, sizes: Mapping[str, int]) -> None:
        for node, kind, turns in self.trips:
            if evaluate(turns, sizes) > limit:
                raise too_many_turns(node, kind, limit)
