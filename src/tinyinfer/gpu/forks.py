"""A GPU's driver does not survive a fork: its threads are gone, and the child waits for them for ever."""

from __future__ import annotations

import ctypes
import os
from weakref import WeakSet

from tinyinfer.errors import DeviceError

_owners: WeakSet[object] = WeakSet()
_driver_is_loaded = False
is_forked = False
count = 0  # of this process's forks


def claim() -> None:
    """Call it before a driver is used."""
    global _driver_is_loaded
    if is_forked:
        raise DeviceError(
            "this process was forked from one that had opened the GPU, whose driver does not survive that. "
            'Start it with multiprocessing.get_context("spawn"), or open the GPU only after the fork'
        )
    _driver_is_loaded = True


def never_release(owner: object) -> None:
    """Not even as the interpreter exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


def never_release_in_a_child(*owners: object) -> None:
    """Releasing a device waits for its work, and in a child would free what the parent still uses."""
    _owners.update(owners)


def _after_fork() -> None:
    global is_forked
    is_forked = _driver_is_loaded
    for owner in _owners:
        never_release(owner)
    # NVIDIA's exit handler would close the parent's GPU too, whose runs would then give stale results.
    # The handler that is added last runs first, and this one ends the process once Python has finished.
    if is_forked and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)
        libc.__cxa_atexit(libc.fflush, None, None)


def _count_fork() -> None:
    global count
    count += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork, after_in_parent=_count_fork)
