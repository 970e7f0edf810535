"""Runs several inputs as one, where the model's graph shows that each then gets what it would alone."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from tinyinfer.batch.independence import MixingError, require_independent
from tinyinfer.batch.job import in_groups
from tinyinfer.batch.unrolling import UnrollError, unrolled
from tinyinfer.engine import InferenceEngine
from tinyinfer.errors import InputError, LimitError, ModelError, TinyInferWarning
from tinyinfer.ir import ops
from tinyinfer.ir.graph import Graph
from tinyinfer.ir.types import Array, TensorType
from tinyinfer.runtime import checked_feeds

Arrays: TypeAlias = dict[str, Array]
Result: TypeAlias = Arrays | Exception

# What an input can cause. Anything else, such as a lost device, ends the job.
_INPUT_FAULTS = (InputError, ModelError, LimitError)
_MAX_VALUE_BYTES = 128 << 20  # for the largest tensor that a stack makes
# A proof is for one shape and one count, and takes as long as many runs. Where shapes vary, as sentences do,
# the first 8 are proved at once, and any other once 128 files have had it.
_PROOFS_AT_ONCE, _FILES_FOR_A_PROOF = 8, 128


class Stacker:
    def __init__(self, engine: InferenceEngine) -> None:
        self._engine, self._model = engine, engine._current().model
        leading = {info.shape[0] if info.shape else 1 for info in engine.inputs}
        # A model that was exported for, say, 8 items needs all 8.
        self._fixed_rows = max((dim for dim in leading if isinstance(dim, int)), default=0)
        self._can_stack = self._fixed_rows != 1
        self._stack_sizes: dict[Hashable, int] = {}  # by shapes and count; 0 if the samples may meet
        self._waiting: Counter[Hashable] = Counter()

    def run(self, items: Sequence[Arrays]) -> Iterator[tuple[int, Result]]:
        """Each item's index, with its outputs or what is wrong with it."""
        alike: dict[Hashable, list[int]] = {}
        for index, feeds in enumerate(items):
            alike.setdefault(tuple((name, x.shape, x.dtype) for name, x in feeds.items()), []).append(index)
        for shapes, indices in alike.items():
            size = self._stack_size(shapes, items[indices[0]], len(indices))
            for group in in_groups(indices, size or 1):
                stack = [items[index] for index in group]
                yield from zip(group, self._stacked(stack) if size else map(self._alone, stack), strict=True)

    def _stack_size(self, shapes: Hashable, feeds: Arrays, count: int) -> int:
        """How many of `count` items like `feeds` may run at once; or 0 to run each just as it is."""
        rows = _rows(feeds)
        if not self._can_stack or not rows or (rows >= self._fixed_rows if self._fixed_rows else count == 1):
            return 0
        key = shapes if self._fixed_rows else (shapes, count)
        if key not in self._stack_sizes:
            self._waiting[key] += count
            is_rare = len(self._stack_sizes) >= _PROOFS_AT_ONCE and self._waiting[key] < _FILES_FOR_A_PROOF
            if is_rare and not self._fixed_rows:
                return 0
            try:
                size = self._prove_fixed(feeds) if self._fixed_rows else self._prove(feeds, count)
                self._stack_sizes[key] = size
            except (MixingError, UnrollError) as error:
                self._can_stack = False
                message = (
                    f"running files one at a time, since in a batch they might change each other: {error}"
                )
                warnings.warn(message, TinyInferWarning, stacklevel=1)
                return 0
            except _INPUT_FAULTS:
                return 0  # running each alone shows the fault
        return self._stack_sizes[key]

    def _prove(self, feeds: Arrays, count: int) -> int:
        types = self._types(feeds)
        single = unrolled(self._model, types)
        size = min(count, max(1, _MAX_VALUE_BYTES // _largest_value(single)))
        for samples in {size, count % size} - {0, 1}:
            joined = {
                name: TensorType(x.dtype, (x.shape[0] * samples, *x.shape[1:])) for name, x in types.items()
            }
            try:
                stack = unrolled(self._model, joined)
            except ModelError as error:
                raise UnrollError(f"it takes no batch: {error}") from error
            require_independent(stack, samples, single)
        return size

    def _prove_fixed(self, feeds: Arrays) -> int:
        stack = unrolled(self._model, self._types(self._joined([feeds])))
        require_independent(stack, self._fixed_rows, None)
        return self._fixed_rows // _rows(feeds)

    def _types(self, feeds: Arrays) -> dict[str, TensorType]:
        checked = checked_feeds(self._model, feeds, None)
        return {name: TensorType(x.dtype, x.shape) for name, x in checked.items()}

    def _joined(self, items: list[Arrays]) -> Arrays:
        feeds = {name: np.concatenate([item[name] for item in items]) for name in items[0]}
        if _rows(feeds) < self._fixed_rows:  # repeats are valid inputs, which zeros may not be
            return {name: np.resize(x, (self._fixed_rows, *x.shape[1:])) for name, x in feeds.items()}
        return feeds

    def _stacked(self, items: list[Arrays]) -> Iterator[Result]:
        try:
            outputs = self._engine.run(feeds := self._joined(items))
        except _INPUT_FAULTS as error:
            for item in items:  # each by itself, to find whose fault it was
                yield from self._stacked([item]) if len(items) > 1 else [error]
            return
        if len(items) == 1 and not self._fixed_rows:  # which needed no proof
            yield outputs
            return
        lengths = {name: len(y) * _rows(items[0]) // _rows(feeds) for name, y in outputs.items()}
        for n in range(len(items)):
            yield {name: y[n * lengths[name] :][: lengths[name]] for name, y in outputs.items()}

    def _alone(self, feeds: Arrays) -> Result:
        try:
            return self._engine.run(feeds)
        except _INPUT_FAULTS as error:
            return error


def _largest_value(graph: Graph) -> int:
    """In bytes, of those that grow with the batch."""
    varying = set(graph.inputs.values())
    for node in graph.nodes:
        if not varying.isdisjoint(node.inputs):
            varying.add(node)
    stored = [*graph.outputs.values(), *(node for node in varying if not isinstance(node.op, ops.View))]
    return max(1, *(int(node.size) * node.dtype.itemsize for node in stored))


def _rows(arrays: Arrays) -> int:
    """The size of the first axis, if all have the same; else 0."""
    sizes = {len(array) if array.ndim else 0 for array in arrays.values()}
    return sizes.pop() if len(sizes) == 1 else 0
