"""The ways to share out a product with packed weights, the likely fastest first."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from tinyinfer.ir.formats import GROUP
from tinyinfer.kernels.kernel import BUSY_THREADS_PER_CORE, power_of_two
from tinyinfer.kernels.tiling_choice import Problem, by_estimate
from tinyinfer.kernels.tilings import MatrixTiling, Tiling
from tinyinfer.plan import Target

Form: TypeAlias = Literal["integers", "floats", "quads", "halves"]  # of x, as the product reads it

QUADS_IN_A_GROUP: dict[Form, int] = {"integers": 5, "floats": 8, "quads": 8, "halves": 4}  # of 16 bytes each
MAX_VECTOR_ROWS = 16  # past this, tiles in workgroup memory take over
# With more lines of weights, a cluster takes four, so that it reads x a quarter as often.
_MANY_LINES_PER_CORE = 64
_MANY_GROUPS = 128  # in a line. Staging x then costs enough to be shared by a larger workgroup
_TILINGS = (
    Tiling(rows=128, columns=128, depth=GROUP, own_rows=8, own_columns=8, packed=True),
    Tiling(rows=128, columns=64, depth=GROUP, own_rows=8, own_columns=8, packed=True),
    Tiling(rows=64, columns=64, depth=GROUP, own_rows=8, own_columns=8, packed=True),
    Tiling(rows=64, columns=64, depth=GROUP, own_rows=8, own_columns=4, packed=True),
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
    def tiling(rows: int, lines: int, members: int, threads: int, held: int = 1) -> ClusterTiling:
        own_columns = math.gcd(max(lines // problem.factors, 1), problem.alignment)
        members = power_of_two(problem.groups, members)
        # Floats take four times the registers, and FXC takes long over each copy of a decoder.
        held = min(held, math.ceil(problem.groups / members)) if form == "integers" and target.unrolls else 1
        return ClusterTiling(
            form, rows, own_columns, members, min(threads, target.max_workgroup_threads), held
        )

    if problem.rows == 1:
        plain = [tiling(1, *shape) for shape in _shapes_for_one_row(problem, target)]
        found = [*(replace(each, staged=True) for each in plain), plain[0]]
    else:
        shuffles = min(target.subgroup, problem.groups) > 1  # if not, all sums go through workgroup memory
        most = MAX_VECTOR_ROWS if shuffles and target.unrolls else MAX_VECTOR_ROWS // 2
        rows = power_of_two(problem.rows, most)
        lines = 4 if form == "integers" and rows > 4 and target.unrolls else 2
        found = [tiling(rows, lines, each, 128) for each in (64, 8)]
    return [
        x for x in dict.fromkeys(found) if x.workgroup_bytes(problem, target) <= target.max_workgroup_bytes
    ]


def _shapes_for_one_row(problem: PackedProblem, target: Target) -> list[tuple[int, int, int, int]]:
    """A cluster's lines of weights and its members, a workgroup's threads, and the groups that each holds."""
    for_many_lines, for_long_lines = (4, 32, 128, 1), (1, 32, 512, 2)
    fills_the_cores = 32 * problem.lines > BUSY_THREADS_PER_CORE * target.cores
    plain = (1, 16 if fills_the_cores else 32, 256, 2)
    if problem.lines > _MANY_LINES_PER_CORE * target.cores:
        return [for_many_lines, plain, for_long_lines]
    if problem.groups > _MANY_GROUPS:
        return [for_long_lines, plain, for_many_lines]
    return [plain, for_many_lines, for_long_lines]


def tilings(problem: PackedProblem, target: Target, half: bool) -> list[Tiling | MatrixTiling]:
    """With `half`, those for matrix units where there are any."""
    found: list[Tiling | MatrixTiling] = [*_TILINGS[0 if target.unrolls else -2 :]]
    if half and (unit := target.matrix_unit):
        found = []
        for each in _FRAGMENT_TILINGS:
            rows, columns, *own = (
                unit.side * n for n in (each.rows, each.columns, each.own_rows, each.own_columns)
            )
            found.append(
                MatrixTiling(
                    unit, rows, columns, GROUP * each.depth, own[0], own[1], each.slices, packed=True
                )
            )
    plain = Problem(1, problem.rows, problem.lines, problem.groups * GROUP)
    return [
        tiling for tiling in by_estimate(found, plain, target) if tiling.splits == 1 or problem.factors == 1
    ]
