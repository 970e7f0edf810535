"""What a model keeps from run to run: its `State`s, and the key from which its random operators draw."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from tinyinfer.errors import InputError, TinyInferError
from tinyinfer.gpu.arrays import DeviceArray, buffer_of
from tinyinfer.ir.model import Model
from tinyinfer.ir.state import State
from tinyinfer.ir.steps import RANDOM_KEY
from tinyinfer.ir.types import INT64, Array
from tinyinfer.runtime.feeds import Feed
from tinyinfer.runtime.specialization import Sizes


class ModelState:
    """If the model has `State`s, only one thread at a time may use it."""

    def __init__(self, model: Model, seed: int | None) -> None:
        self._model, self._runs = model, itertools.count()
        self._entropy = np.random.SeedSequence(seed).generate_state(2).tolist() if model.is_random else None
        # By name, the stores and lengths. None once a run has written into one and has not finished.
        self._held: dict[str, Feed] | None = {}

    def added_to(self, feeds: Mapping[str, Feed]) -> Mapping[str, Feed]:
        """All that the model's first stage takes, for one more run."""
        if self._entropy:  # the key is two words of entropy, the run's number, and the turn's in a loop
            feeds = {**feeds, RANDOM_KEY: np.array([*self._entropy, next(self._runs) % 2**32, 0], np.uint32)}
        if not self._model.state:
            return feeds
        held, added = self._current(), dict(feeds)
        for state in self._model.state:
            if state.feeds[0] in held:
                added |= {name: held[name] for name in state.feeds}
            else:
                added |= _stored(state, self._zeros(state, feeds))
        return added

    def stores_among(self, feeds: Mapping[str, Feed]) -> list[Feed]:
        """A run may write into these."""
        return [feeds[state.feeds[0]] for state in self._model.state]

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the stores that are held, by their names among the feeds."""
        return {name: store.shape for name, store in (self._held or {}).items()}

    def note_overwriting(self, stores: Iterable[Feed]) -> None:
        """Call it before a run writes into them. One with room to spare is only written past its rows."""
        if held := self._held:
            full = {id(held[state.feeds[0]]) for state in self._model.state if _is_full(state, held)}
            if not full.isdisjoint(map(id, stores)):
                self._held = None

    def take_from(self, results: dict[str, Feed]) -> dict[str, Feed]:
        """Removes the next stores and lengths, and gives them for `keep`."""
        pairs = (pair for state in self._model.state for pair in zip(state.feeds, state.results, strict=True))
        return {name: results.pop(result) for name, result in pairs}

    def keep(self, held: dict[str, Feed]) -> None:
        self._held = held

    def values(self) -> dict[str, Array]:
        """Copies on the host, by the input's name. One that is still its first zeros is left out."""
        held, values = self._current(), {}
        for state in (state for state in self._model.state if state.feeds[0] in held):
            store, *length = (np.asarray(held[name]) for name in state.feeds)
            used = (*[slice(None)] * (state.axis or 0), slice(int(length[0]))) if length else ...
            values[state.input] = store[used].copy()
        return values

    def reset(self, values: Mapping[str, Array]) -> None:
        given = (state for state in self._model.state if state.input in values)
        self._held = {name: x for state in given for name, x in _stored(state, values[state.input]).items()}

    def _current(self) -> dict[str, Feed]:
        if self._held is None:
            raise TinyInferError("a run failed after it had changed the model's state: call reset_state")
        for store in self._held.values():
            if isinstance(store, DeviceArray) and (run := buffer_of(store).made_by) and run.fault:
                raise TinyInferError(
                    f"the model's state comes from a run that failed ({run.fault.message}): call reset_state"
                )
        return self._held

    def _zeros(self, state: State, feeds: Mapping[str, Feed]) -> Array:
        """An open dimension takes the size that one of the same name has among the inputs."""
        pairs = (zip(info.shape or (), feeds[info.name].shape, strict=False) for info in self._model.inputs)
        sizes = {dim: size for dims in pairs for dim, size in dims if isinstance(dim, str)}
        shape = [
            0 if axis == state.axis else dim if isinstance(dim, int) else sizes.get(dim or "", -1)
            for axis, dim in enumerate([None] if state.shape is None else state.shape)
        ]
        if -1 in shape:
            raise InputError(
                f"the inputs do not tell the shape of state {state.input!r}: give it to reset_state"
            )
        return np.zeros(shape, state.dtype)


def _stored(state: State, value: Array) -> dict[str, Feed]:
    length = [] if state.axis is None else [np.array(value.shape[state.axis], INT64).view(Sizes)]
    return dict(zip(state.feeds, [value, *length], strict=True))


def _is_full(state: State, held: Mapping[str, Feed]) -> bool:
    if (store := held.get(state.feeds[0])) is None:
        return False
    return state.axis is None or store.shape[state.axis] == np.asarray(held[state.feeds[1]]).item()
