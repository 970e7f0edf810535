"""Shares one decoder between threads, and has no thread of its own.

Whichever thread wants a token runs a round for everyone, so a lone caller never waits for a hand-off. Threads
that find a round under way sleep until it brings them something, or until it is their turn to run one.
"""

from __future__ import annotations

import threading
from contextlib import suppress
from queue import Empty

from tinyinfer.errors import TinyInferError
from tinyinfer.language.batching import Batcher
from tinyinfer.language.decoding import Decoding
from tinyinfer.language.request import Request

_MAX_SLEEP_SECONDS = 0.05  # in case an interrupt stops the thread that would have woken it


class Scheduler:
    def __init__(self, decoder: Decoding) -> None:
        self._batcher = Batcher(decoder)
        self.add, self.cancel = self._batcher.add, self._batcher.cancel
        self._lock = threading.RLock()  # it knows its owner, so a thread can release it just in case
        self._sleepers: dict[Request, int] = {}  # each with the length that it waits for
        self.is_closed = False

    def advance(self, request: Request, length: int) -> None:
        """Works or waits, for one round at most, towards `request` being done or having `length` tokens."""
        if request.is_done or len(request.tokens) >= length:
            return
        if self.is_closed:
            self._batcher.fail(request, TinyInferError("the LanguageModel was destroyed"))
            return
        try:
            self._sleepers[request] = length  # before trying the lock, so that its holder sees it
            if is_running := self._lock.acquire(blocking=False):
                if not self.is_closed:
                    self._batcher.run_round()
                self._lock.release()
            else:
                with suppress(Empty):
                    request.wake.get(timeout=_MAX_SLEEP_SECONDS)
            self._sleepers.pop(request, None)
        except BaseException:
            with suppress(RuntimeError):
                self._lock.release()
            raise
        if is_running and self._sleepers:
            self._wake()

    def close(self) -> None:
        """Returns once no thread uses the decoder. Requests that are not done get an error."""
        self.is_closed = True
        with self._lock:
            pass

    def _wake(self) -> None:
        """Wakes those that have what they wait for, and one more to run rounds if this thread stops."""
        has_successor = False
        for request, length in self._sleepers.copy().items():
            is_served = request.is_done or len(request.tokens) >= length
            if is_served or not has_successor:
                has_successor |= not is_served
                self._sleepers.pop(request, None)
                request.wake.put(None)
