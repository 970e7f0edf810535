"""Plans that measure samples against each row of a table, and that pick the nearest rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from tinyinfer.ir.types import FLOAT32, DType
from tinyinfer.kernels.kernel import BUSY_THREADS_PER_CORE, power_of_two
from tinyinfer.kernels.library import render
from tinyinfer.kernels.selection import MAX_SPAN, THREADS, Selection
from tinyinfer.plan import Buffer, Dispatch, Plan, Port, Role, Target

VECTOR_BYTES = 16  # what a thread loads at once; rows are padded with zeros to whole vectors
ENTRY_WORDS = 4  # of a nearest row: its distance's low and high words, its index, and a spare
SAMPLE_BLOCK = 8  # the most samples that a thread measures a row against, once it has loaded the row

# One sample is bound by memory bandwidth, which is best when 32 threads read 512 bytes in a row. Several are
# bound by arithmetic, to which each further thread of a cluster adds a partial sum.
# To refit these, run `python -m benchmarks.distance`.
_MEMBERS_FOR_ONE_SAMPLE, _MEMBERS_FOR_SAMPLES = 32, 8
_ROWS_FOR_ONE_SAMPLE, _ROWS_FOR_SAMPLES = 2, 4  # of a cluster; each load of a sample serves them all
_MAX_VECTORS_PER_THREAD = 64  # a longer row gets more threads
_MERGE_WAYS = 4  # lists that one pass merges; a thread searches each of them
_UINT32, _UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)

# WGSL has no 64-bit integers, so the cheapest arithmetic that is exact for the values at hand is used:
# "narrow" if whole sums fit in 32 bits, "carried" if single squares do, and else "wide".
Sums: TypeAlias = Literal["float", "narrow", "carried", "wide"]


@dataclass(frozen=True)
class TableShape:
    dtype: DType
    length: int
    parts: tuple[int, ...]  # the rows in each buffer; those are the plans' weights "0", "1" and so on

    @property
    def vectors(self) -> int:
        return vectors_in(self.length, self.dtype)

    @property
    def distance_type(self) -> DType:
        return FLOAT32 if self.dtype == FLOAT32 else _UINT64


class Scan(NamedTuple):
    """A cluster of threads reads a few rows side by side, and measures a block of samples against each."""

    members: int
    rows: int
    samples: int

    def __str__(self) -> str:
        return f"{self.members} threads on {self.rows} rows x {self.samples} samples"


def vectors_in(length: int, dtype: DType) -> int:
    return -(-length * dtype.itemsize // VECTOR_BYTES)


def scan_for(table: TableShape, samples: int, target: Target) -> Scan:
    rows = _ROWS_FOR_SAMPLES if samples > 1 else _ROWS_FOR_ONE_SAMPLE
    usual = _MEMBERS_FOR_SAMPLES if samples > 1 else _MEMBERS_FOR_ONE_SAMPLE
    to_fill_device = BUSY_THREADS_PER_CORE * target.cores * rows // max(table.parts)
    members = min(max(usual, table.vectors // _MAX_VECTORS_PER_THREAD, to_fill_device), table.vectors)
    return Scan(power_of_two(members, THREADS), rows, power_of_two(samples, SAMPLE_BLOCK))


def distances_plan(table: TableShape, samples: int, sums: Sums, scan: Scan) -> Plan:
    """Its outputs are [samples, rows], one for each part of the table."""
    builder, outputs = _Builder(table, samples, sums, scan), {}
    for part, rows in enumerate(table.parts):
        distances = builder.buffer("output", samples * rows * table.distance_type.itemsize)
        builder.scan(part, distances)
        outputs[str(part)] = Port(distances, table.distance_type, (samples, rows))
    return builder.plan(outputs)


def nearest_plan(table: TableShape, samples: int, sums: Sums, scan: Scan, k: int) -> Plan:
    """Its output is [samples, k, ENTRY_WORDS]. Each tile of rows gives a sorted list; those are merged."""
    builder = _Builder(table, samples, sums, scan)
    tiles = [-(-rows // MAX_SPAN) for rows in table.parts]
    count, width = sum(tiles), min(k, MAX_SPAN)
    distances = builder.buffer("scratch", samples * max(table.parts) * table.distance_type.itemsize)
    lists = builder.lists(count, width)
    selection = Selection(MAX_SPAN, power_of_two(k, MAX_SPAN))
    source = _source("nearest", stage="select", variant=selection, key_words=1 if sums == "float" else 2)
    firsts = zip(accumulate(table.parts, initial=0), accumulate(tiles, initial=0), strict=True)
    for (part, rows), (first_row, first_list) in zip(enumerate(table.parts), firsts, strict=False):
        builder.scan(part, distances)
        sizes = (rows, tiles[part], first_row, first_list, count, width)
        builder.dispatch("nearest_select", source, (lists, distances), samples * tiles[part], sizes)

    source = _source("nearest", stage="merge")
    while count > 1:
        ways = min(count, _MERGE_WAYS)
        merged_count, merged_width = -(-count // ways), min(k, ways * width)
        merged = builder.lists(merged_count, merged_width)
        workgroups = -(-samples * merged_count * ways * width // THREADS)
        sizes_now = (samples, count, width, ways, merged_count, merged_width)
        builder.dispatch("nearest_merge", source, (merged, lists), workgroups, sizes_now)
        lists, count, width = merged, merged_count, merged_width
    return builder.plan({"entries": Port(lists, _UINT32, (samples, k, ENTRY_WORDS))})


class _Builder:
    def __init__(self, table: TableShape, samples: int, sums: Sums, scan: Scan) -> None:
        self._table, self._samples, self._sums, self._scan = table, samples, sums, scan
        self._buffers: list[tuple[Role, str, int]] = []
        self._dispatches: list[Dispatch] = []
        self._input = self.buffer("input", samples * table.vectors * VECTOR_BYTES)

    def buffer(self, role: Role, size: int, name: str = "") -> int:
        self._buffers.append((role, name, size))
        return len(self._buffers) - 1

    def lists(self, count: int, width: int) -> int:
        size = self._samples * count * width * 4 * ENTRY_WORDS
        return self.buffer("scratch" if count > 1 else "output", size)

    def scan(self, part: int, distances: int) -> None:
        table, scan, rows = self._table, self._scan, self._table.parts[part]
        source = _source(
            "distance",
            scan=scan,
            sums=self._sums,
            vectors=table.vectors,
            bits=8 * table.dtype.itemsize,
            signed=table.dtype.kind == "i",
        )
        weight = self.buffer("weight", rows * table.vectors * VECTOR_BYTES, str(part))
        self.dispatch(
            "distance",
            source,
            (distances, weight, self._input),
            workgroups=-(-rows * scan.members // (scan.rows * THREADS)) * -(-self._samples // scan.samples),
            sizes=(rows, self._samples),
            variant=f"{scan}, {self._sums} sums",
            flops=3 * self._samples * rows * table.length,
        )

    def dispatch(
        self,
        kernel: str,
        source: str,
        buffers: tuple[int, ...],
        workgroups: int,
        sizes: tuple[int, ...],
        variant: str = "",
        flops: int = 0,
    ) -> None:
        self._dispatches.append(
            Dispatch(
                kernel=kernel,
                variant=variant,
                site="",
                threads=THREADS,
                source=source,
                buffers=buffers,
                uniforms=(workgroups, *sizes),
                workgroups=workgroups,
                nodes=(),
                flops=flops,
                bytes=sum(self._buffers[number][2] for number in buffers),
            )
        )

    def plan(self, outputs: dict[str, Port]) -> Plan:
        table = self._table
        shape = (self._samples, table.vectors * VECTOR_BYTES // table.dtype.itemsize)
        buffers = tuple(Buffer(role, name, (size,)) for role, name, size in self._buffers)
        inputs = {"samples": Port(self._input, table.dtype, shape)}
        return Plan(inputs, outputs, buffers, tuple(self._dispatches))


@lru_cache(maxsize=64)
def _source(template: str, **values: Any) -> str:
    return render(template, threads=THREADS, size=str, **values)
