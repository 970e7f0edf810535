"""Keeps one copy of a model's weights on the GPU for all its plans."""

from __future__ import annotations

import ctypes
import hashlib
import os
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from tinyinfer.gpu import Device, DeviceBuffer
from tinyinfer.gpu.tasks import Helpers, Task, run_untaken
from tinyinfer.ir import ops
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import Array
from tinyinfer.storage.mapping import release_mapped_pages

_THREADS = min(8, os.cpu_count() or 1)
_HASHING_THREADS = min(16, os.cpu_count() or 1)
_HASHED_BYTES = 4 << 20  # by one task, so that threads share a large table too
_SMALL_MODEL_BYTES = 1 << 20  # up to here, neither threads nor returning memory is worth the system calls
# The queue's own uploads allocate a copy of everything. Past this, staging buffers that are reused cost less.
_LARGE_MODEL_BYTES = 16 << 20

_by_content: WeakKeyDictionary[Device, WeakValueDictionary[str, DeviceBuffer]] = WeakKeyDictionary()


class Weights:
    def __init__(self, device: Device, is_keyed_by_content: bool = False) -> None:
        own = WeakValueDictionary[str, DeviceBuffer]()
        self._device, self._buffers = (
            device,
            _by_content.setdefault(device, own) if is_keyed_by_content else own,
        )

    def upload(self, recipes: Mapping[str, Node]) -> dict[str, DeviceBuffer]:
        """A buffer for each recipe. It lasts while some plan holds it."""
        buffers = {key: kept for key in recipes if (kept := self._buffers.get(key))}
        missing = {key: recipe for key, recipe in recipes.items() if key not in buffers}
        if missing:
            helpers = Helpers(_THREADS, "tinyinfer-weights")
            size = sum(int(recipe.size) * recipe.dtype.itemsize for recipe in missing.values())
            values = _values(helpers, list(missing.values()))
            stored = (
                self._device.store_all(values)
                if size > _LARGE_MODEL_BYTES
                else map(self._device.store, values)
            )
            buffers.update(zip(missing, stored, strict=True))
            self._buffers.update(buffers)
            if size > _SMALL_MODEL_BYTES:
                _return_free_memory()
        return buffers


def content_digest(constants: Mapping[str, ops.Constant]) -> str:
    """Hashing lets go of the interpreter's lock, so threads share it."""

    def pieces(array: Array) -> list[Task[str]]:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        starts = range(0, data.size, _HASHED_BYTES)
        return [Task(partial(_digest, data[at : at + _HASHED_BYTES])) for at in starts]

    tasks = {(key, x.array.dtype.str, x.array.shape): pieces(x.array) for key, x in constants.items()}
    if sum(constant.array.nbytes for constant in constants.values()) > _SMALL_MODEL_BYTES:
        every = [task for some in tasks.values() for task in some]
        Helpers(_HASHING_THREADS, "tinyinfer-weights").offer(every, _HASHING_THREADS)
        run_untaken(every)
    digests = {name: [task.result() for task in some] for name, some in tasks.items()}
    return hashlib.sha256(ascii(digests).encode()).hexdigest()


def _digest(data: Array) -> str:
    return hashlib.sha256(data.data).hexdigest()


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


def _return_free_memory() -> None:
    release_mapped_pages()
    # glibc keeps what lies between live blocks unless it is asked, which here is most of the weights.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
