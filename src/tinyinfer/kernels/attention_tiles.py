"""The variants of attention's kernels. `attention_choice` says which suits a given problem."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TypeAlias

from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, Shape, exprs_of, is_one
from tinyinfer.ir.expr import Integer, unravel
from tinyinfer.ir.graph import Node
from tinyinfer.kernels.body import Index
from tinyinfer.plan import MatrixUnit


@dataclass(frozen=True)
class Tile:
    """A *cluster* of threads shares four queries. Each member scores some of a block's keys, and then sums
    some of the result's columns."""

    clusters: int
    members: int
    keys: int  # in a block
    depth_quads: int  # of a query or key
    value_quads: int
    unrolls: bool = True
    splits: int = 1  # workgroups that share the keys

    # The loops are unrolled this far. Further is no faster, and takes longer to compile.
    @property
    def depth_run(self) -> int:
        return math.gcd(self.depth_quads, 4 if self.unrolls else 1)

    @property
    def key_run(self) -> int:
        return math.gcd(self.keys, 8 if self.unrolls else 2)

    @property
    def threads(self) -> int:
        return self.clusters * self.members

    @property
    def queries(self) -> int:
        return 4 * self.clusters

    @property
    def key_stride(self) -> int:
        return self.depth_quads | 1  # odd, so that a cluster's keys lie in different banks

    @property
    def quads_per_member(self) -> int:
        return -(-self.value_quads // self.members)

    @property
    def block_quads(self) -> int:
        """Keys and values take turns in one array."""
        return self.keys * max(self.key_stride, self.quads_per_member * self.members)

    @property
    def workgroup_bytes(self) -> int:
        return 16 * (self.clusters * (4 * self.depth_quads + self.keys + 1) + self.block_quads + self.threads)

    def __str__(self) -> str:
        return f"{4 * self.clusters} queries x {self.keys} keys, {self.threads} threads{_split(self)}"


@dataclass(frozen=True)
class MatrixTile:
    """For matrix units. Strides are odd, so that a fragment's rows lie in different banks."""

    unit: MatrixUnit
    subgroups: int
    keys: int  # in a block
    depth: int  # of a query or key, in whole fragments
    width: int  # of a value, likewise
    splits: int = 1
    pieces: int = 1  # in which a result passes through the panel; 2 leave room for more queries

    @property
    def threads(self) -> int:
        return self.subgroups * self.unit.threads

    @property
    def queries(self) -> int:
        return self.subgroups * self.unit.side

    @property
    def key_stride(self) -> int:
        return self.depth // 8 | 1

    @property
    def value_stride(self) -> int:
        return self.width // 8 | 1

    @property
    def panel_stride(self) -> int:
        """A row holds a query, and then by turns its scores, its weights and its result."""
        return max(self.depth // 8, self.keys // 4, self.width // self.pieces // 4) | 1

    @property
    def workgroup_bytes(self) -> int:
        return 16 * (self.keys * (self.key_stride + self.value_stride) + self.queries * self.panel_stride + 1)

    @property
    def shares_evenly(self) -> bool:
        """Whether the threads of one query can each take whole quads of values."""
        members, left_over = divmod(self.unit.threads, self.unit.side)
        return not left_over and self.width % (self.pieces * math.lcm(4 * members, self.unit.side)) == 0

    def __str__(self) -> str:
        return f"matrix units, {self.queries} queries x {self.keys} keys{_split(self)}"


@dataclass(frozen=True)
class VectorTile:
    """For a few queries. A *cluster* of threads takes runs of four keys, and each member an octet of each."""

    threads: int
    queries: int
    members: int
    subgroup: int  # see `Target`
    splits: int = 1

    @property
    def clusters(self) -> int:
        return self.threads // self.members

    @property
    def keys(self) -> int:
        return 4 * self.clusters

    @property
    def near_members(self) -> int:
        """How many of a cluster's are sure to be in one subgroup."""
        return min(self.members, self.subgroup)

    @property
    def near_clusters(self) -> int:
        return max(min(self.subgroup, self.threads) // self.members, 1)

    @property
    def exchange_quads(self) -> int:
        scores = self.threads if self.near_members < self.members else 0
        return self.queries * max(scores, self.clusters // self.near_clusters * (2 * self.members + 1))

    @property
    def workgroup_bytes(self) -> int:
        return 16 * (2 * self.members * self.queries + self.exchange_quads)

    def __str__(self) -> str:
        return f"vector, {self.queries} queries x {self.keys} keys, {self.threads} threads{_split(self)}"


AnyTile: TypeAlias = Tile | MatrixTile | VectorTile


def _split(tile: AnyTile) -> str:
    return f", split {tile.splits}" if tile.splits > 1 else ""


@dataclass(frozen=True)
class Rows:
    """The queries as the kernel sees them. Heads that share keys and values count as one, and take turns in
    its rows. A tile then reads those once for all of them, and is filled even by a single position."""

    heads: Shape
    count: Dim
    sharing: int  # heads, and so rows at each position

    @staticmethod
    def of(anchor: Node) -> Rows:
        assert isinstance(anchor.op, ops.Attention)
        heads, queries = anchor.shape[:-2], anchor.shape[-2]
        extras = anchor.op.extras_among(anchor.inputs)
        shared = [*anchor.inputs[1:3], *(extras[name] for name in ("starts", "lengths") if name in extras)]
        if heads and isinstance(heads[-1], int) and all(x.rank < 3 or is_one(x.shape[-3]) for x in shared):
            return Rows((*heads[:-1], 1), queries * heads[-1], heads[-1])
        return Rows(heads, queries, 1)

    def of_key(self, head: Integer, row: Integer, column: Integer) -> Index:
        return (*unravel(head, exprs_of(self.heads)), row, column)

    def of_query(self, head: Integer, row: Integer, column: Integer) -> Index:
        if self.sharing == 1:
            return self.of_key(head, row, column)
        return (*unravel(head, exprs_of(self.heads[:-1])), row % self.sharing, row // self.sharing, column)
