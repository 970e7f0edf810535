"""Decides which nodes are kept in memory. Each gets one kernel, which computes the rest as it goes."""

from __future__ import annotations

import heapq
from collections.abc import Container, Mapping
from dataclasses import dataclass

from tinyinfer.compiler.checks import is_check
from tinyinfer.compiler.options import CompileOptions
from tinyinfer.compiler.placement import place_values
from tinyinfer.compiler.precision import Precision, under_views
from tinyinfer.compiler.prologues import bottlenecks, channel_scalings
from tinyinfer.ir import ops
from tinyinfer.ir.dims import hint, same_shape
from tinyinfer.ir.graph import Graph, Node, pinned_if_empty, topological
from tinyinfer.ir.recurrence import Recurrent
from tinyinfer.ir.types import FLOAT32, DType
from tinyinfer.kernels import ANCHORS, Group
from tinyinfer.kernels.storage import Place, Stored
from tinyinfer.plan import Target

_MAX_NODES_PER_KERNEL = 96  # bounds a shader's compile time, and the recursion that writes it
# In elements. A larger one that is made of few is cheaper to compute than to read.
_MAX_SPREAD_CONSTANT = 1 << 14
_MAX_STORED_CONSTANT = 1 << 20  # the limit instead, for one that would take a kernel of its own in each run
_STATUS = "status"  # the binding, among the nodes that a kernel reads


@dataclass(frozen=True)
class Fused:
    inputs: dict[str, Node]
    outputs: dict[str, Node]  # each is, or is a reshape of, a different group's root
    groups: list[Group]  # in the order they run
    filled: frozenset[Node]  # the roots of the groups that need no kernel; see `placement`


def fuse(graph: Graph, options: CompileOptions) -> Fused:
    graph = _with_own_outputs(graph)
    return _fuse(graph, options, fixed_nodes(graph))


def _fuse(graph: Graph, options: CompileOptions, fixed: set[Node]) -> Fused:
    target = options.target
    outputs = {storage_of(node) for node in graph.outputs.values()}
    nodes = topological(graph.outputs.values(), stop=fixed.__contains__)
    roots = outputs | {x for node in nodes if isinstance(node.op, ops.Join) for x in (node, *node.inputs)}
    updates = {node for node in nodes if isinstance(node.op, ops.Update)}
    roots |= updates | {reader for node in updates for reader in node.inputs[3:]}
    roots |= {node for node in nodes if isinstance(node.op, Recurrent)}  # it reads its own earlier rows
    work = [node for node in nodes if node not in fixed and (node.inputs or isinstance(node.op, ops.Iota))]
    given = [
        node for node in nodes if isinstance(node.op, ops.Input) or (node in fixed and not _is_literal(node))
    ]

    demanded = set(roots)
    epilogues = _take_epilogues(graph, work, roots)
    _store_what_is_read_again(work, roots, epilogues.union(channel_scalings(graph, work, roots, options)))
    if constants := {x for x in roots if x.key and hint(x.size) <= _MAX_STORED_CONSTANT} - demanded:
        return _fuse(graph, options, fixed | constants)
    places, filled = place_values(graph, work, roots, demanded, target)
    roots |= {*places, *filled}
    bindings = _store_to_fit(work, roots, set(given), target)

    in_memory = {*given, *roots}
    anchors = {node: _anchor_of(node, in_memory) for node in work if node in roots}
    for root, between in bottlenecks(graph, anchors, target):
        both = bindings[root].difference(between) | bindings[between[-1]]
        is_needed = any(x in demanded or x in places or x in filled for x in between)
        if not is_needed and _has_room_for_status(both, target):
            bindings[root] = both
            roots.difference_update(between)

    precision = Precision(nodes, options.half, options.keep_fp32, options.rounds_factors)
    # An output may be pieced together, as from tiles. Its pieces are not rounded either.
    pieces = topological(outputs, stop=lambda node: not isinstance(node.op, ops.Concat))
    ports = {*graph.inputs.values(), *updates, *(x for x in pieces if x not in fixed)}
    # A kernel that has no binding left for the status could not check what it rounds.
    full = {x for x in roots & bindings.keys() if not _has_room_for_status(bindings[x], target)}
    unrounded = ports | {node for node in full if node.dtype == FLOAT32}
    dtypes = {x: x.dtype if x in unrounded else precision.storage(x) for x in (*given, *roots)}
    stored = Stored(_alike_in_each_buffer(dtypes, places), places)
    groups = [
        Group(root, anchor, stored, half=root not in full and precision.has_half_factors(anchor))
        for root, anchor in anchors.items()
        if root in roots
    ]
    return Fused(graph.inputs, graph.outputs, groups, frozenset(filled))


def _has_room_for_status(bindings: frozenset[Node | str], target: Target) -> bool:
    """`bindings` leaves out the result's."""
    return len(bindings | {_STATUS}) < target.max_storage_bindings


def _alike_in_each_buffer(dtypes: dict[Node, DType], places: Mapping[Node, Place]) -> dict[Node, DType]:
    """A holder is float32 if one of its parts is, and all its parts then are."""
    dtypes = dtypes | {place.holder: FLOAT32 for node, place in places.items() if dtypes[node] == FLOAT32}
    return dtypes | {node: dtypes[place.holder] for node, place in places.items()}


def storage_of(node: Node) -> Node:
    """A reshape shares its operand's memory."""
    return node.inputs[0] if isinstance(node.op, ops.Reshape) else node


def members(group: Group) -> list[Node]:
    """The nodes that `group` computes."""
    return [node for node in topological([group.root], stop=group.loads) if not group.loads(node)]


def _with_own_outputs(graph: Graph) -> Graph:
    """Copy the outputs that would share memory with an input, a weight or each other."""
    outputs: dict[str, Node] = {}
    taken: set[Node] = set()
    for name, node in graph.outputs.items():
        source = storage_of(node := pinned_if_empty(node))
        if source.key or not source.inputs or source in taken:
            node = Node(ops.Elementwise("copy"), (node,), node.type)
            node.key, node.origin = None, source.origin
        taken.add(source)
        outputs[name] = node
    return Graph(graph.inputs, outputs)


def fixed_nodes(graph: Graph) -> set[Node]:
    """The nodes that are worked out once, on the host."""
    fixed: set[Node] = set()
    for node in graph.nodes:
        given = sum(hint(x.size) for x in node.inputs)
        most = 0 if isinstance(node.op, ops.Broadcast) else 4 * given
        spreads = not isinstance(node.op, ops.Constant) and hint(node.size) > max(most, _MAX_SPREAD_CONSTANT)
        if isinstance(node.op, ops.Pack) or (node.key and not spreads and fixed.issuperset(node.inputs)):
            fixed.add(node)
    return fixed


def _is_literal(node: Node) -> bool:
    return isinstance(node.op, ops.Constant) and node.size <= 1


def _take_epilogues(graph: Graph, work: list[Node], roots: set[Node]) -> set[Node]:
    """Give each anchor the longest run of elementwise readers from which only one value leaves.

    Where two anchors could take a node, such as a residual add, the one that reads less does. It then runs
    second, when the other's larger operand may have made room for the result. Of equals, the later one does.
    """
    position = {node: number for number, node in enumerate(work)}
    anchors = [node for node in reversed(work) if isinstance(node.op, ANCHORS)]
    taken: set[Node] = set()
    for anchor in sorted(anchors, key=lambda node: sum(hint(x.size) for x in node.inputs if not x.key)):
        run, length, waiting = [anchor], 1, set(graph.users[anchor])
        queue = sorted(position[user] for user in waiting)
        while queue and run[-1] not in roots and len(run) < _MAX_NODES_PER_KERNEL // 2:
            node = work[heapq.heappop(queue)]
            is_elementwise = isinstance(node.op, ops.Elementwise | ops.Cast)
            if not is_elementwise or not same_shape(node.shape, anchor.shape) or node in taken:
                break
            run.append(node)
            if not queue:
                length = len(run)
            for user in graph.users[node]:
                if user not in waiting:
                    waiting.add(user)
                    heapq.heappush(queue, position[user])
        roots.add(run[length - 1])
        taken.update(run[:length])
    return taken


def _store_what_is_read_again(work: list[Node], roots: set[Node], taken: set[Node]) -> None:
    """A node is computed in its reader only if each element is then computed once. Views always are, and
    so are the nodes that an anchor has `taken`.

    To tell, each node gets a *frame*: a token for the kernel and the indices at which it is read, or None
    if there are several.
    """
    frames: dict[Node, object] = {}
    unstored = _unpacked_weights(work) | _gathered_pages(work)
    for node in reversed(work):
        frame = node if node in roots else frames.get(node)
        is_free = isinstance(node.op, ops.View | ops.Iota | ops.CheckIndex) or node in unstored
        if frame is None and not is_free and node not in taken:
            roots.add(node)
            frame = node
        for number, operand in enumerate(node.inputs):
            operand_frame = None if frame is None else _frame_of_operand(node, number, frame)
            frames[operand] = operand_frame if frames.get(operand, operand_frame) is operand_frame else None


def _frame_of_operand(node: Node, number: int, frame: object) -> object:
    match node.op:
        case ops.Elementwise() | ops.Cast():
            return frame if same_shape(node.inputs[number].shape, node.shape) else None
        case ops.Windows() | ops.Broadcast() | ops.Gather():
            return None
        case ops.Reduce() | ops.Statistics() | ops.Softmax() | ops.Normalize() | ops.Scan():
            return object()
        case ops.Update() | ops.PackedGather():
            return object()
        case ops.Attention() if number == 0:  # a workgroup loads its queries once, and keeps them
            return object()
        case ops.Attention() if number > 2 and _has_one_for_each_score(node.inputs[number], node):
            return object()
    return None if isinstance(node.op, ANCHORS) else object()


def _has_one_for_each_score(x: Node, attention: Node) -> bool:
    return same_shape(x.shape, (*attention.shape[:-1], attention.inputs[1].shape[-1]))


def _unpacked_weights(work: list[Node]) -> set[Node]:
    """What is made of `Resident` constants and of others."""
    found: set[Node] = set()
    for node in work:
        operands = [x for x in node.inputs if not x.key]
        is_derived = operands and found.issuperset(operands) and not isinstance(node.op, ANCHORS)
        if is_derived or isinstance(node.op, ops.Resident):
            found.add(node)
    return found


def _gathered_pages(work: list[Node]) -> set[Node]:
    """The gathers that give attention its keys and values. It reads only the rows that its queries see."""
    found = set()
    for node in work:
        for x in node.inputs[1:3] if isinstance(node.op, ops.Attention) else ():
            if isinstance((source := under_views(x)).op, ops.Gather) and source.op.is_trusted:
                found.add(source)
    return found


def _store_to_fit(
    work: list[Node], roots: set[Node], given: set[Node], target: Target
) -> dict[Node, frozenset[Node | str]]:
    """Store more nodes where a kernel would be too long or have too many bindings. Gives what each node's
    kernel then binds besides its result."""
    reads: dict[Node, frozenset[Node | str]] = {}
    computes: dict[Node, frozenset[Node]] = {}
    before = len(roots)
    for node in work:
        while True:
            operands = node.inputs[1:3] if isinstance(node.op, ops.Update) else node.inputs
            inline = [x for x in operands if x in reads and x not in roots]
            in_memory: frozenset[Node | str] = frozenset(x for x in operands if x in roots or x in given)
            in_memory |= {_STATUS} if is_check(node) else set()
            reads[node] = in_memory.union(*(reads[x] for x in inline))
            computes[node] = frozenset([node]).union(*(computes[x] for x in inline))
            if len(reads[node]) >= target.max_storage_bindings:
                # A large weight's parts cannot be stored as one, but the check of an index into it can.
                roots.add(max(inline, key=lambda x: (is_check(x), len(reads[x]))))
            elif len(computes[node]) > _MAX_NODES_PER_KERNEL:
                roots.add(max(inline, key=lambda x: len(computes[x])))
            else:
                break
    return _store_to_fit(work, roots, given, target) if len(roots) > before else reads


def _anchor_of(root: Node, stored: Container[Node]) -> Node | None:
    def is_loaded(node: Node) -> bool:
        return node in stored and node is not root

    computed = (node for node in topological([root], stop=is_loaded) if not is_loaded(node))
    return next((node for node in computed if isinstance(node.op, ANCHORS)), None)
