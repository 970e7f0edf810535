"""Estimates the time of a tiled product's kernel, so that its variants can be ranked.

A large tile does the least work for each result. But a small product has fewer large tiles than the GPU has
cores, so some cores idle, and the others wait for memory at every step. The estimate weighs the two. Its
figures are fitted to an H100, but only their ratios matter, and `tinyinfer tune` measures on any GPU.

To refit them, time the first few variants at each site of the models in `benchmarks/`, with `choose` picking
each in turn as `runtime/tuning.py` does. Minimise the squares of log(estimate / measured time), less their
mean at the site. The fit is good if `tinyinfer tune` then gains little.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tinyinfer.plan import Target

_CORE_THREADS = 128  # that multiply at once; fewer take as long
_SERIAL_SHARE = 0.5  # of a workgroup's own work, which its barriers keep from hiding its own waits


class Load(NamedTuple):
    """What a kernel asks of the GPU. All but `workgroups` is for one of them."""

    workgroups: int
    threads: int
    workgroup_bytes: int
    steps: int  # along the depth. The next three are for one step
    multiply_adds: int
    operand_reads: float  # elements from workgroup memory into a register
    fetches: int  # elements into workgroup memory
    sums: int  # that it holds at the end


@dataclass(frozen=True, kw_only=True)
class Costs:
    """Microseconds of one core (a multiprocessor). Workgroups on a core add up their throughput costs, and
    overlap their latencies."""

    multiply_add_us: float  # arithmetic throughput
    operand_read_us: float  # workgroup memory's bandwidth
    fetch_us: float  # cache and memory bandwidth
    store_us: float  # the epilogue and the store of one sum
    step_latency_us: float  # the barriers and the wait for memory in each step
    store_latency_us: float  # the wait for each sum that a thread stores, one after another
    # The last wave's workgroups fill the cores that finish first, so those get this many times their share.
    crowding: int = 1


class Workgroup(Protocol):
    @property
    def threads(self) -> int: ...

    @property
    def workgroup_bytes(self) -> int: ...


def fits(tiling: Workgroup, target: Target) -> bool:
    has_room = tiling.workgroup_bytes <= target.max_workgroup_bytes
    return has_room and tiling.threads <= target.max_workgroup_threads


def microseconds(load: Load, costs: Costs, target: Target) -> float:
    """Workgroups run in *waves*. Those on one core share the memory that a single one may have."""
    resident = target.max_workgroup_bytes // load.workgroup_bytes
    waves, rest = divmod(load.workgroups, resident * target.cores)
    last = min(math.ceil(rest * (costs.crowding if waves else 1) / target.cores), resident)
    return waves * _wave(resident, load, costs) + (_wave(last, load, costs) if last else 0)


def _wave(on_a_core: int, load: Load, costs: Costs) -> float:
    latencies = load.steps * costs.step_latency_us + load.sums / load.threads * costs.store_latency_us
    waiting = latencies + _SERIAL_SHARE * _busy(1, load, costs)
    return math.hypot(_busy(on_a_core, load, costs), waiting)  # between the larger of the two and their sum


def _busy(on_a_core: int, load: Load, costs: Costs) -> float:
    multiplying = math.ceil(on_a_core * load.threads / _CORE_THREADS) * _CORE_THREADS / load.threads
    moving = load.operand_reads * costs.operand_read_us + load.fetches * costs.fetch_us
    step = multiplying * load.multiply_adds * costs.multiply_add_us + on_a_core * moving
    return load.steps * step + on_a_core * load.sums * costs.store_us
