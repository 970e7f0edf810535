"""The tilings on offer for a matrix product, ranked by their `estimates`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeVar

from tinyinfer.kernels.estimates import Costs, Load, fits, microseconds
from tinyinfer.kernels.tilings import AnyTiling, MatrixTiling, Tiling, VectorTiling
from tinyinfer.plan import MatrixUnit, Target

T = TypeVar("T", bound=Tiling | MatrixTiling)

_TILINGS = (
    Tiling(rows=128, columns=64, depth=16, own_rows=8, own_columns=8),
    Tiling(rows=64, columns=64, depth=16, own_rows=8, own_columns=8),
    Tiling(rows=128, columns=32, depth=16, own_rows=8, own_columns=8),
    Tiling(rows=64, columns=32, depth=32, own_rows=8, own_columns=4, slices=2),
    Tiling(rows=32, columns=64, depth=32, own_rows=8, own_columns=4, slices=4),
    Tiling(rows=32, columns=64, depth=16, own_rows=4, own_columns=4),
    Tiling(rows=32, columns=32, depth=32, own_rows=8, own_columns=4, slices=4),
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
    Tiling(rows=4, columns=2, depth=2, own_rows=2, own_columns=2),
    Tiling(rows=2, columns=2, depth=2, own_rows=1, own_columns=1),
    Tiling(rows=2, columns=4, depth=8, own_rows=2, own_columns=2, slices=4),
    Tiling(rows=1, columns=2, depth=8, own_rows=1, own_columns=2, slices=4),
    Tiling(rows=2, columns=2, depth=16, own_rows=2, own_columns=2, slices=8),
    Tiling(rows=1, columns=1, depth=16, own_rows=1, own_columns=1, slices=8),
)
_MAX_VECTOR_ROWS = 4  # with so few rows a product is bound by reading B, and staging tiles gains nothing
_VECTOR_COLUMNS = (32, 16, 8)
_MIN_VECTOR_STEPS = 8  # in each split of a vector tiling; fewer would not repay the second kernel
_SPLITS = (1, 2, 3, 4, 6, 8)
_MIN_SPLIT_STEPS = 2  # a workgroup fetches one step's tiles while it multiplies those of the step before
_BUSY_WORKGROUPS_PER_CORE = 6  # with so many, the last wave's idle cores cost less than a split
_MAX_STEPS = 1 << 15  # Mesa's software driver ends a loop after 65,535 turns
_MAX_SPLIT_TIME_RATIO = 0.95  # to an unsplit tiling's estimate, since a split also takes a buffer


@dataclass(frozen=True)
class Problem:
    batches: int
    rows: int
    columns: int
    depth: int


_REGISTER_COSTS = Costs(
    multiply_add_us=2.7e-6,
    operand_read_us=7.6e-6,
    fetch_us=3.4e-5,
    store_us=3e-6,
    step_latency_us=0.17,
    store_latency_us=0.054,
    crowding=4,
)
_MATRIX_COSTS = Costs(
    multiply_add_us=4.2e-7,
    operand_read_us=0,  # matrix units are limited by the fetches, which hide these reads
    fetch_us=3.4e-5,
    store_us=3.7e-5,
    step_latency_us=0.26,
    store_latency_us=0.017,
)
_LAUNCH_US = 2.1  # dispatching the kernel that adds the splits
_PARTIAL_SUM_US = 2.7e-4  # of one core's memory bandwidth: storing one sum of a split, and reading it again
_FETCHES_PER_PACKED_WEIGHT = 2  # decoding it takes as long again, so a tall tile gains more


def catalog(target: Target, half: bool) -> list[Tiling | MatrixTiling]:
    """The tilings that fit `target`, with those for its matrix unit if that may be used."""
    found: list[Tiling | MatrixTiling] = [*_TILINGS]
    if unit := target.unit_for(half):
        found += [for_unit(unit, each, unit.side * each.depth) for each in _FRAGMENT_TILINGS]
    return [tiling for tiling in found if fits(tiling, target)]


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
    forms = [split for t in tilings if fits(t, target) for split in _split_forms(t, problem, target)]
    forms.sort(key=lambda t: estimate(t, problem, target) / (_MAX_SPLIT_TIME_RATIO if t.splits > 1 else 1))
    return forms


def estimate(tiling: Tiling | MatrixTiling, problem: Problem, target: Target) -> float:
    """The kernel's time in microseconds."""
    # A float32 unit multiplies no faster than plain code does. It gains by reading fewer operands.
    is_fast = isinstance(tiling, MatrixTiling) and tiling.unit.bits == 16
    multiplying = microseconds(_load(tiling, problem), _MATRIX_COSTS if is_fast else _REGISTER_COSTS, target)
    if tiling.splits == 1:
        return multiplying
    partials = tiling.splits * problem.batches * problem.rows * problem.columns
    adding = partials * _PARTIAL_SUM_US / target.cores
    return multiplying + _LAUNCH_US * target.dispatch_cost + adding * target.memory_cost


def _load(tiling: Tiling | MatrixTiling, problem: Problem) -> Load:
    multiply_adds = tiling.rows * tiling.columns * tiling.depth
    fetches_of_b = _FETCHES_PER_PACKED_WEIGHT if tiling.packed else 1
    return Load(
        workgroups=_workgroups(tiling, problem),
        threads=tiling.threads,
        workgroup_bytes=tiling.workgroup_bytes,
        steps=math.ceil(problem.depth / (tiling.depth * tiling.splits)),
        multiply_adds=multiply_adds,
        operand_reads=multiply_adds * (1 / tiling.own_rows + 1 / tiling.own_columns),
        fetches=tiling.depth * (tiling.rows + fetches_of_b * tiling.columns),
        sums=tiling.rows * tiling.columns * tiling.slices,
    )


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
