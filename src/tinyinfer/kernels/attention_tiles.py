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
class RegisterTile:
    """A *cluster* of threads in one subgroup keeps four queries and their results in its registers."""

    members: int
    spacing: int  # in lanes, from one member to the next
    depth_quads: int  # that a member has of a query
    value_quads: int
    keys: int  # in a block
    queries: int = 64
    splits: int = 1

    @property
    def threads(self) -> int:
        return self.queries // 4 * self.members

    @property
    def workgroup_bytes(self) -> int:
        return 16 * self.keys * self.members * (self.depth_quads + self.value_quads)

    def __str__(self) -> str:
        return f"in registers, {self.queries} queries x {self.keys} keys{_split(self)}"


@dataclass(frozen=True)
class MatrixTile:
    """For matrix units. Strides are odd counts of 16 bytes, so a fragment's rows lie in different banks."""

    unit: MatrixUnit
    bands: int  # of queries, each one fragment high
    across: int  # subgroups that share a band
    own_keys: int  # that each of those scores in a block
    depth: int  # of a query or key, in whole fragments
    own_width: int  # the columns of the result that each sums
    splits: int = 1

    @staticmethod
    def of(unit: MatrixUnit, bands: int, across: int, runs: int, depth: int, width: int) -> MatrixTile:
        """A subgroup scores `runs` times the fewest keys that give each thread 16 bytes of weights."""
        run, grain = math.lcm(unit.side, unit.lanes * unit.threads // unit.side), _column_grain(unit)
        own_width = grain * math.ceil(width / (across * grain))
        return MatrixTile(unit, bands, across, runs * run, depth + -depth % unit.side, own_width)

    @property
    def threads(self) -> int:
        return self.bands * self.across * self.unit.threads

    @property
    def queries(self) -> int:
        return self.bands * self.unit.side

    @property
    def keys(self) -> int:
        return self.across * self.own_keys

    @property
    def width(self) -> int:
        return self.across * self.own_width

    @property
    def key_stride(self) -> int:
        return self.depth // self.unit.lanes | 1

    @property
    def value_stride(self) -> int:
        return self.own_width // self.unit.lanes | 1

    @property
    def value_panel_size(self) -> int:
        """Padded so that a value, which spans several of these, lies in consecutive banks."""
        size = self.keys * self.value_stride
        return size + (self.own_width // self.unit.lanes - size) % 8

    @property
    def query_parts(self) -> int:
        """How many times 16 bytes of each query pass through one subgroup's panel."""
        return math.ceil(self.depth / self.unit.side / self.across) * self.unit.side // self.unit.lanes

    @property
    def panel_stride(self) -> int:
        """A row holds part of a query, and then by turns its scores, its weights and its result."""
        return max(self.query_parts, self.own_keys // 4) | 1

    @property
    def piece(self) -> int:
        """The columns of a subgroup's sums that pass through its panel at once."""
        grain = _column_grain(self.unit)
        return max(n for n in range(grain, 4 * self.panel_stride + 1, grain) if self.own_width % n == 0)

    @property
    def workgroup_bytes(self) -> int:
        for_each = self.value_panel_size + self.queries * self.panel_stride
        return 16 * (self.keys * self.key_stride + self.across * for_each + 1)

    def __str__(self) -> str:
        shape = f"{self.queries} queries x {self.keys} keys, {self.threads} threads"
        return f"matrix units, {shape}{_split(self)}"


def _column_grain(unit: MatrixUnit) -> int:
    """The fewest columns that are whole fragments, and whole quads for each of a subgroup's threads."""
    return math.lcm(unit.side, 4 * unit.threads // unit.side)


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


AnyTile: TypeAlias = Tile | RegisterTile | MatrixTile | VectorTile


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
