"""Ranks the tilings for a matrix product, by an estimate of the time that each takes.

A large tile does the least work for each result. But a small product has fewer large tiles than the GPU has
cores, so some cores idle, and the others wait for memory at every step. The estimate weighs the two.
Its figures are fitted to an H100, but only their ratios matter, and `tinyinfer tune` measures on any GPU.

To refit `_COSTS`, time every tiling that `ranked` offers on products from one tile up to 4096³, with `choose`
picking each in turn as `runtime/tuning.py` does. Minimise the squares of log(estimate / measured time). The
fit is good if `tinyinfer tune` then gains little on the models of `benchmarks/`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeVar

from tinyinfer.kernels.tilings import AnyTiling, MatrixTiling, Tiling, VectorTiling
from tinyinfer.plan import MatrixUnit, Target

T = TypeVar("T", bound=Tiling | MatrixTiling)

_TILINGS = (
    Tiling(rows=128, columns=64, depth=16, own_rows=8, own_columns=8),
    Tiling(rows=64, columns=64, depth=16, own_rows=8, own_columns=8),
    Tiling(rows=32, columns=64, depth=32, own_rows=8, own_columns=4, slices=2),
    Tiling(rows=32, columns=64, depth=32, own_rows=8, own_columns=4, slices=4),
    Tiling(rows=32, columns=64, depth=16, own_rows=4, own_columns=4),
    Tiling(rows=64, columns=16, depth=16, own_rows=4, own_columns=4),
    Tiling(rows=32, columns=32, depth=64, own_rows=4, own_columns=4, slices=4),
    Tiling(rows=16, columns=32, depth=32, own_rows=4, own_columns=4, slices=4),
    Tiling(rows=16, columns=32, depth=64, own_rows=4, own_columns=4, slices=8),
    Tiling(rows=16, columns=16, depth=128, own_rows=4, own_columns=4, slices=16),
)
# For matrix units. Sizes count fragments, whose side the device decides: 16 elements on an H100.
_FRAGMENT_TILINGS = (
    Tiling(rows=8, columns=8, depth=2, own_rows=4, own_columns=4),
    Tiling(rows=8, columns=8, depth=4, own_rows=4, own_columns=4, slices=2),
    Tiling(rows=6, columns=8, depth=2, own_rows=3, own_columns=4),
    Tiling(rows=6, columns=6, depth=2, own_rows=3, own_columns=3),
    Tiling(rows=4, columns=4, depth=2, own_rows=2, own_columns=2),
    Tiling(rows=4, columns=4, depth=4, own_rows=2, own_columns=2, slices=2),
    Tiling(rows=2, columns=2, depth=2, own_rows=1, own_columns=1),
    Tiling(rows=2, columns=4, depth=8, own_rows=2, own_columns=2, slices=4),
    Tiling(rows=1, columns=2, depth=8, own_rows=1, own_columns=2, slices=4),
)
_MAX_VECTOR_ROWS = 4  # with so few rows a product is bound by reading B, and staging tiles gains nothing
_VECTOR_COLUMNS = (32, 16, 8)
_MIN_VECTOR_STEPS = 8  # in each split of a vector tiling; fewer would not repay the second kernel
_SPLITS = (1, 2, 3, 4, 8)
_MIN_SPLIT_STEPS = 2  # a workgroup fetches one step's tiles while it multiplies those of the step before
_BUSY_WORKGROUPS_PER_CORE = 2  # one computes while the other waits for memory, so a split gains nothing
_MAX_STEPS = 1 << 15  # Mesa's software driver ends a loop after 65,535 turns
_MAX_SPLIT_TIME_RATIO = 0.85  # to an unsplit tiling's estimate, since a split also takes a buffer


@dataclass(frozen=True)
class Problem:
    batches: int
    rows: int
    columns: int
    depth: int


@dataclass(frozen=True, kw_only=True)
class _Costs:
    """Microseconds of one core (a multiprocessor). Workgroups on a core add up their throughput costs, and
    overlap their latencies."""

    multiply_add_us: float  # arithmetic throughput
    operand_read_us: float  # workgroup memory's bandwidth: one element into a register
    fetch_us: float  # cache and memory bandwidth: one element into workgroup memory
    store_us: float  # the epilogue and the store of one sum
    step_latency_us: float  # the barriers and the wait for memory in each step along the depth
    store_latency_us: float  # the wait for each sum that a thread stores, one after another
    launch_us: float  # dispatching the kernel that adds the splits
    partial_sum_us: float  # memory bandwidth: storing one sum of a split, and reading it again


_COSTS = {
    Tiling: _Costs(
        multiply_add_us=3.4e-6,
        operand_read_us=4.4e-6,
        fetch_us=4.5e-5,
        store_us=1.5e-4,
        step_latency_us=0.45,
        store_latency_us=0.13,
        launch_us=1.1,
        partial_sum_us=3.6e-4,
    ),
    MatrixTiling: _Costs(
        multiply_add_us=1.6e-7,
        operand_read_us=0,  # matrix units are limited by the fetches, which hide these reads
        fetch_us=4.3e-5,
        store_us=8e-5,
        step_latency_us=0.32,
        store_latency_us=0.02,
        launch_us=1.3,
        partial_sum_us=2.2e-4,
    ),
}
# Decoding is spread over a tile's rows, so a tall tile gains more, even if it then takes a split.
_PACKED_COSTS = {
    kind: replace(costs, partial_sum_us=costs.partial_sum_us / 4) for kind, costs in _COSTS.items()
}


def catalog(target: Target, half: bool) -> list[Tiling | MatrixTiling]:
    """The tilings that fit `target`, with those for its matrix unit if that may be used."""
    found: list[Tiling | MatrixTiling] = [*_TILINGS]
    if unit := target.unit_for(half):
        found += [for_unit(unit, each, unit.side * each.depth) for each in _FRAGMENT_TILINGS]
    return [tiling for tiling in found if _fits(tiling, target)]


def for_unit(unit: MatrixUnit, counts: Tiling, depth: int) -> MatrixTiling:
    """The rows and columns of `counts` count fragments."""
    sides = (counts.rows, counts.columns, counts.own_rows, counts.own_columns)
    rows, columns, own_rows, own_columns = (unit.side * count for count in sides)
    return MatrixTiling(unit, rows, columns, depth, own_rows, own_columns, counts.slices)


@lru_cache(maxsize=1024)
def ranked(problem: Problem, target: Target, half: bool) -> list[AnyTiling]:
    """The likely fastest first."""
    return [*_vector_tilings(problem, target), *by_estimate(catalog(target, half), problem, target)]


def by_estimate(tilings: Iterable[T], problem: Problem, target: Target) -> list[T]:
    """Those that fit `target`, with their split forms."""
    forms = [split for t in tilings if _fits(t, target) for split in _split_forms(t, problem, target)]
    forms.sort(key=lambda t: estimate(t, problem, target) / (_MAX_SPLIT_TIME_RATIO if t.splits > 1 else 1))
    return forms


def estimate(tiling: Tiling | MatrixTiling, problem: Problem, target: Target) -> float:
    """The kernel's time in microseconds."""
    # A float32 unit multiplies no faster than plain code does. It gains by reading fewer operands.
    is_fast = isinstance(tiling, MatrixTiling) and tiling.unit.bits == 16
    costs = (_PACKED_COSTS if tiling.packed else _COSTS)[MatrixTiling if is_fast else Tiling]
    area = tiling.rows * tiling.columns
    per_core = math.ceil(_workgroups(tiling, problem) / target.cores)
    steps = math.ceil(problem.depth / (tiling.depth * tiling.splits))
    reads_per_multiply = 1 / tiling.own_rows + 1 / tiling.own_columns
    multiplying = area * (costs.multiply_add_us + costs.operand_read_us * reads_per_multiply)
    step = tiling.depth * (multiplying + costs.fetch_us * (tiling.rows + tiling.columns))
    busy = per_core * (steps * step + area * tiling.slices * costs.store_us)
    waiting = steps * costs.step_latency_us + area * tiling.slices / tiling.threads * costs.store_latency_us
    partials = tiling.splits * problem.batches * problem.rows * problem.columns
    adding = partials * costs.partial_sum_us * target.memory_cost / target.cores
    second_kernel = costs.launch_us * target.dispatch_cost + adding if tiling.splits > 1 else 0
    return math.hypot(busy, waiting) + second_kernel  # between the larger of the two and their sum


def _fits(tiling: Tiling | MatrixTiling, target: Target) -> bool:
    has_room = tiling.workgroup_bytes <= target.max_workgroup_bytes
    return has_room and tiling.threads <= target.max_workgroup_threads


def _workgroups(tiling: AnyTiling, problem: Problem) -> int:
    tiles = math.ceil(problem.rows / tiling.rows) * math.ceil(problem.columns / tiling.columns)
    return problem.batches * tiles * tiling.splits


def _split_forms(tiling: T, problem: Problem, target: Target) -> list[T]:
    """`tiling` with as few splits as it can have, and with the best larger number if it leaves cores idle."""
    steps = math.ceil(problem.depth / tiling.depth)
    fewest = replace(tiling, splits=math.ceil(steps / _MAX_STEPS))
    if _workgroups(fewest, problem) >= _BUSY_WORKGROUPS_PER_CORE * target.cores:
        return [fewest]
    max_splits = steps // _MIN_SPLIT_STEPS
    more = [replace(tiling, splits=splits) for splits in _SPLITS if fewest.splits < splits <= max_splits]
    return [fewest, *sorted(more, key=lambda split: estimate(split, problem, target))[:1]]


def _vector_tilings(problem: Problem, target: Target) -> list[VectorTiling]:
    """Wider tiles read B in longer runs, so take the widest that still gives each core a workgroup."""
    if problem.rows > _MAX_VECTOR_ROWS:
        return []
    tilings = [VectorTiling(problem.rows, columns) for columns in _VECTOR_COLUMNS]
    tilings.sort(key=lambda tiling: -min(_workgroups(tiling, problem), target.cores))
    best = tilings[0]
    # A very long sum for a few results: only splitting it can occupy the cores.
    max_splits = min(problem.depth // (_MIN_VECTOR_STEPS * best.depth), _SPLITS[-1])
    splits = min(target.cores // _workgroups(best, problem), max_splits)
    splits = max(splits, math.ceil(problem.depth / (best.depth * _MAX_STEPS)))
    return [replace(best, splits=splits), *tilings] if splits > 1 else tilings
