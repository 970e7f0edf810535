"""The ways to share out a product with packed weights, the likely fastest first."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from tinyinfer.ir.formats import GROUP
from tinyinfer.kernels.kernel import power_of_two
from tinyinfer.kernels.tiling_choice import Problem, by_estimate, for_unit
from tinyinfer.kernels.tilings import MatrixTiling, Tiling
from tinyinfer.plan import Target

Form: TypeAlias = Literal["integers", "floats", "quads", "halves"]  # of x, as the product reads it

QUADS_IN_A_GROUP: dict[Form, int] = {"integers": 5, "floats": 8, "quads": 8, "halves": 4}  # of 16 bytes each
MAX_VECTOR_ROWS = 16  # past this, tiles in workgroup memory take over
_FEW_LINES_PER_CORE = 16  # of weights. With four to a cluster, so few would leave cores idle
_MANY_LINES_PER_CORE = 256  # staging x in so many workgroups costs more than a kernel that does it once
_MIN_MEMBERS = 4  # with fewer, a workgroup's sums would not fit in 16 KiB
_MANY_GROUPS = 128  # in a line. Staging x then costs enough to be shared by a larger workgroup
_TILINGS = (
    Tiling(rows=128, columns=128, depth=GROUP, own_rows=8, own_columns=8, packed=True),
    Tiling(rows=64, columns=64, depth=GROUP, own_rows=8, own_columns=8, packed=True),
    Tiling(rows=64, columns=32, depth=GROUP, own_rows=4, own_columns=4, packed=True),
    Tiling(rows=32, columns=32, depth=GROUP, own_rows=4, own_columns=4, packed=True),
)
# Rows and columns count fragments, as in `tiling_choice`. The depth counts groups of weights.
_FRAGMENT_TILINGS = (
    Tiling(rows=8, columns=8, depth=1, own_rows=4, own_columns=4),
    Tiling(rows=16, columns=8, depth=1, own_rows=4, own_columns=4),
    Tiling(rows=8, columns=8, depth=2, own_rows=4, own_columns=4, slices=2),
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

    @property
    def lines(self) -> int:
        """The rows of all the weights."""
        return self.columns * self.factors


@dataclass(frozen=True)
class ClusterTiling:
    """A cluster of threads makes `rows` x `own_columns` results, and each member takes some of the groups."""

    form: Form
    rows: int
    own_columns: int
    members: int
    threads: int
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
        return f"{self.form}, {shares}" + ", staged" * self.staged


def cluster_tilings(problem: PackedProblem, form: Form, target: Target) -> list[ClusterTiling]:
    def tiling(rows: int, lines: int, members: int, threads: int, staged: bool = False) -> ClusterTiling:
        # Floats take four times the registers, and FXC takes long over each copy of a decoder.
        lines = lines if form == "integers" and target.unrolls else 2
        own_columns = math.gcd(lines // problem.factors, problem.alignment)
        members = power_of_two(max(problem.groups, _MIN_MEMBERS), members)
        threads = min(threads, target.max_workgroup_threads)
        return ClusterTiling(form, rows, own_columns, members, threads, staged)

    most = MAX_VECTOR_ROWS if target.subgroup > 1 and target.unrolls else MAX_VECTOR_ROWS // 2
    rows, lines_per_core = power_of_two(problem.rows, most), problem.lines / target.cores
    if rows > 1:
        found = [tiling(rows, 4 if rows > 4 else 2, members, 128) for members in (64, 8)]
    else:
        short = tiling(1, lines=2, members=32, threads=256, staged=True)
        lines = 4 if lines_per_core > _FEW_LINES_PER_CORE else 2
        long = tiling(1, lines, members=64, threads=512, staged=True)
        unstaged = tiling(1, lines=4, members=32, threads=128)
        if lines_per_core > _MANY_LINES_PER_CORE:
            found = [unstaged, short, long]
        else:
            found = [long, short, unstaged] if problem.groups > _MANY_GROUPS else [short, long, unstaged]
    room = target.max_workgroup_bytes
    return [each for each in dict.fromkeys(found) if each.workgroup_bytes(problem, target) <= room]


def tilings(problem: PackedProblem, target: Target, half: bool) -> list[Tiling | MatrixTiling]:
    """With `half`, those for matrix units where there are any."""
    found: list[Tiling | MatrixTiling]
    if half and (unit := target.matrix_unit):
        found = [replace(for_unit(unit, each, GROUP * each.depth), packed=True) for each in _FRAGMENT_TILINGS]
    else:  # FXC takes long over a thread with many sums
        found = [each for each in _TILINGS if target.unrolls or each.own_rows <= 4]
    ranked = by_estimate(found, Problem(1, problem.rows, problem.lines, problem.groups * GROUP), target)
    return [each for each in ranked if each.splits == 1 or problem.factors == 1]  # a gate needs whole sums
