"""Ranks the tilings for a matrix product, by an estimate of the time that each takes.

A large tile does the least work for each result, but a small product has too few of them to go round the
cores, and each core then waits for memory at every step. The estimate weighs those two. Its figures are
fitted to an H100, but only their ratios matter, and `tinyinfer tune` corrects it for any other GPU.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from tinyinfer.kernels.tilings import AnyTiling, MatrixTiling, Tiling, VectorTiling
from tinyinfer.plan import Target

# Rows, columns, depth; own rows and columns; slices.
_TILINGS = (
    Tiling(128, 64, 16, 8, 8),
    Tiling(64, 64, 16, 8, 8),
    Tiling(32, 64, 32, 8, 4, 2),
    Tiling(32, 64, 32, 8, 4, 4),
    Tiling(32, 64, 16, 4, 4),
    Tiling(64, 16, 16, 4, 4),
    Tiling(32, 32, 64, 4, 4, 4),
    Tiling(16, 32, 32, 4, 4, 4),
    Tiling(16, 32, 64, 4, 4, 8),
    Tiling(16, 16, 128, 4, 4, 16),
)
# The same, but counted in fragments.
_MATRIX_TILINGS = (
    (8, 8, 2, 4, 4, 1),
    (8, 8, 4, 4, 4, 2),
    (6, 8, 2, 3, 4, 1),
    (6, 6, 2, 3, 3, 1),
    (4, 4, 2, 2, 2, 1),
    (4, 4, 4, 2, 2, 2),
    (2, 2, 2, 1, 1, 1),
    (2, 4, 8, 2, 2, 4),
    (1, 2, 8, 1, 2, 4),
)
_MAX_VECTOR_ROWS = 4
_SPLITS = (1, 2, 3, 4, 8)
_MAX_STEPS = 1 << 15  # Mesa's software driver ends a loop after 65,535 turns
_MIN_GAIN = 0.85  # a second kernel and its buffer must earn their place


@dataclass(frozen=True)
class Problem:
    batches: int
    rows: int
    columns: int
    depth: int


@dataclass(frozen=True)
class _Costs:
    """Microseconds of one core."""

    multiply: float  # a multiply-add
    operand: float  # reading an element from workgroup memory
    fetch: float  # bringing an element there
    result: float  # finishing and storing a sum
    step: float  # the wait in each step, if no other workgroup fills it
    own_result: float  # the wait for each sum that one thread holds
    launch: float  # one more kernel
    partial: float  # storing a split's sum and reading it again


_COSTS = {
    Tiling: _Costs(3.4e-6, 4.4e-6, 4.5e-5, 1.5e-4, 0.45, 0.13, 1.1, 3.6e-4),
    MatrixTiling: _Costs(1.6e-7, 0, 4.3e-5, 8e-5, 0.32, 0.02, 1.3, 2.2e-4),  # the units outrun the fetching
}


def catalog(target: Target, half: bool) -> list[Tiling | MatrixTiling]:
    """The tilings that fit `target`; with `half`, those for its matrix unit too."""
    found: list[Tiling | MatrixTiling] = [*_TILINGS]
    if half and (unit := target.matrix_unit):
        for *fragments, slices in _MATRIX_TILINGS:
            rows, columns, depth, own_rows, own_columns = (unit.side * count for count in fragments)
            found.append(MatrixTiling(unit, rows, columns, depth, own_rows, own_columns, slices))
    return [
        tiling
        for tiling in found
        if tiling.workgroup_bytes <= target.max_workgroup_bytes
        and tiling.threads <= target.max_workgroup_threads
    ]


@lru_cache(maxsize=1024)
def ranked(problem: Problem, target: Target, half: bool) -> list[AnyTiling]:
    """The likely fastest first."""
    tiled = [split for tiling in catalog(target, half) for split in _split_forms(tiling, problem, target)]
    tiled.sort(key=lambda tiling: estimate(tiling, problem, target) / (_MIN_GAIN if tiling.splits > 1 else 1))
    return [*_vector_tilings(problem, target), *tiled]


def estimate(tiling: Tiling | MatrixTiling, problem: Problem, target: Target) -> float:
    costs, area = _COSTS[type(tiling)], tiling.rows * tiling.columns
    per_core = math.ceil(_workgroups(tiling, problem) / target.cores)
    steps = math.ceil(problem.depth / (tiling.depth * tiling.splits))
    multiplying = area * (costs.multiply + costs.operand * (1 / tiling.own_rows + 1 / tiling.own_columns))
    step = tiling.depth * (multiplying + costs.fetch * (tiling.rows + tiling.columns))
    busy = per_core * (steps * step + area * tiling.slices * costs.result)
    waiting = steps * costs.step + area * tiling.slices / tiling.threads * costs.own_result
    partials = tiling.splits * problem.batches * problem.rows * problem.columns
    second_kernel = costs.launch + partials * costs.partial / target.cores if tiling.splits > 1 else 0
    return math.hypot(busy, waiting) + second_kernel  # the two overlap, but not wholly


def _workgroups(tiling: AnyTiling, problem: Problem) -> int:
    tiles = math.ceil(problem.rows / tiling.rows) * math.ceil(problem.columns / tiling.columns)
    return problem.batches * tiles * tiling.splits


def _split_forms(
    tiling: Tiling | MatrixTiling, problem: Problem, target: Target
) -> list[Tiling | MatrixTiling]:
    """`tiling` with as few splits as it can have, and with the best larger number if it leaves cores idle."""
    steps = math.ceil(problem.depth / tiling.depth)
    fewest = replace(tiling, splits=math.ceil(steps / _MAX_STEPS))
    if _workgroups(fewest, problem) >= 2 * target.cores:
        return [fewest]
    more = [replace(tiling, splits=splits) for splits in _SPLITS if fewest.splits < splits <= steps // 2]
    return [fewest, *sorted(more, key=lambda split: estimate(split, problem, target))[:1]]


def _vector_tilings(problem: Problem, target: Target) -> list[VectorTiling]:
    """Wider tiles read B in longer runs, so take the widest that still gives each core a workgroup."""
    if problem.rows > _MAX_VECTOR_ROWS:
        return []
    tilings = [VectorTiling(problem.rows, columns) for columns in (32, 16, 8)]
    tilings.sort(key=lambda tiling: -min(_workgroups(tiling, problem), target.cores))
    best = tilings[0]
    # A very long sum for a few results: only splitting it can occupy the cores.
    splits = min(target.cores // _workgroups(best, problem), problem.depth // (8 * best.depth), _SPLITS[-1])
    splits = max(splits, math.ceil(problem.depth / (best.depth * _MAX_STEPS)))
    return [replace(best, splits=splits), *tilings] if splits > 1 else tilings
