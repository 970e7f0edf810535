"""Generates each group's kernels and lists them, with their buffers, as a `Plan`."""

from __future__ import annotations

from tinyinfer import kernels
from tinyinfer.compiler.fusion import Fused, members, storage_of
from tinyinfer.compiler.memory import Memory, byte_size
from tinyinfer.compiler.options import CompileOptions
from tinyinfer.compiler.precision import names_of, under_views
from tinyinfer.compiler.repeats import Repeats
from tinyinfer.ir import ops
from tinyinfer.ir.dims import Dim, expr_of, exprs_of, hint
from tinyinfer.ir.graph import Node
from tinyinfer.ir.recurrence import Recurrent
from tinyinfer.ir.types import DType
from tinyinfer.kernels.kernel import TURN, Checked, entries_of
from tinyinfer.kernels.matmul import in_one_dispatch
from tinyinfer.plan import Check, Dispatch, Plan, Port, Repeat, Role


def assemble(fused: Fused, options: CompileOptions) -> tuple[Plan, dict[str, Node]]:
    """The plan, and the recipe for each of its weights."""
    memory = Memory(options.target, fused.groups)
    filled = fused.filled | memory.filled
    groups = [group for group in fused.groups if group.root.size != 0 and group.root not in filled]
    repeats = Repeats(lambda group: _generate(group, options))
    launches = [(group, kernel) for group in groups for kernel in repeats.kernels_for(group)]

    used = {memory.holder_of(x) for _, kernel in launches for x in (kernel.output, *kernel.inputs)}

    def port(name: str, node: Node, role: Role) -> Port:
        return Port(memory.dedicate(storage_of(node), role, name), node.dtype, exprs_of(node.shape))

    inputs = {name: port(name, node, "input") for name, node in fused.inputs.items() if node in used}
    outputs = {name: port(name, node, "output") for name, node in fused.outputs.items()}
    memory.share(launches)
    turns = {n: kernel.output.shape[0] for n, (_, kernel) in enumerate(launches) if TURN in kernel.inputs}
    if turns:
        memory.add_turn_table(list(turns.values()))
    dispatches = []
    for group, kernel in launches:
        bound = {node: group.stored.get(node, node.dtype) for node in (kernel.output, *kernel.inputs)}
        buffers, offsets = zip(*map(memory.locate, bound, bound.values()), strict=True)
        origins = (name for node in members(group) if not node.key for name in node.origin or ())
        dispatches.append(
            Dispatch(
                kernel=kernel.name,
                variant=kernel.variant,
                site=kernels.site_of(group) if group.anchor else "",
                threads=kernel.threads,
                source=kernel.source,
                buffers=buffers,
                uniforms=kernel.uniforms,
                workgroups=kernel.workgroups,
                nodes=tuple(dict.fromkeys(origins)),
                flops=kernel.flops,
                bytes=expr_of(sum(_bytes_moved(group, node, dtype) for node, dtype in bound.items())),
                main_nodes=(group.anchor or group.root).origin or (),
                offsets=offsets if any(offsets) else (),
                checks=tuple(_described(check, group) for check in kernel.checks),
                turn_binding=kernel.layout.turn_binding,
            )
        )
    repeated = tuple(Repeat(number, number + 1, expr_of(trips)) for number, trips in turns.items())
    return Plan(inputs, outputs, memory.buffers(), tuple(dispatches), repeats=repeated), memory.weights


def _generate(group: kernels.Group, options: CompileOptions) -> list[kernels.Kernel]:
    """What passes between a variant's kernels may exceed a binding even though the result does not."""
    made = kernels.generate(group, options.target, options.choose)
    if any(byte_size(x.output, x.output.dtype) > options.target.max_binding_bytes for x in made[:-1]):
        made = kernels.generate(group, options.target, in_one_dispatch)
    if options.on_shader:
        for kernel in made:
            options.on_shader(kernel.name, kernel.source, kernel.layout)
    return made


def _bytes_moved(group: kernels.Group, node: Node, dtype: DType) -> Dim:
    is_updated = node is group.root and isinstance(node.op, ops.Update)
    if is_updated:
        return byte_size(node.inputs[1], dtype)
    whole = byte_size(node, dtype)
    if isinstance(group.root.op, Recurrent) and node is not TURN:  # a turn reads the weights, and one row
        is_by_turn = node is group.root or any(node is under_views(x) for x in group.root.inputs[2:3])
        return whole // group.root.shape[0] if is_by_turn else whole
    if group.anchor and isinstance(group.anchor.op, ops.PackedGather) and node is group.anchor.inputs[0]:
        return min(whole, whole // node.shape[0] * group.anchor.inputs[1].size, key=hint)
    if group.anchor and isinstance(group.anchor.op, ops.Attention):  # of a paged cache, only what is gathered
        sources = map(under_views, group.anchor.inputs[1:3])
        pages = [x for x in sources if isinstance(x.op, ops.Gather) and under_views(x.inputs[0]) is node]
        return min(whole, sum(byte_size(x, dtype) for x in pages), key=hint) if pages else whole
    return whole


def _described(check: Checked, group: kernels.Group) -> Check:
    node = check.node or group.anchor
    assert node
    if check.kind == "index" and isinstance(node.op, ops.CheckIndex):
        return Check(check.kind, names_of(node), entries_of(node), node.op.fault)
    return Check(check.kind, names_of(node))
