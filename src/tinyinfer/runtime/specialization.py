"""Lowers a model for the inputs at hand, and decides which of their sizes are symbolic."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from tinyinfer.compiler import CompileOptions, Executable, compile_graph
from tinyinfer.compiler.linking import link
from tinyinfer.errors import InputError, ModelError, TinyInferError, UnsupportedError
from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, SizeScope, Sym, expr_of, exprs_of, is_static
from tinyinfer.ir.expr import Expr
from tinyinfer.ir.graph import Graph, Node, apply, sizes
from tinyinfer.ir.guards import MAX_SYMBOLIC_SIZE, Guards
from tinyinfer.ir.index_limits import index_limits
from tinyinfer.ir.linking import Linked, graphs_in, linked, trips_of
from tinyinfer.ir.model import Lowerable, Model
from tinyinfer.ir.stages import GraphBreak, Lowered, Stage
from tinyinfer.ir.steps import NeedsValueError
from tinyinfer.ir.types import INT32, INT64, Array, TensorType, map_dims
from tinyinfer.plan import Port
from tinyinfer.runtime.feeds import Feed

_MAX_DECIDING_VALUES = 4096  # in one input; each run compares them with those that a plan was built for
_SIZE_TYPES = (INT32, INT64)  # of the inputs whose values may become symbolic sizes


class Sizes(np.ndarray[Any, np.dtype[np.int64]]):
    """Numbers that an earlier stage knew without a kernel. They are constants in the next one too."""


class UnfitShapesError(InputError):
    """The model declares that it takes the inputs' shapes, but one of its nodes does not."""


@dataclass(frozen=True)
class Specialized:
    """One stage, lowered for inputs that meet `guards`."""

    graph: Graph
    guards: Guards
    graph_break: GraphBreak | None
    stages: Mapping[str, Stage]  # by id, those that may follow
    scope: SizeScope
    linked: Linked | None = None  # the same and what follows it, if it ends at a loop that a plan can hold

    @property
    def graphs(self) -> list[Graph]:
        return list(graphs_in(self.linked.pieces)) if self.linked else [self.graph]

    def compile(self, options: CompileOptions) -> Executable:
        executable = self.linked and link(self.linked, self.graph.inputs, options)
        executable = executable or replace(compile_graph(self.graph, options), graph_break=self.graph_break)
        # Passes and kernels compare sizes too, so the scope now holds more guards.
        guards = replace(self.guards, relations=self.scope.guards, on_host=executable.guards.on_host)
        return replace(executable, guards=guards)


class Specializer:
    """Lowers one stage. Its first graph has every size baked in, and a size that then changes is symbolic in
    later ones."""

    def __init__(self, stage: Lowerable, id: str, symbolic: bool, model: Model | None = None) -> None:
        """`model` is for a first stage, whose errors may be the fault of the caller's inputs."""
        self.id, self.is_later_stage = id, False
        self.deciding: set[str] = set()  # the inputs whose values some graph has depended on
        self._stage, self._symbolic, self._model = stage, symbolic, model
        self._first_sizes: dict[Hashable, int | str] = {}  # or the name that `expect_changes` gave
        self._changed: set[Hashable] = set()
        self._later: WeakValueDictionary[str, Specializer] = WeakValueDictionary()  # shared by all stages

    @staticmethod
    def of(model: Model, symbolic: bool) -> Specializer:
        stage = Specializer(model, repr([info.name for info in model.outputs]), symbolic, model)
        for info in model.inputs if model.expects_changing_sizes else ():
            for axis, dim in enumerate(info.shape or ()):
                if isinstance(dim, str):
                    stage.expect_changes([(info.name, axis)], dim)
        return stage

    def lower(
        self,
        feeds: Mapping[str, Feed],
        before_reading: Callable[[str], None] = lambda name: None,
        links: bool = True,
    ) -> Specialized:
        """`before_reading` is given the name of each input whose values decide a shape, and may raise.
        Unless it `links`, it does not look past a loop."""
        inputs = _Inputs(self._is_symbolic, feeds)

        def peek(name: str) -> Array:
            if inputs.feeds[name].size > _MAX_DECIDING_VALUES:
                raise NeedsValueError
            before_reading(name)
            self.deciding.add(name)
            return inputs.value(name)

        constants = {name: inputs.value(name) for name, feed in feeds.items() if isinstance(feed, Sizes)}
        try:
            graph, lowered, whole = _lower(self._stage, inputs.types, constants, peek, links)
        except ModelError as error:
            raise _blame(error, self._model, feeds) from error
        finally:
            inputs.feeds.clear()  # the nodes may outlive this run, and must not keep its inputs alive
        pieces = whole.pieces if whole else [graph]
        limits = (limit for piece in pieces if isinstance(piece, Graph) for limit in index_limits(piece))
        guards = Guards(
            types={name: (type.dtype, exprs_of(type.shape)) for name, type in inputs.types.items()},
            values={name: map_dims(value, expr_of) for name, value in inputs.values.items()},
            constants=tuple(constants),
            relations=inputs.scope.guards,
            example={str(symbol): symbol.value for symbol in inputs.symbols.values()},
            index_limits=tuple(limit for limit in limits if limit.input in feeds),
            trips=tuple(trips_of(pieces)),
        )
        return Specialized(graph, guards, lowered.graph_break, lowered.stages, inputs.scope, whole)

    def input_key(self, feeds: Mapping[str, Feed]) -> str:
        """The types that `lower` would give the inputs, as text."""
        types = _Inputs(self._is_symbolic, feeds).types
        return repr([(name, isinstance(feeds[name], Sizes), x.dtype, x.shape) for name, x in types.items()])

    def adopts(self, guards: Guards, feeds: Mapping[str, Feed]) -> bool:
        """Whether a graph that was saved under the same `input_key` is the one that `lower` would give.

        One that merely holds for `feeds` might have more symbolic sizes, and so be slower.
        """
        if guards.sizes_for(feeds) is None:
            return False
        inputs = _Inputs(self._is_symbolic, feeds)
        for name, value in guards.values.items():
            may_be_symbolic = value.dtype in (*_SIZE_TYPES, object)
            if may_be_symbolic and map_dims(inputs.value(name), expr_of).tolist() != value.tolist():
                return False
        self.deciding.update(guards.values.keys() - guards.constants)
        return True

    def expect_changes(self, places: Iterable[Hashable], name: str) -> None:
        """Makes sizes symbolic before they are seen to change. Equal ones of one `name` share a symbol.

        A place is an input's name with an axis, or with "value" and an element's number.
        """
        self._first_sizes.update(dict.fromkeys(places, name))

    def successors(
        self,
        guards: Guards,
        graph_break: GraphBreak | None,
        stages: Mapping[str, Stage],
        outputs: Mapping[str, Port] = {},
    ) -> dict[str, Specializer]:
        """By id, those of the stages that follow a graph. `stages` is empty if the graph was a saved one."""
        found = {}
        for ref in graph_break.stages if graph_break else ():
            if (later := self._later.get(ref.id)) is None:
                stage = stages.get(ref.id) or _UnseenStage(self._stage, guards, ref.id)
                later = Specializer(stage, ref.id, self._symbolic)
                later.is_later_stage, later._later = True, self._later
                self._later[ref.id] = later
            if graph_break and guards.example:
                later.expect_changes(_changing_places(guards, graph_break, outputs), "earlier stage")
            found[ref.id] = later
        return found

    def _is_symbolic(self, place: Hashable, size: int) -> int | str | None:
        """If `size` is to be symbolic, what was first seen at its `place`."""
        first = self._first_sizes.setdefault(place, size)
        if size != first:
            self._changed.add(place)
        # 0 and 1 stay baked in, since emptiness and broadcasting change what operators do.
        return first if self._symbolic and place in self._changed and 2 <= size <= MAX_SYMBOLIC_SIZE else None


class _Inputs:
    """The types of one run's inputs, and such values as are asked for, with symbols for some sizes."""

    def __init__(self, is_symbolic: Callable[[Hashable, int], Hashable], feeds: Mapping[str, Feed]) -> None:
        self.feeds, self.scope, self._is_symbolic = dict(feeds), SizeScope(), is_symbolic
        self.symbols: dict[tuple[Hashable, int], Sym] = {}
        self.values: dict[str, Array] = {}
        self.types = {
            name: TensorType(feed.dtype, tuple(self._dim((name, n), x) for n, x in enumerate(feed.shape)))
            for name, feed in feeds.items()
        }

    def value(self, name: str) -> Array:
        if name not in self.values:
            value = np.array(self.feeds[name])
            numbers = value.ravel().tolist() if value.dtype in _SIZE_TYPES else []
            dims = [self._dim((name, "value", n), size) for n, size in enumerate(numbers)]
            self.values[name] = value if is_static(dims) else np.array(dims, object).reshape(value.shape)
        return self.values[name]

    def _dim(self, place: Hashable, size: int) -> Dim:
        if (first := self._is_symbolic(place, size)) is None:
            return size
        # Sizes that have changed alike, such as those of ids and their mask, are taken to be one.
        if (first, size) not in self.symbols:
            self.symbols[first, size] = self.scope.size(f"s{len(self.symbols)}", size, at_least=2)
        return self.symbols[first, size]


@dataclass
class _UnseenStage:
    """A stage that a saved executable names. If it needs compiling, lowering the one before finds it."""

    before: Lowerable
    guards: Guards
    id: str

    @cached_property
    def _stage(self) -> Stage:
        scope, guards = SizeScope(), self.guards
        symbols = {name: scope.size(name, size, at_least=2) for name, size in guards.example.items()}

        def dim(size: Any) -> Any:
            return symbols.get(str(size), size)

        def peek(name: str) -> Array:
            if name not in guards.values:
                raise NeedsValueError
            return map_dims(guards.values[name], dim)

        types = {
            name: TensorType(dtype, tuple(map(dim, shape))) for name, (dtype, shape) in guards.types.items()
        }
        _, lowered, _ = _lower(self.before, types, {name: peek(name) for name in guards.constants}, peek)
        return lowered.stages[self.id]

    def lower(self, inputs: Mapping[str, Node]) -> Lowered:
        return self._stage.lower(inputs)


def _changing_places(
    guards: Guards, graph_break: GraphBreak, outputs: Mapping[str, Port]
) -> Iterator[Hashable]:
    """In what a graph with symbolic sizes hands on: those sizes, and the counts that its kernels compute."""
    shapes = {name: port.shape for name, port in outputs.items()}
    shapes |= {name: guards.types[source][1] for name, source in graph_break.passed.items()}
    for name, shape in shapes.items():
        yield from ((name, axis) for axis, size in enumerate(shape) if isinstance(size, Expr))
        if name in outputs and shape in ((), (1,)):
            yield name, "value", 0
    for name, array in graph_break.known.items():
        yield from ((name, "value", n) for n, size in enumerate(array.flat) if isinstance(size, Expr))


def _lower(
    stage: Lowerable,
    types: Mapping[str, TensorType],
    constants: Mapping[str, Array],
    peek: Callable[[str], Array],
    links: bool = True,
) -> tuple[Graph, Lowered, Linked | None]:
    inputs = {name: apply(ops.Input(name, type, partial(peek, name))) for name, type in types.items()}
    lowered = stage.lower(inputs | {name: sizes(value) for name, value in constants.items()})
    if whole := linked(lowered, inputs) if links else None:
        lowered = lowered._replace(stages={**lowered.stages, **whole.stages})
    return Graph(inputs, lowered.outputs), lowered, whole


def _blame(error: ModelError, model: Model | None, feeds: Mapping[str, Feed]) -> TinyInferError:
    """Where the caller chose some sizes, those are the likely cause."""
    named: dict[str | None, dict[int, str]] = defaultdict(dict)
    for info in model.inputs if model else ():
        for dim, size in zip(info.shape or (), feeds[info.name].shape, strict=False):
            if not isinstance(dim, int):
                named[dim].setdefault(size, info.name)
    if isinstance(error, UnsupportedError) or not named:
        return error
    for dim, found in named.items():
        if dim and len(found) > 1:
            sides = (f"{size} in {name!r}" for size, name in found.items())
            return InputError(f"the dimension {dim!r} is {' but '.join(sides)}")
    held = {name for state in (model.state if model else ()) for name in state.feeds}
    shapes = ", ".join(f"{name!r} {list(feed.shape)}" for name, feed in feeds.items() if name not in held)
    state = " with its present state, which reset_state clears" if held else ""
    return UnfitShapesError(f"the model cannot run on inputs of these shapes ({shapes}){state}: {error}")
