"""Softmax and the norms: a cluster of threads reads a row once, agrees on its statistics, and writes it."""

from __future__ import annotations

from dataclasses import dataclass

from tinyinfer.ir import ops
from tinyinfer.ir.dims import element_count, expr_of, exprs_of
from tinyinfer.ir.expr import Integer, ceil_div, unravel
from tinyinfer.ir.graph import Node
from tinyinfer.ir.types import FLOAT32
from tinyinfer.kernels.body import Index
from tinyinfer.kernels.kernel import Choose, Group, Kernel, chosen, power_of_two, typical
from tinyinfer.kernels.scalars import literal
from tinyinfer.kernels.shader import Axis, Shader
from tinyinfer.plan import Target

_MAX_HELD = 16  # quads that one thread keeps in registers
_MIN_THREADS, _MAX_THREADS = 128, 256
# With few rows the time goes in waiting for memory, so each thread takes one quad. From this many on it goes
# in exchanging statistics, so a row gets fewer threads, which take more quads each.
_MANY_ROWS_PER_CORE = 8
_QUADS_PER_THREAD_OF_MANY_ROWS = 4


@dataclass(frozen=True)
class Cluster:
    members: int  # threads for each row
    held: int  # quads that each keeps; 0 if the row is too long or of unknown length, and is read again

    @property
    def threads(self) -> int:
        return max(self.members, _MIN_THREADS)

    def __str__(self) -> str:
        manner = f"holding {4 * self.held} each" if self.held else "streamed"
        return f"clusters of {self.members}, {manner}"


def variants(anchor: Node, target: Target) -> list[Cluster]:
    length = anchor.shape[-1]
    quads, rows = -(-typical(length) // 4), typical(element_count(anchor.shape[:-1]))
    share = 1 if rows < _MANY_ROWS_PER_CORE * target.cores else _QUADS_PER_THREAD_OF_MANY_ROWS
    best = power_of_two(-(-quads // share), _MAX_THREADS)
    clusters = []
    for nearby in (best, best // 2, best // 4, best * 2, best * 4):
        members = min(max(nearby, 1), _MAX_THREADS)
        held = -(-quads // members)
        clusters.append(Cluster(members, held if isinstance(length, int) and held <= _MAX_HELD else 0))
    return list(dict.fromkeys([*clusters, Cluster(best, 0)]))


def generate(group: Group, anchor: Node, target: Target, choose: Choose) -> Kernel:
    cluster = chosen(group, variants(anchor, target), choose)
    *outer, length = exprs_of(anchor.shape)
    rows, rows_at_once = expr_of(element_count(anchor.shape[:-1])), cluster.threads // cluster.members
    axes = [Axis("row", rows, rows_at_once), Axis("quad", length, 4 * cluster.members * max(cluster.held, 1))]

    def locate(row: Integer, column: Integer) -> Index:
        return (*unravel(row, outer), column)

    shader = Shader(group)
    shader.loader("load", anchor.inputs[0], axes, locate)
    shader.epilogue(axes, locate)
    if isinstance(anchor.op, ops.Softmax):
        name, epsilon = "log_softmax" if anchor.op.log else "softmax", ""
    else:
        assert isinstance(anchor.op, ops.Normalize)
        name = "layer_norm" if anchor.op.centered else "rms_norm"
        epsilon = literal(anchor.op.epsilon, FLOAT32)
    workgroups, flops = ceil_div(rows, rows_at_once), 5 * rows * length
    return shader.kernel(
        "rows",
        name,
        cluster,
        cluster.threads,
        workgroups,
        flops,
        function=name,
        length=length,
        epsilon=epsilon,
        subgroup=target.subgroup,
    )
