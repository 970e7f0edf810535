"""Lowers a model for the inputs at hand, and remembers for which others the result also holds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tinyinfer.errors import InputError, ModelError, TinyInferError, UnsupportedError
from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, SizeScope, Sym, is_static
from tinyinfer.ir.graph import Graph, Node, apply, sizes
from tinyinfer.ir.model import Model
from tinyinfer.ir.stages import GraphBreak, Stage
from tinyinfer.ir.steps import NeedsValueError
from tinyinfer.ir.types import INT64, Array, DType, TensorType
from tinyinfer.runtime.feeds import Feed
from tinyinfer.runtime.index_checks import IndexLimit, index_limits

Signature: TypeAlias = tuple[tuple[str, type, DType, tuple[int, ...]], ...]

_MAX_DECIDING_VALUES = 4096  # in one input; each run compares them with those that a plan was built for
_MAX_SIZE = 2**31 - 1


class Sizes(np.ndarray[Any, np.dtype[np.int64]]):
    """Numbers that an earlier stage knew without a kernel. They are constants in the next one too."""


class UnfitShapesError(InputError):
    """The model declares that it takes the inputs' shapes, but one of its nodes does not."""


def signature_of(feeds: Mapping[str, Feed]) -> Signature:
    return tuple([(name, type(feed), feed.dtype, feed.shape) for name, feed in feeds.items()])


@dataclass(eq=False)
class Conditions:
    """What a graph, and whatever is compiled from it, assumes of the inputs; and what comes after it."""

    types: dict[str, TensorType]
    scope: SizeScope
    values: dict[str, Array] = field(default_factory=dict)  # that decide shapes; they may be symbolic too
    constants: list[str] = field(default_factory=list)  # those of `values` that came as `Sizes`
    on_host: dict[str, bool] = field(default_factory=dict)  # for inputs whose place the plan was made for
    index_limits: list[IndexLimit] = field(default_factory=list)
    graph_break: GraphBreak | None = None
    is_later_stage: bool = False

    def sizes_for(self, feeds: Mapping[str, Feed]) -> dict[str, int] | None:
        """The values of the symbolic sizes, or None if `feeds` do not meet the conditions."""
        if feeds.keys() != self.types.keys():
            return None
        # A value that is now computed gets a plan of its own, rather than a readback in every run.
        if not all(isinstance(feeds[name], np.ndarray) for name in self.constants):
            return None
        if any(isinstance(feeds[name], np.ndarray) != was for name, was in self.on_host.items()):
            return None
        pairs: list[tuple[Dim, int]] = []
        for name, type in self.types.items():
            if feeds[name].dtype != type.dtype or len(feeds[name].shape) != len(type.shape):
                return None
            pairs += zip(type.shape, feeds[name].shape, strict=True)
        for name, value in self.values.items():
            given = np.asarray(feeds[name])
            if given.shape != value.shape or (value.dtype != object and given.tobytes() != value.tobytes()):
                return None
            pairs += zip(value.flat, given.ravel().tolist(), strict=True) if value.dtype == object else []
        found: dict[str, int] = {}
        for dim, size in pairs:
            if size != (found.setdefault(str(dim), min(size, _MAX_SIZE)) if isinstance(dim, Sym) else dim):
                return None
        return found if all(guard.holds(found) for guard in self.scope.guards) else None

    def check_indices(self, feeds: Mapping[str, Feed], sizes: Mapping[str, int]) -> None:
        for limit in self.index_limits:
            limit.check(feeds, sizes)


class Specializer:
    """The first graph has every size baked in. A size that then changes is symbolic in later ones."""

    def __init__(self, model: Model | Stage, symbolic: bool) -> None:
        self.deciding: set[str] = set()  # the inputs whose values some graph has depended on
        self._model, self._symbolic = model, symbolic
        self._first_sizes: dict[Hashable, int] = {}
        self._changed: set[Hashable] = set()

    def lower(
        self, feeds: Mapping[str, Feed], before_reading: Callable[[str], None] = lambda name: None
    ) -> tuple[Graph, Conditions]:
        """`before_reading` is given the name of each input whose values decide a shape, and may raise."""
        conditions = Conditions({}, SizeScope(), is_later_stage=isinstance(self._model, Stage))
        dim, lent = partial(self._dim, conditions.scope, {}), dict(feeds)

        def assume(name: str) -> Array:
            if name not in conditions.values:
                value = np.array(lent[name])
                numbers = value.ravel().tolist() if value.dtype == INT64 else []
                dims = [dim((name, "value", n), size) for n, size in enumerate(numbers)]
                conditions.values[name] = (
                    value if is_static(dims) else np.array(dims, object).reshape(value.shape)
                )
            return conditions.values[name]

        def peek(name: str) -> Array:
            if lent[name].size > _MAX_DECIDING_VALUES:
                raise NeedsValueError
            before_reading(name)
            self.deciding.add(name)
            return assume(name)

        inputs: dict[str, Node] = {}
        for name, feed in feeds.items():
            shape = tuple(dim((name, axis), size) for axis, size in enumerate(feed.shape))
            conditions.types[name] = TensorType(feed.dtype, shape)
            inputs[name] = apply(ops.Input(name, conditions.types[name], partial(peek, name)))
        conditions.constants = [name for name, feed in feeds.items() if isinstance(feed, Sizes)]
        try:
            lowered = self._model.lower(inputs | {name: sizes(assume(name)) for name in conditions.constants})
        except ModelError as error:
            raise self._blame(error, feeds) from error
        finally:
            lent.clear()  # the nodes may outlive this run, and must not keep its inputs alive
        if isinstance(lowered, GraphBreak):
            conditions.graph_break, lowered = replace(lowered, computed={}), lowered.computed
        graph = Graph(inputs, lowered)
        conditions.index_limits = index_limits(graph)
        return graph, conditions

    def _dim(self, scope: SizeScope, symbols: dict[tuple[int, int], Sym], place: Hashable, size: int) -> Dim:
        first = self._first_sizes.setdefault(place, size)
        if size != first:
            self._changed.add(place)
        # 0 and 1 stay baked in, since emptiness and broadcasting change what operators do.
        if not self._symbolic or place not in self._changed or not 2 <= size <= _MAX_SIZE:
            return size
        # Sizes that have changed alike, such as those of ids and their mask, are taken to be one.
        if (first, size) not in symbols:
            symbols[first, size] = scope.size(f"s{len(symbols)}", size, at_least=2)
        return symbols[first, size]

    def _blame(self, error: ModelError, feeds: Mapping[str, Feed]) -> TinyInferError:
        """Where the caller chose some sizes, those are the likely cause."""
        named: dict[str | None, dict[int, str]] = defaultdict(dict)
        for info in () if isinstance(self._model, Stage) else self._model.inputs:
            for dim, size in zip(info.shape or (), feeds[info.name].shape, strict=False):
                if not isinstance(dim, int):
                    named[dim].setdefault(size, info.name)
        if isinstance(error, UnsupportedError) or not named:
            return error
        for dim, found in named.items():
            if dim and len(found) > 1:
                sides = (f"{size} in {name!r}" for size, name in found.items())
                return InputError(f"the dimension {dim!r} is {' but '.join(sides)}")
        shapes = ", ".join(f"{name!r} {list(feed.shape)}" for name, feed in feeds.items())
        return UnfitShapesError(f"the model cannot run on inputs of these shapes ({shapes}): {error}")
