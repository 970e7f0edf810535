"""Keeps the figures that were measured on an adapter, and fits a `Target` to them.

The compiler's estimates are in the time of an H100's core. Another GPU differs in how many cores it has, and
in what memory and a dispatch cost beside one core's arithmetic. A low clock leaves the count as it is, and
only makes both costs look smaller. So they are never taken to be below an H100's.
"""

from __future__ import annotations

import hashlib
import json
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tinyinfer.errors import DeviceError, StorageError
from tinyinfer.gpu import AdapterInfo, Device
from tinyinfer.plan import Target
from tinyinfer.runtime.probes import Figures, measure, timer_of
from tinyinfer.storage import atomic_write, cache_dir

_CORE_COUNTS = (1, 2, *(count << power for power in range(8) for count in (3, 4)))
# As `tinyinfer devices` shows them on a busy H100: 63 TFLOP/s, 3,060 GB/s, 128 cores and 2.2 µs.
_FLOPS_PER_BYTE = 20
_CORE_FLOPS_PER_DISPATCH = 1.1e6
_MAX_COST = 8


def fitted(target: Target, figures: Figures) -> Target:
    """Rounded so coarsely that another measurement gives the same plans."""
    core_flops_per_dispatch = figures.dispatch_seconds * figures.flops_per_second / figures.cores
    return replace(
        target,
        cores=min(_CORE_COUNTS, key=lambda count: abs(math.log(count / figures.cores))),
        memory_cost=_cost(figures.flops_per_second / figures.bytes_per_second / _FLOPS_PER_BYTE),
        dispatch_cost=_cost(core_flops_per_dispatch / _CORE_FLOPS_PER_DISPATCH),
    )


def calibrate(device: Device) -> Figures | None:
    """Measures and keeps them. A software adapter shares its cores with all programs, so it has none."""
    figures = None
    if device.info.type != "software":
        with suppress(DeviceError):  # such as a full memory; the guesses for its kind of GPU then stay
            figures = measure(timer_of(device))
    if figures:
        with suppress(StorageError), atomic_write(_path(device.info)) as file:
            file.write(json.dumps(figures._asdict(), indent=1).encode())
    return figures


def kept_figures(info: AdapterInfo) -> Figures | None:
    """None if the file is missing or damaged."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        figures = Figures(**json.loads(_path(info).read_bytes()))
        if all(1e-30 < figure < 1e30 for figure in figures):
            return figures
    return None


def _cost(ratio: float) -> int:
    """The power of two at or below it."""
    return 1 << int(math.log2(min(max(ratio, 1), _MAX_COST)))


def _path(info: AdapterInfo) -> Path:
    adapter = f"{info.name}, {info.backend}, {info.driver}, {info.library}"
    return cache_dir() / "self-test" / f"speed-{hashlib.sha256(adapter.encode()).hexdigest()[:16]}.json"
