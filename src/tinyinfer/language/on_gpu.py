"""Keeps a decoder's caches on the GPU, and queues the transformer's plans on them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

import numpy as np

from tinyinfer.compiler import CompileOptions
from tinyinfer.errors import LimitError
from tinyinfer.gpu import Device, DeviceArray, DeviceBuffer
from tinyinfer.gpu.buffers import aligned
from tinyinfer.gpu.driver import Copy, OutOfMemoryError
from tinyinfer.gpu.replay import Replay, SharedScratch
from tinyinfer.ir.types import INT32, Array
from tinyinfer.language.sizes import Sizes
from tinyinfer.language.transformer import Transformer, cache_name
from tinyinfer.runtime import Feed, Specializer
from tinyinfer.runtime.builder import Builder

T = TypeVar("T")


class OnGpu:
    """Plans are compiled for caches of `max_pages`. Their kernels touch only the pages that a table names, so
    the buffers need hold only those, and a cache grows without a new plan."""

    def __init__(
        self, device: Device, model: Transformer, sizes: Sizes, max_pages: int, rounds: bool
    ) -> None:
        self.model, self._device, self._sizes, self._max_pages = model, device, sizes, max_pages
        self._builder = Builder(device, CompileOptions(rounds_factors=rounds), None, model)
        self._stage = Specializer(model, "", symbolic=False)
        self._replays: dict[tuple[tuple[int, ...], ...], Replay] = {}  # by the shapes of their feeds
        self._scratch = SharedScratch(device)
        self._caches = [cache_name(layer) for layer in range(sizes.config.layers)]
        self._page_bytes = sizes.page_bytes // len(self._caches)
        self._held: dict[str, DeviceBuffer] = {}
        self._is_all_allowed = True
        device.locked(self._allocate)

    def prepare(self, feeds: Mapping[str, Array]) -> None:
        self._locked(partial(self._replay_for, feeds))

    def grow(self, pages: int) -> None:
        self._locked(partial(self._grow, pages), pages)

    def copy_page(self, source: int, target: int) -> None:
        self._locked(partial(self._copy_page, source, target))

    def run(self, feeds: Mapping[str, Array], allowed: Array | None) -> Callable[[], Array]:
        """Gives a function that waits for the first output."""
        return self._locked(partial(self._run, feeds, allowed))

    def _locked(self, work: Callable[[], T], pages: int = 0) -> T:
        try:
            return self._device.locked(work)
        except OutOfMemoryError as error:
            cache = pages * self._sizes.page_bytes or sum(self._held[name].size for name in self._caches)
            raise LimitError(
                f"the model does not fit on {self._device.info.name}: it needs "
                f"{self.model.weight_bytes >> 20:,} MiB for its weights and {cache >> 20:,} for its cache"
            ) from error

    def _allocate(self) -> None:
        device, sizes = self._device, self._sizes
        self._held["sampled"] = device.store(np.zeros(sizes.seats, INT32))
        self._held["allowed"] = device.store(sizes.all_allowed(sizes.seats))
        self._held |= {name: device.allocate(self._page_bytes) for name in self._caches}

    def _grow(self, pages: int) -> None:
        before = min(self._held[name].size for name in self._caches)
        try:
            self._resize(pages * self._page_bytes)
        except OutOfMemoryError:
            self._resize(before)  # or the layers that did grow would leave no room for a smaller try
            raise

    def _resize(self, size: int) -> None:
        """A layer at a time, so that the old and the new are never both held whole."""
        device = self._device
        self._scratch.unbind_all()
        for name in self._caches:
            if (held := self._held[name].size) != aligned(size):
                new = device.allocate(size)
                copied = min(held, new.size)
                device.submit(
                    device.driver.encode([], [Copy(self._held[name].handle, new.handle, 0, copied)])
                )
                self._held[name] = new
                device.collect()
                device.sync()  # only then is the old one freed

    def _copy_page(self, source: int, target: int) -> None:
        """WebGPU copies only from one buffer to another."""
        device, size = self._device, self._page_bytes
        between, copies = device.allocate(size, pooled=True).handle, []
        for cache in (self._held[name].handle for name in self._caches):
            copies += [
                Copy(cache, between, 0, size, source * size),
                Copy(between, cache, target * size, size),
            ]
        device.submit(device.driver.encode([], copies))

    def _run(self, feeds: Mapping[str, Array], allowed: Array | None) -> Callable[[], Array]:
        replay = self._replay_for(feeds)
        if allowed is not None or not self._is_all_allowed:
            self._is_all_allowed = False
            self._device.transfers.write(
                self._held["allowed"],
                self._sizes.all_allowed(self._sizes.seats) if allowed is None else allowed,
            )
            self._is_all_allowed = allowed is None
        return replay.queue(feeds, self._held)

    def _replay_for(self, feeds: Mapping[str, Array]) -> Replay:
        key = tuple([feed.shape for feed in feeds.values()])
        if key not in self._replays:
            given, sampled_rows = dict[str, Feed](feeds), len(feeds.get("settings", ()))
            for name, type in self._sizes.held_types(self._max_pages, sampled_rows).items():
                given[name] = DeviceArray(
                    self._device, self._held[name], tuple(map(int, type.shape)), type.dtype
                )
            executable, _ = self._builder.executable(self._stage, given)
            self._replays[key] = Replay(self._device, *self._builder.load(executable, given), self._scratch)
        return self._replays[key]
