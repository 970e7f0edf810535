"""The ways to tile a matrix product. `tiling_choice` says which suits a given one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from tinyinfer.plan import MatrixUnit

_MIN_SUMS_TO_TRANSPOSE = 64  # so many sums leave a thread no registers for four columns of A at once


@dataclass(frozen=True)
class Tiling:
    """A workgroup makes `rows` x `columns` results, going through `depth` of the sum at a time."""

    rows: int
    columns: int
    depth: int
    own_rows: int  # of the results that one thread sums
    own_columns: int
    slices: int = 1  # sets of threads in the workgroup that each take a part of `depth`
    splits: int = 1  # workgroups that each take a part of the whole sum; a second kernel adds the parts
    packed: bool = False  # whether B is a packed weight, whose tile is stored column by column

    @property
    def slice_threads(self) -> int:
        return self.rows // self.own_rows * self.columns // self.own_columns

    @property
    def threads(self) -> int:
        return self.slice_threads * self.slices

    @property
    def transposes_a(self) -> bool:
        """Whether A's tile is stored depth-major, so that a thread holds one column of it at a time."""
        return self.own_rows * self.own_columns >= _MIN_SUMS_TO_TRANSPOSE

    @property
    def a_stride(self) -> int:
        """Quads from one row of A's tile to the next or, if transposed, from four steps of the depth to the
        next four. The padding puts neighbours in different banks of workgroup memory."""
        return self.rows + 2 if self.transposes_a else self.depth // 4 + 1

    @property
    def a_quads(self) -> int:
        return self.a_stride * (self.depth // 4 if self.transposes_a else self.rows)

    @property
    def sums_at_once(self) -> int:
        return min(self.slices, self.own_rows * self.own_columns // 4)

    @property
    def workgroup_bytes(self) -> int:
        """Workgroup memory holds the tiles of A and B, and afterwards the slices' partial sums."""
        if self.packed:
            return 16 * (self.rows + self.columns) * (self.depth // 4 + 1)
        return 16 * max(self.a_quads + self.depth * self.columns // 4, self.threads * self.sums_at_once)

    def __str__(self) -> str:
        return _name(self, f"{self.own_rows}x{self.own_columns} a thread")


@dataclass(frozen=True)
class SubgroupTiling:
    """For matrix units. The same, but a subgroup sums `own_rows` x `own_columns`, in whole fragments."""

    unit: MatrixUnit
    rows: int
    columns: int
    depth: int
    own_rows: int
    own_columns: int

    @property
    def down(self) -> int:
        return self.rows // self.own_rows

    @property
    def across(self) -> int:
        return self.columns // self.own_columns

    # Strides are odd counts of 16 bytes, so that a fragment's rows lie in different banks.
    @property
    def sum_stride(self) -> int:
        return self.own_columns // 4 | 1

    def padded(self, octets: int) -> int:
        """A panel's size, so that a row of B, which spans several panels, lies in consecutive banks."""
        return octets + (self.own_columns // self.unit.lanes - octets) % 8


@dataclass(frozen=True)
class MatrixTiling(SubgroupTiling):
    slices: int = 1
    splits: int = 1
    packed: bool = False

    @property
    def threads(self) -> int:
        return self.down * self.across * self.slices * self.unit.threads

    @property
    def own_depth(self) -> int:
        return self.depth // self.slices

    @property
    def a_stride(self) -> int:
        return self.own_depth // self.unit.lanes | 1

    @property
    def b_stride(self) -> int:
        return self.a_stride if self.packed else self.own_columns // self.unit.lanes | 1

    @property
    def panels(self) -> int:
        return self.slices * max(self.down + self.across, self.down * self.across)

    @property
    def panel_octets(self) -> int:
        """A panel's size in units of 16 bytes."""
        b = (self.own_columns if self.packed else self.own_depth) * self.b_stride
        return self.padded(max(self.own_rows * self.a_stride, b, self.unit.side * self.sum_stride))

    @property
    def workgroup_bytes(self) -> int:
        return 16 * self.panels * self.panel_octets

    def __str__(self) -> str:
        return _name(self, f"{self.own_rows}x{self.own_columns} a matrix unit")


@dataclass(frozen=True)
class VectorTiling:
    """For a few rows, where the time goes in reading B once. Each thread reads its part directly."""

    rows: int
    columns: int
    splits: int = 1
    threads: int = 256

    @property
    def slices(self) -> int:
        return self.threads * 4 // self.columns

    @property
    def depth(self) -> int:
        return 4 * self.slices

    def __str__(self) -> str:
        return f"vector, {self.rows}x{self.columns}" + (f", {self.splits} splits" if self.splits > 1 else "")


AnyTiling: TypeAlias = Tiling | MatrixTiling | VectorTiling


def _name(tiling: Tiling | MatrixTiling, share: str) -> str:
    counts = {"slices": tiling.slices, "splits": tiling.splits}
    extras = (f"{count} {name}" for name, count in counts.items() if count > 1)
    return ", ".join([f"{tiling.rows}x{tiling.columns}x{tiling.depth}", share, *extras])
