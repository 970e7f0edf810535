"""Measures a GPU's cores, arithmetic, memory bandwidth and cost of a dispatch, in some tens of milliseconds.

The clock of an idle GPU may be a sixth of a busy one's, and other programs may take turns on it. So the
probes run by turns in one submit, and each counts with its best time, if a second time confirms it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tinyinfer.gpu import Device
from tinyinfer.gpu.driver import Launch, Work
from tinyinfer.kernels.library import render
from tinyinfer.plan import Dispatch, grid
from tinyinfer.runtime.tuning import time_passes

_THREADS = 256
_CHAINS, _STEPS, _TURNS = 4, 8, 512  # 70 µs of an H100's core
_WORKGROUP_FLOPS = 2 * 4 * _THREADS * _CHAINS * _STEPS * _TURNS
_WORKGROUP_BYTES = 16 * _THREADS
_MIN_WAVES = 6  # workgroups for each core. The last wave may be part full, which then errs by a sixth at most
_MAX_WORKGROUPS = 4096
_MIN_SECONDS, _MAX_SECONDS = 1e-6, 5e-3  # of a workgroup; else the clock is too coarse, or the GPU too slow
_BYTES_PER_CORE, _MIN_BYTES, _MAX_BYTES = 4 << 20, 16 << 20, 128 << 20  # more than a GPU's caches hold
_DISPATCHES = 32
_REPEATS, _ATTEMPTS = 4, 3
_MAX_SPREAD = 1.15  # between a probe's two best times


class Figures(NamedTuple):
    cores: float
    flops_per_second: float
    bytes_per_second: float
    dispatch_seconds: float


class Probe(NamedTuple):
    kernel: str
    workgroups: int
    dispatches: int = 1


# Runs the probes one after another, and gives the seconds of each.
Timer: TypeAlias = Callable[[Sequence[Probe]], Sequence[float]]


def measure(timer: Timer) -> Figures | None:
    """None if the times do not repeat."""
    return next(filter(None, (_attempt(timer) for _ in range(_ATTEMPTS))), None)


def timer_of(device: Device) -> Timer:
    """Call it with the device locked."""
    shape = {"threads": _THREADS, "chains": _CHAINS, "steps": _STEPS, "turns": _TURNS}
    dispatches = [
        Dispatch(kernel, "", "", _THREADS, render(f"probe_{kernel}", **shape), (0,), (), 1, (), 0, 0)
        for kernel in ("arithmetic", "memory")
    ]
    compiled = {
        x.kernel: (x, pipeline) for x, pipeline in zip(dispatches, device.pipelines(dispatches), strict=True)
    }
    buffer_of = functools.cache(device.allocate)

    def launches(probe: Probe) -> list[Launch]:
        dispatch, pipeline = compiled[probe.kernel]
        size = _WORKGROUP_BYTES * (probe.workgroups if probe.kernel == "memory" else 1)
        group = device.bind_group(dispatch, [buffer_of(size)], 0, None)
        work = Work(probe.kernel, dispatch.source, (_THREADS,), size)
        return [Launch(pipeline, (group,), *grid(probe.workgroups), 1, lambda: work)] * probe.dispatches

    return lambda probes: time_passes(device, [launches(probe) for probe in probes])


def _attempt(timer: Timer) -> Figures | None:
    one, tiny, workgroups = Probe("arithmetic", 1), Probe("memory", 1), 8
    # More workgroups take no longer until each core has one.
    while True:
        alone, together = _times(timer, [one, Probe("arithmetic", workgroups)], 2)[0]
        if not _MIN_SECONDS < alone < _MAX_SECONDS:
            return None
        if together >= _MIN_WAVES * alone or workgroups >= _MAX_WORKGROUPS:
            break
        workgroups *= 2
    size = min(max(_BYTES_PER_CORE * round(workgroups * alone / together), _MIN_BYTES), _MAX_BYTES)
    probes = [
        tiny,
        Probe("memory", 1, 1 + _DISPATCHES),
        one,
        Probe("arithmetic", workgroups),
        Probe("memory", size // _WORKGROUP_BYTES),
    ]
    best, second, *_ = _times(timer, probes, _REPEATS)
    chain, alone, together, moving = (best[1:] - best[0]).tolist()  # less what timing itself takes
    is_steady = (second[1:] <= _MAX_SPREAD * best[1:]).all() and min(chain, alone, moving) > 0
    if not is_steady or together < _MIN_WAVES * alone / _MAX_SPREAD:
        return None
    return Figures(
        cores=workgroups * alone / together,
        flops_per_second=workgroups * _WORKGROUP_FLOPS / together,
        bytes_per_second=2 * size / moving,
        dispatch_seconds=chain / _DISPATCHES,
    )


def _times(timer: Timer, probes: list[Probe], repeats: int) -> np.ndarray:
    """[repeats, probes], each probe's from the shortest up."""
    return np.sort(np.reshape(timer(probes * repeats), (repeats, -1)), 0)
