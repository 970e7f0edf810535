"""Runs a model on the NumPy meaning of its primitives."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from tinyinfer.errors import LimitError
from tinyinfer.ir import ops
from tinyinfer.ir.evaluate import evaluate, value_of
from tinyinfer.ir.graph import Node, topological
from tinyinfer.ir.model import Model
from tinyinfer.ir.types import Array
from tinyinfer.plan import MAX_TRIPS
from tinyinfer.runtime.feeds import Feed
from tinyinfer.runtime.specialization import Specialized, Specializer
from tinyinfer.runtime.stages import FirstStages, Outcome, finish
from tinyinfer.runtime.state import ModelState

_MAX_GRAPHS = 128


class _Stack(list[Feed]):
    def whole(self) -> Array:
        return np.stack(self)


class _Lowered(NamedTuple):
    stage: Specializer
    specialized: Specialized
    successors: dict[str, Specializer]
    constants: dict[Node, Array]


class NumpyRunner:
    def __init__(self, model: Model, max_trips: int = MAX_TRIPS, seed: int | None = None) -> None:
        self._first_stages, self.max_trips = FirstStages(model, symbolic=False), max_trips
        self._lowered: deque[_Lowered] = deque(maxlen=_MAX_GRAPHS)
        self._constants: WeakValueDictionary[str, Array] = WeakValueDictionary()
        self._lock, self.state = threading.Lock(), ModelState(model, seed)
        self.state_lock: AbstractContextManager[object] = threading.RLock() if model.state else nullcontext()

    def run(self, feeds: Mapping[str, Feed], outputs: tuple[str, ...] | None = None) -> list[Feed]:
        try:
            with self.state_lock:
                feeds = self.state.added_to(feeds)
                results = finish(self, self.run_stage(self._first_stages.giving(outputs), feeds), feeds)
                # Copies, since a result may be a view of an input or a weight.
                results = {name: np.array(x, order="C", subok=True) for name, x in results.items()}
                self.state.keep(self.state.take_from(results))
            return list(map(np.asarray, results.values()))
        except MemoryError as error:
            raise LimitError(f"the model needs more memory than there is: {error}") from error

    def run_stage(
        self, stage: Specializer, feeds: Mapping[str, Feed], owned: Collection[Feed] = ()
    ) -> Outcome:
        with self._lock:
            own = (lowered for lowered in self._lowered if lowered.stage is stage)
            fitting = (lowered for lowered in own if lowered.specialized.guards.sizes_for(feeds) is not None)
            _, specialized, successors, constants = next(fitting, None) or self._lower(stage, feeds)
        specialized.guards.check_indices(feeds, {})
        specialized.guards.check_trips(self.max_trips, {})
        graph = specialized.graph
        given = {node: np.asarray(feeds[name]) for name, node in graph.inputs.items()}
        results = evaluate(list(graph.outputs.values()), constants | given)
        named = dict[str, Feed](zip(graph.outputs, results, strict=True))
        return Outcome(named, specialized.graph_break, successors, {})

    def new_stack(self, expected_rows: int) -> _Stack:
        return _Stack()

    def hold(self, value: Feed) -> Feed:
        return value

    def _lower(self, stage: Specializer, feeds: Mapping[str, Feed]) -> _Lowered:
        specialized, constants = stage.lower(feeds, links=False), {}
        for node in topological(specialized.graph.outputs.values(), stop=lambda node: bool(node.key)):
            if node.key and not isinstance(node.op, ops.Broadcast):
                if (value := self._constants.get(node.key)) is None:
                    # A weight may lie at any byte of its file, and BLAS copies an unaligned one in each run.
                    value = np.require(value_of(node), requirements=["C", "A"])
                constants[node] = self._constants[node.key] = value
        successors = stage.successors(specialized.guards, specialized.graph_break, specialized.stages)
        self._lowered.appendleft(lowered := _Lowered(stage, specialized, successors, constants))
        return lowered
