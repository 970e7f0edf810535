"""Layers whose weights stay packed, in a file's own quantisation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tinyinfer.ir import build, ops
from tinyinfer.ir.formats import Format
from tinyinfer.ir.graph import Node, apply
from tinyinfer.ir.ops.packed import Gate
from tinyinfer.ir.types import INT32


class Packed(NamedTuple):
    """A weight of [outputs, columns]."""

    format: Format
    columns: int
    words: Node


def from_planes(format: Format, columns: int, planes: Sequence[Node]) -> Packed:
    return Packed(format, columns, apply(ops.Pack(format, columns), *planes))


def from_blocks(format: Format, columns: int, rows: Node) -> Packed:
    """`rows` is uint8 [outputs, bytes], block after block. Floats need not fill their last block."""
    count, size = format.blocks(columns), format.block_bytes
    blocks = build.reshape(
        build.pad_axis(rows, 1, 0, count * size - rows.shape[1]), (rows.shape[0], count, size)
    )
    return from_planes(
        format, columns, [build.slice_axis(blocks, 2, at, length) for _, at, length in format.fields]
    )


def linear(x: Node, *weights: Packed, gate: Gate | None = None) -> Node:
    """See `ops.PackedMatMul`."""
    op = ops.PackedMatMul(tuple(weight.format for weight in weights), gate)
    return apply(op, x, *(weight.words for weight in weights))


def embedding(table: Packed, indices: Node) -> Node:
    return apply(ops.PackedGather(table.format, table.columns), table.words, build.cast(indices, INT32))
