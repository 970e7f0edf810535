"""Keeps one copy of a model's weights on the GPU for all its plans, and none in the host's memory."""

from __future__ import annotations

import ctypes
import os
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from weakref import WeakValueDictionary

import numpy as np

from tinyinfer.gpu import Device, DeviceBuffer
from tinyinfer.gpu.tasks import Helpers, Task
from tinyinfer.ir import ops
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import Node, topological
from tinyinfer.ir.types import Array
from tinyinfer.storage import spilled

_THREADS = min(8, os.cpu_count() or 1)
_MIN_SPILLED_BYTES = 1 << 20  # less is not worth a file


class Weights:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._buffers: WeakValueDictionary[str, DeviceBuffer] = WeakValueDictionary()
        self._spilled: set[str] = set()

    def upload(self, recipes: Mapping[str, Node]) -> dict[str, DeviceBuffer]:
        """A buffer for each recipe. It lasts while some plan holds it."""
        buffers = {key: kept for key in recipes if (kept := self._buffers.get(key))}
        missing = {key: recipe for key, recipe in recipes.items() if key not in buffers}
        if missing:
            helpers = Helpers(_THREADS, "tinyinfer-weights")
            sources = self._sources_in_memory(list(missing.values()))
            helpers.offer([spilling := Task(partial(_spill, sources))])
            for key, value in zip(missing, _values(helpers, list(missing.values())), strict=True):
                self._buffers[key] = buffers[key] = self._device.store(value)
            if spilling.result():
                self._spilled.update(source.key for source in sources)
                _return_free_memory()
        return buffers

    def _sources_in_memory(self, recipes: Sequence[Node]) -> list[ops.Constant]:
        found = (node.op for node in topological(recipes) if isinstance(node.op, ops.Constant))
        return [op for op in dict.fromkeys(found) if op.key not in self._spilled]


def _values(helpers: Helpers, recipes: Sequence[Node]) -> Iterator[Array]:
    """Transposing and scaling weights takes longer than uploading them, so a few are worked on ahead."""
    ahead: deque[Task[Array]] = deque()
    for recipe in recipes:
        ahead.append(Task(partial(_in_order, recipe)))
        helpers.offer([ahead[-1]])
        if len(ahead) > 2 * _THREADS:
            yield ahead.popleft().result()
    while ahead:
        yield ahead.popleft().result()


def _in_order(recipe: Node) -> Array:
    return np.asarray(value_of(recipe), order="C")


def _spill(sources: Sequence[ops.Constant]) -> bool:
    """They cannot simply go: a plan for other sizes may fold them another way."""
    if sum(source.array.nbytes for source in sources) < _MIN_SPILLED_BYTES:
        return False
    for source, array in zip(sources, spilled([source.array for source in sources]), strict=True):
        source.move_to(array)
    return True


def _return_free_memory() -> None:
    """glibc keeps what lies between live blocks unless it is asked, which here is most of the weights."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
