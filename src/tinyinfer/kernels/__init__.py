"""WGSL templates, the code generated into them, and the choice among their variants."""

from __future__ import annotations

from tinyinfer.ir import ops
from tinyinfer.ir.recurrence import Recurrent
from tinyinfer.kernels import (
    attention,
    bottleneck,
    depthwise,
    elementwise,
    matmul,
    ordering,
    packed,
    recurrent,
    reduce,
    rows,
    update,
)
from tinyinfer.kernels.kernel import Choose, Group, Kernel, Variant, first_choice, site_of
from tinyinfer.plan import Target

__all__ = ["ANCHORS", "Choose", "Group", "Kernel", "Variant", "first_choice", "generate", "site_of"]

# The primitives that need a template of their own. All others are computed inside one.
ANCHORS = (
    ops.MatMul,
    ops.PackedMatMul,
    ops.PackedGather,
    ops.Conv,
    ops.Reduce,
    ops.Statistics,
    ops.Softmax,
    ops.Normalize,
    ops.Attention,
    ops.Update,
    Recurrent,
    *ordering.OPS,
)


def generate(group: Group, target: Target, choose: Choose = first_choice) -> list[Kernel]:
    """The kernels that compute `group`, in the order they run."""
    if group.anchor is None:
        return [elementwise.generate(group)]
    match group.anchor.op:
        case ops.Conv() | ops.MatMul() if first := bottleneck.first_product(group):
            return [bottleneck.generate(group, first, group.anchor, target, choose)]
        case ops.Conv() if depthwise.suits(group.anchor):
            return [depthwise.generate(group, group.anchor, target, choose)]
        case ops.Conv() | ops.MatMul():
            return matmul.generate(group, group.anchor, target, choose)
        case ops.PackedMatMul():
            return packed.generate(group, group.anchor, target, choose)
        case ops.PackedGather():
            return [packed.generate_gather(group, group.anchor)]
        case ops.Reduce() | ops.Statistics():
            return reduce.generate(group, group.anchor, target, choose)
        case ops.Attention():
            return attention.generate(group, group.anchor, target, choose)
        case ops.Update(axis):
            return [update.generate(group, group.anchor, axis)]
        case Recurrent():
            return recurrent.generate(group, group.anchor, target, choose)
        case ops.Softmax() | ops.Normalize():
            return [rows.generate(group, group.anchor, target, choose)]
    return ordering.generate(group, group.anchor, target)
