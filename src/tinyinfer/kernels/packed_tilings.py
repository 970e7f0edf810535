"""The ways to share out a product with packed weights, the likely fastest first."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from tinyinfer.ir.formats import GROUP
from tinyinfer.kernels.kernel import power_of_two
from tinyinfer.kernels.tiling_choice import Problem, by_estimate
from tinyinfer.kernels.tilings import MatrixTiling, Tiling
from tinyinfer.plan import Target

Form: TypeAlias = Literal["bytes", "floats", "halves"]  # of x, as the product reads it

QUADS_IN_A_GROUP: dict[Form, int] = {"bytes": 3, "floats": 8, "halves": 4}  # of 16 bytes each
MAX_VECTOR_ROWS = 16  # past this, matrix units take over where there are any
# Rows and columns count fragments, as in `tiling_choice`. The depth counts groups of weights.
_FRAGMENT_TILINGS = (
    Tiling(rows=8, columns=8, depth=2, own_rows=4, own_columns=4),
    Tiling(rows=8, columns=8, depth=1, own_rows=4, own_columns=4),
    Tiling(rows=16, columns=8, depth=1, own_rows=4, own_columns=4),
    Tiling(rows=16, columns=4, depth=1, own_rows=4, own_columns=4),
    Tiling(rows=8, columns=8, depth=2, own_rows=4, own_columns=4, slices=2),
    Tiling(rows=8, columns=4, depth=2, own_rows=4, own_columns=2),
    Tiling(rows=8, columns=4, depth=2, own_rows=4, own_columns=4, slices=2),
    Tiling(rows=4, columns=4, depth=2, own_rows=2, own_columns=2),
    Tiling(rows=4, columns=4, depth=4, own_rows=2, own_columns=2, slices=2),
    Tiling(rows=2, columns=4, depth=4, own_rows=2, own_columns=2, slices=4),
)


@dataclass(frozen=True)
class PackedProblem:
    rows: int
    columns: int  # of the result
    groups: int  # in a row of the weights
    factors: int  # rows of the weights that make one column: 2 with a gate
    alignment: int  # where one weight ends and the next begins, the column is a multiple of this


@dataclass(frozen=True)
class ClusterTiling:
    """A cluster of threads makes `rows` x `own_columns` results, and each member takes some of the groups."""

    form: Form
    rows: int
    own_columns: int
    members: int
    threads: int
    held: int = 1  # groups of each column that a member fetches at once
    staged: bool = False  # whether each workgroup prepares x for itself, and not a kernel before it

    @property
    def clusters(self) -> int:
        return self.threads // self.members

    @property
    def columns(self) -> int:
        return self.clusters * self.own_columns

    def workgroup_bytes(self, problem: PackedProblem, target: Target) -> int:
        sums = self.rows * self.own_columns * problem.factors
        partials = 4 * sums * self.threads // min(self.members, target.subgroup)
        x = 16 * QUADS_IN_A_GROUP[self.form] * problem.groups + 8 * self.threads
        return partials + x * self.staged

    def __str__(self) -> str:
        shares = f"{self.rows}x{self.own_columns} for {self.members} of {self.threads} threads"
        return f"{self.form}, {shares}, holding {self.held}" + ", staged" * self.staged


def cluster_tilings(problem: PackedProblem, form: Form, target: Target) -> list[ClusterTiling]:
    found = _for_one_row(problem, form, target) if problem.rows == 1 else _for_rows(problem, form, target)
    smallest = ClusterTiling(form, min(found[0].rows, 8), 1, min(found[0].members, 32), 64)
    return [
        tiling
        for tiling in dict.fromkeys([*found, smallest])
        if tiling.workgroup_bytes(problem, target) <= target.max_workgroup_bytes
        and problem.alignment % tiling.own_columns == 0
    ]


def _for_one_row(problem: PackedProblem, form: Form, target: Target) -> list[ClusterTiling]:
    found = []
    for members in (32, 64, 128):
        members = power_of_two(problem.groups, members)
        for lines in (2, 4):
            held = min(math.ceil(problem.groups / members), 2) if form == "bytes" else 1
            found.append(ClusterTiling(form, 1, lines // problem.factors, members, 256, held, staged=True))
    return [*found, *(replace(tiling, staged=False) for tiling in found[:2])]


def _for_rows(problem: PackedProblem, form: Form, target: Target) -> list[ClusterTiling]:
    rows = power_of_two(problem.rows, MAX_VECTOR_ROWS if target.subgroup > 1 else 8)
    lines = 4 if form == "bytes" else 2
    return [
        ClusterTiling(form, rows, lines // problem.factors, power_of_two(problem.groups, members), threads)
        for members, threads in ((32, 128), (8, 128), (32, 64), (8, 64))
    ]


def matrix_tilings(problem: PackedProblem, target: Target) -> list[MatrixTiling]:
    if not (unit := target.matrix_unit):
        return []
    found = []
    for each in _FRAGMENT_TILINGS:
        rows, columns, *own = (
            unit.side * n for n in (each.rows, each.columns, each.own_rows, each.own_columns)
        )
        tiling = MatrixTiling(
            unit, rows, columns, GROUP * each.depth, own[0], own[1], each.slices, packed=True
        )
        found.append(tiling)
    plain = Problem(1, problem.rows, problem.columns * problem.factors, problem.groups * GROUP)
    return [
        tiling for tiling in by_estimate(found, plain, target) if tiling.splits == 1 or problem.factors == 1
    ]
