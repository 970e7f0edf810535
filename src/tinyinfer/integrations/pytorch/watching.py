"""Sees every change to a weight, mostly without reading it.

A tensor's version counter misses writes through `.data`. But PyTorch can mark memory as copy-on-write, and
clears the mark when anything asks to write there. With no second owner nothing is copied, so the mark is a
dirty bit. Memory that NumPy or another process can reach is compared with a copy instead.
"""

from __future__ import annotations

import hashlib
import warnings
import weakref
from collections.abc import Callable, Sequence
from functools import partial

import torch

from tinyinfer.errors import TinyInferWarning
from tinyinfer.frontend.pytorch.tensors import array_of
from tinyinfer.integrations.pytorch.checkpoints import is_in_checkpoint

_is_marked = torch._C._is_cow_tensor
_MANY_BYTES = 16 << 20  # comparing them takes about as long as running a small model


class Watch:
    """`on_change` is called as soon as any watch finds that one of these tensors has changed."""

    def __init__(self, tensors: Sequence[torch.Tensor], on_change: Callable[[], None]) -> None:
        _forget_orphans()
        self._contents = [_content_of(tensor) for tensor in tensors]
        self._places, self._on_change, self._is_stale = _places(tensors), on_change, False
        self._marked = [n for n, content in enumerate(self._contents) if content.copy is None]
        self._compared = {x: n for n, x in enumerate(self._contents) if x.copy is not None}
        for content in self._contents:
            content.watches.add(self)
        if (
            size := sum(tensors[n].untyped_storage().nbytes() for n in self._compared.values())
        ) > _MANY_BYTES:
            warnings.warn(
                f"{size >> 20} MiB of weights share their memory with NumPy or another process, so each call "
                "compares them with a copy. Clone them for more speed",
                TinyInferWarning,
                stacklevel=2,
            )

    def changes(self, tensors: Sequence[torch.Tensor]) -> set[int]:
        """The positions at which `tensors` may differ from what was first given."""
        places = _places(tensors)
        if places == self._places and not self._is_stale:
            are_marked = all(map(_is_marked, map(tensors.__getitem__, self._marked)))
            if are_marked and all(content.is_in(tensors[n]) for content, n in self._compared.items()):
                return set()
        now, before = (list(zip(*each, strict=True)) for each in (places, self._places))
        return {n for n, x in enumerate(self._contents) if not x.is_in(tensors[n]) or now[n] != before[n]}

    def expire(self) -> None:
        self._is_stale = True
        self._on_change()


class _Content:
    """What one storage held at some moment. It has a copy of that, or else a mark and a digest."""

    def __init__(self, tensor: torch.Tensor) -> None:
        is_marked = _mark(tensor)
        if not is_marked and _is_alone(tensor) and is_in_checkpoint(torch._C._data_address(tensor)):
            with torch.inference_mode(tensor.is_inference()):
                tensor.data = tensor.data.clone()  # a mapped file takes no mark, and nobody else writes to it
            is_marked = _mark(tensor)
        self.storage, self.watches = tensor.untyped_storage(), weakref.WeakSet[Watch]()
        self.copy = None if is_marked else _bytes_of(tensor).clone()
        self._digest = _digest_of(tensor) if is_marked else None
        self._tensor = weakref.ref(tensor, partial(_expire, weakref.ref(self)))

    def is_in(self, tensor: torch.Tensor) -> bool:
        if tensor.untyped_storage() is not self.storage:
            return False
        if (copy := self.copy) is not None:
            is_same = bool(torch.equal(_bytes_of(tensor), copy))
        else:  # a few operators ask to write, and only read
            is_same = _is_marked(tensor) or (_digest_of(tensor) == self._digest and _mark(tensor))
        if not is_same:
            self.expire()
        return is_same

    def expire(self) -> None:
        """It lets go of the memory, as does each engine that was loaded from it."""
        self.storage = self.copy = None
        for watch in list(self.watches):
            watch.expire()


_latest = weakref.WeakValueDictionary[int, _Content]()  # one mark serves all watches


def _expire(content: weakref.ref[_Content], _: object) -> None:
    if alive := content():
        alive.expire()


def _forget_orphans() -> None:
    """`module.half()` gives a parameter other memory, and the graph that had the old may never run again."""
    for content in list(_latest.values()):
        if (storage := content.storage) is not None and _owners(storage) == 0:
            content.expire()


def _content_of(tensor: torch.Tensor) -> _Content:
    content = _latest.get(tensor.untyped_storage()._cdata)
    if content is None or not content.is_in(tensor):
        content = _Content(tensor)
        _latest[tensor.untyped_storage()._cdata] = content
    return content


def _mark(tensor: torch.Tensor) -> bool:
    """Whether the mark can vouch for it. A NumPy view holds a tensor, and fixes its storage's size."""
    if not (tensor.untyped_storage().resizable() or _is_alone(tensor)):
        return False
    try:
        tensor.detach()._lazy_clone()
    except RuntimeError:  # PyTorch did not allocate it
        return False
    return True


def _is_alone(tensor: torch.Tensor) -> bool:
    return _owners(tensor.untyped_storage()) == 1


def _owners(storage: torch.UntypedStorage) -> int:
    """How many tensors are on it."""
    return int(torch._C._storage_Use_Count(storage._cdata)) - 1  # less Python's handle


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    """All of its storage."""
    return tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())


def _digest_of(tensor: torch.Tensor) -> bytes:
    return hashlib.sha256(array_of(_bytes_of(tensor)).data).digest()


def _places(tensors: Sequence[torch.Tensor]) -> tuple[list[int], list[int]]:
    return list(map(torch._C._data_address, tensors)), list(map(torch.Tensor.storage_offset, tensors))
