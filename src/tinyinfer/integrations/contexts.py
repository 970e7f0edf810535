"""The one GPU context of a process, for libraries whose interfaces have no place to pass one."""

from __future__ import annotations

import os
import threading
import warnings

from tinyinfer.errors import TinyInferWarning
from tinyinfer.gpu import GPUContext, device_of, forks
from tinyinfer.gpu.context import open_context

_shared: GPUContext | None = None
_lock = threading.Lock()


def shared_context(device: str) -> GPUContext | None:
    """None means NumPy. A program may load many models, and a context costs time and memory."""
    global _shared
    if device == "auto" and forks.is_forked:
        advice = 'start workers with multiprocessing.get_context("spawn") to keep it'
        message = f"running on NumPy, because this process was forked after the GPU was opened; {advice}"
        warnings.warn(message, TinyInferWarning, stacklevel=1)
        return None
    if device not in ("auto", "gpu") or forks.is_forked:
        return open_context(None, device)
    with _lock:
        if _shared is None or not device_of(_shared).is_open:
            _shared = open_context(None, device)
        return _shared


def _renew_lock() -> None:
    """The thread that held it is not in the child."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
