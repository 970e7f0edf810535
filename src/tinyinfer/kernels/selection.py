"""TopK as a selection: workgroups keep the best of each segment of a row, until one segment is left."""

from __future__ import annotations

from dataclasses import dataclass

from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, ceil_div, element_count, expr_of
from tinyinfer.ir.graph import Node, placeholder
from tinyinfer.ir.types import INT32
from tinyinfer.kernels import scalars
from tinyinfer.kernels.kernel import Group, Kernel
from tinyinfer.kernels.shader import Shader

THREADS = 256
MAX_SPAN = 1024  # entries of 12 bytes, within the 16 KiB of workgroup memory that WebGPU promises


@dataclass(frozen=True)
class Selection:
    """The parameters of `selection.wgsl`, which are powers of two."""

    span: int  # entries in a segment
    kept: int  # how many of them come out in order

    @property
    def slots(self) -> int:
        """Entries in a workgroup. Short rows share one, so that each thread has a pair to compare."""
        return max(self.span, 2 * THREADS)

    def __str__(self) -> str:
        return f"best {self.kept} of {self.span}"


def generate(group: Group, anchor: Node) -> list[Kernel]:
    *outer, count = anchor.shape
    candidates, kept = anchor.inputs[0].shape[-1], _capacity(count)
    assert kept <= MAX_SPAN // 2, "a pass must shorten the row"
    width = count if isinstance(count, int) else kept
    kernels: list[Kernel] = []
    winners, widest = None, Selection(MAX_SPAN, kept)
    while candidates > MAX_SPAN:
        candidates = ceil_div(candidates, MAX_SPAN) * width
        result = placeholder(f"winners {len(kernels)}", INT32, (*outer, candidates))
        stored = group.storing(result)
        kernels.append(_pass(Group(result, result, stored), anchor, winners, widest, width))
        group, winners = Group(group.root, anchor, stored), result
    span = min(_capacity(candidates), MAX_SPAN)
    return [*kernels, _pass(group, anchor, winners, Selection(span, min(kept, span)), count)]


def _pass(group: Group, anchor: Node, winners: Node | None, selection: Selection, width: Dim) -> Kernel:
    """Leaves `width` positions for each segment of the earlier pass's `winners`, or of the row itself."""
    assert isinstance(anchor.op, ops.TopK)
    (keys,), shader = anchor.inputs, Shader(group)
    shader.element_loader("keys", keys)
    if winners:
        shader.element_loader("winners", winners)
    shader.element_epilogue()
    rows, candidates = element_count(keys.shape[:-1]), (winners or keys).shape[-1]
    segments_per_row = 1 if group.anchor is anchor else ceil_div(candidates, selection.span)
    segments = rows * segments_per_row
    return shader.kernel(
        "top_k",
        "top_k",
        selection,
        THREADS,
        workgroups=expr_of(ceil_div(segments, selection.slots // selection.span)),
        flops=expr_of(rows * candidates),
        largest=anchor.op.largest,
        is_first=winners is None,
        family=scalars.family(keys.dtype),
        scalar=scalars.scalar_type(keys.dtype),
        key_words=2 if scalars.is_wide(keys.dtype) else 1,
        length=expr_of(keys.shape[-1]),
        candidates=expr_of(candidates),
        segments_per_row=expr_of(segments_per_row),
        segments=expr_of(segments),
        width=expr_of(width),
    )


def _capacity(size: Dim) -> int:
    """A power of two that is at least `size`. For a symbolic size it is 8, 32, 128 or so on, which lets
    one plan serve a range of sizes."""
    capacity, step = (1, 2) if isinstance(size, int) else (8, 4)
    while size > capacity:
        capacity *= step
    return capacity
